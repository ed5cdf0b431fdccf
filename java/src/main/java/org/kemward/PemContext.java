package org.kemward;

import java.io.IOException;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.util.Objects;
import javax.net.ssl.KeyManager;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManager;
import org.kemward.internal.pem.Managers;
import org.kemward.internal.pem.WatchedFiles;

/**
 * Makes a TLS 1.3 {@code SSLContext} from PEM files, such as those of {@code kemward ca issue}. The provider need not
 * be registered.
 *
 * <p>A handshake that starts two seconds after a file was replaced uses the new one, and resumes no older session.
 * Files that cannot be used leave the last good ones in place, with a warning to the logger {@code org.kemward}.
 *
 * <p>Each method throws {@link IOException} if a file cannot be read, and {@link GeneralSecurityException} if it cannot
 * be used. The message names the file.
 */
public final class PemContext {
    private PemContext() {}

    /** As {@link #of(Path, Path, Path, TlsPolicy)}, under {@link TlsPolicy#fromSystemProperties}. */
    public static SSLContext of(Path chain, Path key, Path roots) throws IOException, GeneralSecurityException {
        return open(Objects.requireNonNull(chain, "chain"), Objects.requireNonNull(key, "key"), roots, new KemwardProvider());
    }

    /** For a server, or a client with a certificate. It shows {@code chain}, and trusts only {@code roots}. */
    public static SSLContext of(Path chain, Path key, Path roots, TlsPolicy policy)
            throws IOException, GeneralSecurityException {
        return open(Objects.requireNonNull(chain, "chain"), Objects.requireNonNull(key, "key"), roots,
                new KemwardProvider(policy));
    }

    /** As {@link #trusting(Path, TlsPolicy)}, under {@link TlsPolicy#fromSystemProperties}. */
    public static SSLContext trusting(Path roots) throws IOException, GeneralSecurityException {
        return open(null, null, roots, new KemwardProvider());
    }

    /** For a client with no certificate, which trusts only {@code roots}. */
    public static SSLContext trusting(Path roots, TlsPolicy policy) throws IOException, GeneralSecurityException {
        return open(null, null, roots, new KemwardProvider(policy));
    }

    private static SSLContext open(Path chain, Path key, Path roots, KemwardProvider provider)
            throws IOException, GeneralSecurityException {
        SSLContext context = SSLContext.getInstance("TLSv1.3", provider);
        Managers managers = new WatchedFiles(chain, key, Objects.requireNonNull(roots, "roots")).current();
        context.init(new KeyManager[] {managers}, new TrustManager[] {managers.trust()}, null);
        return context;
    }
}
