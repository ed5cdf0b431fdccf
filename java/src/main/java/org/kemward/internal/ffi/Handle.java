package org.kemward.internal.ffi;

import java.lang.ref.Cleaner;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** A native object. It is freed once it is closed and no call uses it, so no race can touch freed memory. */
public final class Handle {
    public static final Cleaner CLEANER = Cleaner.create();

    private final long address;
    private final Function free;
    private final AtomicInteger users = new AtomicInteger(1);
    private final AtomicBoolean isClosed = new AtomicBoolean();

    public Handle(long address, Function free) {
        this.address = address;
        this.free = free;
    }

    /** Closes this when {@code owner} is collected. */
    public Handle ownedBy(Object owner) {
        CLEANER.register(owner, this::close);
        return this;
    }

    /** Only for use while a {@link Call} holds this. */
    public long address() {
        return address;
    }

    boolean acquire() {
        return users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
    }

    void release() {
        if (users.decrementAndGet() == 0) {
            free.invoke(address);
        }
    }

    public void close() {
        if (!isClosed.getAndSet(true)) {
            release();
        }
    }
}
