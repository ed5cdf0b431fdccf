package org.kemward.internal.tls;

import java.io.IOException;
import java.security.AlgorithmConstraints;
import java.security.AlgorithmParameters;
import java.security.CryptoPrimitive;
import java.security.GeneralSecurityException;
import java.security.PublicKey;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.security.interfaces.ECKey;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.Stream;
import javax.net.ssl.SSLHandshakeException;
import org.kemward.internal.keys.Algorithm;

/** What a handshake may use under the JDK's two security properties and the application's own constraints. */
final class Constraints {
    static final String SOURCES = "jdk.tls.disabledAlgorithms, jdk.certpath.disabledAlgorithms or AlgorithmConstraints";

    private static final Set<CryptoPrimitive> AGREEMENT = Set.of(CryptoPrimitive.KEY_AGREEMENT);
    private static final Set<CryptoPrimitive> SIGNATURE = Set.of(CryptoPrimitive.SIGNATURE);
    private static final Set<CryptoPrimitive> ENCAPSULATION = Set.of(CryptoPrimitive.KEY_ENCAPSULATION);
    /** What managers may find in a chain. The engine itself matches the handshake's key to the peer. */
    private static final List<JdkNames.Scheme> CERTIFICATE_SCHEMES = Stream.concat(
            Algorithm.ALL.stream().filter(row -> row.use() == Algorithm.Use.SIGNATURE)
                    .map(row -> row.name().toLowerCase(Locale.ROOT).replace("ml-dsa-", "mldsa")
                            .replace("slh-dsa", "slhdsa").replace('-', '_')),
            Stream.of("ecdsa_secp256r1_sha256", "ecdsa_secp384r1_sha384", "ecdsa_secp521r1_sha512", "ed25519",
                    "rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512", "rsa_pss_pss_sha256",
                    "rsa_pss_pss_sha384", "rsa_pss_pss_sha512", "rsa_pkcs1_sha256", "rsa_pkcs1_sha384",
                    "rsa_pkcs1_sha512")).map(JdkNames::scheme).toList();
    private static final List<String> CERTIFICATE_ALGORITHMS = algorithmsOf(CERTIFICATE_SCHEMES.stream());

    private static volatile Constraints ofProperties;

    private final DisabledAlgorithms tls;
    private final DisabledAlgorithms certPath;
    private final AlgorithmConstraints application;
    /** Verdicts on the engine's names, no two of which are the same. */
    private final Map<String, Boolean> verdicts = new ConcurrentHashMap<>();
    /** The signature algorithms that a certificate may have. */
    final List<String> certificateAlgorithms;

    private Constraints(DisabledAlgorithms tls, DisabledAlgorithms certPath, AlgorithmConstraints application) {
        this.tls = tls;
        this.certPath = certPath;
        this.application = application;
        this.certificateAlgorithms =
                algorithmsOf(CERTIFICATE_SCHEMES.stream().filter(scheme -> permits(scheme, "CertificateSignature")));
    }

    /** {@code application} may be null, and then handshakes share their verdicts. */
    static Constraints with(AlgorithmConstraints application) throws SSLHandshakeException {
        DisabledAlgorithms tls = DisabledAlgorithms.in("jdk.tls.disabledAlgorithms");
        DisabledAlgorithms certPath = DisabledAlgorithms.in("jdk.certpath.disabledAlgorithms");
        if (application != null) {
            return new Constraints(tls, certPath, application);
        }
        Constraints known = ofProperties;
        if (known == null || known.tls != tls || known.certPath != certPath) {
            known = new Constraints(tls, certPath, null);
            ofProperties = known;
        }
        return known;
    }

    /** A post-quantum signature also goes by its family's name. */
    private static List<String> algorithmsOf(Stream<JdkNames.Scheme> schemes) {
        return schemes.flatMap(scheme -> scheme.keyAlgorithm().endsWith("-DSA")
                ? Stream.of(scheme.algorithm(), scheme.keyAlgorithm()) : Stream.of(scheme.algorithm())).distinct().toList();
    }

    private boolean remember(String name, Predicate<String> test) {
        Boolean verdict = verdicts.get(name);
        if (verdict == null) {
            verdict = test.test(name);
            verdicts.put(name, verdict);
        }
        return verdict;
    }

