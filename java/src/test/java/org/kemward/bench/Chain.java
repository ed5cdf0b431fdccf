package org.kemward.bench;

import java.io.ByteArrayInputStream;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.KeyStore;
import java.security.Signature;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.ECGenParameterSpec;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import org.bouncycastle.asn1.ASN1Encodable;
import org.bouncycastle.asn1.ASN1Integer;
import org.bouncycastle.asn1.DERBitString;
import org.bouncycastle.asn1.DERSequence;
import org.bouncycastle.asn1.x500.X500Name;
import org.bouncycastle.asn1.x509.AlgorithmIdentifier;
import org.bouncycastle.asn1.x509.BasicConstraints;
import org.bouncycastle.asn1.x509.Extension;
import org.bouncycastle.asn1.x509.Extensions;
import org.bouncycastle.asn1.x509.SubjectPublicKeyInfo;
import org.bouncycastle.asn1.x509.Time;
import org.bouncycastle.asn1.x509.V3TBSCertificateGenerator;
import org.bouncycastle.asn1.x9.X9ObjectIdentifiers;

/** A root, an intermediate and a leaf on P-256, which every provider can use in TLS. */
record Chain(KeyStore keys, KeyStore roots) {
    static final char[] PASSWORD = "password".toCharArray();

    static Chain generate() throws Exception {
        KeyPairGenerator generator = KeyPairGenerator.getInstance("EC");
        generator.initialize(new ECGenParameterSpec("secp256r1"));
        KeyPair root = generator.generateKeyPair();
        KeyPair intermediate = generator.generateKeyPair();
        KeyPair leaf = generator.generateKeyPair();
        Chain chain = new Chain(KeyStore.getInstance("PKCS12"), KeyStore.getInstance("PKCS12"));
        chain.keys.load(null, null);
        chain.keys.setKeyEntry("leaf", leaf.getPrivate(), PASSWORD, new Certificate[] {
            issue("leaf", leaf, "intermediate", intermediate), issue("intermediate", intermediate, "root", root)});
        chain.roots.load(null, null);
        chain.roots.setCertificateEntry("root", issue("root", root, "root", root));
        return chain;
    }

    private static Certificate issue(String subject, KeyPair own, String issuer, KeyPair issuers) throws Exception {
        AlgorithmIdentifier algorithm = new AlgorithmIdentifier(X9ObjectIdentifiers.ecdsa_with_SHA256);
        V3TBSCertificateGenerator fields = new V3TBSCertificateGenerator();
        fields.setSerialNumber(new ASN1Integer(subject.length()));
        fields.setSignature(algorithm);
        fields.setIssuer(new X500Name("CN=" + issuer));
        fields.setSubject(new X500Name("CN=" + subject));
        fields.setStartDate(new Time(Date.from(Instant.now().minus(Duration.ofDays(1)))));
        fields.setEndDate(new Time(Date.from(Instant.now().plus(Duration.ofDays(1)))));
        fields.setSubjectPublicKeyInfo(SubjectPublicKeyInfo.getInstance(own.getPublic().getEncoded()));
        fields.setExtensions(new Extensions(
                Extension.create(Extension.basicConstraints, true, new BasicConstraints(!subject.equals("leaf")))));
        Signature signer = Signature.getInstance("SHA256withECDSA");
        signer.initSign(issuers.getPrivate());
        signer.update(fields.generateTBSCertificate().getEncoded());
        byte[] der = new DERSequence(new ASN1Encodable[] {fields.generateTBSCertificate(), algorithm,
            new DERBitString(signer.sign())}).getEncoded();
        return CertificateFactory.getInstance("X.509").generateCertificate(new ByteArrayInputStream(der));
    }
}
