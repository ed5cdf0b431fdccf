//! Open connections whose peer a reload shuts out, and those that it must leave alone.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use kemward_net::blocking::{self, TlsStream};
use kemward_net::{ClientConfig, Credential, Trust};
use kemward_testkit::{PATIENCE, Process, eventually, peers, succeed};
use kemward_tls::{EarlyData, HandshakeKind};
use serde_json::{Value, json};

use super::{assert_alive, open};
use crate::support::backend::{Backend, dial, drain};
use crate::support::chains::Chain;
use crate::support::resumption::read_record;
use crate::support::{Listener, Scene, assert_fails_saying, assert_mentions};

/// A server's chain, and two clients under a CA that publishes `crl.pem`.
struct Site {
    scene: Scene,
    server: Chain,
    authority: String,
    alice: Chain,
    bob: Chain,
}

impl Site {
    fn new(algorithm: &str) -> Self {
        let scene = Scene::new();
        let authority = scene.authority(&format!("--algorithm {algorithm}"));
        let [alice, bob] =
            ["alice", "bob"].map(|name| scene.issue(&authority, &format!("{name}.example --client")));
        let server = scene.issue(&authority, "localhost 127.0.0.1 a.example b.example c.example");
        let site = Self { scene, server, authority, alice, bob };
        site.publish();
        site
    }

    fn publish(&self) {
        succeed(&mut self.scene.kemward(&format!("ca crl {} --out crl.pem", self.authority)));
    }

    fn revoke(&self, chain: &Chain) {
        succeed(&mut self.scene.kemward(&format!("ca revoke {} {}", self.authority, chain.certificates)));
        self.publish();
    }

    fn serve(&self, arguments: &str) -> Listener {
        self.scene.serve(&format!("{} {arguments}", self.server.present()))
    }

    fn serve_guarded(&self, arguments: &str) -> Listener {
        self.serve(&format!("--client-ca {} --crl crl.pem {arguments}", self.alice.root))
    }

    fn client(&self, user: Option<&Chain>, alpn: &[&str]) -> ClientConfig {
        let path = |name| self.scene.path(name);
        let builder =
            ClientConfig::builder(Trust::load(path(&self.server.root)).unwrap()).alpn(alpn.to_vec());
        let credential =
            user.map(|user| Credential::load(path(&user.certificates), path(&user.key)).unwrap());
        credential.into_iter().fold(builder, |builder, own| builder.credential(own)).build().unwrap()
    }

    /// Writes the configuration file, and has `server` read it.
    fn configure(&self, server: &Listener, text: &str) {
        self.scene.write("serve.toml", text);
        server.signal("HUP");
    }
}

/// Waits until at least `count` connections were ended by a reload, and gives their lines.
#[track_caller]
fn withdrawals(listener: &Listener, count: usize) -> Vec<Value> {
    let found = eventually(|| {
        let is_withdrawal = |line: &Value| line["event"] == "abort" && line.get("peer_names").is_some();
        Some(Vec::from_iter(listener.log().into_iter().filter(is_withdrawal)))
            .filter(|all| all.len() >= count)
    });
    found.unwrap_or_else(|| panic!("fewer than {count} in {:#?}", listener.log()))
}

#[track_caller]
fn assert_withdrawn(line: &Value, names: &[&str], cause: &str) {
    assert_eq!(line["peer_names"], json!(names), "{line}");
    assert_mentions(line["reason"].as_str().unwrap(), &[cause]);
}

#[track_caller]
fn assert_reset(stream: impl Read) {
    assert_eq!(drain(stream).1, Some(ErrorKind::ConnectionReset));
}

#[test]
fn a_revoked_client_is_reset_on_full_and_resumed_connections_and_nobody_else_is() {
    let site = Site::new("ML-DSA-44");
    let (ends, ended) = mpsc::channel();
    let backend = Backend::new(move |stream| {
        let _ = ends.send(io::copy(&mut &stream, &mut &stream).is_ok());
    });
    let server = site.serve_guarded(&format!("--to {} --workers 2 --early-data --quiet", backend.address));
    let [alice, mut bob] = [&site.alice, &site.bob].map(|user| {
        let config = site.client(Some(user), &[]);
        [(); 3].map(|()| open(&config, server.address))
    });
    assert_eq!(alice[2].protection().handshake, HandshakeKind::Resumed);

    site.revoke(&site.alice);
    alice.into_iter().for_each(assert_reset);
    for line in withdrawals(&server, 3) {
        assert_withdrawn(&line, &["alice.example"], "revoked");
        assert_eq!(ended.recv_timeout(PATIENCE), Ok(false), "the backend saw a clean end");
    }
    server.process.wait_for_line("\"alice.example\" is no longer admitted");
    bob.iter_mut().for_each(|stream| assert_alive(stream, b"still here"));

    // Bob's connections are still watched at the next reload.
    site.revoke(&site.bob);
    bob.into_iter().for_each(assert_reset);
}

