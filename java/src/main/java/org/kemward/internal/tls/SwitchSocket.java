package org.kemward.internal.tls;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.SequenceInputStream;
import java.net.Socket;
import java.net.SocketAddress;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.locks.ReentrantLock;
import javax.net.ssl.HandshakeCompletedEvent;
import javax.net.ssl.HandshakeCompletedListener;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;
import org.kemward.internal.tls.SwitchSettings.Choice;

/** An {@code SSLSocket} that becomes Kemward's or the JDK's, once and before it has sent anything. */
final class SwitchSocket extends LayeredSocket {
    private final SwitchSettings choices;
    private final TlsSocket own;
    private final boolean closesTransport;
    private final List<HandshakeCompletedListener> listeners = new CopyOnWriteArrayList<>();
    private final ReentrantLock choosing = new ReentrantLock();
    private final InputStream input = new Input();
    private final OutputStream output = new Output();
    /** Until the choice is made this is {@link #own}. */
    private volatile SSLSocket active;
    private volatile boolean isChosen;
    private SSLSocket relayed;
    /** What the application read from the transport before it layered this over it. */
    private InputStream consumed;
    /** These three keep what has come of the hello, so that a timeout loses nothing. */
    private FirstHello hello = new FirstHello();
    private ByteArrayOutputStream held = new ByteArrayOutputStream();
    private ByteBuffer record = ByteBuffer.allocate(0);

    SwitchSocket(Context context, SwitchSettings settings, Socket transport, InputStream consumed,
            boolean closesTransport) {
        super(transport, settings);
        this.choices = settings;
        this.own = new TlsSocket(context, settings, transport, null, closesTransport);
        this.active = own;
        this.consumed = consumed;
        this.closesTransport = closesTransport;
    }

    private SSLSocket chosen() throws IOException {
        if (!isChosen) {
            choosing.lock();
            try {
                if (!isChosen) {
                    choose();
                }
            } finally {
                choosing.unlock();
            }
        }
        return active;
    }

    private void choose() throws IOException {
        checkOpen();
        Choice choice = choices.choose();
        while (choice == Choice.BY_HELLO) {
            choice = readHello();
        }
        InputStream early = new ByteArrayInputStream(held.toByteArray());
        early = consumed == null ? early : new SequenceInputStream(early, consumed);
        if (choice == Choice.JDK) {
            SSLSocketFactory factory = choices.jdk.context().getSocketFactory();
            SSLSocket jdk = (SSLSocket) (held.size() == 0 && consumed == null
                    ? factory.createSocket(transport, settings.host, settings.port, closesTransport)
                    : factory.createSocket(transport, early, closesTransport));
            jdk.setUseClientMode(settings.isClient);
            configure(jdk);
            active = jdk;
            // Another thread may have closed the socket that this one replaces.
            if (own.isClosed()) {
                jdk.close();
            }
        } else {
            own.unread(early);
        }
        if (!listeners.isEmpty()) {
            listen();
        }
        hello = null;
        held = null;
        record = null;
        isChosen = true;
    }

    private void checkOpen() throws SocketException {
        if (isClosed() || !isConnected()) {
            throw new SocketException(isClosed() ? "the socket is closed" : "the socket is not connected");
        }
    }

    private void configure(SSLSocket jdk) {
        jdk.setSSLParameters(choices.explicit());
        jdk.setEnableSessionCreation(settings.createsSessions);
        jdk.setHandshakeApplicationProtocolSelector(
                settings.alpnSelector == null ? null : (_, offers) -> settings.alpnSelector.apply(offers));
    }

