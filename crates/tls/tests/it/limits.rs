//! Each limit of docs/reference/limits.md: input at it passes, and input past it is refused.

use std::sync::Arc;
use std::time::SystemTime;

use kemward_tls::ticket::{MemorySessions, SessionStore};
use kemward_tls::{Alert, Error, Preference};

use crate::support::modes::{History, Mode, mode};
use crate::support::reference::{
    DATA, HANDSHAKE, RecordKey, expand, extension, message, record, take, vector, with_extension,
};
use crate::support::wiretap::{EARLY_DATA, Item, Wiretap};
use crate::support::{NAME, P256, Side};

const ALERT: u8 = 21;

#[track_caller]
fn assert_error(side: &Side, text: &str) {
    let error = side.error.as_ref().expect("it was not refused").to_string();
    assert!(error.contains(text), "{error}");
}

/// An established client, and its server's secret.
fn established_client() -> (Side, Vec<u8>) {
    let tap = Wiretap::at(mode("full"), 3);
    let secret = tap.secret("SERVER_TRAFFIC_SECRET_0");
    (tap.pair.client, secret)
}

#[test]
fn an_oversized_record_or_message_is_refused_from_its_header() {
    let server = |input: &[u8]| {
        let mut server = Side::server(P256.server(), SystemTime::now());
        server.feed(input);
        server
    };
    assert_eq!(server(&[HANDSHAKE, 3, 1, 0x40, 0]).error, None);
    let refused = server(&[HANDSHAKE, 3, 1, 0x40, 1]);
    assert_error(&refused, "record has 16385 bytes, over the limit of 16384");
    assert_eq!(refused.error.unwrap().alert(), Some(Alert::RECORD_OVERFLOW));

    assert_eq!(server(&record(HANDSHAKE, &[1, 1, 0, 0])).error, None);
    assert_error(
        &server(&record(HANDSHAKE, &[1, 1, 0, 1])),
        "ClientHello has 65537 bytes, over the limit of 65536",
    );
    assert_error(&server(&record(HANDSHAKE, &[11, 1, 0, 0])), "unexpected Certificate");

    for (header, error) in [([11, 4, 0, 0], None), ([11, 4, 0, 1], Some(Alert::ILLEGAL_PARAMETER))] {
        let mut tap = Wiretap::at(mode("full"), 1);
        let mut flight = tap.intercept();
        flight.truncate(3);
        flight[2].bytes = header.into();
        tap.deliver(&flight);
        assert_eq!(tap.pair.client.error.and_then(|error| error.alert()), error);
    }
}

#[test]
fn a_protected_record_holds_16_kib_at_most() {
    let (mut client, secret) = established_client();
    let mut key = RecordKey::new(&secret);
    client.feed(&key.seal(DATA, &[1; 16_384]));
    // The last byte that is not zero is the type.
    client.feed(&key.seal(0, &[&[2, DATA][..], &[0; 16_382]].concat()));
    assert_eq!((client.data.len(), &client.error), (16_385, &None));
    client.feed(&key.seal(DATA, &[1; 16_385]));
    assert_error(&client, "over the limit");

    let (mut client, _) = established_client();
    client.feed(&[DATA, 3, 3, 0x41, 1]);
    assert_error(&client, "over the limit of 16640");
}

#[test]
fn a_chain_holds_16_certificates_at_most() {
    for (count, error) in [(16, "signature is not valid"), (17, "more than 16 certificates")] {
        let mut tap = Wiretap::at(mode("full"), 1);
        let mut flight = tap.intercept();
        let entries = P256
            .server
            .chain()
            .iter()
            .cycle()
            .take(count)
            .flat_map(|der| [vector(3, der), vec![0, 0]].concat());
        flight[2].bytes = message(11, &[vec![0], vector(3, &entries.collect::<Vec<_>>())].concat());
        tap.deliver(&flight);
        assert_error(&tap.pair.client, error);
    }
}

#[test]
fn records_that_bring_no_progress_are_counted_until_data_comes() {
    let ticket = message(4, &[&[0; 9][..], &vector(2, b"ticket"), &[0, 0]].concat());
    let cases = [
        (DATA, vec![], 32),
        (ALERT, vec![1, 90], 4),
        (HANDSHAKE, ticket, 32),
        (HANDSHAKE, message(24, &[1]), 32),
    ];
    for (content_type, content, limit) in cases {
        let (mut client, mut secret) = established_client();
        let mut key = RecordKey::new(&secret);
        let mut send = |content_type, content: &[u8], times| {
            for _ in 0..times {
                client.feed(&key.seal(content_type, content));
                if content.first() == Some(&24) {
                    secret = expand(&secret, "traffic upd", b"", 32);
                    key = RecordKey::new(&secret);
                }
            }
            client.error.clone()
        };
        assert_eq!(send(content_type, &content, limit), None);
        assert_eq!(send(DATA, b"data", 1), None);
        assert_eq!(send(content_type, &content, limit), None);
        assert!(matches!(send(content_type, &content, 1), Some(Error::TooMany { .. })));
    }
}