#[test]
fn openssl_is_cut_off_when_it_is_revoked_and_its_ticket_does_not_bring_it_back() {
    let (site, backend) = (Site::new("P-256"), Backend::echo());
    let server = site.serve_guarded(&format!("--to {} --early-data", backend.address));
    let start = |session: &str| {
        let (own, root) = (site.alice.present_with_openssl(), &site.server.root);
        let arguments = format!(
            "s_client -connect {} -CAfile {root} -verify_return_error {own} {session}",
            server.address
        );
        let mut client = Process::spawn(&mut site.scene.command(peers::openssl()?, &arguments));
        client.send("hello there\n");
        Some(client)
    };
    let Some(first) = start("-sess_out session") else { return };
    first.wait_for_line("hello there");
    let second = start("-sess_in session").unwrap();
    second.wait_for_line("hello there");
    assert_eq!(server.handshake(1)["handshake"], "resumed");

    site.revoke(&site.alice);
    withdrawals(&server, 2).iter().for_each(|line| assert_withdrawn(line, &["alice.example"], "revoked"));
    [first, second].iter().for_each(|client| drop(client.wait_for_line("errno=")));
    site.scene.write("request", "early\n");
    let _third = start("-sess_in session -early_data request");
    assert_eq!((&server.handshake(2)["outcome"], backend.connections()), (&json!("failed"), 2));
}

#[test]
fn each_connection_is_judged_by_the_route_that_it_would_get_now() {
    let (site, backends) = (Site::new("P-256"), [(); 5].map(|()| Backend::echo()));
    let (root, other_root) = (&site.alice.root, site.scene.chain("P-256").root);
    let route = |rules: &str, backend: usize| {
        format!("[[listener.route]]\n{rules}\nto = '{}'\n", backends[backend].address)
    };
    let file = |routes: &[String]| format!("[listener]\n{}", routes.concat());
    let a = |rules: &str| format!("server-name = 'a.example'\nclient-ca = '{root}'\n{rules}");
    let b = |rules: &str| format!("server-name = 'b.example'\n{rules}");
    let h2 = |root: &str| format!("server-name = 'b.example'\nalpn = 'h2'\nclient-ca = '{root}'");
    let c = route("server-name = 'c.example'", 3);
    site.scene.write("serve.toml", file(&[route(&a(""), 0), route(&b(""), 1), route(&h2(root), 2), c]));
    let server = site.serve("--config serve.toml");
    let visit = |user, name, alpn: &[&str]| {
        let mut stream = blocking::connect(&site.client(user, alpn), name, dial(server.address)).unwrap();
        assert_alive(&mut stream, b"first");
        stream
    };
    let (alice, mut bob) =
        (visit(Some(&site.alice), "a.example", &[]), visit(Some(&site.bob), "a.example", &[]));
    let mut bob_h2 = visit(Some(&site.bob), "b.example", &["http/1.1", "h2"]);
    let (mut anonymous, mut unrouted) = (visit(None, "b.example", &[]), visit(None, "c.example", &[]));

    // The routes move, one is gone, and another gets a new backend and a policy that Bob does not meet.
    let only_bob = route(&a("allow = 'bob.example'\nrequire = 'key-exchange'\ngroups = 'MLKEM1024'"), 4);
    site.configure(&server, &file(&[route(&h2(root), 2), route(&b(""), 1), only_bob.clone()]));
    assert_reset(alice);
    assert_withdrawn(&withdrawals(&server, 1)[0], &["alice.example"], "not among those allowed");
    for stream in [&mut bob, &mut bob_h2, &mut anonymous, &mut unrouted] {
        assert_alive(stream, b"still here");
    }

    site.configure(&server, &file(&[route(&h2(&other_root), 2), route(&b(""), 1), only_bob.clone()]));
    assert_reset(bob_h2);
    assert_withdrawn(&withdrawals(&server, 2)[1], &["bob.example"], "no longer admitted");

    let guarded = route(&b(&format!("client-ca = '{root}'")), 1);
    site.configure(&server, &file(&[guarded.clone(), only_bob]));
    assert_reset(anonymous);
    assert_withdrawn(&withdrawals(&server, 3)[2], &[], "no certificate");

    assert_alive(&mut bob, b"still here");
    site.configure(&server, &file(&[guarded]));
    assert_reset(bob);
    assert_withdrawn(&withdrawals(&server, 4)[3], &["bob.example"], "route is gone");
    assert_alive(&mut unrouted, b"never guarded");
}

