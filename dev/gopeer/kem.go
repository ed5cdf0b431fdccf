package main

import (
	"crypto"
	"crypto/ecdh"
	"crypto/mlkem"
	"crypto/mlkem/mlkemtest"
	"io"
)

// Groups. HQRT names its KEMs with the last two.
const x25519, x25519MLKEM768, mlkem768, mlkem1024 = 0x001D, 0x11EC, 0x0201, 0x0202

var groupNames = map[int]string{x25519: "X25519", x25519MLKEM768: "X25519MLKEM768"}

var hqrtNames = map[int]string{mlkem768: "MLKEM768", mlkem1024: "MLKEM1024"}

func (c *conn) randomBytes(count int) []byte {
	buffer := make([]byte, count)
	must(io.ReadFull(c.random, buffer))
	return buffer
}

func kemFromSeed(kem int, seed []byte) crypto.Decapsulator {
	if kem == mlkem1024 {
		return must(mlkem.NewDecapsulationKey1024(seed))
	}
	return must(mlkem.NewDecapsulationKey768(seed))
}

func (c *conn) newKEMKey(name string, kem int) crypto.Decapsulator {
	return kemFromSeed(kem, c.input(name+" seed", mlkem.SeedSize))
}

// encapsulate takes its randomness from the configuration, so that the vectors can fix it.
func (c *conn) encapsulate(name string, kem int, publicKey []byte) (secret, ciphertext []byte) {
	random := c.input(name+" randomness", 32)
	var err error
	if kem == mlkem1024 {
		secret, ciphertext, err = mlkemtest.Encapsulate1024(must(mlkem.NewEncapsulationKey1024(publicKey)), random)
	} else {
		secret, ciphertext, err = mlkemtest.Encapsulate768(must(mlkem.NewEncapsulationKey768(publicKey)), random)
	}
	return c.note(name, must(secret, err)), ciphertext
}

func (c *conn) decapsulate(name string, key crypto.Decapsulator, ciphertext []byte) []byte {
	secret, err := key.Decapsulate(ciphertext)
	require(err == nil, illegalParameter, "%s: %v", name, err)
	return c.note(name, secret)
}

// sendEncapsulation sends KE, and returns SSs or SSc.
func (c *conn) sendEncapsulation(name string, to publicKey) []byte {
	secret, ciphertext := c.encapsulate(name, to.kem, to.bytes)
	c.send(message(kemEncapsulation, vector(1), vector(2, ciphertext)))
	return secret
}

func (c *conn) receiveEncapsulation(name string) []byte {
	body := c.receive(kemEncapsulation)
	require(len(body.vector(1)) == 0, illegalParameter, "KE has a context")
	return c.decapsulate(name, c.credential.kemKey, body.last(2))
}

// A keyShare is the client's half of a key exchange. In the hybrid group ML-KEM always comes first.
type keyShare struct {
	group  int
	public []byte
	curve  *ecdh.PrivateKey
	kemKey crypto.Decapsulator
}

func (c *conn) newCurveKey() *ecdh.PrivateKey {
	return must(ecdh.X25519().NewPrivateKey(c.input(c.me+" X25519 key", 32)))
}

func agree(key *ecdh.PrivateKey, public []byte) []byte {
	return must(key.ECDH(must(ecdh.X25519().NewPublicKey(public))))
}

func (c *conn) newKeyShare(group int) *keyShare {
	share := &keyShare{group: group, curve: c.newCurveKey()}
	share.public = share.curve.PublicKey().Bytes()
	if group == x25519MLKEM768 {
		share.kemKey = c.newKEMKey("group KEM", mlkem768)
		share.public = cat(share.kemKey.Encapsulator().Bytes(), share.public)
	}
	return share
}

func (c *conn) answerKeyShare(group int, share reader) (secret, answer []byte) {
	if group == x25519MLKEM768 {
		secret, answer = c.encapsulate("group KEM secret", mlkem768, share.take(mlkem.EncapsulationKeySize768))
	}
	key := c.newCurveKey()
	return cat(secret, agree(key, share)), cat(answer, key.PublicKey().Bytes())
}

func (c *conn) finishKeyShare(share *keyShare, answer reader) (secret []byte) {
	if share.kemKey != nil {
		secret = c.decapsulate("group KEM secret", share.kemKey, answer.take(mlkem.CiphertextSize768))
	}
	return cat(secret, agree(share.curve, answer))
}