    /** Reads once, and never past the end of a record. Kemward's socket reports an early end. */
    private Choice readHello() throws IOException {
        int have = record.limit();
        byte[] bytes = record.array();
        int wanted = Records.lengthToRead(record);
        bytes = bytes.length < wanted ? Arrays.copyOf(bytes, wanted) : bytes;
        int length = consumed == null ? -1 : consumed.read(bytes, have, wanted - have);
        if (length < 0) {
            consumed = null;
            length = transport.getInputStream().read(bytes, have, wanted - have);
        }
        if (length < 0) {
            return Choice.KEMWARD;
        }
        held.write(bytes, have, length);
        record = ByteBuffer.wrap(bytes, 0, have + length);
        if (record.limit() < Records.lengthToRead(record)) {
            return Choice.BY_HELLO;
        }
        Choice choice = hello.add(record);
        record.limit(0);
        return choice;
    }

    /** On the JDK's socket a later handshake is a renegotiation, for which the settings may have changed. */
    @Override
    public void startHandshake() throws IOException {
        if (isChosen && active != own) {
            configure(active);
        }
        chosen().startHandshake();
    }

    /** If the handshake fails, the session is an invalid one. */
    @Override
    public SSLSession getSession() {
        try {
            return reported(chosen().getSession());
        } catch (IOException noHello) {
            return new Session(null, settings.host, settings.port);
        }
    }

    private SSLSession reported(SSLSession session) {
        return active == own ? session : JdkTls.reported(session);
    }

    @Override
    public void setUseClientMode(boolean isClient) {
        active.setUseClientMode(isClient);
    }

    /** The JDK starts a thread for its listeners, so it is given one only when there is someone to tell. */
    private synchronized void listen() {
        if (relayed != active) {
            relayed = active;
            relayed.addHandshakeCompletedListener(inner -> {
                HandshakeCompletedEvent event = new HandshakeCompletedEvent(this, reported(inner.getSession()));
                listeners.forEach(listener -> listener.handshakeCompleted(event));
            });
        }
    }

    @Override
    public void addHandshakeCompletedListener(HandshakeCompletedListener listener) {
        if (listener == null) {
            throw new IllegalArgumentException("the listener is null");
        }
        listeners.add(listener);
        listen();
    }

    @Override
    public void removeHandshakeCompletedListener(HandshakeCompletedListener listener) {
        if (!listeners.remove(listener)) {
            throw new IllegalArgumentException("the listener is not registered");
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

    private final class Input extends InputStream {
        private InputStream inner;

        private InputStream inner() throws IOException {
            if (inner == null) {
                inner = chosen().getInputStream();
            }
            return inner;
        }

        @Override
        public int read() throws IOException {
            return inner().read();
        }

        @Override
        public int read(byte[] bytes, int offset, int length) throws IOException {
            return inner().read(bytes, offset, length);
        }

        @Override
        public int available() throws IOException {
            return inner == null ? 0 : inner.available();
        }

        @Override
        public void close() throws IOException {
            SwitchSocket.this.close();
        }
    }

    private final class Output extends OutputStream {
        @Override
        public void write(int value) throws IOException {
            chosen().getOutputStream().write(value);
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
            chosen().getOutputStream().write(bytes, offset, length);
        }

        @Override
        public void close() throws IOException {
            SwitchSocket.this.close();
        }
    }

    @Override
    public void shutdownOutput() throws IOException {
        chosen().shutdownOutput();
    }

    @Override
    public void connect(SocketAddress address, int timeout) throws IOException {
        active.connect(address, timeout);
    }

    @Override
    public void shutdownInput() throws IOException {
        active.shutdownInput();
    }

    @Override
    public void close() throws IOException {
        active.close();
    }

    @Override
    public boolean isClosed() {
        return active.isClosed();
    }

    @Override
    public boolean isInputShutdown() {
        return active.isInputShutdown();
    }

    @Override
    public boolean isOutputShutdown() {
        return active.isOutputShutdown();
    }

    @Override
    public SSLSession getHandshakeSession() {
        return active.getHandshakeSession();
    }

    @Override
    public String getApplicationProtocol() {
        return active.getApplicationProtocol();
    }

    @Override
    public String getHandshakeApplicationProtocol() {
        return active.getHandshakeApplicationProtocol();
    }
}
