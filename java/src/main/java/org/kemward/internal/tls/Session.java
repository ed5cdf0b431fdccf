package org.kemward.internal.tls;

import java.lang.ref.WeakReference;
import java.nio.charset.StandardCharsets;
import java.security.Principal;
import java.security.SecureRandom;
import java.security.cert.Certificate;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingDeque;
import javax.crypto.SecretKey;
import javax.crypto.spec.SecretKeySpec;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.SNIServerName;
import javax.net.ssl.SSLKeyException;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLSessionBindingEvent;
import javax.net.ssl.SSLSessionBindingListener;
import javax.net.ssl.SSLSessionContext;
import org.kemward.internal.ffi.NativeException;

/** One connection's session. Connections that resume one another share a lineage, and each has its own report. */
final class Session extends ExtendedSSLSession {
    static final int DATA_LENGTH = 16_384;
    static final int RECORD_LENGTH = 5 + DATA_LENGTH + 256;

    /** What HKDF gives with SHA-384. */
    private static final int LONGEST_EXPORT = 255 * 48;
    private static final SecureRandom RANDOM = new SecureRandom();

    static final class Lineage {
        final long created = System.currentTimeMillis();
        final Map<String, Object> values = new ConcurrentHashMap<>();
        final Deque<byte[]> tickets = new LinkedBlockingDeque<>(8);
        volatile boolean isInvalid;
        volatile X509Certificate[] peerChain;
        volatile X509Certificate[] localChain;

        void keep(byte[] ticket) {
            while (!tickets.offerFirst(ticket)) {
                wipe(tickets.pollLast());
            }
        }

        void dropTickets() {
            while (!tickets.isEmpty()) {
                wipe(tickets.pollLast());
            }
        }

        private static void wipe(byte[] ticket) {
            if (ticket != null) {
                Arrays.fill(ticket, (byte) 0);
            }
        }
    }

    volatile Lineage lineage = new Lineage();
    volatile List<SNIServerName> serverNames = List.of();
    /** What managers may find in a chain. */
    volatile List<String> signatureAlgorithms = List.of();
    volatile Report report;
    volatile List<byte[]> statusResponses = List.of();
    /** Weak, so that a session in the cache keeps no connection's keys. */
    volatile WeakReference<Engine> engine;

    private final SessionCache cache;
    private final String host;
    private final int port;
    private final byte[] id;
    private final long started = System.currentTimeMillis();

    /** With no cache, this is the session of a connection that has no handshake behind it. */
    Session(SessionCache cache, String host, int port) {
        this.cache = cache;
        this.host = host;
        this.port = port;
        this.id = new byte[cache == null ? 0 : 32];
        RANDOM.nextBytes(id);
    }

    @Override
    public byte[] getId() {
        return id.clone();
    }

    @Override
    public SSLSessionContext getSessionContext() {
        return cache;
    }

    @Override
    public long getCreationTime() {
        return lineage.created;
    }

    @Override
    public long getLastAccessedTime() {
        return started;
    }

    @Override
    public void invalidate() {
        lineage.isInvalid = true;
        lineage.dropTickets();
    }

    @Override
    public boolean isValid() {
        long timeout = cache == null ? 0 : cache.getSessionTimeout() * 1000L;
        return report != null && !lineage.isInvalid
                && (timeout == 0 || System.currentTimeMillis() - lineage.created < timeout);
    }

    private static <T> T given(T argument) {
        if (argument == null) {
            throw new IllegalArgumentException("a session's values and their names cannot be null");
        }
        return argument;
    }

    @Override
    public void putValue(String name, Object value) {
        unbind(name, lineage.values.put(given(name), given(value)));
        if (value instanceof SSLSessionBindingListener listener) {
            listener.valueBound(new SSLSessionBindingEvent(this, name));
        }
    }

    @Override
    public Object getValue(String name) {
        return given(name).equals(Report.KEY) ? report : lineage.values.get(name);
    }

    @Override
    public void removeValue(String name) {
        unbind(name, lineage.values.remove(given(name)));
    }

    private void unbind(String name, Object value) {
        if (value instanceof SSLSessionBindingListener listener) {
            listener.valueUnbound(new SSLSessionBindingEvent(this, name));
        }
    }

    @Override
    public String[] getValueNames() {
        return lineage.values.keySet().toArray(String[]::new);
    }

    @Override
    public X509Certificate[] getPeerCertificates() throws SSLPeerUnverifiedException {
        if (lineage.peerChain == null || report == null) {
            throw new SSLPeerUnverifiedException("the peer is not authenticated");
        }
        return lineage.peerChain.clone();
    }

    @Override
    public Certificate[] getLocalCertificates() {
        return lineage.localChain == null ? null : lineage.localChain.clone();
    }

    @Override
    public Principal getPeerPrincipal() throws SSLPeerUnverifiedException {
        return getPeerCertificates()[0].getSubjectX500Principal();
    }

    @Override
    public Principal getLocalPrincipal() {
        return lineage.localChain == null ? null : lineage.localChain[0].getSubjectX500Principal();
    }

    @Override
    public String getCipherSuite() {
        return report == null ? "SSL_NULL_WITH_NULL_NULL" : report.field("cipher_suite");
    }

    @Override
    public String getProtocol() {
        return cache == null ? "NONE" : Settings.PROTOCOL;
    }

    @Override
    public String getPeerHost() {
        return host;
    }

    @Override
    public int getPeerPort() {
        return port;
    }

    @Override
    public int getPacketBufferSize() {
        return RECORD_LENGTH;
    }

    @Override
    public int getApplicationBufferSize() {
        return RECORD_LENGTH;
    }

    @Override
    public String[] getLocalSupportedSignatureAlgorithms() {
        return signatureAlgorithms.toArray(String[]::new);
    }

    @Override
    public String[] getPeerSupportedSignatureAlgorithms() {
        return signatureAlgorithms.toArray(String[]::new);
    }

    @Override
    public List<SNIServerName> getRequestedServerNames() {
        return serverNames;
    }

    @Override
    public List<byte[]> getStatusResponses() {
        return statusResponses.stream().map(byte[]::clone).toList();
    }

    @Override
    public byte[] exportKeyingMaterialData(String label, byte[] context, int length) throws SSLKeyException {
        if (label.isEmpty() || length < 1 || length > LONGEST_EXPORT) {
            throw new IllegalArgumentException("an export needs a label, and a length from 1 to " + LONGEST_EXPORT);
        }
        Engine owner = engine == null ? null : engine.get();
        if (owner == null) {
            throw new IllegalStateException(Records.NO_EXPORT);
        }
        try {
            // TLS 1.3 treats no context as an empty one.
            return owner.export(label.getBytes(StandardCharsets.UTF_8), context == null ? new byte[0] : context, length);
        } catch (NativeException e) {
            throw (SSLKeyException) new SSLKeyException(e.getMessage()).initCause(e);
        }
    }

    @Override
    public SecretKey exportKeyingMaterialKey(String algorithm, String label, byte[] context, int length)
            throws SSLKeyException {
        if (Objects.requireNonNull(algorithm, "algorithm").isEmpty()) {
            throw new IllegalArgumentException("the key's algorithm is empty");
        }
        byte[] secret = exportKeyingMaterialData(label, context, length);
        try {
            return new SecretKeySpec(secret, algorithm);
        } finally {
            Arrays.fill(secret, (byte) 0);
        }
    }
}
