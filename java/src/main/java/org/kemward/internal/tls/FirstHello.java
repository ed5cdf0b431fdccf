package org.kemward.internal.tls;

import java.io.ByteArrayOutputStream;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import org.kemward.internal.tls.SwitchSettings.Choice;

/** Reads a ClientHello, in however many records it comes, only to learn whether it offers TLS 1.3. */
final class FirstHello {
    private static final int RECORD_HEADER = 5;
    private static final int MESSAGE_HEADER = 4;
    private static final int HANDSHAKE = 22;
    private static final int CLIENT_HELLO = 1;
    private static final int SUPPORTED_VERSIONS = 43;
    private static final int TLS_13 = 0x0304;
    /** Twice what the JDK takes. It bounds what a peer can make us hold. */
    private static final int LONGEST = 65_536;

    private final ByteArrayOutputStream message = new ByteArrayOutputStream();
    private int wholeLength = MESSAGE_HEADER;

    /** {@code BY_HELLO} asks for the next record. What is malformed goes to Kemward's engine, which says why. */
    Choice add(ByteBuffer record) {
        if (record.get(0) != HANDSHAKE || record.remaining() == RECORD_HEADER) {
            return Choice.KEMWARD;
        }
        byte[] fragment = new byte[record.remaining() - RECORD_HEADER];
        record.get(RECORD_HEADER, fragment);
        message.writeBytes(fragment);
        if (message.size() < wholeLength) {
            return Choice.BY_HELLO;
        }
        ByteBuffer hello = ByteBuffer.wrap(message.toByteArray());
        int header = hello.getInt();
        wholeLength = MESSAGE_HEADER + (header & 0xff_ffff);
        if (header >>> 24 != CLIENT_HELLO || wholeLength > LONGEST) {
            return Choice.KEMWARD;
        }
        if (message.size() < wholeLength) {
            return Choice.BY_HELLO;
        }
        try {
            return offersTls13(hello.limit(wholeLength)) ? Choice.KEMWARD : Choice.JDK;
        } catch (BufferUnderflowException malformed) {
            return Choice.KEMWARD;
        }
    }

    /** RFC 8446, section 4.1.2. */
    private static boolean offersTls13(ByteBuffer hello) {
        take(hello, 2 + 32);
        take(hello, hello.get() & 0xff);
        take(hello, hello.getChar());
        take(hello, hello.get() & 0xff);
        ByteBuffer extensions = take(hello, hello.hasRemaining() ? hello.getChar() : 0);
        while (extensions.hasRemaining()) {
            int type = extensions.getChar();
            ByteBuffer body = take(extensions, extensions.getChar());
            if (type == SUPPORTED_VERSIONS
                    && take(body, body.get() & 0xff).asCharBuffer().chars().anyMatch(version -> version == TLS_13)) {
                return true;
            }
        }
        return false;
    }

    private static ByteBuffer take(ByteBuffer from, int length) {
        if (length > from.remaining()) {
            throw new BufferUnderflowException();
        }
        ByteBuffer part = from.slice(from.position(), length);
        from.position(from.position() + length);
        return part;
    }
}
