package org.kemward.internal.tls;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.security.cert.CertificateEncodingException;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.ArrayList;
import java.util.List;
import javax.security.auth.x500.X500Principal;

/** Lists of certificates and of names, which cross the C ABI as DER values that follow one another. */
final class Der {
    private Der() {}

    static byte[] join(X509Certificate[] certificates) throws CertificateEncodingException {
        ByteArrayOutputStream joined = new ByteArrayOutputStream();
        for (X509Certificate certificate : certificates) {
            joined.writeBytes(certificate.getEncoded());
        }
        return joined.toByteArray();
    }

    /** Read one by one: read together, a PKCS#7 bundle in a certificate's place would be unpacked. */
    static X509Certificate[] certificates(byte[] joined) throws CertificateException {
        CertificateFactory factory = CertificateFactory.getInstance("X.509");
        List<X509Certificate> chain = new ArrayList<>();
        for (ByteArrayInputStream input = new ByteArrayInputStream(joined); input.available() > 0;) {
            chain.add((X509Certificate) factory.generateCertificate(input));
        }
        return chain.toArray(X509Certificate[]::new);
    }

    /** Null if there are none or one is malformed, since they are only a hint. */
    static X500Principal[] names(byte[] joined) {
        List<X500Principal> names = new ArrayList<>();
        try {
            for (ByteArrayInputStream input = new ByteArrayInputStream(joined); input.available() > 0;) {
                names.add(new X500Principal(input));
            }
        } catch (IllegalArgumentException malformed) {
            return null;
        }
        return names.isEmpty() ? null : names.toArray(X500Principal[]::new);
    }
}
