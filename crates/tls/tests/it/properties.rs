//! Properties over generated inputs, from a fixed seed.

use std::time::SystemTime;

use kemward_tls::{CipherSuite, ClientConfig, Group, Preference, QuantumSafe, Require};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::resumption::shared_sessions;
use crate::support::modes::MODES;
use crate::support::wiretap::Wiretap;
use crate::support::{MIXED, ML_DSA, P256, Pair, Pki};

fn some_of<T: Clone + std::fmt::Debug + 'static>(all: &[T]) -> impl Strategy<Value = Vec<T>> + use<T> {
    subsequence(all.to_vec(), 1..=all.len()).prop_shuffle()
}

#[derive(Clone, Debug)]
struct Settings {
    groups: Vec<Group>,
    suites: Vec<CipherSuite>,
    alpn: Vec<&'static str>,
    require: Require,
    hqrt: Preference,
}

fn settings() -> impl Strategy<Value = Settings> {
    let require = select(&[Require::None, Require::None, Require::KeyExchange, Require::All]);
    let hqrt = select(&[Preference::Off, Preference::Prefer, Preference::Prefer, Preference::Require]);
    (
        some_of(Group::all()),
        some_of(CipherSuite::all()),
        subsequence(vec!["h2", "imap"], 0..=2),
        require,
        hqrt,
    )
        .prop_map(|(groups, suites, alpn, require, hqrt)| Settings {
            groups,
            suites,
            alpn,
            require,
            hqrt,
        })
}

impl Settings {
    fn apply<Side>(&self, builder: kemward_tls::Builder<Side>) -> kemward_tls::Builder<Side> {
        let Self { groups, suites, alpn, require, hqrt } = self.clone();
        builder.groups(groups).cipher_suites(suites).alpn(alpn).require(require).hqrt(hqrt)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_way_of_cutting_the_stream_gives_the_same_result(
        mode in 0..MODES.len(),
        fragment_len in prop_oneof![1..8_usize, 1..2000_usize],
        cuts in prop::collection::vec(prop_oneof![1..8_usize, 1..2000_usize], 1..10),
    ) {
        let (mut whole, mut cut) = (Wiretap::start(&MODES[mode]), Wiretap::start(&MODES[mode]));
        cut.fragment_len = fragment_len;
        whole.settle();
        for _ in 0..=MODES[mode].flights.len() {
            let flight = cut.intercept();
            cut.deliver_cut(&flight, cuts.iter().copied().cycle());
        }
        prop_assert_eq!(cut.pair.client.report(), whole.pair.client.report());
        prop_assert_eq!(cut.pair.server.report(), whole.pair.server.report());
        prop_assert_eq!(&cut.pair.server.early_data, &whole.pair.server.early_data);
        prop_assert_eq!(cut.pair.client.exported(), cut.pair.server.exported());
    }

    #[test]
    fn peers_agree_on_keys_and_report_or_neither_connects(
        client in settings(),
        server in settings(),
        pki in 0..3_usize,
        is_mutual: bool,
        small_hello: bool,
    ) {
        let (pki, levels) = ([&*P256, &MIXED, &ML_DSA][pki], [client.require, server.require]);
        let ends = if is_mutual { (pki.mutual_client(), pki.mutual_server()) } else { (pki.client(), pki.server()) };
        let ends = (client.apply(ends.0).small_hello(small_hello).build(), server.apply(ends.1).early_data(9).build());
        let (Ok(client), Ok(server)) = ends else { return Ok(()) };
        for generation in 0..3 {
            let pair = Pair::start(&client, &server, Some(b"early"), SystemTime::now()).settled();
            if !pair.server.was_established {
                prop_assert!(generation == 0 && pair.client.error.is_some() && pair.server.error.is_some());
                prop_assert!(!pair.client.was_established);
                break;
            }
            let pair = pair.agreed();
            let mut verdicts = pair.report().quantum_safe;
            prop_assert!(levels[0].shortfall(&verdicts).is_none());
            // A server rejects classical early data with its ticket, and takes the client all the same.
            let turned_ticket_down = pair.server.early_data.is_empty() && verdicts.early_data.take() == Some(false);
            prop_assert!(levels[1].shortfall(&verdicts).is_none());
            if !turned_ticket_down {
                prop_assert_eq!(pair.resumed(), generation > 0);
            }
        }
    }
}

/// The verdicts of a handshake and of its resumption with early data. A higher input is a stronger one.
fn verdicts([first_group, hqrt, server, client, second_group]: [usize; 5]) -> Vec<bool> {
    let [server, client]: [&Pki; 2] = [server, client].map(|level| [&*P256, &MIXED, &ML_DSA][level]);
    let (sessions, server_config) =
        (shared_sessions(), server.server().client_trust(client.trust()).early_data(9));
    let server_config = server_config.build().unwrap();
    let connect = |group: usize| {
        let config =
            ClientConfig::builder(server.trust()).credential(client.client.clone()).require(Require::None);
        let config =
            config.groups([[Group::X25519, Group::X25519_MLKEM768][group]]).sessions(sessions.clone());
        let config = config.hqrt([Preference::Off, Preference::Prefer][hqrt]);
        Pair::connect_early(config, &server_config, b"early").report().quantum_safe
    };
    let flatten = |safe: QuantumSafe| {
        let optional = [safe.server_authentication, safe.client_authentication, safe.early_data];
        [safe.confidentiality, safe.forward_secrecy]
            .into_iter()
            .chain(optional.map(|verdict| verdict == Some(true)))
    };
    [connect(first_group), connect(second_group)].into_iter().flat_map(flatten).collect()
}

#[test]
fn a_weaker_input_never_raises_a_verdict() {
    let inputs =
        (0..72).map(|number| [number % 2, number / 2 % 2, number / 4 % 3, number / 12 % 3, number / 36]);
    let results: Vec<_> = inputs.map(|input| (input, verdicts(input))).collect();
    for ((weak, low), (strong, high)) in results.iter().flat_map(|a| results.iter().map(move |b| (a, b))) {
        if weak.iter().zip(strong).all(|(weak, strong)| weak <= strong) {
            assert!(
                low.iter().zip(high).all(|(low, high)| low <= high),
                "{weak:?} {low:?} beats {strong:?} {high:?}"
            );
        }
    }
    assert!(!results[0].1.contains(&true));
    assert_eq!(results[71].1.iter().filter(|verdict| **verdict).count(), 9, "all but the first's early data");
}
