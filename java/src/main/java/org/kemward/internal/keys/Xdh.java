package org.kemward.internal.keys;

import java.math.BigInteger;
import java.security.interfaces.XECPrivateKey;
import java.security.interfaces.XECPublicKey;
import java.util.Optional;

/** X25519 and X448 keys under the JDK's interfaces, which its TLS needs. */
final class Xdh {
    private static final BigInteger P25519 = BigInteger.TWO.pow(255).subtract(BigInteger.valueOf(19));
    private static final BigInteger P448 =
            BigInteger.TWO.pow(448).subtract(BigInteger.TWO.pow(224)).subtract(BigInteger.ONE);

    private Xdh() {}

    private static BigInteger prime(Algorithm curve) {
        return curve.name().equals("X25519") ? P25519 : P448;
    }

    /** RFC 7748, section 5. */
    static byte[] encode(Algorithm curve, BigInteger u) {
        return reversed(u.mod(prime(curve)).toByteArray(), curve.sizes().publicKey());
    }

    private static byte[] reversed(byte[] bytes, int length) {
        byte[] reversed = new byte[length];
        for (int at = 0; at < Math.min(length, bytes.length); at++) {
            reversed[at] = bytes[bytes.length - 1 - at];
        }
        return reversed;
    }

    static final class Public extends NativePublicKey implements XECPublicKey {
        private static final long serialVersionUID = 1L;

        Public(Algorithm curve, byte[] raw) {
            super(curve, raw);
        }

        @Override
        public BigInteger getU() {
            return new BigInteger(1, reversed(raw, raw.length)).clearBit(prime(algorithm).bitLength());
        }
    }

    static final class Private extends NativePrivateKey implements XECPrivateKey {
        private static final long serialVersionUID = 1L;

        Private(Algorithm curve, byte[] publicKey, KeyMaterial material) {
            super(curve, publicKey, material);
        }

        @Override
        public Optional<byte[]> getScalar() {
            return Optional.of(get("raw"));
        }
    }
}
