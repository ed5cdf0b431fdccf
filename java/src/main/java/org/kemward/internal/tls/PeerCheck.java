package org.kemward.internal.tls;

import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import javax.net.ssl.X509ExtendedTrustManager;
import javax.net.ssl.X509TrustManager;

/** Puts a peer's chain before the application's trust manager. */
record PeerCheck(X509TrustManager manager) {
    void check(X509Certificate[] chain, Engine engine) throws CertificateException {
        if (manager == null) {
            throw new CertificateException("the SSLContext has no X509TrustManager");
        }
        Settings settings = engine.settings;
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
        checkName(chain[0], settings);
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
