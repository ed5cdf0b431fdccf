package org.kemward.programs;

import java.net.URI;
import java.nio.file.Path;
import java.security.Security;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import org.kemward.KemwardProvider;
import org.kemward.Scene;

/** Fetches a page with the JDK's own TLS, with Kemward at a place in the list, and prints the native calls. */
public final class JdkTls {
    private JdkTls() {}

    public static void main(String[] arguments) throws Exception {
        Security.insertProviderAt(new KemwardProvider(), Integer.parseInt(arguments[0]));
        Scene scene = new Scene(Path.of("."));
        SSLContext context = SSLContext.getInstance("TLS", "SunJSSE");
        context.init(scene.keys("SunX509", "ec-client"), scene.trust("ec"), null);
        HttpsURLConnection connection =
                (HttpsURLConnection) URI.create(arguments[1]).toURL().openConnection(java.net.Proxy.NO_PROXY);
        connection.setSSLSocketFactory(context.getSocketFactory());
        System.out.println(new String(connection.getInputStream().readAllBytes()));
        System.out.println("default: " + SSLContext.getDefault().getProvider().getName());
        System.out.println(KemwardProvider.nativeCalls());
    }
}
