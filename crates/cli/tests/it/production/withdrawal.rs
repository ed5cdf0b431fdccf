//! A reload never lets more peers in by accident, and nothing holds up one that shuts a peer out.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kemward_net::blocking::{self, TlsStream};
use kemward_net::{ClientConfig, Credential, Trust};
use kemward_testkit::{Process, eventually, succeed};

use super::{assert_alive, open};
use crate::support::backend::{Backend, dial};
use crate::support::chains::Chain;
use crate::support::{Listener, Scene, assert_mentions};

/// A server's chain, a CA for clients with `crl.pem`, its clients Alice and Bob, and a backend.
struct Site {
    scene: Scene,
    chain: Chain,
    authority: String,
    alice: Chain,
    bob: Chain,
    backend: Backend,
}

impl Site {
    fn new() -> Self {
        let scene = Scene::new();
        let (chain, authority) = (scene.chain("P-256"), scene.authority("--algorithm P-256"));
        let [alice, bob] = ["alice", "bob"].map(|name| scene.issue(&authority, &format!("{name} --client")));
        let site = Self { scene, chain, authority, alice, bob, backend: Backend::echo() };
        site.publish();
        site
    }

    fn publish(&self) {
        succeed(&mut self.scene.kemward(&format!("ca crl {} --out crl.pem", self.authority)));
    }

    fn revoke(&self, user: &Chain) {
        succeed(&mut self.scene.kemward(&format!("ca revoke {} {}", self.authority, user.certificates)));
        self.publish();
    }

    /// The lines of a listener or route under mTLS.
    fn guarded(&self) -> String {
        format!(
            "cert = '{}'\nkey = '{}'\nto = '{}'\nclient-ca = '{}'\ncrl = 'crl.pem'\nallow = ['alice', 'bob']\n",
            self.chain.certificates, self.chain.key, self.backend.address, self.alice.root
        )
    }

    /// With no `--listen`, so that the file's own addresses count.
    fn serve(&self, text: &str) -> Listener {
        self.scene.write("serve.toml", text);
        let process = Process::spawn(
            &mut self.scene.kemward("serve --config serve.toml --log log --admin 127.0.0.1:0"),
        );
        Listener { address: process.wait_for_address("listening on "), process, log: self.scene.path("log") }
    }

    fn client(&self, user: Option<&Chain>) -> ClientConfig {
        let path = |name| self.scene.path(name);
        let builder = ClientConfig::builder(Trust::load(path(&self.chain.root)).unwrap());
        let credential =
            user.map(|user| Credential::load(path(&user.certificates), path(&user.key)).unwrap());
        credential.into_iter().fold(builder, |builder, own| builder.credential(own)).build().unwrap()
    }

    fn admits(&self, address: SocketAddr, user: Option<&Chain>) -> bool {
        gets_in(&self.client(user), address)
    }

    #[track_caller]
    fn wait_until_refused(&self, address: SocketAddr, user: &Chain) {
        assert!(eventually(|| (!self.admits(address, Some(user))).then_some(())).is_some());
    }
}

fn gets_in(config: &ClientConfig, address: SocketAddr) -> bool {
    let echo = |mut stream: TlsStream<TcpStream>| {
        std::io::Write::write_all(&mut stream, b"?").and_then(|()| stream.read_exact(&mut [0]))
    };
    blocking::connect(config, "localhost", dial(address)).and_then(echo).is_ok()
}

const ANY_PORT: &str = "listen = '127.0.0.1:0'\n";

fn last_reason(server: &Listener) -> String {
    let failed =
        server.log().into_iter().rfind(|line| line["event"] == "reload" && line["outcome"] == "failed");
    failed.unwrap()["reason"].as_str().unwrap().into()
}

