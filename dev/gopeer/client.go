package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"slices"
)

// A client is one connection. What it keeps for the next one is in its config.
type client struct {
	*conn
	helloRandom  []byte
	cookie       []byte
	share        *keyShare
	hqrtKey      crypto.Decapsulator
	hqrtTickets  int
	offered      *ticket
	storedSecret []byte // SSs under PDK
	storedOffer  []byte // the PDK extensions, which a second hello repeats
	earlyCert    []byte
	sentHello    extensions
}

func runClient(connection *conn) {
	c := &client{conn: connection, offered: connection.ticket}
	c.sendFirstFlight()
	hello, found := c.receiveHello()
	if bytes.Equal(hello[6:38], retryRandom[:]) {
		c.answerRetry(hello, found)
		hello, found = c.receiveHello()
	}

	pdk, earlyAuth, resumed := found.flag(extStoredAuthKey), found.flag(extEarlyAuth), found.has(extPreSharedKey)
	if earlyAuth {
		require(pdk && !c.report.Retry && c.suite.name == suites[c.suites[0]].name, illegalParameter, "early_auth may not be echoed")
		c.record(c.me, c.earlyCert)
	}
	c.record(c.peer, hello)
	var early []byte
	if pdk {
		early = c.storedSecret
	} else if resumed {
		require(found.get(extPreSharedKey).number(2) == 0 && !found.has(extHQRT), illegalParameter, "a bad resumption")
		early = c.resume(c.offered)
	}
	mine, theirs := c.enterHandshake(early, c.groupSecret(found), c.hqrtSecret(found))
	earlyKey := c.out
	c.writeWith(mine)
	c.readWith(theirs)

	encrypted := c.receive(encryptedExtensions).extensions()
	c.requireOffered(encrypted)
	if encrypted.flag(extEarlyData) {
		require(resumed, illegalParameter, "early data is accepted without a ticket")
		c.report.EarlyData = "accepted"
	}
	switch {
	case pdk:
		c.finishPDK(earlyAuth)
	case resumed:
		c.finishTLS(mine, theirs, earlyKey)
	default:
		requested := c.receiveRequest()
		if server := c.receiveCertificate(encrypted); server.kem != 0 {
			c.finishKEMTLS(server, requested)
		} else {
			require(requested == nil, handshakeFailure, "this client cannot sign")
			c.checkSignature(server)
			c.finishTLS(mine, theirs, nil)
		}
	}
	c.readReply(c.derive("res master"))
}

func (c *client) sendFirstFlight() {
	c.helloRandom = c.randomBytes(32)
	if !c.noShares {
		c.share = c.newKeyShare(c.groups[0])
		if c.hqrt != 0 && c.offered == nil {
			c.hqrtKey = c.newKEMKey("HQRT", c.hqrt)
		}
	}
	pdk := c.storedKey != nil && c.offered == nil
	if pdk {
		var ciphertext []byte
		c.storedSecret, ciphertext = c.encapsulate("SSs", c.storedKey.kem, c.storedKey.bytes)
		c.storedOffer = cat(
			extension(extStoredAuthKey, vector(1, c.storedKey.fingerprint), vector(2, ciphertext)),
			when(c.credential != nil, extension(extEarlyAuth)),
		)
	}
	earlyData := c.offered != nil && c.offered.earlyData
	c.sendHello(earlyData)

	if pdk && c.credential != nil {
		c.suite, c.earlyCert = suites[c.suites[0]], c.credential.message()
		c.start(c.storedSecret)
		c.writeWith(c.derive("c e hs traffic"))
		c.writeRecords(handshakeRecord, c.earlyCert)
	}
	if earlyData {
		c.suite, c.report.EarlyData = c.offered.suite, "rejected"
		c.start(c.offered.psk)
		c.writeWith(c.derive("c e traffic"))
		c.writeRecords(dataRecord, c.data)
	}
}

