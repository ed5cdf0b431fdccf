package org.kemward.internal.tls;

import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyManagementException;
import java.security.KeyStore;
import java.security.ProviderException;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.Map;
import java.util.function.Supplier;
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

/** The {@code SSLContext}, under each of its names. */
public final class ContextSpi extends SSLContextSpi {
    private final String name;
    private final Supplier<Map<String, String>> policy;
    private final SessionCache clientSessions = new SessionCache();
    private final SessionCache serverSessions = new SessionCache();
    private volatile Connections connections;

    /** {@code policy} is asked for each connection. */
    public ContextSpi(String name, Supplier<Map<String, String>> policy) {
        this.name = name;
        this.policy = policy;
        if (name.equals("Default")) {
            try {
                open("TLS", DefaultKeys.managers(), defaultTrust(), null);
            } catch (GeneralSecurityException | IOException e) {
                // After a NoSuchAlgorithmException the JDK would go on to the next provider, which has no policy.
                throw new ProviderException("the default SSLContext cannot load what javax.net.ssl.keyStore and "
                        + "javax.net.ssl.trustStore name: " + e.getMessage(), e);
            }
        }
    }

    private void open(String jdkName, KeyManager[] keys, TrustManager[] trust, SecureRandom random)
            throws GeneralSecurityException {
        X509KeyManager keyManager = first(keys, X509KeyManager.class);
        X509TrustManager trustManager = first(trust, X509TrustManager.class);
        connections = new Connections(policy,
                options -> new Context(options, keyManager, trustManager, clientSessions, serverSessions),
                name.equals(Settings.PROTOCOL) ? null : JdkTls.open(jdkName, keys, trust, random));
        if (connections.jdk != null) {
            clientSessions.share(connections.jdk.context().getClientSessionContext());
            serverSessions.share(connections.jdk.context().getServerSessionContext());
        }
    }

    @Override
    protected void engineInit(KeyManager[] keys, TrustManager[] trust, SecureRandom random)
            throws KeyManagementException {
        if (name.equals("Default")) {
            throw new KeyManagementException("the default SSLContext is initialized automatically");
        }
        try {
            open(name, keys, trust == null ? defaultTrust() : trust, random);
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

    private Connections connections() {
        if (connections == null) {
            throw new IllegalStateException("the SSLContext has not been initialized");
        }
        return connections;
    }

    @Override
    protected SSLSocketFactory engineGetSocketFactory() {
        return new Factories.Sockets(connections());
    }

    @Override
    protected SSLServerSocketFactory engineGetServerSocketFactory() {
        return new Factories.ServerSockets(connections());
    }

    @Override
    protected SSLEngine engineCreateSSLEngine() {
        return engineCreateSSLEngine(null, -1);
    }

    @Override
    protected SSLEngine engineCreateSSLEngine(String host, int port) {
        return connections().engine(host, port);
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
