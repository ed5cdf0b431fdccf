package org.kemward.programs;

import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import javax.crypto.KEM;
import org.kemward.KemwardProvider;

/** Prints how many KiB resident memory grows over a million operations on 8 threads, with no key destroyed. */
public final class Churn {
    private static final KemwardProvider KEMWARD = new KemwardProvider();

    private Churn() {}

    public static void main(String[] arguments) throws Exception {
        long warm = residentAfter(4_000);
        System.out.println(residentAfter(1_000_000 / 8 / 3 + 1) - warm);
    }

    private static long residentAfter(int exchanges) throws Exception {
        Callable<Void> work = () -> {
            KeyPairGenerator generator = KeyPairGenerator.getInstance("ML-KEM-512", KEMWARD);
            KEM kem = KEM.getInstance("ML-KEM-512", KEMWARD);
            for (int count = 0; count < exchanges; count++) {
                KeyPair pair = generator.generateKeyPair();
                KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate();
                if (!sent.key().equals(kem.newDecapsulator(pair.getPrivate()).decapsulate(sent.encapsulation()))) {
                    throw new AssertionError("the secrets differ");
                }
            }
            return null;
        };
        try (ExecutorService threads = Executors.newFixedThreadPool(8)) {
            for (Future<Void> done : threads.invokeAll(Collections.nCopies(8, work))) {
                done.get();
            }
        }
        return Long.parseLong(Files.readString(Path.of("/proc/self/status")).replaceFirst("(?s).*VmRSS:\\s*(\\d+).*", "$1"));
    }
}
