package org.kemward;

import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.InvalidKeyException;
import java.security.PrivateKey;
import java.security.PublicKey;
import javax.crypto.DecapsulateException;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Library;
import org.kemward.internal.ffi.NativeException;
import org.kemward.internal.keys.Keys;

/**
 * HKEM/v1 envelopes: a 32-byte key, wrapped under X25519 and ML-KEM-768 together, as by {@code kemward wrap}.
 *
 * <p>A key that does not fit throws {@link InvalidKeyException}. An envelope that is damaged, or is for other keys,
 * throws {@link DecapsulateException}.
 */
public final class Hkem {
    private Hkem() {}

    /** Wraps {@code key} into 1,193 bytes. An envelope binds no context and says nothing of who made it. */
    public static byte[] wrap(PublicKey x25519, PublicKey mlKem768, byte[] key) throws GeneralSecurityException {
        return perform(call -> {
            byte[] classical = Keys.of("X25519").translatePublic(x25519).raw();
            byte[] postQuantum = Keys.of("ML-KEM-768").translatePublic(mlKem768).raw();
            return call.fetch(Function.WRAP, call.bytes(classical), classical.length, call.bytes(postQuantum),
                    postQuantum.length, call.bytes(key), key.length);
        });
    }

    /** Wraps {@code key} for the HKEM key in a file. */
    public static byte[] wrap(Path recipient, byte[] key) throws GeneralSecurityException {
        return perform(call ->
                call.fetch(Function.WRAP_WITH_FILE, call.text(recipient.toString()), call.bytes(key), key.length));
    }

    /** Opens an envelope. */
    public static byte[] unwrap(PrivateKey x25519, PrivateKey mlKem768, byte[] envelope)
            throws GeneralSecurityException {
        return perform(call -> call.fetch(Function.UNWRAP, Keys.of("X25519").translatePrivate(x25519).address(call),
                Keys.of("ML-KEM-768").translatePrivate(mlKem768).address(call), call.bytes(envelope), envelope.length));
    }

    /** Opens an envelope with the HKEM key in a file that has no passphrase. */
    public static byte[] unwrap(Path identity, byte[] envelope) throws GeneralSecurityException {
        return perform(call -> call.fetch(Function.UNWRAP_WITH_FILE, call.text(identity.toString()),
                call.bytes(envelope), envelope.length));
    }

    private interface Operation {
        byte[] perform(Call call) throws InvalidKeyException;
    }

    private static byte[] perform(Operation operation) throws GeneralSecurityException {
        Library.load();
        try (Call call = new Call()) {
            return operation.perform(call);
        } catch (NativeException e) {
            boolean isAboutKey =
                    e.status() == NativeException.INVALID_KEY || e.status() == NativeException.INVALID_ARGUMENT;
            throw isAboutKey ? new InvalidKeyException(e.getMessage(), e) : new DecapsulateException(e.getMessage(), e);
        }
    }
}
