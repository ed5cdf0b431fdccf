package org.kemward.internal.tls;

import java.security.cert.CertificateEncodingException;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import javax.net.ssl.X509KeyManager;
import javax.net.ssl.X509TrustManager;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;

/** What the connections of one {@code SSLContext} share. */
final class Context {
    private static final AtomicLong MADE = new AtomicLong();

    /** Each {@code init} brings other managers to the same caches. */
    final long serial = MADE.incrementAndGet();
    final Map<String, String> options;
    final Identities identities;
    final PeerCheck peerCheck;
    final SessionCache clientSessions;
    final SessionCache serverSessions;
    final Handle handle;

    Context(Map<String, String> options, X509KeyManager keys, X509TrustManager trust, SessionCache clientSessions,
            SessionCache serverSessions) throws CertificateEncodingException {
        this.options = options;
        this.identities = new Identities(keys);
        this.clientSessions = clientSessions;
        this.serverSessions = serverSessions;
        X509Certificate[] roots = trust == null ? null : trust.getAcceptedIssuers();
        this.peerCheck = new PeerCheck(trust, roots == null ? List.of() : List.of(roots));
        this.handle = open(roots == null ? new byte[0] : Der.join(roots)).ownedBy(this);
    }

    /** The trust manager decides who is accepted. These roots decide only whether a chain counts as quantum-safe. */
    private static Handle open(byte[] roots) {
        try (Call call = new Call()) {
            try {
                return call.make(Function.CONTEXT_NEW, Function.CONTEXT_FREE, call.bytes(roots), roots.length);
            } catch (NativeException noUsableRoot) {
                return call.make(Function.CONTEXT_NEW, Function.CONTEXT_FREE, 0, 0);
            }
        }
    }
}
