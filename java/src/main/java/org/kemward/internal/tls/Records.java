package org.kemward.internal.tls;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.FINISHED;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_TASK;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_WRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NOT_HANDSHAKING;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLHandshakeException;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;
import org.kemward.internal.tls.NativeConnection.Event;
import org.kemward.internal.tls.NativeConnection.Received;

/** The state machine behind {@code wrap} and {@code unwrap}. Its engine holds a lock around every use but a task. */
final class Records {
    static final String NO_EXPORT = "keying material can be exported only from the handshake's end until the close";

    private static final int HEADER = 5;
    /** The header, the content type and the tag. */
    static final int OVERHEAD = HEADER + 1 + 16;
    /** Room for the KeyUpdate that may go before data. */
    private static final int SLACK = 64;
    private static final int USUAL_FLIGHT = 4096;

    private final Engine engine;
    private final Context context;
    private NativeConnection connection;
    private ByteBuffer pending = ByteBuffer.allocate(0);
    private boolean hasReportedFinish;
    private boolean isOutboundClosed;
    /** A step runs the application's callbacks, which may close the connection under it. */
    private boolean isInStep;
    /** What the handshake waits for a task to answer. */
    private Event question;
    private boolean isTaskTaken;
    /** The connection is lent to a task, and nothing else may touch it. */
    private boolean isInTask;
    /** For the next {@code wrap} or {@code unwrap} to throw. */
    private SSLException taskFailure;
    Handshake handshake;
    boolean isEstablished;
    boolean isInboundDone;

    Records(Engine engine, Context context) {
        this.engine = engine;
        this.context = context;
    }

    private interface Step {
        void run() throws SSLException;
    }

    /** Collects what {@code step} has for the peer. If it fails, that is the alert, and the connection is over. */
    private void attempt(int expectedOutput, Step step) throws SSLException {
        boolean hasWorked = false;
        isInStep = true;
        try {
            step.run();
            hasWorked = true;
        } catch (NativeException e) {
            throw isEstablished ? new SSLException(e.getMessage(), e) : new SSLHandshakeException(e.getMessage(), e);
        } finally {
            isInStep = false;
            settle(expectedOutput, hasWorked);
        }
    }

    private void settle(int expectedOutput, boolean hasWorked) {
        if (expectedOutput > 0 || !hasWorked) {
            pending = connection.output(pending, Math.max(expectedOutput, SLACK));
        }
        if (!hasWorked) {
            handshake.abandon();
            isInboundDone = true;
            isOutboundClosed = true;
        }
        freeIfClosed();
    }

    /** Null if there is none, or it has been handed out. */
    Runnable takeTask() {
        if (question == null || isTaskTaken) {
            return null;
        }
        isTaskTaken = true;
        return this::runTask;
    }

    /** The work runs outside the lock, so an event loop that asks for the status or closes does not wait for it. */
    private void runTask() {
        Event asked;
        synchronized (engine) {
            if (question == null || isInTask) {
                return;
            }
            asked = question;
            isInTask = true;
        }
        boolean completes = false;
        SSLException failure = null;
        try {
            completes = handshake.proceed(asked);
        } catch (SSLException e) {
            failure = e;
        } catch (RuntimeException | Error e) {
            failure = new SSLHandshakeException(e.getMessage(), e);
        }
        synchronized (engine) {
            question = null;
            isTaskTaken = false;
            isInTask = false;
            if (isOpen()) {
                isEstablished = completes;
                taskFailure = failure;
                settle(USUAL_FLIGHT, failure == null);
            }
            freeIfClosed();
        }
    }

    private void throwTaskFailure() throws SSLException {
        SSLException failure = taskFailure;
        if (failure != null) {
            taskFailure = null;
            throw failure;
        }
    }

    private void freeIfClosed() {
        if (connection != null && !isInStep && !isInTask && isInboundDone && isOutboundClosed) {
            connection.free();
        }
    }

    private boolean isOpen() {
        return !isInboundDone && !isOutboundClosed;
    }

