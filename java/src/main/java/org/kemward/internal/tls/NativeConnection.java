package org.kemward.internal.tls;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;
import org.kemward.internal.ffi.RecordCalls;

/** A {@code KemwardConnection}. It is used under its engine's lock, or by the one task that it is lent to. */
final class NativeConnection {
    /** In the order of {@code KemwardEvent}. */
    enum Event { NEED_INPUT, DATA, ESTABLISHED, CLOSED, OFFER, CHAIN, EARLY_DATA, KEY }

    record Received(Event event, MemorySegment data, MemorySegment rest) {}

    private static final Event[] EVENTS = Event.values();

    private final Handle handle;
    /** Takes a {@code KemwardReceived}, or a length. */
    private final MemorySegment result = MemorySegment.ofArray(new long[4]);

    NativeConnection(Context context) {
        try (Call call = new Call()) {
            handle = call.make(Function.CONNECTION_NEW, Function.CONNECTION_FREE, call.hold(context.handle));
        } finally {
            Reference.reachabilityFence(context);
        }
        handle.ownedBy(this);
    }

    private long address(Call call) {
        try {
            return call.hold(handle);
        } finally {
            Reference.reachabilityFence(this);
        }
    }

    void command(Function function) {
        try (Call call = new Call()) {
            call.run(function, address(call));
        }
    }

    void set(String option, String value) {
        set(option, value.getBytes(StandardCharsets.UTF_8));
    }

    void set(String option, byte[] value) {
        try (Call call = new Call()) {
            call.run(Function.CONNECTION_SET, address(call), call.text(option), call.bytes(value), value.length);
        }
    }

    byte[] get(String what) {
        try (Call call = new Call()) {
            return call.fetch(Function.CONNECTION_GET, address(call), call.text(what));
        }
    }

    String text(String what) {
        return new String(get(what), StandardCharsets.UTF_8);
    }

    void present(Identities.Identity identity) {
        try (Call call = new Call()) {
            call.run(Function.CONNECTION_ADD_CREDENTIAL, address(call), call.hold(identity.credential()));
        } finally {
            Reference.reachabilityFence(identity);
        }
    }

    Received receive(Call call, MemorySegment input) {
        MemorySegment found = call.allocate(4 * Long.BYTES);
        call.run(Function.CONNECTION_RECEIVE, address(call), input.address(), input.byteSize(), found.address());
        return received(found, input);
    }

    private static Received received(MemorySegment found, MemorySegment input) {
        return new Received(EVENTS[found.get(JAVA_INT, 3 * Long.BYTES)],
                input.asSlice(found.getAtIndex(JAVA_LONG, 1), found.getAtIndex(JAVA_LONG, 2)),
                input.asSlice(found.getAtIndex(JAVA_LONG, 0)));
    }

    /** As {@link #receive}, after the handshake, for any memory. */
    Received open(MemorySegment input) {
        if (!RecordCalls.receive(handle, input, result)) {
            throw failure();
        }
        Reference.reachabilityFence(this);
        return received(result, input);
    }

    /** Encrypts {@code data} and returns how much of {@code wire} that took, or 0 if it waits in the output instead. */
    int seal(MemorySegment data, MemorySegment wire) {
        if (!RecordCalls.seal(handle, data, wire, result)) {
            throw failure();
        }
        Reference.reachabilityFence(this);
        return (int) result.get(JAVA_LONG, 0);
    }

    /** A connection that has failed gives the same error to each later call. */
    private NativeException failure() {
        try (Call call = new Call()) {
            call.run(Function.CONNECTION_SEND, address(call), 0, 0);
        } catch (NativeException repeated) {
            return repeated;
        }
        throw new IllegalStateException("the connection refused a record, and has not failed");
    }

    byte[] export(byte[] label, byte[] context, int length) {
        try (Call call = new Call()) {
            MemorySegment secret = call.allocate(length);
            call.run(Function.CONNECTION_EXPORT, address(call), call.bytes(label), label.length, call.bytes(context),
                    context.length, secret.address(), length);
            return secret.toArray(JAVA_BYTE);
        }
    }

    /** {@code earlier}, followed by all that waits to be sent, of which there are about {@code expected} bytes. */
    ByteBuffer output(ByteBuffer earlier, int expected) {
        try (Call call = new Call()) {
            Call.Output part = call.output(expected);
            call.run(Function.CONNECTION_OUTPUT, address(call), part.address());
            if (part.length() < expected && !earlier.hasRemaining()) {
                return ByteBuffer.wrap(part.bytes());
            }
            ByteArrayOutputStream all = new ByteArrayOutputStream();
            all.write(earlier.array(), earlier.position(), earlier.remaining());
            while (part.length() > 0) {
                all.writeBytes(part.bytes());
                call.run(Function.CONNECTION_OUTPUT, address(call), part.address());
            }
            return ByteBuffer.wrap(all.toByteArray());
        }
    }

    void free() {
        handle.close();
    }
}
