package org.kemward.internal.keys;

import java.io.NotSerializableException;
import java.io.ObjectStreamException;
import java.io.Serial;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.security.PrivateKey;
import java.security.Security;
import java.security.spec.NamedParameterSpec;
import java.util.Arrays;
import java.util.Locale;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;

/** A private key. It is wiped when it is destroyed or collected. */
public sealed class NativePrivateKey implements PrivateKey permits Xdh.Private {
    private static final long serialVersionUID = 1L;

    final transient Algorithm algorithm;
    private final transient byte[] publicKey;
    private final transient KeyMaterial material;
    private final transient Cleaner.Cleanable cleanable;

    NativePrivateKey(Algorithm algorithm, byte[] publicKey, KeyMaterial material) {
        this.algorithm = algorithm;
        this.publicKey = publicKey;
        this.material = material;
        this.cleanable = Handle.CLEANER.register(this, material::wipe);
    }

    static NativePrivateKey of(Algorithm algorithm, byte[] publicKey, byte[] encoded, Handle handle) {
        KeyMaterial material = new KeyMaterial(algorithm, encoded, handle);
        return algorithm.use() == Algorithm.Use.AGREEMENT ? new Xdh.Private(algorithm, publicKey, material)
                : new NativePrivateKey(algorithm, publicKey, material);
    }

    /** The native key, which lives until {@code call} is closed. */
    public long address(Call call) {
        try {
            return material.hold(call);
        } finally {
            Reference.reachabilityFence(this);
        }
    }

    byte[] get(String what) {
        try (Call call = new Call()) {
            return call.fetch(Function.KEY_GET, address(call), call.text(what));
        }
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
        return algorithm.isHybrid() ? "RAW" : "PKCS#8";
    }

    @Override
    public byte[] getEncoded() {
        if (algorithm.family().startsWith("ML-")) {
            try {
                return get(latticeForm());
            } catch (NativeException hasNoSeed) {
                return get("expanded");
            }
        }
        return get("encoded");
    }

    /** The form that this JDK writes, so that its own providers and key stores can read the key. */
    private String latticeForm() {
        String property = "jdk." + algorithm.family().replace("-", "").toLowerCase(Locale.ROOT) + ".pkcs8.encoding";
        String chosen = System.getProperty(property, Security.getProperty(property));
        if (chosen != null) {
            return chosen.trim().toLowerCase(Locale.ROOT).replace("expandedkey", "expanded");
        }
        return Runtime.version().compareToIgnoreOptional(Runtime.Version.parse("25.0.5")) < 0 ? "expanded" : "seed";
    }

    @Override
    public void destroy() {
        cleanable.clean();
    }

    @Override
    public boolean isDestroyed() {
        return material.isWiped();
    }

    /** One key has several encodings, and one public half. */
    @Override
    public boolean equals(Object other) {
        return other instanceof NativePrivateKey key && key.algorithm == algorithm
                && Arrays.equals(publicKey, key.publicKey);
    }

    @Override
    public int hashCode() {
        return Arrays.hashCode(publicKey);
    }

    @Override
    public String toString() {
        return algorithm + " private key";
    }

    @Serial
    Object writeReplace() throws ObjectStreamException {
        if (isDestroyed()) {
            throw new NotSerializableException("the key has been destroyed");
        }
        return new SerializedKey(algorithm.name(), true, get("encoded"));
    }
}
