//! What `connect --session` and `tunnel` make of a chain that they have seen.

use std::fs;
use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use kemward_pki::Trust;
use kemward_pki::files::read_labelled;
use kemward_tls::ticket::{KnownChain, MemorySessions, SessionStore};
use kemward_tls::{ClientConfig, Connection, Event, Preference};
use serde_json::{Value, json};

use super::Parties;
use super::tap::Tap;
use crate::support::backend::{Backend, dial, drain, pass_on, reset};
use crate::support::resumption::read_record;
use crate::support::{Listener, MESSAGE, Scene, assert_fails_saying, assert_report};

const SESSIONS: &str = "KEMWARD SESSIONS";

/// Returns the report of the tunnel's `index`th connection.
#[track_caller]
fn echo_through(tunnel: &Listener, index: usize) -> Value {
    let mut caller = dial(tunnel.address);
    caller.write_all(MESSAGE.as_bytes()).unwrap();
    caller.shutdown(Shutdown::Write).unwrap();
    assert_eq!(drain(caller), (MESSAGE.into(), None));
    tunnel.handshake(index)
}

#[test]
fn a_chain_is_sent_once_and_then_gives_pdk_or_the_cache() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, signing) = (&parties.scene, parties.another_server("ML-DSA-65"));
    let cached = |how| json!({"handshake": "full", "authentication": how, "cached_certificate": true});
    let pdk = json!({"handshake": "full", "authentication": "kem-pdk"});
    // After a restart a client offers its old ticket, which leaves no room for a stored key.
    for (chain, serve, expected, most) in [
        (&parties.server, "--tickets 0", pdk, 2500),
        (&parties.server, "", cached("kem"), 2500),
        (&signing, "--tickets 0", cached("signature"), 5000),
        (&signing, "", cached("signature"), 5000),
    ] {
        let [server, restarted] = [(); 2].map(|()| scene.serve_echo(chain, serve));
        let (tap, flags) = (Tap::new(server.address), format!("--kemtls prefer {}", chain.trust()));
        let (tunnel, session) = (scene.tunnel(tap.address(), &flags), scene.fresh_name("session"));
        let connect = |_| scene.echo(tap.address(), &format!("{flags} --session {session}"));
        for client in [&connect as &dyn Fn(usize) -> Value, &|index| echo_through(&tunnel, index)] {
            tap.switch_to(server.address);
            assert_report(&client(0), json!({"cached_certificate": false}));
            assert!(tap.first_flight() > 10_000, "{}", tap.first_flight());
            tap.switch_to(restarted.address);
            assert_report(&client(1), expected.clone());
            assert!(tap.first_flight() < most, "{}", tap.first_flight());
        }
    }
}

#[test]
fn a_renewed_chain_replaces_the_remembered_one() {
    let parties = Parties::new("ML-KEM-768");
    let flags = format!("{} --session session", parties.flags(false).1);
    for chain in [&parties.server, &parties.another_server("ML-KEM-768")] {
        let server = parties.scene.serve_echo(chain, "--tickets 0");
        for how in ["kem", "kem-pdk"] {
            assert_report(&parties.scene.echo(server.address, &flags), json!({"authentication": how}));
        }
    }
}

/// A relay that ends the next `failures` connections with `fail`, once it has their hello.
fn unreliable(server: SocketAddr, failures: Arc<AtomicUsize>, fail: fn(TcpStream)) -> Backend {
    Backend::new(move |mut client| {
        if failures.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            read_record(&mut client);
            return fail(client);
        }
        let server = dial(server);
        thread::scope(|scope| {
            scope.spawn(|| pass_on(&client, &server));
            pass_on(&server, &client);
        });
    })
}

#[test]
fn a_failure_with_a_remembered_key_gets_exactly_one_more_connection() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, client) = (&parties.scene, parties.flags(false).1);
    let server = scene.serve_echo(&parties.server, "--tickets 0");
    let alert = |mut client: TcpStream| client.write_all(&[21, 3, 3, 0, 2, 2, 40]).unwrap();
    for fail in [reset, drop, alert] {
        let failures = Arc::new(AtomicUsize::new(0));
        let relay = unreliable(server.address, failures.clone(), fail);
        let flags = format!("{client} --session {}", scene.fresh_name("session"));
        let tunnel = scene.tunnel(relay.address, &client);
        for (index, count) in [0, 1].into_iter().enumerate() {
            failures.store(count, SeqCst);
            assert_report(&scene.echo_early(relay.address, &flags).0, json!({"authentication": "kem"}));
            failures.store(count, SeqCst);
            assert_report(&echo_through(&tunnel, index), json!({"outcome": "ok", "authentication": "kem"}));
        }
        assert_eq!(relay.connections(), 6);

        // The key is then forgotten, and one that was given is never dropped.
        for (flags, attempts) in [(&flags, 2), (&flags, 1), (&format!("{client} {}", parties.stored()), 1)] {
            failures.store(9, SeqCst);
            assert_fails_saying(&scene.connect(relay.address, flags).0, &["hint"]);
            assert_eq!(9 - failures.load(SeqCst), attempts);
        }
    }
}

#[test]
fn the_oldest_chains_make_room_in_a_session_file() {
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority("--algorithm P-256"), "*.example.com --algorithm P-256");
    let server = scene.serve_echo(&chain, "--tickets 0");
    let is_cached = |host: usize| {
        let flags = format!("{} --session session --name host{host}.example.com", chain.trust());
        scene.echo(server.address, &flags)["cached_certificate"] == true
    };
    assert!(!(0..9).any(is_cached));
    assert!(is_cached(8) && is_cached(1) && !is_cached(0));
}

#[test]
fn the_sample_with_a_chain_still_opens() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/session-chain-1");
    let parties = Parties::new("ML-KEM-768");
    let (scene, server) = (&parties.scene, parties.scene.serve_echo(&parties.server, ""));
    scene.write("session", fs::read(samples.join("session")).unwrap());
    fs::set_permissions(scene.path("session"), fs::Permissions::from_mode(0o600)).unwrap();
    let (client, _) = scene.connect(server.address, &format!("{} --session session", parties.flags(false).1));
    assert!(client.status.success() && client.stderr.is_empty(), "{client:#?}");

    // The chain expires, so it is offered in memory, with the clock set back.
    let file = read_labelled(samples.join("session"), SESSIONS).unwrap().remove(0);
    let chain = KnownChain::from_bytes(&file[5..file.len() - 8]).unwrap();
    let (now, store) = (chain.expires() - Duration::from_secs(3600), Arc::new(MemorySessions::default()));
    store.remember_chain(chain);
    let config = ClientConfig::builder(Trust::load(samples.join("root.pem")).unwrap());
    let config = config.kemtls(Preference::Prefer).sessions(Some(store)).build().unwrap();
    let (mut out, name) = (Vec::new(), "localhost".try_into().unwrap());
    let mut client = Connection::client(&config, name, now, &mut out).unwrap();
    assert!(matches!(client.receive(&mut [], now, &mut out), Ok((_, Event::Request(_)))));
}
