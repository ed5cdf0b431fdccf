package org.kemward.internal.tls;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketException;
import java.net.SocketImpl;
import java.net.UnknownHostException;
import java.security.GeneralSecurityException;
import java.util.Arrays;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManager;

/**
 * The host that a socket expects when it was given only an address.
 *
 * <p>An {@code InetAddress} holds the name that its maker gave, or after {@code getHostName()} one from reverse DNS,
 * which whoever owns the address controls. Only the JDK's own TLS socket can tell which, so one of those is asked.
 */
final class PeerHost {
    private static volatile SSLSocketFactory jdkSockets;

    private PeerHost() {}

    /** The name that the application gave for {@code address}, or else the address as text. */
    static String of(InetAddress address, boolean isClient) {
        if (isClient && Boolean.getBoolean("jdk.tls.trustNameService")) {
            return address.getHostName();
        }
        String held = new InetSocketAddress(address, 0).getHostString();
        String literal = address.getHostAddress();
        return !held.isEmpty() && !held.equals(literal) && wasGiven(held, address) ? held : literal;
    }

    private static boolean wasGiven(String name, InetAddress address) {
        try {
            SSLSocket asked = (SSLSocket) jdkSockets().createSocket(new StandIn(address), null, false);
            // A name without a dot is not sent as SNI, and shows only in the socket's description.
            var serverNames = asked.getSSLParameters().getServerNames();
            return serverNames != null && !serverNames.isEmpty()
                    || asked.toString().startsWith("SSLSocket[hostname=" + name + ", ");
        } catch (GeneralSecurityException | IOException | RuntimeException | LinkageError noJdkTls) {
            // The JDK's TLS may be removed, or fail to load because jdk.tls.namedGroups has only groups that it lacks.
            return cameFromLookup(name, address);
        }
    }

    /** The resolver's cache hands out the same objects again, and an object named by reverse DNS is not among them. */
    private static boolean cameFromLookup(String name, InetAddress address) {
        try {
            return address == InetAddress.getLoopbackAddress()
                    || Arrays.stream(InetAddress.getAllByName(name)).anyMatch(found -> found == address);
        } catch (UnknownHostException unknown) {
            return false;
        }
    }

    private static SSLSocketFactory jdkSockets() throws GeneralSecurityException {
        if (jdkSockets == null) {
            SSLContext context = SSLContext.getInstance("TLS", "SunJSSE");
            context.init(new KeyManager[0], new TrustManager[0], null);
            jdkSockets = context.getSocketFactory();
        }
        return jdkSockets;
    }

    /** Looks connected to an address, and has no connection behind it. */
    private static final class StandIn extends Socket {
        private final InetAddress address;

        StandIn(InetAddress address) throws SocketException {
            super((SocketImpl) null);
            this.address = address;
        }

        @Override
        public boolean isConnected() {
            return true;
        }

        @Override
        public InetAddress getInetAddress() {
            return address;
        }

        @Override
        public int getPort() {
            return 0;
        }

        @Override
        public InputStream getInputStream() {
            return InputStream.nullInputStream();
        }

        @Override
        public OutputStream getOutputStream() {
            return OutputStream.nullOutputStream();
        }
    }
}
