package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha3"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"math/big"
	"net"
	"os"
	"reflect"
	"testing"
	"time"
)

const vectorsFile = "../../docs/experimental/kemtls-vectors.json"

var update = flag.Bool("update", false, "write "+vectorsFile)

var fixedTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func stream(seed string) io.Reader {
	shake := sha3.NewSHAKE128()
	shake.Write([]byte(seed))
	return shake
}

func fixedBytes(seed string, count int) []byte { return sha3.SumSHAKE128([]byte(seed), count) }

func der(value any) []byte { return must(asn1.Marshal(value)) }

// issue makes the smallest certificate that will do. crypto/x509 cannot write one for a KEM key.
func issue(signer *ecdsa.PrivateKey, subject string, key []byte, list ...pkix.Extension) []byte {
	algorithm := pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 4, 3, 2}}
	name := func(common string) pkix.RDNSequence { return pkix.Name{CommonName: common}.ToRDNSequence() }
	type validity struct{ From, To time.Time }
	signed := der(struct {
		Version    int `asn1:"explicit,tag:0"`
		Serial     *big.Int
		Algorithm  pkix.AlgorithmIdentifier
		Issuer     pkix.RDNSequence
		Validity   validity
		Subject    pkix.RDNSequence
		Key        asn1.RawValue
		Extensions []pkix.Extension `asn1:"explicit,tag:3"`
	}{
		2, new(big.Int).SetBytes(fixedBytes(subject, 4)), algorithm, name("root"),
		validity{fixedTime, fixedTime.AddDate(20, 0, 0)}, name(subject), asn1.RawValue{FullBytes: key}, list,
	})
	signature := must(signer.Sign(nil, sha256Of(signed), crypto.SHA256))
	return der([]any{asn1.RawValue{FullBytes: signed}, algorithm, bits(signature)})
}

func bits(all []byte) asn1.BitString { return asn1.BitString{Bytes: all, BitLength: 8 * len(all)} }

func certificateExtension(id int, value any) pkix.Extension {
	return pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, id}, Value: der(value)}
}

func kemCredential(signer *ecdsa.PrivateKey, name string, seed []byte) *credential {
	key := kemFromSeed(mlkem768, seed)
	algorithm := pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 4, 2}}
	made := newCredential([][]byte{issue(signer, name, der(subjectPublicKeyInfo{algorithm, bits(key.Encapsulator().Bytes())}),
		certificateExtension(15, asn1.BitString{Bytes: []byte{0x20}, BitLength: 3}),
		certificateExtension(17, []asn1.RawValue{{Class: asn1.ClassContextSpecific, Tag: 2, Bytes: []byte(name)}}),
	)})
	made.kemKey = key
	return made
}

type testVector struct {
	Name        string `json:"name"`
	CipherSuite string `json:"cipher_suite"`
	trace
}

// handshake runs both sides, checks that they agree, and returns what they saw.
func handshake(t *testing.T, name string, client, server *config) testVector {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan *conn)
	go func() { served <- run(server, must(listener.Accept()), "s") }()
	c, s := run(client, must(net.Dial("tcp", listener.Addr().String())), "c"), <-served
	if c.report.Error != "" || s.report.Error != "" || c.report.Received != string(client.data) {
		t.Fatalf("%s failed:\n%+v\n%+v", name, c.report, s.report)
	}
	if !reflect.DeepEqual(c.trace.Secrets, s.trace.Secrets) || !reflect.DeepEqual(c.trace.Messages, s.trace.Messages) {
		t.Fatalf("in %s the two sides disagree", name)
	}
	maps.Copy(c.trace.Inputs, s.trace.Inputs)
	return testVector{name, c.suite.name, c.trace}
}

func TestVectorsAreUpToDate(t *testing.T) {
	signer := must(ecdsa.ParseRawPrivateKey(elliptic.P256(), fixedBytes("root", 32)))
	file := struct {
		Version    int          `json:"version"`
		Root       hexBytes     `json:"root"`
		ServerSeed hexBytes     `json:"server_seed"`
		ClientSeed hexBytes     `json:"client_seed"`
		Vectors    []testVector `json:"vectors"`
	}{Version: 1, ServerSeed: fixedBytes("server", 64), ClientSeed: fixedBytes("client", 64)}
	file.Root = issue(signer, "root", must(x509.MarshalPKIXPublicKey(signer.Public())), certificateExtension(19, []any{true}))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(file.Root)))

	for _, flow := range []struct {
		name              string
		suite             int
		mutual, pdk, hqrt bool
	}{
		{name: "server only", suite: aes128},
		{name: "mutual", suite: aes256, mutual: true},
		{name: "PDK", suite: aes256, pdk: true},
		{name: "mutual PDK", suite: aes128, mutual: true, pdk: true},
		{name: "HQRT", suite: aes256, hqrt: true},
	} {
		client := config{groups: []int{x25519}, suites: []int{flow.suite}, now: func() time.Time { return fixedTime }}
		server := client
		client.random, client.roots, client.name, client.data = stream(flow.name+" client"), roots, "localhost", []byte("ping")
		server.random, server.credential = stream(flow.name+" server"), kemCredential(signer, "localhost", file.ServerSeed)
		if flow.mutual {
			client.credential, server.roots = kemCredential(signer, "client", file.ClientSeed), roots
		}
		if flow.pdk {
			client.storedKey = &server.credential.public
		}
		if flow.hqrt {
			client.hqrt, client.then, server.tickets, server.issued = mlkem768, "resume", 1, map[string]*ticket{}
		}
		file.Vectors = append(file.Vectors, handshake(t, flow.name, &client, &server))
		if flow.hqrt {
			server.tickets = 0
			file.Vectors = append(file.Vectors, handshake(t, "HQRT resumption", &client, &server))
		}
	}

	text := append(must(json.MarshalIndent(file, "", " ")), '\n')
	if *update {
		if err := os.WriteFile(vectorsFile, text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(vectorsFile)), text) {
		t.Fatalf("%s is out of date: run go test -update", vectorsFile)
	}
}