#[test]
fn key_updates_are_no_offence_while_this_side_sends() {
    let mut pair = crate::support::Pair::connect(P256.client(), P256.server());
    for _ in 0..40 {
        pair.client.tls.update_keys(&mut pair.client.out).unwrap();
        pair.server.send(b".");
        pair.settle();
    }
    assert_eq!((pair.server.error, pair.client.data.len()), (None, 40));
}

#[test]
fn change_cipher_spec_is_counted_and_belongs_to_the_handshake() {
    let dummy = record(20, &[1]);
    let mut server = Wiretap::at(mode("full"), 1).pair.server;
    server.feed(&dummy.repeat(32));
    assert_eq!(server.error, None);
    server.feed(&dummy);
    assert_error(&server, "more than 32");

    for mut side in [Side::server(P256.server(), SystemTime::now()), established_client().0] {
        side.feed(&dummy);
        assert_error(&side, "unexpected ChangeCipherSpec");
    }
}

#[test]
fn early_data_is_bounded_whether_it_is_accepted_or_skipped() {
    for (name, limit) in
        [("early data", 100), ("rejected early data", 16_384), ("HQRT with a rejected ticket", 16_384)]
    {
        for excess in [0, 1] {
            let mut tap = Wiretap::start(mode(name));
            let mut flight = tap.intercept();
            flight.push(Item { bytes: vec![1; limit + excess - EARLY_DATA.len()], ..flight[1].clone() });
            tap.deliver(&flight);
            tap.settle();
            assert_eq!(tap.pair.server.was_established, excess == 0, "{name}");
            assert!(tap.pair.server.early_data.len() <= 100);
        }
    }
}

#[test]
fn a_cookie_is_echoed_up_to_its_limit() {
    for (len, is_echoed) in [(16_384, true), (16_385, false)] {
        let mut tap = Wiretap::at(mode("retry"), 1);
        let (mut flight, cookie) = (tap.intercept(), vector(2, &vec![7; len]));
        flight[0].bytes = with_extension(&flight[0].bytes, 44, Some(&cookie));
        tap.deliver(&flight);
        let (reply, echo) = (tap.intercept().remove(0).bytes, extension(44, &cookie));
        assert_eq!((reply.ends_with(&echo), tap.pair.client.error.is_none()), (is_echoed, is_echoed));
    }
}

/// How many sessions a client keeps when `rewrite` has had its way with the server's tickets.
fn sessions_kept(hqrt: Preference, rewrite: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> usize {
    thread_local!(static STORE: Arc<MemorySessions> = Arc::default());
    fn client() -> kemward_tls::Builder<kemward_tls::ClientSide> {
        P256.client().sessions(Some(STORE.with(|store| store.clone())))
    }
    let client = if hqrt == Preference::Off { client } else { || client().hqrt(Preference::Require) };
    let mut tap = Wiretap::at(&Mode { client, history: History::None, ..*mode("full") }, 3);
    let first = tap.intercept().remove(0);
    tap.deliver(
        &rewrite(&first.bytes).into_iter().map(|bytes| Item { bytes, ..first.clone() }).collect::<Vec<_>>(),
    );
    assert_eq!(tap.pair.client.error, None);
    STORE.with(|store| std::iter::from_fn(|| store.take(NAME, &|_| true)).count())
}

#[test]
fn surplus_oversized_and_unusable_tickets_are_dropped() {
    let resized = |original: &[u8], len| {
        let mut rest = &original[12..];
        let (nonce, _) = (take(1, &mut rest), take(2, &mut rest));
        message(4, &[&original[4..12], &vector(1, nonce), &vector(2, &vec![1; len]), rest].concat())
    };
    assert_eq!(sessions_kept(Preference::Off, |ticket| vec![ticket.into(); 20]), 8);
    assert_eq!(
        sessions_kept(Preference::Off, |ticket| vec![resized(ticket, 32_768), resized(ticket, 32_769)]),
        1
    );
    assert_eq!(
        sessions_kept(Preference::Off, |ticket| vec![[&ticket[..4], &[0; 4], &ticket[8..]].concat()]),
        0
    );
    assert_eq!(sessions_kept(Preference::Require, |ticket| vec![ticket.into(); 5]), 2, "the announced count");
    assert_eq!(sessions_kept(Preference::Require, |ticket| vec![with_extension(ticket, 0xff51, None)]), 0);
}
