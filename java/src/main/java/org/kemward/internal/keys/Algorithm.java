package org.kemward.internal.keys;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.NativeException;

/** A parameter set that the native library has. Its keys give {@code family} as their algorithm, as the JDK's do. */
public record Algorithm(String name, String family, Use use, String oid, List<String> aliases, Sizes sizes) {
    public enum Use { KEM, AGREEMENT, SIGNATURE, VERIFICATION }

    public record Sizes(int publicKey, int signature, int ciphertext, int secret) {}

    private static final String NIST = "2.16.840.1.101.3.4.";

    public static final List<Algorithm> ALL = table();

    private static List<Algorithm> table() {
        List<Algorithm> rows = new ArrayList<>();
        add(rows, "ML-KEM-768", "ML-KEM", Use.KEM, NIST + "4.2", "MLKEM768");
        add(rows, "ML-KEM-512", "ML-KEM", Use.KEM, NIST + "4.1", "MLKEM512");
        add(rows, "ML-KEM-1024", "ML-KEM", Use.KEM, NIST + "4.3", "MLKEM1024");
        for (String hybrid : List.of("X25519MLKEM768", "X448MLKEM1024", "SecP256r1MLKEM768", "SecP384r1MLKEM1024")) {
            add(rows, hybrid, hybrid, Use.KEM, null);
        }
        add(rows, "X25519", "XDH", Use.AGREEMENT, "1.3.101.110");
        add(rows, "X448", "XDH", Use.AGREEMENT, "1.3.101.111");
        add(rows, "ML-DSA-65", "ML-DSA", Use.SIGNATURE, NIST + "3.18", "MLDSA65");
        add(rows, "ML-DSA-44", "ML-DSA", Use.SIGNATURE, NIST + "3.17", "MLDSA44");
        add(rows, "ML-DSA-87", "ML-DSA", Use.SIGNATURE, NIST + "3.19", "MLDSA87");
        int arc = 20;
        for (String hash : List.of("SHA2", "SHAKE")) {
            for (String set : List.of("128s", "128f", "192s", "192f", "256s", "256f")) {
                add(rows, "SLH-DSA-" + hash + "-" + set, "SLH-DSA", Use.SIGNATURE, NIST + "3." + arc++);
            }
        }
        add(rows, "LMS", "HSS/LMS", Use.VERIFICATION, "1.2.840.113549.1.9.16.3.17", "HSS", "id-alg-hss-lms-hashsig");
        return List.copyOf(rows);
    }

    private static void add(List<Algorithm> rows, String name, String family, Use use, String oid, String... aliases) {
        try (Call call = new Call()) {
            MemorySegment found = call.allocate(4 * Long.BYTES);
            call.run(Function.ALGORITHM, call.text(name), found.address());
            long[] sizes = found.toArray(JAVA_LONG);
            rows.add(new Algorithm(name, family, use, oid, List.of(aliases),
                    new Sizes((int) sizes[0], (int) sizes[1], (int) sizes[2], (int) sizes[3])));
        } catch (NativeException withheld) {
            // A FIPS build has fewer algorithms.
            return;
        }
    }

    static Optional<Algorithm> named(String name, List<Algorithm> among) {
        return among.stream().filter(row -> row.name.equalsIgnoreCase(name)).findFirst();
    }

    /** A hybrid has no OID, so its keys are encoded raw. */
    boolean isHybrid() {
        return oid == null;
    }

    @Override
    public String toString() {
        return name;
    }
}
