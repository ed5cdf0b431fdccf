package org.kemward.internal.tls;

import java.net.Socket;
import java.security.Principal;
import java.security.PrivateKey;
import java.security.cert.X509Certificate;
import java.util.function.Function;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.X509ExtendedKeyManager;
import javax.net.ssl.X509KeyManager;

/** Carries a source of OCSP responses through {@code SSLContext.init}. To any other provider it is just its keys. */
public final class StaplingKeyManager extends X509ExtendedKeyManager {
    final X509KeyManager keys;
    final Function<X509Certificate, byte[]> responses;

    public StaplingKeyManager(X509KeyManager keys, Function<X509Certificate, byte[]> responses) {
        this.keys = keys;
        this.responses = responses;
    }

    @Override
    public String[] getClientAliases(String type, Principal[] issuers) {
        return keys.getClientAliases(type, issuers);
    }

    @Override
    public String[] getServerAliases(String type, Principal[] issuers) {
        return keys.getServerAliases(type, issuers);
    }

    @Override
    public String chooseClientAlias(String[] types, Principal[] issuers, Socket socket) {
        return keys.chooseClientAlias(types, issuers, socket);
    }

    @Override
    public String chooseServerAlias(String type, Principal[] issuers, Socket socket) {
        return keys.chooseServerAlias(type, issuers, socket);
    }

    @Override
    public String chooseEngineClientAlias(String[] types, Principal[] issuers, SSLEngine engine) {
        return keys instanceof X509ExtendedKeyManager extended ? extended.chooseEngineClientAlias(types, issuers, engine)
                : keys.chooseClientAlias(types, issuers, null);
    }

    @Override
    public String chooseEngineServerAlias(String type, Principal[] issuers, SSLEngine engine) {
        return keys instanceof X509ExtendedKeyManager extended ? extended.chooseEngineServerAlias(type, issuers, engine)
                : keys.chooseServerAlias(type, issuers, null);
    }

    @Override
    public X509Certificate[] getCertificateChain(String alias) {
        return keys.getCertificateChain(alias);
    }

    @Override
    public PrivateKey getPrivateKey(String alias) {
        return keys.getPrivateKey(alias);
    }
}
