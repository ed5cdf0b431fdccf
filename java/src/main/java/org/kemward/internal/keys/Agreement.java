package org.kemward.internal.keys;

import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.NoSuchAlgorithmException;
import java.security.SecureRandom;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import java.util.List;
import javax.crypto.KeyAgreementSpi;
import javax.crypto.SecretKey;
import javax.crypto.ShortBufferException;
import org.kemward.internal.ffi.NativeException;

/** X25519 and X448. */
public final class Agreement extends KeyAgreementSpi {
    private final Keys keys;
    private NativePrivateKey own;
    private byte[] secret;

    public Agreement(Keys keys) {
        this.keys = keys;
    }

    @Override
    protected void engineInit(Key key, SecureRandom random) throws InvalidKeyException {
        own = keys.translatePrivate(key);
        if (secret != null) {
            Arrays.fill(engineGenerateSecret(), (byte) 0);
        }
    }

    @Override
    protected void engineInit(Key key, AlgorithmParameterSpec parameters, SecureRandom random)
            throws InvalidKeyException, InvalidAlgorithmParameterException {
        engineInit(key, random);
        if (parameters != null && keys.find(parameters).orElse(null) != own.algorithm) {
            throw new InvalidAlgorithmParameterException("the parameters do not name " + own.algorithm);
        }
    }

    @Override
    protected Key engineDoPhase(Key key, boolean isLast) throws InvalidKeyException {
        if (own == null || secret != null || !isLast) {
            throw new IllegalStateException("the agreement takes init, then one last phase, then generateSecret");
        }
        try {
            secret = Secrets.decapsulate(own, new Keys(List.of(own.algorithm)).translatePublic(key).raw);
        } catch (NativeException e) {
            throw new InvalidKeyException("the peer's point has small order", e);
        }
        return null;
    }

    @Override
    protected byte[] engineGenerateSecret() {
        if (secret == null) {
            throw new IllegalStateException("doPhase has not been called");
        }
        byte[] taken = secret;
        secret = null;
        return taken;
    }

    @Override
    protected int engineGenerateSecret(byte[] output, int offset) throws ShortBufferException {
        if (secret != null && secret.length > output.length - offset) {
            throw new ShortBufferException("the secret has " + secret.length + " bytes");
        }
        byte[] taken = engineGenerateSecret();
        try {
            System.arraycopy(taken, 0, output, offset, taken.length);
        } finally {
            Arrays.fill(taken, (byte) 0);
        }
        return taken.length;
    }

    @Override
    protected SecretKey engineGenerateSecret(String algorithm) throws NoSuchAlgorithmException {
        if (!"Generic".equalsIgnoreCase(algorithm) && !"TlsPremasterSecret".equalsIgnoreCase(algorithm)) {
            throw new NoSuchAlgorithmException("the secret is no " + algorithm + " key: ask for Generic and use a KDF");
        }
        byte[] taken = engineGenerateSecret();
        return Secrets.toKey(taken, 0, taken.length, algorithm);
    }
}