#[test]
fn a_guard_that_is_gone_waits_for_sighup_while_a_crl_and_a_tightening_apply() {
    let site = Site::new();
    let text = format!("{ANY_PORT}{}", site.guarded());
    let server = site.serve(&text);
    server.assert_metrics(&["kemward_config_stale 0\n"]);
    let unguarded: String = text.split_inclusive('\n').take(4).chain(["require = 'key-exchange'"]).collect();
    server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", unguarded));
    assert_mentions(&last_reason(&server), &["`client-ca`", "`allow`", "`crl`", "SIGHUP"]);
    server.assert_metrics(&["kemward_config_stale 1\n"]);
    assert!(!site.admits(server.address, None) && site.admits(server.address, Some(&site.bob)));
    let classical = format!("{} {} --groups X25519 --require none", site.chain.trust(), site.alice.present());
    assert_mentions(&site.scene.connect(server.address, &classical).0.stderr, &["insufficient_security"]);

    server.reloaded("crl.pem", "ok", || site.revoke(&site.bob));
    assert!(!site.admits(server.address, Some(&site.bob)) && !site.admits(server.address, None));
    let held = site.scene.read("serve.toml");
    server.reloaded("serve.toml", "failed", || {
        site.scene.write("serve.toml", format!("{held}\nclient-ca = 'ha"))
    });
    server.reloaded("serve.toml", "failed", || server.signal("HUP"));
    assert!(!site.admits(server.address, None));
    site.scene.write("serve.toml", held);
    server.reloaded("serve.toml", "ok", || server.signal("HUP"));
    assert!(site.admits(server.address, None));
    server.assert_metrics(&["kemward_config_stale 0\n"]);
}

#[test]
fn a_reload_refuses_a_way_round_a_guard_even_at_sighup() {
    let site = Site::new();
    let text = format!("[[listener]]\n{ANY_PORT}[[listener.route]]\nserver-name = 'a'\n{}", site.guarded());
    let server = site.serve(&text);
    let open: String = site.guarded().split_inclusive('\n').take(3).collect();
    server.reloaded("serve.toml", "failed", || {
        site.scene.write("serve.toml", format!("{text}[[listener.route]]\n{open}"))
    });
    assert_mentions(&last_reason(&server), &["new route", "SIGHUP"]);
    server.reloaded("serve.toml", "failed", || server.signal("HUP"));
    assert_mentions(&last_reason(&server), &["get round `client-ca`"]);
    assert!(!site.admits(server.address, None));
}

#[test]
fn neither_a_route_that_is_held_back_nor_a_bad_running_flag_holds_up_a_tightening() {
    let site = Site::new();
    let route = |name| format!("[[listener.route]]\nserver-name = '{name}'\n{}", site.guarded());
    let server = site.serve(&format!("[[listener]]\n{ANY_PORT}{}{}", route("localhost"), route("b")));
    let text =
        format!("max-handshakes = 0\n[[listener]]\n{ANY_PORT}{}", route("localhost").replace(", 'bob'", ""));
    let text = text + &route("b").replace("allow = ['alice', 'bob']\n", "");
    server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", text));
    assert_mentions(&last_reason(&server), &["`max-handshakes`", "has lost `allow`"]);
    assert!(!site.admits(server.address, Some(&site.bob)));
}

#[test]
fn an_older_crl_is_refused_under_any_name_and_at_sighup() {
    let site = Site::new();
    let (text, old) = (format!("{ANY_PORT}{}", site.guarded()), site.scene.read("crl.pem"));
    let server = site.serve(&text);
    server.reloaded("crl.pem", "ok", || site.revoke(&site.bob));
    let new = site.scene.read("crl.pem");
    server.reloaded("crl.pem", "failed", || site.scene.write("crl.pem", &old));
    assert_mentions(&last_reason(&server), &["older"]);
    server.reloaded("crl.pem", "failed", || server.signal("HUP"));
    assert!(!site.admits(server.address, Some(&site.bob)) && site.admits(server.address, Some(&site.alice)));

    site.scene.write("old.pem", &old);
    server
        .reloaded("old.pem", "failed", || site.scene.write("serve.toml", text.replace("crl.pem", "old.pem")));
    assert!(!site.admits(server.address, Some(&site.bob)));
    server.reloaded("old.pem", "ok", || site.scene.write("old.pem", new));
    server.assert_metrics(&["kemward_config_stale 0\n"]);
}

