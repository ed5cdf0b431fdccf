package org.kemward.internal.tls;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.ReentrantLock;
import javax.net.ssl.HandshakeCompletedEvent;
import javax.net.ssl.HandshakeCompletedListener;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLHandshakeException;
import javax.net.ssl.SSLSession;

/** The {@code SSLSocket}: an engine over a plain socket. One thread may read while another writes. */
final class TlsSocket extends LayeredSocket {
    private final Engine engine;
    private final boolean closesTransport;
    private final List<HandshakeCompletedListener> listeners = new CopyOnWriteArrayList<>();
    /** Taken first. It is not {@link #reading}, or a writer that waits for the handshake would wait for a read too. */
    private final ReentrantLock handshaking = new ReentrantLock();
    /** Taken before {@link #writing}. The handshake holds it throughout. */
    private final ReentrantLock reading = new ReentrantLock();
    private final ReentrantLock writing = new ReentrantLock();
    private final ByteBuffer received = ByteBuffer.allocate(Session.RECORD_LENGTH).flip();
    private final ByteBuffer plaintext = ByteBuffer.allocate(Session.DATA_LENGTH).flip();
    private final ByteBuffer sealed = ByteBuffer.allocate(2 * Session.RECORD_LENGTH);
    private final InputStream input = new Input();
    private final OutputStream output = new Output();
    /** What the application read from the transport before it layered this over it. */
    private InputStream consumed;
    private volatile boolean hasShakenHands;
    private volatile boolean isInputShut;
    private volatile boolean isClosed;
    private volatile SSLException failure;

    TlsSocket(Context context, Settings settings, Socket transport, InputStream consumed, boolean closesTransport) {
        super(transport, settings);
        this.engine = new Engine(context, settings, this);
        this.consumed = consumed;
        this.closesTransport = closesTransport;
        learnPeer();
    }

    /** Has the handshake start with {@code early}, which was read from the transport. */
    void unread(InputStream early) {
        consumed = early;
    }

    private void learnPeer() {
        InetAddress peer = transport.getInetAddress();
        if ((settings.host == null || settings.host.isEmpty()) && peer != null) {
            settings.host = PeerHost.of(peer, settings.isClient);
            settings.port = transport.getPort();
        }
    }

    @Override
    public void connect(SocketAddress address, int timeout) throws IOException {
        super.connect(address, timeout);
        // A proxy resolves such a name, which can only have come from the application.
        if (address instanceof InetSocketAddress named && named.isUnresolved()) {
            settings.host = named.getHostString();
            settings.port = named.getPort();
        }
        learnPeer();
    }

    private void checkOpen() throws IOException {
        if (failure != null) {
            throw new SSLException(failure.getMessage(), failure);
        }
        if (isClosed || !isConnected()) {
            throw new SocketException(isClosed ? "the socket is closed" : "the socket is not connected");
        }
    }

    /** After the handshake this updates the keys, as it does in the JDK. */
    @Override
    public void startHandshake() throws IOException {
        if (hasShakenHands) {
            checkOpen();
            engine.beginHandshake();
            send(ByteBuffer.allocate(0));
        }
        shakeHands();
    }

    private void shakeHands() throws IOException {
        checkOpen();
        if (hasShakenHands) {
            return;
        }
        if (handshaking.isHeldByCurrentThread()) {
            throw new SocketException("a callback of the handshake cannot wait for the handshake");
        }
        handshaking.lock();
        try {
            checkOpen();
            if (hasShakenHands) {
                return;
            }
            exchangeFlights();
            hasShakenHands = true;
        } finally {
            handshaking.unlock();
        }
        HandshakeCompletedEvent event = new HandshakeCompletedEvent(this, engine.getSession());
        listeners.forEach(listener -> Thread.startVirtualThread(() -> listener.handshakeCompleted(event)));
    }

    private void exchangeFlights() throws IOException {
        reading.lock();
        try {
            for (send(ByteBuffer.allocate(0)); !engine.isEstablished(); send(ByteBuffer.allocate(0))) {
                if (engine.isInboundDone()) {
                    checkOpen();
                    throw new SSLHandshakeException("the socket's input was shut down before the handshake ended");
                }
                receiveRecord();
            }
        } catch (SSLException e) {
            throw fail(e);
        } finally {
            reading.unlock();
        }
    }

    private SSLException fail(SSLException cause) {
        failure = cause;
        try {
            close();
        } catch (IOException e) {
            cause.addSuppressed(e);
        }
        return cause;
    }

    /** Sends {@code data}, after whatever else the engine has for the peer. */
    private void send(ByteBuffer data) throws IOException {
        writing.lock();
        try {
            SSLEngineResult result;
            do {
                result = engine.wrap(data, sealed.clear());
                if (sealed.position() > 0) {
                    transport.getOutputStream().write(sealed.array(), 0, sealed.position());
                }
                if (data.hasRemaining() && result.getStatus() == SSLEngineResult.Status.CLOSED) {
                    throw new SocketException("the socket's output is shut down");
                }
            } while (data.hasRemaining() || result.getHandshakeStatus() == SSLEngineResult.HandshakeStatus.NEED_WRAP);
        } finally {
            writing.unlock();
        }
    }

