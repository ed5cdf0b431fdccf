//! A store that is down, slow, full or read-only says "no", and recovers by itself.

use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use super::*;

#[test]
fn each_change_of_health_is_told_once_and_the_first_ticket_after_it_works() {
    let Some(mut server) = Valkey::start("") else { return };
    server.kill();
    let (tell, told) = mpsc::channel();
    let observed = patient(&server.url()).on_change(move |_, health| _ = tell.send(health.is_ok()));
    let (store, other) = (observed.start().unwrap(), open(&server));
    assert!(store.health().is_err());
    for _ in 0..3 {
        assert!(try_register(&store).is_none() && !claim(&other, [0; 24]));
        server.restart();
        assert_works(&store, &other);
        assert_eq!(told.recv_timeout(PATIENCE), Ok(true));
        server.kill();
        assert_eq!(told.recv_timeout(PATIENCE), Ok(false));
    }
}

#[test]
fn a_frozen_store_is_waited_for_once() {
    let Some(server) = Valkey::start("") else { return };
    let timeout = Duration::from_millis(500);
    let store = ValkeyStore::builder(&server.url()).timeout(timeout).start().unwrap();
    let ticket = eventually(|| try_register(&store)).unwrap();
    server.freeze();
    assert!(!claim(&store, ticket));
    // Without the breaker, these calls would outlast the test's patience.
    let started = Instant::now();
    for _ in 0..2 * PATIENCE.div_duration_f32(timeout) as u32 {
        assert!(try_register(&store).is_none() && started.elapsed() < PATIENCE);
    }
    assert_goes_down(&store, "no answer");
    server.thaw();
    assert_comes_back(&store);
    assert!(eventually(|| claim(&store, try_register(&store)?).then_some(())).is_some());
}

#[test]
fn calls_beyond_the_limit_are_refused_at_once() {
    let Some(server) = Valkey::start("") else { return };
    let store = open(&server);
    server.freeze();
    let mut calls: Vec<_> = (0..4097).map(|_| store.claim([0; 24])).collect();
    let mut context = Context::from_waker(Waker::noop());
    let polled: Vec<_> = calls.iter_mut().map(|call| call.as_mut().poll(&mut context)).collect();
    assert!(polled[..4096].iter().all(Poll::is_pending));
    assert_eq!(polled[4096], Poll::Ready(false));
    server.thaw();
    assert!(eventually(|| try_register(&store)).is_some());
}

#[test]
fn a_full_store_takes_no_tickets() {
    let Some(server) = Valkey::start("") else { return };
    let store = open(&server);
    server.order("CONFIG SET maxmemory 1");
    assert_eq!(try_register(&store), None);
    assert_goes_down(&store, "OOM");
    server.order("CONFIG SET maxmemory 0");
    assert_works(&store, &store);
    assert_comes_back(&store);
}

#[test]
fn a_read_only_replica_grants_no_claim() {
    let (Some(primary), Some(replica)) = (Valkey::start(""), Valkey::start("")) else { return };
    follow(&replica, &primary);
    let (ticket, store) = (register(&open(&primary)), open(&replica));
    eventually(|| key(&replica, ticket)).unwrap();
    assert!(!claim(&store, ticket) && try_register(&store).is_none());
    assert_goes_down(&store, "replica");
    replica.order("REPLICAOF NO ONE");
    assert_works(&store, &store);
}

#[test]
fn an_observer_that_blocks_holds_up_no_call() {
    let Some(mut server) = Valkey::start("") else { return };
    let (tell, told) = mpsc::channel();
    let (_release, released) = mpsc::channel::<()>();
    let block = move |_: &str, _: &_| _ = (tell.send(()), released.recv());
    let store = patient(&server.url()).on_change(block).start().unwrap();
    server.kill();
    told.recv_timeout(PATIENCE).unwrap();
    server.restart();
    let (done, finished) = mpsc::channel();
    thread::spawn(move || done.send(try_register(&store)));
    assert!(finished.recv_timeout(PATIENCE).unwrap().is_some());
}
