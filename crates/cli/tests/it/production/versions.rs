//! Access, routes, reloads and the relay, each under TLS 1.3 and under TLS 1.2.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, mpsc};

use kemward_testkit::{PATIENCE, eventually, succeed};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};
use serde_json::json;

use super::{assert_alive, named};
use crate::support::backend::{Backend, dial, drain, reset};
use crate::support::chains::Chain;
use crate::support::rustls_client::{RustlsClient, half_close};
use crate::support::{Listener, Scene, assert_mentions, assert_report};

/// A server's chain, two clients under a CA that publishes `crl.pem`, and the version that the clients speak.
struct Site {
    scene: Scene,
    version: (&'static SupportedProtocolVersion, &'static str),
    authority: String,
    server: Chain,
    alice: Chain,
    bob: Chain,
}

fn under_each_version(test: impl Fn(&Site)) {
    for version in [(&TLS13, "TLSv1.3"), (&TLS12, "TLSv1.2")] {
        println!("under {}", version.1);
        let scene = Scene::new();
        let authority = scene.authority("--algorithm P-256");
        let [server, alice, bob] =
            ["localhost a.example b.example c.example", "alice --client", "bob --client"]
                .map(|names| scene.issue(&authority, &format!("{names} --algorithm P-256")));
        let site = Site { scene, version, authority, server, alice, bob };
        site.publish();
        test(&site);
    }
}

impl Site {
    fn publish(&self) {
        succeed(&mut self.scene.kemward(&format!("ca crl {} --out crl.pem", self.authority)));
    }

    fn serve(&self, arguments: &str) -> Listener {
        self.scene.serve(&format!("--tls12 {} {arguments}", self.server.present()))
    }

    /// `user` is a chain and a key, which need not belong together.
    fn client(&self, user: Option<(&Chain, &Chain)>, alpn: &[&str]) -> Arc<ClientConfig> {
        let chain = |file| CertificateDer::pem_file_iter(self.scene.path(file)).unwrap().map(Result::unwrap);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(chain(&self.server.root));
        let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let builder =
            builder.with_protocol_versions(&[self.version.0]).unwrap().with_root_certificates(roots);
        let mut config = match user {
            None => builder.with_no_client_auth(),
            Some((shown, holder)) => {
                let key = PrivateKeyDer::from_pem_file(self.scene.path(&holder.key)).unwrap();
                let key = aws_lc_rs::sign::any_supported_type(&key).unwrap();
                let own = CertifiedKey::new(chain(&shown.certificates).collect(), key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)))
            }
        };
        config.alpn_protocols = alpn.iter().map(|&protocol| protocol.into()).collect();
        config.into()
    }

    fn user(&self, user: &Chain) -> Arc<ClientConfig> {
        self.client(Some((user, user)), &[])
    }
}

fn visit(server: &Listener, name: &'static str, config: &Arc<ClientConfig>) -> RustlsClient {
    StreamOwned::new(
        ClientConnection::new(config.clone(), name.try_into().unwrap()).unwrap(),
        dial(server.address),
    )
}

fn ask(mut client: RustlsClient) -> io::Result<String> {
    let mut reply = String::new();
    client.write_all(b"?")?;
    client.conn.send_close_notify();
    client.flush()?;
    client.read_to_string(&mut reply).map(|_| reply)
}

#[test]
fn only_an_allowed_client_with_its_own_key_reaches_the_backend() {
    under_each_version(|site| {
        let (backend, stranger) = (
            named("in"),
            site.scene.issue(&site.scene.authority("--algorithm P-256"), "alice --client --algorithm P-256"),
        );
        let rules = format!("--client-ca {} --allow alice --allow localhost", site.alice.root);
        let server = site.serve(&format!("--to {} {rules}", backend.address));
        let cases = [
            (site.client(None, &[]), "no-certificate"),
            (site.user(&site.bob), "not-allowed"),
            (site.user(&stranger), "bad-certificate"),
            // A server's certificate lacks clientAuth.
            (site.user(&site.server), "bad-certificate"),
            (site.client(Some((&site.alice, &site.bob)), &[]), "protocol"),
        ];
        for (index, (client, cause)) in cases.iter().enumerate() {
            assert!(ask(visit(&server, "localhost", client)).is_err(), "{cause}");
            assert_eq!(server.handshake(index)["cause"], *cause, "{}", server.handshake(index));
        }
        assert_eq!(ask(visit(&server, "localhost", &site.user(&site.alice))).unwrap(), "in");
        assert_report(&server.handshake(1), json!({"version": site.version.1, "peer_names": ["bob"]}));
        assert_report(&server.handshake(5), json!({"version": site.version.1, "peer_names": ["alice"]}));
        assert_eq!(backend.connections(), 1);
    });
}

