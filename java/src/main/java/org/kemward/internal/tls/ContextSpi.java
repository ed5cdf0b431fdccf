package org.kemward.internal.tls;

import java.security.GeneralSecurityException;
import java.security.KeyManagementException;
import java.security.KeyStore;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.Map;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContextSpi;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLServerSocketFactory;
import javax.net.ssl.SSLSessionContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509KeyManager;
import javax.net.ssl.X509TrustManager;

/** The {@code SSLContext} "TLSv1.3". */
public final class ContextSpi extends SSLContextSpi {
    private final Map<String, String> options;
    private final SessionCache clientSessions = new SessionCache();
    private final SessionCache serverSessions = new SessionCache();
    private volatile Context context;

    public ContextSpi(Map<String, String> options) {
        this.options = options;
    }

    @Override
    protected void engineInit(KeyManager[] keys, TrustManager[] trust, SecureRandom random)
            throws KeyManagementException {
        try {
            context = new Context(options, first(keys, X509KeyManager.class),
                    first(trust == null ? defaultTrust() : trust, X509TrustManager.class), clientSessions,
                    serverSessions);
        } catch (GeneralSecurityException e) {
            throw new KeyManagementException(e.getMessage(), e);
        }
    }

    private static TrustManager[] defaultTrust() throws GeneralSecurityException {
        TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init((KeyStore) null);
        return factory.getTrustManagers();
    }

    private static <T> T first(Object[] managers, Class<T> kind) {
        return managers == null ? null
                : Arrays.stream(managers).filter(kind::isInstance).map(kind::cast).findFirst().orElse(null);
    }

    private Context context() {
        if (context == null) {
            throw new IllegalStateException("the SSLContext has not been initialized");
        }
        return context;
    }

    @Override
    protected SSLSocketFactory engineGetSocketFactory() {
        return new Factories.Sockets(context());
    }

    @Override
    protected SSLServerSocketFactory engineGetServerSocketFactory() {
        return new Factories.ServerSockets(context());
    }

    @Override
    protected SSLEngine engineCreateSSLEngine() {
        return engineCreateSSLEngine(null, -1);
    }

    @Override
    protected SSLEngine engineCreateSSLEngine(String host, int port) {
        return new Engine(context(), new Settings(host, port), null);
    }

    @Override
    protected SSLSessionContext engineGetServerSessionContext() {
        return serverSessions;
    }

    @Override
    protected SSLSessionContext engineGetClientSessionContext() {
        return clientSessions;
    }
}
