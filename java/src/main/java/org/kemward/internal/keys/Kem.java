package org.kemward.internal.keys;

import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.SecureRandom;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Objects;
import javax.crypto.DecapsulateException;
import javax.crypto.KEM;
import javax.crypto.KEMSpi;
import javax.crypto.SecretKey;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;

/** ML-KEM and the hybrids. Each operation is one native call. */
public record Kem(Keys keys) implements KEMSpi {
    @Override
    public EncapsulatorSpi engineNewEncapsulator(PublicKey key, AlgorithmParameterSpec parameters, SecureRandom random)
            throws InvalidAlgorithmParameterException, InvalidKeyException {
        refuse(parameters);
        return new Encapsulator(keys.translatePublic(key));
    }

    @Override
    public DecapsulatorSpi engineNewDecapsulator(PrivateKey key, AlgorithmParameterSpec parameters)
            throws InvalidAlgorithmParameterException, InvalidKeyException {
        refuse(parameters);
        return new Decapsulator(keys.translatePrivate(key));
    }

    static void refuse(AlgorithmParameterSpec parameters) throws InvalidAlgorithmParameterException {
        if (parameters != null) {
            throw new InvalidAlgorithmParameterException("the algorithm takes no parameters");
        }
    }

    /** A hybrid's secret is two secrets joined, so a part of it may rest on one algorithm alone. */
    private static void checkRange(Algorithm algorithm, int from, int to) {
        int size = algorithm.sizes().secret();
        Objects.checkFromToIndex(from, to, size);
        if (algorithm.isHybrid() && to - from != size) {
            throw new UnsupportedOperationException("the secret of " + algorithm + " is two secrets joined, and a part"
                    + " of it may rest on only one. Take all " + size + " bytes, and derive a key from them: "
                    + "KDF.getInstance(\"HKDF-SHA256\").deriveKey(\"AES\", HKDFParameterSpec.ofExtract()"
                    + ".addIKM(secret).thenExpand(\"my-app v1\".getBytes(), 32))");
        }
    }

    private record Encapsulator(NativePublicKey key) implements EncapsulatorSpi {
        @Override
        public KEM.Encapsulated engineEncapsulate(int from, int to, String algorithm) {
            checkRange(key.algorithm, from, to);
            Objects.requireNonNull(algorithm, "algorithm");
            try (Call call = new Call()) {
                Call.Output ciphertext = call.output(engineEncapsulationSize());
                byte[] secret = call.fetch(Function.ENCAPSULATE, call.text(key.algorithm.name()), call.bytes(key.raw),
                        key.raw.length, ciphertext.address());
                return new KEM.Encapsulated(Secrets.toKey(secret, from, to, algorithm), ciphertext.bytes(), null);
            }
        }

        @Override
        public int engineSecretSize() {
            return key.algorithm.sizes().secret();
        }

        @Override
        public int engineEncapsulationSize() {
            return key.algorithm.sizes().ciphertext();
        }
    }

    private record Decapsulator(NativePrivateKey key) implements DecapsulatorSpi {
        @Override
        public SecretKey engineDecapsulate(byte[] ciphertext, int from, int to, String algorithm)
                throws DecapsulateException {
            checkRange(key.algorithm, from, to);
            Objects.requireNonNull(algorithm, "algorithm");
            try {
                return Secrets.toKey(Secrets.decapsulate(key, ciphertext), from, to, algorithm);
            } catch (NativeException e) {
                throw new DecapsulateException(e.getMessage() + " of " + ciphertext.length + " bytes; "
                        + key.algorithm + " takes " + engineEncapsulationSize(), e);
            }
        }

        @Override
        public int engineSecretSize() {
            return key.algorithm.sizes().secret();
        }

        @Override
        public int engineEncapsulationSize() {
            return key.algorithm.sizes().ciphertext();
        }
    }
}
