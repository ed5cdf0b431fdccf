package org.kemward.programs;

import java.io.IOException;
import java.net.Proxy;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.concurrent.Callable;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.kemward.Protection;

/**
 * Registers nothing, and prints how each of the JDK's clients fares with each port. An argument with an equals sign
 * sets a system property from there on.
 */
public final class DefaultClients {
    private DefaultClients() {}

    public static void main(String[] arguments) throws Exception {
        for (String argument : arguments) {
            if (argument.contains("=")) {
                System.setProperty(argument.split("=")[0], argument.split("=")[1]);
                continue;
            }
            int port = Integer.parseInt(argument);
            URI address = URI.create("https://localhost:" + port);
            say(port, "HttpClient", () -> {
                try (HttpClient client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build()) {
                    return client.send(HttpRequest.newBuilder(address).build(), HttpResponse.BodyHandlers.discarding())
                            .sslSession().orElseThrow();
                }
            });
            say(port, "HttpsURLConnection", () -> {
                HttpsURLConnection connection = (HttpsURLConnection) address.toURL().openConnection(Proxy.NO_PROXY);
                connection.connect();
                SSLSession session = connection.getSSLSession().orElseThrow();
                connection.getInputStream().readAllBytes();
                connection.disconnect();
                return session;
            });
            say(port, "SSLSocketFactory", () -> shakeHands((SSLSocketFactory) SSLSocketFactory.getDefault(), port));
            for (String name : new String[] {"TLS", "ssl", "TLSv1.2"}) {
                say(port, name, () -> {
                    SSLContext context = SSLContext.getInstance(name);
                    context.init(null, null, null);
                    return shakeHands(context.getSocketFactory(), port);
                });
            }
        }
    }

    private static SSLSession shakeHands(SSLSocketFactory factory, int port) throws IOException {
        try (SSLSocket socket = (SSLSocket) factory.createSocket("localhost", port)) {
            socket.startHandshake();
            return socket.getSession();
        }
    }

    private static void say(int port, String client, Callable<SSLSession> connect) {
        String outcome;
        try {
            outcome = Protection.of(connect.call()).map(report -> (report.ranOnKemward() ? "kemward " : "jdk ")
                    + report.version() + " " + report.group() + " " + report.verdict()).orElse("no report");
        } catch (Exception e) {
            outcome = e.toString();
        }
        System.out.println(port + " " + client + ": " + outcome);
    }
}
