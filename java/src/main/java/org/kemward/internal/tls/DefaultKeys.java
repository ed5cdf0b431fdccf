package org.kemward.internal.tls;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.KeyStoreException;
import java.util.Arrays;
import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;

/** The default context's keys, from the {@code javax.net.ssl.keyStore} properties of the JSSE Reference Guide. */
final class DefaultKeys {
    private DefaultKeys() {}

    static KeyManager[] managers() throws GeneralSecurityException, IOException {
        String file = System.getProperty("javax.net.ssl.keyStore", "");
        String type = System.getProperty("javax.net.ssl.keyStoreType", KeyStore.getDefaultType());
        String provider = System.getProperty("javax.net.ssl.keyStoreProvider", "");
        char[] given = System.getProperty("javax.net.ssl.keyStorePassword", "").toCharArray();
        char[] password = given.length == 0 ? null : given;
        boolean isToken = type.equals("PKCS11");
        if (isToken && !file.equals("NONE")) {
            throw new KeyStoreException("a key store of type PKCS11 must be named NONE");
        }
        try (InputStream input = file.isEmpty() || file.equals("NONE") ? null : new FileInputStream(file)) {
            KeyStore store = null;
            if (!type.isEmpty()) {
                store = provider.isEmpty() ? KeyStore.getInstance(type) : KeyStore.getInstance(type, provider);
                store.load(input, password);
            }
            KeyManagerFactory factory = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
            factory.init(store, isToken ? null : password);
            return factory.getKeyManagers();
        } finally {
            Arrays.fill(given, '\0');
        }
    }
}
