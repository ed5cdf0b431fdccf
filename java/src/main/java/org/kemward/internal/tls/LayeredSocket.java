package org.kemward.internal.tls;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketException;
import java.net.SocketOption;
import java.util.List;
import java.util.Set;
import java.util.function.BiFunction;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/** The part of an {@code SSLSocket} that only passes calls on, to its settings or to the socket below it. */
abstract class LayeredSocket extends SSLSocket {
    final Socket transport;
    final Settings settings;

    private BiFunction<SSLSocket, List<String>, String> selector;

    LayeredSocket(Socket transport, Settings settings) {
        this.transport = transport;
        this.settings = settings;
    }

    @Override
    public void setHandshakeApplicationProtocolSelector(BiFunction<SSLSocket, List<String>, String> given) {
        selector = given;
        settings.alpnSelector = given == null ? null : offers -> given.apply(this, offers);
    }

    @Override
    public BiFunction<SSLSocket, List<String>, String> getHandshakeApplicationProtocolSelector() {
        return selector;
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

    @Override
    public void bind(SocketAddress address) throws IOException {
        transport.bind(address);
    }

    @Override
    public void connect(SocketAddress address, int timeout) throws IOException {
        transport.connect(address, timeout);
    }

    @Override
    public InetAddress getInetAddress() {
        return transport.getInetAddress();
    }

    @Override
    public InetAddress getLocalAddress() {
        return transport.getLocalAddress();
    }

    @Override
    public int getPort() {
        return transport.getPort();
    }

    @Override
    public int getLocalPort() {
        return transport.getLocalPort();
    }

    @Override
    public SocketAddress getRemoteSocketAddress() {
        return transport.getRemoteSocketAddress();
    }

    @Override
    public SocketAddress getLocalSocketAddress() {
        return transport.getLocalSocketAddress();
    }

    @Override
    public boolean isConnected() {
        return transport.isConnected();
    }

    @Override
    public boolean isBound() {
        return transport.isBound();
    }

    @Override
    public void setSoLinger(boolean on, int seconds) throws SocketException {
        transport.setSoLinger(on, seconds);
    }

    @Override
    public int getSoLinger() throws SocketException {
        return transport.getSoLinger();
    }

    @Override
    public <T> T getOption(SocketOption<T> name) throws IOException {
        return transport.getOption(name);
    }

    @Override
    public Set<SocketOption<?>> supportedOptions() {
        return transport.supportedOptions();
    }

    @Override
    public void setTcpNoDelay(boolean value) throws SocketException {
        transport.setTcpNoDelay(value);
    }

    @Override
    public boolean getTcpNoDelay() throws SocketException {
        return transport.getTcpNoDelay();
    }

    @Override
    public void setKeepAlive(boolean value) throws SocketException {
        transport.setKeepAlive(value);
    }

    @Override
    public boolean getKeepAlive() throws SocketException {
        return transport.getKeepAlive();
    }

    @Override
    public void setReuseAddress(boolean value) throws SocketException {
        transport.setReuseAddress(value);
    }

    @Override
    public boolean getReuseAddress() throws SocketException {
        return transport.getReuseAddress();
    }

    @Override
    public void setSoTimeout(int value) throws SocketException {
        transport.setSoTimeout(value);
    }

    @Override
    public int getSoTimeout() throws SocketException {
        return transport.getSoTimeout();
    }

    @Override
    public void setSendBufferSize(int value) throws SocketException {
        transport.setSendBufferSize(value);
    }

    @Override
    public int getSendBufferSize() throws SocketException {
        return transport.getSendBufferSize();
    }

    @Override
    public void setReceiveBufferSize(int value) throws SocketException {
        transport.setReceiveBufferSize(value);
    }

    @Override
    public int getReceiveBufferSize() throws SocketException {
        return transport.getReceiveBufferSize();
    }

    @Override
    public void setTrafficClass(int value) throws SocketException {
        transport.setTrafficClass(value);
    }

    @Override
    public int getTrafficClass() throws SocketException {
        return transport.getTrafficClass();
    }

    @Override
    public <T> Socket setOption(SocketOption<T> name, T value) throws IOException {
        transport.setOption(name, value);
        return this;
    }

    @Override
    public void sendUrgentData(int data) throws IOException {
        throw new SocketException("TLS has no urgent data");
    }

    @Override
    public String toString() {
        return "Kemward TLS over " + transport;
    }
}
