// Gopeer is a second implementation of KEMTLS and HQRT, for tests only. It was written from docs/experimental/kemtls-spec.md,
// docs/experimental/hqrt.md and RFC 8446, without sight of the engine, and should be kept that way.
//
//	gopeer -listen 127.0.0.1:0 -cert CHAIN -key KEY [-ca CLIENT_ROOT]     echoes, one connection at a time
//	gopeer -connect ADDRESS -ca ROOT [-cert CHAIN -key KEY]               sends standard input
//
// Each connection prints one line of JSON, which includes secrets.
package main

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"
)

type config struct {
	credential     *credential
	roots          *x509.CertPool
	groups, suites []int
	random         io.Reader
	now            func() time.Time
	wrongFinished  bool
	ignoreFinished bool

	// A client's.
	name      string
	data      []byte
	storedKey *publicKey
	hqrt      int
	noShares  bool
	then      string
	ticket    *ticket
	cached    []byte // a whole Certificate message

	// A server's.
	tickets     int
	issued      map[string]*ticket
	noPDK       bool
	waitForData bool
}

// A report names what it shares with Kemward's protection report in the same way.
type report struct {
	Error                    string   `json:"error"`
	Handshake                string   `json:"handshake"`
	Authentication           string   `json:"authentication"`
	Group                    string   `json:"group"`
	CipherSuite              string   `json:"cipher_suite"`
	Retry                    bool     `json:"retry"`
	HQRT                     bool     `json:"hqrt"`
	EarlyData                string   `json:"early_data"`
	CachedCertificate        bool     `json:"cached_certificate"`
	PeerNames                []string `json:"peer_names"`
	Messages                 []string `json:"messages"` // those received
	OfferedStoredKey         bool     `json:"offered_stored_key"`
	SkippedRecords           int      `json:"skipped_records"`
	Tickets                  int      `json:"tickets"`
	RoundTripsToData         int      `json:"round_trips_to_data"`
	RoundTripsToConfirmation int      `json:"round_trips_to_confirmation"`
	Received                 string   `json:"received"`
	ReceivedEarly            string   `json:"received_early"`
	ExporterSecret           hexBytes `json:"exporter_secret"`
	Exported                 hexBytes `json:"exported"`
}

// A trace is what the test vectors publish.
type trace struct {
	Inputs   map[string]hexBytes `json:"inputs"`
	Messages []tracedMessage     `json:"messages"`
	Secrets  map[string]hexBytes `json:"secrets"`
}

type tracedMessage struct {
	From  string   `json:"from"`
	Name  string   `json:"name"`
	Bytes hexBytes `json:"bytes"`
}

type hexBytes []byte

func (b hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, b), nil }

func (c *conn) note(name string, secret []byte) []byte {
	c.trace.Secrets[name] = secret
	return secret
}

func (c *conn) input(name string, length int) []byte {
	c.trace.Inputs[name] = c.randomBytes(length)
	return c.trace.Inputs[name]
}

// run plays the client ("c") or the server ("s") until the connection ends.
func run(settings *config, socket net.Conn, me string) (c *conn) {
	c = &conn{
		config: settings, socket: socket, me: me,
		report: report{Handshake: "full", EarlyData: "none"},
		trace:  trace{Inputs: map[string]hexBytes{}, Secrets: map[string]hexBytes{}},
	}
	socket.SetDeadline(time.Now().Add(50 * time.Second))
	defer func() {
		if problem := recover(); problem != nil {
			failed, expected := problem.(failure)
			if !expected {
				panic(problem)
			}
			if c.report.Error = failed.reason; failed.alert != noAlert {
				c.sendAlert(failed.alert)
			}
		}
		// Closing with bytes unread would reset the connection, and the other side could lose the alert.
		socket.(*net.TCPConn).CloseWrite()
		io.Copy(io.Discard, socket)
		socket.Close()
	}()
	if me == "c" {
		c.peer = "s"
		runClient(c)
	} else {
		c.peer = "c"
		runServer(c)
	}
	return c
}

func codeOf(name string, names map[int]string) int {
	for code, candidate := range names {
		if candidate == name {
			return code
		}
	}
	panic("unknown algorithm " + name)
}

func listFlag(name, usage string, list *[]int, names map[int]string) {
	flag.Func(name, usage, func(text string) error {
		*list = nil
		for word := range strings.SplitSeq(text, ",") {
			*list = append(*list, codeOf(word, names))
		}
		return nil
	})
}

func main() {
	c := &config{
		groups: []int{x25519MLKEM768, x25519}, suites: []int{aes256, aes128},
		random: rand.Reader, now: time.Now, issued: map[string]*ticket{},
	}
	listen := flag.String("listen", "", "be a server on this address")
	connect := flag.String("connect", "", "be a client of this address")
	chain := flag.String("cert", "", "the chain to present")
	key := flag.String("key", "", "the private key, which need not be the chain's")
	root := flag.String("ca", "", "the root to trust; with it, a server asks for a certificate")
	listFlag("groups", "X25519MLKEM768,X25519", &c.groups, groupNames)
	listFlag("suites", "AES256,AES128", &c.suites, map[int]string{aes256: "AES256", aes128: "AES128"})
	flag.BoolVar(&c.wrongFinished, "wrong-finished", false, "change a bit of Finished")
	flag.BoolVar(&c.ignoreFinished, "ignore-finished", false, "go on after a wrong Finished")
	flag.StringVar(&c.name, "name", "localhost", "client: the server's name")
	storedKey := flag.String("server-key", "", "client: the server's certificate, for PDK")
	hqrt := flag.String("hqrt", "", "client: offer HQRT with MLKEM768 or MLKEM1024")
	flag.BoolVar(&c.noShares, "no-shares", false, "client: leave the shares out of the first hello")
	flag.StringVar(&c.then, "then", "", "client: connect twice more, to `resume` or to use the `cache`")
	flag.IntVar(&c.tickets, "tickets", 2, "server: how many tickets to send")
	flag.BoolVar(&c.noPDK, "no-pdk", false, "server: decline every stored key")
	flag.BoolVar(&c.waitForData, "wait-for-data", false, "server: after the client's KEMTLS Finished, send nothing until data comes")
	flag.Parse()

	if *chain != "" {
		c.credential = newCredential(readPEM(*chain))
		c.credential.setKey(readPEM(*key)[0])
	}
	if *root != "" {
		c.roots = x509.NewCertPool()
		c.roots.AddCert(must(x509.ParseCertificate(readPEM(*root)[0])))
	}
	if *storedKey != "" {
		c.storedKey = &newCredential(readPEM(*storedKey)).public
	}
	if *hqrt != "" {
		c.hqrt = codeOf(*hqrt, hqrtNames)
	}

	output := json.NewEncoder(os.Stdout)
	if *listen != "" {
		listener := must(net.Listen("tcp", *listen))
		fmt.Fprintln(os.Stderr, "listening on", listener.Addr())
		for {
			output.Encode(run(c, must(listener.Accept()), "s").report)
		}
	}
	c.data = must(io.ReadAll(os.Stdin))
	connections := 1
	if c.then != "" {
		connections = 3
	}
	for range connections {
		report := run(c, must(net.Dial("tcp", *connect)), "c").report
		output.Encode(report)
		if report.Error != "" {
			os.Exit(1)
		}
	}
}