    private boolean isDisabled(String name) {
        return tls.disables(name) || certPath.disables(name);
    }

    private boolean permits(Set<CryptoPrimitive> use, String name, AlgorithmParameters parameters) {
        return !isDisabled(name) && (application == null || application.permits(use, name, parameters));
    }

    private boolean permits(Set<CryptoPrimitive> use, PublicKey key) {
        List<String> names = JdkNames.of(key);
        return names.stream().noneMatch(this::isDisabled) && !tls.disables(names, key, "")
                && !certPath.disables(names, key, "") && (application == null || application.permits(use, key));
    }

    boolean permitsProtocol() {
        return remember(Settings.PROTOCOL, name -> permits(AGREEMENT, name, null));
    }

    boolean permitsSuite(String suite) {
        return remember(suite,
                _ -> permits(AGREEMENT, suite, null) && JdkNames.partsOf(suite).stream().noneMatch(tls::disables));
    }

    /** As in the JDK, a hybrid goes by its own name and not by those of its halves. */
    boolean permitsGroup(String name) {
        JdkNames.Group group = JdkNames.group(name);
        return remember(name, _ -> permits(group) && (group.key() == null || permits(AGREEMENT, group.key()))
                && !(name.startsWith("MLKEM") && (isDisabled("ML-KEM") || isDisabled(name.replace("MLKEM", "ML-KEM-")))));
    }

    private boolean permits(JdkNames.Group group) {
        return permits(AGREEMENT, group.name(), null) && permits(AGREEMENT, group.algorithm(), group.parameters())
                && !(group.key() instanceof ECKey key && (tls.disablesCurve(key) || certPath.disablesCurve(key)));
    }

    boolean permitsScheme(String name) {
        JdkNames.Scheme scheme = JdkNames.scheme(name);
        return remember(name,
                _ -> permits(scheme, scheme.signsHandshakes() ? "HandshakeSignature" : "CertificateSignature"));
    }

    private boolean permits(JdkNames.Scheme scheme, String use) {
        return Stream.of(scheme.name(), scheme.keyAlgorithm(), scheme.algorithm())
                        .noneMatch(name -> tls.disablesFor(name, use))
                && permits(SIGNATURE, scheme.name(), null) && permits(SIGNATURE, scheme.keyAlgorithm(), null)
                && permits(SIGNATURE, scheme.algorithm(), scheme.parameters())
                && (scheme.curve() == null || permits(scheme.curve()));
    }

    /** Whether a certificate may hold {@code key}. */
    boolean permitsKey(PublicKey key) {
        return permits(key.getAlgorithm().startsWith("ML-KEM") ? ENCAPSULATION : SIGNATURE, key);
    }

    void checkKey(X509Certificate certificate) throws CertificateException {
        if (!permitsKey(certificate.getPublicKey())) {
            throw refusal("a certificate's " + certificate.getPublicKey().getAlgorithm() + " key");
        }
    }

    /** Checks the key and the signature of a certificate in a server's chain or a client's. */
    void check(X509Certificate certificate, boolean isServers) throws CertificateException {
        checkKey(certificate);
        String algorithm = certificate.getSigAlgName();
        PublicKey key = certificate.getPublicKey();
        if (CERTIFICATE_ALGORITHMS.contains(algorithm) && !certificateAlgorithms.contains(algorithm)
                || !permits(SIGNATURE, algorithm, signatureParameters(certificate))
                || certPath.disables(List.of(algorithm, key.getAlgorithm()), key, isServers ? "TLSServer" : "TLSClient")) {
            throw refusal("a certificate with a " + key.getAlgorithm() + " key and a " + algorithm + " signature");
        }
    }

    /** Null if there are none, or no provider reads them. */
    private static AlgorithmParameters signatureParameters(X509Certificate certificate) {
        if (certificate.getSigAlgParams() == null) {
            return null;
        }
        try {
            AlgorithmParameters parameters = AlgorithmParameters.getInstance(certificate.getSigAlgName());
            parameters.init(certificate.getSigAlgParams());
            return parameters;
        } catch (GeneralSecurityException | IOException unreadable) {
            return null;
        }
    }

    private static CertificateException refusal(String what) {
        return new CertificateException(what + " is disabled by " + SOURCES);
    }
}
