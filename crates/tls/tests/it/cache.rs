//! A chain that the client already has is not sent again (RFC 7924).

use std::time::{Duration, SystemTime};

use kemward_pki::ca::Leaf;
use kemward_tls::ticket::{FormatError, KnownChain};
use kemward_tls::{Authentication, ClientConfig, Error, ServerConfig, Trust};

use crate::resumption::shared_sessions;
use crate::support::modes::mode;
use crate::support::reference::{find_extension, sha256, vector};
use crate::support::wiretap::Wiretap;
use crate::support::{Built, KEM, ML_DSA, NAME, P256, Pair};

const CACHED_INFO: u16 = 25;
const TCP_FIRST_WINDOW: usize = 14_600;

fn offers_chain(pair: &Pair) -> bool {
    find_extension(&crate::hqrt::first_message(&pair.flights[0]), CACHED_INFO).is_some()
}

#[test]
fn an_ml_dsa_chain_then_fits_the_first_window_and_is_judged_the_same() {
    let client = ML_DSA.client().built();
    let first = Pair::connect(&client, ML_DSA.server());
    // This server has other ticket keys, so the ticket is turned down.
    let second = Pair::connect(&client, ML_DSA.server());
    assert!(first.flights[1].len() > TCP_FIRST_WINDOW && second.flights[1].len() < 5000);
    let mut expected = first.report();
    expected.cached_certificate = true;
    assert_eq!(second.report(), expected);
    assert!(
        second.client.report().peer_names == [NAME]
            && second.client.tls.peer_certificates() == ML_DSA.server.chain()
    );
}

#[test]
fn a_kem_chain_is_cached_when_a_ticket_keeps_the_stored_key_out() {
    let client = KEM.kem_client().built();
    Pair::connect(&client, KEM.server());
    let report = Pair::connect(&client, KEM.server()).report();
    assert_eq!((report.authentication, report.cached_certificate), (Authentication::Kem, true));
}

#[test]
fn the_fingerprint_covers_the_message_with_its_header() {
    let certificate = Wiretap::at(mode("full"), 1).intercept().remove(2).bytes;
    let hash = vector(1, &sha256(&certificate));
    let hello = Wiretap::start(mode("cached")).intercept().remove(0).bytes;
    assert_eq!(find_extension(&hello, CACHED_INFO), Some(vector(2, &[&[1], &hash[..]].concat())));
    assert_eq!(Wiretap::at(mode("cached"), 1).intercept()[2].bytes[4..], hash);
}

#[test]
fn a_renewed_chain_is_sent_in_full_and_replaces_the_old() {
    let client = P256.client().built();
    Pair::connect(&client, P256.server());
    let renewed = P256.authority.issue(&Leaf::server([NAME])).unwrap();
    let cached = [(); 2].map(|()| {
        Pair::connect(&client, ServerConfig::builder().credential(renewed.clone()))
            .report()
            .cached_certificate
    });
    assert_eq!(cached, [false, true]);
}

#[test]
fn a_chain_is_not_offered_once_it_has_expired_or_the_roots_have_changed() {
    let (sessions, now, hour) = (shared_sessions(), SystemTime::now(), Duration::from_secs(3600));
    let brief = P256.authority.issue(&Leaf::server([NAME]).validity(now - hour, now + hour)).unwrap();
    let client = P256.client().sessions(sessions.clone()).built();
    Pair::connect(&client, ServerConfig::builder().credential(brief).tickets(0));

    let more_roots =
        Trust::new(vec![P256.authority.root().clone(), ML_DSA.authority.root().clone()]).unwrap();
    let other = ClientConfig::builder(more_roots).sessions(sessions).built();
    let offers = |client, now| {
        let mut pair = Pair::start(client, P256.server(), None, now);
        pair.flights.push(pair.client.take());
        offers_chain(&pair)
    };
    assert_eq!(
        [offers(&client, now), offers(&client, now + 2 * hour), offers(&other, now)],
        [true, false, false]
    );
}

#[test]
fn a_stored_chain_is_validated_again_when_it_is_used() {
    let sessions = shared_sessions().unwrap();
    let client = P256.client().sessions(Some(sessions.clone())).built();
    Pair::connect(&client, P256.server().tickets(0));
    let good = sessions.recall_chain(NAME).unwrap().to_bytes();
    assert!(
        (0..good.len()).all(|len| KnownChain::from_bytes(&good[..len]).unwrap_err() == FormatError::Damaged)
    );

    // Someone puts an untrusted chain into the store, under the good one's scope and expiry.
    let scratch = shared_sessions().unwrap();
    Pair::connect(ML_DSA.client().sessions(Some(scratch.clone())), ML_DSA.server());
    let chain_start = 3 + NAME.len() + 16 + 8;
    let forged =
        [&good[..chain_start], &scratch.recall_chain(NAME).unwrap().to_bytes()[chain_start..]].concat();
    sessions.remember_chain(KnownChain::from_bytes(&forged).unwrap());
    let pair = Pair::attempt(&client, ML_DSA.server());
    assert!(pair.flights[1].len() < 5000 && matches!(pair.client.error, Some(Error::Certificate(_))));
}
