package org.kemward.internal.ffi;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.security.ProviderException;

/**
 * The calls for one record of an established connection. They work on the application's own buffers, even on the heap.
 * The collector waits for them, so they must be brief. Each returns whether it worked, and gives no message.
 */
public final class RecordCalls {
    private static final MethodHandle SEAL = link(Function.CONNECTION_SEAL,
            JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG);
    private static final MethodHandle RECEIVE = link(Function.CONNECTION_RECEIVE,
            JAVA_LONG, ADDRESS, JAVA_LONG, ADDRESS, JAVA_LONG);

    private RecordCalls() {}

    @SuppressWarnings("restricted")
    private static MethodHandle link(Function function, MemoryLayout... parameters) {
        return Linker.nativeLinker().downcallHandle(function.find(), FunctionDescriptor.of(JAVA_INT, parameters),
                Linker.Option.critical(true));
    }

    public static boolean seal(Handle connection, MemorySegment data, MemorySegment wire, MemorySegment wireLength) {
        enter(Function.CONNECTION_SEAL, connection);
        try {
            return 0 == (int) SEAL.invokeExact(connection.address(), data, data.byteSize(), wire, wire.byteSize(),
                    wireLength, 0L);
        } catch (Throwable e) {
            throw new ProviderException(e);
        } finally {
            connection.release();
        }
    }

    public static boolean receive(Handle connection, MemorySegment input, MemorySegment received) {
        enter(Function.CONNECTION_RECEIVE, connection);
        try {
            return 0 == (int) RECEIVE.invokeExact(connection.address(), input, input.byteSize(), received, 0L);
        } catch (Throwable e) {
            throw new ProviderException(e);
        } finally {
            connection.release();
        }
    }

    private static void enter(Function function, Handle connection) {
        if (!connection.acquire()) {
            throw new IllegalStateException("the object has been closed");
        }
        function.count();
    }
}
