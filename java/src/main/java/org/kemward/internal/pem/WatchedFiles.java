package org.kemward.internal.pem;

import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.X509Certificate;
import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;

/** Keeps up with a chain, its key and some roots. Handshakes do the looking, so there is no thread to stop. */
public final class WatchedFiles {
    private static final Duration INTERVAL = Duration.ofMillis(500);
    /** A file that was written more recently may still be growing. */
    private static final Duration SETTLED = Duration.ofMillis(500);

    /** The two parts reload apart, so that a broken key does not keep a removed root in use. */
    private final Part<Credential> credential;
    private final Part<X509TrustManager> trust;
    private Managers managers;
    private long lastLook = System.nanoTime();

    /** {@code chain} and {@code key} are null for a client with no certificate. */
    public WatchedFiles(Path chain, Path key, Path roots) throws IOException, GeneralSecurityException {
        credential = chain == null ? new Part<>(List.of(), (_, _) -> null)
                : new Part<>(List.of(chain, key), (files, previous) -> Credential.read(files[0], files[1], previous));
        trust = new Part<>(List.of(roots), (files, _) -> trusting(files[0].certificates()));
        managers = new Managers(this, credential.value, trust.value);
    }

    private static X509TrustManager trusting(X509Certificate[] roots) throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        for (int at = 0; at < roots.length; at++) {
            store.setCertificateEntry("root " + at, roots[at]);
        }
        TrustManagerFactory factory = TrustManagerFactory.getInstance("PKIX");
        factory.init(store);
        return (X509TrustManager) factory.getTrustManagers()[0];
    }

    /** Whoever comes during a look waits for it, since after an idle time the managers may be long out of date. */
    public synchronized Managers current() {
        if (System.nanoTime() - lastLook >= INTERVAL.toNanos()) {
            if (credential.refresh() | trust.refresh()) {
                managers = new Managers(this, credential.value, trust.value);
            }
            lastLook = System.nanoTime();
        }
        return managers;
    }

    private interface Reader<T> {
        T read(PemFile[] files, T previous) throws IOException, GeneralSecurityException;
    }

    /** The last good value of some files that belong together. */
    private static final class Part<T> {
        private final List<Path> paths;
        private final Reader<T> reader;
        private byte[][] inUse;
        private byte[][] lastSeen;
        private String lastFault;
        T value;

        Part(List<Path> paths, Reader<T> reader) throws IOException, GeneralSecurityException {
            this.paths = paths;
            this.reader = reader;
            load();
        }

        boolean refresh() {
            try {
                boolean hasChanged = load();
                lastFault = null;
                return hasChanged;
            } catch (IOException | GeneralSecurityException e) {
                if (!e.toString().equals(lastFault)) {
                    System.getLogger("org.kemward").log(Level.WARNING, e.getMessage() + "; the last good files stay in use");
                }
                lastFault = e.toString();
                return false;
            }
        }

        /** Contents are compared, since a file that is swapped in may have any time and the same size. */
        private boolean load() throws IOException, GeneralSecurityException {
            PemFile[] files = new PemFile[paths.size()];
            byte[][] digests = new byte[files.length][];
            try {
                boolean isSettled = true;
                for (int at = 0; at < files.length; at++) {
                    files[at] = new PemFile(paths.get(at));
                    digests[at] = files[at].digest();
                    Instant written = Files.getLastModifiedTime(paths.get(at)).toInstant();
                    isSettled &= Duration.between(written, Instant.now()).abs().compareTo(SETTLED) >= 0;
                }
                isSettled |= inUse == null || Arrays.deepEquals(digests, lastSeen);
                lastSeen = digests;
                if (!isSettled || Arrays.deepEquals(digests, inUse)) {
                    return false;
                }
                value = reader.read(files, value);
                inUse = digests;
                return true;
            } finally {
                Arrays.stream(files).filter(file -> file != null).forEach(PemFile::close);
            }
        }
    }
}
