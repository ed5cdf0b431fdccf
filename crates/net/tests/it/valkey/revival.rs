//! Ways in which a deleted key comes back. Each test checks that it did, and that it is worthless.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;

use super::*;

#[test]
fn a_flush_forgets_tickets_and_revives_none() {
    let Some(server) = Valkey::start("") else { return };
    let store = open(&server);
    let (spent, unspent) = (register(&store), register(&store));
    assert!(claim(&store, spent));
    server.order("FLUSHALL");
    assert!(!claim(&store, spent) && !claim(&store, unspent));
    assert_works(&store, &store);
}

#[test]
fn a_restart_from_a_snapshot_revives_no_ticket() {
    let Some(mut server) = Valkey::start("") else { return };
    let (store, other) = (open(&server), open(&server));
    let ticket = register(&store);
    server.order("SAVE");
    assert!(claim(&store, ticket));
    server.restart();
    assert!(key(&server, ticket).is_some());
    assert!(!claim(&store, ticket) && !claim(&open(&server), ticket));
    assert_works(&store, &other);
}

/// Claims a ticket on `primary` that `replica` keeps, and leaves `replica` promoted.
fn claim_behind_the_back_of(replica: &Valkey, primary: &Valkey) -> (ValkeyStore, TicketId) {
    follow(replica, primary);
    let store = open(primary);
    let ticket = register(&store);
    eventually(|| key(replica, ticket)).unwrap();
    replica.order("REPLICAOF NO ONE");
    assert!(claim(&store, ticket));
    (store, ticket)
}

#[test]
fn a_failover_to_a_lagging_replica_revives_no_ticket() {
    let (Some(primary), Some(replica)) = (Valkey::start(""), Valkey::start("")) else { return };
    let (_, ticket) = claim_behind_the_back_of(&replica, &primary);
    let store = open(&replica);
    assert!(key(&replica, ticket).is_some());
    assert!(!claim(&store, ticket));
    assert_works(&store, &store);
}

#[test]
fn a_fail_back_revives_no_ticket_though_the_run_id_stays() {
    let (Some(primary), Some(replica)) = (Valkey::start(""), Valkey::start("")) else { return };
    let (store, ticket) = claim_behind_the_back_of(&replica, &primary);
    follow(&primary, &replica);
    primary.order("REPLICAOF NO ONE");
    assert!(key(&primary, ticket).is_some());
    assert!(!claim(&store, ticket) && !claim(&open(&primary), ticket));
    assert_works(&store, &store);
}

#[test]
fn a_new_replication_id_is_noticed_by_the_very_next_claim() {
    let Some(server) = Valkey::start("--enable-debug-command local") else { return };
    let (store, other) = (open(&server), open(&server));
    for _ in 0..5 {
        let ticket = register(&store);
        server.order("DEBUG CHANGE-REPL-ID");
        assert!(!claim(&store, ticket));
        assert_works(&store, &other);
    }
}

#[test]
fn a_writable_replica_takes_no_tickets() {
    let (Some(primary), Some(replica)) = (Valkey::start(""), Valkey::start("--replica-read-only no")) else {
        return;
    };
    follow(&replica, &primary);
    let store = open(&replica);
    assert_eq!(try_register(&store), None);
    assert_goes_down(&store, "replica");
}

#[test]
fn a_registration_that_arrives_late_revives_no_ticket() {
    let Some(server) = Valkey::start("") else { return };
    let (relay, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let store = patient(&format!("valkey://{}", relay.local_addr().unwrap()));
    let (hold, held) = mpsc::channel();
    // The relay cuts the first connection at the registration, and keeps that back.
    thread::spawn(move || {
        for (index, mut near) in relay.incoming().flatten().take(2).enumerate() {
            let mut far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut from, mut to, hold) =
                (far.try_clone().unwrap(), near.try_clone().unwrap(), hold.clone());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = near.read(&mut buffer) {
                    let request = &buffer[..length];
                    if index == 0 && String::from_utf8_lossy(request).contains("\r\n601\r\n") {
                        hold.send(request.to_vec()).unwrap();
                        return near.shutdown(Shutdown::Both).unwrap();
                    }
                    let _ = far.write_all(request);
                }
            });
        }
    });
    let store = store.start().unwrap();
    let ticket = register(&store);
    assert!(claim(&store, ticket));
    let mut late = TcpStream::connect(("127.0.0.1", port)).unwrap();
    late.write_all(&held.recv_timeout(PATIENCE).unwrap()).unwrap();
    late.write_all(b"SET arrived yes\r\n").unwrap();
    server.wait_for("GET arrived", "yes");
    assert!(!claim(&store, ticket));
}
