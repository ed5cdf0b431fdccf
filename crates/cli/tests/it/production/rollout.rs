//! `serve --rollout`: who gets the new chain, and what happens to a client that turns it down.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::process::Command;

use kemward_net::blocking::{self, TlsStream};
use kemward_net::{ClientConfig, Trust};
use kemward_testkit::{Process, eventually, peers, run, succeed};
use kemward_tls::HandshakeKind;
use serde_json::Value;

use super::assert_alive;
use crate::support::backend::{Backend, dial};
use crate::support::chains::Chain;
use crate::support::{Listener, MESSAGE, Scene, assert_mentions};

/// An ML-DSA chain, and the P-256 chain that it replaces.
struct Site {
    scene: Scene,
    new: Chain,
    old: Chain,
    backend: Backend,
}

impl Site {
    fn new() -> Self {
        let scene = Scene::new();
        Self { new: scene.chain("ML-DSA-65"), old: scene.chain("P-256"), backend: Backend::echo(), scene }
    }

    fn chains(&self) -> String {
        format!("{} {}", self.new.present(), self.old.present())
    }

    /// Serves the report page.
    fn page(&self, percent: u8) -> Listener {
        self.scene.serve(&format!("{} --rollout {percent}", self.chains()))
    }

    fn echo(&self, flags: &str) -> Listener {
        self.scene.serve(&format!("{} --to {} {flags}", self.chains(), self.backend.address))
    }

    /// A client that trusts both roots, among too many for its hello to name.
    fn silent_trust(&self) -> Trust {
        let others = (0..6).map(|_| format!("{}/root.pem", self.scene.authority("--algorithm P-256")));
        let roots = others.chain([self.new.root.clone(), self.old.root.clone()]);
        self.scene.write("many.pem", roots.map(|root| self.scene.read(&root)).collect::<String>());
        Trust::load(self.scene.path("many.pem")).unwrap()
    }
}

const BALANCED: &str = "--accept-proxy 127.0.0.1";

fn fresh(trust: &Trust) -> ClientConfig {
    ClientConfig::builder(trust.clone()).build().unwrap()
}

/// Connects as a load balancer does for the client at 192.0.2.`host`.
fn connect_as(host: u8, config: &ClientConfig, to: SocketAddr) -> TlsStream<std::net::TcpStream> {
    let mut socket = dial(to);
    write!(socket, "PROXY TCP4 192.0.2.{host} 192.0.2.0 1000 443\r\n").unwrap();
    blocking::connect(config, "localhost", socket).unwrap()
}

fn gets_new(host: u8, config: &ClientConfig, server: &Listener) -> bool {
    let mut stream = connect_as(host, config, server.address);
    assert_alive(&mut stream, b"request");
    stream.protection().quantum_safe.server_authentication == Some(true)
}

fn fallbacks(server: &Listener) -> Vec<Value> {
    server.log().into_iter().filter(|line| line["event"] == "rollout").collect()
}

#[track_caller]
fn wait_for_fallback(server: &Listener, index: usize) -> Value {
    eventually(|| fallbacks(server).into_iter().nth(index)).unwrap_or_else(|| panic!("{:#?}", server.log()))
}

#[test]
fn the_share_is_stable_and_grows_and_naming_the_root_always_gets_the_new_chain() {
    let site = Site::new();
    let trust = site.silent_trust();
    site.scene.write("both.pem", site.scene.read(&site.new.root) + &site.scene.read(&site.old.root));
    let naming = |file: &str| fresh(&Trust::load(site.scene.path(file)).unwrap());
    let [none, some, again, more, all] = [0, 30, 30, 60, 100].map(|percent| {
        let server = site.echo(&format!("{BALANCED} --rollout {percent}"));
        assert!(gets_new(1, &naming(&site.new.root), &server) && gets_new(1, &naming("both.pem"), &server));
        assert!(!gets_new(1, &naming(&site.old.root), &server));
        let share = Vec::from_iter((0..20).filter(|&host| gets_new(host, &fresh(&trust), &server)));
        assert_eq!(fallbacks(&server), [Value::Null; 0]);
        share
    });
    assert!(none.is_empty() && !some.is_empty() && some.len() < more.len() && more.len() < all.len());
    assert!(some == again && some.iter().all(|host| more.contains(host)) && all.len() == 20);
}

#[test]
fn a_client_that_can_verify_only_the_new_chain_gets_it() {
    let Some(curl) = peers::curl() else { return };
    let site = Site::new();
    let server = site.page(0);
    let flags = format!("-sS --sigalgs mldsa65 --cacert {} https://{}/", site.new.root, server.address);
    succeed(&mut site.scene.command(curl, &flags));
}

