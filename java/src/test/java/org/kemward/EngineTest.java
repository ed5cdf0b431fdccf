package org.kemward;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.Scene.KEMWARD;

import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.Security;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLHandshakeException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509KeyManager;
import javax.net.ssl.X509TrustManager;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.kemward.TlsPolicy.Preference;
import org.kemward.TlsPolicy.Require;

/** Engines that talk to each other in memory. */
class EngineTest {
    private static final TlsPolicy DEFAULTS = TlsPolicy.defaults();
    private static final Consumer<SSLParameters> PLAIN = _ -> { };
    private static final Consumer<SSLParameters> CHECKS_NAME = given -> given.setEndpointIdentificationAlgorithm("HTTPS");
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-87");
        scene.authority("ec", "--algorithm P-256");
        scene.authority("mixed", "--algorithm ML-DSA-44 --root-algorithm P-256");
        for (String algorithm : List.of("ML-DSA-44", "ML-DSA-65", "ML-KEM-768")) {
            scene.kemward("ca issue pq localhost --algorithm " + algorithm + " --out " + algorithm.toLowerCase());
        }
    }

    static SSLEngine engine(SSLContext context, String host, Consumer<SSLParameters> change) {
        SSLEngine engine = context.createSSLEngine(host, 443);
        engine.setUseClientMode(host != null);
        SSLParameters parameters = engine.getSSLParameters();
        change.accept(parameters);
        engine.setSSLParameters(parameters);
        return engine;
    }

    /** Moves all that {@code from} has, through buffers of one record. Returns how often either said FINISHED. */
    static int deliver(SSLEngine from, SSLEngine to) throws SSLException {
        ByteBuffer wire = ByteBuffer.allocate(1 << 17);
        int finishes = 0;
        while (from.getHandshakeStatus() == HandshakeStatus.NEED_WRAP) {
            ByteBuffer packet = ByteBuffer.allocate(from.getSession().getPacketBufferSize());
            finishes += count(from.wrap(ByteBuffer.allocate(0), packet));
            wire.put(packet.flip());
        }
        wire.flip();
        for (int tries = 0; wire.hasRemaining() && tries < 100; tries++) {
            finishes += count(to.unwrap(wire, ByteBuffer.allocate(to.getSession().getApplicationBufferSize())));
            runTasks(to);
        }
        return finishes;
    }

    static void runTasks(SSLEngine engine) {
        for (Runnable task = engine.getDelegatedTask(); task != null; task = engine.getDelegatedTask()) {
            task.run();
        }
    }

    private static int count(SSLEngineResult result) {
        assertEquals(Status.OK, result.getStatus());
        return result.getHandshakeStatus() == HandshakeStatus.FINISHED ? 1 : 0;
    }

    static Protection shake(SSLEngine client, SSLEngine server) throws SSLException {
        client.beginHandshake();
        server.beginHandshake();
        int finishes = 0;
        for (int round = 0; round < 4; round++) {
            finishes += deliver(client, server) + deliver(server, client);
        }
        assertEquals(2, finishes);
        return Protection.of(client.getSession()).orElseThrow();
    }

    private static Protection shake(SSLContext client, SSLContext server) throws SSLException {
        return shake(engine(client, "localhost", CHECKS_NAME), engine(server, null, PLAIN));
    }

    static void assertFails(String part, Callable<?> attempt) {
        String message = assertThrows(SSLHandshakeException.class, attempt::call).getMessage();
        assertTrue(message.contains(part), message);
    }

    @ParameterizedTest
    @ValueSource(strings = {"SunX509", "PKIX"})
    void aMutualHandshakeResumesWithItsCertificatesUntilItIsInvalidated(String managers) throws Exception {
        SSLContext clients = SSLContext.getInstance("TLSv1.3", KEMWARD);
        SSLContext servers = SSLContext.getInstance("TLSv1.3", KEMWARD);
        clients.init(scene.keys(managers, "ec-client", "pq-client"), scene.trust("pq"), null);
        servers.init(scene.keys(managers, "ec", "pq"), scene.trust("pq"), null);
        for (int round = 0; round < 4; round++) {
            SSLEngine client = engine(clients, "localhost", CHECKS_NAME.andThen(given -> given.setApplicationProtocols(new String[] {"a", "h2"})));
            SSLEngine server = engine(servers, null, given -> given.setNeedClientAuth(true));
            server.setHandshakeApplicationProtocolSelector((_, offers) -> offers.getLast());
            Protection report = shake(client, server);
            assertEquals(round == 1 || round == 2, report.isResumed());
            assertEquals("X25519MLKEM768", report.group());
            assertTrue(report.hasQuantumSafeServerAuthentication() && report.hasQuantumSafeClientAuthentication());
            assertEquals("TLSv1.3 quantum-safe", report.version() + " " + report.verdict());
            assertEquals("h2 h2", client.getApplicationProtocol() + " " + server.getApplicationProtocol());
            assertArrayEquals(scene.certificates("pq-client.pem"), server.getSession().getPeerCertificates());
            assertArrayEquals(server.getSession().getLocalCertificates(), client.getSession().getPeerCertificates());
            assertEquals(List.of(new SNIHostName("localhost")), ((ExtendedSSLSession) server.getSession()).getRequestedServerNames());
            if (round == 2) {
                server.getSession().invalidate();
            }
        }
    }

    @Test
    void theKeyThatThePeerAcceptsIsChosen() throws Exception {
        SSLContext server = scene.context("pq", "ml-dsa-44", "ml-dsa-65", "pq");
        for (String scheme : List.of("mldsa44", "mldsa65", "mldsa87")) {
            SSLEngine client = engine(scene.context("pq"), "localhost", given -> given.setSignatureSchemes(new String[] {scheme, "dsa_sha256"}));
            assertTrue(shake(client, engine(server, null, PLAIN)).toJson().contains('"' + scheme + '"'));
        }
    }

    @Test
    void narrowedSchemesBindThisSidesKeyAndItsOldSessions() throws Exception {
        Consumer<SSLParameters> postQuantum = given -> given.setSignatureSchemes(new String[] {"mldsa87"});
        Consumer<SSLParameters> classical = given -> given.setSignatureSchemes(new String[] {"ecdsa_secp256r1_sha256"});
        SSLContext client = scene.context("ec");
        SSLContext server = scene.context("ec", "pq", "ec");
        assertFails("no certificate", () -> shake(engine(client, "localhost", classical), engine(server, null, postQuantum)));

        SSLContext old = scene.context("ec", "ec");
        shake(engine(client, "localhost", PLAIN), engine(old, null, PLAIN));
        assertFails("no certificate", () -> shake(engine(client, "localhost", postQuantum), engine(old, null, PLAIN)));
    }

    @Test
    void aRefusedHelloGetsTheAlertForItsCause() throws Exception {
        SSLContext context = scene.context("pq", "pq");
        SSLEngine noKey = engine(scene.context("pq"), null, PLAIN);
        SSLEngine noName = engine(context, null, given -> given.setSNIMatchers(List.of(SNIHostName.createSNIMatcher("other"))));
        SSLEngine noProtocol = engine(context, null, PLAIN);
        noProtocol.setHandshakeApplicationProtocolSelector((_, _) -> null);
        for (var expected : Map.of(noKey, 40, noName, 112, noProtocol, 120).entrySet()) {
            SSLEngine client = engine(context, "localhost", given -> {
                given.setServerNames(List.of(new SNIHostName("localhost")));
                given.setApplicationProtocols(new String[] {"h2"});
            });
            assertThrows(SSLHandshakeException.class, () -> shake(client, expected.getKey()));
            ByteBuffer alert = ByteBuffer.allocate(200);
            expected.getKey().wrap(ByteBuffer.allocate(0), alert);
            assertEquals(expected.getValue().byteValue(), alert.get(6));
        }
    }

    @Test
    void aDestroyedKeyStartsNoMoreHandshakes() throws Exception {
        X509KeyManager stored = (X509KeyManager) scene.keys("SunX509", "pq")[0];
        PrivateKey key = (PrivateKey) KeyFactory.getInstance("ML-DSA", KEMWARD).translateKey(stored.getPrivateKey("pq"));
        SSLContext server = SSLContext.getInstance("TLSv1.3", KEMWARD);
        server.init(new KeyManager[] {(KeyManager) Proxy.newProxyInstance(getClass().getClassLoader(),
                new Class<?>[] {X509KeyManager.class},
                (_, method, given) -> method.getName().equals("getPrivateKey") ? key : method.invoke(stored, given))}, null, null);
        shake(scene.context("pq"), server);
        key.destroy();
        assertFails("destroyed", () -> shake(scene.context("pq"), server));
    }

    @Test
    void wrongRootsAndNamesAreRefusedWithAnAlert() throws Exception {
        SSLContext server = scene.context("pq", "pq");
        SSLEngine refusing = engine(scene.context("ec"), "localhost", PLAIN);
        SSLEngine refused = engine(server, null, PLAIN);
        assertFails("PKIX path", () -> shake(refusing, refused));
        ByteBuffer alert = ByteBuffer.allocate(200);
        assertEquals(Status.CLOSED, refusing.wrap(ByteBuffer.allocate(0), alert).getStatus());
        alert.flip();
        assertFails("alert", () -> List.of(refused.unwrap(alert, ByteBuffer.allocate(0)), refused.unwrap(alert, ByteBuffer.allocate(0))));

        X509TrustManager extended = (X509TrustManager) scene.trust("pq")[0];
        TrustManager plain = (TrustManager) Proxy.newProxyInstance(getClass().getClassLoader(),
                new Class<?>[] {X509TrustManager.class}, (_, method, arguments) -> method.invoke(extended, arguments));
        for (TrustManager manager : List.of(extended, plain)) {
            SSLContext client = SSLContext.getInstance("TLSv1.3", KEMWARD);
            client.init(null, new TrustManager[] {manager}, null);
            assertFalse(shake(client, server).isResumed());
            // The unchecked connection leaves tickets, which the checked one must not use.
            shake(engine(client, "other.example", PLAIN), engine(server, null, PLAIN));
            assertFails("other.example", () -> shake(engine(client, "other.example", CHECKS_NAME), engine(server, null, PLAIN)));
        }
    }

    @Test
    void clientCertificatesAreWantedOrNeeded() throws Exception {
        SSLContext clients = scene.context("pq");
        SSLContext servers = scene.context("pq", "pq");
        SSLEngine wanting = engine(servers, null, given -> given.setWantClientAuth(true));
        shake(engine(clients, "localhost", PLAIN), wanting);
        assertThrows(SSLPeerUnverifiedException.class, wanting.getSession()::getPeerCertificates);
        assertFails("no certificate", () -> shake(engine(clients, "localhost", PLAIN), engine(servers, null, given -> given.setNeedClientAuth(true))));
        assertFails("SNIMatcher", () -> shake(engine(clients, "localhost", PLAIN),
                engine(servers, null, given -> given.setSNIMatchers(List.of(SNIHostName.createSNIMatcher("other"))))));
    }

    @Test
    void policyReadsTheGroupAndTheWholePath() throws Exception {
        SSLContext mixed = scene.context("mixed", "mixed");
        Protection weak = shake(scene.context("mixed"), mixed);
        assertFalse(weak.hasQuantumSafeServerAuthentication());
        assertEquals("key-exchange-only", weak.verdict());
        assertFails("quantum-safe", () -> shake(scene.context(DEFAULTS.require(Require.ALL), "mixed"), mixed));

        Consumer<SSLParameters> classical = given -> given.setNamedGroups(new String[] {"ffdhe2048", "secp256r1"});
        Protection readable = shake(engine(mixed, "localhost", classical), engine(mixed, null, PLAIN));
        assertFalse(readable.hasQuantumSafeConfidentiality());
        assertEquals("classical", readable.verdict());
        SSLContext strict = scene.context(DEFAULTS.require(Require.KEY_EXCHANGE), "mixed", "mixed");
        assertFails("quantum-safe", () -> shake(engine(scene.context("mixed"), "localhost", classical), engine(strict, null, PLAIN)));
        System.setProperty("jdk.tls.namedGroups", "\"x448, SecP384r1MLKEM1024\"");
        try {
            assertEquals("SecP384r1MLKEM1024", shake(scene.context("mixed"), strict).group());
        } finally {
            System.clearProperty("jdk.tls.namedGroups");
        }
    }

    @Test
    void hqrtAndKemtlsAreUsedWhenAskedFor() throws Exception {
        SSLContext server = scene.context("pq", "pq", "ml-kem-768");
        assertEquals("signature", shake(scene.context("pq"), server).authentication());
        SSLContext client = scene.context(DEFAULTS.kemtls(Preference.REQUIRE).hqrt(Preference.REQUIRE).require(Require.ALL), "pq");
        assertEquals("kem", shake(client, server).authentication());
        Protection resumed = shake(client, server);
        assertTrue(resumed.isResumed() && resumed.usesHqrt() && resumed.hasQuantumSafeConfidentiality(), resumed.toJson());
    }

    @Test
    void buffersThatAreShortLoseNothingAndBadRecordsFail() throws Exception {
        SSLContext context = scene.context("ec", "ec");
        SSLEngine client = engine(context, "localhost", PLAIN);
        SSLEngine server = engine(context, null, PLAIN);
        assertNull(client.getApplicationProtocol());
        shake(client, server);
        ByteBuffer[] sources = {ByteBuffer.wrap(new byte[] {1, 2}), ByteBuffer.allocateDirect(98)};
        ByteBuffer wire = ByteBuffer.allocateDirect(400);
        assertEquals(Status.BUFFER_OVERFLOW, client.wrap(sources, ByteBuffer.allocate(100)).getStatus());
        assertEquals(100, client.wrap(sources, wire).bytesConsumed());
        assertEquals(Status.BUFFER_UNDERFLOW, server.unwrap(wire.flip().slice(0, 121), ByteBuffer.allocate(100)).getStatus());
        assertEquals(Status.BUFFER_OVERFLOW, server.unwrap(wire, ByteBuffer.allocate(99)).getStatus());
        ByteBuffer[] targets = {ByteBuffer.allocate(1), ByteBuffer.allocate(99)};
        assertEquals(100, server.unwrap(wire, targets).bytesProduced());
        assertEquals(2, targets[1].get(0));
        assertThrows(SSLException.class, () -> server.unwrap(wire.rewind(), ByteBuffer.allocate(100)));
        assertTrue(server.isInboundDone());
        assertThrows(SSLException.class, client::closeInbound);
        assertFails("TLS", () -> engine(context, null, PLAIN).unwrap(ByteBuffer.wrap("GET / HTTP/1.1".getBytes()), ByteBuffer.allocate(9)));
    }

    /** Wraps a key manager as frameworks do when they are configured with an alias. */
    private static KeyManager[] pinned(String alias, KeyManager[] all) {
        return new KeyManager[] {(KeyManager) Proxy.newProxyInstance(EngineTest.class.getClassLoader(),
                new Class<?>[] {X509KeyManager.class},
                (_, method, given) -> method.getName().startsWith("choose") ? alias : method.invoke(all[0], given))};
    }

    @Test
    void aPeerCannotDrawOutAnIdentityThatTheKeyManagerDidNotChoose() throws Exception {
        scene.kemward("ca issue pq admin.example --client --algorithm ML-DSA-44 --out admin");
        scene.kemward("ca issue pq client.example --client --algorithm ML-DSA-44 --out same");
        for (String other : List.of("admin", "same")) {
            SSLContext client = SSLContext.getInstance("TLSv1.3", KEMWARD);
            client.init(pinned("pq-client", scene.keys("SunX509", "pq-client", other)), scene.trust("pq"), null);
            SSLEngine server = engine(scene.context("pq", "ml-dsa-44"), null, given -> {
                given.setWantClientAuth(true);
                given.setSignatureSchemes(new String[] {"mldsa44"});
            });
            Protection report = shake(engine(client, "localhost", PLAIN), server);
            assertEquals(other.equals("same"), report.hasQuantumSafeClientAuthentication());
        }
    }

    @Test
    void aSessionDoesNotResumeUnderChecksThatItNeverPassed() throws Exception {
        SSLContext client = scene.context("pq", "pq-client");
        SSLContext server = scene.context("pq", "pq");
        Consumer<SSLParameters> mutual = given -> given.setNeedClientAuth(true);
        shake(engine(client, "localhost", PLAIN), engine(server, null, mutual));
        SSLEngine checking = expecting(server, "other.example");
        assertThrows(SSLHandshakeException.class, () -> shake(engine(client, "localhost", PLAIN), checking));
    }

    @Test
    void aSessionThatPassedAsOneHostDoesNotResumeAsAnother() throws Exception {
        SSLContext client = scene.context("pq", "pq-client");
        SSLContext server = scene.context("pq", "pq");
        shake(engine(client, "localhost", PLAIN), expecting(server, "client.example"));
        assertTrue(shake(engine(client, "localhost", PLAIN), expecting(server, "client.example")).isResumed());
        SSLEngine other = expecting(server, "other.example");
        assertThrows(SSLHandshakeException.class, () -> shake(engine(client, "localhost", PLAIN), other));
    }

    /** A server that needs a client certificate for {@code host}. */
    private static SSLEngine expecting(SSLContext context, String host) {
        SSLEngine engine = context.createSSLEngine(host, 1);
        SSLParameters parameters = engine.getSSLParameters();
        parameters.setNeedClientAuth(true);
        CHECKS_NAME.accept(parameters);
        engine.setSSLParameters(parameters);
        return engine;
    }

    @Test
    void aSessionDoesNotOutliveItsTrustManager() throws Exception {
        SSLContext client = scene.context("pq");
        SSLContext server = scene.context("pq", "pq");
        shake(client, server);
        // The engine drops tickets when the roots change, so these stay the same.
        X509Certificate[] roots = ((X509TrustManager) scene.trust("pq")[0]).getAcceptedIssuers();
        TrustManager stricter = (TrustManager) Proxy.newProxyInstance(getClass().getClassLoader(),
                new Class<?>[] {X509TrustManager.class}, (_, method, _) -> {
                    if (method.getName().startsWith("check")) {
                        throw new CertificateException("revoked");
                    }
                    return roots;
                });
        client.init(null, new TrustManager[] {stricter}, null);
        assertFails("revoked", () -> shake(client, server));
    }

    @Test
    void anSlhDsaChainPassesTheJdksManagers() throws Exception {
        scene.authority("slh", "--algorithm SLH-DSA-SHA2-128f");
        // The JDK's certificates verify through the registered providers.
        Security.addProvider(KEMWARD);
        try {
            SSLContext context = SSLContext.getInstance("TLSv1.3", KEMWARD);
            context.init(scene.keys("PKIX", "slh"), scene.trust("slh"), null);
            assertTrue(shake(context, context).hasQuantumSafeServerAuthentication());
        } finally {
            Security.removeProvider(KemwardProvider.NAME);
        }
    }
}