    /** Starts the handshake. After it, there is no second one, and the keys are updated. */
    void begin() throws SSLException {
        if (isOutboundClosed) {
            throw new SSLException("the connection is closed");
        }
        if (hasReportedFinish) {
            attempt(SLACK, () -> connection.command(Function.CONNECTION_UPDATE_KEYS));
        }
        startOnce();
    }

    private void startOnce() throws SSLException {
        if (connection == null && isOpen()) {
            Context current = context.current();
            connection = new NativeConnection(current);
            handshake = new Handshake(engine, current, connection);
            attempt(USUAL_FLIGHT, handshake::start);
        }
    }

    HandshakeStatus status() {
        if (question != null) {
            return NEED_TASK;
        }
        // Only a call's result can say that a task failed, or finished the handshake.
        if (pending.hasRemaining() || taskFailure != null || isEstablished && !hasReportedFinish) {
            return NEED_WRAP;
        }
        return connection != null && !isEstablished && isOpen() ? NEED_UNWRAP : NOT_HANDSHAKING;
    }

    private SSLEngineResult result(Status status, int consumed, int produced) {
        boolean finishes = isEstablished && !hasReportedFinish && !pending.hasRemaining();
        hasReportedFinish |= finishes;
        return new SSLEngineResult(status, finishes ? FINISHED : status(), consumed, produced);
    }

    private static long remaining(List<ByteBuffer> buffers) {
        long sum = 0;
        for (ByteBuffer buffer : buffers) {
            sum += buffer.remaining();
        }
        return sum;
    }

    private static int recordLength(ByteBuffer buffer, int at) {
        return HEADER + ((buffer.get(at + 3) & 0xff) << 8 | buffer.get(at + 4) & 0xff);
    }

    /** How many bytes {@code source} must hold for the next {@code unwrap}, as far as those that it has can tell. */
    static int lengthToRead(ByteBuffer source) {
        if (source.remaining() < HEADER) {
            return HEADER;
        }
        int stated = recordLength(source, source.position());
        int type = source.get(source.position());
        // What cannot be a record goes to the engine at once, which says what is wrong with it.
        return type < 20 || type > 23 || stated > Session.RECORD_LENGTH ? HEADER : stated;
    }

    SSLEngineResult wrap(List<ByteBuffer> sources, ByteBuffer target) throws SSLException {
        throwTaskFailure();
        startOnce();
        if (question != null) {
            return result(Status.OK, 0, 0);
        }
        int limit = handshake == null ? Integer.MAX_VALUE : handshake.packetLimit;
        int room = Math.min(target.remaining(), limit);
        int start = target.position();
        boolean sendsData = hasReportedFinish && !isOutboundClosed && !pending.hasRemaining();
        int length = sendsData ? (int) Math.min(remaining(sources), Math.min(Session.DATA_LENGTH, limit - OVERHEAD)) : 0;
        if (length > 0) {
            if (room < Math.min(length + OVERHEAD + SLACK, limit)) {
                return result(Status.BUFFER_OVERFLOW, 0, 0);
            }
            attempt(0, () -> send(sources, length, target, room));
        }
        if (pending.hasRemaining() && !takeRecords(target, room)) {
            return result(Status.BUFFER_OVERFLOW, 0, 0);
        }
        return result(isOutboundDone() ? Status.CLOSED : Status.OK, length, target.position() - start);
    }

    /** Moves the whole records that fit in {@code room}, and returns whether there was one. */
    private boolean takeRecords(ByteBuffer target, int room) {
        int end = pending.position();
        while (end < pending.limit() && end + recordLength(pending, end) - pending.position() <= room) {
            end += recordLength(pending, end);
        }
        int length = end - pending.position();
        target.put(pending.array(), pending.position(), length);
        pending = end == pending.limit() ? ByteBuffer.allocate(0) : pending.position(end);
        return length > 0;
    }

