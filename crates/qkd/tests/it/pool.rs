//! Two pools at the ends of the simulator.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::{Mutex, mpsc};
use std::task::{Context, Waker};
use std::thread;

use kemward_qkd::Purpose::{Pad, Reserve, Traffic};
use kemward_qkd::{Config, Pool};
use kemward_testkit::{PATIENCE, eventually};

use crate::support::{Link, PATIENT, agree, block_on, refused};

#[test]
fn both_ends_get_the_same_keys_of_each_size() {
    let link = Link::new();
    let [client, server] = link.ends("");
    assert_eq!((client.peer.own_sae(), client.peer.sae()), (server.peer.sae(), server.peer.own_sae()));
    assert_eq!(agree(&client, &server, Traffic).bytes.expose().len(), 32);
    assert_eq!(agree(&server, &client, Pad).bytes.expose().len(), 1024);
    assert!(!client.peer.wants_reserve());
    refused(client.draw(Reserve), "the reserve is off");

    let [large_client, large_server] = link.ends("key_bits = 4194304");
    let largest = agree(&large_client, &large_server, Traffic);
    assert_eq!((largest.ids.len(), largest.bytes.expose().len()), (16_384, 512 << 10));
    refused(large_server.fetch(Traffic, &client.draw(Traffic).unwrap().ids), "this side needs 4194304");
    refused(server.fetch(Pad, &client.draw(Traffic).unwrap().ids), "this side needs 2048");
}

#[test]
fn only_a_listed_name_is_a_peer() {
    let second = "[[peer]]\nnames = ['B.Example.', '0:0::1', 'spiffe://x/Y']\nsae_id = 'b'";
    let client = Link::new().end("client", "", second);
    let sae = |name: &str| client.pool.peer(&[name.into()]).map(|peer| peer.sae().to_owned());
    for name in ["b.example", "::1", "spiffe://x/Y"] {
        assert_eq!(sae(name).as_deref(), Some("b"));
    }
    for name in ["server", "*.example", "spiffe://x/y", ""] {
        assert_eq!(sae(name), None);
    }
}

#[test]
fn many_callers_get_distinct_keys_while_others_give_up() {
    let link = Link::new();
    let [client, server] = link.ends("");
    let work = || {
        let _ = pin!(client.peer.draw(Traffic)).poll(&mut Context::from_waker(Waker::noop()));
        agree(&client, &server, Traffic).bytes.expose().to_vec()
    };
    let keys =
        thread::scope(|scope| [(); 40].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap()));
    assert_eq!(HashSet::from(keys).len(), 40);
}

#[test]
fn a_pool_warns_once_runs_empty_and_comes_back() {
    let link = Link::with(|options| (options.keys, options.rate) = (3, 0));
    let [client, server] = link.ends("");
    (0..3).for_each(|_| drop(agree(&client, &server, Traffic)));
    for _ in 0..3 {
        assert!(!refused(client.draw(Traffic), "too few keys").is_missing());
    }
    client.assert_warned_once("runs low");
    link.inject("rate = 1_000_000");
    eventually(|| client.draw(Traffic).ok()).unwrap();
    client.assert_warned_once("is back");
    client.assert_warned_once("too few keys");
}

#[test]
fn a_peer_cannot_spend_keys_faster_than_its_limit() {
    let link = Link::with(|options| (options.keys, options.rate) = (5000, 0));
    let client = link.end("client", "", "keys_per_second = 1");
    let drawn = (0..1000).take_while(|_| client.draw(Traffic).is_ok()).count() as u64;
    assert!((1..1000).contains(&drawn));
    assert_eq!(client.pool.status()[0].fields["stored_key_count"], 5000 - drawn);
    client.assert_warned_once("keys_per_second = 1");

    // An offer of 128 keys' worth counts as that many.
    let (greedy, server) =
        (link.end("client", "key_bits = 32768", ""), link.end("server", "", "keys_per_second = 1"));
    agree(&greedy, &server, Traffic);
    thread::sleep(std::time::Duration::from_millis(1100));
    assert!(!refused(server.fetch(Traffic, &[[1; 16]]), "keys_per_second").is_missing());
}

#[test]
fn faults_come_and_go_while_the_simulator_runs() {
    let link = Link::new();
    let [client, server] = link.ends("");
    let matches = || {
        let drawn = client.draw(Traffic).unwrap();
        server.fetch(Traffic, &drawn.ids).map(|fetched| fetched.bytes == drawn.bytes)
    };
    link.inject("mismatch = 2");
    assert_eq!([(); 3].map(|()| matches().unwrap()), [false, false, true]);
    link.inject("outage = true\nonly = 'server'");
    assert!(!refused(matches(), "simulated outage").is_missing());
    link.inject("outage = maybe");
    refused(matches(), "simulated outage");
    link.inject("");
    assert!(matches().unwrap());
    assert!(refused(server.fetch(Traffic, &[[9; 16]]), "not found").is_missing());

    drop(link.simulator);
    assert!(!refused(client.draw(Traffic), "cannot be reached").is_missing());
}

#[test]
fn a_warning_callback_that_blocks_holds_up_no_key() {
    let link = Link::new();
    let ((enter, entered), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let block = move |_: &str| {
        let _ = enter.send(());
        let _ = released.lock().unwrap().recv();
    };
    let pool = Pool::open(&Config::load(link.config("client", PATIENT, "")).unwrap(), block).unwrap();
    let draw = || {
        let (peer, (sender, outcome)) = (pool.peer(&["localhost".into()]).unwrap(), mpsc::channel());
        thread::spawn(move || sender.send(block_on(peer.draw(Traffic)).is_ok()));
        outcome.recv_timeout(PATIENCE)
    };
    link.inject("outage = true");
    assert_eq!(draw(), Ok(false));
    entered.recv_timeout(PATIENCE).unwrap();
    link.inject("");
    assert_eq!(draw(), Ok(true));
}
