package org.kemward.internal.keys;

import java.util.Arrays;
import javax.crypto.SecretKey;
import javax.crypto.spec.SecretKeySpec;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;

/** Shared secrets, as KEMs, key agreement and HKDF give them. */
final class Secrets {
    private Secrets() {}

    static byte[] decapsulate(NativePrivateKey key, byte[] ciphertext) {
        try (Call call = new Call()) {
            return call.fetch(Function.DECAPSULATE, key.address(call), call.bytes(ciphertext), ciphertext.length);
        }
    }

    /** Takes part of {@code secret} as a key, and wipes all of it. */
    static SecretKey toKey(byte[] secret, int from, int to, String algorithm) {
        try {
            return new SecretKeySpec(secret, from, to - from, algorithm);
        } finally {
            Arrays.fill(secret, (byte) 0);
        }
    }
}