#[test]
fn a_reload_cuts_off_whom_it_shuts_out_and_no_session_brings_them_back() {
    under_each_version(|site| {
        let backend = Backend::echo();
        let rules = |allow| format!("client-ca = '{}'\ncrl = 'crl.pem'\nallow = {allow}\n", site.alice.root);
        site.scene.write("serve.toml", rules("['alice', 'bob']"));
        let server = site.serve(&format!("--config serve.toml --to {}", backend.address));
        let users = [&site.alice, &site.bob].map(|user| site.user(user));
        let [mut alice, mut bob] = users.each_ref().map(|user| visit(&server, "localhost", user));
        [&mut alice, &mut bob].into_iter().for_each(|stream| assert_alive(stream, b"first"));

        succeed(
            &mut site.scene.kemward(&format!("ca revoke {} {}", site.authority, site.alice.certificates)),
        );
        site.publish();
        assert_eq!(drain(alice).1, Some(ErrorKind::ConnectionReset));
        assert!(ask(visit(&server, "localhost", &users[0])).is_err());
        assert_mentions(server.handshake(2)["reason"].as_str().unwrap(), &["revoked"]);
        assert_alive(&mut bob, b"still here");

        site.scene.write("serve.toml", rules("['alice']"));
        assert_eq!(drain(bob).1, Some(ErrorKind::ConnectionReset));
        assert!(ask(visit(&server, "localhost", &users[1])).is_err());
        server.process.wait_for_line("\"bob\" is no longer admitted");
        assert_eq!(backend.connections(), 2);
    });
}

#[test]
fn a_client_gets_the_route_for_its_name_and_protocol_and_that_routes_rules() {
    under_each_version(|site| {
        let [a, h2, b, c] = ["a", "h2", "b", "c"].map(named);
        let route = |name, rules: &str, to: &Backend| {
            format!("[[listener.route]]\nserver-name = '{name}.example'\nto = '{}'\n{rules}\n", to.address)
        };
        let routes = [
            route("a", "", &a),
            route("a", "alpn = 'h2'", &h2),
            route("b", &format!("client-ca = '{}'", site.alice.root), &b),
            route("c", "tls12 = false", &c),
        ];
        site.scene.write("serve.toml", format!("[listener]\ntls12 = true\n{}", routes.concat()));
        let server = site.scene.serve(&format!("{} --config serve.toml", site.server.present()));
        let get = |name, alpn: &[&str]| ask(visit(&server, name, &site.client(None, alpn))).ok();
        assert_eq!(get("localhost", &[]), None);
        assert_eq!(server.handshake(0)["cause"], "unknown-server-name");
        assert_eq!(get("A.example", &["http/1.1"]).unwrap(), "a");
        assert_eq!(get("a.example", &["http/1.1", "h2"]).unwrap(), "h2");
        assert_report(&server.handshake(2), json!({"alpn": "h2", "server_name": "a.example"}));
        assert_eq!(get("b.example", &[]), None);
        assert_eq!(ask(visit(&server, "b.example", &site.user(&site.bob))).unwrap(), "b");
        assert_eq!(get("c.example", &[]).is_some(), site.version.1 == "TLSv1.3");

        // The route that takes TLS 1.3 alone does not lose that rule with its line.
        let cut = site.scene.read("serve.toml").replace("tls12 = false\n", "");
        server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", cut));
        server.process.wait_for_line("`tls12`");
        assert_eq!(get("c.example", &[]).is_some(), site.version.1 == "TLSv1.3");
        server.signal("HUP");
        assert_eq!(eventually(|| get("c.example", &[])).unwrap(), "c");
    });
}

#[test]
fn the_proxy_header_names_the_version_and_the_client_behind_the_load_balancer() {
    under_each_version(|site| {
        let (seen, headers) = mpsc::channel();
        let backend = Backend::new(move |stream| drop(seen.send(drain(stream).0)));
        let flags = format!("--proxy-protocol --accept-proxy 127.0.0.1 --client-ca {}", site.alice.root);
        let server = site.serve(&format!("--to {} {flags}", backend.address));
        let mut client = visit(&server, "a.example", &site.user(&site.alice));
        client.sock.write_all(b"PROXY TCP4 192.0.2.7 192.0.2.8 1000 443\r\n").unwrap();
        ask(client).unwrap();
        let header = headers.recv_timeout(PATIENCE).unwrap();
        assert_eq!(header[16..20], [192, 0, 2, 7]);
        let report = server.handshake(0);
        let [suite, verdict] = ["cipher_suite", "verdict"].map(|field| report[field].as_str().unwrap());
        assert_mentions(
            &String::from_utf8_lossy(&header),
            &[site.version.1, "alice", "a.example", suite, verdict],
        );
    });
}

