package org.kemward;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.EngineTest.engine;

import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Random;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLException;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The size of records, and the buffers that they pass through. */
class RecordsTest {
    private static Scene scene;

    @BeforeAll
    static void makeChains(@TempDir Path folder) throws Exception {
        scene = new Scene(folder);
        scene.authority("ec", "--algorithm P-256");
    }

    /** One direction, in which no {@code wrap} may produce more than {@code limit}. */
    private record Link(SSLEngine from, SSLEngine to, int limit, ByteBuffer wire, ByteBuffer arrived) {
        Link(SSLEngine from, SSLEngine to, int limit) {
            this(from, to, limit, ByteBuffer.allocate(1 << 17), ByteBuffer.allocate(1 << 17));
        }

        void pass(byte[] bytes) throws SSLException {
            ByteBuffer data = ByteBuffer.wrap(bytes);
            for (int produced = 1; produced > 0;) {
                produced = from.wrap(data, wire).bytesProduced();
                assertTrue(produced <= limit, produced + " bytes");
            }
            wire.flip();
            while (to.unwrap(wire, arrived).bytesConsumed() > 0) {
                EngineTest.runTasks(to);
            }
            wire.compact();
        }
    }

    @ParameterizedTest
    @CsvSource({"true,86", "false,86", "true,1200", "false,1200", "false,100000"})
    void theJdkReadsFlightsAndDataThatKeepToTheMaximumPacketSize(boolean isClient, int size) throws Exception {
        SSLContext jdk = SSLContext.getInstance("TLSv1.3", "SunJSSE");
        jdk.init(scene.keys("SunX509", "ec"), scene.trust("ec"), null);
        SSLEngine ours = engine(scene.context("ec", "ec"), isClient ? "localhost" : null, given -> given.setMaximumPacketSize(size));
        SSLEngine theirs = engine(jdk, isClient ? null : "localhost", _ -> { });
        assertEquals(size, ours.getSSLParameters().getMaximumPacketSize());
        ours.beginHandshake();
        theirs.beginHandshake();
        Link out = new Link(ours, theirs, size);
        Link back = new Link(theirs, ours, Integer.MAX_VALUE);
        for (int round = 0; round < 8; round++) {
            out.pass(new byte[0]);
            back.pass(new byte[0]);
        }
        // The JDK asks for a key update, whose answer must share the limit with the data after it.
        theirs.beginHandshake();
        back.pass(new byte[0]);
        byte[] data = new byte[20_000];
        new Random(1).nextBytes(data);
        out.pass(data);
        assertEquals(ByteBuffer.wrap(data), out.arrived.flip());
    }

    @Test
    void aPacketSizeThatIsTooSmallIsNamed() throws Exception {
        SSLEngine client = engine(scene.context("ec"), "localhost", given -> given.setMaximumPacketSize(85));
        EngineTest.assertFails("at least 86", () -> client.wrap(ByteBuffer.allocate(0), ByteBuffer.allocate(1 << 15)));
    }

    @Test
    void readOnlyBuffersAreLeftAsTheyWereAndAForgedRecordIsNamed() throws Exception {
        SSLContext context = scene.context("ec", "ec");
        SSLEngine client = engine(context, "localhost", _ -> { });
        SSLEngine server = engine(context, null, _ -> { });
        EngineTest.shake(client, server);
        ByteBuffer wire = ByteBuffer.allocate(200);
        ByteBuffer arrived = ByteBuffer.allocateDirect(200);
        client.wrap(ByteBuffer.wrap(new byte[] {1, 2, 3}).position(1).asReadOnlyBuffer(), wire);
        byte[] sent = wire.flip().array().clone();
        server.unwrap(wire.asReadOnlyBuffer(), arrived);
        assertEquals(ByteBuffer.wrap(new byte[] {2, 3}), arrived.flip());
        assertArrayEquals(sent, wire.array());
        String cause = assertThrows(SSLException.class, () -> server.unwrap(wire, arrived.clear())).getMessage();
        assertTrue(cause.contains("record"), cause);
        assertEquals(24, server.wrap(ByteBuffer.allocate(0), wire.clear()).bytesProduced());
    }
}
