package org.kemward.internal.jetty;

import java.util.Objects;
import javax.net.ssl.SSLEngine;
import org.eclipse.jetty.alpn.server.ALPNServerConnection;
import org.eclipse.jetty.io.Connection;
import org.eclipse.jetty.io.ssl.ALPNProcessor;
import org.eclipse.jetty.io.ssl.SslConnection;
import org.eclipse.jetty.io.ssl.SslHandshakeListener;

/** ALPN for Jetty's server, which finds this as a service. Nothing else loads it. */
public final class ServerAlpn implements ALPNProcessor.Server {
    @Override
    public boolean appliesTo(SSLEngine engine) {
        return Engines.isKemwards(engine);
    }

    @Override
    public void configure(SSLEngine engine, Connection connection) {
        ALPNServerConnection alpn = (ALPNServerConnection) connection;
        engine.setHandshakeApplicationProtocolSelector((_, offers) -> {
            try {
                alpn.select(offers);
            } catch (IllegalStateException noneInCommon) {
                return null;
            }
            return Objects.requireNonNullElse(alpn.getProtocol(), "");
        });
        // The selector is not called for a client that sends no ALPN, which gets the connector's default protocol.
        ((SslConnection.SslEndPoint) alpn.getEndPoint()).getSslConnection().addHandshakeListener(new SslHandshakeListener() {
            @Override
            public void handshakeSucceeded(Event event) {
                if (alpn.getProtocol() == null) {
                    alpn.unsupported();
                }
            }
        });
    }
}
