//! `--max-connection-age`.

use std::io::{ErrorKind, Write};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use kemward_net::blocking;
use kemward_testkit::{PATIENCE, eventually};

use super::{assert_alive, client, open};
use crate::support::backend::{Backend, dial, drain};
use crate::support::{Listener, Scene};

fn assert_aged(listener: &Listener) {
    let is_it = |line: &serde_json::Value| line["event"] == "abort" && line["cause"] == "max-age";
    assert!(eventually(|| listener.log().into_iter().find(is_it)).is_some(), "{:#?}", listener.log());
}

#[test]
fn an_old_connection_is_reset_on_both_sides_by_serve_and_by_tunnel() {
    let scene = Scene::new();
    let (chain, (sender, ends)) = (scene.chain("P-256"), channel());
    let backend = Backend::new(move |stream| sender.send(drain(stream).1).unwrap_or(()));
    let serve = |flags: &str| scene.serve(&format!("{} --to {} {flags}", chain.present(), backend.address));

    let (server, began) = (serve("--max-connection-age 0.5"), Instant::now());
    let idle = blocking::connect(&client(&scene, &chain), "localhost", dial(server.address)).unwrap();
    assert_eq!(drain(idle).1, Some(ErrorKind::ConnectionReset));
    assert!(began.elapsed() >= Duration::from_millis(450));
    assert_eq!(ends.recv_timeout(PATIENCE).unwrap(), Some(ErrorKind::ConnectionReset));
    assert_aged(&server);

    let server = serve("");
    let tunnel = scene.tunnel(server.address, &format!("{} --max-connection-age 0.5", chain.trust()));
    let mut busy = dial(tunnel.address);
    eventually(|| busy.write_all(&[0; 1 << 16]).err()).unwrap();
    assert_eq!(ends.recv_timeout(PATIENCE).unwrap(), Some(ErrorKind::ConnectionReset));
    assert_aged(&tunnel);
}

#[test]
fn a_reload_sets_the_age_of_new_connections_and_keeps_it_when_its_line_is_lost() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    scene.write("serve.toml", "tickets = 1\n");
    let (server, config) = (scene.serve_echo(&chain, "--config serve.toml"), client(&scene, &chain));
    let mut earlier = open(&config, server.address);
    server.reloaded("serve.toml", "ok", || {
        scene.write("serve.toml", "tickets = 1\nmax-connection-age = 0.2\n")
    });
    server.reloaded("serve.toml", "failed", || scene.write("serve.toml", "tickets = 2\n"));
    let later = blocking::connect(&config, "localhost", dial(server.address)).unwrap();
    assert_eq!(drain(later).1, Some(ErrorKind::ConnectionReset));
    assert_alive(&mut earlier, b"no limit");
}
