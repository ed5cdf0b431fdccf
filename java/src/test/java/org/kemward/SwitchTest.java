package org.kemward;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_TASK;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NOT_HANDSHAKING;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import javax.net.ssl.HandshakeCompletedEvent;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509TrustManager;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Servers of the context "TLS", which give a hello without TLS 1.3 to the JDK. */
class SwitchTest {
    private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    private static final Consumer<SSLParameters> PLAIN = _ -> { };
    private static Scene scene;
    private static SSLContext open;
    private static SSLContext jdk;

    enum Kind { ENGINE, SOCKET, LAYERED }

    record Served(SSLSession session, String protocol) {
        String summary() {
            Protection report = Protection.of(session).orElseThrow();
            return (report.ranOnKemward() ? "kemward " : "jdk ") + report.version() + " " + report.verdict();
        }
    }

    /** Takes one connection. Its ALPN selector picks the client's last offer. */
    private static final class Server implements AutoCloseable {
        final ServerSocket listener;
        final FutureTask<Served> served;

        Server(Kind kind, SSLContext context, Consumer<SSLParameters> change) throws IOException {
            listener = kind == Kind.SOCKET ? context.getServerSocketFactory().createServerSocket(0, 0, LOOPBACK)
                    : new ServerSocket(0, 0, LOOPBACK);
            served = new FutureTask<>(() -> {
                try (Socket socket = listener.accept()) {
                    socket.setSoTimeout(60_000);
                    return switch (kind) {
                        case ENGINE -> serve(context.createSSLEngine(), socket, change);
                        case SOCKET -> serve((SSLSocket) socket, change);
                        case LAYERED -> serve((SSLSocket) context.getSocketFactory().createSocket(socket,
                                new ByteArrayInputStream(socket.getInputStream().readNBytes(7)), true), change);
                    };
                }
            });
            Thread.startVirtualThread(served);
        }

        void expectRefusal() {
            assertInstanceOf(SSLException.class, assertThrows(ExecutionException.class, served::get).getCause());
        }

        @Override
        public void close() throws IOException {
            listener.close();
        }
    }

    private static Served serve(SSLSocket socket, Consumer<SSLParameters> change) throws Exception {
        SSLParameters parameters = socket.getSSLParameters();
        change.accept(parameters);
        socket.setSSLParameters(parameters);
        socket.setHandshakeApplicationProtocolSelector((given, offers) -> given == socket ? offers.getLast() : null);
        CompletableFuture<HandshakeCompletedEvent> told = new CompletableFuture<>();
        socket.addHandshakeCompletedListener(told::complete);
        socket.getOutputStream().write('!');
        HandshakeCompletedEvent event = told.get(1, TimeUnit.MINUTES);
        assertSame(socket, event.getSocket());
        Served served = new Served(event.getSession(), socket.getApplicationProtocol());
        socket.getInputStream().read();
        return served;
    }

    /** Its buffers are sized once, before the handshake, as many applications do. */
    private static Served serve(SSLEngine engine, Socket socket, Consumer<SSLParameters> change) throws IOException {
        engine.setUseClientMode(false);
        SSLParameters parameters = engine.getSSLParameters();
        change.accept(parameters);
        engine.setSSLParameters(parameters);
        engine.setHandshakeApplicationProtocolSelector((given, offers) -> given == engine ? offers.getLast() : null);
        ByteBuffer sealed = ByteBuffer.allocate(engine.getSession().getPacketBufferSize());
        ByteBuffer plain = ByteBuffer.allocate(engine.getSession().getApplicationBufferSize());
        DataInputStream input = new DataInputStream(socket.getInputStream());
        ByteBuffer data = ByteBuffer.wrap(new byte[] {'!'});
        for (engine.beginHandshake(); data.hasRemaining() || engine.getHandshakeStatus() != NOT_HANDSHAKING; ) {
            if (engine.getHandshakeStatus() == NEED_TASK) {
                engine.getDelegatedTask().run();
            } else if (engine.getHandshakeStatus() == NEED_UNWRAP) {
                ByteBuffer record = ByteBuffer.allocate(sealed.capacity()).put(input.readNBytes(3));
                int length = input.readUnsignedShort();
                record.putChar((char) length).put(input.readNBytes(length)).flip();
                assertEquals(5 + length, engine.unwrap(record, plain).bytesConsumed());
            } else {
                assertTrue(engine.wrap(data, sealed.clear()).bytesProduced() > 0);
                socket.getOutputStream().write(sealed.array(), 0, sealed.position());
            }
        }
        input.read();
        return new Served(engine.getSession(), engine.getApplicationProtocol());
    }

