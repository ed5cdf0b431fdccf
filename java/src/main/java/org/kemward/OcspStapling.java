package org.kemward;

import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.Function;
import javax.net.ssl.KeyManager;
import javax.net.ssl.X509KeyManager;
import org.kemward.internal.tls.StaplingKeyManager;

/** Lets a server staple OCSP responses to its certificates. */
public final class OcspStapling {
    private OcspStapling() {}

    /**
     * Wraps key managers, to be given to {@code SSLContext.init} as they are returned. A response that is about another
     * certificate, wrongly signed or out of date is left out of the handshake, and bytes that are no response fail it.
     *
     * @param managers the server's key managers
     * @param responses gives the DER response for the server's certificate, or null. Each handshake calls it.
     * @return the managers that staple
     */
    public static KeyManager[] keyManagers(KeyManager[] managers, Function<X509Certificate, byte[]> responses) {
        Objects.requireNonNull(responses, "responses");
        return Arrays.stream(managers)
                .map(manager -> manager instanceof X509KeyManager keys ? new StaplingKeyManager(keys, responses) : manager)
                .toArray(KeyManager[]::new);
    }
}
