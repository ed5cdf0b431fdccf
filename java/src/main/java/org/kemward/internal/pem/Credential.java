package org.kemward.internal.pem;

import java.io.NotSerializableException;
import java.io.ObjectOutputStream;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.security.GeneralSecurityException;
import java.security.PrivateKey;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import org.kemward.internal.ffi.Call;
import org.kemward.internal.ffi.Function;
import org.kemward.internal.ffi.Handle;
import org.kemward.internal.ffi.NativeException;

/** A chain that is valid now, and the key that belongs to it. */
record Credential(X509Certificate[] chain, PrivateKey key) {
    private static final Cleaner CLEANER = Cleaner.create();

    /** {@code previous} is what it is to replace, if anything. */
    static Credential read(PemFile chainFile, PemFile keyFile, Credential previous) throws GeneralSecurityException {
        X509Certificate[] chain = chainFile.certificates();
        X509Certificate leaf = chain[0];
        try {
            leaf.checkValidity();
        } catch (CertificateException e) {
            throw chainFile.fault("the certificate is valid only from " + leaf.getNotBefore().toInstant() + " to "
                    + leaf.getNotAfter().toInstant());
        }
        if (previous != null && previous.continues(chain[chain.length - 1])) {
            throw chainFile.fault("it is cut short: it lacks the intermediate that the chain in use has");
        }
        byte[] der = keyFile.privateKey();
        byte[] certificate = leaf.getEncoded();
        try (Call call = new Call()) {
            Handle handle = call.make(Function.KEY_LOAD, Function.KEY_FREE, 0, call.bytes(der), der.length);
            long key = call.hold(handle);
            handle.close();
            call.make(Function.CREDENTIAL_NEW, Function.CREDENTIAL_FREE, call.bytes(certificate), certificate.length, key)
                    .close();
            return new Credential(chain, new Pkcs8Key(leaf.getPublicKey().getAlgorithm(),
                    call.fetch(Function.KEY_GET, key, call.text("encoded"))));
        } catch (NativeException e) {
            throw keyFile.fault("it cannot serve " + chainFile.path + ": " + e.getMessage());
        } finally {
            Arrays.fill(der, (byte) 0);
        }
    }

    /** Whether an intermediate here is the issuer of {@code last}. A file that ends between two blocks still parses. */
    private boolean continues(X509Certificate last) {
        return Arrays.stream(chain).skip(1)
                .filter(known -> !known.getSubjectX500Principal().equals(known.getIssuerX500Principal()))
                .anyMatch(known -> known.getSubjectX500Principal().equals(last.getIssuerX500Principal()));
    }

    /** The engine takes a key by its encoding, so no provider has to know the algorithm. */
    private static final class Pkcs8Key implements PrivateKey {
        private static final long serialVersionUID = 1L;

        private final String algorithm;
        private final byte[] encoded;

        Pkcs8Key(String algorithm, byte[] encoded) {
            this.algorithm = algorithm;
            this.encoded = encoded;
            CLEANER.register(this, () -> Arrays.fill(encoded, (byte) 0));
        }

        @Override
        public String getAlgorithm() {
            return algorithm;
        }

        @Override
        public String getFormat() {
            return "PKCS#8";
        }

        @Override
        public byte[] getEncoded() {
            try {
                return encoded.clone();
            } finally {
                Reference.reachabilityFence(this);
            }
        }

        private void writeObject(ObjectOutputStream output) throws NotSerializableException {
            throw new NotSerializableException("the key stays in its file");
        }
    }
}
