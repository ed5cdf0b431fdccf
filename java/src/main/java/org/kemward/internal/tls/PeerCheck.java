package org.kemward.internal.tls;

import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.List;
import javax.net.ssl.X509ExtendedTrustManager;
import javax.net.ssl.X509TrustManager;

/** Puts a peer's chain before the application's trust manager. */
record PeerCheck(X509TrustManager manager, List<X509Certificate> roots) {
    void check(X509Certificate[] chain, Engine engine, Constraints constraints) throws CertificateException {
        if (manager == null) {
            throw new CertificateException("the SSLContext has no X509TrustManager");
        }
        Settings settings = engine.settings;
        constraints.checkKey(chain[0]);
        // TLS 1.3 has no authType. "RSA" is the one under which trust managers want keyEncipherment, as a KEM key has.
        String type = chain[0].getPublicKey().getAlgorithm().startsWith("ML-KEM") ? "RSA" : "UNKNOWN";
        if (manager instanceof X509ExtendedTrustManager extended) {
            if (settings.isClient && engine.socket != null) {
                extended.checkServerTrusted(chain, type, engine.socket);
            } else if (settings.isClient) {
                extended.checkServerTrusted(chain, type, engine);
            } else if (engine.socket != null) {
                extended.checkClientTrusted(chain, type, engine.socket);
            } else {
                extended.checkClientTrusted(chain, type, engine);
            }
            return;
        }
        if (settings.isClient) {
            manager.checkServerTrusted(chain, type);
        } else {
            manager.checkClientTrusted(chain, type);
        }
        checkAlgorithms(chain, constraints, settings.isClient);
        checkName(chain[0], settings);
    }

    /** A plain trust manager never sees the constraints. A root's own signature vouches for nothing. */
    private void checkAlgorithms(X509Certificate[] chain, Constraints constraints, boolean isServers)
            throws CertificateException {
        int length = roots.contains(chain[chain.length - 1]) ? chain.length - 1 : chain.length;
        for (int at = 0; at < length; at++) {
            constraints.check(chain[at], isServers);
        }
    }

    /** Whether a chain that an earlier handshake used, if there is one, and its root are within today's constraints. */
    boolean stillPermits(X509Certificate[] chain, Constraints constraints, boolean isServers) {
        if (chain == null) {
            return true;
        }
        try {
            checkAlgorithms(chain, constraints, isServers);
        } catch (CertificateException disabled) {
            return false;
        }
        X509Certificate last = chain[chain.length - 1];
        return constraints.permitsKey(last.getPublicKey()) && roots.stream()
                .filter(root -> root.getSubjectX500Principal().equals(last.getIssuerX500Principal()))
                .allMatch(root -> constraints.permitsKey(root.getPublicKey()));
    }

    /** A plain trust manager never sees the host's name. */
    private static void checkName(X509Certificate leaf, Settings settings) throws CertificateException {
        String algorithm = settings.current().getEndpointIdentificationAlgorithm();
        String requested = settings.isClient ? Settings.hostIn(settings.serverNames()) : null;
        if (algorithm != null && !algorithm.isEmpty() && !HostNames.isIn(requested, leaf)
                && !HostNames.isIn(settings.host, leaf)) {
            throw new CertificateException("the peer's certificate does not name " + settings.host);
        }
    }
}
