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
import org.kemward.internal.pem.Managers;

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

    private final X509KeyManager keys;
    private Context reloaded = this;

    Context(Map<String, String> options, X509KeyManager keys, X509TrustManager trust, SessionCache clientSessions,
            SessionCache serverSessions) throws CertificateEncodingException {
        this.options = options;
        this.keys = keys;
        this.identities = new Identities(keys);
        this.clientSessions = clientSessions;
        this.serverSessions = serverSessions;
        X509Certificate[] roots = rootsOf(trust);
        this.peerCheck = new PeerCheck(trust, roots == null ? List.of() : List.of(roots));
        this.handle = open(roots == null ? new byte[0] : Der.join(roots)).ownedBy(this);
    }

    /** What a handshake that starts now uses. Reloaded files bring a new serial, so that no older session resumes. */
    Context current() {
        if (!(keys instanceof Managers first)) {
            return this;
        }
        synchronized (this) {
            Managers latest = first.current();
            if (reloaded.keys != latest) {
                try {
                    reloaded = new Context(options, latest, latest.trust(), clientSessions, serverSessions);
                } catch (CertificateEncodingException e) {
                    throw new IllegalStateException("a root that was just decoded has no encoding", e);
                }
            }
            return reloaded;
        }
    }

    /** The JDK's client never asks an extended manager for them, so some refuse. No chain is then quantum-safe. */
    private static X509Certificate[] rootsOf(X509TrustManager trust) {
        try {
            return trust == null ? null : trust.getAcceptedIssuers();
        } catch (UnsupportedOperationException unlisted) {
            return null;
        }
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
