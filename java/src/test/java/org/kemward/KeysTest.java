package org.kemward;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.kemward.Scene.KEMWARD;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.NotSerializableException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.math.BigInteger;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.InvalidParameterException;
import java.security.KeyFactory;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.Provider;
import java.security.Signature;
import java.security.SignatureException;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.NamedParameterSpec;
import java.security.spec.PKCS8EncodedKeySpec;
import java.security.spec.X509EncodedKeySpec;
import java.security.spec.XECPublicKeySpec;
import java.util.Arrays;
import java.util.stream.Stream;
import javax.crypto.DecapsulateException;
import javax.crypto.KDF;
import javax.crypto.KEM;
import javax.crypto.KeyAgreement;
import javax.crypto.ShortBufferException;
import javax.crypto.spec.HKDFParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The life of a key, and the exceptions that the JCA specifies. */
class KeysTest {
    static Stream<String> generators() {
        return KEMWARD.getServices().stream().filter(service -> service.getType().equals("KeyPairGenerator"))
                .map(Provider.Service::getAlgorithm);
    }

    private static KeyPair generate(String algorithm) throws Exception {
        return KeyPairGenerator.getInstance(algorithm, KEMWARD).generateKeyPair();
    }

    static Object reserialize(Object value) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        new ObjectOutputStream(bytes).writeObject(value);
        return new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
    }

    @ParameterizedTest
    @MethodSource("generators")
    void aKeySurvivesEncodingAndSerializationAndCanBeDestroyed(String algorithm) throws Exception {
        KeyPair pair = generate(algorithm);
        KeyFactory factory = KeyFactory.getInstance(pair.getPublic().getAlgorithm(), KEMWARD);
        byte[] open = pair.getPublic().getEncoded();
        byte[] secret = pair.getPrivate().getEncoded();
        assertEquals(pair.getPublic(), factory.generatePublic(new X509EncodedKeySpec(open)));
        assertArrayEquals(secret, factory.generatePrivate(new PKCS8EncodedKeySpec(secret)).getEncoded());
        KeyPair copy = (KeyPair) reserialize(pair);
        assertEquals(pair.getPublic(), copy.getPublic());
        assertEquals(pair.getPrivate(), copy.getPrivate());
        for (int length : new int[] {0, 5, open.length - 1}) {
            assertThrows(InvalidKeySpecException.class, () -> factory.generatePublic(new X509EncodedKeySpec(Arrays.copyOf(open, length))));
        }
        assertThrows(InvalidKeySpecException.class, () -> factory.generatePrivate(new PKCS8EncodedKeySpec(open)));

        pair.getPrivate().destroy();
        assertTrue(pair.getPrivate().isDestroyed());
        assertThrows(IllegalStateException.class, pair.getPrivate()::getEncoded);
        assertThrows(InvalidKeyException.class, () -> factory.translateKey(pair.getPrivate()));
        assertThrows(NotSerializableException.class, () -> reserialize(pair));
        assertArrayEquals(secret, copy.getPrivate().getEncoded());
    }

    @Test
    void keysThatVersionOneSerializedStillOpen() throws Exception {
        try (ObjectInputStream input = new ObjectInputStream(KeysTest.class.getResourceAsStream("/keys-v1.ser"))) {
            for (String algorithm : new String[] {"ML-KEM-512", "X25519MLKEM768"}) {
                KeyPair pair = (KeyPair) input.readObject();
                KEM kem = KEM.getInstance(algorithm, KEMWARD);
                KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate();
                assertEquals(sent.key(), kem.newDecapsulator(pair.getPrivate()).decapsulate(sent.encapsulation()));
            }
        }
    }

    private static byte[] asGlassless(String name, byte[] raw) throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream data = new DataOutputStream(bytes);
        data.writeBytes("HKEM\0\1");
        data.writeUTF(name);
        data.writeUTF(name);
        data.writeInt(raw.length);
        data.write(raw);
        return bytes.toByteArray();
    }

    @ParameterizedTest
    @CsvSource({"X25519MLKEM768,1120,64", "X448MLKEM1024,1624,88", "SecP256r1MLKEM768,1153,64", "SecP384r1MLKEM1024,1665,80"})
    void aHybridLoadsFromGlasslessAndTakesOneCallAnOperation(String name, int ciphertext, int secret) throws Exception {
        KeyPair pair = generate(name);
        KeyFactory factory = KeyFactory.getInstance(name, KEMWARD);
        KEM kem = KEM.getInstance(name, KEMWARD);
        KEM.Encapsulator sender = kem.newEncapsulator(
                factory.generatePublic(new X509EncodedKeySpec(asGlassless(name, pair.getPublic().getEncoded()))));
        KEM.Decapsulator receiver = kem.newDecapsulator(
                factory.generatePrivate(new PKCS8EncodedKeySpec(asGlassless(name, pair.getPrivate().getEncoded()))));
        long before = callsBesideCleaning();
        KEM.Encapsulated sent = sender.encapsulate(0, secret, "HmacSHA256");
        byte[] whole = receiver.decapsulate(sent.encapsulation()).getEncoded();
        assertEquals(2, callsBesideCleaning() - before);
        assertEquals(new SecretKeySpec(whole, "HmacSHA256"), sent.key());
        assertEquals(sent.key(), receiver.decapsulate(sent.encapsulation(), 0, secret, "HmacSHA256"));
        assertArrayEquals(new int[] {ciphertext, secret}, new int[] {sent.encapsulation().length, whole.length});
        for (int[] part : new int[][] {{0, 32}, {secret - 32, secret}, {16, 48}, {1, secret}, {0, secret - 1}}) {
            assertThrows(UnsupportedOperationException.class, () -> sender.encapsulate(part[0], part[1], "AES"));
            assertThrows(UnsupportedOperationException.class,
                    () -> receiver.decapsulate(sent.encapsulation(), part[0], part[1], "Generic"));
        }
    }

    @Test
    void anyPartOfAnMlKemSecretIsAKey() throws Exception {
        KeyPair pair = generate("ML-KEM-768");
        KEM kem = KEM.getInstance("ML-KEM", KEMWARD);
        KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate(8, 24, "AES");
        KEM.Decapsulator receiver = kem.newDecapsulator(pair.getPrivate());
        assertEquals(new SecretKeySpec(receiver.decapsulate(sent.encapsulation()).getEncoded(), 8, 16, "AES"), sent.key());
        assertEquals(sent.key(), receiver.decapsulate(sent.encapsulation(), 8, 24, "AES"));
    }

    private static long callsBesideCleaning() {
        return KemwardProvider.nativeCalls().entrySet().stream().filter(entry -> !entry.getKey().endsWith("_free"))
                .mapToLong(entry -> entry.getValue()).sum();
    }

    @Test
    void aKeyWorksAfterThousandsOfOthersHavePushedItOutOfNativeMemory() throws Exception {
        KeyPair pair = generate("X25519MLKEM768");
        KEM kem = KEM.getInstance("X25519MLKEM768", KEMWARD);
        KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate();
        for (int count = 0; count < 2000; count++) {
            generate("X25519");
        }
        assertEquals(sent.key(), kem.newDecapsulator(pair.getPrivate()).decapsulate(sent.encapsulation()));
    }

    @Test
    void kemsRefuseWrongKeysLengthsAndRanges() throws Exception {
        KeyPair pair = generate("ML-KEM-768");
        KEM kem = KEM.getInstance("ML-KEM-768", KEMWARD);
        for (KeyPair wrong : new KeyPair[] {generate("ML-KEM-512"), generate("ML-DSA"), generate("X25519MLKEM768"),
            KeyPairGenerator.getInstance("EC").generateKeyPair(), new KeyPair(null, null)}) {
            assertThrows(InvalidKeyException.class, () -> kem.newEncapsulator(wrong.getPublic()));
            assertThrows(InvalidKeyException.class, () -> kem.newDecapsulator(wrong.getPrivate()));
        }
        assertThrows(InvalidAlgorithmParameterException.class, () -> kem.newDecapsulator(pair.getPrivate(), NamedParameterSpec.X448));
        KEM.Encapsulator sender = kem.newEncapsulator(pair.getPublic());
        KEM.Decapsulator receiver = kem.newDecapsulator(pair.getPrivate());
        assertThrows(IndexOutOfBoundsException.class, () -> sender.encapsulate(0, 33, "AES"));
        assertThrows(IndexOutOfBoundsException.class, () -> receiver.decapsulate(new byte[1088], 9, 8, "AES"));
        assertThrows(NullPointerException.class, () -> sender.encapsulate(0, 32, null));
        assertThrows(DecapsulateException.class, () -> receiver.decapsulate(new byte[1087]));
        pair.getPrivate().destroy();
        assertThrows(IllegalStateException.class, () -> receiver.decapsulate(new byte[1088]));

        byte[] outOfRange = pair.getPublic().getEncoded();
        Arrays.fill(outOfRange, 22, 30, (byte) 0xff);
        assertThrows(InvalidKeySpecException.class, () -> KeyFactory.getInstance("ML-KEM", KEMWARD).generatePublic(new X509EncodedKeySpec(outOfRange)));
    }

    @Test
    void theOtherServicesRefuseWhatDoesNotFit() throws Exception {
        KeyPairGenerator generator = KeyPairGenerator.getInstance("ML-DSA", KEMWARD);
        assertThrows(InvalidParameterException.class, () -> generator.initialize(2048));
        assertThrows(InvalidAlgorithmParameterException.class, () -> generator.initialize(NamedParameterSpec.ML_KEM_768));

        Signature signature = Signature.getInstance("ML-DSA-65", KEMWARD);
        assertThrows(InvalidKeyException.class, () -> signature.initSign(generate("ML-DSA-44").getPrivate()));
        signature.initVerify(generator.generateKeyPair().getPublic());
        assertThrows(SignatureException.class, () -> signature.verify(new byte[3308]));
        assertFalse(signature.verify(new byte[3309]));

        KeyAgreement agreement = KeyAgreement.getInstance("XDH", KEMWARD);
        agreement.init(generate("X25519").getPrivate());
        assertThrows(IllegalStateException.class, agreement::generateSecret);
        assertThrows(InvalidKeyException.class, () -> agreement.doPhase(generate("X448").getPublic(), true));
        assertThrows(InvalidKeyException.class, () -> agreement.doPhase(KeyFactory.getInstance("XDH", KEMWARD)
                .generatePublic(new XECPublicKeySpec(NamedParameterSpec.X25519, BigInteger.ONE)), true));
        agreement.doPhase(generate("X25519").getPublic(), true);
        assertThrows(ShortBufferException.class, () -> agreement.generateSecret(new byte[32], 1));

        KDF kdf = KDF.getInstance("HKDF-SHA256", KEMWARD);
        assertThrows(InvalidAlgorithmParameterException.class, () -> kdf.deriveData(HKDFParameterSpec.ofExtract().thenExpand(null, Integer.MAX_VALUE)));
        assertThrows(InvalidAlgorithmParameterException.class,
                () -> kdf.deriveData(HKDFParameterSpec.expandOnly(new SecretKeySpec(new byte[31], "Generic"), null, 1)));
        assertThrows(InvalidKeyException.class, () -> Hkem.wrap(generate("X25519").getPublic(), generate("ML-KEM").getPublic(), new byte[16]));
    }

    @Test
    void theProviderSaysWhatItHas() {
        assertTrue(KEMWARD.isAlgorithmAvailable("x448mlkem1024") && KEMWARD.isAlgorithmAvailable("HSS"));
        assertFalse(KEMWARD.isAlgorithmAvailable("Kyber768") || KEMWARD.isFIPSMode());
    }
}
