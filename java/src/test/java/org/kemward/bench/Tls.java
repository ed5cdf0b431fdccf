package org.kemward.bench;

import java.nio.ByteBuffer;
import java.security.Provider;
import java.security.Security;
import java.util.Random;
import java.util.logging.Level;
import java.util.logging.Logger;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLException;
import javax.net.ssl.TrustManagerFactory;
import org.bouncycastle.jce.provider.BouncyCastleProvider;
import org.bouncycastle.jsse.provider.BouncyCastleJsseProvider;
import org.kemward.KemwardProvider;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;

/**
 * TLS through {@code SSLEngine}, with both ends' work counted. No provider is registered, so none helps another. All use
 * the JDK's trust manager.
 */
@State(Scope.Thread)
@Warmup(iterations = 5, time = 1)
@Measurement(iterations = 3, time = 1)
public class Tls {
    private static final int MIB = 1 << 20;

    @Param({"Kemward", "JDK", "BouncyCastle"})
    public String provider;

    private final Link heap = new Link(ByteBuffer::allocate);
    private final Link direct = new Link(ByteBuffer::allocateDirect);
    private final ByteBuffer heapData = ByteBuffer.allocate(MIB);
    private final ByteBuffer directData = ByteBuffer.allocateDirect(MIB);
    private SSLContext clients;
    private SSLContext servers;

    @Setup
    public void connect() throws Exception {
        // BouncyCastle logs each handshake.
        Logger.getLogger("").setLevel(Level.WARNING);
        Provider chosen = switch (provider) {
            case "Kemward" -> new KemwardProvider();
            case "JDK" -> Security.getProvider("SunJSSE");
            default -> new BouncyCastleJsseProvider(new BouncyCastleProvider());
        };
        Chain chain = Chain.generate();
        // BouncyCastle asks for key types that only its own key manager knows.
        KeyManagerFactory keys = chosen instanceof BouncyCastleJsseProvider ? KeyManagerFactory.getInstance("PKIX", chosen)
                : KeyManagerFactory.getInstance("SunX509");
        keys.init(chain.keys(), Chain.PASSWORD);
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(chain.roots());
        clients = SSLContext.getInstance("TLSv1.3", chosen);
        clients.init(null, trust.getTrustManagers(), null);
        servers = SSLContext.getInstance("TLSv1.3", chosen);
        servers.init(keys.getKeyManagers(), trust.getTrustManagers(), null);

        new Random(1).nextBytes(heapData.array());
        directData.put(heapData.array());
        for (Link link : new Link[] {heap, direct}) {
            link.connect(clients, servers);
            link.send(heapData.slice(0, 1000));
            Link.check(link.received.flip().equals(heapData.slice(0, 1000)), "other data arrived");
        }
    }

    /** The JIT has far more to compile here than in the other rows. */
    @Benchmark
    @Warmup(iterations = 18, time = 1)
    @Measurement(iterations = 5, time = 1)
    public void tlsHandshake() throws SSLException {
        heap.connect(clients, servers);
    }

    @Benchmark
    public void tlsMebibyteHeap() throws SSLException {
        heap.send(heapData.clear());
    }

    @Benchmark
    public void tlsMebibyteDirect() throws SSLException {
        direct.send(directData.clear());
    }
}