/// A client's transport that calls `pause` before the flight with its Finished.
struct Paused<F> {
    stream: TcpStream,
    has_read: bool,
    pause: Option<F>,
}

impl<F> Read for Paused<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.has_read = true;
        self.stream.read(buffer)
    }
}

impl<F: FnOnce()> Write for Paused<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pause.take_if(|_| self.has_read).into_iter().for_each(|pause| pause());
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

fn paused<F: FnOnce()>(server: &Listener, pause: F) -> Paused<F> {
    Paused { stream: dial(server.address), has_read: false, pause: Some(pause) }
}

#[test]
fn a_handshake_that_began_under_the_old_rules_is_judged_by_the_new() {
    let (site, backend) = (Site::new("P-256"), Backend::echo());
    let server = site.serve_guarded(&format!("--to {} --handshake-timeout 600", backend.address));
    let [alice, bob] = [&site.alice, &site.bob].map(|user| site.client(Some(user), &[]));
    let witness = open(&site.client(Some(&site.alice), &[]), server.address);
    let revoke = || {
        site.revoke(&site.alice);
        assert_reset(witness);
    };
    let alice_connects =
        || assert_reset(blocking::connect(&alice, "localhost", paused(&server, revoke)).unwrap());
    let mut bob = blocking::connect(&bob, "localhost", paused(&server, alice_connects)).unwrap();
    assert_alive(&mut bob, b"admitted");
    assert_withdrawn(&withdrawals(&server, 2)[1], &["alice.example"], "revoked");
    assert_eq!(backend.connections(), 2);
}

#[test]
fn a_client_that_is_still_sending_early_data_is_reset() {
    let (site, backend) = (Site::new("P-256"), Backend::echo());
    let server =
        site.serve_guarded(&format!("--to {} --early-data --handshake-timeout 600", backend.address));
    let config = site.client(Some(&site.alice), &[]);
    let mut first = open(&config, server.address);
    first.close().unwrap();
    drain(first);
    let revoke = || {
        site.revoke(&site.alice);
        assert_withdrawn(&withdrawals(&server, 1)[0], &["alice.example"], "revoked");
    };
    let stream = blocking::connect_with_early_data(&config, "localhost", b"early", paused(&server, revoke));
    assert!(stream.and_then(|mut stream| stream.read_to_end(&mut Vec::new())).is_err());
    let report = server.handshake(1);
    assert_eq!([&report["outcome"], &report["early_data"]], [&json!("failed"), &json!(EarlyData::Accepted)]);
    assert_eq!(report["peer_names"], json!([]), "it has not proved its key");
}

#[cfg(target_os = "linux")]
#[test]
fn a_client_that_waits_for_a_backend_is_reset() {
    let (site, silent) = (Site::new("P-256"), TcpListener::bind("127.0.0.1:0").unwrap());
    // With its queue full, a listener drops each SYN.
    socket2::SockRef::from(&silent).listen(0).unwrap();
    let _queued = dial(silent.local_addr().unwrap());
    let server = site.serve_guarded(&format!("--to {} --connect-timeout 600", silent.local_addr().unwrap()));
    let stream = blocking::connect(&site.client(Some(&site.alice), &[]), "localhost", dial(server.address));
    server.handshake(0);
    site.revoke(&site.alice);
    assert_reset(stream.unwrap());
    assert_withdrawn(&withdrawals(&server, 1)[0], &["alice.example"], "revoked");
}

