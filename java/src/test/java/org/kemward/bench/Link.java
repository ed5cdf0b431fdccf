package org.kemward.bench;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_TASK;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_WRAP;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NOT_HANDSHAKING;

import java.nio.ByteBuffer;
import java.util.function.IntFunction;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLParameters;

/** A client's engine and a server's, joined in memory on one thread. */
final class Link {
    static final String GROUP = "X25519MLKEM768";

    private static final String SUITE = "TLS_AES_256_GCM_SHA384";
    private static final int GROUP_CODE = 0x11ec;
    private static final int PRE_SHARED_KEY = 41;
    private static final int KEY_SHARE = 51;
    private static final int ROOM = 1 << 16;

    final ByteBuffer received;

    private final ByteBuffer nothing = ByteBuffer.allocate(0);
    private final ByteBuffer toServer;
    private final ByteBuffer toClient;
    private SSLEngine client;
    private SSLEngine server;

    Link(IntFunction<ByteBuffer> allocator) {
        received = allocator.apply(ROOM);
        toServer = allocator.apply(ROOM);
        toClient = allocator.apply(ROOM);
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalStateException(otherwise);
        }
    }

    private static SSLEngine open(SSLContext context, boolean isClient) throws SSLException {
        SSLEngine engine = context.createSSLEngine();
        engine.setUseClientMode(isClient);
        SSLParameters parameters = new SSLParameters(new String[] {SUITE}, new String[] {"TLSv1.3"});
        parameters.setNamedGroups(new String[] {GROUP});
        engine.setSSLParameters(parameters);
        engine.beginHandshake();
        return engine;
    }

    /** Runs a full handshake between new engines, until the client has read the server's tickets. */
    void connect(SSLContext clients, SSLContext servers) throws SSLException {
        client = open(clients, true);
        server = open(servers, false);
        for (int flight = 0; flight < 3; flight++) {
            advance(client, toClient, toServer);
            advance(server, toServer, toClient);
            if (flight == 0) {
                checkServerHello(toClient.duplicate().flip());
            }
        }
        check(client.getHandshakeStatus() == NOT_HANDSHAKING && server.getHandshakeStatus() == NOT_HANDSHAKING
                && toClient.position() + toServer.position() == 0, "the handshake did not finish");
        check(client.getSession().getCipherSuite().equals(SUITE), "another suite was chosen");
        check(client.getSession().getPeerCertificates().length == 2, "another chain was sent");
    }

    private void advance(SSLEngine engine, ByteBuffer input, ByteBuffer output) throws SSLException {
        input.flip();
        for (int steps = 0; steps < 100; steps++) {
            SSLEngineResult.HandshakeStatus status = engine.getHandshakeStatus();
            if (status == NEED_TASK) {
                engine.getDelegatedTask().run();
            } else if (status == NEED_WRAP) {
                engine.wrap(nothing, output);
            } else if (input.hasRemaining()) {
                engine.unwrap(input, received.clear());
            } else {
                break;
            }
        }
        input.compact();
    }

    /** JSSE does not tell the group or whether a ticket was used, so the wire is asked (RFC 8446, section 4.1.3). */
    private static void checkServerHello(ByteBuffer wire) {
        int sessionId = 5 + 4 + 2 + 32;
        int at = sessionId + 1 + wire.get(sessionId) + 2 + 1;
        int end = at + 2 + wire.getChar(at);
        boolean isHybrid = false;
        for (at += 2; at < end; at += 4 + wire.getChar(at + 2)) {
            check(wire.getChar(at) != PRE_SHARED_KEY, "the handshake was resumed");
            isHybrid |= wire.getChar(at) == KEY_SHARE && wire.getChar(at + 4) == GROUP_CODE && wire.getChar(at + 2) > 2;
        }
        check(isHybrid, "the server did not answer with a share of " + GROUP);
    }

    /** Carries {@code data} from the server to the client, whose last record is left in {@link #received}. */
    void send(ByteBuffer data) throws SSLException {
        int missing = data.remaining();
        while (data.hasRemaining()) {
            check(server.wrap(data, toClient.clear()).bytesProduced() > 0, "the server sends nothing");
            for (toClient.flip(); toClient.hasRemaining();) {
                SSLEngineResult result = client.unwrap(toClient, received.clear());
                check(result.bytesConsumed() > 0, "the client reads nothing");
                missing -= result.bytesProduced();
            }
        }
        toClient.clear();
        check(missing == 0, "data was lost");
    }
}
