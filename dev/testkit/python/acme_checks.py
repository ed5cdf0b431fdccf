"""Checks `kemward ca serve` against RFC 8555 and RFC 9773, in an empty folder.

python acme_checks.py KEMWARD CHECK
"""

import http.client
import json
import os
import re
import shutil
import signal
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from acme_client import Ca, Client, Key, Reply, b64, eventually, jws, number, path
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID


def extension(leaf: x509.Certificate, kind: type) -> Any:
    return leaf.extensions.get_extension_for_class(kind).value


def identifier(leaf: x509.Certificate) -> str:
    serial = number(leaf.serial_number, leaf.serial_number.bit_length() // 8 + 1)
    return f"{b64(extension(leaf, x509.AuthorityKeyIdentifier).key_identifier)}.{b64(serial)}"


def port(ca: Ca) -> x509.Certificate:
    with ca.tls.wrap_socket(
        socket.create_connection(("127.0.0.1", ca.port)), server_hostname="localhost"
    ) as tls:
        return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True))


def signatures(ca: Ca) -> None:
    ca.start()
    for alg in ["RS256", "ES384", "ES512", "EdDSA", "ML-DSA-65", "ES256"]:
        client = ca.account(alg=alg)
        client.post(client.kid).ok()
        Client(ca, Key(alg), client.kid).post(client.kid).refused("malformed", "signature")
    me = client.kid
    for alg in ["none", "HS256"]:
        assert "ES256" in client.post(me, alg=alg).refused("badSignatureAlgorithm").json["algorithms"]
    client.post(me, alg="ES384").refused("malformed", "signature")
    for url in [ca.base + "/new-order", "https://other.example" + path(me), me.replace("https", "http")]:
        client.post(me, url=url).refused("unauthorized", "url")
    used = ca.nonce()
    client.post(me, nonce=used).ok()
    for nonce in [used, None, b64(bytes(16))]:
        assert client.post(me, nonce=nonce).refused("badNonce").headers["Replay-Nonce"]
    for kid in [me[:-4], "https://other.example" + path(me), f"{ca.base}/account/../accounts/{client.id}"]:
        client.post(me, kid=kid).refused("accountDoesNotExist")
    client.post(me, jwk=client.key.jwk).refused("malformed", "either")
    client.post(me, crit=["b64"]).refused("malformed", "critical")
    Client(ca, client.key).order("a.example").refused("malformed", "kid")
    client.post("/new-account", {}).refused("malformed", "jwk")
    ca.request(me).ok(405)
    ca.request(me, "{}", **{"Content-Type": "application/json"}).ok(415)
    ca.request(me, "{").refused("malformed")
    for host in ["other.example", "user@localhost:1", "localhost:x"]:
        ca.request("/directory", Host=host).ok(421)
    assert (
        ca.request("/directory", Host="LOCALHOST:443").json["newOrder"] == "https://LOCALHOST:443/new-order"
    )


