package org.kemward.internal.keys;

import java.security.InvalidKeyException;
import java.security.Key;
import java.security.KeyFactorySpi;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.spec.AlgorithmParameterSpec;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.KeySpec;
import java.security.spec.PKCS8EncodedKeySpec;
import java.security.spec.X509EncodedKeySpec;
import java.security.spec.XECPrivateKeySpec;
import java.security.spec.XECPublicKeySpec;
import java.util.Arrays;

/** Turns key specifications into keys, and back. */
public final class Factory extends KeyFactorySpi {
    private final Keys keys;

    public Factory(Keys keys) {
        this.keys = keys;
    }

    private Algorithm curve(AlgorithmParameterSpec parameters) throws InvalidKeySpecException {
        return keys.find(parameters).filter(found -> found.use() == Algorithm.Use.AGREEMENT).orElseThrow(
                () -> new InvalidKeySpecException("the parameters name no curve among " + keys.algorithms()));
    }

    @Override
    protected PublicKey engineGeneratePublic(KeySpec spec) throws InvalidKeySpecException {
        try {
            if (spec instanceof XECPublicKeySpec point) {
                Algorithm curve = curve(point.getParams());
                return keys.loadPublic(curve, Xdh.encode(curve, point.getU()));
            }
            if (spec instanceof X509EncodedKeySpec encoded) {
                return keys.decodePublic(encoded.getEncoded());
            }
        } catch (InvalidKeyException e) {
            throw new InvalidKeySpecException(e.getMessage(), e);
        }
        throw new InvalidKeySpecException("an X509EncodedKeySpec is needed");
    }

    @Override
    protected PrivateKey engineGeneratePrivate(KeySpec spec) throws InvalidKeySpecException {
        byte[] secret = switch (spec) {
            case XECPrivateKeySpec scalar -> scalar.getScalar();
            case PKCS8EncodedKeySpec encoded -> encoded.getEncoded();
            case null, default -> throw new InvalidKeySpecException("a PKCS8EncodedKeySpec is needed");
        };
        try {
            return spec instanceof XECPrivateKeySpec scalar ? keys.loadPrivate(curve(scalar.getParams()), secret)
                    : keys.decodePrivate(secret);
        } catch (InvalidKeyException e) {
            throw new InvalidKeySpecException(e.getMessage(), e);
        } finally {
            Arrays.fill(secret, (byte) 0);
        }
    }

    @Override
    protected <T extends KeySpec> T engineGetKeySpec(Key key, Class<T> kind) throws InvalidKeySpecException {
        KeySpec spec;
        try {
            spec = switch (engineTranslateKey(key)) {
                case Xdh.Public point when kind == XECPublicKeySpec.class ->
                        new XECPublicKeySpec(point.getParams(), point.getU());
                case Xdh.Private scalar when kind == XECPrivateKeySpec.class ->
                        new XECPrivateKeySpec(scalar.getParams(), scalar.getScalar().orElseThrow());
                case PublicKey own -> new X509EncodedKeySpec(own.getEncoded());
                case Key own -> new PKCS8EncodedKeySpec(own.getEncoded());
            };
        } catch (InvalidKeyException e) {
            throw new InvalidKeySpecException(e.getMessage(), e);
        }
        if (!kind.isInstance(spec)) {
            throw new InvalidKeySpecException("this key has no " + kind.getName());
        }
        return kind.cast(spec);
    }

    @Override
    protected Key engineTranslateKey(Key key) throws InvalidKeyException {
        return key instanceof PrivateKey ? keys.translatePrivate(key) : keys.translatePublic(key);
    }
}
