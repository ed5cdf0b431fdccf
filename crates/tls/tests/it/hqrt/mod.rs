//! HQRT between two engines. `reference_client` checks the key schedule against the specification.

mod reference_client;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_tls::ticket::{MemorySessions, SessionStore};
use kemward_tls::{Alert, Builder, ClientSide, Error, Group, Preference, Require, Shortfall};

use crate::resumption::{shared_keys, shared_sessions};
use crate::support::reference::{HANDSHAKE, find_extension, record, records, with_extension};
use crate::support::{Built, ML_DSA, NAME, P256, Pair, Pki, shortfall};

const HQRT: u16 = 0xff51;
const MISSING: Option<Error> = Some(Error::MissingExtension("hqrt"));

/// The hello at the start of a flight.
pub fn first_message(flight: &[u8]) -> Vec<u8> {
    records(flight)[0][5..].to_vec()
}

fn client(preference: Preference) -> Builder<ClientSide> {
    P256.client().hqrt(preference)
}

#[test]
fn it_makes_x25519_quantum_safe_with_any_certificate_and_either_kem() {
    let rsa = Pki::new(KeyAlgorithm::RSA_2048, KeyAlgorithm::P256);
    for (pki, kem) in [(&*P256, Group::MLKEM768), (&rsa, Group::MLKEM1024), (&ML_DSA, Group::MLKEM1024)] {
        let client = pki.client().groups([Group::X25519]).hqrt(Preference::Require).hqrt_kems([kem]).built();
        let server = pki.server().require(Require::KeyExchange).early_data(100).built();
        let report = Pair::connect(&client, &server).report();
        assert!(report.hqrt && !report.retry && report.group == Group::X25519);
        assert!(report.quantum_safe.confidentiality && report.quantum_safe.forward_secrecy);
        for _generation in 0..3 {
            let report = Pair::connect_early(&client, &server, b"request").report();
            assert!(
                report.hqrt && report.quantum_safe.confidentiality && !report.quantum_safe.forward_secrecy
            );
            assert_eq!(report.quantum_safe.early_data, Some(true));
        }
    }
}

#[test]
fn a_resumption_is_small_and_carries_no_ml_kem() {
    let (client, server) = (client(Preference::Prefer).built(), P256.server().early_data(100).built());
    assert_eq!(Pair::connect(&client, &server).report().group, Group::X25519_MLKEM768);
    let pair = Pair::connect_early(&client, &server, b"request");
    assert!(pair.resumed() && pair.report().group == Group::X25519 && !pair.report().retry);
    // An ML-KEM key takes at least 800 bytes, and a ciphertext 768.
    assert!(pair.flights[..4].iter().all(|flight| flight.len() < 700));
    assert_eq!(find_extension(&first_message(&pair.flights[0]), HQRT).unwrap(), [4, 2, 1, 2, 2, 0, 0]);
    assert_eq!(find_extension(&first_message(&pair.flights[1]), HQRT), None);
}

#[test]
fn resuming_with_a_kem_gives_forward_secrecy() {
    let (client, server) = (client(Preference::Require).resume_with_kem(true).built(), P256.server().built());
    Pair::connect(&client, &server);
    let pair = Pair::connect(&client, &server);
    assert!(pair.resumed() && pair.report().hqrt && pair.report().quantum_safe.forward_secrecy);
}

#[test]
fn the_private_extension_is_sent_only_on_request() {
    let pair = Pair::connect(P256.client(), P256.server());
    assert!(!pair.report().hqrt && find_extension(&first_message(&pair.flights[0]), HQRT).is_none());
}

#[test]
fn a_retry_asks_for_the_share_after_a_rejected_ticket_a_small_hello_or_the_wrong_kem() {
    let stale = client(Preference::Require).built();
    Pair::connect(&stale, P256.server().early_data(100));
    let pairs = [
        Pair::connect_early(&stale, P256.server(), b"request"),
        Pair::connect(client(Preference::Require).small_hello(true), P256.server()),
        Pair::connect(client(Preference::Require), P256.server().hqrt_kems([Group::MLKEM1024])),
    ];
    for pair in pairs {
        assert!(!pair.resumed() && pair.report().retry && pair.report().hqrt);
        assert!(pair.report().quantum_safe.forward_secrecy);
    }
}

#[test]
fn prefer_falls_back_and_require_aborts() {
    let without = || P256.server().hqrt(Preference::Off);
    let report = Pair::connect(client(Preference::Prefer), without()).report();
    assert!(!report.hqrt && report.quantum_safe.confidentiality);

    let pair = Pair::attempt(client(Preference::Prefer).groups([Group::X25519]), without());
    assert_eq!(shortfall(&pair.client), Shortfall::KeyExchange);

    let pair = Pair::attempt(client(Preference::Require), without());
    assert_eq!(
        (pair.client.error, pair.server.error),
        (MISSING, Some(Error::PeerAlert(Alert::MISSING_EXTENSION)))
    );
    assert_eq!(Pair::attempt(P256.client(), P256.server().hqrt(Preference::Require)).server.error, MISSING);
}

