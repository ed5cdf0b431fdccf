package org.kemward.internal.jetty;

import javax.net.ssl.SSLEngine;

/** Jetty's own ALPN processors take only the engines of {@code java.base}, so the two here take Kemward's. */
final class Engines {
    private Engines() {}

    static boolean isKemwards(SSLEngine engine) {
        return engine.getClass().getName().startsWith("org.kemward.");
    }
}
