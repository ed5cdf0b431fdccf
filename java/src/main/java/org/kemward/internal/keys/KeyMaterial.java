package org.kemward.internal.keys;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;

/**
 * A private key's encoding, and its expanded native form while that is among the latest made.
 *
 * <p>The collector cannot see native memory, so it would let dead keys pile up there. The ring bounds them.
 */
final class KeyMaterial {
    private static final AtomicReferenceArray<Handle> LATEST = new AtomicReferenceArray<>(1024);
    private static final AtomicInteger NEXT = new AtomicInteger();

    private final Algorithm algorithm;
    private final byte[] encoded;
    private Handle handle;

    KeyMaterial(Algorithm algorithm, byte[] encoded, Handle handle) {
        this.algorithm = algorithm;
        this.encoded = encoded;
        keep(handle);
    }

    private synchronized void keep(Handle made) {
        handle = made;
        Handle oldest = LATEST.getAndSet(Math.floorMod(NEXT.getAndIncrement(), LATEST.length()), made);
        if (oldest != null) {
            oldest.close();
        }
    }

    synchronized long hold(Call call) {
        if (isWiped()) {
            throw new IllegalStateException("the key has been destroyed");
        }
        if (!call.tryHold(handle)) {
            Handle loaded = call.make(Function.KEY_LOAD, Function.KEY_FREE,
                    call.text(algorithm.isHybrid() ? algorithm.name() : null), call.bytes(encoded), encoded.length);
            call.hold(loaded);
            keep(loaded);
        }
        return handle.address();
    }

    synchronized boolean isWiped() {
        return handle == null;
    }

    synchronized void wipe() {
        Arrays.fill(encoded, (byte) 0);
        handle.close();
        handle = null;
    }
}
