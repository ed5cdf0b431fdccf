//! An established connection, and calls made at the wrong time.

use std::time::SystemTime;

use kemward_tls::{Alert, Error, Event};

use crate::support::pair::perform;
use crate::support::reference::records;
use crate::support::{P256, Pair, Side};

#[test]
fn nothing_is_sent_or_exported_before_the_handshake_ends() {
    let mut pair = Pair::start(P256.client(), P256.server(), None, SystemTime::now());
    pair.server.feed(&pair.client.take());
    for side in [&mut pair.client, &mut pair.server] {
        let before = side.out.len();
        assert!(matches!(side.tls.send(b"secret", &mut side.out), Err(Error::Misuse(_))));
        assert!(matches!(side.tls.update_keys(&mut side.out), Err(Error::Misuse(_))));
        assert!(matches!(side.tls.export(b"label", b"", &mut [0; 8]), Err(Error::Misuse(_))));
        assert!(side.out.len() == before && side.tls.protection().is_none() && !side.tls.may_send());
    }
    pair.settled().agreed();
}

#[test]
fn a_request_suspends_the_handshake_until_it_is_answered() {
    let now = SystemTime::now();
    let mut pair = Pair::start(P256.client(), P256.server(), None, now);
    let Side { tls, out, .. } = &mut pair.server;
    let Ok((_, Event::Request(request))) = tls.receive(&mut pair.client.take(), now, out) else { panic!() };
    assert!(matches!(tls.receive(&mut [], now, out), Err(Error::Misuse(_))));
    tls.answer(perform(request), now, out).unwrap();
    pair.settled().agreed();
}

#[test]
fn a_changed_repeated_or_dropped_record_ends_the_connection() {
    type Attack = fn(Vec<Vec<u8>>) -> Vec<u8>;
    let attacks: [Attack; 3] = [
        |sent| [&sent[0], &sent[1][..9], &[!sent[1][9]], &sent[1][10..]].concat(),
        |sent| [&sent[0][..], &sent[0]].concat(),
        |sent| [&sent[0][..], &sent[2]].concat(),
    ];
    for attack in attacks {
        let mut pair = Pair::connect(P256.client(), P256.server());
        [b"one", b"two", b"six"].iter().for_each(|word| pair.client.send(*word));
        pair.client.out = attack(records(&pair.client.out));
        pair.settle();
        assert_eq!((&pair.server.data[..], pair.server.error), (&b"one"[..], Some(Error::BadRecord)));
        assert_eq!(pair.client.error, Some(Error::PeerAlert(Alert::BAD_RECORD_MAC)));
        assert!(pair.server.tls.protection().is_some() && !pair.server.tls.is_established());
    }
}

#[test]
fn a_forged_close_is_not_a_close() {
    for is_client in [true, false] {
        let pair = Pair::connect(P256.client(), P256.server());
        let mut side = if is_client { pair.client } else { pair.server };
        side.feed(&[21, 3, 3, 0, 2, 1, 0]);
        assert!(!side.closed && matches!(side.error, Some(Error::Unexpected(_))));
    }
}

#[test]
fn closing_stops_writes_only_and_happens_once() {
    let mut pair = Pair::connect(P256.client(), P256.server());
    pair.client.tls.close(&mut pair.client.out);
    pair.client.tls.close(&mut pair.client.out);
    assert_eq!(records(&pair.client.out).len(), 1);
    assert!(matches!(pair.client.tls.send(b"more", &mut pair.client.out), Err(Error::Misuse(_))));
    pair.settle();
    pair.server.tls.update_keys(&mut pair.server.out).unwrap();
    pair.server.send(b"reply");
    pair.settle();
    assert_eq!((pair.server.closed, pair.client.closed, &pair.client.data[..]), (true, false, &b"reply"[..]));
}

#[test]
fn many_requests_for_a_key_update_get_one_answer_before_the_next_data() {
    let mut pair = Pair::connect(P256.client(), P256.server());
    (0..5).for_each(|_| pair.client.tls.update_keys(&mut pair.client.out).unwrap());
    pair.server.feed(&pair.client.take());
    assert!(pair.server.out.is_empty());
    pair.server.send(b"first");
    pair.server.send(b"second");
    assert_eq!(records(&pair.server.out).len(), 3);
    assert_eq!(pair.settled().client.data, b"firstsecond");
}

#[test]
fn an_exporter_has_limits() {
    let tls = Pair::connect(P256.client(), P256.server()).client.tls;
    assert_eq!(tls.export(&[b'a'; 249], &[0; 1000], &mut [0; 255 * 48]), Ok(()));
    assert!(matches!(tls.export(&[b'a'; 250], b"", &mut [0; 8]), Err(Error::Misuse(_))));
    assert!(matches!(tls.export(b"label", b"", &mut [0; 255 * 48 + 1]), Err(Error::Misuse(_))));
}
