package org.kemward.internal.keys;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidParameterException;
import java.security.KeyPair;
import java.security.KeyPairGeneratorSpi;
import java.security.SecureRandom;
import java.security.spec.AlgorithmParameterSpec;
import java.security.spec.NamedParameterSpec;
import java.util.Map;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;

/** Makes key pairs. Randomness is the native library's, whatever {@code SecureRandom} is given. */
public final class Generator extends KeyPairGeneratorSpi {
    private static final Map<Integer, String> CURVES_BY_SIZE = Map.of(255, "X25519", 448, "X448");
    /** The longest is an expanded ML-KEM-1024 key beside a scalar. */
    private static final int ENCODED_LENGTH = 3328;

    private final Keys keys;
    private Algorithm algorithm;

    public Generator(Keys keys) {
        this.keys = keys;
        this.algorithm = keys.algorithms().getFirst();
    }

    @Override
    public void initialize(int size, SecureRandom random) {
        // The JDK's tools pass -1 to give only a source of randomness.
        if (size != -1) {
            algorithm = keys.find(new NamedParameterSpec(CURVES_BY_SIZE.getOrDefault(size, ""))).orElseThrow(
                    () -> new InvalidParameterException("none of " + keys.algorithms() + " has a size of " + size));
        }
    }

    @Override
    public void initialize(AlgorithmParameterSpec parameters, SecureRandom random)
            throws InvalidAlgorithmParameterException {
        algorithm = keys.find(parameters).orElseThrow(() -> new InvalidAlgorithmParameterException(
                "a NamedParameterSpec is needed, with one of " + keys.algorithms()));
    }

    @Override
    public KeyPair generateKeyPair() {
        try (Call call = new Call()) {
            MemorySegment made = call.allocate(Long.BYTES);
            Call.Output publicKey = call.output(algorithm.sizes().publicKey());
            Call.Output encoded = call.output(ENCODED_LENGTH);
            call.run(Function.KEY_GENERATE, call.text(algorithm.name()), made.address(), publicKey.address(),
                    encoded.address());
            Handle handle = new Handle(made.get(JAVA_LONG, 0), Function.KEY_FREE);
            byte[] raw = publicKey.bytes();
            return new KeyPair(NativePublicKey.of(algorithm, raw),
                    NativePrivateKey.of(algorithm, raw, encoded.bytes(), handle));
        }
    }
}
