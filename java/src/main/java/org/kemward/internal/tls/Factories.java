package org.kemward.internal.tls;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketException;
import javax.net.ssl.SSLServerSocketFactory;
import javax.net.ssl.SSLSocketFactory;

/** The two socket factories. */
final class Factories {
    private Factories() {}

    static final class Sockets extends SSLSocketFactory {
        private final Connections connections;

        Sockets(Connections connections) {
            this.connections = connections;
        }

        private Settings clientSettings(String host, int port) {
            Settings settings = connections.settings(host, port);
            settings.isClient = true;
            return settings;
        }

        private Socket client(Socket transport, String host, int port, boolean closesTransport) {
            return connections.socket(clientSettings(host, port), transport, null, closesTransport);
        }

        private static Socket connected(Socket transport) throws SocketException {
            if (!transport.isConnected()) {
                throw new SocketException("the socket to layer over is not connected");
            }
            return transport;
        }

        @Override
        public Socket createSocket() {
            return client(new Socket(), null, -1, true);
        }

        @Override
        public Socket createSocket(String host, int port) throws IOException {
            return client(new Socket(host, port), host, port, true);
        }

        @Override
        public Socket createSocket(String host, int port, InetAddress local, int localPort) throws IOException {
            return client(new Socket(host, port, local, localPort), host, port, true);
        }

        @Override
        public Socket createSocket(InetAddress address, int port) throws IOException {
            return client(new Socket(address, port), null, port, true);
        }

        @Override
        public Socket createSocket(InetAddress address, int port, InetAddress local, int localPort)
                throws IOException {
            return client(new Socket(address, port, local, localPort), null, port, true);
        }

        @Override
        public Socket createSocket(Socket transport, String host, int port, boolean closesTransport)
                throws IOException {
            return client(connected(transport), host, port, closesTransport);
        }

        @Override
        public Socket createSocket(Socket transport, InputStream consumed, boolean closesTransport)
                throws IOException {
            return connections.socket(connections.settings(null, -1), connected(transport), consumed, closesTransport);
        }

        @Override
        public String[] getDefaultCipherSuites() {
            return clientSettings(null, -1).enabledSuites();
        }

        @Override
        public String[] getSupportedCipherSuites() {
            return connections.settings(null, -1).availableSuites();
        }
    }

    static final class ServerSockets extends SSLServerSocketFactory {
        private final Connections connections;

        ServerSockets(Connections connections) {
            this.connections = connections;
        }

        @Override
        public ServerSocket createServerSocket() throws IOException {
            return new TlsServerSocket(connections);
        }

        @Override
        public ServerSocket createServerSocket(int port) throws IOException {
            return createServerSocket(port, 0);
        }

        @Override
        public ServerSocket createServerSocket(int port, int backlog) throws IOException {
            return createServerSocket(port, backlog, null);
        }

        @Override
        public ServerSocket createServerSocket(int port, int backlog, InetAddress address) throws IOException {
            return new TlsServerSocket(connections, port, backlog, address);
        }

        @Override
        public String[] getDefaultCipherSuites() {
            return connections.settings(null, -1).enabledSuites();
        }

        @Override
        public String[] getSupportedCipherSuites() {
            return connections.settings(null, -1).availableSuites();
        }
    }
}
