// Command goclient is a crypto/tls client for Kemward's tests. It sends standard input,
// half-closes and prints the reply. What it negotiated goes to standard error.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
)

var (
	rootFile = flag.String("ca", "", "the trusted root")
	certFile = flag.String("cert", "", "the client's chain")
	keyFile  = flag.String("key", "", "the client's key")
	group    = flag.Uint("group", 0, "the code point of the only group to offer; 0 keeps Go's defaults")
	tls12    = flag.Bool("tls12", false, "offer no version after TLS 1.2")
)

func main() {
	flag.Parse()
	if err := talk(flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func talk(address string) error {
	config, err := configure()
	if err != nil {
		return err
	}
	conn, err := tls.Dial("tcp", address, config)
	if err != nil {
		return err
	}
	defer conn.Close()

	state := conn.ConnectionState()
	fmt.Fprintf(os.Stderr, "group=%s suite=%s signature=%s\n",
		state.CurveID, tls.CipherSuiteName(state.CipherSuite), state.PeerCertificates[0].SignatureAlgorithm)

	if _, err := io.Copy(conn, os.Stdin); err != nil {
		return err
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, conn)
	return err
}

func configure() (*tls.Config, error) {
	root, err := os.ReadFile(*rootFile)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(root) {
		return nil, fmt.Errorf("no certificate in %s", *rootFile)
	}
	if *tls12 {
		config.MaxVersion = tls.VersionTLS12
	}
	if *group != 0 {
		config.CurvePreferences = []tls.CurveID{tls.CurveID(*group)}
	}
	if *certFile != "" {
		identity, err := tls.LoadX509KeyPair(*certFile, *keyFile)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}
