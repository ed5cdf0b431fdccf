package org.kemward.internal.keys;

import java.io.ByteArrayOutputStream;
import java.security.AlgorithmParameters;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.InvalidParameterException;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.SignatureException;
import java.security.SignatureSpi;
import java.security.spec.AlgorithmParameterSpec;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;

/** ML-DSA, SLH-DSA and LMS. They take the whole message at once, so it is gathered in memory. */
public final class Signer extends SignatureSpi {
    private final Keys keys;
    private ByteArrayOutputStream message = new ByteArrayOutputStream();
    private NativePrivateKey signingKey;
    private NativePublicKey verifyingKey;

    public Signer(Keys keys) {
        this.keys = keys;
    }

    @Override
    protected void engineInitSign(PrivateKey key) throws InvalidKeyException {
        signingKey = keys.translatePrivate(key);
        message.reset();
    }

    @Override
    protected void engineInitVerify(PublicKey key) throws InvalidKeyException {
        verifyingKey = keys.translatePublic(key);
        message.reset();
    }

    @Override
    protected void engineUpdate(byte value) {
        message.write(value);
    }

    @Override
    protected void engineUpdate(byte[] bytes, int offset, int length) {
        message.write(bytes, offset, length);
    }

    private byte[] takeMessage() {
        byte[] whole = message.toByteArray();
        message = new ByteArrayOutputStream();
        return whole;
    }

    @Override
    protected byte[] engineSign() throws SignatureException {
        byte[] whole = takeMessage();
        try (Call call = new Call()) {
            Call.Output signature = call.output(signingKey.algorithm.sizes().signature());
            call.run(Function.SIGN, signingKey.address(call), call.bytes(whole), whole.length, 0, 0,
                    signature.address());
            return signature.bytes();
        } catch (NativeException | IllegalStateException e) {
            throw new SignatureException(e.getMessage(), e);
        }
    }

    @Override
    protected boolean engineVerify(byte[] signature) throws SignatureException {
        byte[] whole = takeMessage();
        Algorithm algorithm = verifyingKey.algorithm;
        boolean hasFixedLength = algorithm.use() == Algorithm.Use.SIGNATURE;
        if (signature == null || hasFixedLength && signature.length != algorithm.sizes().signature()) {
            throw new SignatureException("that is not the length of a signature of " + algorithm);
        }
        try (Call call = new Call()) {
            call.run(Function.VERIFY, call.text(algorithm.name()), call.bytes(verifyingKey.raw),
                    verifyingKey.raw.length, call.bytes(whole), whole.length, 0, 0, call.bytes(signature),
                    signature.length);
            return true;
        } catch (NativeException e) {
            if (e.status() == NativeException.BAD_SIGNATURE) {
                return false;
            }
            throw new SignatureException(e.getMessage(), e);
        }
    }

    @Override
    protected void engineSetParameter(AlgorithmParameterSpec parameters) throws InvalidAlgorithmParameterException {
        Kem.refuse(parameters);
    }

    @Override
    protected AlgorithmParameters engineGetParameters() {
        return null;
    }

    @Deprecated
    @Override
    protected void engineSetParameter(String name, Object value) {
        throw new InvalidParameterException("the algorithm takes no parameters");
    }

    @Deprecated
    @Override
    protected Object engineGetParameter(String name) {
        throw new InvalidParameterException("the algorithm takes no parameters");
    }
}
