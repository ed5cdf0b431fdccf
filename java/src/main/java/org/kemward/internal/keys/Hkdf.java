package org.kemward.internal.keys;

import java.security.InvalidAlgorithmParameterException;
import java.security.NoSuchAlgorithmException;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import java.util.List;
import javax.crypto.KDFParameters;
import javax.crypto.KDFSpi;
import javax.crypto.SecretKey;
import javax.crypto.spec.HKDFParameterSpec;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;

/** HKDF (RFC 5869). Several salts or inputs are concatenated. */
public final class Hkdf extends KDFSpi {
    /** 255 digests of SHA-512. The native library knows each hash's own limit. */
    private static final int LONGEST = 255 * 64;

    private final String hash;

    public Hkdf(String hash, KDFParameters parameters) throws InvalidAlgorithmParameterException {
        super(parameters);
        if (parameters != null) {
            throw new InvalidAlgorithmParameterException("HKDF takes no KDFParameters");
        }
        this.hash = hash;
    }

    @Override
    protected KDFParameters engineGetParameters() {
        return null;
    }

    @Override
    protected SecretKey engineDeriveKey(String algorithm, AlgorithmParameterSpec spec)
            throws InvalidAlgorithmParameterException, NoSuchAlgorithmException {
        if (algorithm.isEmpty()) {
            throw new NoSuchAlgorithmException("the key's algorithm needs a name");
        }
        byte[] derived = engineDeriveData(spec);
        return Secrets.toKey(derived, 0, derived.length, algorithm);
    }

    @Override
    protected byte[] engineDeriveData(AlgorithmParameterSpec spec) throws InvalidAlgorithmParameterException {
        try (Call call = new Call()) {
            return switch (spec) {
                case HKDFParameterSpec.Extract step -> extract(call, step.salts(), step.ikms());
                case HKDFParameterSpec.Expand step ->
                        expand(call, join(List.of(step.prk())), step.info(), step.length());
                case HKDFParameterSpec.ExtractThenExpand both ->
                        expand(call, extract(call, both.salts(), both.ikms()), both.info(), both.length());
                default -> throw new InvalidAlgorithmParameterException("an HKDFParameterSpec is needed");
            };
        } catch (NativeException e) {
            throw new InvalidAlgorithmParameterException(e.getMessage(), e);
        }
    }

    private byte[] extract(Call call, List<SecretKey> salts, List<SecretKey> inputs)
            throws InvalidAlgorithmParameterException {
        byte[] salt = join(salts);
        long movedSalt = move(call, salt);
        byte[] input = join(inputs);
        return call.fetch(Function.HKDF_EXTRACT, call.text(hash), movedSalt, salt.length, move(call, input),
                input.length);
    }

    private byte[] expand(Call call, byte[] key, byte[] info, int length) {
        byte[] label = info == null ? new byte[0] : info;
        Call.Output output = call.output(Math.min(length, LONGEST + 1));
        call.run(Function.HKDF_EXPAND, call.text(hash), move(call, key), key.length, call.bytes(label), label.length,
                output.address());
        return output.bytes();
    }

    private static long move(Call call, byte[] secret) {
        long address = call.bytes(secret);
        Arrays.fill(secret, (byte) 0);
        return address;
    }

    private static byte[] join(List<SecretKey> keys) throws InvalidAlgorithmParameterException {
        byte[] joined = new byte[0];
        for (SecretKey key : keys) {
            byte[] part = key.getEncoded();
            if (part == null) {
                throw new InvalidAlgorithmParameterException("a key cannot leave its provider");
            }
            byte[] longer = Arrays.copyOf(joined, joined.length + part.length);
            System.arraycopy(part, 0, longer, joined.length, part.length);
            Arrays.fill(joined, (byte) 0);
            joined = longer;
        }
        return joined;
    }
}
