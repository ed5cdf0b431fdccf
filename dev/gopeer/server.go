package main

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"slices"
)

// A server is one connection. It echoes what it gets.
type server struct {
	*conn
	offer
}

// An offer is a ClientHello, and what the server makes of it.
type offer struct {
	sessionID       []byte
	found           extensions
	suiteCode       int
	firstSuite      bool
	group, hqrtKEM  int
	share, kemShare []byte
	resumed         *ticket
}

func runServer(connection *conn) {
	s := &server{conn: connection}
	s.receiveHello()
	if s.share == nil || s.hqrtKEM != 0 && s.kemShare == nil {
		s.retry()
	}
	s.report.CipherSuite, s.report.Group = s.suite.name, groupNames[s.group]

	early, clientKey := s.acceptStoredKey()
	pdk := early != nil
	if s.resumed != nil {
		early = s.resume(s.resumed)
		delete(s.issued, string(s.resumed.identity))
		if s.found.has(extEarlyData) && s.resumed.suite.name == s.suite.name {
			s.start(early)
			s.readWith(s.derive("c e traffic"))
			s.report.EarlyData, s.maySkip = "accepted", 0
		}
	}
	groupSecret, hqrtSecret := s.sendHello(cat(
		when(pdk, extension(extStoredAuthKey)),
		when(clientKey != nil, extension(extEarlyAuth)),
		when(s.resumed != nil, extension(extPreSharedKey, number(2, 0))),
	))
	mine, theirs := s.enterHandshake(early, groupSecret, hqrtSecret)
	s.writeWith(mine)
	if s.report.EarlyData != "accepted" {
		s.readWith(theirs)
	}

	s.report.CachedCertificate = early == nil && s.clientHasCertificate()
	s.send(message(encryptedExtensions, vector(2,
		when(s.report.EarlyData == "accepted", extension(extEarlyData)),
		when(s.report.CachedCertificate, extension(extCachedInfo, vector(2, []byte{1}))),
	)))
	switch {
	case pdk:
		s.finishPDK(clientKey)
	case s.resumed != nil:
		s.finishTLS(mine, theirs)
	case s.credential.public.kem != 0:
		s.finishKEMTLS()
	default:
		s.sendCertificate()
		s.sign()
		s.finishTLS(mine, theirs)
	}
	s.sendTickets(s.derive("res master"))
	s.writeRecords(dataRecord, []byte(s.report.Received))
	for data := s.readData(); data != nil; data = s.readData() {
		s.writeRecords(dataRecord, data)
	}
	s.sendAlert(closeNotify)
}

// choose gives the first of ours that accept likes, or 0.
func choose(ours []int, accept func(int) bool) int {
	if index := slices.IndexFunc(ours, accept); index >= 0 {
		return ours[index]
	}
	return 0
}

func among(theirs []int) func(int) bool {
	return func(code int) bool { return slices.Contains(theirs, code) }
}

func (s *server) receiveHello() {
	body := s.receive(clientHello)
	body.take(2 + 32)
	sessionID, theirSuites, _, found := body.vector(1), body.vector(2).codes(), body.vector(1), body.extensions()
	s.offer = offer{sessionID: sessionID, found: found, suiteCode: choose(s.suites, among(theirSuites))}
	require(slices.Contains(found.get(extSupportedVersions).last(1).codes(), tls13), handshakeFailure, "no TLS 1.3")
	require(s.suiteCode != 0, handshakeFailure, "no common suite")
	require(!found.has(extPreSharedKey) || !found.has(extStoredAuthKey), illegalParameter, "a ticket and a stored key")
	s.suite, s.firstSuite = suites[s.suiteCode], s.suiteCode == theirSuites[0]
	if found.has(extSignaturesCert) {
		schemes := found.get(extSignaturesCert).last(2).codes()
		require(choose([]int{schemeMLKEM768, schemeMLKEM1024}, among(schemes)) == 0, illegalParameter, "a KEM among the certificates' schemes")
	}

	shares := found.get(extKeyShare).last(2).keyShares()
	if s.group = choose(s.groups, func(group int) bool { return shares[group] != nil }); s.group == 0 {
		s.group = choose(s.groups, among(found.get(extSupportedGroups).last(2).codes()))
	}
	require(s.group != 0, handshakeFailure, "no common group")
	s.share, s.resumed = shares[s.group], s.findTicket()
	if found.has(extHQRT) && s.resumed == nil {
		hqrt := found.get(extHQRT)
		s.hqrtKEM = choose(hqrt.vector(1).codes(), among([]int{mlkem768, mlkem1024}))
		for kem, share := range hqrt.last(2).keyShares() {
			s.hqrtKEM, s.kemShare = kem, share
		}
	}

	s.maySkip = 0
	if found.flag(extEarlyData) {
		s.report.EarlyData = "rejected"
	}
	if !s.report.Retry && (found.has(extEarlyData) || found.flag(extEarlyAuth)) {
		s.maySkip = skipLimit
	}
}

