//! Health checks, logs on standard output, odd server names, keep-alive and zones.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use kemward_testkit::{PATIENCE, Process, eventually, run, skip, succeed};
use serde_json::{Value, json};

use super::assert_alive;
use crate::support::backend::{Backend, dial, drain, reset};
use crate::support::hello::{Answer, Hello, X25519_MLKEM768};
use crate::support::{Listener, MESSAGE, Scene, assert_echoed, assert_fails_saying, assert_report};

#[track_caller]
fn wait_for(listener: &Listener, event: &str, count: usize) {
    let found = || listener.log().iter().filter(|line| line["event"] == event).count();
    assert!(eventually(|| (found() == count).then_some(())).is_some(), "{:#?}", listener.log());
}

#[test]
fn a_balancers_own_connection_and_an_evicted_one_are_health_checks_until_they_send() {
    const LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";
    let scene = Scene::new();
    let server = scene.serve_echo(
        &scene.chain("P-256"),
        "--accept-proxy 127.0.0.1 --max-handshakes 1 --handshake-timeout 2",
    );
    let send = |bytes: &[u8]| {
        let mut stream = dial(server.address);
        stream.write_all(bytes).unwrap();
        stream
    };
    let _evicted = [send(b""), send(LOCAL)];
    drop(send(LOCAL));
    reset(send(LOCAL));
    wait_for(&server, "health-check", 4);
    assert_eq!(server.log().iter().filter(|line| line["event"] != "accept").count(), 4);
    drop(send(&[LOCAL, b"PING\r\n"].concat()));
    assert_eq!(server.handshake(0)["outcome"], "failed");
}

#[test]
fn a_tunnels_caller_that_leaves_in_silence_is_a_health_check() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let (server, trust) = (scene.serve_echo(&chain, ""), chain.trust());
    let wrong_name = format!("{trust} --name other.example");
    for (flags, outcome) in
        [(&trust, "ok"), (&wrong_name, "failed"), (&format!("{trust} --allow-from 192.0.2.1"), "failed")]
    {
        let tunnel = scene.tunnel(server.address, flags);
        // Both have left by the time that the tunnel looks.
        tunnel.signal("STOP");
        drop(dial(tunnel.address));
        reset(dial(tunnel.address));
        tunnel.signal("CONT");
        wait_for(&tunnel, "health-check", 2);
        assert_eq!(
            (
                tunnel.log().len(),
                tunnel.process.stderr().lines().last().map(|line| line.starts_with("listening"))
            ),
            (2, Some(true))
        );
        // This one waits for the server to speak first.
        let _waiting = dial(tunnel.address);
        assert_eq!(tunnel.handshake(0)["outcome"], outcome);
    }
}

#[test]
fn a_tunnels_caller_that_only_downloads_is_a_client_and_one_that_is_only_greeted_is_not() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let backend = Backend::new(|mut stream| {
        let _ = stream.write_all(MESSAGE.as_bytes());
        let _ = stream.read_to_end(&mut Vec::new());
    });
    let server = scene.serve(&format!("--to {} {}", backend.address, chain.present()));
    let tunnel = scene.tunnel(server.address, &chain.trust());
    tunnel.signal("STOP");
    drop(dial(tunnel.address));
    let caller = dial(tunnel.address);
    caller.shutdown(Shutdown::Write).unwrap();
    tunnel.signal("CONT");
    let from = caller.local_addr().unwrap();
    assert_eq!(drain(caller), (MESSAGE.into(), None));
    assert_report(&tunnel.handshake(0), json!({"outcome": "ok", "caller_address": from}));
    wait_for(&tunnel, "health-check", 1);
    assert_eq!(tunnel.log().len(), 2);
}

#[test]
fn the_log_reaches_standard_output_when_that_is_a_socket() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    fs::create_dir(scene.path("etc")).unwrap();
    scene.write("etc/serve.toml", "log = \"-\"\n");
    std::os::unix::fs::symlink("/dev/stdout", scene.path("link")).unwrap();
    for flags in ["--log -", "--log /dev/stdout", "--log link", "--config etc/serve.toml"] {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        let command = |more: &str| {
            let mut serve =
                scene.kemward(&format!("serve --listen 127.0.0.1:0 {} {flags} {more}", chain.present()));
            let socket = || Stdio::from(OwnedFd::from(theirs.try_clone().unwrap()));
            serve.stdout(socket()).stderr(socket());
            serve
        };
        assert!(command("--check").status().unwrap().success(), "{flags}");
        let mut server = command("").spawn().unwrap();
        let mut lines = BufReader::new(ours).lines().map_while(Result::ok);
        let address =
            lines.find_map(|line| line.strip_prefix("listening on ")?.split(' ').next()?.parse().ok());
        let line = address.map(dial).map(drop).and_then(|()| lines.find(|line| line.starts_with('{')));
        server.kill().and_then(|()| server.wait()).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&line.unwrap()).unwrap()["event"],
            "health-check",
            "{flags}"
        );
    }
    assert!(!scene.path("-").exists() && !scene.path("etc/-").exists());
}