#[test]
fn half_a_file_of_roots_or_of_crls_lets_nobody_in() {
    let site = Site::new();
    let other = site.scene.authority("--algorithm P-256");
    succeed(&mut site.scene.kemward(&format!("ca crl {other} --out other.crl")));
    let (own_list, root) = (site.scene.read("crl.pem"), site.scene.read(&site.alice.root));
    let chain = site.scene.read(&site.alice.certificates);
    let issuer = &chain[chain.rfind("-----BEGIN").unwrap()..];
    site.scene.write("crl.pem", own_list.clone() + &site.scene.read("other.crl"));
    site.scene.write(&site.alice.root, format!("{issuer}{root}"));
    let server = site.serve(&format!("{ANY_PORT}{}", site.guarded()));

    server.reloaded("crl.pem", "failed", || site.scene.write("crl.pem", own_list));
    assert_mentions(&last_reason(&server), &["has lost a CRL", "SIGHUP"]);
    server.reloaded(&site.alice.root, "failed", || site.scene.write(&site.alice.root, issuer));
    assert_mentions(&last_reason(&server), &["restrict", "SIGHUP"]);
    server.signal("HUP");
    server.assert_metrics(&["kemward_config_stale 0\n"]);
    assert!(site.admits(server.address, Some(&site.alice)));
}

#[test]
fn a_fault_in_another_listener_and_a_move_hold_up_no_rule() {
    let site = Site::new();
    let file =
        |other: &str, own: &str| format!("[[listener]]\n{own}[[listener]]\nlisten = '127.0.0.2:0'\n{other}");
    let own = format!("{ANY_PORT}{}", site.guarded());
    let server = site.serve(&file("", &own));
    let faults = [
        "cert = 'absent'\nkey = 'absent'",
        "requier = 'all'",
        "allow = 'a'",
        "require = 'all'\ngroups = 'X25519'",
    ];
    for (fault, (allowed, refused)) in
        faults.into_iter().zip([("alice", &site.bob), ("bob", &site.alice)].into_iter().cycle())
    {
        let own = own.replace("['alice', 'bob']", &format!("'{allowed}'"));
        server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", file(fault, &own)));
        assert!(!site.admits(server.address, Some(refused)), "{fault}");
    }
    assert!(site.admits(server.address, Some(&site.bob)));

    let moved = own.replace(ANY_PORT, "listen = '127.0.0.3:0'\n").replace("['alice', 'bob']", "'alice'");
    server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", file("", &moved)));
    assert!(!site.admits(server.address, Some(&site.bob)) && site.admits(server.address, Some(&site.alice)));
    let unguarded: String = moved.split_inclusive('\n').take(4).collect();
    site.scene.write("serve.toml", file("", &unguarded));
    server.reloaded("serve.toml", "failed", || server.signal("HUP"));
    assert!(!site.admits(server.address, None));
}

#[test]
fn files_that_keep_changing_hold_up_no_revocation() {
    let site = Site::new();
    let server = site.serve(&format!("{ANY_PORT}{}", site.guarded()));
    let (path, is_over) = (site.scene.path(&site.chain.certificates), AtomicBool::new(false));
    let chain = fs::read_to_string(&path).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for turn in (0..2000).take_while(|_| !is_over.load(SeqCst)) {
                fs::write(&path, format!("{chain}renewal {turn}\n")).unwrap();
                thread::sleep(Duration::from_millis(50));
            }
        });
        site.revoke(&site.bob);
        site.wait_until_refused(server.address, &site.bob);
        is_over.store(true, SeqCst);
    });
}

