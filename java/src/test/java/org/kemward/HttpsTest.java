package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InputStream;
import java.net.Proxy;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.Security;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLHandshakeException;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;
import org.apache.coyote.http2.Http2Protocol;
import org.apache.tomcat.util.net.SSLHostConfig;
import org.apache.tomcat.util.net.SSLHostConfigCertificate;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Real clients and servers on the provider, against OpenSSL and curl. */
class HttpsTest {
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-87");
    }

    private static HttpsURLConnection open(SSLContext context, String address) throws IOException {
        HttpsURLConnection connection = (HttpsURLConnection) URI.create(address).toURL().openConnection(Proxy.NO_PROXY);
        connection.setSSLSocketFactory(context.getSocketFactory());
        return connection;
    }

    @Test
    void bothOfTheJdksClientsReachAHybridOnlyOpenSsl() throws Exception {
        SSLContext context = scene.context("pq");
        try (Scene.Child server = scene.start(Scene.peer("bin/openssl"),
                "s_server -accept 127.0.0.1:0 -www -groups SecP384r1MLKEM1024 -cert pq.pem -cert_chain pq.pem -key pq.key");
                HttpClient client = HttpClient.newBuilder().sslContext(context).proxy(HttpClient.Builder.NO_PROXY).build()) {
            String address = "https://localhost:" + server.port();
            for (boolean resumes : new boolean[] {false, true}) {
                HttpResponse<String> page = client.send(HttpRequest.newBuilder(URI.create(address)).build(), HttpResponse.BodyHandlers.ofString());
                assertTrue(page.body().contains(resumes ? "Reused, TLSv1.3" : "New, TLSv1.3"), page.body());
                Protection report = Protection.of(page.sslSession().orElseThrow()).orElseThrow();
                assertEquals("SecP384r1MLKEM1024", report.group());
                assertTrue(report.hasQuantumSafeServerAuthentication());
            }
            try (InputStream page = open(context, address).getInputStream()) {
                assertTrue(new String(page.readAllBytes()).contains("SecP384r1MLKEM1024"));
            }

            String byAddress = address.replace("localhost", "127.0.0.1");
            assertThrows(SSLHandshakeException.class, open(context, byAddress)::connect);
            assertThrows(SSLHandshakeException.class,
                    () -> client.send(HttpRequest.newBuilder(URI.create(byAddress)).build(), HttpResponse.BodyHandlers.discarding()));
        }
    }

    private static final class Echo extends HttpServlet {
        private static final long serialVersionUID = 1L;

        @Override
        protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException {
            response.getWriter().print(request.getProtocol() + " " + request.getInputStream().readAllBytes().length + " bytes");
        }
    }

    @Test
    void tomcatServesCurlWithAnMlDsa87Chain() throws Exception {
        String curl = Scene.peer("bin/curl");
        SSLHostConfig host = new SSLHostConfig();
        host.setSslProtocol("TLSv1.3");
        host.setProtocols("TLSv1.3");
        SSLHostConfigCertificate certificate = new SSLHostConfigCertificate(host, SSLHostConfigCertificate.Type.UNDEFINED);
        certificate.setCertificateKeystore(scene.store("pq"));
        certificate.setCertificateKeystorePassword(new String(Scene.PASSWORD));
        host.addCertificate(certificate);
        Connector connector = new Connector();
        connector.setPort(0);
        connector.setProperty("address", "127.0.0.1");
        connector.setProperty("SSLEnabled", "true");
        connector.addSslHostConfig(host);
        connector.addUpgradeProtocol(new Http2Protocol());
        Tomcat tomcat = new Tomcat();
        tomcat.setSilent(true);
        tomcat.setBaseDir(scene.folder().toString());
        tomcat.setConnector(connector);
        Tomcat.addServlet(tomcat.addContext("", null), "echo", new Echo()).addMapping("/");
        Files.write(scene.folder().resolve("upload"), new byte[300_000]);

        Security.insertProviderAt(Scene.KEMWARD, 1);
        try {
            tomcat.start();
            for (String version : new String[] {"1.1", "2"}) {
                String said = scene.start(curl, "-q -sSv --noproxy * --curves X25519MLKEM768 --cacert pq/root.pem --data-binary @upload --http"
                        + version + " https://localhost:" + connector.getLocalPort()).finish(0);
                assertTrue(said.matches("(?s).*ml-dsa-87.*HTTP/" + version + "(\\.0)? 300000 bytes.*"), said);
            }
        } finally {
            tomcat.stop();
            tomcat.destroy();
            Security.removeProvider(KemwardProvider.NAME);
        }
    }
}
