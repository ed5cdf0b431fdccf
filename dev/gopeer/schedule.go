package main

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"time"
)

type suite struct {
	name      string
	keyLength int
	newHash   func() hash.Hash
}

const aes128, aes256 = 0x1301, 0x1302

var suites = map[int]suite{
	aes128: {"TLS_AES_128_GCM_SHA256", 16, sha256.New},
	aes256: {"TLS_AES_256_GCM_SHA384", 32, sha512.New384},
}

func (s suite) zeros() []byte { return make([]byte, s.newHash().Size()) }

func (s suite) hash(parts ...[]byte) []byte {
	h := s.newHash()
	h.Write(cat(parts...))
	return h.Sum(nil)
}

func (s suite) mac(key, text []byte) []byte {
	h := hmac.New(s.newHash, key)
	h.Write(text)
	return h.Sum(nil)
}

func (s suite) extract(salt, input []byte) []byte { return must(hkdf.Extract(s.newHash, input, salt)) }

func (s suite) expandTo(length int, secret []byte, label string, context []byte) []byte {
	info := cat(number(2, length), vector(1, []byte("tls13 "+label)), vector(1, context))
	return must(hkdf.Expand(s.newHash, secret, string(info), length))
}

func (s suite) expand(secret []byte, label string, context []byte) []byte {
	return s.expandTo(len(s.zeros()), secret, label, context)
}

func (c *conn) transcriptHash() []byte { return c.suite.hash(c.transcript...) }

// foldFirstHello is RFC 8446, section 4.4.1.
func (c *conn) foldFirstHello() {
	c.transcript[0] = message(messageHash, c.suite.hash(c.transcript[0]))
	c.report.Retry = true
}

// start begins the schedule, or begins it again. Here and in advance, no input stands for 0.
func (c *conn) start(input []byte) {
	c.secret = nil
	c.advance("ES", input)
}

func (c *conn) advance(stage string, input []byte) {
	salt := c.suite.zeros()
	if c.secret != nil {
		salt = c.suite.expand(c.secret, "derived", c.suite.hash())
	}
	if input == nil {
		input = c.suite.zeros()
	}
	c.secret = c.note(stage, c.suite.extract(salt, input))
}

func (c *conn) derive(label string) []byte {
	return c.note(label, c.suite.expand(c.secret, label, c.transcriptHash()))
}

// traffic derives both directions' secrets for "hs", "ahs" or "ap".
func (c *conn) traffic(phase string) (mine, theirs []byte) {
	return c.derive(c.me + " " + phase + " traffic"), c.derive(c.peer + " " + phase + " traffic")
}

// enterHandshake follows ServerHello. Without HQRT, hqrtSecret is nil.
func (c *conn) enterHandshake(early, groupSecret, hqrtSecret []byte) (mine, theirs []byte) {
	c.start(early)
	k := c.note("group secret", groupSecret)
	if hqrtSecret != nil {
		k = c.note("HIKM", c.suite.extract(cat([]byte("HQRT-v1"), c.transcriptHash()), cat(k, hqrtSecret)))
		c.report.HQRT = true
	}
	c.advance("HS", k)
	return c.traffic("hs")
}

// enterAuthenticatedHandshake follows the client's KE.
func (c *conn) enterAuthenticatedHandshake(serverSecret []byte) {
	c.advance("AHS", serverSecret)
	mine, theirs := c.traffic("ahs")
	c.writeWith(mine)
	c.readWith(theirs)
}

var finishedLabels = map[string]string{"c": "client finished", "s": "server finished"}

// finishedValue is KEMTLS's when trafficSecret is nil, and otherwise TLS 1.3's.
func (c *conn) finishedValue(sender string, trafficSecret []byte) []byte {
	name := finishedLabels[sender]
	key := c.suite.expand(c.secret, name, nil)
	if trafficSecret != nil {
		key = c.suite.expand(trafficSecret, "finished", nil)
	}
	return c.note(name, c.suite.mac(c.note(name+" key", key), c.transcriptHash()))
}

func (c *conn) sendFinished(trafficSecret []byte) {
	value := cat(c.finishedValue(c.me, trafficSecret))
	if c.wrongFinished {
		value[0] ^= 1
	}
	c.send(message(finished, value))
}

func (c *conn) checkFinished(trafficSecret []byte) {
	expected := c.finishedValue(c.peer, trafficSecret)
	require(hmac.Equal(*c.receive(finished), expected) || c.ignoreFinished, decryptError, "Finished is wrong")
	c.report.RoundTripsToConfirmation = c.roundTrips
}

// export follows the server's Finished. It is RFC 8446, section 7.5, with an empty context.
func (c *conn) export() {
	secret := c.derive("exp master")
	forLabel := c.suite.expand(secret, "EXPORTER-kemward-test", c.suite.hash())
	c.report.ExporterSecret = secret
	c.report.Exported = c.note("exported", c.suite.expandTo(32, forLabel, "exporter", c.suite.hash()))
}

// binder covers a hello, up to its list of binders, and whatever came before it.
func (c *conn) binder(t *ticket, messages ...[]byte) []byte {
	s := t.suite
	binderKey := c.note("res binder", s.expand(s.extract(s.zeros(), t.psk), "res binder", s.hash()))
	return c.note("binder", s.mac(s.expand(binderKey, "finished", nil), s.hash(messages...)))
}

type ticket struct {
	identity, psk  []byte
	suite          suite
	hqrt           bool
	earlyData      bool
	authentication string
	ageAdd         int
	received       time.Time
}

// newTicket derives a ticket's key. For a standard ticket, kemSecret is nil.
func (c *conn) newTicket(identity, resumptionSecret, nonce, kemSecret []byte) *ticket {
	if kemSecret != nil {
		resumptionSecret = c.note("HRMS", c.suite.extract(cat(nonce, []byte("HRMS")), cat(resumptionSecret, kemSecret)))
	}
	psk := c.note("ticket PSK", c.suite.expand(resumptionSecret, "resumption", nonce))
	return &ticket{identity: identity, psk: psk, suite: c.suite, hqrt: c.report.HQRT, authentication: c.report.Authentication}
}

func (c *conn) resume(t *ticket) []byte {
	c.report.Handshake, c.report.Authentication, c.report.HQRT = "resumed", t.authentication, t.hqrt
	return c.note("PSK", t.psk)
}
