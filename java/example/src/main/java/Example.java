import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.Provider;
import javax.crypto.KEM;
import javax.crypto.SecretKey;
import org.kemward.KemwardProvider;

/** Agrees on a secret with a hybrid KEM. */
final class Example {
    private Example() {}

    public static void main(String[] arguments) throws GeneralSecurityException {
        Provider kemward = new KemwardProvider();
        KeyPair pair = KeyPairGenerator.getInstance("X25519MLKEM768", kemward).generateKeyPair();
        KEM kem = KEM.getInstance("X25519MLKEM768", kemward);
        KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate();
        SecretKey received = kem.newDecapsulator(pair.getPrivate()).decapsulate(sent.encapsulation());
        if (!received.equals(sent.key())) {
            throw new IllegalStateException("the secrets differ");
        }
        IO.println("Both sides hold the same secret.");
    }
}
