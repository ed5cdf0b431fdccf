package org.kemward.internal.tls;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLServerSocket;

/** The {@code SSLServerSocket}. Each socket that it accepts starts from a copy of its settings. */
final class TlsServerSocket extends SSLServerSocket {
    private final Context context;
    private final Settings settings = new Settings(null, -1);

    TlsServerSocket(Context context) throws IOException {
        this.context = context;
    }

    TlsServerSocket(Context context, int port, int backlog, InetAddress address) throws IOException {
        super(port, backlog, address);
        this.context = context;
    }

    @Override
    public Socket accept() throws IOException {
        Socket transport = new Socket();
        implAccept(transport);
        return new TlsSocket(context, settings.copy(), transport, null, true);
    }

    @Override
    public void setUseClientMode(boolean isClient) {
        settings.isClient = isClient;
    }

    @Override
    public String[] getSupportedCipherSuites() {
        return Settings.supportedSuites();
    }

    @Override
    public String[] getEnabledCipherSuites() {
        return settings.current().getCipherSuites();
    }

    @Override
    public void setEnabledCipherSuites(String[] suites) {
        settings.enableSuites(suites);
    }

    @Override
    public String[] getSupportedProtocols() {
        return Settings.supportedProtocols();
    }

    @Override
    public String[] getEnabledProtocols() {
        return settings.current().getProtocols();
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