def invitations(ca: Ca) -> None:
    ca.start()
    brief, client = ca.invite("a.example --expires-in 1s"), Client(ca, Key())
    withdrawn, invitation = ca.invite("a.example"), ca.invite("a.example")
    assert os.stat("invitation").st_mode & 0o777 == 0o600
    assert "already exists" in ca.run("ca invite ca a.example --out invitation", succeeds=False)
    assert "belongs to" in ca.run("ca invite ca a.example --out ca/crl-number", succeeds=False)
    client.post("/new-account", {}).refused("externalAccountRequired")
    client.post("/new-account", {"onlyReturnExisting": True}).refused("accountDoesNotExist")
    client.register(invitation | {"hmac_key": brief["hmac_key"]}).refused("unauthorized", "HMAC key")
    client.register(invitation | {"key_id": "00"}).refused("unauthorized", "not from this CA")
    client.register(invitation, bound=Key()).refused("unauthorized", "another key")
    client.register(invitation, url=ca.base + "/other").refused("unauthorized", "another url")
    client.register(invitation, nonce=ca.nonce()).refused("malformed")
    client.register(invitation, alg="none").refused("malformed")
    ca.run(f"ca withdraw ca {withdrawn['key_id']}")
    client.register(withdrawn).refused("unauthorized", "withdrawn")

    rivals = [Client(ca, Key()) for _ in range(8)]
    statuses = list(ThreadPoolExecutor(8).map(lambda rival: rival.register(invitation).status, rivals))
    assert sorted(statuses) == [201] + [403] * 7, statuses
    ca.kill()
    ca.start()
    client.register(invitation).refused("unauthorized", "used")
    assert (
        rivals[statuses.index(201)]
        .register(invitation)
        .ok()
        .headers["Location"]
        .endswith(invitation["key_id"])
    )
    assert invitation["hmac_key"] not in Path(f"ca/acme/accounts/{invitation['key_id']}.json").read_text()

    def states() -> list[str]:
        return sorted(account["state"] for account in json.loads(ca.run("ca accounts ca --json")))

    eventually(lambda: states() == ["active", "expired", "withdrawn"])
    client.register(brief).refused("unauthorized", "expired")
    ca.run("ca init ca --algorithm P-256 --permit example.com --force")
    assert states() == []
    assert "a.example" in ca.run("ca invite ca a.example --out outside", succeeds=False)


def accounts(ca: Ca) -> None:
    ca.start()
    client, other, new = ca.account(), ca.account(), Key("EdDSA")
    other.post(client.kid, {"status": "deactivated"}).refused("unauthorized")
    other.post(client.kid + "/orders").refused("unauthorized")
    client.post(client.kid, {"contact": ["mailto:a@a.example\n"]}).refused("invalidContact")
    assert client.post(client.kid, {"contact": ["mailto:a@a.example"]}).json["contact"] == [
        "mailto:a@a.example"
    ]

    def change(to: Key, signer: Key | None = None, url: str = "/key-change", **changes: Any) -> Reply:
        header = {"alg": to.alg, "jwk": to.jwk, "url": ca.base + url}
        payload = {"account": client.kid, "oldKey": client.key.jwk} | changes
        return client.post("/key-change", jws((signer or to).sign, header, payload))

    for wrong in [{"signer": Key("EdDSA")}, {"url": "/x"}, {"account": other.kid}, {"oldKey": other.key.jwk}]:
        change(new, **wrong).refused("malformed")
    assert change(other.key).ok(409).headers["Location"] == other.kid
    change(new).ok()
    client.post(client.kid).refused("malformed", "signature")
    Client(ca, client.key).post("/new-account", {"onlyReturnExisting": True}).refused("accountDoesNotExist")
    client.key = new
    kept, fallen = client.obtain(), other.obtain()
    assert client.post(client.kid, {"status": "deactivated"}).json["status"] == "deactivated"
    client.order("a.example").refused("unauthorized", "deactivated")
    Client(ca, new).register(ca.invite("a.example")).refused("unauthorized", "deactivated")

    waiting = other.order("a.example").ok(201)
    ca.run(f"ca withdraw ca {other.id}")
    other.finalize(waiting, Key().csr("a.example")).refused("unauthorized", "withdrawn")
    ca.run(f"ca withdraw ca {client.id} --keep-certificates")
    assert ca.revoked() == {fallen.serial_number}
    ca.run(f"ca withdraw ca {client.id}")
    assert ca.revoked() == {fallen.serial_number, kept.serial_number}


def own_names(ca: Ca) -> None:
    ca.start()
    server = ca.account("*.w.example")
    earlier = server.order("ca.w.example").ok(201)
    ca.kill()
    ca.start("ca.w.example")
    server.finalize(earlier, Key("ML-DSA-65").csr("ca.w.example")).refused("rejectedIdentifier", "pose as")
    for name in ["ca.w.example", "*.w.example"]:
        server.order(name).refused("rejectedIdentifier", "pose as the CA")
    server.order("db.w.example").ok(201)
    ca.account("*.w.example --client").order("ca.w.example").ok(201)
    ca.account("*.w.example ca.w.example").order("*.w.example").ok(201)


