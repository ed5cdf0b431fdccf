//! More clients than the limits allow. The rules themselves are tested in simulated time, in `kemward-proxy`.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use kemward_net::blocking;
use kemward_testkit::{PATIENCE, Process, eventually, run};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use socket2::{Domain, Socket, Type};

use super::{assert_alive, client, fetch, open};
use crate::support::backend::{Backend, dial};
use crate::support::hello::Hello;
use crate::support::resumption::{REQUEST, read_record};
use crate::support::{Listener, Scene};

/// Connects from another loopback address than [`dial`] does.
fn dial_from_elsewhere(address: SocketAddr) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 2], 0)).into()).unwrap();
    socket.connect(&address.into()).and_then(|()| socket.set_read_timeout(Some(PATIENCE))).unwrap();
    socket.into()
}

fn sending(mut stream: TcpStream, bytes: &[u8]) -> TcpStream {
    // A peer that has been turned away may be reset already.
    let _ = stream.write_all(bytes);
    stream
}

fn with_limits(scene: &Scene, ulimit: &str, arguments: &str) -> Command {
    let mut command = scene.command(Command::new("sh"), "-c");
    command.arg(format!("{ulimit}; exec {} {arguments}", env!("CARGO_BIN_EXE_kemward")));
    command
}

#[test]
fn stalled_handshakes_of_any_kind_keep_nobody_out_at_either_limit() {
    let hello = Hello::hybrid().record();
    thread::scope(|scope| {
        for limit in ["--max-connections", "--max-handshakes"] {
            // Those with no whole hello never get a place, however many they are.
            for (bytes, count) in [(&[][..], 300), (&hello[..50], 300), (&hello, 25)] {
                scope.spawn(move || {
                    let scene = Scene::new();
                    let chain = scene.chain("P-256");
                    let server =
                        scene.serve_echo(&chain, &format!("{limit} 10 --handshake-timeout 3600 --workers 1"));
                    let _stalled: Vec<_> = (0..count).map(|_| sending(dial(server.address), bytes)).collect();
                    open(&client(&scene, &chain), server.address);
                    assert!(server.log().len() <= 26);
                });
            }
        }
    });
}

#[test]
fn peers_that_stall_after_their_hello_hold_no_place_under_max_connections() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server =
        scene.serve_echo(&chain, "--max-connections 20 --handshake-timeout 3600 --admin 127.0.0.1:0");
    let mut stalled = [(); 100].map(|()| sending(dial(server.address), &Hello::hybrid().record()));
    stalled.iter_mut().for_each(|peer| peer.read_exact(&mut [0]).unwrap());
    let config = client(&scene, &chain);
    let _served = [(); 18].map(|()| open(&config, server.address));
    server.assert_metrics(&["kemward_connections 18\n"]);
    assert!(server.log().iter().all(|line| line["cause"] != "overload"));
}

#[test]
fn a_waiter_that_has_closed_its_side_is_served_after_those_that_have_not() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--max-connections 1 --handshake-timeout 3600 --workers 1");
    let config = client(&scene, &chain);
    let connect = || blocking::connect(&config, "localhost", dial(server.address)).unwrap();
    let (holder, mut closed) = (open(&config, server.address), connect());
    closed.write_all(b"?").and_then(|()| closed.close()).unwrap();
    let _ = closed.get_ref().shutdown(std::net::Shutdown::Write);
    server.process.wait_for_line("--max-connections");
    let mut live = connect();
    server.handshake(2);
    closed.get_ref().set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert!(closed.read(&mut [0]).is_err());
    drop(holder);
    assert_alive(&mut live, b"my turn");
    assert!(closed.read(&mut [0]).is_err());
    drop(live);
    closed.get_ref().set_read_timeout(Some(PATIENCE)).and_then(|()| closed.read_exact(&mut [0])).unwrap();
}

#[test]
fn early_data_needs_a_place_and_gives_it_up_if_its_handshake_stalls() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let limits = "--early-data --max-connections 1 --handshake-timeout 3600 --admin 127.0.0.1:0";
    let server = scene.serve(&format!("--to {} {} {limits}", backend.address, chain.present()));
    let flags = format!("{} --session session", chain.trust());
    scene.echo(server.address, &flags);
    server.assert_metrics(&["kemward_connections 0\n"]);
    let mut stalled = sending(dial(server.address), &scene.first_flight(&chain));
    // The echo, with its header, content type and tag.
    while read_record(&mut stalled).len() != 5 + REQUEST.len() + 17 {}
    scene.echo(server.address, &flags);
    assert_eq!(server.lines_about(stalled.local_addr().unwrap())[0]["cause"], "overload");

    let holder = open(&client(&scene, &chain), server.address);
    let reached = backend.connections();
    thread::scope(|scope| {
        scope.spawn(|| {
            server.handshake(4);
            thread::sleep(Duration::from_millis(100));
            let connections = backend.connections();
            drop(holder);
            assert_eq!(connections, reached);
        });
        assert_eq!(scene.echo_early(server.address, &flags).0["early_data"], "accepted");
    });
}

#[test]
fn a_waiter_whose_hello_comes_in_parts_is_served_and_one_whose_hello_never_ends_times_out() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--max-connections 1 --max-handshakes 1 --handshake-timeout 2");
    let (holder, hello) = (open(&client(&scene, &chain), server.address), Hello::hybrid().record());
    let _next = blocking::connect(&client(&scene, &chain), "localhost", dial(server.address)).unwrap();
    let [mut whole, part] = [(); 2].map(|()| sending(dial(server.address), &hello[..50]));
    server.process.wait_for_line("--max-connections");
    whole.write_all(&hello[50..]).unwrap();
    let line = eventually(|| server.lines_about(part.local_addr().unwrap()).pop()).unwrap();
    assert_eq!(line["cause"], "timeout");
    drop(holder);
    whole.read_exact(&mut [0]).unwrap();
}

