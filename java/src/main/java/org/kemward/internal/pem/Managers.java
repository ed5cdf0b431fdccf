package org.kemward.internal.pem;

import java.net.Socket;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
import javax.net.ssl.X509KeyManager;
import javax.net.ssl.X509TrustManager;

/**
 * One state of the files, as a key manager and the trust manager that goes with it. It never changes. It offers its one
 * key for every type, and the engine sees whether the peer can verify it.
 */
public final class Managers implements X509KeyManager {
    private static final String ALIAS = "pem";

    private final WatchedFiles files;
    /** Null for a client with no certificate. */
    private final Credential credential;
    private final X509TrustManager trust;

    Managers(WatchedFiles files, Credential credential, X509TrustManager trust) {
        this.files = files;
        this.credential = credential;
        this.trust = trust;
    }

    public X509TrustManager trust() {
        return trust;
    }

    /** The managers for the files as they are now. */
    public Managers current() {
        return files.current();
    }

    @Override
    public String chooseServerAlias(String type, Principal[] issuers, Socket socket) {
        return credential == null ? null : ALIAS;
    }

    @Override
    public String chooseClientAlias(String[] types, Principal[] issuers, Socket socket) {
        return chooseServerAlias(null, issuers, socket);
    }

    @Override
    public String[] getServerAliases(String type, Principal[] issuers) {
        return credential == null ? null : new String[] {ALIAS};
    }

    @Override
    public String[] getClientAliases(String type, Principal[] issuers) {
        return getServerAliases(type, issuers);
    }

    @Override
    public X509Certificate[] getCertificateChain(String alias) {
        return credential == null ? null : credential.chain().clone();
    }

    @Override
    public PrivateKey getPrivateKey(String alias) {
        return credential == null ? null : credential.key();
    }
}