def orders(ca: Ca) -> None:
    ca.start()
    uri = "spiffe://example.org/db"
    client, other = ca.account(f"A.example. *.w.example 10.0.0.5 2001:DB8::0:1 {uri} --client"), ca.account()
    outside = [
        "b.example",
        "x.a.example",
        "*.a.example",
        "w.example",
        "x.y.w.example",
        "*.x.w.example",
        "xw.example",
    ]
    for name in [*outside, "10.0.0.6", uri + "/x", uri.replace("db", "DB"), "spiffe://x.w.example", "a b"]:
        client.order("a.example", name).refused("rejectedIdentifier")
    client.order().refused("malformed")
    client.order(*["a.example"] * 201).refused("malformed")
    client.order("a.example", notAfter="2099-01-01T00:00:00Z").refused("malformed", "notAfter")
    client.post("/new-order", {"identifiers": [{"type": "email", "value": "a.example"}]}).refused(
        "unsupportedIdentifier"
    )

    names = ["a.EXAMPLE", "*.w.example", "x.w.example", "10.0.0.5", "2001:db8::1"]
    order, key = client.order(*names).ok(201), Key("ML-DSA-65")
    authorization = client.post(order.json["authorizations"][1]).json
    assert [authorization["status"], authorization["identifier"]["value"]] == ["valid", "w.example"]
    assert authorization["wildcard"]
    for url in [order.headers["Location"], order.json["authorizations"][0], order.json["finalize"]]:
        other.post(url).ok(404)
    good = key.csr(*names, uri, extension=x509.BasicConstraints(True, None))
    bad = [key.csr(*names[1:]), key.csr(*names, "y.w.example"), key.csr(*names, uri + "2"), b"", good[:-1]]
    bad += [good[:-9] + bytes([good[-9] ^ 1]) + good[-8:], client.key.csr(*names), other.key.csr(*names)]
    for csr in bad:
        client.finalize(order, csr).refused("badCSR")

    ca.kill()
    ca.start()
    done = client.finalize(order, good).ok()
    client.finalize(order, good).refused("orderNotReady")
    other.post(done.json["certificate"]).ok(404)
    leaf = client.chain(done)[0]
    certified = [str(name.value) for name in extension(leaf, x509.SubjectAlternativeName)]
    assert certified == [*map(str.lower, names), uri], certified
    assert leaf.public_key() == key.private.public_key() and "Asked" not in leaf.subject.rfc4514_string()
    assert not extension(leaf, x509.BasicConstraints).ca
    assert list(extension(leaf, x509.ExtendedKeyUsage)) == [ExtendedKeyUsageOID.CLIENT_AUTH]
    assert leaf.not_valid_after_utc - leaf.not_valid_before_utc == timedelta(days=7, hours=1)
    client.obtain(uri)

    given_up = client.order("a.example")
    client.post(given_up.json["authorizations"][0], {"status": "deactivated"}).ok()
    client.finalize(given_up, key.csr("a.example")).refused("orderNotReady", "invalid")
    assert len(client.post(client.kid + "/orders").json["orders"]) == 2


