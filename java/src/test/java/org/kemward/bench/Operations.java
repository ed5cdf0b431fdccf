package org.kemward.bench;

import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.PrivateKey;
import java.security.Provider;
import java.security.PublicKey;
import java.security.Security;
import java.security.Signature;
import javax.crypto.KEM;
import javax.crypto.KeyAgreement;
import org.bouncycastle.jce.provider.BouncyCastleProvider;
import org.kemward.KemwardProvider;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.infra.Blackhole;

/** What is measured. An exchange is a new key pair, an encapsulation and a decapsulation. */
@State(Scope.Thread)
@Warmup(iterations = 5, time = 1)
@Measurement(iterations = 5, time = 1)
public class Operations {
    @Param({"Kemward", "JDK", "BouncyCastle"})
    public String provider;

    private KeyPairGenerator latticeKeys;
    private KeyPairGenerator curveKeys;
    private KeyPairGenerator hybridKeys;
    private KEM lattice;
    private KEM hybrid;
    private KeyAgreement curve;
    private Signature signer;
    private long messages;

    private Provider provider(String inJdk) {
        return switch (provider) {
            case "Kemward" -> new KemwardProvider();
            case "JDK" -> Security.getProvider(inJdk);
            default -> new BouncyCastleProvider();
        };
    }

    @Setup
    public void findServices() throws GeneralSecurityException {
        latticeKeys = KeyPairGenerator.getInstance("ML-KEM-768", provider("SunJCE"));
        lattice = KEM.getInstance("ML-KEM", latticeKeys.getProvider());
        curveKeys = KeyPairGenerator.getInstance("X25519", provider("SunEC"));
        curve = KeyAgreement.getInstance("X25519", curveKeys.getProvider());
        signer = Signature.getInstance("ML-DSA-65", provider("SUN"));
        signer.initSign(KeyPairGenerator.getInstance("ML-DSA-65", signer.getProvider()).generateKeyPair().getPrivate());
        if (provider.equals("Kemward")) {
            hybridKeys = KeyPairGenerator.getInstance("X25519MLKEM768", latticeKeys.getProvider());
            hybrid = KEM.getInstance("X25519MLKEM768", latticeKeys.getProvider());
        }
    }

    private static void exchange(KeyPairGenerator keys, KEM kem, Blackhole sink) throws GeneralSecurityException {
        KeyPair pair = keys.generateKeyPair();
        KEM.Encapsulated sent = kem.newEncapsulator(pair.getPublic()).encapsulate();
        sink.consume(sent.key());
        sink.consume(kem.newDecapsulator(pair.getPrivate()).decapsulate(sent.encapsulation()));
    }

    private byte[] agree(PrivateKey own, PublicKey peer) throws GeneralSecurityException {
        curve.init(own);
        curve.doPhase(peer, true);
        return curve.generateSecret();
    }

    /** The others do the two halves apart, as the JDK's TLS does. */
    @Benchmark
    public void hybridExchange(Blackhole sink) throws GeneralSecurityException {
        if (hybrid != null) {
            exchange(hybridKeys, hybrid, sink);
            return;
        }
        exchange(latticeKeys, lattice, sink);
        KeyPair client = curveKeys.generateKeyPair();
        KeyPair server = curveKeys.generateKeyPair();
        sink.consume(agree(server.getPrivate(), client.getPublic()));
        sink.consume(agree(client.getPrivate(), server.getPublic()));
    }

    @Benchmark
    public void mlKem768Exchange(Blackhole sink) throws GeneralSecurityException {
        exchange(latticeKeys, lattice, sink);
    }

    /** The message changes, since the number of attempts in a deterministic signature depends on it. */
    @Benchmark
    public byte[] mlDsa65Sign() throws GeneralSecurityException {
        signer.update(Long.toString(messages++).getBytes());
        return signer.sign();
    }
}
