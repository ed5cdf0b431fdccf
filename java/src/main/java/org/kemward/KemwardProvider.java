package org.kemward;

import java.security.InvalidAlgorithmParameterException;
import java.security.NoSuchAlgorithmException;
import java.security.Provider;
import java.security.ProviderException;
import java.security.Security;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.crypto.KDFParameters;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Library;
import org.kemward.internal.keys.Agreement;
import org.kemward.internal.keys.Algorithm;
import org.kemward.internal.keys.Factory;
import org.kemward.internal.keys.Generator;
import org.kemward.internal.keys.Hkdf;
import org.kemward.internal.keys.Kem;
import org.kemward.internal.keys.Keys;
import org.kemward.internal.keys.Signer;
import org.kemward.internal.tls.ContextSpi;

/** The security provider {@code Kemward}: post-quantum algorithms, and an {@code SSLContext} for each name of TLS. */
public final class KemwardProvider extends Provider {
    /** The provider's name. */
    public static final String NAME = "Kemward";

    private static final long serialVersionUID = 1L;

    /**
     * Makes a provider whose TLS follows {@link TlsPolicy#fromSystemProperties}.
     *
     * @throws ProviderException if the native library cannot be loaded; it says what to do. If
     *     {@code java.security} names the provider, each {@code SSLContext} throws that instead.
     */
    public KemwardProvider() {
        this(TlsPolicy::fromSystemProperties);
    }

    /** Makes a provider whose TLS follows {@code policy}. It need not be registered to be used. */
    public KemwardProvider(TlsPolicy policy) {
        Objects.requireNonNull(policy, "policy");
        this(() -> policy);
    }

    private KemwardProvider(Supplier<TlsPolicy> policy) {
        super(NAME, "0.1.0", "Post-quantum algorithms and quantum-safe TLS 1.3");
        offerContext("TLS", List.of("SSL"), policy);
        offerContext("TLSv1", List.of("SSLv3"), policy);
        for (String name : List.of("Default", "TLSv1.3", "TLSv1.2", "TLSv1.1")) {
            offerContext(name, List.of(), policy);
        }
        try {
            Library.load();
        } catch (ProviderException e) {
            // The JDK drops a provider that throws, without a word, and its own TLS would then run with no policy.
            if (isInSecurityFile()) {
                return;
            }
            throw e;
        }
        Algorithm.ALL.stream().collect(Collectors.groupingBy(Algorithm::family)).forEach(this::offerFamily);
        for (String hash : List.of("SHA256", "SHA384", "SHA512")) {
            offer("KDF", "HKDF-" + hash, List.of(), Hkdf.class, given -> new Hkdf(hash, (KDFParameters) given));
        }
    }

    private static boolean isInSecurityFile() {
        return Stream.iterate(1, place -> place + 1).map(place -> Security.getProperty("security.provider." + place))
                .takeWhile(Objects::nonNull).map(String::trim)
                .anyMatch(List.of(NAME, KemwardProvider.class.getName())::contains);
    }

    /** A property that is set later binds the contexts that exist, and one that is cleared does not free them. */
    private void offerContext(String name, List<String> aliases, Supplier<TlsPolicy> policy) {
        offer("SSLContext", name, aliases, ContextSpi.class, _ -> {
            Library.load();
            if (isInSecurityFile() && Security.getProviders("CertificateFactory.X.509") == null) {
                throw new ProviderException("no provider reads certificates: in java.security, Kemward must go before "
                        + "SUN and not in its place. Renumber the other providers, or include kemward.security");
            }
            AtomicReference<TlsPolicy> strictest = new AtomicReference<>(policy.get());
            return new ContextSpi(name, () -> strictest.accumulateAndGet(policy.get(), TlsPolicy::atLeast).options());
        });
    }

    /** Whether the native library runs on AWS-LC's FIPS module, and offers only what that module provides. */
    public boolean isFIPSMode() {
        return Function.IS_FIPS.invoke() != 0;
    }

    /** Whether any service has this name or alias, in any letter case. */
    public boolean isAlgorithmAvailable(String algorithm) {
        return getServices().stream().anyMatch(service -> getService(service.getType(), algorithm) != null);
    }

    /**
     * How often this JVM has called each native function, such as {@code kemward_encapsulate}. The JDK falls back to
     * its own providers without a word, and this shows whether it has.
     */
    public static Map<String, Long> nativeCalls() {
        return Function.counts();
    }

    private void offerFamily(String family, List<Algorithm> members) {
        for (Algorithm member : members) {
            List<String> aliases = new ArrayList<>(member.aliases());
            if (member.oid() != null) {
                aliases.addAll(List.of(member.oid(), "OID." + member.oid()));
            }
            offerServices(member.name(), aliases, new Keys(List.of(member)));
        }
        if (!family.equals(members.getFirst().name())) {
            offerServices(family, List.of(), new Keys(members));
        }
    }

    private void offerServices(String name, List<String> aliases, Keys keys) {
        Algorithm.Use use = keys.algorithms().getFirst().use();
        offer("KeyFactory", name, aliases, Factory.class, _ -> new Factory(keys));
        if (use != Algorithm.Use.VERIFICATION) {
            offer("KeyPairGenerator", name, aliases, Generator.class, _ -> new Generator(keys));
        }
        switch (use) {
            case KEM -> offer("KEM", name, aliases, Kem.class, _ -> new Kem(keys));
            case AGREEMENT -> offer("KeyAgreement", name, aliases, Agreement.class, _ -> new Agreement(keys));
            case SIGNATURE, VERIFICATION -> offer("Signature", name, aliases, Signer.class, _ -> new Signer(keys));
        }
    }

    private interface Maker {
        Object make(Object parameter) throws InvalidAlgorithmParameterException;
    }

    private void offer(String type, String name, List<String> aliases, Class<?> implementation, Maker maker) {
        putService(new Service(this, type, name, implementation.getName(), aliases, null) {
            @Override
            public Object newInstance(Object parameter) throws NoSuchAlgorithmException {
                try {
                    return maker.make(parameter);
                } catch (InvalidAlgorithmParameterException e) {
                    throw new NoSuchAlgorithmException(e.getMessage(), e);
                }
            }
        });
    }
}
