package org.kemward;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Logger;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLServerSocket;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Contexts from PEM files, and what happens when those change. */
class PemContextTest {
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-44");
        scene.authority("ec", "--algorithm P-256");
        scene.kemward("ca issue pq localhost --out next");
        Files.writeString(file("cut.pem"), text("pq.pem").substring(0, text("pq.pem").length() - 100));
        Files.writeString(file("begun.pem"), leafOf("pq.pem") + "-----BEGIN CERT");
        Files.writeString(file("two.key"), text("pq.key") + text("next.key"));
        Files.writeString(file("locked.key"), text("pq.key").replace("PRIVATE", "ENCRYPTED PRIVATE"));
        Files.writeString(file("wide.key"), text("pq.key"), UTF_16LE);
        Files.writeString(file("empty.pem"), "");
    }

    private static Path file(String name) {
        return scene.folder().resolve(name);
    }

    private static String text(String name) throws IOException {
        return Files.readString(file(name));
    }

    private static String leafOf(String name) throws IOException {
        return text(name).substring(0, text(name).lastIndexOf("-----BEGIN"));
    }

    private static SSLContext context(String name, String roots) throws Exception {
        return PemContext.of(file(name + ".pem"), file(name + ".key"), file(roots));
    }

    /** Sends each client one byte. It is made once, as a real one is, and outlives the files that it began with. */
    private record Server(SSLServerSocket socket) implements AutoCloseable {
        Server(SSLContext context, boolean needsCertificate) throws IOException {
            this((SSLServerSocket) context.getServerSocketFactory().createServerSocket(0, 5, InetAddress.getLoopbackAddress()));
            socket.setNeedClientAuth(needsCertificate);
            Thread.startVirtualThread(() -> {
                while (!socket.isClosed()) {
                    try (var client = socket.accept()) {
                        client.getOutputStream().write(1);
                    } catch (IOException seenByTheClient) {
                        continue;
                    }
                }
            });
        }

        SSLSession visit(SSLSocketFactory factory) throws IOException {
            try (SSLSocket client = (SSLSocket) factory.createSocket("localhost", socket.getLocalPort())) {
                assertEquals(1, client.getInputStream().readAllBytes().length);
                return client.getSession();
            }
        }

        Protection report(SSLSocketFactory factory) throws IOException {
            return Protection.of(visit(factory)).orElseThrow();
        }

        @Override
        public void close() throws IOException {
            socket.close();
        }
    }

    private static void settle() throws InterruptedException {
        Thread.sleep(600);
    }

    @ParameterizedTest
    @ValueSource(strings = {"ML-DSA-65", "ML-DSA-87", "SLH-DSA-SHA2-128f", "ML-KEM-768", "P-256", "P-384", "Ed25519", "RSA-2048"})
    void everyKindOfKeyServes(String algorithm) throws Exception {
        scene.kemward("ca issue pq localhost --algorithm " + algorithm + " --out " + algorithm);
        TlsPolicy policy = TlsPolicy.defaults().kemtls(TlsPolicy.Preference.PREFER);
        try (Server server = new Server(context(algorithm, "pq/root.pem"), false)) {
            Protection report = server.report(PemContext.trusting(file("pq/root.pem"), policy).getSocketFactory());
            assertEquals(algorithm.matches("(ML|SLH)-.*") ? "quantum-safe" : "key-exchange-only", report.verdict());
        }
    }

    @Test
    void aPropertyThatIsSetLaterBindsBothKindsOfContext() throws Exception {
        SSLContext lenient = PemContext.of(file("ec.pem"), file("ec.key"), file("ec/root.pem"), TlsPolicy.defaults());
        try (Server server = new Server(lenient, false)) {
            for (SSLContext client : List.of(PemContext.trusting(file("ec/root.pem")), context("ec-client", "ec/root.pem"))) {
                server.visit(client.getSocketFactory());
                System.setProperty("kemward.tls.require", "all");
                assertThrows(IOException.class, () -> server.visit(client.getSocketFactory()));
                System.clearProperty("kemward.tls.require");
            }
        } finally {
            System.clearProperty("kemward.tls.require");
        }
    }

    @Test
    void thePolicyAndTheRootsBind() throws Exception {
        TlsPolicy all = TlsPolicy.defaults().require(TlsPolicy.Require.ALL);
        try (Server server = new Server(context("ec", "ec/root.pem"), false)) {
            server.visit(PemContext.trusting(file("ec/root.pem")).getSocketFactory());
            for (SSLContext client : List.of(PemContext.trusting(file("ec/root.pem"), all), PemContext.trusting(file("pq/root.pem")))) {
                assertThrows(IOException.class, () -> server.visit(client.getSocketFactory()));
            }
        }
    }

    @Test
    void filesAsPeopleSaveThemWork() throws Exception {
        String both = "Bag Attributes: caf\u00e9\n" + text("pq.key") + text("pq.pem");
        for (byte[] saved : List.of(("\ufeff" + both).getBytes(UTF_8), both.replace("\n", "\r\n").getBytes(UTF_16),
                ("\ufeff" + both).getBytes(UTF_16LE), both.replace("\n", " \r  ").getBytes(UTF_8), both.strip().getBytes(UTF_8))) {
            Path file = Files.write(file("saved.pem"), saved);
            try (Server server = new Server(PemContext.of(file, file, file("pq/root.pem")), false)) {
                assertEquals("quantum-safe", server.report(PemContext.trusting(file("pq/root.pem")).getSocketFactory()).verdict());
            }
        }
    }

    @ParameterizedTest
    @CsvSource({"absent.pem,pq.key,absent.pem: there is no such file", "pq,pq.key,pq: it is not a regular file",
        "pq.key,pq.pem,pq.key: it holds no certificate", "pq.pem,pq.pem,pq.pem: it holds no private key",
        "empty.pem,pq.key,empty.pem: it holds no certificate", "cut.pem,pq.key,cut.pem: it is cut short",
        "begun.pem,pq.key,begun.pem: it is cut short", "pq.pem,next.key,next.key: it cannot serve",
        "pq.pem,two.key,two.key: it holds 2 private keys", "pq.pem,locked.key,locked.key: the key is under a passphrase",
        "pq.pem,wide.key,UTF-16 with no byte order mark"})
    void aFileThatCannotBeUsedIsNamedWithTheCause(String chain, String key, String message) {
        String said = assertThrows(Exception.class, () -> PemContext.of(file(chain), file(key), file("pq/root.pem"))).getMessage();
        assertTrue(said.contains(message), said);
    }

    @Test
    void aRenewalIsTakenOnlyWhenItIsWhole() throws Exception {
        Files.copy(file("pq.pem"), file("live.pem"));
        Files.copy(file("pq.key"), file("live.key"));
        SSLSocketFactory client = PemContext.trusting(file("pq/root.pem")).getSocketFactory();
        List<String> warnings = new CopyOnWriteArrayList<>();
        Logger logger = Logger.getLogger("org.kemward");
        logger.setFilter(entry -> !warnings.add(entry.getMessage()));
        try (Server server = new Server(context("live", "pq/root.pem"), false)) {
            Files.copy(file("next.key"), file("live.key"), REPLACE_EXISTING);
            for (String chain : List.of(text("pq.pem"), text("pq.pem"), leafOf("next.pem"))) {
                Files.writeString(file("live.pem"), chain);
                settle();
                assertEquals(scene.certificates("pq.pem")[0], server.visit(client).getPeerCertificates()[0]);
            }
            assertEquals(2, warnings.size(), warnings.toString());
            assertTrue(warnings.getLast().contains("live.pem: it is cut short"), warnings.getLast());

            settle();
            Files.writeString(file("live.pem"), text("next.pem"));
            Files.setLastModifiedTime(file("live.pem"), FileTime.fromMillis(System.currentTimeMillis() + 400));
            assertEquals(scene.certificates("pq.pem")[0], server.visit(client).getPeerCertificates()[0], "it may still be growing");
            settle();
            assertEquals(scene.certificates("next.pem")[0], server.visit(client).getPeerCertificates()[0]);
        } finally {
            logger.setFilter(null);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aRemovedRootAdmitsNobodyEvenWithATicketAndABrokenKey(boolean atServer) throws Exception {
        String own = atServer ? "pq" : "pq-client";
        Path roots = Files.writeString(file("roots.pem"), text("pq/root.pem") + text("ec/root.pem"));
        Path key = Files.writeString(file("own.key"), text(own + ".key"));
        SSLContext changing = PemContext.of(file(own + ".pem"), key, roots);
        SSLSocketFactory client = (atServer ? context("pq-client", "pq/root.pem") : changing).getSocketFactory();
        try (Server server = new Server(atServer ? changing : context("pq", "pq/root.pem"), true)) {
            assertFalse(server.report(client).isResumed());
            Files.writeString(roots, Files.readString(roots));
            settle();
            assertTrue(server.report(client).isResumed());
            Files.writeString(roots, text("ec/root.pem"));
            Files.delete(key);
            settle();
            assertThrows(IOException.class, () -> server.visit(client));
            if (atServer) {
                server.visit(context("ec-client", "pq/root.pem").getSocketFactory());
            }
        }
    }
}
