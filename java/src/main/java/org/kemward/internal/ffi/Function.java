package org.kemward.internal.ffi;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodType;
import java.security.ProviderException;
import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.LongAdder;

/** The functions of kemward.h. Each parameter is a pointer or a size, so each is passed as a {@code long}. */
public enum Function {
    IS_FIPS, ALGORITHM,
    KEY_GENERATE, KEY_LOAD, KEY_GET, KEY_FREE, PUBLIC_KEY_LOAD, PUBLIC_KEY_ENCODE,
    ENCAPSULATE, DECAPSULATE, SIGN, VERIFY, HKDF_EXTRACT, HKDF_EXPAND,
    WRAP, WRAP_WITH_FILE, UNWRAP, UNWRAP_WITH_FILE,
    CONTEXT_NEW, CONTEXT_FREE, CREDENTIAL_NEW, CREDENTIAL_FREE,
    CONNECTION_NEW, CONNECTION_FREE, CONNECTION_SET, CONNECTION_GET, CONNECTION_ADD_CREDENTIAL,
    CONNECTION_CONNECT, CONNECTION_LISTEN, CONNECTION_RECEIVE, CONNECTION_ACCEPT, CONNECTION_REJECT,
    CONNECTION_SEND, CONNECTION_SEAL, CONNECTION_EXPORT, CONNECTION_UPDATE_KEYS, CONNECTION_CLOSE, CONNECTION_OUTPUT;

    private final LongAdder calls = new LongAdder();
    private volatile MethodHandle linked;

    /** How often each function has been called. */
    public static Map<String, Long> counts() {
        Map<String, Long> counts = new TreeMap<>();
        for (Function function : values()) {
            counts.put(function.symbol(), function.calls.sum());
        }
        return Collections.unmodifiableMap(counts);
    }

    private String symbol() {
        return "kemward_" + name().toLowerCase(Locale.ROOT);
    }

    MemorySegment find() {
        return Library.load().findOrThrow(symbol());
    }

    void count() {
        calls.increment();
    }

    /** Calls the function. One that returns nothing gives 0. */
    public int invoke(long... arguments) {
        MethodHandle handle = linked;
        if (handle == null) {
            handle = link(arguments.length);
            linked = handle;
        }
        count();
        try {
            return (int) handle.invokeExact(arguments);
        } catch (RuntimeException | Error e) {
            throw e;
        } catch (Throwable e) {
            throw new ProviderException(e);
        }
    }

    @SuppressWarnings("restricted")
    private MethodHandle link(int count) {
        MemoryLayout[] parameters = new MemoryLayout[count];
        Arrays.fill(parameters, ValueLayout.JAVA_LONG);
        FunctionDescriptor descriptor = name().endsWith("_FREE") ? FunctionDescriptor.ofVoid(parameters)
                : FunctionDescriptor.of(this == IS_FIPS ? ValueLayout.JAVA_BYTE : ValueLayout.JAVA_INT, parameters);
        return Linker.nativeLinker().downcallHandle(find(), descriptor)
                .asSpreader(long[].class, count).asType(MethodType.methodType(int.class, long[].class));
    }
}
