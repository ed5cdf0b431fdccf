package org.kemward.internal.tls;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLServerSocket;

/** The {@code SSLServerSocket}. Each socket that it accepts starts from a copy of its settings. */
final class TlsServerSocket extends SSLServerSocket {
    private final Connections connections;
    private final Settings settings;

    TlsServerSocket(Connections connections) throws IOException {
        this.connections = connections;
        this.settings = connections.settings(null, -1);
    }

    TlsServerSocket(Connections connections, int port, int backlog, InetAddress address) throws IOException {
        super(port, backlog, address);
        this.connections = connections;
        this.settings = connections.settings(null, -1);
    }

    @Override
    public Socket accept() throws IOException {
        Socket transport = new Socket();
        implAccept(transport);
        return connections.socket(settings, transport, null, true);
    }

    @Override
    public void setUseClientMode(boolean isClient) {
        settings.isClient = isClient;
    }

    @Override
    public String[] getSupportedCipherSuites() {
        return settings.availableSuites();
    }

    @Override
    public String[] getEnabledCipherSuites() {
        return settings.enabledSuites();
    }

    @Override
    public void setEnabledCipherSuites(String[] suites) {
        settings.enableSuites(suites);
    }

    @Override
    public String[] getSupportedProtocols() {
        return settings.availableProtocols();
    }

    @Override
    public String[] getEnabledProtocols() {
        return settings.enabledProtocols();
    }

    @Override
    public void setEnabledProtocols(String[] protocols) {
        settings.enableProtocols(protocols);
    }

    @Override
    public boolean getUseClientMode() {
        return settings.isClient;
    }

    @Override
    public void setNeedClientAuth(boolean needs) {
        settings.current().setNeedClientAuth(needs);
    }

    @Override
    public boolean getNeedClientAuth() {
        return settings.current().getNeedClientAuth();
    }

    @Override
    public void setWantClientAuth(boolean wants) {
        settings.current().setWantClientAuth(wants);
    }

    @Override
    public boolean getWantClientAuth() {
        return settings.current().getWantClientAuth();
    }

    @Override
    public void setEnableSessionCreation(boolean creates) {
        settings.createsSessions = creates;
    }

    @Override
    public boolean getEnableSessionCreation() {
        return settings.createsSessions;
    }

    @Override
    public SSLParameters getSSLParameters() {
        return settings.get();
    }

    @Override
    public void setSSLParameters(SSLParameters parameters) {
        settings.set(parameters);
    }
}
