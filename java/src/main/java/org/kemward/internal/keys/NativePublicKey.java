package org.kemward.internal.keys;

import java.io.Serial;
import java.security.PublicKey;
import java.security.spec.NamedParameterSpec;
import java.util.Arrays;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;

/** A public key that the native library has checked. */
public sealed class NativePublicKey implements PublicKey permits Xdh.Public {
    private static final long serialVersionUID = 1L;

    final transient Algorithm algorithm;
    final transient byte[] raw;

    NativePublicKey(Algorithm algorithm, byte[] raw) {
        this.algorithm = algorithm;
        this.raw = raw;
    }

    static NativePublicKey of(Algorithm algorithm, byte[] raw) {
        return algorithm.use() == Algorithm.Use.AGREEMENT ? new Xdh.Public(algorithm, raw)
                : new NativePublicKey(algorithm, raw);
    }

    public byte[] raw() {
        return raw.clone();
    }

    @Override
    public String getAlgorithm() {
        return algorithm.family();
    }

    @Override
    public NamedParameterSpec getParams() {
        return new NamedParameterSpec(algorithm.name());
    }

    @Override
    public String getFormat() {
        return algorithm.isHybrid() ? "RAW" : "X.509";
    }

    @Override
    public byte[] getEncoded() {
        if (algorithm.isHybrid()) {
            return raw();
        }
        try (Call call = new Call()) {
            return call.fetch(Function.PUBLIC_KEY_ENCODE, call.text(algorithm.name()), call.bytes(raw), raw.length);
        }
    }

    /** Like the JDK's keys, this equals any provider's key that has the same encoding. */
    @Override
    public boolean equals(Object other) {
        return other instanceof PublicKey key && Arrays.equals(getEncoded(), key.getEncoded());
    }

    @Override
    public int hashCode() {
        return Arrays.hashCode(getEncoded());
    }

    @Override
    public String toString() {
        return algorithm + " public key";
    }

    @Serial
    Object writeReplace() {
        return new SerializedKey(algorithm.name(), false, getEncoded());
    }
}
