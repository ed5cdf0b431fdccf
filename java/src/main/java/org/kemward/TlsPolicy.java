package org.kemward;

import java.security.Security;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What Kemward's TLS demands beyond {@code SSLParameters}. It is immutable: each setter gives a copy. */
public final class TlsPolicy {
    /** How much of a connection must be quantum-safe. */
    public enum Require {
        /** Nothing: connections are reported and not refused. */
        NONE,
        /** Confidentiality. */
        KEY_EXCHANGE,
        /** Confidentiality, and every authentication that takes place. */
        ALL
    }

    /** Whether an optional protocol is used. */
    public enum Preference {
        /** Never. */
        OFF,
        /** When the peer has it. */
        PREFER,
        /** Always: a peer without it is turned away. */
        REQUIRE
    }

    private static final List<String> PROPERTIES =
            List.of("kemward.tls.require", "kemward.tls.hqrt", "kemward.tls.kemtls");
    private static final List<String> BY_DEMAND = List.of("none", "key-exchange", "all", "off", "prefer", "require");

    private final Map<String, String> options;

    private TlsPolicy(Map<String, String> options) {
        this.options = Map.copyOf(options);
    }

    /** Requires nothing. A client offers neither HQRT nor KEMTLS, and a server answers when they are offered. */
    public static TlsPolicy defaults() {
        return new TlsPolicy(Map.of("require", "none"));
    }

    /**
     * The defaults, changed by {@code kemward.tls.require}, {@code kemward.tls.hqrt} and {@code kemward.tls.kemtls}.
     * Each is a system property, or else a line in {@code java.security}.
     *
     * @throws IllegalArgumentException if one has a value that the command's flag of that name would not take, or
     *     another system property starts with {@code kemward.tls.}
     */
    public static TlsPolicy fromSystemProperties() {
        for (Object name : System.getProperties().keySet()) {
            if (name instanceof String text && text.startsWith("kemward.tls.") && !PROPERTIES.contains(text)) {
                throw new IllegalArgumentException("the property " + text + " is not one of " + PROPERTIES);
            }
        }
        return defaults().withProperty("require", Require.values()).withProperty("hqrt", Preference.values())
                .withProperty("kemtls", Preference.values());
    }

    /** Sets the level that every connection must reach before it carries data. */
    public TlsPolicy require(Require level) {
        return with("require", spell(level.name()));
    }

    /** Sets the use of HQRT, which keeps resumption quantum-safe with no ML-KEM in the resumed handshake. */
    public TlsPolicy hqrt(Preference preference) {
        return with("hqrt", spell(preference.name()));
    }

    /** Sets the use of KEMTLS, in which a certificate's KEM key authenticates in place of a signature. */
    public TlsPolicy kemtls(Preference preference) {
        return with("kemtls", spell(preference.name()));
    }

    private static String spell(String constant) {
        return constant.trim().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    private TlsPolicy withProperty(String option, Enum<?>[] values) {
        String given = System.getProperty("kemward.tls." + option, Security.getProperty("kemward.tls." + option));
        List<String> known = Arrays.stream(values).map(value -> spell(value.name())).toList();
        if (given != null && !known.contains(spell(given))) {
            throw new IllegalArgumentException("kemward.tls." + option + " is \"" + given + "\", not one of " + known);
        }
        return given == null ? this : with(option, spell(given));
    }

    private TlsPolicy with(String option, String value) {
        Map<String, String> changed = new HashMap<>(options);
        changed.put(option, value);
        return new TlsPolicy(changed);
    }

    /** Each option as the one of the two policies has it that demands more. */
    TlsPolicy atLeast(TlsPolicy other) {
        Map<String, String> merged = new HashMap<>(options);
        other.options.forEach((option, value) -> merged.merge(option, value,
                (first, second) -> BY_DEMAND.indexOf(first) < BY_DEMAND.indexOf(second) ? second : first));
        return new TlsPolicy(merged);
    }

    Map<String, String> options() {
        return options;
    }

    @Override
    public String toString() {
        return "TlsPolicy" + options;
    }
}
