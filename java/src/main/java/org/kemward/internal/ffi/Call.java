package org.kemward.internal.ffi;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The native memory and handles that some calls use. Closing it wipes the one and lets go of the other. */
public final class Call implements AutoCloseable {
    private static final int MESSAGE_LENGTH = 1024;
    private static final int USUAL_VALUE_LENGTH = 2048;

    private final Arena arena = Arena.ofConfined();
    private final List<MemorySegment> segments = new ArrayList<>();
    private final List<Handle> held = new ArrayList<>(2);
    private final Output error = output(MESSAGE_LENGTH);

    /** A {@code KemwardOutput}, followed by the memory that it points to. */
    public record Output(MemorySegment memory) {
        private static final long HEADER = 3 * Long.BYTES;

        public long address() {
            return memory.address();
        }

        public int length() {
            return Math.toIntExact(memory.getAtIndex(JAVA_LONG, 2));
        }

        public byte[] bytes() {
            return memory.asSlice(HEADER, length()).toArray(JAVA_BYTE);
        }

        public String text() {
            return new String(bytes(), StandardCharsets.UTF_8);
        }
    }

    public MemorySegment allocate(long size) {
        MemorySegment segment = arena.allocate(size, Long.BYTES);
        segments.add(segment);
        return segment;
    }

    public long bytes(byte[] bytes) {
        MemorySegment segment = allocate(bytes.length);
        MemorySegment.copy(bytes, 0, segment, JAVA_BYTE, 0, bytes.length);
        return segment.address();
    }

    public long text(String text) {
        if (text != null && text.indexOf(0) >= 0) {
            throw new NativeException(NativeException.INVALID_ARGUMENT, "a name holds a zero character");
        }
        return text == null ? 0 : arena.allocateFrom(text).address();
    }

    public Output output(int capacity) {
        MemorySegment memory = allocate(Output.HEADER + capacity);
        memory.setAtIndex(JAVA_LONG, 0, memory.address() + Output.HEADER);
        memory.setAtIndex(JAVA_LONG, 1, capacity);
        return new Output(memory);
    }

    /** Keeps {@code handle} alive until this call is closed, unless it has been freed. */
    public boolean tryHold(Handle handle) {
        return handle.acquire() && held.add(handle);
    }

    public long hold(Handle handle) {
        if (!tryHold(handle)) {
            throw new IllegalStateException("the object has been closed");
        }
        return handle.address();
    }

    /** Calls a function whose last parameter, which is left out, takes an error message. */
    public void run(Function function, long... arguments) {
        int status = function.invoke(append(arguments, error.address()));
        if (status != 0) {
            throw new NativeException(status, error.text());
        }
    }

    /** As {@link #run}, where the parameter before that takes a result of unknown length. */
    public byte[] fetch(Function function, long... arguments) {
        Output value = output(USUAL_VALUE_LENGTH);
        try {
            run(function, append(arguments, value.address()));
        } catch (NativeException e) {
            if (e.status() != NativeException.TOO_SMALL) {
                throw e;
            }
            value = output(value.length());
            run(function, append(arguments, value.address()));
        }
        return value.bytes();
    }

    /** As {@link #run}, where the parameter before that takes a new handle. */
    public Handle make(Function function, Function free, long... arguments) {
        MemorySegment made = allocate(Long.BYTES);
        run(function, append(arguments, made.address()));
        return new Handle(made.get(JAVA_LONG, 0), free);
    }

    private static long[] append(long[] arguments, long last) {
        long[] all = Arrays.copyOf(arguments, arguments.length + 1);
        all[arguments.length] = last;
        return all;
    }

    @Override
    public void close() {
        segments.forEach(segment -> segment.fill((byte) 0));
        arena.close();
        held.forEach(Handle::release);
    }
}