#[test]
fn a_connection_that_is_blocked_in_both_directions_is_reset() {
    let (site, backend) = (Site::new("P-256"), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = site.serve_guarded(&format!("--to {}", backend.local_addr().unwrap()));
    let mut near: TlsStream<TcpStream> =
        blocking::connect(&site.client(Some(&site.alice), &[]), "localhost", dial(server.address)).unwrap();
    let (mut far, _) = backend.accept().unwrap();
    for stream in [near.get_ref(), &far] {
        stream.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    }
    for stream in [&mut near as &mut dyn Write, &mut far] {
        assert!((0..16_384).any(|_| stream.write_all(&[0; 1 << 16]).is_err()));
    }
    site.revoke(&site.alice);
    assert_withdrawn(&withdrawals(&server, 1)[0], &["alice.example"], "revoked");
    for stream in [near.get_ref(), &far] {
        eventually(|| stream.take_error().unwrap()).expect("no reset came");
    }
}

#[test]
fn a_tunnel_resets_its_callers_when_the_server_is_revoked_or_loses_its_root() {
    for cause in ["revoked", "no longer trusted"] {
        let (site, backend) = (Site::new("P-256"), Backend::echo());
        let (scene, server) = (&site.scene, site.serve(&format!("--to {} --early-data", backend.address)));
        scene.write("roots.pem", scene.read(&site.server.root));
        let crl = if cause == "revoked" { "--crl crl.pem" } else { "" };
        let tunnel = scene.tunnel(server.address, &format!("--ca roots.pem --early-data {crl}"));
        let mut callers = [(); 2].map(|()| {
            let mut caller = dial(tunnel.address);
            assert_alive(&mut caller, b"first");
            caller
        });
        assert_eq!(tunnel.handshake(1)["handshake"], "resumed");

        let other_root = scene.read(&scene.chain("P-256").root);
        tunnel.reloaded("roots.pem", "ok", || {
            scene.write("roots.pem", scene.read(&site.server.root) + &other_root)
        });
        callers.iter_mut().for_each(|caller| assert_alive(caller, b"still here"));
        if cause == "revoked" {
            site.revoke(&site.server)
        } else {
            scene.write("roots.pem", other_root)
        }
        callers.into_iter().for_each(assert_reset);
        for line in withdrawals(&tunnel, 2) {
            assert_withdrawn(
                &line,
                &["localhost", "127.0.0.1", "a.example", "b.example", "c.example"],
                cause,
            );
        }
    }
}

#[test]
fn a_ticket_does_not_take_a_client_to_a_revoked_server() {
    let (site, backend) = (Site::new("P-256"), Backend::echo());
    let server = site.serve(&format!("--to {} --early-data", backend.address));
    let flags = format!("{} --crl crl.pem --session session", site.server.trust());
    site.scene.echo(server.address, &flags);
    assert_eq!(site.scene.echo_early(server.address, &flags).0["early_data"], "accepted");
    site.revoke(&site.server);
    assert_fails_saying(
        &site.scene.connect(server.address, &format!("{flags} --early-data request")).0,
        &["revoked"],
    );
    assert_eq!(backend.connections(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_connection_with_an_ml_dsa_client_chain_costs_under_10_kib() {
    const COUNT: usize = 600;
    let Some(()) = kemward_testkit::allow_descriptors(19_000) else { return };
    let (site, backend) = (Site::new("ML-DSA-65"), TcpListener::bind("127.0.0.1:0").unwrap());
    let server =
        site.serve_guarded(&format!("--to {} --tickets 0 --workers 1", backend.local_addr().unwrap()));
    let config = site.client(Some(&site.alice), &["h2"]);
    let connect = |_| {
        let mut near = blocking::connect(&config, "localhost", dial(server.address)).unwrap();
        let (mut far, _) = backend.accept().unwrap();
        far.write_all(b"!").and_then(|()| near.read_exact(&mut [0])).unwrap();
        (near, far)
    };
    let (_warm_up, before) = (Vec::from_iter((0..20).map(connect)), server.resident_kib());
    let _open = Vec::from_iter((0..COUNT).map(connect));
    let each = (server.resident_kib() - before) as f64 / COUNT as f64;
    println!("{each:.1} KiB for each idle connection");
    assert!(each < 10.0);
}

#[test]
fn a_tunnel_stops_sending_to_a_kemtls_server_that_is_revoked_before_it_is_confirmed() {
    let (site, backend) = (Site::new("P-256"), Backend::echo());
    let kem = site.scene.issue(&site.authority, "127.0.0.1 --algorithm ML-KEM-768");
    let server = site.scene.serve(&format!("--to {} {}", backend.address, kem.present()));
    // This passes the server's first flight, and nothing of the client's second, so no Finished comes.
    let (stalls, stalled) = mpsc::channel();
    let address = server.address;
    let path = Backend::new(move |mut near| {
        let mut far = dial(address);
        far.write_all(&read_record(&mut near)).unwrap();
        let (back, from) = (near.try_clone().unwrap(), far.try_clone().unwrap());
        std::thread::spawn(move || io::copy(&mut &from, &mut &back));
        read_record(&mut near);
        stalls.send(()).unwrap();
        drain(near);
    });
    let flags = format!("{} --crl crl.pem --kemtls require --handshake-timeout 600", kem.trust());
    let tunnel = site.scene.tunnel(path.address, &flags);
    let caller = dial(tunnel.address);
    stalled.recv_timeout(PATIENCE).unwrap();
    site.revoke(&kem);
    assert_reset(caller);
    assert_withdrawn(&withdrawals(&tunnel, 1)[0], &[], "revoked");
}
