package org.kemward.internal.ffi;

import java.security.ProviderException;

/** A status other than success. Callers turn it into the exception that their API specifies. */
public final class NativeException extends ProviderException {
    public static final int INVALID_ARGUMENT = 1;
    public static final int INVALID_KEY = 3;
    public static final int BAD_SIGNATURE = 5;
    static final int TOO_SMALL = 6;

    private static final long serialVersionUID = 1L;

    private final int status;

    NativeException(int status, String message) {
        super(message);
        this.status = status;
    }

    public int status() {
        return status;
    }
}