    private static SSLContext context(TlsPolicy policy) throws Exception {
        SSLContext context = SSLContext.getInstance("TLS", new KemwardProvider(policy));
        context.init(scene.keys("SunX509", "ec"), scene.trust("ec"), null);
        return context;
    }

    @BeforeAll
    static void makeContexts(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("ec", "--algorithm P-256");
        open = context(TlsPolicy.defaults());
        jdk = SSLContext.getInstance("TLS", "SunJSSE");
        jdk.init(null, scene.trust("ec"), null);
    }

    private static Scene.Child openSsl(Server server, String flags) throws IOException {
        return scene.start(Scene.peer("bin/openssl"), "s_client -CAfile ec/root.pem -verify_return_error -connect 127.0.0.1:"
                + server.listener.getLocalPort() + " " + flags);
    }

    private static void connectWithJdk(Server server, String version) throws IOException {
        try (SSLSocket client = (SSLSocket) jdk.getSocketFactory().createSocket("localhost", server.listener.getLocalPort())) {
            client.setEnabledProtocols(new String[] {version});
            assertEquals('!', client.getInputStream().read());
        }
    }

    @ParameterizedTest
    @CsvSource({"-tls1_2,jdk TLSv1.2 classical", "-groups X25519,kemward TLSv1.3 classical",
        "-groups X25519MLKEM768:P-256,kemward TLSv1.3 key-exchange-only"})
    void openSslIsServedWithAlpnAndItsCertificate(String flags, String summary) throws Exception {
        for (Kind kind : Kind.values()) {
            try (Server server = new Server(kind, open, given -> given.setNeedClientAuth(true));
                    Scene.Child client = openSsl(server,
                            "-alpn a,b -cert ec-client.pem -cert_chain ec-client.pem -key ec-client.key " + flags)) {
                client.process().getOutputStream().write('\n');
                client.process().getOutputStream().flush();
                Served served = server.served.get();
                assertEquals(summary + " b", served.summary() + " " + served.protocol());
                assertEquals(scene.certificates("ec-client.pem")[0], served.session().getPeerCertificates()[0]);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void theJdkIsServedInBothVersions(Kind kind) throws Exception {
        for (String expected : List.of("jdk TLSv1.2", "kemward TLSv1.3")) {
            try (Server server = new Server(kind, open, PLAIN)) {
                connectWithJdk(server, expected.split(" ")[1]);
                assertTrue(server.served.get().summary().startsWith(expected));
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void whatTurnsAClientAwayAlsoHoldsForTls12(Kind kind) throws Exception {
        List<Consumer<SSLParameters>> changes = List.of(given -> given.setNeedClientAuth(true),
                given -> given.setSNIMatchers(List.of(SNIHostName.createSNIMatcher("other"))),
                given -> given.setProtocols(new String[] {"TLSv1.3"}),
                given -> given.setNamedGroups(new String[] {"secp521r1"}),
                given -> given.setCipherSuites(new String[] {"TLS_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}));
        for (Consumer<SSLParameters> change : changes) {
            try (Server server = new Server(kind, open, change);
                    Scene.Child _ = openSsl(server, "-tls1_2 -groups P-256 -servername localhost")) {
                server.expectRefusal();
            }
        }
        for (TlsPolicy policy : List.of(TlsPolicy.defaults().require(TlsPolicy.Require.KEY_EXCHANGE),
                TlsPolicy.defaults().hqrt(TlsPolicy.Preference.REQUIRE), TlsPolicy.defaults().kemtls(TlsPolicy.Preference.REQUIRE))) {
            try (Server server = new Server(kind, context(policy), PLAIN); Scene.Child _ = openSsl(server, "-tls1_2")) {
                server.expectRefusal();
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void aServerWithOnlyTls12ServesAClientThatHasBoth(Kind kind) throws Exception {
        try (Server server = new Server(kind, open, given -> given.setProtocols(new String[] {"TLSv1.2"}));
                Scene.Child client = openSsl(server, "-brief")) {
            client.process().getOutputStream().close();
            assertEquals("jdk TLSv1.2 classical", server.served.get().summary());
        }
    }

    @Test
    void aKeyThatTheEngineLacksGoesToTheJdkUnlessAnotherIsPostQuantum() throws Exception {
        scene.start(Scene.peer("bin/openssl"), "req -x509 -newkey ed448 -noenc -subj /CN=localhost -keyout ed.key -out ed.pem").finish(0);
        scene.authority("pq", "--algorithm ML-DSA-44");
        SSLContext context = SSLContext.getInstance("TLS", Scene.KEMWARD);
        for (Kind kind : Kind.values()) {
            context.init(scene.keys("SunX509", "ed"), null, null);
            assertEquals("jdk TLSv1.3 unknown", summaryFor(kind, context, "ed.pem"));
            context.init(scene.keys("SunX509", "ed", "pq"), null, null);
            assertEquals("kemward TLSv1.3 quantum-safe", summaryFor(kind, context, "pq/root.pem"));
        }
    }

    private static String summaryFor(Kind kind, SSLContext context, String root) throws Exception {
        try (Server server = new Server(kind, context, PLAIN); Scene.Child client = openSsl(server, "-CAfile " + root)) {
            client.process().getOutputStream().close();
            return server.served.get().summary();
        }
    }

    @Test
    void anAddressIsNotSentAsTheServersName() throws Exception {
        try (Server server = new Server(Kind.SOCKET, open, given -> given.setSNIMatchers(List.of(SNIHostName.createSNIMatcher("other"))));
                SSLSocket client = (SSLSocket) open.getSocketFactory().createSocket("127.0.0.1", server.listener.getLocalPort())) {
            SSLParameters parameters = new SSLParameters(null, new String[] {"TLSv1.2"});
            parameters.setServerNames(List.of(new SNIHostName("127.0.0.1")));
            client.setSSLParameters(parameters);
            assertEquals('!', client.getInputStream().read());
        }
    }

    @Test
    void aTrustManagerNeedNotListItsRoots() throws Exception {
        SSLContext context = SSLContext.getInstance("TLS", Scene.KEMWARD);
        context.init(scene.keys("SunX509", "ec"), new TrustManager[] {(TrustManager) Proxy.newProxyInstance(
                getClass().getClassLoader(), new Class<?>[] {X509TrustManager.class}, (_, _, _) -> {
                    throw new UnsupportedOperationException();
                })}, null);
        assertEquals("kemward TLSv1.3 key-exchange-only", summaryFor(Kind.SOCKET, context, "ec/root.pem"));
    }

    @Test
    void theJdksPropertyForTheLifeOfSessionsHolds() throws Exception {
        System.setProperty("jdk.tls.server.sessionTicketTimeout", "600");
        try {
            assertEquals(600, context(TlsPolicy.defaults()).getServerSessionContext().getSessionTimeout());
        } finally {
            System.clearProperty("jdk.tls.server.sessionTicketTimeout");
        }
    }

    /** The JDK's hello, in records that each hold {@code size} bytes. */
    private static byte[] hello(String version, int size) throws SSLException {
        SSLEngine client = jdk.createSSLEngine();
        client.setUseClientMode(true);
        client.setEnabledProtocols(new String[] {version});
        ByteBuffer whole = ByteBuffer.allocate(client.getSession().getPacketBufferSize());
        client.wrap(ByteBuffer.allocate(0), whole);
        ByteArrayOutputStream records = new ByteArrayOutputStream();
        for (int at = 5; at < whole.position(); at += size) {
            int length = Math.min(size, whole.position() - at);
            records.writeBytes(new byte[] {22, 3, 3, (byte) (length >> 8), (byte) length});
            records.write(whole.array(), at, length);
        }
        return records.toByteArray();
    }

    @ParameterizedTest
    @EnumSource
    void onlyTls12HasTheDowngradeSentinelHoweverTheHelloIsCut(Kind kind) throws Exception {
        for (String version : List.of("TLSv1.2", "TLSv1.3")) {
            for (int size : new int[] {4, 50, 16_384}) {
                try (Server server = new Server(kind, open, PLAIN);
                        Socket client = new Socket(LOOPBACK, server.listener.getLocalPort())) {
                    client.getOutputStream().write(hello(version, size));
                    byte[] answer = client.getInputStream().readNBytes(5 + 4 + 2 + 32);
                    assertEquals(43, answer.length, version + " " + size);
                    assertEquals(version.equals("TLSv1.2"),
                            new String(answer, StandardCharsets.ISO_8859_1).endsWith("DOWNGRD\1"));
                }
            }
        }
    }

    @Test
    void aTimeoutInsideTheHelloLosesNothing() throws Exception {
        byte[] hello = hello("TLSv1.2", 50);
        try (ServerSocket listener = open.getServerSocketFactory().createServerSocket(0, 0, LOOPBACK);
                Socket client = new Socket(LOOPBACK, listener.getLocalPort());
                SSLSocket server = (SSLSocket) listener.accept()) {
            server.setSoTimeout(50);
            client.getOutputStream().write(hello, 0, 70);
            assertThrows(SocketTimeoutException.class, server::startHandshake);
            client.getOutputStream().write(hello, 70, hello.length - 70);
            assertThrows(SocketTimeoutException.class, server::startHandshake);
            assertEquals(22, client.getInputStream().read());
        }
    }

    @ParameterizedTest
    @CsvSource({"474554202f20", "1603030000", "160303000401ffffff", "1603030006010000020303", "160303000402000000"})
    void whatIsNoHelloIsRefused(String hex) {
        SSLEngine engine = open.createSSLEngine();
        engine.setUseClientMode(false);
        ByteBuffer source = ByteBuffer.wrap(HexFormat.of().parseHex(hex));
        assertThrows(SSLException.class, () -> {
            engine.unwrap(source, ByteBuffer.allocate(20_000));
            for (Runnable task = engine.getDelegatedTask(); task != null; task = engine.getDelegatedTask()) {
                task.run();
            }
            engine.wrap(ByteBuffer.allocate(0), ByteBuffer.allocate(20_000));
        });
        assertFalse(Protection.of(engine.getSession()).isPresent());
    }

    @Test
    void aClientOnTheJdkChecksTheNameAndSharesTheSessionContext() throws Exception {
        for (String host : List.of("localhost", "127.0.0.1")) {
            try (Server server = new Server(Kind.SOCKET, open, PLAIN);
                    SSLSocket client = (SSLSocket) open.getSocketFactory().createSocket(host, server.listener.getLocalPort())) {
                SSLParameters parameters = new SSLParameters(null, new String[] {"TLSv1.2"});
                parameters.setEndpointIdentificationAlgorithm("HTTPS");
                client.setSSLParameters(parameters);
                if (host.equals("localhost")) {
                    assertEquals('!', client.getInputStream().read());
                    assertNotNull(open.getClientSessionContext().getSession(client.getSession().getId()));
                } else {
                    assertThrows(SSLException.class, client::startHandshake);
                    assertFalse(Protection.of(client.getSession()).isPresent());
                }
            }
        }
    }
}
