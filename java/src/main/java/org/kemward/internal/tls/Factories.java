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
        private final Context context;

        Sockets(Context context) {
            this.context = context;
        }

        private Socket client(Socket transport, String host, int port, boolean closesTransport) {
            Settings settings = new Settings(host, port);
            settings.isClient = true;
            return new TlsSocket(context, settings, transport, null, closesTransport);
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
            return new TlsSocket(context, new Settings(null, -1), connected(transport), consumed, closesTransport);
        }

        @Override
        public String[] getDefaultCipherSuites() {
            return Settings.supportedSuites();
        }

        @Override
        public String[] getSupportedCipherSuites() {
            return Settings.supportedSuites();
        }
    }

    static final class ServerSockets extends SSLServerSocketFactory {
        private final Context context;

        ServerSockets(Context context) {
            this.context = context;
        }

        @Override
        public ServerSocket createServerSocket() throws IOException {
            return new TlsServerSocket(context);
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
            return new TlsServerSocket(context, port, backlog, address);
        }

        @Override
        public String[] getDefaultCipherSuites() {
            return Settings.supportedSuites();
        }

        @Override
        public String[] getSupportedCipherSuites() {
            return Settings.supportedSuites();
        }
    }
}
