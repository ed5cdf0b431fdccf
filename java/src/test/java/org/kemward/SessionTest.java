package org.kemward;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.EngineTest.assertFails;
import static org.kemward.EngineTest.engine;

import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertPathBuilder;
import java.security.cert.PKIXBuilderParameters;
import java.security.cert.PKIXRevocationChecker;
import java.security.cert.TrustAnchor;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Set;
import javax.net.ssl.CertPathTrustManagerParameters;
import javax.net.ssl.ExtendedSSLSession;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLKeyException;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A session's exporter and stapled responses. */
class SessionTest {
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-65");
        scene.kemward("ca issue pq localhost --out lost");
        scene.kemward("ca revoke pq lost.pem");
        scene.kemward("ca ocsp pq pq.pem --out pq.ocsp");
        scene.kemward("ca ocsp pq lost.pem --out lost.ocsp");
    }

    private static byte[] read(String file) throws Exception {
        return Files.readAllBytes(scene.folder().resolve(file));
    }

    /** The certificates name no responder, so only a stapled response can satisfy this client. */
    private static SSLContext checkingRevocation() throws Exception {
        var checker = (PKIXRevocationChecker) CertPathBuilder.getInstance("PKIX").getRevocationChecker();
        checker.setOptions(Set.of(PKIXRevocationChecker.Option.ONLY_END_ENTITY, PKIXRevocationChecker.Option.NO_FALLBACK));
        var root = new TrustAnchor((X509Certificate) scene.certificates("pq/root.pem")[0], null);
        PKIXBuilderParameters parameters = new PKIXBuilderParameters(Set.of(root), null);
        parameters.addCertPathChecker(checker);
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(new CertPathTrustManagerParameters(parameters));
        SSLContext context = SSLContext.getInstance("TLSv1.3", Scene.KEMWARD);
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }

    private static SSLContext stapling(String chain, byte[] response) throws Exception {
        SSLContext context = SSLContext.getInstance("TLSv1.3", Scene.KEMWARD);
        context.init(OcspStapling.keyManagers(scene.keys("PKIX", chain), _ -> response), null, null);
        return context;
    }

    private static ExtendedSSLSession visit(SSLContext client, SSLContext server) throws Exception {
        SSLEngine visitor = engine(client, "localhost", _ -> { });
        EngineTest.shake(visitor, engine(server, null, _ -> { }));
        return (ExtendedSSLSession) visitor.getSession();
    }

    @Test
    void theJdksTrustManagerJudgesByTheStapledResponse() throws Exception {
        assertArrayEquals(new byte[][] {read("pq.ocsp")},
                visit(checkingRevocation(), stapling("pq", read("pq.ocsp"))).getStatusResponses().toArray());
        assertFails("revoked", () -> visit(checkingRevocation(), stapling("lost", read("lost.ocsp"))));
        assertFails("OCSP responder", () -> visit(checkingRevocation(), stapling("pq", null)));
        assertEquals(List.of(), visit(scene.context("pq"), stapling("lost", read("pq.ocsp"))).getStatusResponses());
        assertFails("OCSP response", () -> visit(scene.context("pq"), stapling("pq", read("pq.pem"))));
    }

    @Test
    void aClientGetsWhatOpenSslStaples() throws Exception {
        String chain = Files.readString(scene.folder().resolve("pq.pem"));
        Files.writeString(scene.folder().resolve("issuer.pem"), chain.substring(chain.lastIndexOf("-----BEGIN")));
        try (Scene.Child server = scene.start(Scene.peer("bin/openssl"),
                "s_server -accept 127.0.0.1:0 -www -cert pq.pem -cert_chain issuer.pem -key pq.key -status_file pq.ocsp");
                var socket = (SSLSocket) checkingRevocation().getSocketFactory().createSocket("127.0.0.1", server.port())) {
            socket.startHandshake();
            assertArrayEquals(read("pq.ocsp"), ((ExtendedSSLSession) socket.getSession()).getStatusResponses().getFirst());
        }
    }

    @Test
    void openSslGetsTheStapleAndExportsTheSameKey() throws Exception {
        try (ServerSocket listener = stapling("pq", read("pq.ocsp")).getServerSocketFactory()
                .createServerSocket(0, 0, InetAddress.getLoopbackAddress());
                Scene.Child client = scene.start(Scene.peer("bin/openssl"), "s_client -CAfile pq/root.pem -verify_return_error"
                        + " -status -ign_eof -keymatexport EXPORTER-test -keymatexportlen 70 -connect 127.0.0.1:" + listener.getLocalPort())) {
            listener.setSoTimeout(60_000);
            ExtendedSSLSession session;
            byte[] exported;
            try (SSLSocket socket = (SSLSocket) listener.accept()) {
                socket.startHandshake();
                session = (ExtendedSSLSession) socket.getSession();
                exported = session.exportKeyingMaterialData("EXPORTER-test", null, 70);
                assertArrayEquals(exported, session.exportKeyingMaterialKey("Generic", "EXPORTER-test", new byte[0], 70).getEncoded());
                assertFalse(Arrays.equals(exported, session.exportKeyingMaterialData("EXPORTER-test", new byte[1], 70)));
                assertThrows(SSLKeyException.class, () -> session.exportKeyingMaterialData("x".repeat(250), null, 1));
                assertThrows(IllegalArgumentException.class, () -> session.exportKeyingMaterialData("x", null, Integer.MAX_VALUE));
            }
            assertThrows(IllegalStateException.class, () -> session.exportKeyingMaterialData("EXPORTER-test", null, 70));
            String said = client.finish(0);
            assertTrue(said.contains("Keying material: " + HexFormat.of().withUpperCase().formatHex(exported)), said);
            assertTrue(said.contains("Cert Status: good"), said);
        }
    }
}
