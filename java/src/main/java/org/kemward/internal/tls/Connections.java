package org.kemward.internal.tls;

import java.io.InputStream;
import java.net.Socket;
import java.security.ProviderException;
import java.security.cert.CertificateEncodingException;
import java.util.Map;
import java.util.function.Supplier;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLSocket;

/** Makes the engines and sockets of one {@code SSLContext}, each under the policy of that moment. */
final class Connections {
    interface ContextMaker {
        Context make(Map<String, String> options) throws CertificateEncodingException;
    }

    /** Null if there is only Kemward's engine. */
    final JdkTls jdk;

    private final Supplier<Map<String, String>> policy;
    private final ContextMaker maker;
    private Context context;

    Connections(Supplier<Map<String, String>> policy, ContextMaker maker, JdkTls jdk)
            throws CertificateEncodingException {
        this.policy = policy;
        this.maker = maker;
        this.jdk = jdk;
        this.context = maker.make(policy.get());
    }

    private Context context() {
        return contextFor(policy.get());
    }

    /** A new policy gets a new context, so no session is resumed across the change. */
    private synchronized Context contextFor(Map<String, String> options) {
        if (!options.equals(context.options)) {
            try {
                context = maker.make(options);
            } catch (CertificateEncodingException e) {
                throw new ProviderException(e);
            }
        }
        return context;
    }

    Settings settings(String host, int port) {
        return settings(context(), host, port);
    }

    private Settings settings(Context current, String host, int port) {
        return jdk == null ? new Settings(host, port) : new SwitchSettings(jdk, current, host, port);
    }

    SSLEngine engine(String host, int port) {
        Context current = context();
        Settings settings = settings(current, host, port);
        return settings instanceof SwitchSettings both ? new SwitchEngine(current, both)
                : new Engine(current, settings, null);
    }

    /** The socket starts from a copy of {@code model}. */
    SSLSocket socket(Settings model, Socket transport, InputStream consumed, boolean closesTransport) {
        Context current = context();
        Settings settings = model.copy(current);
        return settings instanceof SwitchSettings both
                ? new SwitchSocket(current, both, transport, consumed, closesTransport)
                : new TlsSocket(current, settings, transport, consumed, closesTransport);
    }
}
