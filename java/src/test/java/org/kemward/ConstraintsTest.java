package org.kemward;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.EngineTest.assertFails;
import static org.kemward.EngineTest.engine;
import static org.kemward.EngineTest.shake;

import java.nio.file.Path;
import java.security.AlgorithmConstraints;
import java.security.AlgorithmParameters;
import java.security.CryptoPrimitive;
import java.security.Key;
import java.security.Security;
import java.security.interfaces.RSAKey;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.Consumer;
import java.util.function.Predicate;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLHandshakeException;
import javax.net.ssl.SSLParameters;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.kemward.TlsPolicy.Preference;
import org.kemward.programs.Refusals;

/** The JDK's disabled algorithms, and an application's {@code AlgorithmConstraints}. */
class ConstraintsTest {
    private static final String TLS = "jdk.tls.disabledAlgorithms";
    private static final Consumer<SSLParameters> PLAIN = _ -> { };
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("ca", "--algorithm P-521 --root-algorithm P-521");
        scene.authority("pq", "--algorithm ML-DSA-65");
        scene.authority("rsa-root", "--algorithm P-256 --root-algorithm RSA-2048");
        for (String algorithm : List.of("P-256", "P-384", "Ed25519", "RSA-2048")) {
            scene.kemward("ca issue ca localhost --algorithm " + algorithm + " --out " + algorithm.toLowerCase());
        }
        scene.kemward("ca issue ca client.example --client --algorithm RSA-2048 --out rsa-client");
        scene.kemward("ca issue pq localhost --algorithm ML-KEM-768 --out kem");
        // The JDK must have read its properties before a test here changes them.
        SSLContext.getDefault().createSSLEngine();
    }

    private static List<String> refusals(String java, String... arguments) throws Exception {
        return scene.launch(java, "--enable-native-access=ALL-UNNAMED -XX:TieredStopAtLevel=1 "
                + "-Dkeystore.pkcs12.keyPbeIterationCount=1", Refusals.class, arguments).finish(0).lines().toList();
    }

    private static List<String> inEveryRole(String refused, String... providers) {
        List<String> lines = new ArrayList<>();
        for (String provider : providers) {
            List.of("client", "plain", "server").forEach(role -> lines.add(provider + " " + role + ": " + refused));
        }
        return lines;
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        tls      | TLSv1.3 | all
        tls      | TLS_AES_128_*, chacha20-poly1305, X25519, rsa_pss_rsae_sha256, EdDSA \
                 | TLS_AES_128_GCM_SHA256 TLS_CHACHA20_POLY1305_SHA256 x25519 ed25519 rsa_pss_rsae_sha256
        tls      | SHA-384, XDH, RSASSA-PSS \
                 | TLS_AES_256_GCM_SHA384 x25519 ecdsa_secp384r1_sha384 rsa_pss_rsae_sha256 rsa_pss_rsae_sha384
        tls      | GCM, include jdk.disabled.namedCurves, Ed25519 usage HandshakeSignature, RSA usage TLSServer \
                 | TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 secp384r1 ecdsa_secp384r1_sha384 ed25519
        tls      | EC keySize < 384, RSA keySize <= 2048, SHA384withECDSA usage CertificateSignature \
                 | secp256r1 ecdsa_secp256r1_sha256 rsa_pss_rsae_sha256 rsa_pss_rsae_sha384
        certpath | secp256r1, RSA denyAfter 2020-01-01, Ed25519 denyAfter 2999-01-01 \
                 | secp256r1 ecdsa_secp256r1_sha256 rsa_pss_rsae_sha256 rsa_pss_rsae_sha384
        """)
    void aPropertyDisablesWhatItDoesInTheJdk(String property, String value, String refused) throws Exception {
        assertEquals(inEveryRole(refused, "SunJSSE", "Kemward"),
                refusals(Scene.JAVA, "jdk." + property + ".disabledAlgorithms", value));
    }

    @Test
    void aDisabledCertificateSignatureStopsTheChainAsInTheJdk() throws Exception {
        assertEquals(inEveryRole("all", "SunJSSE", "Kemward"),
                refusals(Scene.JAVA, TLS, "SHA512withECDSA usage CertificateSignature"));
    }

    @Test
    void aHybridIsDisabledByItsOwnNameAsInTheJdk() throws Exception {
        assertEquals(inEveryRole("x25519 SecP256r1MLKEM768", "SunJSSE", "Kemward"),
                refusals(Scene.peer("jdk-hybrid-tls/bin/java"), TLS, "x25519, SecP256r1MLKEM768", "X25519MLKEM768",
                        "SecP256r1MLKEM768"));
    }

    private static <T> T disabling(String value, Callable<T> work) throws Exception {
        String before = Security.getProperty(TLS);
        Security.setProperty(TLS, value);
        try {
            return work.call();
        } finally {
            Security.setProperty(TLS, before);
        }
    }

    @Test
    void aSuiteIsDisabledByItsCipherAndAGroupUnderAnyAlias() throws Exception {
        SSLContext context = scene.context("pq", "pq");
        String report = disabling("AES_256_GCM, CHACHA20_POLY1305, secp256r1", () -> shake(
                engine(context, "localhost", given -> given.setNamedGroups(new String[] {"prime256v1", "P-384"})),
                engine(context, null, PLAIN))).toJson();
        assertTrue(report.contains("TLS_AES_128_GCM_SHA256") && report.contains("\"P-384\""), report);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
        TLSv1.3                           | only TLSv1.3, which is disabled
        TLS_*                             | every enabled cipher suite
        KEM, EC, XDH                      | every enabled key exchange group
        ML-DSA, SLH-DSA, EC, EdDSA, RSASSA-PSS | every enabled signature scheme
        RSA keySize about 2048            | cannot be read: RSA keySize about 2048
        *_SHA256                          | cannot be read
        """)
    void withNothingLeftOrABadPropertyEitherRoleSaysSo(String value, String message) throws Exception {
        SSLContext context = scene.context("pq", "pq");
        var begun = engine(context, "localhost", PLAIN);
        begun.beginHandshake();
        assertFails(message, () -> disabling(value, () -> shake(begun, engine(context, null, PLAIN))));
        assertFails(message, () -> disabling(value, () -> {
            engine(context, "localhost", PLAIN).beginHandshake();
            return null;
        }));
    }

    private static Consumer<SSLParameters> without(Predicate<String> isName, Predicate<Key> isKey) {
        return given -> given.setAlgorithmConstraints(new AlgorithmConstraints() {
            @Override
            public boolean permits(Set<CryptoPrimitive> uses, String name, AlgorithmParameters parameters) {
                return !isName.test(name);
            }

            @Override
            public boolean permits(Set<CryptoPrimitive> uses, Key key) {
                return !isKey.test(key);
            }

            @Override
            public boolean permits(Set<CryptoPrimitive> uses, String name, Key key, AlgorithmParameters parameters) {
                return !isName.test(name) && !isKey.test(key);
            }
        });
    }

    private static Consumer<SSLParameters> without(String... names) {
        return without(List.of(names)::contains, _ -> false);
    }

    private static Consumer<SSLParameters> mutual(Consumer<SSLParameters> more) {
        return more.andThen(given -> given.setNeedClientAuth(true));
    }

    @Test
    void anApplicationsConstraintsBindEitherSide() throws Exception {
        var strict = without("TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256", "X25519MLKEM768", "rsa_pss_rsae_sha256");
        for (var sides : List.of(List.of(strict, PLAIN), List.of(PLAIN, strict))) {
            String report = shake(engine(scene.context("ca", "rsa-client"), "localhost", sides.getFirst()),
                    engine(scene.context("ca", "rsa-2048"), null, mutual(sides.getLast()))).toJson();
            assertTrue(report.contains("CHACHA20") && report.contains("MLKEM") && report.contains("rsa_pss_rsae_sha384"), report);
            assertFalse(report.contains("X25519MLKEM768") || report.contains("rsa_pss_rsae_sha256"), report);
        }
    }

    @Test
    void aClientsKeyIsCheckedAtBothEndsWhateverTheTrustManager() throws Exception {
        var noRsa = without(_ -> false, RSAKey.class::isInstance);
        SSLContext client = scene.context("ca", "rsa-client");
        SSLContext server = SSLContext.getInstance("TLSv1.3", Scene.KEMWARD);
        server.init(scene.keys("SunX509", "p-256"), Refusals.plain(scene.trust("ca")), null);
        shake(engine(client, "localhost", PLAIN), engine(server, null, mutual(PLAIN)));
        assertFails("RSA key is disabled", () -> shake(engine(client, "localhost", PLAIN), engine(server, null, mutual(noRsa))));
        assertThrows(SSLHandshakeException.class, () -> shake(engine(client, "localhost", noRsa), engine(server, null, mutual(PLAIN))));
    }

    @Test
    void aSessionResumesOnlyWithinTodaysConstraints() throws Exception {
        var noRsa = without(_ -> false, RSAKey.class::isInstance);
        for (var sides : List.of(List.of(noRsa, PLAIN), List.of(PLAIN, noRsa))) {
            SSLContext client = scene.context("rsa-root", "rsa-root-client");
            SSLContext server = scene.context("rsa-root", "rsa-root");
            Callable<Protection> lax = () -> shake(engine(client, "localhost", without("MD5")), engine(server, null, mutual(without("MD5"))));
            lax.call();
            assertTrue(lax.call().isResumed());
            assertFalse(shake(engine(client, "localhost", sides.getFirst()), engine(server, null, mutual(sides.getLast()))).isResumed());
        }
        SSLContext context = scene.context("pq", "pq");
        shake(engine(context, "localhost", PLAIN), engine(context, null, PLAIN));
        assertFalse(shake(engine(context, "localhost", PLAIN), engine(context, null, without("X25519MLKEM768"))).isResumed());
    }

    @Test
    void postQuantumSignaturesHqrtAndKemtlsAreBoundToo() throws Exception {
        SSLContext server = scene.context("pq", "pq", "kem");
        for (String name : List.of("mldsa65", "ML-DSA-65", "ML-DSA")) {
            assertFails("no certificate", () -> shake(engine(scene.context("pq"), "localhost", without(name)), engine(server, null, PLAIN)));
        }
        TlsPolicy hqrt = TlsPolicy.defaults().hqrt(Preference.REQUIRE);
        assertFails("KEM for HQRT", () -> disabling("ML-KEM",
                () -> shake(engine(scene.context(hqrt, "pq"), "localhost", PLAIN), engine(server, null, PLAIN))));
        assertThrows(SSLHandshakeException.class, () -> shake(engine(scene.context(hqrt, "pq"), "localhost", without("MLKEM768")),
                engine(server, null, without("MLKEM1024"))));
        TlsPolicy kemtls = TlsPolicy.defaults().kemtls(Preference.REQUIRE);
        var noKem = without(_ -> false, key -> key.getAlgorithm().startsWith("ML-KEM"));
        assertFails("key is disabled", () -> shake(engine(scene.context(kemtls, "pq"), "localhost", noKem), engine(server, null, PLAIN)));
    }
}
