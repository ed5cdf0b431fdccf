package org.kemward.internal.keys;

import java.io.InvalidObjectException;
import java.io.ObjectStreamException;
import java.io.Serial;
import java.io.Serializable;
import java.security.InvalidKeyException;
import java.util.Arrays;

/** A key in Java serialization. This is a stored format: the class's name and its components must not change. */
record SerializedKey(String algorithm, boolean isPrivate, byte[] encoded) implements Serializable {
    private static final long serialVersionUID = 1L;

    @Serial
    private Object readResolve() throws ObjectStreamException {
        if (encoded == null) {
            throw new InvalidObjectException("the key has no encoding");
        }
        try {
            Keys keys = Keys.of(algorithm);
            return isPrivate ? keys.decodePrivate(encoded) : keys.decodePublic(encoded);
        } catch (InvalidKeyException e) {
            throw new InvalidObjectException(e.getMessage(), e);
        } finally {
            Arrays.fill(encoded, (byte) 0);
        }
    }
}