#[test]
fn idle_connections_of_one_address_leave_a_share_for_another_in_serve_and_tunnel() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let limits = "--max-connections 10 --admin 127.0.0.1:0";
    let (server, config) = (scene.serve_echo(&chain, limits), client(&scene, &chain));
    let _idle = [(); 9].map(|()| open(&config, server.address));
    let _waiting = [(); 30].map(|()| sending(dial(server.address), &Hello::hybrid().record()));
    let mut other = blocking::connect(&config, "localhost", dial_from_elsewhere(server.address)).unwrap();
    assert_alive(&mut other, b"my share");
    server.assert_metrics(&["kemward_connections 10\n"]);

    let server = scene.serve_echo(&chain, "");
    let tunnel = scene.tunnel(server.address, &format!("{} {limits}", chain.trust()));
    let _idle = [(); 9].map(|()| {
        let mut caller = dial(tunnel.address);
        assert_alive(&mut caller, b"first");
        caller
    });
    let _waiting = [(); 30].map(|()| dial(tunnel.address));
    assert_alive(&mut dial_from_elsewhere(tunnel.address), b"my share");
}

#[test]
fn behind_a_load_balancer_the_share_is_that_of_the_client_which_it_names() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--max-connections 10 --accept-proxy 127.0.0.1");
    let config = client(&scene, &chain);
    let from = |host: &str| {
        sending(dial(server.address), format!("PROXY TCP6 2001:db8:{host} ::1 1000 443\r\n").as_bytes())
    };
    let open = |host: &str| {
        let mut stream = blocking::connect(&config, "localhost", from(host)).unwrap();
        assert_alive(&mut stream, b"first");
        stream
    };
    let mut idle: Vec<_> = (1..=9).map(|host| open(&format!("1::{host}"))).collect();
    let mut waiting = blocking::connect(&config, "localhost", from("1::a")).unwrap();
    waiting.write_all(b"?").and_then(|()| waiting.flush()).unwrap();
    waiting.get_ref().set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert!(waiting.read(&mut [0]).is_err());
    drop(open("2::1"));
    idle.pop();
    waiting.get_ref().set_read_timeout(Some(PATIENCE)).and_then(|()| waiting.read_exact(&mut [0])).unwrap();
}

#[test]
fn one_address_that_wants_every_descriptor_leaves_enough_for_others_and_for_the_operator() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    // The soft limit is too low even for the listening sockets.
    let process = Process::spawn(&mut with_limits(
        &scene,
        "ulimit -Sn 8; ulimit -Hn 128",
        &format!(
            "serve --listen 127.0.0.1:0 --admin 127.0.0.1:0 --log log --workers 4 --handshake-timeout 3600 --to {} {}",
            backend.address,
            chain.present()
        ),
    ));
    let server =
        Listener { address: process.wait_for_address("listening on "), process, log: scene.path("log") };
    let (config, mut idle) = (client(&scene, &chain), Vec::new());
    while idle.len() < 128 {
        let socket = dial(server.address);
        socket.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        let Ok(stream) = blocking::connect(&config, "localhost", socket) else { break };
        idle.push(stream);
    }
    let _surplus: Vec<_> =
        (0..300).map(|_| sending(dial(server.address), &Hello::hybrid().record())).collect();
    eventually(|| server.log().into_iter().find(|line| line["cause"] == "overload")).unwrap();

    fs::rename(&server.log, scene.path("old")).unwrap();
    let other = dial_from_elsewhere(server.address);
    let address = other.local_addr().unwrap();
    assert_alive(&mut blocking::connect(&config, "localhost", other).unwrap(), b"my share");
    eventually(|| server.lines_about(address).pop()).unwrap();
    for path in ["/healthz", "/metrics"] {
        assert!(fetch(server.admin(), path).starts_with("HTTP/1.1 200"));
    }
    assert_alive(&mut idle[0], b"still here");
    assert!(!(scene.read("old") + &scene.read("log")).contains("descriptors ran out"));
}

#[test]
fn a_probe_that_is_short_of_descriptors_calls_no_server_unreachable() {
    let scene = Scene::new();
    let silent = Backend::new(|mut stream| drop(stream.read_to_end(&mut Vec::new())));
    let targets = format!("localhost:{} ", silent.address.port()).repeat(16);
    let arguments = format!("probe --json --starttls smtp --timeout 0.2 {targets}");
    let found = run(&mut with_limits(&scene, "ulimit -n 12", &arguments), b"");
    let text = &found.stdout;
    assert_eq!(text.matches(r#""verdict":"inconclusive""#).count(), 16, "{found:#?}");
    assert!(!text.contains("descriptors"), "{text}");
    eventually(|| (silent.connections() >= 16).then_some(())).unwrap();
}

#[test]
fn a_probe_that_runs_out_of_descriptors_says_so_and_gives_no_verdict() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let targets = format!("127.0.0.1:{port} 127.0.0.1:{port} localhost:{port}");
    let probe = Process::spawn(&mut scene.kemward(&format!("probe --json --concurrency 1 {targets}")));
    server.set_nonblocking(true).unwrap();
    let first = eventually(|| server.accept().ok()).unwrap();
    let none = Rlimit { current: Some(3), maximum: Some(3) };
    prlimit(Pid::from_raw(probe.id() as i32), Resource::Nofile, none).unwrap();
    drop(first);
    let text = probe.finish().stdout;
    assert_eq!(
        text.matches(r#""verdict":"inconclusive","reason":"the probe itself ran out"#).count(),
        3,
        "{text}"
    );
}