def revocation(ca: Ca) -> None:
    ca.run("ca init ca --algorithm P-256")
    Path("ca/root.key").rename("root.key")
    ca.start()
    client, other, key = ca.account("a.example b.example --seconds 100"), ca.account(), Key("ML-DSA-65")
    first, second = client.obtain(), client.obtain(key=key)

    def window(leaf: x509.Certificate) -> list[datetime]:
        window = ca.request(f"/renewal-info/{identifier(leaf)}").ok().json["suggestedWindow"]
        return [datetime.fromisoformat(window[end]) for end in ["start", "end"]]

    assert [(first.not_valid_after_utc - end).total_seconds() for end in window(first)] == [40, 30]
    ca.request("/renewal-info/AAAA." + identifier(first).split(".")[1]).ok(404)
    ca.request("/renewal-info/x").refused("malformed")
    other.order("a.example", replaces=identifier(first)).refused("unauthorized")
    client.order("b.example", replaces=identifier(first)).refused("malformed")
    assert client.order("a.example", replaces=identifier(first)).json["replaces"] == identifier(first)
    third = client.obtain(replaces=identifier(first))
    client.order("a.example", replaces=identifier(first)).ok(409).refused("alreadyReplaced")

    stranger = Key()
    dates = first.not_valid_before_utc, first.not_valid_after_utc
    lookalike = x509.CertificateBuilder(
        first.issuer, first.subject, stranger.private.public_key(), first.serial_number, *dates
    ).sign(stranger.private, stranger.hash)
    Client(ca, stranger).revoke(lookalike).ok(404)
    for wrong in [other, Client(ca, stranger), Client(ca, key)]:
        wrong.revoke(first).refused("unauthorized")
    client.revoke(first, reason=2).refused("badRevocationReason")
    assert ca.revoked() == set()
    client.revoke(first, reason=4).ok()
    client.revoke(first).refused("alreadyRevoked")
    Client(ca, key).revoke(second, reason=1).ok()
    assert window(second)[1] < datetime.now(UTC)
    assert ca.revoked() == {first.serial_number, second.serial_number}

    tag = ca.request("/crl").headers["ETag"]
    ca.request("/crl", **{"If-None-Match": tag}).ok(304)
    ca.run(f"ca revoke ca {number(third.serial_number).hex()}")
    assert third.serial_number in ca.revoked()
    assert len(x509.load_der_x509_crl(ca.request("/crl.der").ok().body)) == 3


def compromise(ca: Ca) -> None:
    ca.start()
    client, other, leaked, late, sound = ca.account(), ca.account(), Key(), Key(), Key()
    client.revoke(client.obtain(key=leaked), reason=1).ok()
    superseded = [client.obtain(key=key) for key in (late, sound)]
    for leaf in superseded:
        client.revoke(leaf, reason=4).ok()
    ca.run(f"ca revoke ca {number(superseded[0].serial_number).hex()} --reason key-compromise")
    client.obtain(key=sound)
    for key in [leaked, late]:
        other.finalize(other.order("a.example"), key.csr("a.example")).refused("badCSR", "compromised")
    Path("leaked.csr").write_bytes(leaked.csr("a.example"))
    assert "compromised" in ca.run("ca sign ca leaked.csr --out leaked.pem", succeeds=False)
    Client(ca, leaked).register(ca.invite("a.example")).refused("badPublicKey", "compromised")
    header = {"alg": leaked.alg, "jwk": leaked.jwk, "url": ca.base + "/key-change"}
    change = jws(leaked.sign, header, {"account": other.kid, "oldKey": other.key.jwk})
    other.post("/key-change", change).refused("badPublicKey", "compromised")

    # This is how version 0.1.0 leaves a revocation.
    ca.kill()
    shutil.rmtree("ca/compromised")
    ca.start()
    other.finalize(other.order("a.example"), leaked.csr("a.example")).refused("badCSR", "compromised")


def unsigned_crl(ca: Ca) -> None:
    ca.run("ca init ca --algorithm P-256")
    Path("ca/crl-number").write_text("none\n")
    ca.start()
    assert re.search("cannot sign a CRL.*crl-number", Path("log").read_text())
    ca.request("/crl").ok(500)
    ca.account().obtain()
    Path("ca/crl-number").write_text("7\n")
    eventually(lambda: ca.request("/crl").status == 200)


def renewal(ca: Ca) -> None:
    Path("passphrase").write_text("correct horse\n")
    ca.run("ca init ca --algorithm P-256 --passphrase-file passphrase")
    ca.start("--passphrase-file passphrase")
    client = ca.account()

    old = client.obtain()
    ca.run("ca renew ca --days 2 --passphrase-file passphrase")
    new = client.obtain()
    assert new.issuer != old.issuer and new.not_valid_after_utc < datetime.now(UTC) + timedelta(days=2)
    eventually(lambda: port(ca).issuer == new.issuer)
    own = port(ca).serial_number
    ca.run(f"ca revoke ca {number(own).hex()}")
    eventually(lambda: port(ca).serial_number != own)
    client.revoke(old).ok()
    assert ca.revoked() == {old.serial_number, own}


