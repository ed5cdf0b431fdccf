//! Starting, stopping, limits, metrics and the log.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use kemward_net::blocking;
use kemward_testkit::{PATIENCE, Process, eventually, succeed};

use super::{assert_alive, client, fetch, open};
use crate::support::Scene;
use crate::support::backend::{Backend, dial};

#[test]
fn a_signal_closes_the_port_and_lets_open_connections_end() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    for (limit, signals) in [("3600", 1), ("3600", 2), ("0.5", 1)] {
        let server = scene.serve(&format!(
            "{} --to {} --admin 127.0.0.1:0 --drain-timeout {limit}",
            chain.present(),
            backend.address
        ));
        let mut stream = open(&client(&scene, &chain), server.address);
        assert!(fetch(server.admin(), "/readyz").starts_with("HTTP/1.1 200"));
        server.signal("TERM");
        server.process.wait_for_line("stopping once");
        if limit == "3600" {
            eventually(|| TcpStream::connect(server.address).err()).unwrap();
            assert!(fetch(server.admin(), "/readyz").starts_with("HTTP/1.1 503"));
            assert!(fetch(server.admin(), "/healthz").starts_with("HTTP/1.1 200"));
            assert_alive(&mut stream, b"while draining");
            if signals == 2 { server.signal("INT") } else { stream.close().unwrap() }
        }
        assert_eq!(stream.read(&mut [0]).is_ok(), (limit, signals) == ("3600", 1));
        assert!(server.process.finish().status.success());
    }
}

#[test]
fn systemd_hears_of_readiness_and_of_the_end() {
    let scene = Scene::new();
    let manager = UnixDatagram::bind(scene.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let server = Process::spawn(
        scene.kemward("serve --listen 127.0.0.1:0").env("NOTIFY_SOCKET", scene.path("notify")),
    );
    let mut notice = [0; 64];
    assert_eq!(manager.recv(&mut notice).map(|length| &notice[..length]).unwrap(), b"READY=1");
    dial(server.wait_for_address("listening on "));
    succeed(Command::new("sh").args(["-c", &format!("kill -TERM {}", server.id())]));
    assert_eq!(manager.recv(&mut notice).map(|length| &notice[..length]).unwrap(), b"STOPPING=1");
}

#[test]
fn metrics_count_by_group_and_verdict_and_no_peer_adds_a_series() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve_echo(&chain, "--admin 127.0.0.1:0 --early-data --require key-exchange");
    let flags = format!("{} --session tickets", chain.trust());
    scene.echo(server.address, &flags);
    scene.echo_early(server.address, &flags);
    scene.connect(server.address, &format!("{} --groups X25519 --require none", chain.trust()));
    scene.connect(server.address, &format!("{} --name stranger.example", chain.trust()));
    server.assert_metrics(&[
        r#"outcome="ok",group="X25519MLKEM768",verdict="quantum-safe",handshake="resumed"} 1"#,
        r#"outcome="refused",group="X25519",verdict="classical",handshake="full"} 1"#,
        r#"outcome="failed",group="unknown",verdict="unknown",handshake="unknown"} 1"#,
        &format!(r#"kemward_early_data_total{{listener="{}",result="accepted"}} 1"#, server.address),
        &format!(r#"kemward_certificate_expiry_timestamp_seconds{{file="{}"}} "#, chain.certificates),
        "kemward_connections 0\n",
    ]);
    assert!(!fetch(server.admin(), "/metrics").contains("stranger"));
    assert!(fetch(server.admin(), "/other").starts_with("HTTP/1.1 404"));
}

#[test]
fn past_the_most_connections_a_newcomer_waits_its_turn() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let (server, config) = (scene.serve_echo(&chain, "--max-connections 2"), client(&scene, &chain));
    let [first, _second] = [(); 2].map(|()| open(&config, server.address));
    let waiting = dial(server.address);
    let third = std::thread::spawn(move || {
        assert_alive(&mut blocking::connect(&config, "localhost", waiting).unwrap(), b"my turn");
    });
    server.process.wait_for_line("--max-connections");
    assert!(!third.is_finished());
    drop(first);
    third.join().unwrap();
}

#[test]
fn a_slow_handshake_gives_way_only_when_the_process_is_full() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let (server, config) = (
        scene.serve_echo(&chain, "--max-handshakes 4 --handshake-timeout 3600 --workers 1"),
        client(&scene, &chain),
    );
    let slow = [(); 3].map(|()| dial(server.address));
    std::thread::sleep(std::time::Duration::from_millis(500));
    let _fourth = open(&config, server.address);
    server.handshake(0);
    assert_eq!(server.log().len(), 1);

    let _last_place = dial(server.address);
    assert_alive(&mut open(&config, server.address), b"the fifth");
    let served = slow.into_iter().filter_map(|socket| blocking::connect(&config, "localhost", socket).ok());
    assert_eq!(served.count(), 2);
}

#[test]
fn a_full_server_closes_its_port_at_a_signal() {
    let scene = Scene::new();
    let (chain, backend) = (scene.chain("P-256"), Backend::echo());
    let limits = "--max-connections 1 --max-handshakes 1 --drain-timeout 3600 --workers 1";
    let server = scene.serve(&format!("{} --to {} {limits}", chain.present(), backend.address));
    let _open = (open(&client(&scene, &chain), server.address), dial(server.address), dial(server.address));
    server.process.wait_for_line("--max-connections");
    server.signal("TERM");
    eventually(|| TcpStream::connect(server.address).err()).unwrap();
}

#[test]
fn a_rotated_log_is_followed_and_a_full_one_is_counted() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    scene.echo(server.address, &chain.trust());
    server.handshake(0);
    fs::rename(&server.log, scene.path("old")).unwrap();
    scene.echo(server.address, &format!("{} --groups MLKEM768", chain.trust()));
    assert_eq!((&server.handshake(0)["group"], scene.read("old").lines().count()), (&"MLKEM768".into(), 1));

    fs::remove_file(&server.log).unwrap();
    let arguments = format!(
        "serve --listen 127.0.0.1:0 --admin 127.0.0.1:0 --log /dev/full --to {} {}",
        server.backend.address,
        chain.present()
    );
    let process = Process::spawn(&mut scene.kemward(&arguments));
    let full = crate::support::Listener {
        address: process.wait_for_address("listening on "),
        process,
        log: scene.path("none"),
    };
    (0..3).for_each(|_| drop(scene.echo(full.address, &chain.trust())));
    full.assert_metrics(&["kemward_log_dropped_lines_total 3\n"]);
}
