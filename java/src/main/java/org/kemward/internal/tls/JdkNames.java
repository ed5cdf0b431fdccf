package org.kemward.internal.tls;

import java.math.BigInteger;
import java.security.AlgorithmParameters;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.ProviderException;
import java.security.PublicKey;
import java.security.interfaces.ECKey;
import java.security.spec.AlgorithmParameterSpec;
import java.security.spec.ECGenParameterSpec;
import java.security.spec.ECParameterSpec;
import java.security.spec.ECPublicKeySpec;
import java.security.spec.MGF1ParameterSpec;
import java.security.spec.NamedParameterSpec;
import java.security.spec.PSSParameterSpec;
import java.security.spec.XECPublicKeySpec;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The names and parameters under which the JDK shows suites, groups, schemes and keys to algorithm constraints. */
final class JdkNames {
    /** A curve's first name is the JDK's. */
    private static final Map<String, List<String>> CURVES = Map.of(
            "P-256", List.of("secp256r1", "NIST P-256", "X9.62 prime256v1", "1.2.840.10045.3.1.7"),
            "P-384", List.of("secp384r1", "NIST P-384", "1.3.132.0.34"),
            "P-521", List.of("secp521r1", "NIST P-521", "1.3.132.0.35"));
    private static final Map<String, Group> GROUPS = new ConcurrentHashMap<>();
    private static final Map<String, Scheme> SCHEMES = new ConcurrentHashMap<>();

    /** {@code key} is a key of the group, in place of the peer's share. It and {@code parameters} may be null. */
    record Group(String name, String algorithm, AlgorithmParameters parameters, PublicKey key) {}

    /** {@code parameters} and {@code curve} may be null. */
    record Scheme(String name, String keyAlgorithm, String algorithm, AlgorithmParameters parameters, Group curve) {
        boolean signsHandshakes() {
            return !name.startsWith("rsa_pkcs1_");
        }

        /** A composite or Falcon has a private code point, and no name in Java but its own. */
        boolean isPrivate() {
            return name.equals(keyAlgorithm);
        }
    }

    private JdkNames() {}

    static List<String> partsOf(String suite) {
        String hash = suite.substring(suite.lastIndexOf('_') + 1);
        String cipher = suite.substring("TLS_".length(), suite.lastIndexOf('_'));
        return List.of(cipher, cipher.startsWith("AES") ? "AES/GCM/NoPadding" : "ChaCha20-Poly1305", hash,
                "Hmac" + hash);
    }

    /** {@code name} is the engine's main name for the group. */
    static Group group(String name) {
        return GROUPS.computeIfAbsent(name, _ -> {
            try {
                if (CURVES.containsKey(name)) {
                    String curve = CURVES.get(name).getFirst();
                    AlgorithmParameters parameters = parameters("EC", new ECGenParameterSpec(curve));
                    ECParameterSpec spec = parameters.getParameterSpec(ECParameterSpec.class);
                    return new Group(curve, "EC", parameters,
                            KeyFactory.getInstance("EC").generatePublic(new ECPublicKeySpec(spec.getGenerator(), spec)));
                }
                if (name.equals("X25519")) {
                    return new Group("x25519", "XDH", null, KeyFactory.getInstance("XDH")
                            .generatePublic(new XECPublicKeySpec(NamedParameterSpec.X25519, BigInteger.valueOf(9))));
                }
            } catch (GeneralSecurityException noProvider) {
                throw new ProviderException("no provider describes " + name + " to algorithm constraints", noProvider);
            }
            return new Group(name, "KEM", null, null);
        });
    }

    /** {@code name} is the engine's main name for the scheme. */
    static Scheme scheme(String name) {
        return SCHEMES.computeIfAbsent(name, JdkNames::describe);
    }

    private static Scheme describe(String name) {
        String bits = name.substring(name.length() - 3);
        if (name.startsWith("ecdsa_secp")) {
            return new Scheme(name, "EC", "SHA" + bits + "withECDSA", null, group("P-" + name.substring(10, 13)));
        }
        if (name.startsWith("rsa_pkcs1_")) {
            return new Scheme(name, "RSA", "SHA" + bits + "withRSA", null, null);
        }
        if (name.startsWith("rsa_pss_")) {
            String hash = "SHA-" + bits;
            var spec = new PSSParameterSpec(hash, "MGF1", new MGF1ParameterSpec(hash), Integer.parseInt(bits) / 8, 1);
            return new Scheme(name, name.startsWith("rsa_pss_rsae_") ? "RSA" : "RSASSA-PSS", "RSASSA-PSS",
                    parameters("RSASSA-PSS", spec), null);
        }
        if (name.equals("ed25519")) {
            return new Scheme(name, "EdDSA", "Ed25519", null, null);
        }
        if (name.matches("mldsa\\d+")) {
            return new Scheme(name, "ML-DSA", name.replace("mldsa", "ML-DSA-"), null, null);
        }
        if (name.startsWith("slhdsa_")) {
            String[] words = name.split("_");
            return new Scheme(name, "SLH-DSA", "SLH-DSA-" + words[1].toUpperCase(Locale.ROOT) + "-" + words[2], null,
                    null);
        }
        return new Scheme(name, name, name, null, null);
    }

    private static AlgorithmParameters parameters(String algorithm, AlgorithmParameterSpec spec) {
        try {
            AlgorithmParameters parameters = AlgorithmParameters.getInstance(algorithm);
            parameters.init(spec);
            return parameters;
        } catch (GeneralSecurityException noProvider) {
            throw new ProviderException("no provider describes " + algorithm + " to algorithm constraints", noProvider);
        }
    }

    /** A key's algorithm, and the names of its curve or parameter set. */
    static List<String> of(PublicKey key) {
        List<String> names = new ArrayList<>(List.of(key.getAlgorithm()));
        if (key instanceof ECKey ec) {
            CURVES.forEach((curve, aliases) -> {
                if (((ECKey) group(curve).key).getParams().getCurve().equals(ec.getParams().getCurve())) {
                    names.addAll(aliases);
                }
            });
        } else if (key.getParams() instanceof NamedParameterSpec set) {
            names.add(set.getName());
        }
        return names;
    }
}
