//! The Valkey store, against real servers.

mod access;
mod cluster;
mod outages;
mod revival;
mod versions;

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use kemward_net::tls::ticket::{EarlyDataStore, TicketId};
use kemward_net::valkey::{Builder, ValkeyStore};
use kemward_testkit::{PATIENCE, Valkey, eventually};

const LIFETIME: Duration = Duration::from_secs(600);

/// With a timeout that a loaded machine does not reach.
fn patient(url: &str) -> Builder {
    ValkeyStore::builder(url).timeout(PATIENCE)
}

fn open(server: &Valkey) -> ValkeyStore {
    patient(&server.url()).start().unwrap()
}

/// The runtime has no timer and no sockets, as the store must need neither from its caller.
fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn try_register(store: &ValkeyStore) -> Option<TicketId> {
    wait(store.register(1, LIFETIME)).pop()
}

#[track_caller]
fn register(store: &ValkeyStore) -> TicketId {
    try_register(store).unwrap_or_else(|| panic!("no ticket: {:?}", store.health()))
}

fn claim(store: &ValkeyStore, ticket: TicketId) -> bool {
    wait(store.claim(ticket))
}

#[track_caller]
fn assert_works(issuer: &ValkeyStore, other: &ValkeyStore) {
    let ticket = register(issuer);
    assert!(claim(other, ticket));
    assert!(!claim(other, ticket) && !claim(issuer, ticket));
}

#[track_caller]
fn assert_goes_down(store: &ValkeyStore, cause: &str) {
    let seen = eventually(|| store.health().err().filter(|outage| outage.to_string().contains(cause)));
    assert!(seen.is_some(), "expected {cause:?}, not {:?}", store.health());
}

#[track_caller]
fn assert_comes_back(store: &ValkeyStore) {
    assert!(eventually(|| store.health().ok()).is_some(), "{:?}", store.health());
}

/// The name of the ticket's key on `server`, if it is there.
fn key(server: &Valkey, ticket: TicketId) -> Option<String> {
    Some(server.ask(&format!("KEYS *{}", hex::encode(ticket)))).filter(|name| !name.is_empty())
}

/// Makes `replica` a copy of `primary`.
fn follow(replica: &Valkey, primary: &Valkey) {
    replica.order(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    replica.wait_for("INFO replication", "master_link_status:up");
}

#[test]
fn of_raced_claims_exactly_one_wins() {
    let Some(server) = Valkey::start("") else { return };
    let stores = [(); 3].map(|()| open(&server));
    let tickets = wait(stores[0].register(100, LIFETIME));
    assert_eq!(tickets.len(), 100);
    let start = Barrier::new(6);
    for ticket in tickets {
        let wins = thread::scope(|scope| {
            let race = |store| {
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    claim(store, ticket)
                })
            };
            let racers: Vec<_> = stores.iter().chain(&stores).map(race).collect();
            racers.into_iter().map(|racer| usize::from(racer.join().unwrap())).sum::<usize>()
        });
        assert_eq!(wins, 1);
    }
    assert!(!claim(&stores[0], [7; 24]), "it was never registered");
}

#[test]
fn a_key_holds_the_run_id_no_data_and_an_expiry() {
    let Some(server) = Valkey::start("") else { return };
    let key = key(&server, register(&open(&server))).unwrap();
    let info = server.ask("INFO server");
    assert!(key.contains(info.lines().find_map(|line| line.strip_prefix("run_id:")).unwrap()), "{key}");
    assert_eq!(server.ask(&format!("GET {key}")), "1");
    assert!((300..=601).contains(&server.ask(&format!("TTL {key}")).parse::<i64>().unwrap()));
}

#[test]
fn a_dropped_store_hangs_up() {
    let Some(server) = Valkey::start("") else { return };
    let store = open(&server);
    server.wait_for("INFO clients", "connected_clients:2");
    drop(store);
    server.wait_for("INFO clients", "connected_clients:1");
}
