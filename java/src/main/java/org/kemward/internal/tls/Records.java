package org.kemward.internal.tls;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.FINISHED;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_WRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NOT_HANDSHAKING;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLHandshakeException;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;

/** The state machine behind {@code wrap} and {@code unwrap}. Its engine holds a lock around every use. */
final class Records {
    private static final int HEADER = 5;
    /** The header, the content type and the tag. */
    private static final int OVERHEAD = HEADER + 1 + 16;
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
            pending = connection.output(pending, expectedOutput);
            if (!hasWorked) {
                handshake.abandon();
                isInboundDone = true;
                isOutboundClosed = true;
            }
            freeIfClosed();
        }
    }

    private void freeIfClosed() {
        if (connection != null && !isInStep && isInboundDone && isOutboundClosed) {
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
            connection = new NativeConnection(context);
            handshake = new Handshake(engine, context, connection);
            attempt(USUAL_FLIGHT, handshake::start);
        }
    }

    HandshakeStatus status() {
        if (pending.hasRemaining()) {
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
        return buffers.stream().mapToLong(ByteBuffer::remaining).sum();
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
        startOnce();
        boolean sendsData = hasReportedFinish && !isOutboundClosed && !pending.hasRemaining();
        int length = sendsData ? (int) Math.min(remaining(sources), Session.DATA_LENGTH) : 0;
        if (length > 0) {
            if (target.remaining() < length + OVERHEAD + SLACK) {
                return result(Status.BUFFER_OVERFLOW, 0, 0);
            }
            attempt(length + OVERHEAD + SLACK, () -> send(sources, length));
        }
        int end = pending.position();
        while (end < pending.limit() && end + recordLength(pending, end) - pending.position() <= target.remaining()) {
            end += recordLength(pending, end);
        }
        int produced = end - pending.position();
        if (produced == 0 && pending.hasRemaining()) {
            return result(Status.BUFFER_OVERFLOW, 0, 0);
        }
        target.put(pending.array(), pending.position(), produced);
        pending = end == pending.limit() ? ByteBuffer.allocate(0) : pending.position(end);
        return result(isOutboundDone() ? Status.CLOSED : Status.OK, length, produced);
    }

    private void send(List<ByteBuffer> sources, int length) {
        try (Call call = new Call()) {
            MemorySegment data = call.allocate(length);
            ByteBuffer gathered = data.asByteBuffer();
            sources.forEach(source -> move(source, gathered));
            connection.send(call, data);
        }
    }

    private static void move(ByteBuffer from, ByteBuffer to) {
        int length = Math.min(from.remaining(), to.remaining());
        to.put(from.slice(from.position(), length));
        from.position(from.position() + length);
    }

    SSLEngineResult unwrap(ByteBuffer source, List<ByteBuffer> targets) throws SSLException {
        startOnce();
        if (isInboundDone) {
            return result(Status.CLOSED, 0, 0);
        }
        if (!hasReportedFinish && pending.hasRemaining()) {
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
        attempt(isEstablished ? SLACK : USUAL_FLIGHT, () -> receive(source, length, targets));
        return result(isInboundDone ? Status.CLOSED : Status.OK, length, (int) (room - remaining(targets)));
    }

    private void receive(ByteBuffer source, int length, List<ByteBuffer> targets) throws SSLException {
        try (Call call = new Call()) {
            MemorySegment input = call.allocate(length);
            move(source, input.asByteBuffer());
            while (true) {
                NativeConnection.Received received = connection.receive(call, input);
                input = received.rest();
                switch (received.event()) {
                    case OFFER, CHAIN -> handshake.answer(received.event());
                    case ESTABLISHED -> {
                        handshake.complete();
                        isEstablished = true;
                    }
                    case DATA -> {
                        ByteBuffer data = received.data().asByteBuffer();
                        targets.forEach(target -> move(data, target));
                        return;
                    }
                    case CLOSED -> {
                        isInboundDone = true;
                        return;
                    }
                    case NEED_INPUT -> {
                        if (input.byteSize() > 0) {
                            throw new SSLException("the peer sent something other than a TLS record");
                        }
                        if (isEstablished && engine.settings.isClient) {
                            handshake.collectTickets();
                        }
                        return;
                    }
                }
            }
        }
    }

    void closeOutbound() {
        if (connection != null && !isOutboundClosed) {
            connection.command(Function.CONNECTION_CLOSE);
            pending = connection.output(pending, SLACK);
        }
        isOutboundClosed = true;
        isInboundDone |= !isEstablished;
        freeIfClosed();
    }

    boolean isOutboundDone() {
        return isOutboundClosed && !pending.hasRemaining();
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