func (c *client) sendHello(earlyData bool) {
	var share, hqrtShare []byte
	if c.share != nil {
		share = cat(number(2, c.share.group), vector(2, c.share.public))
	}
	if c.hqrtKey != nil {
		hqrtShare = cat(number(2, c.hqrt), vector(2, c.hqrtKey.Encapsulator().Bytes()))
	}
	list := cat(
		extension(extServerName, vector(2, []byte{0}, vector(2, []byte(c.name)))),
		extension(extSupportedVersions, vector(1, number(2, tls13))),
		extension(extSupportedGroups, vector(2, number(2, c.groups...))),
		acceptedKeys(ecdsaP256),
		extension(extKeyShare, vector(2, share)),
		extension(extPSKModes, vector(1, []byte{1})),
		when(c.cookie != nil, extension(extCookie, c.cookie)),
		when(c.hqrt != 0, extension(extHQRT, vector(1, number(2, c.hqrt)), vector(2, hqrtShare))),
		when(c.cached != nil, extension(extCachedInfo, vector(2, []byte{1}, vector(1, sha256Of(c.cached))))),
		c.storedOffer,
		when(earlyData, extension(extEarlyData)),
	)
	var binders []byte
	if t := c.offered; t != nil {
		age := int(c.now().Sub(t.received).Milliseconds()) + t.ageAdd
		binders = vector(2, vector(1, t.suite.zeros()))
		list = cat(list, extension(extPreSharedKey, vector(2, vector(2, t.identity), number(4, age)), binders))
	}
	block := reader(vector(2, list))
	hello := message(clientHello, number(2, tls12), c.helloRandom, vector(1), vector(2, number(2, c.suites...)), vector(1, []byte{0}), block)
	if c.offered != nil {
		start := hello[:len(hello)-len(binders)]
		hello = cat(start, vector(2, vector(1, c.binder(c.offered, cat(c.transcript...), start))))
	}
	c.sentHello = block.extensions()
	c.send(hello)
}

// receiveHello leaves the transcript alone, since the hello says what precedes it there.
func (c *client) receiveHello() ([]byte, extensions) {
	hello := c.take(serverHello)
	body := reader(hello[4:])
	body.take(2 + 32)
	require(len(body.vector(1)) == 0, illegalParameter, "the session ID is not echoed")
	code := body.number(2)
	require(slices.Contains(c.suites, code) && body.number(1) == 0, illegalParameter, "the suite or the compression was not offered")
	c.suite, c.report.CipherSuite = suites[code], suites[code].name
	found := body.extensions()
	require(found.get(extSupportedVersions).number(2) == tls13, illegalParameter, "not TLS 1.3")
	c.requireOffered(found)
	return hello, found
}

func (c *client) requireOffered(found extensions) {
	for kind := range found {
		require(c.sentHello.has(kind) || kind == extCookie, unsupportedExtension, "extension %d was not offered", kind)
	}
}

func (c *client) answerRetry(retry []byte, found extensions) {
	c.foldFirstHello()
	c.record(c.peer, retry)
	if found.has(extKeyShare) {
		group := found.get(extKeyShare).number(2)
		require(slices.Contains(c.groups, group), illegalParameter, "group %d was not offered", group)
		c.share = c.newKeyShare(group)
	}
	if found.has(extHQRT) {
		require(bytes.Equal(found[extHQRT], number(2, c.hqrt)), illegalParameter, "HQRT's KEM was not offered")
		c.hqrtKey = c.newKEMKey("HQRT", c.hqrt)
	}
	c.cookie, c.out = found[extCookie], nil
	c.sendHello(false)
}

func (c *client) groupSecret(found extensions) []byte {
	answer := found.get(extKeyShare)
	require(c.share != nil && answer.number(2) == c.share.group, illegalParameter, "the group has no share")
	c.report.Group = groupNames[c.share.group]
	return c.finishKeyShare(c.share, answer.last(2))
}

func (c *client) hqrtSecret(found extensions) []byte {
	if !found.has(extHQRT) {
		return nil
	}
	answer := found.get(extHQRT)
	require(c.hqrtKey != nil && answer.number(2) == c.hqrt, illegalParameter, "HQRT's KEM has no share")
	c.hqrtTickets = answer.number(1)
	require(c.hqrtTickets <= 8, illegalParameter, "too many HQRT tickets")
	return c.decapsulate("HQRT secret", c.hqrtKey, answer.last(2))
}

// receiveRequest returns the schemes of a CertificateRequest, if one comes.
func (c *client) receiveRequest() []int {
	if c.peek()[0] != certificateRequest {
		return nil
	}
	body := c.receive(certificateRequest)
	require(len(body.vector(1)) == 0, illegalParameter, "CertificateRequest has a context")
	return body.extensions().get(extSignatures).last(2).codes()
}