    /** A timeout loses nothing, so the call can be repeated. */
    private void receiveRecord() throws IOException {
        while (true) {
            SSLEngineResult.Status status;
            try {
                status = engine.unwrap(received, plaintext.clear()).getStatus();
            } finally {
                plaintext.flip();
            }
            if (status == SSLEngineResult.Status.CLOSED) {
                checkOpen();
            }
            if (status != SSLEngineResult.Status.BUFFER_UNDERFLOW) {
                return;
            }
            fill();
        }
    }

    private void fill() throws IOException {
        received.compact().flip();
        // What follows the last record belongs to the application, if it keeps the transport.
        int room = (closesTransport ? received.capacity() : Records.lengthToRead(received)) - received.limit();
        int length = consumed == null ? -1 : consumed.read(received.array(), received.limit(), room);
        if (length < 0) {
            consumed = null;
            length = transport.getInputStream().read(received.array(), received.limit(), room);
        }
        if (length >= 0) {
            received.limit(received.limit() + length);
        } else if (!isInputShut) {
            EOFException end = new EOFException();
            throw hasShakenHands
                    ? new SSLException("the connection ended without close_notify, so data may be missing", end)
                    : new SSLHandshakeException("the peer ended the connection during the handshake", end);
        }
    }

    private final class Input extends InputStream {
        @Override
        public int read() throws IOException {
            byte[] one = new byte[1];
            return read(one, 0, 1) < 0 ? -1 : one[0] & 0xff;
        }

        @Override
        public int read(byte[] bytes, int offset, int length) throws IOException {
            Objects.checkFromIndexSize(offset, length, bytes.length);
            shakeHands();
            reading.lock();
            try {
                while (length > 0 && !plaintext.hasRemaining()) {
                    if (engine.isInboundDone()) {
                        checkOpen();
                        return -1;
                    }
                    receiveRecord();
                }
                int taken = Math.min(length, plaintext.remaining());
                plaintext.get(bytes, offset, taken);
                return taken;
            } catch (SSLException e) {
                throw fail(e);
            } finally {
                reading.unlock();
            }
        }

        @Override
        public int available() {
            if (!reading.tryLock()) {
                return 0;
            }
            try {
                return plaintext.remaining();
            } finally {
                reading.unlock();
            }
        }

        @Override
        public void close() throws IOException {
            TlsSocket.this.close();
        }
    }

    private final class Output extends OutputStream {
        @Override
        public void write(int value) throws IOException {
            write(new byte[] {(byte) value});
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
            ByteBuffer data = ByteBuffer.wrap(bytes, offset, length);
            shakeHands();
            send(data);
        }

        @Override
        public void close() throws IOException {
            TlsSocket.this.close();
        }
    }

    @Override
    public InputStream getInputStream() throws IOException {
        checkOpen();
        return input;
    }

    @Override
    public OutputStream getOutputStream() throws IOException {
        checkOpen();
        return output;
    }

    @Override
    public void shutdownOutput() throws IOException {
        shakeHands();
        engine.closeOutbound();
        send(ByteBuffer.allocate(0));
    }

    @Override
    public void shutdownInput() throws IOException {
        checkOpen();
        engine.dropInbound();
        isInputShut = true;
        if (closesTransport && !transport.isInputShutdown()) {
            transport.shutdownInput();
        }
    }

    @Override
    public void close() throws IOException {
        if (isClosed) {
            return;
        }
        isClosed = true;
        try (Socket _ = closesTransport ? transport : null) {
            engine.closeOutbound();
            engine.dropInbound();
            sayGoodbye();
        }
    }

    /** A writer that is stuck holds the lock, and closing the transport is what frees it. */
    private void sayGoodbye() {
        if (!writing.tryLock()) {
            return;
        }
        try {
            send(ByteBuffer.allocate(0));
            if (closesTransport && !reading.isLocked()) {
                // Closing over unread tickets would reset the connection, and lose what was last written.
                InputStream unread = transport.getInputStream();
                unread.skip(unread.available());
            }
        } catch (IOException peerIsGone) {
            return;
        } finally {
            writing.unlock();
        }
    }

    @Override
    public boolean isClosed() {
        return isClosed || transport.isClosed();
    }

    @Override
    public boolean isInputShutdown() {
        return isInputShut;
    }

    @Override
    public boolean isOutputShutdown() {
        return engine.isOutboundDone();
    }

    /** If the handshake fails, the session is an invalid one, and the next read or write says why. */
    @Override
    public SSLSession getSession() {
        try {
            shakeHands();
        } catch (IOException e) {
            return engine.getSession();
        }
        return engine.getSession();
    }

    @Override
    public SSLSession getHandshakeSession() {
        return engine.getHandshakeSession();
    }

    @Override
    public String getApplicationProtocol() {
        return engine.getApplicationProtocol();
    }

    @Override
    public String getHandshakeApplicationProtocol() {
        return engine.getHandshakeApplicationProtocol();
    }

    @Override
    public void setUseClientMode(boolean isClient) {
        engine.setUseClientMode(isClient);
    }

    @Override
    public void addHandshakeCompletedListener(HandshakeCompletedListener listener) {
        if (listener == null) {
            throw new IllegalArgumentException("the listener is null");
        }
        listeners.add(listener);
    }

    @Override
    public void removeHandshakeCompletedListener(HandshakeCompletedListener listener) {
        if (!listeners.remove(listener)) {
            throw new IllegalArgumentException("the listener is not registered");
        }
    }
}