// findTicket looks at the first identity only.
func (s *server) findTicket() *ticket {
	if !s.found.has(extPreSharedKey) {
		return nil
	}
	body := s.found.get(extPreSharedKey)
	identities, binders := body.vector(2), body.last(2)
	t := s.issued[string(identities.vector(2))]
	if t == nil || t.suite.name != s.suite.name {
		return nil
	}
	messages := cat(s.transcript...)
	expected := s.binder(t, messages[:len(messages)-2-len(binders)])
	require(hmac.Equal(binders.vector(1), expected), decryptError, "the binder is wrong")
	return t
}

func (s *server) hello(random, list []byte) []byte {
	return message(serverHello, number(2, tls12), random, vector(1, s.sessionID), number(2, s.suiteCode), []byte{0},
		vector(2, extension(extSupportedVersions, number(2, tls13)), list))
}

func (s *server) retry() {
	first := s.offer
	s.foldFirstHello()
	s.send(s.hello(retryRandom[:], cat(
		when(s.share == nil, extension(extKeyShare, number(2, s.group))),
		when(s.hqrtKEM != 0 && s.kemShare == nil, extension(extHQRT, number(2, s.hqrtKEM))),
	)))
	s.receiveHello()
	require(s.share != nil && s.group == first.group && s.suiteCode == first.suiteCode, illegalParameter, "the second hello lacks the share")
	require(s.hqrtKEM == first.hqrtKEM && (s.hqrtKEM == 0 || s.kemShare != nil), illegalParameter, "the second hello lacks HQRT's share")
	require(!s.found.has(extEarlyData), illegalParameter, "the second hello has early data")
	for _, kind := range []int{extStoredAuthKey, extEarlyAuth} {
		require(s.found.has(kind) == first.found.has(kind) && bytes.Equal(s.found[kind], first.found[kind]), illegalParameter, "the second hello changes extension %d", kind)
	}
}

// acceptStoredKey returns SSs for PDK, and the client's key too for mutual PDK.
func (s *server) acceptStoredKey() (serverSecret []byte, clientKey *publicKey) {
	s.report.OfferedStoredKey = s.found.has(extStoredAuthKey)
	if !s.report.OfferedStoredKey || s.noPDK {
		return nil, nil
	}
	body := s.found.get(extStoredAuthKey)
	fingerprint, ciphertext := body.vector(1), body.last(2)
	mutual, earlyAuth := s.roots != nil, s.found.has(extEarlyAuth) && s.firstSuite && !s.report.Retry
	if !bytes.Equal(fingerprint, s.credential.public.fingerprint) || mutual && !earlyAuth {
		return nil, nil
	}
	serverSecret = s.decapsulate("SSs", s.credential.kemKey, ciphertext)
	if mutual {
		s.start(serverSecret)
		s.readWith(s.derive("c e hs traffic"))
		s.maySkip = 0
		clientKey = new(s.receiveClientKey())
	}
	return serverSecret, clientKey
}

func (s *server) receiveClientKey() publicKey {
	key := s.validate(*s.receive(certificate))
	require(key.kem != 0, badCertificate, "the client's leaf has no KEM key")
	return key
}

func (s *server) sendHello(list []byte) (groupSecret, hqrtSecret []byte) {
	groupSecret, answer := s.answerKeyShare(s.group, s.share)
	list = cat(extension(extKeyShare, number(2, s.group), vector(2, answer)), list)
	if s.hqrtKEM != 0 {
		hqrtSecret, answer = s.encapsulate("HQRT secret", s.hqrtKEM, s.kemShare)
		list = cat(list, extension(extHQRT, number(2, s.hqrtKEM), number(1, s.tickets), vector(2, answer)))
	}
	s.send(s.hello(s.randomBytes(32), list))
	return groupSecret, hqrtSecret
}