    private void send(List<ByteBuffer> sources, int length, ByteBuffer target, int room) {
        ByteBuffer first = sources.getFirst();
        if (first.remaining() < length) {
            ByteBuffer gathered = ByteBuffer.allocate(length);
            try {
                sources.forEach(source -> move(source, gathered));
                send(List.of(gathered.flip()), length, target, room);
            } finally {
                Arrays.fill(gathered.array(), (byte) 0);
            }
            return;
        }
        int produced = connection.seal(take(first, length), MemorySegment.ofBuffer(target).asSlice(0, room));
        target.position(target.position() + produced);
        if (produced == 0) {
            pending = connection.output(pending, length + OVERHEAD + SLACK);
        }
    }

    private static MemorySegment take(ByteBuffer buffer, int length) {
        MemorySegment taken = MemorySegment.ofBuffer(buffer).asSlice(0, length);
        buffer.position(buffer.position() + length);
        return taken;
    }

    private static void move(ByteBuffer from, ByteBuffer to) {
        int length = Math.min(from.remaining(), to.remaining());
        to.put(from.slice(from.position(), length));
        from.position(from.position() + length);
    }

    SSLEngineResult unwrap(ByteBuffer source, List<ByteBuffer> targets) throws SSLException {
        throwTaskFailure();
        startOnce();
        if (isInboundDone) {
            return result(Status.CLOSED, 0, 0);
        }
        if (!hasReportedFinish && status() != NEED_UNWRAP) {
            return result(Status.OK, 0, 0);
        }
        int length = lengthToRead(source);
        if (source.remaining() < length) {
            return result(Status.BUFFER_UNDERFLOW, 0, 0);
        }
        long room = remaining(targets);
        if (isEstablished && room < Math.min(length - OVERHEAD, Session.DATA_LENGTH)) {
            return result(Status.BUFFER_OVERFLOW, 0, 0);
        }
        if (isEstablished) {
            attempt(0, () -> open(take(source, length), targets));
        } else {
            attempt(USUAL_FLIGHT, () -> receiveHandshake(take(source, length)));
        }
        return result(isInboundDone ? Status.CLOSED : Status.OK, length, (int) (room - remaining(targets)));
    }

    private void receiveHandshake(MemorySegment record) throws SSLException {
        Event event = handshake.receive(record);
        if (event == Event.ESTABLISHED) {
            isEstablished = true;
        } else if (event != Event.NEED_INPUT && engine.socket == null) {
            question = event;
        } else if (event != Event.NEED_INPUT) {
            isEstablished = handshake.proceed(event);
        }
    }

    /** Decrypts in place, as {@code unwrap} may. That has nothing for the peer, unless it fails. */
    private void open(MemorySegment record, List<ByteBuffer> targets) throws SSLException {
        Received received = connection.open(
                record.isReadOnly() ? MemorySegment.ofArray(new byte[(int) record.byteSize()]).copyFrom(record) : record);
        if (received.event() == Event.DATA) {
            ByteBuffer data = received.data().asByteBuffer();
            for (ByteBuffer target : targets) {
                move(data, target);
            }
        } else if (received.event() == Event.CLOSED) {
            isInboundDone = true;
        } else {
            handshake.checkEnd(received);
        }
    }

    byte[] export(byte[] label, byte[] exportContext, int length) {
        if (!isEstablished || isInboundDone && isOutboundClosed) {
            throw new IllegalStateException(NO_EXPORT);
        }
        return connection.export(label, exportContext, length);
    }

    void closeOutbound() {
        question = null;
        if (connection != null && !isOutboundClosed && !isInTask) {
            connection.command(Function.CONNECTION_CLOSE);
            pending = connection.output(pending, SLACK);
        }
        isOutboundClosed = true;
        isInboundDone |= !isEstablished;
        freeIfClosed();
    }

    boolean isOutboundDone() {
        return isOutboundClosed && !pending.hasRemaining() && taskFailure == null;
    }

    /** Returns whether the peer's data may have been cut short. */
    boolean closeInbound() {
        boolean isEarly = connection != null && !isInboundDone;
        isInboundDone = true;
        if (!isEstablished) {
            closeOutbound();
        }
        freeIfClosed();
        return isEarly;
    }
}
