package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;

/** A folder in which certificates are made and programs run. */
public record Scene(Path folder) {
    static final KemwardProvider KEMWARD = new KemwardProvider();
    static final String JAR = Path.of("target/kemward.jar").toAbsolutePath().toString();
    static final String JAVA = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    static final char[] PASSWORD = "password".toCharArray();

    record Child(Process process, Path log) implements AutoCloseable {
        String output() throws IOException {
            return new String(Files.readAllBytes(log), StandardCharsets.UTF_8);
        }

        int port() throws Exception {
            for (int tries = 0; tries < 3000 && process.isAlive(); tries++, Thread.sleep(20)) {
                Matcher found = Pattern.compile("127\\.0\\.0\\.1:(\\d+)\\D").matcher(output());
                if (found.find()) {
                    return Integer.parseInt(found.group(1));
                }
            }
            throw new AssertionError("no port in: " + output());
        }

        String finish(int status) throws Exception {
            try (Child _ = this) {
                process.getOutputStream().close();
                assertTrue(process.waitFor(4, TimeUnit.MINUTES), output());
                assertEquals(status, process.exitValue(), output());
                return output();
            }
        }

        @Override
        public void close() {
            process.destroyForcibly();
        }
    }

    static Path need(Path path) {
        String missing = path + " is missing; scripts/test says where it comes from";
        assertTrue(Files.exists(path) || System.getenv().getOrDefault("CI", "").isEmpty(), missing);
        assumeTrue(Files.exists(path), missing);
        return path.toAbsolutePath();
    }

    static String peer(String path) {
        String cache = System.getenv().getOrDefault("XDG_CACHE_HOME", System.getProperty("user.home") + "/.cache");
        return need(Path.of(System.getenv().getOrDefault("KEMWARD_PEERS", cache + "/kemward/peers"), path)).toString();
    }

    static Path vectors(String path) {
        return need(Path.of(System.getenv().getOrDefault("KEMWARD_VECTORS", "../../shared/vectors"), path));
    }

    static String command() {
        return need(Path.of(System.getProperty("kemward.command"))).toString();
    }

    /** {@code words} are split at spaces, and {@code more} are not. */
    Child start(String program, String words, String... more) throws IOException {
        List<String> line = new ArrayList<>(List.of(program));
        line.addAll(List.of(words.split(" ")));
        line.addAll(List.of(more));
        Path log = Files.createTempFile(folder, "output", ".txt");
        return new Child(new ProcessBuilder(line).directory(folder.toFile()).redirectErrorStream(true)
                .redirectOutput(log.toFile()).start(), log);
    }

    String kemward(String words) throws Exception {
        return start(command(), words).finish(0);
    }

    /** Runs a class of the tests in a JVM of its own. */
    Child launch(String java, String options, Class<?> program, String... arguments) throws IOException {
        List<String> rest = new ArrayList<>(List.of("-cp", JAR + ":" + Path.of("target/test-classes").toAbsolutePath(),
                program.getName()));
        rest.addAll(List.of(arguments));
        return start(java, options, rest.toArray(String[]::new));
    }

    /** Makes the CA {@code name}, and under it the chains {@code name} and {@code name-client}. */
    void authority(String name, String options) throws Exception {
        kemward("ca init " + name + " " + options);
        kemward("ca issue " + name + " localhost --out " + name);
        kemward("ca issue " + name + " client.example --client --out " + name + "-client");
    }

    Certificate[] certificates(String file) throws Exception {
        try (InputStream input = Files.newInputStream(folder.resolve(file))) {
            return CertificateFactory.getInstance("X.509").generateCertificates(input).toArray(Certificate[]::new);
        }
    }

    static byte[] unarmor(String pem) {
        return Base64.getMimeDecoder().decode(pem.replaceAll("-----[A-Z ]+-----", ""));
    }

    KeyStore store(String... chains) throws Exception {
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        for (String name : chains) {
            Certificate[] chain = certificates(name + ".pem");
            String type = chain[0].getPublicKey().getAlgorithm();
            KeyFactory factory = KEMWARD.isAlgorithmAvailable(type) ? KeyFactory.getInstance(type, KEMWARD)
                    : KeyFactory.getInstance(type);
            byte[] der = unarmor(Files.readString(folder.resolve(name + ".key")));
            PrivateKey key = factory.generatePrivate(new PKCS8EncodedKeySpec(der));
            store.setKeyEntry(name, key, PASSWORD, chain);
        }
        return store;
    }

    public KeyManager[] keys(String kind, String... chains) throws Exception {
        KeyManagerFactory factory = KeyManagerFactory.getInstance(kind);
        factory.init(store(chains), PASSWORD);
        return factory.getKeyManagers();
    }

    public TrustManager[] trust(String... authorities) throws Exception {
        KeyStore store = store();
        for (String name : authorities) {
            store.setCertificateEntry(name, certificates(name + "/root.pem")[0]);
        }
        TrustManagerFactory factory = TrustManagerFactory.getInstance("PKIX");
        factory.init(store);
        return factory.getTrustManagers();
    }

    SSLContext context(TlsPolicy policy, String authority, String... chains) throws Exception {
        SSLContext context = SSLContext.getInstance("TLSv1.3", new KemwardProvider(policy));
        context.init(keys("SunX509", chains), trust(authority), null);
        return context;
    }

    SSLContext context(String authority, String... chains) throws Exception {
        return context(TlsPolicy.defaults(), authority, chains);
    }
}