def kills(ca: Ca) -> None:
    ca.start()
    client, received = ca.account(), []

    def obtain_until_killed() -> None:
        try:
            while True:
                received.append(client.obtain().serial_number)
        except (OSError, http.client.HTTPException):
            pass

    for pause in range(5):
        enough = len(received) + 2
        with ThreadPoolExecutor(3) as pool:
            workers = [pool.submit(obtain_until_killed) for _ in range(3)]
            try:
                eventually(lambda enough=enough: len(received) >= enough)
                time.sleep(pause / 300)
            finally:
                ca.kill()
        for worker in workers:
            worker.result()
        ca.start()
    ca.run(f"ca withdraw ca {client.id}")
    assert len(set(received)) == len(received) and set(received) <= ca.revoked()
    assert not any(record["damage"] for record in json.loads(ca.run("ca list ca --json")))


def kills_at_each_write(ca: Ca) -> None:
    """strace kills the server at one fsync after another, over more than a whole enrolment."""
    ca.run("ca init ca --algorithm P-256")
    received, interrupted = [], set()
    for count in range(16, 36):
        ca.start(under=f"strace -D -f -o trace -e trace=fsync -e inject=fsync:signal=KILL:when={count}")
        try:
            for _ in range(30):
                client, invitation, order, step = Client(ca, Key()), ca.invite("a.example"), None, "account"
                client.kid, step = client.register(invitation).ok(201).headers["Location"], "order"
                order, step = client.order("a.example").ok(201), "finalize"
                received.append(client.chain(client.finalize(order, Key().csr("a.example")).ok())[0])
        except (OSError, http.client.HTTPException):
            interrupted.add(step)
        assert ca.process.wait(timeout=25) == -signal.SIGKILL

        # The client goes on from where it was cut off, and nobody else can.
        ca.start()
        client.kid = Client(ca, client.key).register(invitation).headers["Location"]
        Client(ca, Key()).register(invitation).refused("unauthorized", "used")
        url = (order or client.order("a.example")).headers["Location"]
        if (order := client.post(url).ok()).json["status"] != "valid":
            order = client.finalize(order, Key().csr("a.example")).ok()
        received.append(client.chain(order)[0])
        ca.kill()
    assert interrupted == {"account", "order", "finalize"}
    recorded = [
        int(record["serial"], 16)
        for record in json.loads(ca.run("ca list ca --json"))
        if not record["damage"]
    ]
    serials = {leaf.serial_number for leaf in received}
    assert len(serials) == len(received) and serials <= set(recorded)


def limits(ca: Ca) -> None:
    ca.start("--orders-per-hour 24")
    client, other = ca.account(), ca.account()
    assert [client.order("a.example").status for _ in range(2)] == [201, 201]
    assert int(client.order("a.example").refused("rateLimited").headers["Retry-After"]) > 100
    other.order("a.example").ok(201)
    ca.request("/new-order", " " * (128 * 1024 + 1)).ok(413)

    held = [socket.create_connection(("127.0.0.1", ca.port), timeout=25) for _ in range(65)]
    assert held[-1].recv(1) == b""
    eventually(lambda: "too many connections" in Path("log").read_text())
    ca.process.terminate()
    assert ca.process.wait(timeout=25) == 0

    ca.start("--requests-per-second 1")
    connection, statuses = ca.connect(), []
    for _ in range(60):
        connection.request("GET", "/directory")
        statuses.append(Reply(connection.getresponse()).status)
    assert statuses[:10] == [200] * 10 and 429 in statuses
    ca.kill()

    ca.start("--require key-exchange")
    ca.tls.set_ecdh_curve("prime256v1")
    try:
        ca.request("/directory")
    except ssl.SSLError:
        eventually(lambda: "handshake failed" in Path("log").read_text())
    else:
        raise AssertionError("a classical client got in")


