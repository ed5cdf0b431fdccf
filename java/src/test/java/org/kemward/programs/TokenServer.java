package org.kemward.programs;

import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.security.KeyStore;
import java.security.Provider;
import java.security.Security;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;
import org.kemward.Protection;

/** Moves a key into a PKCS#11 token, and prints how a server on it fares with no policy and with one. */
public final class TokenServer {
    private TokenServer() {}

    public static void main(String[] arguments) throws Exception {
        char[] password = "password".toCharArray();
        Provider token = Security.getProvider("SunPKCS11").configure("token.cfg");
        Security.addProvider(token);
        KeyStore file = KeyStore.getInstance(new File("server.p12"), password);
        KeyStore store = KeyStore.getInstance("PKCS11", token);
        store.load(null, password);
        store.setKeyEntry("ec", file.getKey("ec", password), null, file.getCertificateChain("ec"));
        KeyManagerFactory keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(store, null);
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(KeyStore.getInstance(new File("trust.p12"), password));
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), null, null);
        SSLContext client = SSLContext.getInstance("TLSv1.3");
        client.init(null, trust.getTrustManagers(), null);
        for (String level : new String[] {"none", "key-exchange"}) {
            System.setProperty("kemward.tls.require", level);
            System.out.println(level + ": " + serve(context, client));
        }
    }

    private static String serve(SSLContext context, SSLContext clients) {
        try (ServerSocket listener = context.getServerSocketFactory().createServerSocket(0, 0, InetAddress.getLoopbackAddress());
                SSLSocket client = (SSLSocket) clients.getSocketFactory().createSocket("localhost", listener.getLocalPort());
                SSLSocket server = (SSLSocket) listener.accept()) {
            Thread.startVirtualThread(client::getSession);
            server.startHandshake();
            Protection report = Protection.of(server.getSession()).orElseThrow();
            return (report.ranOnKemward() ? "kemward " : "jdk ") + report.version();
        } catch (IOException e) {
            return e.getMessage();
        }
    }
}
