package org.kemward.internal.keys;

import java.nio.charset.StandardCharsets;
import java.security.AsymmetricKey;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.spec.AlgorithmParameterSpec;
import java.security.spec.NamedParameterSpec;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;

/** The keys that one service takes: any provider's, by their encoding, if they are of one of these algorithms. */
public record Keys(List<Algorithm> algorithms) {
    private static final byte[] GLASSLESS = {'H', 'K', 'E', 'M', 0, 1};
    private static final int NAME_LENGTH = 64;

    public static Keys of(String algorithm) throws InvalidKeyException {
        return new Keys(List.of(Algorithm.named(algorithm, Algorithm.ALL)
                .orElseThrow(() -> new InvalidKeyException("this build has no " + algorithm))));
    }

    Optional<Algorithm> find(AlgorithmParameterSpec parameters) {
        return parameters instanceof NamedParameterSpec spec ? Algorithm.named(spec.getName(), algorithms)
                : Optional.empty();
    }

    private Algorithm admit(String name) throws InvalidKeyException {
        return Algorithm.named(name, algorithms)
                .orElseThrow(() -> new InvalidKeyException("the key is of " + name + ", not of " + algorithms));
    }

    public NativePublicKey translatePublic(Key key) throws InvalidKeyException {
        if (key instanceof NativePublicKey own) {
            admit(own.algorithm.name());
            return own;
        }
        byte[] encoded = encodingOf(key, PublicKey.class);
        return loadPublic(rawAlgorithm((AsymmetricKey) key, encoded), encoded);
    }

    public NativePrivateKey translatePrivate(Key key) throws InvalidKeyException {
        if (key instanceof NativePrivateKey own && !own.isDestroyed()) {
            admit(own.algorithm.name());
            return own;
        }
        byte[] encoded = encodingOf(key, PrivateKey.class);
        try {
            return loadPrivate(rawAlgorithm((AsymmetricKey) key, encoded), encoded);
        } finally {
            Arrays.fill(encoded, (byte) 0);
        }
    }

    /** A copy, since it may be wiped and some keys hand out their own array. */
    public static byte[] encodingOf(Key key, Class<? extends AsymmetricKey> kind) throws InvalidKeyException {
        if (!kind.isInstance(key)) {
            throw new InvalidKeyException("a " + kind.getSimpleName() + " is needed");
        }
        if (key instanceof PrivateKey secret && secret.isDestroyed()) {
            throw new InvalidKeyException("the key has been destroyed");
        }
        byte[] encoded = key.getEncoded();
        if (encoded == null) {
            throw new InvalidKeyException("the key cannot leave its provider, so Kemward cannot use it");
        }
        return encoded.clone();
    }

    /** The algorithm of a key that comes raw, or null if its encoding names one. */
    private Algorithm rawAlgorithm(AsymmetricKey key, byte[] encoded) throws InvalidKeyException {
        if (!"RAW".equalsIgnoreCase(key.getFormat()) || isGlassless(encoded)) {
            return rawAlgorithm(encoded);
        }
        String name = key.getParams() instanceof NamedParameterSpec spec ? spec.getName() : key.getAlgorithm();
        Algorithm first = algorithms.getFirst();
        return algorithms.size() == 1 && first.family().equalsIgnoreCase(name) ? first : admit(name);
    }

    private Algorithm rawAlgorithm(byte[] encoded) {
        return algorithms.getFirst().isHybrid() && !isGlassless(encoded) ? algorithms.getFirst() : null;
    }

    private static boolean isGlassless(byte[] encoded) {
        return Arrays.equals(encoded, 0, Math.min(encoded.length, GLASSLESS.length), GLASSLESS, 0, GLASSLESS.length);
    }

    NativePublicKey decodePublic(byte[] encoded) throws InvalidKeyException {
        return loadPublic(rawAlgorithm(encoded), encoded);
    }

    NativePrivateKey decodePrivate(byte[] encoded) throws InvalidKeyException {
        return loadPrivate(rawAlgorithm(encoded), encoded);
    }

    NativePublicKey loadPublic(Algorithm raw, byte[] bytes) throws InvalidKeyException {
        try (Call call = new Call()) {
            Call.Output name = call.output(NAME_LENGTH);
            byte[] key = call.fetch(Function.PUBLIC_KEY_LOAD, call.text(raw == null ? null : raw.name()),
                    call.bytes(bytes), bytes.length, name.address());
            return NativePublicKey.of(admit(name.text()), key);
        } catch (NativeException e) {
            throw new InvalidKeyException(e.getMessage(), e);
        }
    }

    NativePrivateKey loadPrivate(Algorithm raw, byte[] bytes) throws InvalidKeyException {
        try (Call call = new Call()) {
            Handle handle = call.make(Function.KEY_LOAD, Function.KEY_FREE,
                    call.text(raw == null ? null : raw.name()), call.bytes(bytes), bytes.length);
            long key = call.hold(handle);
            try {
                byte[] name = call.fetch(Function.KEY_GET, key, call.text("algorithm"));
                return NativePrivateKey.of(admit(new String(name, StandardCharsets.UTF_8)),
                        call.fetch(Function.KEY_GET, key, call.text("public_key")),
                        call.fetch(Function.KEY_GET, key, call.text("encoded")), handle);
            } catch (InvalidKeyException e) {
                handle.close();
                throw e;
            }
        } catch (NativeException e) {
            throw new InvalidKeyException(e.getMessage(), e);
        }
    }
}