#[test]
fn a_standard_error_that_nobody_reads_holds_up_no_revocation() {
    let site = Site::new();
    site.scene.write("serve.toml", format!("{ANY_PORT}{}", site.guarded()));
    let mut server = site.scene.kemward("serve --config serve.toml").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let greeting = lines.find(|line| line.starts_with("listening on ")).unwrap();
    let address = greeting.split(' ').nth(2).unwrap().parse().unwrap();
    // Each of these prints a line, and together they fill the pipe.
    for _ in 0..1500 {
        let mut noise = dial(address);
        let _ = std::io::Write::write_all(&mut noise, b"GET / HTTP/1.0\r\n\r\n")
            .and_then(|()| noise.read(&mut [0]));
    }
    // One reload has a key log that nobody reads, and the next has a warning to print.
    succeed(&mut site.scene.command(Command::new("mkfifo"), "pipe"));
    site.scene.write("serve.toml", format!("{ANY_PORT}key-log = 'pipe'\n{}", site.guarded()));
    thread::sleep(Duration::from_secs(2));
    site.scene.write("serve.toml", format!("{ANY_PORT}key-log = 'secrets'\n{}", site.guarded()));
    site.revoke(&site.bob);
    let is_refused = eventually(|| (!site.admits(address, Some(&site.bob))).then_some(()));
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(is_refused.is_some());
}

#[test]
fn clients_cannot_use_up_the_descriptors_that_a_revocation_needs() {
    let site = Site::new();
    site.scene
        .write("serve.toml", format!("{ANY_PORT}workers = 2\nhandshake-timeout = 3600\n{}", site.guarded()));
    let script =
        format!("ulimit -n 80; exec {} serve --config serve.toml --log log", env!("CARGO_BIN_EXE_kemward"));
    let process = Process::spawn(site.scene.command(Command::new("sh"), "-c").arg(script));
    let server =
        Listener { address: process.wait_for_address("listening on "), process, log: site.scene.path("log") };
    let mut revoked = open(&site.client(Some(&site.bob)), server.address);
    let (config, mut crowd) = (site.client(Some(&site.alice)), Vec::new());
    // The server is full once a newcomer is kept waiting, or is turned away for lack of a descriptor.
    for _ in 0..80 {
        let socket = dial(server.address);
        socket.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        let Ok(stream) = blocking::connect(&config, "localhost", socket) else { break };
        crowd.push(stream);
    }
    let _queued: Vec<_> = (0..100).map(|_| dial(server.address)).collect();
    server.reloaded("crl.pem", "ok", || site.revoke(&site.bob));
    assert!(revoked.read(&mut [0]).is_err_and(|error| error.kind() != std::io::ErrorKind::WouldBlock));
    assert_alive(&mut crowd[0], b"still here");
}

#[test]
fn while_the_file_is_cut_at_each_line_and_a_client_is_revoked_nobody_else_is_cut_off_and_nobody_gets_in() {
    let site = Site::new();
    let carol = site.scene.issue(&site.authority, "carol --client");
    let text =
        format!("[[listener]]\n{ANY_PORT}[[listener.route]]\nserver-name = 'localhost'\n{}", site.guarded());
    let server = site.serve(&text);
    let [alice, bob, carol, nobody] =
        [Some(&site.alice), Some(&site.bob), Some(&carol), None].map(|user| site.client(user));
    let (mut kept, mut revoked) = (open(&alice, server.address), open(&bob, server.address));
    // A cut within a line is no TOML, or means what the cut before the line does. The proxy's own tests try every byte.
    let cuts = text
        .match_indices('\n')
        .map(|(at, _)| at)
        .filter(|at| at + 1 < text.len())
        .chain([0, text.len() - 3]);
    for (turn, length) in cuts.enumerate() {
        server.reloaded("serve.toml", "failed", || site.scene.write("serve.toml", &text[..length]));
        if turn == 4 {
            server.reloaded("crl.pem", "ok", || site.revoke(&site.bob));
            assert!(
                revoked.read(&mut [0]).is_err_and(|error| error.kind() != std::io::ErrorKind::WouldBlock)
            );
        }
        assert_eq!(
            [&alice, &bob, &carol, &nobody].map(|user| gets_in(user, server.address)),
            [true, turn < 4, false, false],
            "{length}"
        );
        assert_alive(&mut kept, b"still here");
    }
    server.reloaded("serve.toml", "ok", || site.scene.write("serve.toml", &text));
}
