package org.kemward.internal.tls;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_UNWRAP;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.function.BiFunction;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSession;
import org.kemward.internal.tls.SwitchSettings.Choice;

/** An {@code SSLEngine} that becomes Kemward's or the JDK's, once and before it has sent anything. */
final class SwitchEngine extends SSLEngine {
    private final SwitchSettings settings;
    private final Engine own;
    /** Until the choice is made this is {@link #own}, which holds the settings. */
    private volatile SSLEngine active;
    private volatile boolean isChosen;
    private SSLEngine jdk;
    /** These two exist while a server waits for the hello. */
    private FirstHello hello;
    private ByteArrayOutputStream held;
    private BiFunction<SSLEngine, List<String>, String> selector;

    SwitchEngine(Context context, SwitchSettings settings) {
        super(settings.host, settings.port);
        this.settings = settings;
        this.own = new Engine(context, settings, null);
        this.active = own;
    }

    private SSLEngine jdk() {
        if (jdk == null) {
            jdk = settings.jdk.context().createSSLEngine(settings.host, settings.port);
        }
        return jdk;
    }

    private synchronized void settle(Choice choice) {
        if (isChosen) {
            return;
        }
        if (choice == Choice.JDK) {
            jdk().setUseClientMode(settings.isClient);
            jdk.setSSLParameters(settings.explicit());
            jdk.setEnableSessionCreation(settings.createsSessions);
            jdk.setHandshakeApplicationProtocolSelector(own.getHandshakeApplicationProtocolSelector());
            active = jdk;
        }
        jdk = null;
        hello = null;
        held = null;
        isChosen = true;
    }

    /** Makes the choice if the settings alone decide it. */
    private synchronized boolean awaitsHello() {
        if (!isChosen && hello == null) {
            Choice choice = settings.choose();
            if (choice == Choice.BY_HELLO) {
                hello = new FirstHello();
                held = new ByteArrayOutputStream();
            } else {
                settle(choice);
            }
        }
        return !isChosen;
    }

    @Override
    public void beginHandshake() throws SSLException {
        if (!awaitsHello()) {
            active.beginHandshake();
        }
    }

    @Override
    public SSLEngineResult wrap(ByteBuffer[] sources, int offset, int length, ByteBuffer target) throws SSLException {
        return !isChosen && awaitsHello() ? new SSLEngineResult(Status.OK, NEED_UNWRAP, 0, 0)
                : active.wrap(sources, offset, length, target);
    }

    @Override
    public SSLEngineResult unwrap(ByteBuffer source, ByteBuffer[] targets, int offset, int length) throws SSLException {
        SSLEngineResult waiting = isChosen ? null : readHello(source);
        return waiting != null ? waiting : active.unwrap(source, targets, offset, length);
    }

    /** Null once the choice is made. The hello's last record is then still in {@code source}. */
    private synchronized SSLEngineResult readHello(ByteBuffer source) throws SSLException {
        if (source == null) {
            throw new IllegalArgumentException("a buffer is null");
        }
        if (!awaitsHello()) {
            return null;
        }
        int length = Records.lengthToRead(source);
        if (source.remaining() < length) {
            return new SSLEngineResult(Status.BUFFER_UNDERFLOW, NEED_UNWRAP, 0, 0);
        }
        Choice choice = hello.add(source.slice(source.position(), length));
        if (choice == Choice.BY_HELLO) {
            byte[] record = new byte[length];
            source.get(record);
            held.writeBytes(record);
            return new SSLEngineResult(Status.OK, NEED_UNWRAP, length, 0);
        }
        ByteBuffer earlier = ByteBuffer.wrap(held.toByteArray());
        settle(choice);
        replay(earlier);
        return null;
    }

    /** These records hold only a part of a message, so the engine has no answer to them. */
    private void replay(ByteBuffer records) throws SSLException {
        while (records.hasRemaining()) {
            if (active.unwrap(records, ByteBuffer.allocate(0)).bytesConsumed() == 0) {
                throw new SSLException("the records of the client's hello cannot be read");
            }
            for (Runnable task = active.getDelegatedTask(); task != null; task = active.getDelegatedTask()) {
                task.run();
            }
        }
    }

    private synchronized boolean hasBegunToWait() {
        return hello != null;
    }

    @Override
    public HandshakeStatus getHandshakeStatus() {
        return !isChosen && hasBegunToWait() ? NEED_UNWRAP : active.getHandshakeStatus();
    }

    @Override
    public void closeInbound() throws SSLException {
        settle(Choice.KEMWARD);
        active.closeInbound();
    }

    @Override
    public void closeOutbound() {
        settle(Choice.KEMWARD);
        active.closeOutbound();
    }

    @Override
    public SSLSession getSession() {
        if (!isChosen) {
            synchronized (this) {
                // Applications size their buffers by this session, and the JDK's engine needs the larger ones.
                if (!isChosen && !Policy.refuses(settings.options)) {
                    return jdk().getSession();
                }
            }
        }
        return active == own ? own.getSession() : JdkTls.reported(active.getSession());
    }

    @Override
    public void setUseClientMode(boolean isClient) {
        if (hasBegunToWait()) {
            throw new IllegalArgumentException("the handshake has begun");
        }
        active.setUseClientMode(isClient);
    }

    @Override
    public void setHandshakeApplicationProtocolSelector(BiFunction<SSLEngine, List<String>, String> given) {
        selector = given;
        active.setHandshakeApplicationProtocolSelector(given == null ? null : (_, offers) -> given.apply(this, offers));
    }

    @Override
    public BiFunction<SSLEngine, List<String>, String> getHandshakeApplicationProtocolSelector() {
        return selector;
    }

    @Override
    public Runnable getDelegatedTask() {
        return active.getDelegatedTask();
    }

    @Override
    public boolean isInboundDone() {
        return active.isInboundDone();
    }

    @Override
    public boolean isOutboundDone() {
        return active.isOutboundDone();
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

    @Override
    public String[] getSupportedCipherSuites() {
        return active.getSupportedCipherSuites();
    }

    @Override
    public String[] getEnabledCipherSuites() {
        return active.getEnabledCipherSuites();
    }

    @Override
    public void setEnabledCipherSuites(String[] suites) {
        active.setEnabledCipherSuites(suites);
    }

    @Override
    public String[] getSupportedProtocols() {
        return active.getSupportedProtocols();
    }

    @Override
    public String[] getEnabledProtocols() {
        return active.getEnabledProtocols();
    }

    @Override
    public void setEnabledProtocols(String[] protocols) {
        active.setEnabledProtocols(protocols);
    }

    @Override
    public boolean getUseClientMode() {
        return active.getUseClientMode();
    }

    @Override
    public void setNeedClientAuth(boolean needs) {
        active.setNeedClientAuth(needs);
    }

    @Override
    public boolean getNeedClientAuth() {
        return active.getNeedClientAuth();
    }

    @Override
    public void setWantClientAuth(boolean wants) {
        active.setWantClientAuth(wants);
    }

    @Override
    public boolean getWantClientAuth() {
        return active.getWantClientAuth();
    }

    @Override
    public void setEnableSessionCreation(boolean creates) {
        active.setEnableSessionCreation(creates);
    }

    @Override
    public boolean getEnableSessionCreation() {
        return active.getEnableSessionCreation();
    }

    @Override
    public SSLParameters getSSLParameters() {
        return active.getSSLParameters();
    }

    @Override
    public void setSSLParameters(SSLParameters parameters) {
        active.setSSLParameters(parameters);
    }
}
