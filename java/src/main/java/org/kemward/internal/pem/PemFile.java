package org.kemward.internal.pem;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16;

import java.io.ByteArrayInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.function.Predicate;
import java.util.regex.Pattern;

/** What a PEM file (RFC 7468) held at one moment. Closing it wipes that. */
final class PemFile implements AutoCloseable {
    private static final int LIMIT = 16 << 20;
    private static final Pattern BOUNDARY = Pattern.compile("-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----");

    final Path path;

    private final byte[] bytes;
    private final CharBuffer text;

    PemFile(Path path) throws IOException {
        this.path = path;
        // A pipe would hold up the handshake that looks at it.
        if (!Files.isRegularFile(path)) {
            throw new IOException(path + (Files.exists(path) ? ": it is not a regular file" : ": there is no such file"));
        }
        try (InputStream input = new FileInputStream(path.toFile())) {
            bytes = input.readNBytes(LIMIT + 1);
        }
        if (bytes.length > LIMIT) {
            throw new IOException(path + ": it is larger than 16 MiB");
        }
        // Windows PowerShell's `>` writes UTF-16, with a byte order mark.
        boolean isWide = bytes.length > 1 && (bytes[0] == -1 && bytes[1] == -2 || bytes[0] == -2 && bytes[1] == -1);
        text = (isWide ? UTF_16 : ISO_8859_1).decode(ByteBuffer.wrap(bytes));
    }

    GeneralSecurityException fault(String reason) {
        return new GeneralSecurityException(path + ": " + reason);
    }

    byte[] digest() throws GeneralSecurityException {
        return MessageDigest.getInstance("SHA-256").digest(bytes);
    }

    X509Certificate[] certificates() throws GeneralSecurityException {
        List<X509Certificate> found = new ArrayList<>();
        for (byte[] der : blocks("certificate", "CERTIFICATE"::equals)) {
            try {
                found.add((X509Certificate)
                        CertificateFactory.getInstance("X.509").generateCertificate(new ByteArrayInputStream(der)));
            } catch (CertificateException e) {
                throw fault("certificate " + (found.size() + 1) + " is damaged: " + e.getMessage());
            }
        }
        return found.toArray(X509Certificate[]::new);
    }

    byte[] privateKey() throws GeneralSecurityException {
        if (Pattern.compile("BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: 4,ENCRYPTED").matcher(text).find()) {
            throw fault("the key is under a passphrase; give one that is not, or use a KeyStore");
        }
        List<byte[]> keys = blocks("private key", label -> label.endsWith("PRIVATE KEY"));
        if (keys.size() > 1) {
            keys.forEach(key -> Arrays.fill(key, (byte) 0));
            throw fault("it holds " + keys.size() + " private keys, and one is needed");
        }
        return keys.getFirst();
    }

    private List<byte[]> blocks(String kind, Predicate<String> isWanted) throws GeneralSecurityException {
        if (text.chars().anyMatch(character -> character == 0)) {
            throw fault("it is not PEM text: it is DER, PKCS#12, or UTF-16 with no byte order mark");
        }
        List<byte[]> blocks = new ArrayList<>();
        var boundaries = BOUNDARY.matcher(text);
        int after = 0;
        while (boundaries.find()) {
            String label = boundaries.group(2);
            int body = boundaries.end();
            if (!boundaries.group(1).equals("BEGIN") || !boundaries.find() || !boundaries.group(1).equals("END")) {
                throw fault("it is cut short or damaged: its BEGIN and END lines do not pair up");
            }
            if (isWanted.test(label)) {
                blocks.add(decode(text.subSequence(body, boundaries.start())));
            }
            after = boundaries.end();
        }
        if (Pattern.compile("(?m)^-{1,5}(B[A-Z -]*)?\\z").matcher(text.subSequence(after, text.length())).find()) {
            throw fault("it is cut short in a BEGIN line");
        }
        if (blocks.isEmpty()) {
            throw fault("it holds no " + kind + " in PEM");
        }
        return blocks;
    }

    private byte[] decode(CharBuffer body) throws GeneralSecurityException {
        ByteBuffer base64 = ISO_8859_1.encode(body);
        byte[] exact = Arrays.copyOf(base64.array(), base64.limit());
        try {
            return Base64.getMimeDecoder().decode(exact);
        } catch (IllegalArgumentException e) {
            throw fault("its base64 is damaged");
        } finally {
            Arrays.fill(base64.array(), (byte) 0);
            Arrays.fill(exact, (byte) 0);
        }
    }

    @Override
    public void close() {
        Arrays.fill(bytes, (byte) 0);
        Arrays.fill(text.array(), '\0');
    }
}
