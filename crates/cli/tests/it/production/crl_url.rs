//! `--crl URL`, against a web server whose answers the test chooses.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kemward_net::{ClientConfig, Credential, Trust};
use kemward_pki::Crl;
use kemward_pki::ca::Registry;
use kemward_pki::files::IfExists;
use kemward_testkit::{eventually, run, succeed};

use super::{assert_alive, open};
use crate::support::backend::{Backend, DeadPort};
use crate::support::chains::Chain;
use crate::support::{EchoServer, Listener, Scene, assert_fails_saying, assert_mentions};

struct Site {
    scene: Scene,
    authority: String,
    chain: Chain,
    alice: Chain,
    bob: Chain,
    web: Backend,
    /// The status with any further headers, and the body.
    answer: Arc<Mutex<(&'static str, Vec<u8>)>>,
    not_modified: Arc<AtomicUsize>,
}

impl Site {
    fn new() -> Self {
        let scene = Scene::new();
        let authority = scene.authority("--algorithm P-256");
        let [chain, alice, bob] = ["localhost 127.0.0.1", "alice --client", "bob --client"]
            .map(|name| scene.issue(&authority, name));
        let (answer, not_modified) = (Arc::new(Mutex::new(("", Vec::new()))), Arc::new(AtomicUsize::new(0)));
        let (shared, count) = (answer.clone(), not_modified.clone());
        let web = Backend::new(move |mut stream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (answer, mut hasher) = (shared.lock().unwrap().clone(), DefaultHasher::new());
            answer.hash(&mut hasher);
            let ((status, body), tag) = (answer, format!("\"{}\"", hasher.finish()));
            let _ = if head.contains(&format!("if-none-match: {tag}")) {
                count.fetch_add(1, SeqCst);
                write!(stream, "HTTP/1.1 304 Not Modified\r\n\r\n")
            } else {
                write!(stream, "HTTP/1.1 {status}\r\nETag: {tag}\r\n\r\n")
                    .and_then(|()| stream.write_all(&body))
            };
        });
        let site = Self { scene, authority, chain, alice, bob, web, answer, not_modified };
        site.offer(site.sign());
        site
    }

    fn url(&self) -> String {
        format!("http://{}/crl", self.web.address)
    }

    fn offer(&self, body: Vec<u8>) {
        *self.answer.lock().unwrap() = ("200 OK", body);
    }

    /// New lists in PEM: the intermediate's, and then the root's.
    fn sign(&self) -> Vec<u8> {
        succeed(&mut self.scene.kemward(&format!("ca crl {} --out crl.pem --der crl.der", self.authority)));
        self.scene.read("crl.pem").into()
    }

    /// A new list from the intermediate, in DER.
    fn sign_der(&self) -> Vec<u8> {
        self.sign();
        fs::read(self.scene.path("crl.der")).unwrap()
    }

    fn revoke(&self, user: &Chain) {
        succeed(&mut self.scene.kemward(&format!("ca revoke {} {}", self.authority, user.certificates)));
    }

    fn guard(&self) -> String {
        format!("--client-ca {} --crl {} --crl-refresh 0.1", self.chain.root, self.url())
    }

    fn serve(&self) -> EchoServer {
        self.scene.serve_echo(&self.chain, &format!("{} --admin 127.0.0.1:0", self.guard()))
    }

    fn client(&self, user: &Chain) -> ClientConfig {
        let path = |name| self.scene.path(name);
        let builder = ClientConfig::builder(Trust::load(path(&self.chain.root)).unwrap());
        builder
            .credential(Credential::load(path(&user.certificates), path(&user.key)).unwrap())
            .build()
            .unwrap()
    }

    fn admits(&self, server: &Listener, user: &Chain) -> bool {
        let arguments = format!("{} {}", self.chain.trust(), user.present());
        self.scene.connect(server.address, &arguments).0.status.success()
    }
}

/// Its signature no longer verifies.
fn spoiled(mut der: Vec<u8>) -> Vec<u8> {
    *der.last_mut().unwrap() ^= 1;
    der
}

#[track_caller]
fn wait_for_reason(server: &Listener, part: &str) {
    let says = |line: &serde_json::Value| line["reason"].as_str().is_some_and(|reason| reason.contains(part));
    assert!(
        eventually(|| server.log().iter().any(says).then_some(())).is_some(),
        "{part}: {:#?}",
        server.log()
    );
}

#[test]
fn a_revocation_cuts_a_client_off_and_no_bad_answer_takes_it_back() {
    let site = Site::new();
    let (before, server) = (site.sign(), site.serve());
    let [mut alice, mut bob] = [&site.alice, &site.bob].map(|user| open(&site.client(user), server.address));
    assert!(eventually(|| (site.not_modified.load(SeqCst) > 0).then_some(())).is_some());
    server.assert_metrics(&[&format!("kemward_crl_fetch_timestamp_seconds{{file=\"{}\"}} 1", site.url())]);

    let forged_before = spoiled(site.sign_der());
    site.revoke(&site.alice);
    server.reloaded(&site.url(), "ok", || site.offer(site.sign()));
    assert!(alice.read(&mut [0]).is_err());
    wait_for_reason(&server, "no longer admitted");

    for (status, body, cause) in [
        ("200 OK", before, "older than the one in use"),
        ("200 OK", b"<html>".into(), "no CRL found"),
        ("200 OK", spoiled(site.sign_der()), "does not match that issuer's key"),
        ("200 OK\r\nContent-Length: 999999999", Vec::new(), "larger than the limit"),
        ("200 OK", site.sign().repeat(129), "more than 256 CRLs"),
        ("503 Busy", forged_before, "503"),
        ("200 OK", site.sign_der(), "has lost the CRL"),
    ] {
        *site.answer.lock().unwrap() = (status, body);
        wait_for_reason(&server, cause);
        assert!(!site.admits(&server, &site.alice) && site.admits(&server, &site.bob), "{cause}");
    }
    server.assert_metrics(&["kemward_config_stale 1\n"]);
    server.signal("HUP");
    server.assert_metrics(&["kemward_config_stale 0\n"]);
    assert_alive(&mut bob, b"still here");
}