#[test]
fn require_takes_no_standard_ticket() {
    let (sessions, keys) = (shared_sessions(), shared_keys());
    let server = || P256.server().ticket_keys(keys.clone());
    Pair::connect(P256.client().sessions(sessions.clone()), server());
    let pair = Pair::connect(
        client(Preference::Prefer).sessions(sessions.clone()),
        server().tickets(1).hqrt(Preference::Require),
    );
    assert!(!pair.resumed() && pair.report().hqrt);

    let sessions = shared_sessions();
    Pair::connect(P256.client().sessions(sessions.clone()), server());
    let pair = Pair::connect(client(Preference::Require).sessions(sessions), server());
    assert!(!pair.resumed() && pair.report().hqrt);
}

#[test]
fn a_server_without_it_cannot_turn_its_ticket_into_a_classical_handshake() {
    let client = client(Preference::Prefer).require(Require::None).built();
    Pair::connect(&client, P256.server());
    let stock = P256.server().hqrt(Preference::Off).groups([Group::X25519]);
    assert_eq!(Pair::attempt(&client, stock).client.error, Some(Error::TicketDowngrade));

    let again = Pair::connect(&client, P256.server().hqrt(Preference::Off));
    assert!(!again.report().retry && again.report().group == Group::X25519_MLKEM768, "both tickets are gone");
}

#[test]
fn the_decapsulation_key_is_kept_until_the_tickets_a_timeout_or_close() {
    let now = SystemTime::now();
    let before_tickets = |count| {
        let sessions = Arc::new(MemorySessions::default());
        let client = client(Preference::Require).sessions(Some(sessions.clone()));
        let mut pair = Pair::start(client, P256.server().tickets(count), None, now);
        pair.server.feed(&pair.client.take());
        pair.client.feed(&pair.server.take());
        (pair, move || std::iter::from_fn(|| sessions.take(NAME, &|_| true)).count())
    };
    assert_eq!(before_tickets(0).0.client.tls.deadline(), None);

    let (pair, kept) = before_tickets(8);
    assert_eq!(pair.client.tls.deadline(), Some(now + Duration::from_secs(10)));
    assert_eq!((pair.settled().client.tls.deadline(), kept()), (None, 8));

    let (mut pair, kept) = before_tickets(2);
    pair.client.now += Duration::from_secs(10);
    pair.client.feed(&[]);
    assert_eq!(pair.client.tls.deadline(), None);
    pair.settled().agreed();
    assert_eq!(kept(), 0);

    let (mut pair, _) = before_tickets(2);
    pair.server.tls.close(&mut pair.server.out);
    let pair = pair.settled();
    assert!(pair.client.closed && pair.client.tls.deadline().is_none());
}

#[test]
fn stripping_or_changing_the_extension_in_any_hello_never_connects() {
    let mut attacks = 0;
    for (has_ticket, is_stale) in [(false, false), (true, false), (true, true)] {
        for (turn, change) in (0..4).flat_map(|turn| (0..5).map(move |change| (turn, change))) {
            let client = client(Preference::Prefer).require(Require::None).groups([Group::X25519]).built();
            let server = P256.server().early_data(100).built();
            if has_ticket {
                Pair::connect(&client, &if is_stale { P256.server().built() } else { server.clone() });
            }
            let mut pair = Pair::start(&client, &server, Some(b"request"), SystemTime::now());
            for earlier in 0..turn {
                let [from, to] = sides(&mut pair, earlier);
                to.feed(&from.take());
            }
            let [from, _] = sides(&mut pair, turn);
            let sent = records(&from.out);
            let Some(hello) = sent.first().filter(|first| first[0] == HANDSHAKE) else { continue };
            let body = match (find_extension(&hello[5..], HQRT), change) {
                (Some(_), 0) => None,
                (Some(mut body), _) => {
                    let at = [1, 2, body.len() / 2, body.len() - 1][change - 1].min(body.len() - 1);
                    body[at] ^= 3;
                    Some(body)
                }
                (None, _) => Some([&[2, 1, 2, 4, 64][..], &[0; 1088]].concat()),
            };
            let changed = record(HANDSHAKE, &with_extension(&hello[5..], HQRT, body.as_deref()));
            from.out = [changed, sent[1..].concat()].concat();
            pair.settle();
            assert!(!pair.client.was_established && !pair.server.was_established, "{turn} {change}");
            assert!(turn > 0 || pair.server.early_data.is_empty());
            attacks += 1;
        }
    }
    assert_eq!(attacks, 8 * 5);
}

/// The sender and the receiver of a flight.
fn sides(pair: &mut Pair, turn: usize) -> [&mut crate::support::Side; 2] {
    if turn.is_multiple_of(2) {
        [&mut pair.client, &mut pair.server]
    } else {
        [&mut pair.server, &mut pair.client]
    }
}
