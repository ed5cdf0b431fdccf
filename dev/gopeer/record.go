package main

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/subtle"
	"io"
	"net"
	"slices"
)

// Record types.
const changeCipherSpec, alertRecord, handshakeRecord, dataRecord = 20, 21, 22, 23

// skipLimit bounds the content of an early certificate, or of early data, that a server cannot open.
const skipLimit = 65536

// A conn is one connection, in either role.
type conn struct {
	*config
	socket     net.Conn
	me, peer   string // "c" or "s", as in the labels
	in, out    *protection
	unsent     []byte // the flight being written
	unread     reader // handshake bytes that have been opened
	maySkip    int
	roundTrips int // how often this side has written and then waited

	suite      suite
	transcript [][]byte
	secret     []byte // of the current stage

	report report
	trace  trace
}

type protection struct {
	aead     cipher.AEAD
	iv       []byte
	sequence int
}

func (c *conn) protect(secret []byte) *protection {
	block := must(aes.NewCipher(c.suite.expandTo(c.suite.keyLength, secret, "key", nil)))
	return &protection{aead: must(cipher.NewGCM(block)), iv: c.suite.expandTo(12, secret, "iv", nil)}
}

func (p *protection) nonce() []byte {
	nonce := cat(make([]byte, 4), number(8, p.sequence))
	subtle.XORBytes(nonce, nonce, p.iv)
	return nonce
}

func (c *conn) writeWith(secret []byte) { c.out = c.protect(secret) }

func (c *conn) readWith(secret []byte) {
	require(len(c.unread) == 0, unexpectedMessage, "a message before a key change does not end its record")
	c.in = c.protect(secret)
}

func (c *conn) writeRecords(kind byte, content []byte) {
	for piece := range slices.Chunk(content, 1<<14) {
		if c.out == nil {
			c.unsent = cat(c.unsent, []byte{kind}, number(2, tls12), vector(2, piece))
			continue
		}
		header := cat([]byte{dataRecord}, number(2, tls12, len(piece)+1+c.out.aead.Overhead()))
		c.unsent = cat(c.unsent, header, c.out.aead.Seal(nil, c.out.nonce(), cat(piece, []byte{kind}), header))
		c.out.sequence++
	}
}

// flush ignores a failed write, because the next read tells more: the other side's alert.
func (c *conn) flush() {
	c.socket.Write(c.unsent)
	c.unsent = nil
}

func (c *conn) readFull(count int) []byte {
	buffer := make([]byte, count)
	_, err := io.ReadFull(c.socket, buffer)
	require(err == nil, noAlert, "reading: %v", err)
	return buffer
}

// readRecord returns handshake bytes, data, or close_notify.
func (c *conn) readRecord() (kind byte, content []byte) {
	if len(c.unsent) > 0 {
		c.flush()
		c.roundTrips++
	}
	for {
		header := c.readFull(5)
		kind, content = header[0], c.readFull(int(header[3])<<8|int(header[4]))
		switch kind {
		case changeCipherSpec:
			continue
		case dataRecord:
			var inner []byte
			if c.in != nil {
				inner, _ = c.in.aead.Open(nil, c.in.nonce(), content, header)
			}
			if inner = bytes.TrimRight(inner, "\x00"); len(inner) == 0 {
				c.maySkip -= max(len(content)-17, 1)
				require(c.maySkip >= 0, badRecordMAC, "a record cannot be opened")
				c.report.SkippedRecords++
				continue
			}
			c.in.sequence++
			c.maySkip = 0
			kind, content = inner[len(inner)-1], inner[:len(inner)-1]
		case handshakeRecord:
			require(c.in == nil, unexpectedMessage, "a handshake record is not protected")
		}
		if kind == alertRecord {
			require(len(content) == 2, decodeError, "an alert is not two bytes")
			require(content[1] == closeNotify, noAlert, "received alert %d", content[1])
		}
		return kind, content
	}
}

func (c *conn) send(whole []byte) {
	c.writeRecords(handshakeRecord, whole)
	c.record(c.me, whole)
}

func (c *conn) record(sender string, whole []byte) {
	c.transcript = append(c.transcript, whole)
	c.trace.Messages = append(c.trace.Messages, tracedMessage{sender, messageNames[whole[0]], whole})
}

// peek waits for a whole handshake message and returns it, with its header.
func (c *conn) peek() []byte {
	for {
		if len(c.unread) >= 4 {
			header := c.unread[1:4]
			if length := 4 + header.number(3); length <= len(c.unread) {
				return c.unread[:length:length]
			}
		}
		kind, content := c.readRecord()
		require(kind == handshakeRecord, unexpectedMessage, "a record of type %d interrupts the handshake", kind)
		c.unread = cat(c.unread, content)
	}
}

// take is receive without the transcript, and with the header.
func (c *conn) take(kind byte) []byte {
	whole := c.unread.take(len(c.peek()))
	c.report.Messages = append(c.report.Messages, messageNames[whole[0]])
	require(whole[0] == kind, unexpectedMessage, "got message %d, not %d", whole[0], kind)
	return whole
}

func (c *conn) receive(kind byte) *reader {
	whole := c.take(kind)
	c.record(c.peer, whole)
	body := reader(whole[4:])
	return &body
}

func (c *conn) sendAlert(alert int) {
	level := byte(2)
	if alert == closeNotify {
		level = 1
	}
	c.writeRecords(alertRecord, []byte{level, byte(alert)})
	c.flush()
}