#[test]
fn bulk_data_passes_whole_and_an_abort_never_looks_like_an_end() {
    under_each_version(|site| {
        let (data, anonymous) =
            (Vec::from_iter((0..6_000_000).map(|at| (at % 251) as u8)), site.client(None, &[]));
        let (seen, uploads) = mpsc::channel();
        let backend = Backend::new(move |mut stream| {
            let (upload, error) = drain(&stream);
            let _ = (stream.write_all(&upload), seen.send((upload.len(), error)));
            if upload == b"?" {
                reset(stream);
            }
        });
        let server = site.serve(&format!("--to {}", backend.address));
        let mut client = visit(&server, "localhost", &anonymous);
        client.write_all(&data).unwrap();
        half_close(&mut client);
        assert!(drain(client) == (data.clone(), None));
        assert_eq!(uploads.recv_timeout(PATIENCE), Ok((data.len(), None)));

        assert!(ask(visit(&server, "localhost", &anonymous)).is_err());
        assert_eq!(uploads.recv_timeout(PATIENCE), Ok((1, None)));

        // A bare FIN, and then a record that does not authenticate.
        for forgery in [Vec::new(), [&[23, 3, 3, 0, 40][..], &[0; 40]].concat()] {
            let mut client = visit(&server, "localhost", &anonymous);
            client.write_all(b"part").and_then(|()| client.flush()).unwrap();
            client.sock.write_all(&forgery).unwrap();
            // The server may have reset the connection already.
            let _ = client.sock.shutdown(std::net::Shutdown::Write);
            assert_eq!(uploads.recv_timeout(PATIENCE), Ok((4, Some(ErrorKind::ConnectionReset))));
        }
    });
}

#[test]
fn an_optional_certificate_must_be_good_and_a_short_header_says_who_showed_none() {
    under_each_version(|site| {
        let (seen, headers) = mpsc::channel();
        let backend = Backend::new(move |stream| drop(seen.send(drain(stream).0)));
        let rules = format!("client-ca = '{}'\n", site.alice.root);
        site.scene.write("serve.toml", format!("{rules}client-optional = true\n"));
        let flags = "--config serve.toml --proxy-protocol --proxy-fields tls";
        let server = site.serve(&format!("--to {} {flags}", backend.address));
        let anonymous = site.client(None, &[]);
        for (index, (client, is_anonymous)) in
            [(&anonymous, true), (&site.user(&site.alice), false)].iter().enumerate()
        {
            ask(visit(&server, "localhost", client)).unwrap();
            assert_report(
                &server.handshake(index),
                json!({"version": site.version.1, "anonymous": is_anonymous}),
            );
            let header = headers.recv_timeout(PATIENCE).unwrap();
            // PP2_TYPE_SSL follows the addresses and the server name, and its `verify` ends at byte 47.
            assert_eq!((header[40], header[47]), (0x20, u8::from(*is_anonymous)));
            let text = String::from_utf8_lossy(&header);
            assert!(header.len() <= 232 && text.contains("[\"alice\"]") != *is_anonymous, "{text}");
        }
        for (index, bad) in
            [(2, site.user(&site.server)), (3, site.client(Some((&site.alice, &site.bob)), &[]))]
        {
            assert!(ask(visit(&server, "localhost", &bad)).is_err());
            assert_eq!(server.handshake(index)["outcome"], "failed");
        }
        assert_eq!(backend.connections(), 2);

        let mut open = visit(&server, "localhost", &anonymous);
        open.write_all(b"?").and_then(|()| open.flush()).unwrap();
        assert_eq!(server.handshake(4)["outcome"], "ok");
        site.scene.write("serve.toml", rules);
        server.signal("HUP");
        assert_eq!(drain(open).1, Some(ErrorKind::ConnectionReset));
    });
}

#[test]
fn an_idle_or_old_connection_is_reset() {
    under_each_version(|site| {
        let backend = Backend::echo();
        for limit in ["--idle-timeout 0.3", "--max-connection-age 0.3"] {
            let server = site.serve(&format!("--to {} {limit}", backend.address));
            let client = visit(&server, "localhost", &site.client(None, &[]));
            assert_eq!(drain(client).1, Some(ErrorKind::ConnectionReset), "{limit}");
            assert_report(&server.handshake(0), json!({"outcome": "ok", "version": site.version.1}));
        }
    });
}
