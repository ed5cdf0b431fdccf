package org.kemward;

import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_TASK;
import static javax.net.ssl.SSLEngineResult.HandshakeStatus.NEED_WRAP;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.EngineTest.engine;

import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509KeyManager;
import javax.net.ssl.X509TrustManager;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Delegated tasks, run as an event loop would have them run. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class TasksTest {
    private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("pq", "--algorithm ML-DSA-44");
    }

    private static <T> T watched(Class<T> type, Object manager, Runnable onUse) {
        return type.cast(Proxy.newProxyInstance(TasksTest.class.getClassLoader(), new Class<?>[] {type}, (_, method, given) -> {
            if (!method.getName().equals("getAcceptedIssuers")) {
                onUse.run();
            }
            return method.invoke(manager, given);
        }));
    }

    private static SSLContext context(String chain, Runnable onUse) throws Exception {
        SSLContext context = SSLContext.getInstance("TLSv1.3", Scene.KEMWARD);
        context.init(new KeyManager[] {watched(X509KeyManager.class, scene.keys("SunX509", chain)[0], onUse)},
                new TrustManager[] {watched(X509TrustManager.class, scene.trust("pq")[0], onUse)}, null);
        return context;
    }

    /** With small records, the client's signature falls due after its managers have had their task. */
    @ParameterizedTest
    @ValueSource(ints = {0, 500})
    void managersAndKeysRunOnlyInTasks(int packetSize) throws Exception {
        Set<Thread> users = ConcurrentHashMap.newKeySet();
        Runnable note = () -> users.add(Thread.currentThread());
        SSLEngine client = engine(context("pq-client", note), "localhost", _ -> { });
        SSLEngine server = engine(context("pq", note), null, given -> {
            given.setNeedClientAuth(true);
            given.setMaximumPacketSize(packetSize);
        });
        client.beginHandshake();
        List<SSLEngine> askers = new ArrayList<>();
        int finishes = 0;
        for (int flight = 0; flight < 4; flight++) {
            SSLEngine from = flight % 2 == 0 ? client : server;
            SSLEngine to = flight % 2 == 0 ? server : client;
            ByteBuffer wire = ByteBuffer.allocate(1 << 17);
            while (from.getHandshakeStatus() == NEED_WRAP) {
                finishes += from.wrap(NOTHING, wire).getHandshakeStatus() == SSLEngineResult.HandshakeStatus.FINISHED ? 1 : 0;
            }
            for (wire.flip(); wire.hasRemaining();) {
                if (to.unwrap(wire, ByteBuffer.allocate(1 << 15)).getHandshakeStatus() == NEED_TASK) {
                    askers.add(to);
                    Thread.ofPlatform().start(to.getDelegatedTask()).join();
                }
            }
        }
        assertEquals(2, finishes);
        assertEquals(packetSize == 0 ? List.of(server, client, server) : List.of(server, client, client, server), askers);
        assertFalse(users.isEmpty() || users.contains(Thread.currentThread()));
        assertTrue(Protection.of(server.getSession()).orElseThrow().hasQuantumSafeClientAuthentication());
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aSlowManagerHoldsUpNoCallOnTheEngine(boolean closes) throws Exception {
        CompletableFuture<Void> entered = new CompletableFuture<>();
        CompletableFuture<Void> released = new CompletableFuture<>();
        SSLEngine client = engine(scene.context("pq"), "localhost", _ -> { });
        SSLEngine server = engine(context("pq", () -> {
            entered.complete(null);
            released.join();
        }), null, _ -> { });
        ByteBuffer wire = ByteBuffer.allocate(1 << 15);
        client.wrap(NOTHING, wire);
        assertEquals(NEED_TASK, server.unwrap(wire.flip(), NOTHING).getHandshakeStatus());
        Runnable task = server.getDelegatedTask();
        Thread worker = Thread.ofPlatform().daemon().start(task);
        entered.join();

        assertNull(server.getDelegatedTask());
        task.run();
        assertEquals(0, server.unwrap(wire.rewind(), NOTHING).bytesConsumed());
        assertEquals(NEED_TASK, server.wrap(NOTHING, wire.clear()).getHandshakeStatus());
        if (closes) {
            server.closeOutbound();
        }
        released.complete(null);
        worker.join();
        if (closes) {
            assertEquals(SSLEngineResult.Status.CLOSED, server.wrap(NOTHING, wire).getStatus());
            assertEquals(0, wire.position());
        } else {
            EngineTest.shake(client, server);
        }
    }

    @Test
    void whatATaskMeetsIsThrownByTheNextCallAndThenTheAlertGoes() throws Exception {
        SSLEngine client = engine(scene.context("pq"), "localhost", _ -> { });
        SSLEngine server = engine(context("pq", () -> {
            throw new IllegalStateException("the token is gone");
        }), null, _ -> { });
        client.beginHandshake();
        EngineTest.deliver(client, server);
        assertEquals(NEED_WRAP, server.getHandshakeStatus());
        ByteBuffer wire = ByteBuffer.allocate(100);
        EngineTest.assertFails("the token is gone", () -> server.wrap(NOTHING, wire));
        assertEquals(7, server.wrap(NOTHING, wire).bytesProduced());
        assertTrue(server.isOutboundDone() && server.isInboundDone());
    }
}
