//! 0-RTT data: accepted at most once, and judged by its ticket.

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_tls::ticket::{EarlyDataStore, StoreFuture, TicketId};
use kemward_tls::{
    Builder, CipherSuite, ClientConfig, EarlyData, Error, Group, Require, ServerConfig, ServerSide,
};

use crate::resumption::{shared_keys, shared_sessions};
use crate::support::{Built, P256, Pair, Side};

const REQUEST: &[u8] = b"GET /";

fn server() -> Builder<ServerSide> {
    P256.server().early_data(100)
}

fn primed(client: impl Built<ClientConfig>, server: &ServerConfig) -> ClientConfig {
    let client = client.built();
    Pair::connect(&client, server);
    client
}

#[track_caller]
fn assert_rejected(pair: &Pair) {
    assert_eq!(
        (pair.report().early_data, pair.report().quantum_safe.early_data),
        (EarlyData::Rejected, None)
    );
    assert_eq!((&pair.server.early_data[..], pair.client.tls.early_data_accepted()), (&[][..], Ok(0)));
}

/// Grants every claim, so that a test sees the other checks alone; or registers nothing, as one that is down.
struct Careless {
    is_up: bool,
}

impl EarlyDataStore for Careless {
    fn register(&self, count: usize, _: Duration) -> StoreFuture<'_, Vec<TicketId>> {
        Box::pin(ready(vec![[0; 24]; if self.is_up { count } else { 0 }]))
    }

    fn claim(&self, _: TicketId) -> StoreFuture<'_, bool> {
        Box::pin(ready(self.is_up))
    }
}

#[test]
fn the_server_can_reply_before_the_client_s_finished() {
    let server = server().built();
    let mut pair = Pair::start(&primed(P256.client(), &server), &server, Some(REQUEST), SystemTime::now());
    pair.server.feed(&pair.client.take());
    assert!(pair.server.early_data == REQUEST && pair.server.data.is_empty() && !pair.server.was_established);
    assert_eq!(pair.server.report().quantum_safe.early_data, Some(true));
    assert!(matches!(pair.server.tls.export(b"label", b"", &mut [0; 8]), Err(Error::Misuse(_))));
    pair.server.send(b"200");
    pair.client.feed(&pair.server.take());
    assert_eq!(std::mem::take(&mut pair.client.data), b"200");
    assert_eq!(pair.client.tls.early_data_accepted(), Ok(REQUEST.len()));
    assert_eq!(pair.settled().agreed().report().early_data, EarlyData::Accepted);
}

#[test]
fn it_is_off_until_the_server_turns_it_on() {
    let server = P256.server().built();
    let pair = Pair::connect_early(&primed(P256.client(), &server), &server, REQUEST);
    assert!(pair.resumed() && pair.report().early_data == EarlyData::None);
    assert_eq!(pair.client.tls.early_data_accepted(), Ok(0));
}

#[test]
fn only_as_much_as_the_ticket_allows_goes_early() {
    let server = server().built();
    let pair = Pair::connect_early(&primed(P256.client(), &server), &server, &[1; 150]);
    assert_eq!((pair.server.early_data.len(), pair.client.tls.early_data_accepted()), (100, Ok(100)));
}

#[test]
fn a_replay_is_accepted_by_no_second_connection_server_or_restart() {
    let keys = shared_keys();
    let [issuer, sibling] = [(); 2].map(|()| server().ticket_keys(keys.clone()).built());
    // The sibling's own tickets have the same serial numbers.
    primed(P256.client(), &sibling);
    let mut pair = Pair::start(&primed(P256.client(), &issuer), &issuer, Some(REQUEST), SystemTime::now());
    let accepts = |config: &ServerConfig| {
        let mut side = Side::server(config, SystemTime::now());
        side.feed(&pair.client.out);
        assert_eq!((&side.error, side.tls.may_send()), (&None, side.early_data == REQUEST));
        side.early_data == REQUEST
    };
    assert_eq!([&sibling, &issuer, &issuer, &sibling].map(accepts), [false, true, false, false]);

    pair = pair.settled().agreed();
    assert!(pair.resumed());
    assert_rejected(&pair);
}

#[test]
fn a_forged_binder_does_not_spend_the_ticket() {
    let server = server().built();
    let pair = Pair::start(&primed(P256.client(), &server), &server, Some(REQUEST), SystemTime::now());
    let (mut forged, mut side) = (pair.client.out.clone(), Side::server(&server, SystemTime::now()));
    forged[20] ^= 1;
    side.feed(&forged);
    assert_eq!(side.error, Some(Error::BadBinder));
    assert_eq!(pair.settled().server.early_data, REQUEST);
}

