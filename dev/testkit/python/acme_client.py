"""A small ACME client on Python's `cryptography`, which can also send what no stock client would."""

import base64
import hmac
import http.client
import ipaddress
import json
import re
import ssl
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, padding, rsa, utils
from cryptography.hazmat.primitives.serialization import Encoding

Json = dict[str, Any]

CURVES = {"ES256": (ec.SECP256R1(), hashes.SHA256()), "ES384": (ec.SECP384R1(), hashes.SHA384())}
CURVES["ES512"] = (ec.SECP521R1(), hashes.SHA512())


def b64(data: Any) -> str:
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def number(value: int, size: int | None = None) -> bytes:
    return value.to_bytes(size or (value.bit_length() + 7) // 8, "big")


def eventually(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 25
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


class Key:
    def __init__(self, alg: str = "ES256") -> None:
        self.alg, self.hash = alg, None
        if alg in CURVES:
            curve, self.hash = CURVES[alg]
            self.private, self.size = ec.generate_private_key(curve), (curve.key_size + 7) // 8
            point = self.private.public_key().public_numbers()
            x, y = (b64(number(value, self.size)) for value in (point.x, point.y))
            self.jwk = {"kty": "EC", "crv": f"P-{curve.key_size}", "x": x, "y": y}
        elif alg == "RS256":
            self.private, self.hash = rsa.generate_private_key(65537, 2048), hashes.SHA256()
            self.jwk = {
                "kty": "RSA",
                "e": "AQAB",
                "n": b64(number(self.private.public_key().public_numbers().n)),
            }
        elif alg == "EdDSA":
            self.private = ed25519.Ed25519PrivateKey.generate()
            self.jwk = {
                "kty": "OKP",
                "crv": "Ed25519",
                "x": b64(self.private.public_key().public_bytes_raw()),
            }
        else:
            self.private = mldsa.MLDSA65PrivateKey.generate()
            self.jwk = {"kty": "AKP", "alg": alg, "pub": b64(self.private.public_key().public_bytes_raw())}

    def sign(self, data: bytes) -> bytes:
        if self.alg in CURVES:
            pair = utils.decode_dss_signature(self.private.sign(data, ec.ECDSA(self.hash)))
            return b"".join(number(value, self.size) for value in pair)
        return self.private.sign(data, *((padding.PKCS1v15(), self.hash) if self.hash else ()))

    def csr(self, *names: str, extension: x509.ExtensionType | None = None) -> bytes:
        builder = x509.CertificateSigningRequestBuilder().subject_name(
            x509.Name.from_rfc4514_string("O=Asked")
        )
        builder = builder.add_extension(x509.SubjectAlternativeName(map(general_name, names)), False)
        builder = builder.add_extension(extension, True) if extension else builder
        return builder.sign(self.private, self.hash).public_bytes(Encoding.DER)


def general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.UniformResourceIdentifier(name) if ":" in name else x509.DNSName(name)


def jws(sign: Callable[[bytes], bytes], header: Json, payload: Json | None) -> Json:
    parts = {"protected": b64({name: value for name, value in header.items() if value is not None})}
    parts["payload"] = "" if payload is None else b64(payload)
    return parts | {"signature": b64(sign(".".join(parts.values()).encode()))}


class Reply:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        self.json = json.loads(self.body) if "json" in self.headers.get("Content-Type", "") else None

    def ok(self, status: int = 200) -> Self:
        assert self.status == status, (self.status, self.body)
        return self

    def refused(self, kind: str, saying: str = "") -> Self:
        assert self.status >= 400, (self.status, self.body)
        assert self.json["type"] == f"urn:ietf:params:acme:error:{kind}", self.body
        assert saying in self.json["detail"], self.body
        return self


class Ca:
    """The folder `ca`, of P-256 unless it is there already, and `ca serve` on it."""

    def __init__(self, kemward: str) -> None:
        self.kemward, self.port, self.process = kemward, 0, None

    def run(self, line: str, succeeds: bool = True) -> str:
        done = subprocess.run(
            [self.kemward, *line.split()], check=False, capture_output=True, text=True, timeout=25
        )
        assert (done.returncode == 0) == succeeds, done
        return done.stdout if succeeds else done.stderr

    def start(self, flags: str = "", under: str = "") -> None:
        if not Path("ca").exists():
            self.run("ca init ca --algorithm P-256")
        line = f"ca serve ca --listen 127.0.0.1:0 --name 127.0.0.1 localhost {flags}"
        with open("log", "w") as log:
            self.process = subprocess.Popen([*under.split(), self.kemward, *line.split()], stderr=log)
        self.port = int(eventually(lambda: re.search(r"on 127.0.0.1:(\d+) ", Path("log").read_text()))[1])
        self.base, self.tls = (
            f"https://127.0.0.1:{self.port}",
            ssl.create_default_context(cafile="ca/root.pem"),
        )

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=25)

    def request(self, url: str, body: str | None = None, **headers: str) -> Reply:
        connection = self.connect()
        headers = {"Content-Type": "application/jose+json"} | headers
        connection.request("GET" if body is None else "POST", path(url), body, headers)
        try:
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def nonce(self) -> str:
        return self.request("/new-nonce").ok(204).headers["Replay-Nonce"]

    def invite(self, arguments: str) -> Json:
        Path("invitation").unlink(missing_ok=True)
        self.run(f"ca invite ca {arguments} --out invitation")
        return json.loads(Path("invitation").read_text())

    def account(self, arguments: str = "a.example", alg: str = "ES256") -> "Client":
        client = Client(self, Key(alg))
        client.kid = client.register(self.invite(arguments)).ok(201).headers["Location"]
        client.id = client.kid.rsplit("/", 1)[1]
        return client

    def revoked(self) -> set[int]:
        pem = self.request("/crl").ok().body
        lists = map(x509.load_pem_x509_crl, re.findall(rb"(?s)-----BEGIN.*?END X509 CRL-----", pem))
        return {entry.serial_number for crl in lists for entry in crl}


def path(url: str) -> str:
    return re.sub(r"^https://[^/]*", "", url)


class Client:
    def __init__(self, ca: Ca, key: Key, kid: str | None = None) -> None:
        self.ca, self.key, self.kid = ca, key, kid

    def post(self, to: str, payload: Json | None = None, **changes: Any) -> Reply:
        header = {"alg": self.key.alg, "url": self.ca.base + path(to), "nonce": self.ca.nonce()}
        header |= {"kid": self.kid} if self.kid else {"jwk": self.key.jwk}
        return self.ca.request(to, json.dumps(jws(self.key.sign, header | changes, payload)))

    def register(self, invitation: Json, bound: Key | None = None, **changes: Any) -> Reply:
        secret = base64.urlsafe_b64decode(invitation["hmac_key"] + "=")
        header = {"alg": "HS256", "kid": invitation["key_id"], "url": self.ca.base + "/new-account"} | changes
        binding = jws(lambda data: hmac.digest(secret, data, "sha256"), header, (bound or self.key).jwk)
        return self.post("/new-account", {"externalAccountBinding": binding})

    def order(self, *names: str, **fields: Any) -> Reply:
        kinds = {x509.IPAddress: "ip", x509.DNSName: "dns", x509.UniformResourceIdentifier: "uri"}
        identifiers = [{"type": kinds[type(general_name(name))], "value": name} for name in names]
        return self.post("/new-order", {"identifiers": identifiers} | fields)

    def finalize(self, order: Reply, csr: bytes) -> Reply:
        return self.post(order.json["finalize"], {"csr": b64(csr)})

    def chain(self, order: Reply) -> list[x509.Certificate]:
        return x509.load_pem_x509_certificates(self.post(order.json["certificate"]).ok().body)

    def obtain(self, name: str = "a.example", key: Key | None = None, **fields: Any) -> x509.Certificate:
        order = self.order(name, **fields).ok(201)
        leaf, issuer = self.chain(self.finalize(order, (key or Key()).csr(name)).ok())
        leaf.verify_directly_issued_by(issuer)
        return leaf

    def revoke(self, leaf: x509.Certificate, **fields: Any) -> Reply:
        return self.post("/revoke-cert", {"certificate": b64(leaf.public_bytes(Encoding.DER))} | fields)