#[test]
fn a_server_name_that_is_no_host_name_gets_what_no_name_gets() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let plain = scene.serve_echo(&chain, "");
    let routed = scene.serve_echo(&chain, "--server-name *.example");
    let ask = |server: &Listener, names: &[&[u8]]| {
        let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes()[..], bytes].concat();
        let list: Vec<u8> = names.iter().flat_map(|name| [vec![0], sized(name)].concat()).collect();
        let mut client = dial(server.address);
        client.write_all(&Hello::hybrid().with(0, sized(&list)).record()).unwrap();
        Answer::read(&client)
    };
    let (served, unrecognized) = (Answer::ServerHello { group: X25519_MLKEM768 }, Answer::FatalAlert(112));
    assert_eq!(ask(&routed, &[b"db.example"]), served);
    let long = [&[b'a'; 300][..], b".example"].concat();
    for name in
        [&b"db.example:443"[..], b"*.example", b"a b.example", b"a\0.example", b"\xff\n.example", b".", &long]
    {
        assert_eq!(ask(&plain, &[name]), served);
        assert_eq!(ask(&routed, &[name]), unrecognized);
        assert_eq!(ask(&routed, &[name, b"db.example"]), Answer::FatalAlert(47));
    }
}

#[test]
fn every_socket_of_a_quiet_connection_has_a_keep_alive_timer() {
    if fs::metadata("/proc/net/tcp").is_err() {
        return skip("it needs /proc/net/tcp").unwrap_or(());
    }
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let tunnel = scene.tunnel(server.address, &chain.trust());
    let mut caller = dial(tunnel.address);
    assert_alive(&mut caller, b"first");
    let ports =
        [tunnel.address, server.address, server.backend.address].map(|to| format!(":{:04X}", to.port()));
    // The sixth column is the timer: 02 is keep-alive, and the rest is in hundredths of a second.
    let has_timer = |line: &&str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let left = columns[5].strip_prefix("02:").and_then(|left| u32::from_str_radix(left, 16).ok());
        ports.iter().any(|port| columns[1].ends_with(port) || columns[2].ends_with(port))
            && left.is_some_and(|left| left <= 6000)
    };
    let all_four = eventually(|| {
        thread::sleep(Duration::from_millis(20));
        (fs::read_to_string("/proc/net/tcp").unwrap().lines().filter(has_timer).count() >= 4).then_some(())
    });
    assert!(all_four.is_some());
}

#[test]
fn every_address_takes_a_zone_by_name_or_number() {
    if !cfg!(target_os = "linux") || TcpListener::bind("[::1]:0").is_err() {
        return skip("it needs IPv6 on Linux's loopback").unwrap_or(());
    }
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority(""), "::1");
    let (backend, trust) = (Backend::echo(), chain.trust());
    for zone in ["lo", "1"] {
        let at = |port: u16| format!("[::1%{zone}]:{port}");
        let start = |arguments: String| {
            let process =
                Process::spawn(&mut scene.kemward(&format!("{arguments} --listen {0} --admin {0}", at(0))));
            (process.wait_for_address("listening on "), process)
        };
        let (address, _server) = start(format!("serve --to {} {}", backend.address, chain.present()));
        let server = at(address.port());
        let (tunnel, _tunnel) = start(format!("tunnel --to {server} {trust}"));
        assert_alive(&mut dial(tunnel), b"through the tunnel");
        let (outer, _outer) = start(format!("serve --to {} {}", at(tunnel.port()), chain.present()));
        let connect = format!("connect {} {trust} --report report", at(outer.port()));
        assert_echoed(&run(&mut scene.kemward(&connect), MESSAGE.as_bytes()));
        assert_report(&serde_json::from_str(&scene.read("report")).unwrap(), json!({"server_name": null}));
        let probed = succeed(&mut scene.kemward(&format!("probe {server} {trust} --json")));
        assert!(probed.contains(&server) && probed.contains("\"trusted\":true"), "{probed}");
    }
    assert_fails_saying(&scene.run(&format!("connect [::1%absent0]:1 {trust}")), &["no interface absent0"]);
}