#[test]
fn it_needs_the_terms_of_its_ticket() {
    let keys = shared_keys();
    let server = || {
        let suites = [CipherSuite::AES_128_GCM, CipherSuite::CHACHA20_POLY1305];
        server()
            .cipher_suites(suites)
            .ticket_keys(keys.clone())
            .early_data_store(Arc::new(Careless { is_up: true }))
    };
    let attempt = |later: Builder<ServerSide>, delay| {
        let mut pair =
            Pair::start(&primed(P256.client(), &server().built()), later, Some(REQUEST), SystemTime::now());
        pair.server.now += Duration::from_secs(delay);
        pair.settled().agreed()
    };
    assert_eq!(attempt(server(), 15).server.early_data, REQUEST);
    assert_rejected(&attempt(server(), 45));
    assert_rejected(&attempt(server().cipher_suites([CipherSuite::CHACHA20_POLY1305]), 0));
    assert_rejected(&attempt(server().groups([Group::MLKEM768]), 0));
    assert_rejected(&attempt(server().early_data(99), 0));
    assert_rejected(&attempt(server().early_data(0), 0));
    assert_rejected(&attempt(server().ticket_keys(shared_keys()), 0));
    assert_rejected(&attempt(server().ticket_keys(shared_keys()).groups([Group::MLKEM768]), 0));
    assert_rejected(&attempt(server().early_data_store(Arc::new(Careless { is_up: false })), 0));
}

#[test]
fn rejected_data_is_not_for_another_protocol() {
    let keys = shared_keys();
    let server = |protocol| {
        server()
            .alpn([protocol])
            .ticket_keys(keys.clone())
            .early_data_store(Arc::new(Careless { is_up: true }))
    };
    let client = primed(P256.client().alpn(["h2", "http/1.1"]), &server("h2").built());
    let pair = Pair::connect_early(&client, server("http/1.1"), REQUEST);
    assert!(pair.resumed() && pair.server.early_data.is_empty());
    assert_eq!(pair.client.tls.early_data_accepted(), Err(Error::EarlyDataProtocolChanged));
}

#[test]
fn as_much_as_the_ticket_promised_is_skipped_by_a_server_that_takes_none() {
    let keys = shared_keys();
    for groups in [Group::X25519_MLKEM768, Group::MLKEM768] {
        let client =
            primed(P256.client(), &P256.server().early_data(65_536).ticket_keys(keys.clone()).built());
        assert_rejected(&Pair::connect_early(
            &client,
            P256.server().ticket_keys(keys.clone()).groups([groups]),
            &[1; 65_536],
        ));
    }
}

#[test]
fn a_store_that_is_down_gives_tickets_without_early_data() {
    let server = server().early_data_store(Arc::new(Careless { is_up: false })).built();
    let pair = Pair::connect_early(&primed(P256.client(), &server), &server, REQUEST);
    assert!(pair.resumed() && pair.report().early_data == EarlyData::None);
}

#[test]
fn data_under_a_classical_ticket_is_classical_whatever_the_group() {
    let keys = shared_keys();
    let server = || server().ticket_keys(keys.clone()).early_data_store(Arc::new(Careless { is_up: true }));
    let attempt = |client: Require, later: Require| {
        let sessions = shared_sessions();
        Pair::connect(P256.classical_client().sessions(sessions.clone()), server());
        Pair::connect_early(
            P256.client().require(client).sessions(sessions),
            server().require(later),
            REQUEST,
        )
    };
    let report = attempt(Require::None, Require::None).report();
    assert_eq!((report.group, report.early_data), (Group::X25519_MLKEM768, EarlyData::Accepted));
    assert_eq!((report.quantum_safe.confidentiality, report.quantum_safe.early_data), (true, Some(false)));

    let pair = attempt(Require::None, Require::KeyExchange);
    assert!(pair.server.early_data.is_empty() && pair.server.report().early_data == EarlyData::Rejected);
    assert_eq!(pair.report().quantum_safe.early_data, Some(false), "it was on the wire all the same");

    assert_eq!(attempt(Require::KeyExchange, Require::None).report().early_data, EarlyData::None);
}

#[test]
fn a_server_that_prefers_another_group_still_gets_early_data() {
    let server = server().groups([Group::MLKEM1024]).built();
    let pair = Pair::connect_early(&primed(P256.client(), &server), &server, REQUEST);
    assert_eq!(pair.server.early_data, REQUEST);
}
