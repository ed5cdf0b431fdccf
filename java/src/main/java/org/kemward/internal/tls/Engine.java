package org.kemward.internal.tls;

import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.BiFunction;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocket;

/** The {@code SSLEngine}. Managers and private keys run in delegated tasks, or under a socket inside {@code unwrap}. */
final class Engine extends SSLEngine {
    final Settings settings;
    /** The socket that this drives, if any, which is what managers are then shown. */
    final SSLSocket socket;

    private final Records records;
    private final Session noSession;
    private BiFunction<SSLEngine, List<String>, String> selector;

    Engine(Context context, Settings settings, SSLSocket socket) {
        super(settings.host, settings.port);
        this.settings = settings;
        this.socket = socket;
        this.records = new Records(this, context);
        this.noSession = new Session(null, settings.host, settings.port);
    }

    private static List<ByteBuffer> checked(ByteBuffer[] buffers, int offset, int length, ByteBuffer other) {
        if (buffers == null || other == null) {
            throw new IllegalArgumentException("a buffer is null");
        }
        Objects.checkFromIndexSize(offset, length, buffers.length);
        List<ByteBuffer> part = Arrays.asList(buffers).subList(offset, offset + length);
        if (part.contains(null)) {
            throw new IllegalArgumentException("a buffer is null");
        }
        return part;
    }

    @Override
    public synchronized SSLEngineResult wrap(ByteBuffer[] sources, int offset, int length, ByteBuffer target)
            throws SSLException {
        List<ByteBuffer> part = checked(sources, offset, length, target);
        if (target.isReadOnly()) {
            throw new ReadOnlyBufferException();
        }
        return records.wrap(part, target);
    }

    @Override
    public synchronized SSLEngineResult unwrap(ByteBuffer source, ByteBuffer[] targets, int offset, int length)
            throws SSLException {
        List<ByteBuffer> part = checked(targets, offset, length, source);
        for (ByteBuffer target : part) {
            if (target.isReadOnly()) {
                throw new ReadOnlyBufferException();
            }
        }
        return records.unwrap(source, part);
    }

    @Override
    public synchronized void beginHandshake() throws SSLException {
        records.begin();
    }

    @Override
    public synchronized SSLEngineResult.HandshakeStatus getHandshakeStatus() {
        return records.status();
    }

    @Override
    public synchronized Runnable getDelegatedTask() {
        return records.takeTask();
    }

    synchronized byte[] export(byte[] label, byte[] context, int length) {
        return records.export(label, context, length);
    }

    @Override
    public void closeInbound() throws SSLException {
        if (dropInbound()) {
            throw new SSLException("the connection ended without the peer's close_notify, so data may be missing");
        }
    }

    synchronized boolean dropInbound() {
        return records.closeInbound();
    }

    synchronized boolean isEstablished() {
        return records.isEstablished;
    }

    @Override
    public synchronized boolean isInboundDone() {
        return records.isInboundDone;
    }

    @Override
    public synchronized void closeOutbound() {
        records.closeOutbound();
    }

    @Override
    public synchronized boolean isOutboundDone() {
        return records.isOutboundDone();
    }

    @Override
    public synchronized SSLSession getSession() {
        return records.isEstablished ? records.handshake.session : noSession;
    }

    @Override
    public synchronized SSLSession getHandshakeSession() {
        return isHandshaking() ? records.handshake.session : null;
    }

    @Override
    public synchronized String getApplicationProtocol() {
        return records.isEstablished ? records.handshake.protocol : null;
    }

    @Override
    public synchronized String getHandshakeApplicationProtocol() {
        return isHandshaking() ? records.handshake.protocol : null;
    }

    private boolean isHandshaking() {
        return records.handshake != null && !records.isEstablished;
    }

    @Override
    public synchronized void setUseClientMode(boolean isClient) {
        if (records.handshake != null) {
            throw new IllegalArgumentException("the handshake has begun");
        }
        settings.isClient = isClient;
    }

    @Override
    public void setHandshakeApplicationProtocolSelector(BiFunction<SSLEngine, List<String>, String> given) {
        selector = given;
        settings.alpnSelector = given == null ? null : offers -> given.apply(this, offers);
    }

    @Override
    public BiFunction<SSLEngine, List<String>, String> getHandshakeApplicationProtocolSelector() {
        return selector;
    }

    @Override
    public String[] getSupportedCipherSuites() {
        return settings.availableSuites();
    }

    @Override
    public String[] getEnabledCipherSuites() {
        return settings.enabledSuites();
    }

    @Override
    public void setEnabledCipherSuites(String[] suites) {
        settings.enableSuites(suites);
    }

    @Override
    public String[] getSupportedProtocols() {
        return settings.availableProtocols();
    }

    @Override
    public String[] getEnabledProtocols() {
        return settings.enabledProtocols();
    }

    @Override
    public void setEnabledProtocols(String[] protocols) {
        settings.enableProtocols(protocols);
    }

    @Override
    public boolean getUseClientMode() {
        return settings.isClient;
    }

    @Override
    public void setNeedClientAuth(boolean needs) {
        settings.current().setNeedClientAuth(needs);
    }

    @Override
    public boolean getNeedClientAuth() {
        return settings.current().getNeedClientAuth();
    }

    @Override
    public void setWantClientAuth(boolean wants) {
        settings.current().setWantClientAuth(wants);
    }

    @Override
    public boolean getWantClientAuth() {
        return settings.current().getWantClientAuth();
    }

    @Override
    public void setEnableSessionCreation(boolean creates) {
        settings.createsSessions = creates;
    }

    @Override
    public boolean getEnableSessionCreation() {
        return settings.createsSessions;
    }

    @Override
    public SSLParameters getSSLParameters() {
        return settings.get();
    }

    @Override
    public void setSSLParameters(SSLParameters parameters) {
        settings.set(parameters);
    }
}
