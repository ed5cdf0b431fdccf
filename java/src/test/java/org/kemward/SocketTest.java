package org.kemward;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.file.Path;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sockets on loopback. */
class SocketTest {
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-87");
        scene.authority("ec", "--algorithm P-256");
        for (String algorithm : List.of("P-384", "RSA-2048", "Ed25519")) {
            scene.kemward("ca issue ec localhost --algorithm " + algorithm + " --out " + algorithm.toLowerCase());
        }
    }

    /** A client that was configured before it connected, and a server over a transport that it leaves open. */
    private record Link(SSLSocket client, SSLSocket server, Socket transport) implements AutoCloseable {
        static Link open() throws Exception {
            SSLSocketFactory factory = scene.context("pq", "pq").getSocketFactory();
            try (ServerSocket listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress())) {
                SSLSocket client = (SSLSocket) factory.createSocket();
                client.setSSLParameters(client.getSSLParameters());
                client.connect(listener.getLocalSocketAddress());
                Socket transport = listener.accept();
                return new Link(client, (SSLSocket) factory.createSocket(transport, null, false), transport);
            }
        }

        Link shake() throws Exception {
            FutureTask<SSLSession> accepted = beside(server::getSession);
            client.startHandshake();
            assertTrue(within(accepted).isValid());
            return this;
        }

        @Override
        public void close() throws IOException {
            try (Socket _ = client; Socket _ = transport) {
                server.close();
            }
        }
    }

    private static <T> FutureTask<T> beside(Callable<T> work) {
        FutureTask<T> task = new FutureTask<>(work);
        Thread.startVirtualThread(task);
        return task;
    }

    private static <T> T within(FutureTask<T> task) throws Exception {
        return task.get(10, TimeUnit.SECONDS);
    }

    private static <T> FutureTask<T> blocked(Callable<T> work) throws InterruptedException {
        FutureTask<T> task = new FutureTask<>(work);
        Thread.ofPlatform().daemon().start(task);
        Thread.sleep(50);
        return task;
    }

    @ParameterizedTest
    @ValueSource(strings = {"ec", "p-384", "rsa-2048", "ed25519"})
    void socketsCarryDataBothWaysAtOnceWithTheJdksInEitherRole(String chain) throws Exception {
        SSLContext jdk = SSLContext.getInstance("TLSv1.3", "SunJSSE");
        jdk.init(scene.keys("SunX509", chain), scene.trust("ec"), null);
        SSLContext ours = scene.context("ec", chain);
        byte[] data = new byte[1 << 20];
        new Random(1).nextBytes(data);
        for (List<SSLContext> sides : List.of(List.of(ours, jdk), List.of(jdk, ours))) {
            try (ServerSocket listener = sides.getLast().getServerSocketFactory().createServerSocket(0, 0, InetAddress.getLoopbackAddress());
                    SSLSocket client = (SSLSocket) sides.getFirst().getSocketFactory().createSocket("localhost", listener.getLocalPort())) {
                FutureTask<Long> echoed = beside(() -> {
                    try (Socket server = listener.accept()) {
                        return server.getInputStream().transferTo(server.getOutputStream());
                    }
                });
                client.startHandshake();
                FutureTask<byte[]> reply = beside(client.getInputStream()::readAllBytes);
                client.startHandshake();
                client.getOutputStream().write(data);
                client.shutdownOutput();
                assertArrayEquals(data, reply.get());
                assertEquals(data.length, echoed.get());
                assertEquals(scene.certificates(chain + ".pem")[0], (X509Certificate) client.getSession().getPeerCertificates()[0]);
            }
        }
    }

    @Test
    void aTimeoutLosesNothingAndATruncationIsAnError() throws Exception {
        SSLContext context = scene.context("pq", "pq");
        try (ServerSocket listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
                SSLSocket client = (SSLSocket) context.getSocketFactory().createSocket()) {
            client.connect(listener.getLocalSocketAddress());
            Socket transport = listener.accept();
            Socket server = context.getSocketFactory().createSocket(transport, null, true);
            FutureTask<Integer> first = beside(server.getInputStream()::read);
            client.getOutputStream().write(7);
            assertEquals(7, first.get());
            client.setSoTimeout(50);
            assertThrows(SocketTimeoutException.class, client.getInputStream()::read);
            client.setSoTimeout(0);
            server.getOutputStream().write(8);
            transport.close();
            assertEquals(8, client.getInputStream().read());
            assertTrue(assertThrows(SSLException.class, client.getInputStream()::read).getMessage().contains("close_notify"));
        }
    }

    @Test
    void aWriterThatWaitsForTheReadersHandshakeGoesOn() throws Exception {
        for (int round = 0; round < 20; round++) {
            try (Link link = Link.open()) {
                FutureTask<Integer> reply = blocked(link.client.getInputStream()::read);
                blocked(() -> {
                    link.client.getOutputStream().write(7);
                    return null;
                });
                link.server.setSoTimeout(10_000);
                link.server.getOutputStream().write(link.server.getInputStream().read());
                assertEquals(7, within(reply));
            }
        }
    }

    @Test
    void shuttingTheInputEndsAReadAndAHandshake() throws Exception {
        try (Link link = Link.open().shake()) {
            FutureTask<Integer> read = blocked(link.client.getInputStream()::read);
            link.client.shutdownInput();
            assertEquals(-1, within(read));
            link.client.getOutputStream().write(7);
            assertEquals(7, link.server.getInputStream().read());
        }
        try (Link link = Link.open()) {
            link.client.shutdownInput();
            assertFalse(within(blocked(link.client::getSession)).isValid());
        }
    }

    @Test
    void parametersSetBeforeConnectingKeepTheServerName() throws Exception {
        try (Link link = Link.open().shake()) {
            assertEquals(List.of(new SNIHostName("localhost")),
                    ((ExtendedSSLSession) link.server.getSession()).getRequestedServerNames());
        }
    }

    @Test
    void aCallbackMayAskForTheSessionOrCloseTheSocket() throws Exception {
        for (boolean closes : new boolean[] {false, true}) {
            try (Link link = Link.open()) {
                SSLParameters parameters = link.client.getSSLParameters();
                parameters.setApplicationProtocols(new String[] {"h2"});
                link.client.setSSLParameters(parameters);
                link.server.setHandshakeApplicationProtocolSelector((socket, _) -> {
                    assertDoesNotThrow(closes ? socket::close : socket::getSession);
                    return "h2";
                });
                beside(link.client::getSession);
                assertEquals(!closes, within(blocked(link.server::getSession)).isValid());
            }
        }
    }

    @Test
    void whatFollowsCloseNotifyStaysInATransportThatIsLeftOpen() throws Exception {
        SSLSocketFactory factory = scene.context("pq", "pq").getSocketFactory();
        try (ServerSocket listener = new ServerSocket(0, 0, InetAddress.getLoopbackAddress());
                Socket near = new Socket(listener.getInetAddress(), listener.getLocalPort());
                Socket far = listener.accept()) {
            Link link = new Link((SSLSocket) factory.createSocket(near, "localhost", 443, false),
                    (SSLSocket) factory.createSocket(far, null, false), far).shake();
            link.client.close();
            near.getOutputStream().write(7);
            near.shutdownOutput();
            Thread.sleep(50);
            assertEquals(-1, link.server.getInputStream().read());
            assertEquals(7, far.getInputStream().read());
        }
    }
}
