package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Server;
import io.grpc.netty.NettyServerBuilder;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.kemward.programs.Clients;
import org.kemward.programs.Grpc;
import org.kemward.programs.Servers;

/** Frameworks with the provider first, against OpenSSL in curl, nginx and PostgreSQL. They keep state, so each side has its own JVM. */
class FrameworksTest {
    private static final String SAFE = "X25519MLKEM768 quantum-safe";
    private static Scene scene;

    private final List<Scene.Child> peers = new ArrayList<>();

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-65");
        scene.authority("ec", "--algorithm P-256");
        Files.writeString(folder.resolve("password"), "password");
        scene.kemward("ca issue pq localhost --pkcs12 server.p12 --pkcs12-passphrase-file password");
        Files.writeString(folder.resolve("roots.pem"),
                Files.readString(folder.resolve("pq/root.pem")) + Files.readString(folder.resolve("ec/root.pem")));
        KeyStore roots = scene.store();
        for (String name : List.of("pq", "ec")) {
            roots.setCertificateEntry(name, scene.certificates(name + "/root.pem")[0]);
        }
        try (OutputStream output = Files.newOutputStream(folder.resolve("roots.p12"))) {
            roots.store(output, Scene.PASSWORD);
        }
    }

    /** PostgreSQL ends its own processes only if it is asked. */
    @AfterEach
    void stopPeers() throws InterruptedException {
        for (Scene.Child peer : peers) {
            try (peer) {
                peer.process().destroy();
                peer.process().waitFor(10, TimeUnit.SECONDS);
            }
        }
    }

    private static Scene.Child launch(String option, Class<?> program, String... arguments) throws IOException {
        return scene.start(Scene.JAVA, "--enable-native-access=ALL-UNNAMED -XX:TieredStopAtLevel=1 " + option
                + " -Djavax.net.ssl.trustStorePassword=password",
                Stream.concat(Stream.of("-Djavax.net.ssl.trustStore=" + scene.folder().resolve("roots.p12"), "-cp",
                        System.getProperty("java.class.path"), program.getName()), Stream.of(arguments)).toArray(String[]::new));
    }

    private static String curl(Scene.Child servers, String name, String flags) throws Exception {
        String port = Pattern.compile(name + "=(\\d+)").matcher(servers.output()).results().findFirst().orElseThrow().group(1);
        return scene.start(Scene.peer("bin/curl"), "-q -sS -m 60 --noproxy * --curves X25519MLKEM768 --cacert pq/root.pem "
                + flags + " https://localhost:" + port + "/test/report", "-w", " %{http_version}").finish(0);
    }

    @Test
    void serversAnswerAHybridOnlyClient() throws Exception {
        Files.write(scene.folder().resolve("upload"), new byte[300_000]);
        Files.write(scene.folder().resolve("message"), new byte[5]);
        try (Scene.Child servers = launch("-Dkemward.tls.require=none", Servers.class)) {
            await(servers, "grpc=");
            for (String name : List.of("jetty", "tomcat", "netty")) {
                for (String flag : List.of("--http1.1", "--no-alpn", "--http2")) {
                    assertEquals("300000 " + SAFE + (flag.equals("--http2") && !name.equals("netty") ? " 2" : " 1.1"),
                            curl(servers, name, "--data-binary @upload " + flag), name + " " + servers.output());
                }
            }
            String reply = curl(servers, "grpc", "--http2 -H content-type:application/grpc -H te:trailers --data-binary @message -o -");
            assertEquals(SAFE + " 2", reply.substring(5));
        }
    }

    private static int freePort() throws IOException {
        try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }

    private void await(Scene.Child peer, String line) throws Exception {
        peers.add(peer);
        for (int tries = 0; !peer.output().contains(line); tries++, Thread.sleep(20)) {
            assertTrue(tries < 1500 && peer.process().isAlive(), peer.output());
        }
    }

    /** PostgreSQL refuses to run as root, and another user could not read root's peers. */
    private static Scene.Child postgres(String program, String words) throws IOException {
        String path = Scene.peer("postgresql/bin/" + program);
        return System.getProperty("user.name").equals("root")
                ? scene.start("unshare", "--map-user=65534 --map-group=65534 " + path + " " + words) : scene.start(path, words);
    }

    /** Starts nginx and PostgreSQL with one chain and one group, and gives the argument for {@link Clients}. */
    private String startPeers(String name, String chain, String group, int grpcPort) throws Exception {
        int web = freePort();
        Files.writeString(scene.folder().resolve(name + ".conf"), """
            user root root; daemon off; master_process off; pid %1$s.pid; error_log stderr notice; events {}
            http {
                access_log off; error_log stderr; client_body_temp_path temp; proxy_temp_path temp;
                fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
                server {
                    listen 127.0.0.1:%2$d ssl; http2 on;
                    ssl_protocols TLSv1.3; ssl_ecdh_curve %3$s; ssl_certificate %4$s.pem; ssl_certificate_key %4$s.key;
                    location / { return 200 $server_protocol; }
                    location /test/ { grpc_pass 127.0.0.1:%5$d; }
                }
            }""".formatted(name, web, group, chain, grpcPort));
        await(scene.start(Scene.peer("sbin/nginx"), "-e stderr -c " + name + ".conf -p", scene.folder().toString()), "event method");
        postgres("initdb", "--no-sync --no-locale --auth scram-sha-256 -U app --pwfile password " + name).finish(0);
        int database = freePort();
        await(postgres("postgres", ("-D %s -h 127.0.0.1 -p %d -c unix_socket_directories= -l -c ssl_cert_file=../%3$s.pem "
                + "-c ssl_key_file=../%3$s.key -c ssl_groups=%4$s -c shared_buffers=1MB -c dynamic_shared_memory_type=mmap -c fsync=off")
                .formatted(name, database, chain, group)), "ready to accept connections");
        return name + "," + web + "," + database;
    }

    private static void assertSaid(String said, String pattern) {
        assertTrue(said.lines().anyMatch(line -> line.matches(pattern)), "no \"" + pattern + "\" in:\n" + said);
    }

    @Test
    void clientsUnderAPolicyReachAHybridOnlyServerAndRefuseAClassicalOne() throws Exception {
        Server backend = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0)).addService(Grpc.service()).build().start();
        try {
            String hybrid = startPeers("hybrid", "pq", "X25519MLKEM768", backend.getPort());
            String classical = startPeers("classical", "ec", "X25519", backend.getPort());
            try (Scene.Child bound = launch("-Dkemward.tls.require=all", Clients.class, hybrid, classical);
                    Scene.Child free = launch("-Dkemward.tls.require=none", Clients.class, classical)) {
                String underPolicy = bound.finish(0);
                String without = free.finish(0);
                for (String row : List.of("apache: %s HTTP/1.1", "jetty: %s HTTP/1.1", "jetty-h2: %s HTTP/2.0", "netty: %s",
                        "pgjdbc: %s 100000", "grpc: %s", "grpc-shaded: %s")) {
                    assertSaid(underPolicy, "hybrid " + row.formatted(SAFE));
                    assertSaid(underPolicy, "classical " + row.split(":")[0] + ": failed.*SSLHandshakeException.*");
                    assertSaid(without, "classical " + row.formatted("unknown unknown"));
                }
                // The guide warns of these two.
                assertSaid(underPolicy, "classical untold-grpc: no report");
                assertSaid(underPolicy, "classical untold-grpc-shaded: no report");
            }
        } finally {
            backend.shutdownNow();
        }
    }
}