/// `client` trusts only the old root, and says whether it was served.
#[track_caller]
fn assert_fails_once(server: &Listener, reason: &str, client: impl Fn() -> bool) {
    assert!(!client());
    let line = wait_for_fallback(server, 0);
    assert_mentions(&line.to_string(), &["\"peer_address\":\"127.0.0.1:", reason]);
    assert!(client(), "{:#?}", server.log());
}

#[test]
fn curl_and_openssl_get_the_old_chain_after_they_turn_the_new_one_down() {
    let (Some(_), Some(_)) = (peers::curl(), peers::openssl()) else { return };
    let site = Site::new();
    let works = |program: Option<Command>, flags: String| {
        run(&mut site.scene.command(program.unwrap(), &flags), b"").status.success()
    };
    let (root, server) = (&site.old.root, site.page(100));
    // curl checks the chain only after it has sent its Finished.
    assert_fails_once(&server, "with no data", || {
        works(peers::curl(), format!("-sS --cacert {root} https://{}/", server.address))
    });
    let report = site.scene.run(&format!("report {} --json", server.log.display()));
    assert_mentions(&report.stdout, &["fell-back", "127.0.0.1"]);
    let server = site.echo("--rollout 100 --admin 127.0.0.1:0");
    assert_fails_once(&server, "unknown_ca", || {
        works(peers::openssl(), format!("s_client -verify_return_error -CAfile {root} {}", server.address))
    });
    server
        .assert_metrics(&[&format!("kemward_rollout_fallbacks_total{{listener=\"{}\"}} 1", server.address)]);
}

#[test]
fn go_gets_the_old_chain_after_it_turns_the_new_one_down() {
    let Some(mut go) = peers::go_with_ml_dsa() else { return };
    let site = Site::new();
    let (program, server) = (site.scene.path("goclient"), site.echo("--rollout 100"));
    go.current_dir(peers::go_client_source()).args(["build", "-buildvcs=false", "-o"]).arg(&program);
    assert!(go.status().unwrap().success());
    let flags = format!("{} {}", site.old.trust(), server.address);
    assert_fails_once(&server, "bad_certificate", || {
        run(&mut site.scene.command(Command::new(&program), &flags), MESSAGE.as_bytes()).stdout == MESSAGE
    });
}

#[test]
fn chromium_gets_the_old_chain_after_it_turns_the_new_one_down() {
    let site = Site::new();
    let home = site.scene.path("visitor");
    let (Some(certutil), Some(mut chromium)) = (peers::certutil(), peers::chromium(&home)) else { return };
    std::fs::create_dir_all(home.join(".pki/nssdb")).unwrap();
    let import = format!("-d sql:visitor/.pki/nssdb -A -t C,, -n old -i {}", site.old.root);
    succeed(&mut site.scene.command(certutil, &import));
    let server = site.page(100);
    chromium.env("HOME", &home).args(["--dump-dom", &format!("https://{}/", server.address)]);
    run(&mut chromium, b"");
    wait_for_fallback(&server, 0);
    assert_mentions(&succeed(&mut chromium), &["X25519MLKEM768"]);
}

#[test]
fn a_close_around_the_finished_falls_back_for_that_address_alone_and_only_under_rollout() {
    let site = Site::new();
    let trust = site.silent_trust();
    let leave_before_finished = |host: u8, to| {
        let mut hello = Vec::new();
        let _ = blocking::connect(&fresh(&trust), "localhost", Unanswered(&mut hello));
        let mut socket = dial(to);
        write!(socket, "PROXY TCP4 192.0.2.{host} 192.0.2.0 1000 443\r\n").unwrap();
        socket.write_all(&hello).and_then(|()| socket.read_exact(&mut [0])).unwrap();
    };
    let server = site.echo(&format!("{BALANCED} --rollout 100"));
    let probe = ClientConfig::builder(trust.clone()).probe(true).build().unwrap();
    drop(connect_as(3, &probe, server.address));
    leave_before_finished(1, server.address);
    assert_mentions(&wait_for_fallback(&server, 0).to_string(), &["192.0.2.1:1000", "in place of"]);
    drop(connect_as(2, &fresh(&trust), server.address));
    assert_mentions(&wait_for_fallback(&server, 1).to_string(), &["192.0.2.2:1000", "with no data"]);
    assert_eq!([1, 2, 3, 3].map(|host| gets_new(host, &fresh(&trust), &server)), [false, false, true, true]);
    assert!(gets_new(1, &fresh(&Trust::load(site.scene.path(&site.new.root)).unwrap()), &server));
    assert_eq!(fallbacks(&server).len(), 2);

    let page = site.scene.serve(&format!("{} {BALANCED} --rollout 100", site.chains()));
    drop(connect_as(1, &fresh(&trust), page.address));
    wait_for_fallback(&page, 0);

    let plain = site.echo(BALANCED);
    leave_before_finished(1, plain.address);
    plain.handshake(0);
    assert!(gets_new(1, &fresh(&trust), &plain) && fallbacks(&plain).is_empty());
}

