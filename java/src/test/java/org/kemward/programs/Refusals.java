package org.kemward.programs;

import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.security.Security;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509TrustManager;
import org.kemward.KemwardProvider;
import org.kemward.Scene;

/**
 * Prints which algorithms each provider refuses in each role, to a peer that insists on one at a time. The arguments
 * are a security property, its value, and any more groups to try. The JDK reads its properties once, hence a program.
 */
public final class Refusals {
    private static final String[] CHAINS = {"p-256", "p-384", "ed25519", "rsa-2048"};
    private static String property;
    private static String value;

    private Refusals() {}

    public static void main(String[] arguments) throws Exception {
        property = arguments[0];
        value = arguments[1];
        Security.setProperty("jdk.disabled.namedCurves", "secp384r1, X9.62 c2tnb191v1");
        Security.setProperty(property, value);
        Security.addProvider(new KemwardProvider());
        List<String> offers = new ArrayList<>(List.of("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                "TLS_CHACHA20_POLY1305_SHA256", "x25519", "secp256r1", "secp384r1", "ecdsa_secp256r1_sha256",
                "ecdsa_secp384r1_sha384", "ed25519", "rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384"));
        offers.addAll(List.of(arguments).subList(2, arguments.length));
        Scene scene = new Scene(Path.of("."));
        // The JDK's server tries only one key of a type, so it gets the one that fits.
        KeyManager[] withP256 = scene.keys("PKIX", "p-256");
        KeyManager[] withP384 = scene.keys("PKIX", "p-384");
        KeyManager[] all = scene.keys("PKIX", CHAINS);
        KeyManager[] peerKeys = scene.keys("SunX509", CHAINS);
        TrustManager[] trust = scene.trust("ca");
        for (String provider : List.of("SunJSSE", "Kemward")) {
            for (String role : List.of("client", "plain", "server")) {
                List<String> refused = new ArrayList<>();
                for (String offer : offers) {
                    KeyManager[] keys = offer.equals("ecdsa_secp256r1_sha256") ? withP256
                            : offer.equals("ecdsa_secp384r1_sha384") ? withP384 : all;
                    SSLEngine subject = engine(provider, keys, role.equals("plain") ? plain(trust) : trust,
                            !role.equals("server"), given -> given.setNamedGroups(
                                    offers.stream().filter(Refusals::isGroup).toArray(String[]::new)));
                    SSLEngine peer = engine("Kemward", peerKeys, plain(null), role.equals("server"), only(offer));
                    if (!connects(subject, peer)) {
                        refused.add(offer);
                    }
                }
                System.out.println(provider + " " + role + ": "
                        + (refused.equals(offers) ? "all" : refused.isEmpty() ? "none" : String.join(" ", refused)));
            }
        }
    }

    private static boolean isGroup(String name) {
        return name.matches("(?i)x25519.*|secp.*");
    }

    private static Consumer<SSLParameters> only(String name) {
        if (name.startsWith("TLS_")) {
            return given -> given.setCipherSuites(new String[] {name});
        }
        // The CA signs with P-521, which no leaf has.
        return isGroup(name) ? given -> given.setNamedGroups(new String[] {name})
                : given -> given.setSignatureSchemes(new String[] {name, "ecdsa_secp521r1_sha512"});
    }

    /** A manager that sees no constraints. With no {@code roots} it has no accepted issuers. */
    public static TrustManager[] plain(TrustManager[] roots) {
        return new TrustManager[] {new X509TrustManager() {
            @Override
            public void checkClientTrusted(X509Certificate[] chain, String type) throws CertificateException {
                chain[0].checkValidity();
            }

            @Override
            public void checkServerTrusted(X509Certificate[] chain, String type) throws CertificateException {
                chain[0].checkValidity();
            }

            @Override
            public X509Certificate[] getAcceptedIssuers() {
                return roots == null ? new X509Certificate[0] : ((X509TrustManager) roots[0]).getAcceptedIssuers();
            }
        }};
    }

    private static SSLEngine engine(String provider, KeyManager[] keys, TrustManager[] trust, boolean isClient,
            Consumer<SSLParameters> change) throws Exception {
        SSLContext context = SSLContext.getInstance("TLSv1.3", provider);
        context.init(keys, trust, null);
        SSLEngine engine = context.createSSLEngine("localhost", 443);
        engine.setUseClientMode(isClient);
        SSLParameters parameters = engine.getSSLParameters();
        parameters.setProtocols(new String[] {"TLSv1.3"});
        change.accept(parameters);
        engine.setSSLParameters(parameters);
        return engine;
    }

    private static boolean connects(SSLEngine subject, SSLEngine peer) {
        ByteBuffer toPeer = ByteBuffer.allocate(1 << 16);
        ByteBuffer toSubject = ByteBuffer.allocate(1 << 16);
        try {
            subject.beginHandshake();
            for (int round = 0; round < 30; round++) {
                step(subject, toSubject, toPeer);
                // Kemward reads the property for each handshake, so the peer can be kept free of it.
                Security.setProperty(property, "");
                try {
                    step(peer, toPeer, toSubject);
                } finally {
                    Security.setProperty(property, value);
                }
            }
        } catch (SSLException refusal) {
            return false;
        }
        return subject.getSession().isValid() && peer.getSession().isValid();
    }

    private static void step(SSLEngine engine, ByteBuffer input, ByteBuffer output) throws SSLException {
        engine.unwrap(input.flip(), ByteBuffer.allocate(1 << 15));
        input.compact();
        while (engine.getHandshakeStatus() == HandshakeStatus.NEED_TASK) {
            engine.getDelegatedTask().run();
        }
        engine.wrap(ByteBuffer.allocate(0), output);
    }
}
