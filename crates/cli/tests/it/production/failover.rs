//! `tunnel` with several `--to`.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use kemward_testkit::eventually;
use serde_json::json;

use super::named;
use crate::support::backend::{Backend, DeadPort, dial, drain, pass_on};
use crate::support::{Listener, Scene, assert_mentions, assert_report};

fn ask(tunnel: &Listener) -> String {
    let mut caller = dial(tunnel.address);
    let _ = caller.write_all(b"request").and_then(|()| caller.shutdown(Shutdown::Write));
    String::from_utf8(drain(caller).0).unwrap()
}

/// Passes connections on to `server`. Once the flag is set, it keeps the server's replies back and then closes.
fn breakable(server: SocketAddr) -> (Backend, Arc<AtomicBool>) {
    let is_broken = Arc::new(AtomicBool::new(false));
    let flag = is_broken.clone();
    let relay = Backend::new(move |client| {
        let mut server = dial(server);
        thread::scope(|scope| {
            let (from, to) = (&client, server.try_clone().unwrap());
            scope.spawn(move || pass_on(from, &to));
            if flag.load(SeqCst) {
                let _ = server.read(&mut [0]);
                let _ = client.shutdown(Shutdown::Both);
            } else {
                pass_on(&server, &client);
            }
        });
    });
    (relay, is_broken)
}

#[test]
fn a_server_that_is_down_silent_or_not_the_one_named_is_passed_over() {
    let (scene, backend, unused) = (Scene::new(), Backend::echo(), Backend::echo());
    let authority = scene.authority("--algorithm P-256");
    // The name that is right for the last server must not do for the one before it.
    let chain = scene.issue(&authority, "localhost");
    let misnamed = scene.serve(&format!("--to {} {}", unused.address, chain.present()));
    let good = scene.serve(&format!("--to {} {}", backend.address, chain.present()));
    let (dead, silent) = (DeadPort::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let others = format!(
        "--to {} --to {} --to localhost:{} {} --handshake-timeout 3 --early-data --admin 127.0.0.1:0",
        silent.local_addr().unwrap(),
        misnamed.address,
        good.address.port(),
        chain.trust()
    );
    let tunnel = scene.tunnel(dead.address, &others);
    assert_eq!([ask(&tunnel), ask(&tunnel)], ["request"; 2]);
    assert_report(&tunnel.handshake(1), json!({"outcome": "ok", "peer_address": good.address}));
    let passed: Vec<_> = tunnel.log().into_iter().filter(|line| line["event"] == "backend").collect();
    for (at, cause) in ["cannot connect", "timed out", "127.0.0.1"].into_iter().enumerate() {
        assert_mentions(passed[at]["reason"].as_str().unwrap(), &[cause]);
    }
    assert_eq!((passed[2]["peer_address"].clone(), unused.connections()), (json!(misnamed.address), 0));
}

#[test]
fn each_server_has_its_own_tickets() {
    let (scene, backends) = (Scene::new(), [named("first"), named("second")]);
    let chain = scene.chain("P-256");
    // With the same keys, the second server would take a ticket from the first if it were offered one.
    assert!(scene.run("key generate --algorithm ticket --out tickets.key").status.success());
    let [first, second] = backends.each_ref().map(|backend| {
        scene.serve(&format!("--to {} {} --ticket-keys tickets.key", backend.address, chain.present()))
    });
    let (relay, is_broken) = breakable(first.address);
    let tunnel = scene.tunnel(relay.address, &format!("--to {} {}", second.address, chain.trust()));
    assert_eq!([ask(&tunnel), ask(&tunnel)], ["first"; 2]);
    assert_report(&first.handshake(1), json!({"handshake": "resumed"}));
    is_broken.store(true, SeqCst);
    assert_eq!([ask(&tunnel), ask(&tunnel)], ["second"; 2]);
    assert_report(&second.handshake(0), json!({"handshake": "full"}));
    assert_report(&second.handshake(1), json!({"handshake": "resumed"}));
}

#[test]
fn early_data_that_may_have_reached_one_server_goes_to_no_other() {
    let (scene, backends) = (Scene::new(), [Backend::echo(), Backend::echo()]);
    let chain = scene.chain("ML-DSA-44");
    let [first, second] = backends
        .each_ref()
        .map(|backend| scene.serve(&format!("--to {} {} --early-data", backend.address, chain.present())));
    let (relay, is_broken) = breakable(first.address);
    let flags = format!("--to {} {} --early-data", second.address, chain.trust());
    // Under load a caller may miss the tunnel's short wait for first bytes, and then failover is right.
    let lost_one = eventually(|| {
        is_broken.store(false, SeqCst);
        let tunnel = scene.tunnel(relay.address, &flags);
        assert_eq!(ask(&tunnel), "request");
        is_broken.store(true, SeqCst);
        let before = backends[1].connections();
        ask(&tunnel).is_empty().then_some((tunnel, before))
    });
    let (tunnel, before) = lost_one.expect("the request went to the second server too");
    assert_eq!(ask(&tunnel), "request");
    assert_eq!(backends[1].connections(), before + 1);
}