#[test]
fn a_forged_list_replaces_no_good_one_even_before_any_peer_has_shown_the_issuers_key() {
    let site = Site::new();
    site.revoke(&site.alice);
    site.offer(site.sign_der());
    let (server, next) = (site.serve(), site.sign_der());
    server.reloaded(&site.url(), "ok", || site.offer(spoiled(site.sign_der())));
    assert!(site.admits(&server, &site.bob) && !site.admits(&server, &site.alice));
    wait_for_reason(&server, "does not match that issuer's key");
    // The forged list's higher number does not keep a true one out.
    server.reloaded(&site.url(), "ok", || site.offer(next));
}

#[test]
fn a_list_that_goes_stale_shuts_everyone_out_until_there_is_a_new_one() {
    let site = Site::new();
    let (server, path) = (site.serve(), site.scene.path("brief.pem"));
    let registry = Registry::open(site.scene.path(&site.authority)).unwrap();
    let publish = || {
        let unused = kemward_crypto::Secret::from(Vec::new());
        registry.write_crls(&path, Duration::from_secs(2), &unused, IfExists::Fail).unwrap();
        assert_eq!(Crl::load(&path).unwrap().len(), 2);
        site.offer(fs::read(&path).unwrap());
    };
    // Under load, a list may expire before it is fetched.
    let is_taken = || server.log().iter().any(|line| line["event"] == "reload" && line["outcome"] == "ok");
    assert!(
        eventually(|| {
            publish();
            is_taken().then_some(())
        })
        .is_some()
    );
    wait_for_reason(&server, "the CRL in http://");
    // A list is good until the end of its last second.
    assert!(eventually(|| (!site.admits(&server, &site.bob)).then_some(())).is_some());
    let check = format!("serve --check {} {}", site.chain.present(), site.guard());
    assert_fails_saying(&site.scene.run(&check), &["expired"]);
    server.reloaded(&site.url(), "ok", || site.offer(site.sign()));
    assert!(site.admits(&server, &site.bob));
}

#[test]
fn nothing_starts_without_its_list() {
    let (site, dead) = (Site::new(), DeadPort::new());
    let serve =
        format!("serve --listen 127.0.0.1:0 {} --client-ca {}", site.chain.present(), site.chain.root);
    let client = format!("{} {}", dead.address, site.chain.trust());
    let tunnel = format!("tunnel --listen 127.0.0.1:0 --to {client}");
    for command in [&serve, &format!("{serve} --check"), &tunnel, &format!("connect {client}")] {
        let refused = site.scene.run(&format!("{command} --crl http://{}/crl", dead.address));
        assert_fails_saying(&refused, &["cannot fetch http://"]);
    }
    let with_password = site.scene.run(&format!("{serve} --crl http://me:secret@{}/crl", dead.address));
    assert!(with_password.stderr.contains("password") && !with_password.stderr.contains("secret"));

    // A URL in a file is not taken for a path beside that file.
    fs::create_dir(site.scene.path("etc")).unwrap();
    site.scene.write("etc/serve.toml", format!("crl = '{}'\ncrl-refresh = 5", site.url()));
    succeed(&mut site.scene.kemward(&format!("{serve} --config etc/serve.toml --check")));
}

#[test]
fn https_is_verified_against_the_given_roots_or_the_systems_and_a_tunnel_drops_a_revoked_server() {
    let site = Site::new();
    let (scene, public) = (&site.scene, site.scene.chain("P-256"));
    let https = |chain: &Chain| scene.serve(&format!("--to {} {}", site.web.address, chain.present()));
    let (own, other) = (https(&scene.issue(&site.authority, "127.0.0.1")), https(&public));
    let server = scene.serve_echo(&site.chain, "");
    let flags = |web: &Listener| format!("{} --crl https://{}/crl", site.chain.trust(), web.address);
    scene.echo(server.address, &flags(&own));
    assert_fails_saying(&scene.connect(server.address, &flags(&other)).0, &["cannot fetch", "TLS"]);
    let mut connect = scene.kemward(&format!("connect {} {}", server.address, flags(&other)));
    assert_eq!(run(connect.env("SSL_CERT_FILE", &public.root), b"hello").stdout, "hello");

    let tunnel = scene.tunnel(server.address, &format!("{} --crl-refresh 0.1", flags(&own)));
    let mut stream = crate::support::backend::dial(tunnel.address);
    assert_alive(&mut stream, b"before");
    site.revoke(&site.chain);
    site.offer(site.sign());
    wait_for_reason(&tunnel, "no longer trusted");
    assert!(stream.read(&mut [0]).is_err());
    assert_mentions(&scene.connect(server.address, &flags(&own)).0.stderr, &["revoked"]);
}
