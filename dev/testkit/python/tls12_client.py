"""A TLS 1.2 client on Python's ssl module: PORT ROOT CERT KEY. It sends a line of standard input and prints the reply."""

import socket
import ssl
import sys

port, root, cert, key = sys.argv[1:]
context = ssl.create_default_context(cafile=root)
context.maximum_version = ssl.TLSVersion.TLSv1_2
context.load_cert_chain(cert, key)
with context.wrap_socket(
    socket.create_connection(("127.0.0.1", int(port))), server_hostname="localhost"
) as stream:
    stream.sendall(sys.stdin.buffer.readline())
    sys.stdout.buffer.write(stream.makefile("rb").readline())
    stream.unwrap()
