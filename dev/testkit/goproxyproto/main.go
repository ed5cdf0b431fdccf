// An HTTP server behind go-proxyproto. It answers with the client's address and the header's SSL_CN field.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/pires/go-proxyproto"
	"github.com/pires/go-proxyproto/tlvparse"
)

type connKey struct{}

func answer(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connKey{}).(*proxyproto.Conn)
	fields, err := conn.ProxyHeader().TLVs()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ssl, _ := tlvparse.FindSSL(fields)
	name, _ := ssl.ClientCN()
	fmt.Fprintf(w, "%s certificate=%t name=%s", r.RemoteAddr, ssl.ClientCertSess() && ssl.Verified(), name)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening on ", listener.Addr())
	server := http.Server{
		Handler: http.HandlerFunc(answer),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	log.Fatal(server.Serve(&proxyproto.Listener{Listener: listener}))
}
