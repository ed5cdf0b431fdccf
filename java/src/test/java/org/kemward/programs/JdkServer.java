package org.kemward.programs;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.security.Security;
import javax.net.ssl.SSLContext;
import org.kemward.KemwardProvider;
import org.kemward.Scene;

/** Serves one connection with the JDK's own TLS, with Kemward first in the list, and prints the native calls. */
public final class JdkServer {
    private JdkServer() {}

    public static void main(String[] arguments) throws Exception {
        Security.insertProviderAt(new KemwardProvider(), 1);
        SSLContext context = SSLContext.getInstance("TLS", "SunJSSE");
        context.init(new Scene(Path.of(".")).keys("SunX509", "ec"), null, null);
        try (ServerSocket listener = context.getServerSocketFactory().createServerSocket(0, 0, InetAddress.getLoopbackAddress())) {
            System.out.println("127.0.0.1:" + listener.getLocalPort());
            try (Socket client = listener.accept()) {
                client.getInputStream().readAllBytes();
            }
        }
        System.out.println(KemwardProvider.nativeCalls());
    }
}