func (c *client) receiveCertificate(encrypted extensions) publicKey {
	body := c.receive(certificate)
	whole := message(certificate, *body)
	if encrypted.has(extCachedInfo) {
		require(bytes.Equal(encrypted[extCachedInfo], vector(2, []byte{1})), illegalParameter, "cached_info has other types")
		require(bytes.Equal(body.last(1), sha256Of(c.cached)), illegalParameter, "the cached certificate's hash is wrong")
		whole, c.report.CachedCertificate = c.cached, true
	}
	if c.then == "cache" {
		c.cached = whole
	}
	return c.validate(whole[4:])
}

func (c *client) checkSignature(server publicKey) {
	digest := c.signedDigest()
	body := c.receive(certificateVerify)
	require(body.number(2) == ecdsaP256 && ecdsa.VerifyASN1(server.verifier, digest, body.last(2)), decryptError, "the signature is wrong")
	c.report.Authentication = "signature"
}

// finishKEMTLS is the server-only flow and the mutual one.
func (c *client) finishKEMTLS(server publicKey, requested []int) {
	c.report.Authentication = "kem"
	c.enterAuthenticatedHandshake(c.sendEncapsulation("SSs", server))
	var clientSecret []byte
	if c.credential != nil && slices.Contains(requested, c.credential.public.scheme) {
		c.send(c.credential.message())
		clientSecret = c.receiveEncapsulation("SSc")
	} else if requested != nil {
		c.send((*credential)(nil).message())
	}
	c.advance("MS", clientSecret)
	c.sendFinished(nil)
	c.sendData(c.derive("c ap traffic"))
	c.checkFinished(nil)
	c.readWith(c.derive("s ap traffic"))
	c.export()
}

func (c *client) finishPDK(mutual bool) {
	c.report.Authentication = "kem-pdk"
	var clientSecret []byte
	if mutual {
		clientSecret = c.receiveEncapsulation("SSc")
	}
	c.advance("MS", clientSecret)
	c.checkFinished(nil)
	mine, theirs := c.traffic("ap")
	c.readWith(theirs)
	c.export()
	c.sendFinished(nil)
	c.sendData(mine)
}

// finishTLS ends a signature handshake or a resumption.
func (c *client) finishTLS(myHandshake, theirHandshake []byte, earlyKey *protection) {
	c.checkFinished(theirHandshake)
	c.advance("MS", nil)
	mine, theirs := c.traffic("ap")
	c.readWith(theirs)
	c.export()
	if c.report.EarlyData == "accepted" {
		c.out = earlyKey
		c.send(message(endOfEarlyData))
		c.writeWith(myHandshake)
	}
	c.sendFinished(myHandshake)
	c.sendData(mine)
}

func (c *client) sendData(trafficSecret []byte) {
	c.writeWith(trafficSecret)
	if c.report.EarlyData != "accepted" {
		c.writeRecords(dataRecord, c.data)
		c.report.RoundTripsToData = c.roundTrips
	}
}

func (c *client) readReply(resumptionSecret []byte) {
	c.sendAlert(closeNotify)
	for {
		switch kind, content := c.readRecord(); kind {
		case alertRecord:
			return
		case dataRecord:
			c.report.Received += string(content)
		default:
			for c.unread = content; len(c.unread) > 0; {
				c.receiveTicket(resumptionSecret)
			}
		}
	}
}

func (c *client) receiveTicket(resumptionSecret []byte) {
	body := c.receive(newSessionTicket)
	_, ageAdd, nonce, identity, found := body.number(4), body.number(4), body.vector(1), body.vector(2), body.extensions()
	var kemSecret []byte
	if c.report.HQRT && c.report.Handshake == "full" {
		if !found.has(extHQRT) || c.report.Tickets == c.hqrtTickets {
			return
		}
		kemSecret = c.decapsulate("ticket secret", c.hqrtKey, found.get(extHQRT).last(2))
	}
	t := c.newTicket(identity, resumptionSecret, nonce, kemSecret)
	t.ageAdd, t.received = ageAdd, c.now()
	t.earlyData = found.has(extEarlyData) && found.get(extEarlyData).number(4) >= len(c.data)
	c.report.Tickets++
	if c.then == "resume" {
		c.ticket = t
	}
}