func (s *server) clientHasCertificate() bool {
	if !s.found.has(extCachedInfo) {
		return false
	}
	for list := s.found.get(extCachedInfo).last(2); len(list) > 0; {
		if kind, hash := list.number(1), list.vector(1); kind == 1 && bytes.Equal(hash, sha256Of(s.credential.message())) {
			return true
		}
	}
	return false
}

func (s *server) sendCertificate() {
	schemes := s.found.get(extSignatures).last(2).codes()
	require(slices.Contains(schemes, s.credential.public.scheme), handshakeFailure, "the client does not accept this key")
	if s.report.CachedCertificate {
		s.send(message(certificate, vector(1, sha256Of(s.credential.message()))))
	} else {
		s.send(s.credential.message())
	}
}

func (s *server) sign() {
	s.report.Authentication = "signature"
	signature := must(s.credential.signer.Sign(nil, s.signedDigest(), crypto.SHA256))
	s.send(message(certificateVerify, number(2, ecdsaP256), vector(2, signature)))
}

// finishKEMTLS is the server-only flow and the mutual one.
func (s *server) finishKEMTLS() {
	s.report.Authentication = "kem"
	if s.roots != nil {
		s.send(message(certificateRequest, vector(1), vector(2, acceptedKeys())))
	}
	s.sendCertificate()
	s.enterAuthenticatedHandshake(s.receiveEncapsulation("SSs"))
	var clientSecret []byte
	if s.roots != nil {
		clientSecret = s.sendEncapsulation("SSc", s.receiveClientKey())
	}
	s.advance("MS", clientSecret)
	s.checkFinished(nil)
	s.readWith(s.derive("c ap traffic"))
	if s.waitForData {
		s.readData()
	}
	s.sendFinished(nil)
	s.writeWith(s.derive("s ap traffic"))
	s.export()
}

func (s *server) finishPDK(clientKey *publicKey) {
	s.report.Authentication = "kem-pdk"
	var clientSecret []byte
	if clientKey != nil {
		clientSecret = s.sendEncapsulation("SSc", *clientKey)
	}
	s.advance("MS", clientSecret)
	s.sendFinished(nil)
	mine, theirs := s.traffic("ap")
	s.writeWith(mine)
	s.export()
	s.checkFinished(nil)
	s.readWith(theirs)
	if s.waitForData {
		s.readData()
	}
}

// finishTLS ends a signature handshake or a resumption.
func (s *server) finishTLS(myHandshake, theirHandshake []byte) {
	s.sendFinished(myHandshake)
	s.advance("MS", nil)
	mine, theirs := s.traffic("ap")
	s.writeWith(mine)
	s.export()
	if s.report.EarlyData == "accepted" {
		kind, content := s.readRecord()
		for ; kind == dataRecord; kind, content = s.readRecord() {
			s.report.Received += string(content)
			s.report.ReceivedEarly += string(content)
		}
		s.unread = content
		s.receive(endOfEarlyData)
		s.readWith(theirHandshake)
	}
	s.checkFinished(theirHandshake)
	s.readWith(theirs)
}

// readData returns nil at close_notify.
func (s *server) readData() []byte {
	kind, content := s.readRecord()
	if kind == alertRecord {
		return nil
	}
	require(kind == dataRecord, unexpectedMessage, "a handshake message comes among the data")
	if s.report.Received == "" {
		s.report.RoundTripsToData = s.roundTrips
	}
	s.report.Received += string(content)
	return content
}

func (s *server) sendTickets(resumptionSecret []byte) {
	for index := range s.tickets {
		identity, nonce := s.randomBytes(16), number(1, index)
		list := extension(extEarlyData, number(4, 1<<14))
		var kemSecret, ciphertext []byte
		if s.hqrtKEM != 0 {
			kemSecret, ciphertext = s.encapsulate("ticket secret", s.hqrtKEM, s.kemShare)
			list = cat(list, extension(extHQRT, vector(2, ciphertext)))
		}
		s.issued[string(identity)] = s.newTicket(identity, resumptionSecret, nonce, kemSecret)
		s.send(message(newSessionTicket, number(4, 3600), s.randomBytes(4), vector(1, nonce), vector(2, identity), vector(2, list)))
		s.report.Tickets++
	}
}
