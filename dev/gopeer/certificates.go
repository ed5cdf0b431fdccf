package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"os"
)

// Signature schemes.
const ecdsaP256, schemeMLKEM768, schemeMLKEM1024 = 0x0403, 0xFE21, 0xFE22

var kemOIDs = map[string]int{"2.16.840.1.101.3.4.4.2": mlkem768, "2.16.840.1.101.3.4.4.3": mlkem1024}

var kemSchemes = map[int]int{mlkem768: schemeMLKEM768, mlkem1024: schemeMLKEM1024}

type subjectPublicKeyInfo struct {
	Algorithm pkix.AlgorithmIdentifier
	Key       asn1.BitString
}

// A publicKey is a leaf's. Its kem is 0 for a P-256 key.
type publicKey struct {
	scheme, kem int
	bytes       []byte
	fingerprint []byte
	verifier    *ecdsa.PublicKey
}

func sha256Of(text []byte) []byte { return suites[aes128].hash(text) }

func keyOf(leaf *x509.Certificate) publicKey {
	if verifier, ok := leaf.PublicKey.(*ecdsa.PublicKey); ok {
		return publicKey{scheme: ecdsaP256, verifier: verifier}
	}
	var info subjectPublicKeyInfo
	must(asn1.Unmarshal(leaf.RawSubjectPublicKeyInfo, &info))
	kem, known := kemOIDs[info.Algorithm.Algorithm.String()]
	require(known, badCertificate, "a leaf has a key of type %v", info.Algorithm.Algorithm)
	return publicKey{scheme: kemSchemes[kem], kem: kem, bytes: info.Key.Bytes, fingerprint: sha256Of(leaf.RawSubjectPublicKeyInfo)}
}

// A credential's private key is not checked against its leaf, so that a test can play an impostor.
type credential struct {
	chain  [][]byte
	public publicKey
	kemKey crypto.Decapsulator
	signer crypto.Signer
}

func readPEM(file string) (blocks [][]byte) {
	for block, rest := pem.Decode(must(os.ReadFile(file))); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	require(len(blocks) > 0, internalError, "%s is not PEM", file)
	return blocks
}

func newCredential(chain [][]byte) *credential {
	return &credential{chain: chain, public: keyOf(must(x509.ParseCertificate(chain[0])))}
}

// setKey takes PKCS #8. An ML-KEM key must have its seed: alone, or as the first of two fields.
func (c *credential) setKey(der []byte) {
	if c.public.kem == 0 {
		c.signer = must(x509.ParsePKCS8PrivateKey(der)).(crypto.Signer)
		return
	}
	var info struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
		Key       []byte
	}
	var seed asn1.RawValue
	must(asn1.Unmarshal(der, &info))
	must(asn1.Unmarshal(info.Key, &seed))
	if seed.IsCompound {
		must(asn1.Unmarshal(seed.Bytes, &seed))
	}
	c.kemKey = kemFromSeed(c.public.kem, seed.Bytes)
}

// message is the Certificate message, which is empty for no credential.
func (c *credential) message() []byte {
	var entries []byte
	if c != nil {
		for _, der := range c.chain {
			entries = cat(entries, vector(3, der), vector(2))
		}
	}
	return message(certificate, vector(1), vector(3, entries))
}

// validate checks the chain in a Certificate message's body, its name and its key usage.
func (c *conn) validate(body reader) publicKey {
	require(len(body.vector(1)) == 0, illegalParameter, "Certificate has a context")
	var chain []*x509.Certificate
	options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool(), DNSName: c.name, CurrentTime: c.now()}
	for entries := body.last(3); len(entries) > 0; entries.vector(2) {
		chain = append(chain, must(x509.ParseCertificate(entries.vector(3))))
		options.Intermediates.AddCert(chain[len(chain)-1])
	}
	require(len(chain) > 0, certificateRequired, "no certificate")
	if c.peer == "c" {
		options.DNSName, options.KeyUsages = "", []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	_, err := chain[0].Verify(options)
	require(err == nil, badCertificate, "%v", err)

	key, usage := keyOf(chain[0]), x509.KeyUsageKeyEncipherment
	if key.kem == 0 {
		usage = x509.KeyUsageDigitalSignature
	}
	require(chain[0].KeyUsage&usage != 0, badCertificate, "the leaf's key usage is wrong")
	c.report.PeerNames = chain[0].DNSNames
	return key
}

// signedDigest is what a server's CertificateVerify signs.
func (c *conn) signedDigest() []byte {
	return sha256Of(cat(bytes.Repeat([]byte{' '}, 64), []byte("TLS 1.3, server CertificateVerify\x00"), c.transcriptHash()))
}

// acceptedKeys are the two extensions of a hello or of a CertificateRequest.
func acceptedKeys(signatures ...int) []byte {
	return cat(
		extension(extSignatures, vector(2, number(2, schemeMLKEM768, schemeMLKEM1024), number(2, signatures...))),
		extension(extSignaturesCert, vector(2, number(2, ecdsaP256))),
	)
}
