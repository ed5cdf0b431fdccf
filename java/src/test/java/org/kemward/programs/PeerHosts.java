package org.kemward.programs;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.security.Security;
import java.util.List;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLHandshakeException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.kemward.KemwardProvider;
import org.kemward.Scene;

/**
 * Prints whom a socket expects, for each source of an address and each way to connect. The arguments are a provider,
 * and the name that 127.0.0.1 and the certificate have.
 */
public final class PeerHosts {
    private static final byte[] LOOPBACK = {127, 0, 0, 1};

    private PeerHosts() {}

    public static void main(String[] arguments) throws Exception {
        Security.addProvider(new KemwardProvider());
        String name = arguments[1];
        Scene scene = new Scene(Path.of("."));
        SSLContext context = SSLContext.getInstance("TLSv1.3", arguments[0]);
        context.init(scene.keys("SunX509", "named"), scene.trust("ca"), null);
        try (ServerSocket listener = new ServerSocket(0, 0, InetAddress.getByAddress(LOOPBACK))) {
            Thread.ofPlatform().daemon().start(() -> serve(listener, context.getSocketFactory()));
            // The sources share a session cache, so the later ones could resume what the earlier ones checked.
            for (String source : List.of("lookup", "socket-address", "labelled", "bare", "reverse")) {
                for (String way : List.of("address", "bound", "connect", "layered", "layered-empty")) {
                    InetAddress address = address(source, name);
                    try (SSLSocket socket = (SSLSocket) open(way, context.getSocketFactory(), address, listener.getLocalPort())) {
                        System.out.println(source + " " + outcome(socket, "HTTPS"));
                    }
                }
            }
            try (Socket socket = context.getSocketFactory().createSocket(address("reverse", name), listener.getLocalPort())) {
                System.out.println("unchecked " + outcome((SSLSocket) socket, null));
            }
        }
    }

    private static InetAddress address(String source, String name) throws IOException {
        InetAddress bare = InetAddress.getByAddress(LOOPBACK);
        if (source.equals("reverse") && !bare.getHostName().equals(name)) {
            throw new IllegalStateException("reverse DNS does not give " + name);
        }
        return switch (source) {
            case "lookup" -> InetAddress.getByName(name);
            case "socket-address" -> new InetSocketAddress(name, 0).getAddress();
            case "labelled" -> InetAddress.getByAddress(name, LOOPBACK);
            default -> bare;
        };
    }

    private static Socket open(String way, SSLSocketFactory factory, InetAddress address, int port) throws IOException {
        return switch (way) {
            case "address" -> factory.createSocket(address, port);
            case "bound" -> factory.createSocket(address, port, InetAddress.getByAddress(LOOPBACK), 0);
            case "layered" -> factory.createSocket(new Socket(address, port), null, port, true);
            case "layered-empty" -> factory.createSocket(new Socket(address, port), "", port, true);
            default -> {
                Socket socket = factory.createSocket();
                socket.connect(new InetSocketAddress(address, port));
                yield socket;
            }
        };
    }

    private static String outcome(SSLSocket socket, String check) throws IOException {
        SSLParameters parameters = socket.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm(check);
        socket.setSSLParameters(parameters);
        try {
            socket.startHandshake();
        } catch (SSLHandshakeException e) {
            return "refused";
        }
        int serverNames = socket.getInputStream().read();
        return socket.getSession().getPeerHost() + " sni=" + serverNames;
    }

    private static void serve(ServerSocket listener, SSLSocketFactory factory) {
        while (!listener.isClosed()) {
            try (SSLSocket socket = (SSLSocket) factory.createSocket(listener.accept(), null, true)) {
                socket.startHandshake();
                socket.getOutputStream().write(((ExtendedSSLSession) socket.getSession()).getRequestedServerNames().size());
                socket.getInputStream().read();
            } catch (IOException clientLeft) {
                continue;
            }
        }
    }
}
