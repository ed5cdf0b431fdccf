package org.kemward.internal.tls;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;
import javax.net.ssl.SSLHandshakeException;
import org.kemward.internal.ffi.NativeException;

/** Gives a native connection the algorithms that are both enabled and permitted. */
final class Algorithms {
    private static final List<String> HQRT_KEMS = List.of("MLKEM768", "MLKEM1024");

    private final NativeConnection connection;
    private final List<String> disabled = new ArrayList<>();

    private Algorithms(NativeConnection connection) {
        this.connection = connection;
    }

    /** Returns the names that {@code constraints} took away. {@code hqrt} is the policy's value, or null. */
    static List<String> configure(NativeConnection connection, Settings settings, Constraints constraints, String hqrt)
            throws SSLHandshakeException {
        if (settings.current().getProtocols().length == 0) {
            throw new SSLHandshakeException("Kemward speaks only TLSv1.3, which is not enabled");
        }
        if (!constraints.permitsProtocol()) {
            throw new SSLHandshakeException("Kemward speaks only TLSv1.3, which is disabled by " + Constraints.SOURCES);
        }
        Algorithms algorithms = new Algorithms(connection);
        algorithms.setSuites(settings.current().getCipherSuites(), constraints);
        algorithms.setGroups(settings.namedGroups(), constraints);
        algorithms.setSchemes(settings.signatureSchemes(), constraints);
        algorithms.setHqrtKems(hqrt, constraints);
        return algorithms.disabled;
    }

    private void setSuites(String[] chosen, Constraints constraints) throws SSLHandshakeException {
        set("cipher_suites", keep("cipher suite", List.of(chosen), constraints::permitsSuite));
    }

    private void setGroups(String[] chosen, Constraints constraints) throws SSLHandshakeException {
        List<String> enabled = enable("groups", chosen);
        List<String> kept = keep("key exchange group", enabled, constraints::permitsGroup);
        if (kept.size() < enabled.size()) {
            set("groups", kept);
        }
    }

    private void setSchemes(String[] chosen, Constraints constraints) throws SSLHandshakeException {
        List<String> enabled = enable("signature_schemes", chosen);
        if (enabled.stream().allMatch(constraints::permitsScheme)) {
            return;
        }
        // A list that is set is offered whole, and private code points are not to be offered unasked.
        List<String> offered = enabled.stream().filter(name -> chosen != null || !JdkNames.scheme(name).isPrivate()).toList();
        List<String> kept = keep("signature scheme", offered, constraints::permitsScheme);
        if (kept.stream().noneMatch(name -> JdkNames.scheme(name).signsHandshakes())) {
            throw noneLeft("signature scheme for handshakes", offered);
        }
        set("signature_schemes", kept);
    }

    private void setHqrtKems(String hqrt, Constraints constraints) throws SSLHandshakeException {
        if (!"require".equals(hqrt) && HQRT_KEMS.stream().noneMatch(constraints::permitsGroup)) {
            disabled.addAll(HQRT_KEMS);
            connection.set("hqrt", "off");
        } else if (!HQRT_KEMS.stream().allMatch(constraints::permitsGroup)) {
            set("hqrt_kems", keep("KEM for HQRT", HQRT_KEMS, constraints::permitsGroup));
        }
    }

    /** Returns what the engine would now use, by its main names, so that no alias gets past a constraint. */
    private List<String> enable(String option, String[] chosen) {
        if (chosen != null) {
            set(option, Arrays.stream(chosen).filter(name -> isKnown(option, name)).toList());
        }
        String names = connection.text(option);
        return names.isEmpty() ? List.of() : List.of(names.split(","));
    }

    /** {@code SSLParameters} has providers ignore the names that they do not know. */
    private boolean isKnown(String option, String name) {
        try {
            connection.set(option, name);
            return true;
        } catch (NativeException unknown) {
            return false;
        }
    }

    private List<String> keep(String kind, List<String> enabled, Predicate<String> isPermitted)
            throws SSLHandshakeException {
        List<String> kept = new ArrayList<>();
        enabled.forEach(name -> (isPermitted.test(name) ? kept : disabled).add(name));
        if (kept.isEmpty() && !enabled.isEmpty()) {
            throw noneLeft(kind, enabled);
        }
        return kept;
    }

    private static SSLHandshakeException noneLeft(String kind, List<String> enabled) {
        return new SSLHandshakeException(
                "every enabled " + kind + " is disabled by " + Constraints.SOURCES + ": " + String.join(", ", enabled));
    }

    private void set(String option, List<String> names) {
        connection.set(option, String.join(",", names));
    }
}
