package org.kemward.internal.tls;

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

/** A {@code KemwardConnection}. Its engine holds a lock around every use. */
final class NativeConnection {
    /** In the order of {@code KemwardEvent}. */
    enum Event { NEED_INPUT, DATA, ESTABLISHED, CLOSED, OFFER, CHAIN }

    record Received(Event event, MemorySegment data, MemorySegment rest) {}

    private final Handle handle;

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
        return new Received(Event.values()[found.get(JAVA_INT, 3 * Long.BYTES)],
                input.asSlice(found.getAtIndex(JAVA_LONG, 1), found.getAtIndex(JAVA_LONG, 2)),
                input.asSlice(found.getAtIndex(JAVA_LONG, 0)));
    }

    void send(Call call, MemorySegment data) {
        call.run(Function.CONNECTION_SEND, address(call), data.address(), data.byteSize());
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