def import_tiers(ca: Ca, keys: list[Key], serial: int = 3, flags: str = "") -> list[x509.Certificate]:
    """Imports an issuing CA with this serial number, two steps below a root that expires first."""
    now, chain = datetime.now(UTC), []
    for at, days in enumerate([3, 30, 30]):
        above, public = max(at - 1, 0), keys[at].private.public_key()
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN=Tier {tier}") for tier in (above, at))
        builder = x509.CertificateBuilder(
            issuer, subject, public, [1, 2, serial][at], now - timedelta(1), now + timedelta(days)
        )
        builder = builder.add_extension(x509.BasicConstraints(True, None), True)
        builder = builder.add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        authority_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[above].private.public_key())
        chain.insert(
            0, builder.add_extension(authority_key, False).sign(keys[above].private, keys[above].hash)
        )
    Path("chain.pem").write_bytes(b"".join(tier.public_bytes(Encoding.PEM) for tier in chain))
    Path("key.pem").write_bytes(
        keys[2].private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    ca.run(f"ca import ca --cert chain.pem --key key.pem {flags}")
    return chain


def namesake(ca: Ca) -> None:
    above = [Key(), Key()]
    first = import_tiers(ca, [*above, Key()])[0]
    ca.start()
    client = ca.account("a.example --days 1")
    order = client.finalize(client.order("a.example"), Key().csr("a.example")).ok()
    second = import_tiers(ca, [*above, Key()], 4, "--renew")[0]
    assert first.subject == second.subject
    old, issuer, _ = client.chain(order)
    assert issuer == first
    eventually(lambda: identifier(port(ca)).split(".")[0] != identifier(old).split(".")[0])
    new, issuer, _ = client.chain(client.finalize(client.order("a.example"), Key().csr("a.example")).ok())
    assert issuer == second

    ca.run("ca revoke ca 03")
    states = {
        int(record["serial"], 16): record["state"] for record in json.loads(ca.run("ca list ca --json"))
    }
    for leaf, state in [(old, "revoked"), (new, "valid")]:
        assert states[leaf.serial_number] == state
        window = ca.request(f"/renewal-info/{identifier(leaf)}").ok().json["suggestedWindow"]
        assert (datetime.fromisoformat(window["end"]) < datetime.now(UTC)) == (state == "revoked")


def imported(ca: Ca) -> None:
    chain = import_tiers(ca, [Key() for _ in range(3)])
    ca.start()
    assert "outlive" in ca.run("ca invite ca a.example --out long", succeeds=False)
    client = ca.account("a.example --days 2")
    leaf, *above = client.chain(client.finalize(client.order("a.example"), Key().csr("a.example")).ok())
    assert above == chain[:2]
    client.revoke(leaf).ok()
    assert ca.revoked() == {leaf.serial_number}


def sample(ca: Ca) -> None:
    """The folder `ca` is a copy of one that version 1 of the records wrote, and `account.key` is its client's."""
    ca.start()
    key = Key("EdDSA")
    key.private = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(Path("account.key").read_text()))
    key.jwk["x"] = b64(key.private.public_key().public_bytes_raw())
    client = Client(ca, key)
    client.kid = client.post("/new-account", {"onlyReturnExisting": True}).ok().headers["Location"]
    (order,) = client.post(client.kid + "/orders").json["orders"]
    client.revoke(client.chain(client.post(order).ok())[0]).ok()
    client.obtain()
    Client(ca, Key()).register(json.loads(Path("open.invite").read_text())).ok(201)

    record = Path(f"ca/acme/accounts/{client.kid.rsplit('/', 1)[1]}.json")
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    assert "ca/" not in client.order("a.example").refused("serverInternal").json["detail"]
    eventually(lambda: "its version is 2" in Path("log").read_text())


if __name__ == "__main__":
    authority = Ca(sys.argv[1])
    try:
        globals()[sys.argv[2]](authority)
    finally:
        authority.kill()
