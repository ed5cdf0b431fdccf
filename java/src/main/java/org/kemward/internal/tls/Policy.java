package org.kemward.internal.tls;

import java.util.Map;

/** What a {@code TlsPolicy}'s options mean for the choice between Kemward's engine and the JDK's. */
final class Policy {
    private Policy() {}

    /** Whether some peers must be turned away, which the JDK's TLS would not do. */
    static boolean refuses(Map<String, String> options) {
        return !options.get("require").equals("none") || options.containsValue("require");
    }

    /** Whether this side must use Kemward's engine with every peer. Only that engine can offer what is preferred. */
    static boolean binds(Map<String, String> options, boolean isClient) {
        return refuses(options) || isClient && options.containsValue("prefer");
    }
}