/// A transport that keeps what is written to it, and has nothing to read.
struct Unanswered<'a>(&'a mut Vec<u8>);

impl Read for Unanswered<'_> {
    fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
        Ok(0)
    }
}

impl Write for Unanswered<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn fallbacks_and_tickets_outlive_a_reload_and_a_lost_line_is_held() {
    let site = Site::new();
    let Site { scene, new, old, backend } = &site;
    let write = |rollout: &str| {
        let (certificates, keys) = ([&new.certificates, &old.certificates], [&new.key, &old.key]);
        let (to, rest) = (backend.address, "accept-proxy = '127.0.0.1'\nserver-name = 'localhost'");
        scene.write(
            "serve.toml",
            format!("{rollout}\nto = '{to}'\ncert = {certificates:?}\nkey = {keys:?}\n{rest}\n"),
        );
    };
    write("rollout = 0");
    let (server, trust) = (scene.serve("--config serve.toml"), site.silent_trust());
    let resumes = |host, config: &ClientConfig| {
        let mut stream = connect_as(host, config, server.address);
        assert_alive(&mut stream, b"request");
        stream.protection().handshake == HandshakeKind::Resumed
    };
    let (early, late) = (fresh(&trust), fresh(&trust));
    assert!(!gets_new(1, &early, &server));
    server.reloaded("serve.toml", "failed", || write(""));
    assert!(!gets_new(1, &fresh(&trust), &server));

    server.reloaded("serve.toml", "ok", || write("rollout = 100"));
    assert!(gets_new(2, &late, &server) && resumes(1, &early));
    drop(connect_as(2, &fresh(&trust), server.address));
    wait_for_fallback(&server, 0);
    server.reloaded("serve.toml", "ok", || write("rollout = 100\ntickets = 3"));
    assert!(!gets_new(2, &fresh(&trust), &server) && resumes(2, &late));
}

#[test]
fn check_refuses_a_rollout_that_cannot_work_and_warns_where_one_is_missing() {
    let site = Site::new();
    let (chains, reversed) = (site.chains(), format!("{} {}", site.old.present(), site.new.present()));
    let check = |flags: &str, public: &Chain| {
        let mut command = site.scene.kemward(&format!("serve --check {flags}"));
        Process::spawn(command.env("SSL_CERT_FILE", &public.root).env_remove("SSL_CERT_DIR")).finish()
    };
    for (flags, cause) in [
        (format!("{chains} --rollout 1 --require all"), "--require all"),
        (format!("{chains} --rollout 101"), "0..=100"),
        (format!("{} --rollout 1", site.new.present()), "two chains"),
        (format!("{0} {0} --rollout 1", site.new.present()), "two chains"),
        (format!("{reversed} --rollout 1"), "classical chain stands before"),
    ] {
        let finished = check(&flags, &site.old);
        assert!(!finished.status.success() && finished.stderr.contains(cause), "{flags}: {finished:#?}");
    }
    for (flags, public, warns) in [
        (chains.clone(), &site.old, true),
        (chains.clone(), &site.new, false),
        (reversed, &site.old, false),
        (format!("{chains} --rollout 0"), &site.old, false),
        (format!("{chains} --require all"), &site.old, false),
    ] {
        let finished = check(&flags, public);
        assert!(finished.status.success() && finished.stderr.contains("--rollout") == warns, "{finished:#?}");
    }
}

#[test]
fn a_handshake_that_stalls_falls_back_and_a_download_does_not() {
    let site = Site::new();
    let (config, greeter) =
        (fresh(&site.silent_trust()), Backend::new(|mut stream| drop(stream.write_all(b"hello"))));
    let flags = format!("{} --to {} --rollout 100 {BALANCED}", site.chains(), greeter.address);
    let server = site.scene.serve(&flags);
    for _ in 0..2 {
        let mut stream = connect_as(1, &fresh(&site.silent_trust()), server.address);
        assert_eq!(stream.protection().quantum_safe.server_authentication, Some(true));
        stream.close().and_then(|()| stream.read_to_end(&mut Vec::new())).unwrap();
    }
    assert!(fallbacks(&server).is_empty());

    let server = site.scene.serve(&format!("{flags} --handshake-timeout 2"));
    let mut hello = b"PROXY TCP4 192.0.2.2 192.0.2.0 1000 443\r\n".to_vec();
    let name = "localhost".try_into().unwrap();
    kemward_tls::Connection::client(&config, name, std::time::SystemTime::now(), &mut hello).unwrap();
    let mut stalled = dial(server.address);
    stalled.write_all(&hello).unwrap();
    assert_mentions(
        eventually(|| fallbacks(&server).pop()).unwrap()["reason"].as_str().unwrap(),
        &["timed out"],
    );
}
