package main

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// Handshake messages.
const (
	clientHello         = 1
	serverHello         = 2
	newSessionTicket    = 4
	endOfEarlyData      = 5
	encryptedExtensions = 8
	certificate         = 11
	certificateRequest  = 13
	certificateVerify   = 15
	finished            = 20
	kemEncapsulation    = 30
	messageHash         = 254
)

var messageNames = map[byte]string{
	clientHello: "CH", serverHello: "SH", newSessionTicket: "NST", endOfEarlyData: "EOED", encryptedExtensions: "EE",
	certificate: "Cert", certificateRequest: "CR", certificateVerify: "CV", finished: "Finished", kemEncapsulation: "KE",
}

// Extensions.
const (
	extServerName        = 0
	extSupportedGroups   = 10
	extSignatures        = 13
	extCachedInfo        = 25
	extPreSharedKey      = 41
	extEarlyData         = 42
	extSupportedVersions = 43
	extCookie            = 44
	extPSKModes          = 45
	extSignaturesCert    = 50
	extKeyShare          = 51
	extHQRT              = 0xFF51
	extStoredAuthKey     = 0xFF52
	extEarlyAuth         = 0xFF53
)

// Alerts.
const (
	closeNotify          = 0
	unexpectedMessage    = 10
	badRecordMAC         = 20
	handshakeFailure     = 40
	badCertificate       = 42
	illegalParameter     = 47
	decodeError          = 50
	decryptError         = 51
	internalError        = 80
	missingExtension     = 109
	unsupportedExtension = 110
	certificateRequired  = 116
	noAlert              = -1
)

const tls12, tls13 = 0x0303, 0x0304

var retryRandom = sha256.Sum256([]byte("HelloRetryRequest"))

// A failure ends a connection. It travels as a panic, so that the flows read like the specification.
type failure struct {
	alert  int
	reason string
}

func require(ok bool, alert int, format string, arguments ...any) {
	if !ok {
		panic(failure{alert, fmt.Sprintf(format, arguments...)})
	}
}

func must[T any](value T, err error) T {
	require(err == nil, internalError, "%v", err)
	return value
}

func cat(parts ...[]byte) []byte { return slices.Concat(parts...) }

// number encodes each value in width bytes.
func number(width int, values ...int) (out []byte) {
	for _, value := range values {
		for shift := 8 * (width - 1); shift >= 0; shift -= 8 {
			out = append(out, byte(value>>shift))
		}
	}
	return out
}

// vector puts a length of width bytes before the parts.
func vector(width int, parts ...[]byte) []byte {
	body := cat(parts...)
	return cat(number(width, len(body)), body)
}

func message(kind byte, parts ...[]byte) []byte { return cat([]byte{kind}, vector(3, parts...)) }

func extension(kind int, parts ...[]byte) []byte { return cat(number(2, kind), vector(2, parts...)) }

// when gives part, or nothing.
func when(condition bool, part []byte) []byte {
	if condition {
		return part
	}
	return nil
}

// A reader is the bytes that are still to be parsed.
type reader []byte

func (r *reader) take(count int) []byte {
	require(count <= len(*r), decodeError, "a message is cut short")
	taken := (*r)[:count:count]
	*r = (*r)[count:]
	return taken
}

func (r *reader) number(width int) (value int) {
	for _, b := range r.take(width) {
		value = value<<8 | int(b)
	}
	return value
}

func (r *reader) vector(width int) reader { return r.take(r.number(width)) }

// last reads a vector that nothing may follow.
func (r *reader) last(width int) reader {
	body := r.vector(width)
	require(len(*r) == 0, decodeError, "bytes follow the last field")
	return body
}

func (r reader) codes() (codes []int) {
	for len(r) > 0 {
		codes = append(codes, r.number(2))
	}
	return codes
}

func (r reader) keyShares() map[int][]byte {
	shares := map[int][]byte{}
	for len(r) > 0 {
		group := r.number(2)
		shares[group] = r.vector(2)
	}
	return shares
}

type extensions map[int]reader

// extensions reads the list that ends a message.
func (r *reader) extensions() extensions {
	found := extensions{}
	for list := r.last(2); len(list) > 0; {
		kind := list.number(2)
		require(!found.has(kind), illegalParameter, "extension %d comes twice", kind)
		found[kind] = list.vector(2)
	}
	return found
}

func (e extensions) has(kind int) bool {
	_, found := e[kind]
	return found
}

func (e extensions) get(kind int) *reader {
	body, found := e[kind]
	require(found, missingExtension, "extension %d is missing", kind)
	return &body
}

// flag reports an extension whose body must be empty.
func (e extensions) flag(kind int) bool {
	require(len(e[kind]) == 0, decodeError, "extension %d has a body", kind)
	return e.has(kind)
}
