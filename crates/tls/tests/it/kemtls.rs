//! KEMTLS between two engines. The command's tests run it against a second implementation.

use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::Leaf;
use kemward_tls::{
    Alert, Authentication, Builder, CipherSuite, ClientConfig, ClientSide, ConfigError, Error, Group,
    Incompatible, Preference, PrivateKey, Require, ServerConfig, ServerKey, ServerSide, Shortfall,
};

use crate::hqrt::first_message;
use crate::resumption::shared_sessions;
use crate::support::modes::{Mode, mode};
use crate::support::reference::{
    DATA, HANDSHAKE, find_extension, message, record, records, vector, with_extension,
};
use crate::support::wiretap::{Item, Wiretap};
use crate::support::{Built, CLIENT_NAME, KEM, ML_DSA, NAME, Pair, Pki, QUICK_KEM, Side, shortfall};

const STORED_AUTH_KEY: u16 = 0xff52;

fn flows(pki: &Pki) -> [(Builder<ClientSide>, Builder<ServerSide>); 4] {
    let own = || pki.client.clone();
    [
        (pki.kem_client(), pki.server()),
        (pki.kem_client().credential(own()), pki.mutual_server()),
        (pki.pdk_client(), pki.server()),
        (pki.pdk_client().credential(own()), pki.mutual_server()),
    ]
}

fn server_with(leaf: Leaf) -> Builder<ServerSide> {
    ServerConfig::builder()
        .credential(KEM.authority.issue(&leaf.algorithm(KeyAlgorithm::ML_KEM_768)).unwrap())
}

fn offers_stored_key(pair: &Pair) -> bool {
    find_extension(&first_message(&pair.flights[0]), STORED_AUTH_KEY).is_some()
}

#[test]
fn all_four_flows_work_with_every_kem_that_fits_a_certificate() {
    let fits = |key: &&KeyAlgorithm| key.authentication_code().is_some() && key.sizes().public_key < 30_000;
    let kems: Vec<_> = KeyAlgorithm::all().iter().filter(fits).collect();
    assert!(kems.len() >= 6, "pure and hybrid, at three levels");
    for &kem in kems {
        for (flow, (client, server)) in
            flows(&Pki::with_leaves(KeyAlgorithm::ML_DSA_44, kem)).into_iter().enumerate()
        {
            let pair = Pair::connect(client.require(Require::All), server.require(Require::All));
            let (report, is_mutual) = (pair.report(), flow % 2 == 1);
            assert_eq!(report.authentication, [Authentication::Kem, Authentication::KemPdk][flow / 2]);
            assert_eq!((report.authentication_kem, report.signature_scheme), (Some(kem), None));
            assert_eq!(report.quantum_safe.client_authentication, is_mutual.then_some(true));
            assert!(
                pair.client.report().peer_names == [NAME]
                    && (report.peer_names == [CLIENT_NAME]) == is_mutual
            );
        }
    }
}

#[test]
fn round_trips_until_the_client_may_write_and_until_the_server_is_confirmed() {
    for opts_in in [true, false] {
        let counts = flows(&KEM).map(|(client, server)| {
            let mut pair =
                Pair::start(client.write_before_confirmation(opts_in), server, None, SystemTime::now());
            let mut states = Vec::new();
            while !pair.client.was_established {
                pair.server.feed(&pair.client.take());
                pair.client.feed(&pair.server.take());
                states.push(pair.client.tls.may_send());
                assert_eq!(pair.client.error, None);
            }
            (1 + states.iter().position(|may_send| *may_send).unwrap(), states.len())
        });
        assert_eq!(
            counts,
            if opts_in { [(1, 2), (2, 3), (1, 1), (1, 1)] } else { [(2, 2), (3, 3), (1, 1), (1, 1)] }
        );
    }
}

#[test]
fn a_server_that_is_only_implicitly_authenticated_gets_data_and_gives_no_identity() {
    let mut pair =
        Pair::start(KEM.kem_client().write_before_confirmation(true), KEM.server(), None, SystemTime::now());
    pair.server.feed(&pair.client.take());
    assert!(!pair.server.tls.may_send());
    pair.client.feed(&pair.server.take());
    let client = &mut pair.client;
    assert!(
        !client.tls.is_established()
            && client.report().peer_names.is_empty()
            && client.tls.peer_certificates().is_empty()
    );
    assert!(matches!(client.tls.export(b"label", b"", &mut [0; 8]), Err(Error::Misuse(_))));
    client.send(b"request");
    client.tls.close(&mut client.out);
    pair.settle();
    assert!(
        pair.server.data == b"request" && pair.server.closed && pair.client.report().peer_names == [NAME]
    );
}

#[test]
fn the_first_flight_is_smaller_than_with_a_signature() {
    let first_flight = |client: Builder<ClientSide>, server| Pair::connect(client, server).flights[1].len();
    assert!(
        first_flight(KEM.kem_client(), KEM.server()) + 3300 <= first_flight(ML_DSA.client(), ML_DSA.server())
    );
    let [.., pdk, mutual_pdk] = flows(&KEM).map(|(client, server)| first_flight(client, server));
    assert!(pdk < 1400 && mutual_pdk < 2500, "{pdk} {mutual_pdk}");
}

#[test]
fn one_server_answers_each_client_in_its_own_way() {
    let signing = |leaf| KEM.authority.issue(&leaf).unwrap();
    let server =
        ServerConfig::builder().credential(signing(Leaf::server([NAME]))).credential(KEM.server.clone());
    let server = server.client_trust(KEM.trust()).built();
    let signer = || KEM.client().credential(signing(Leaf::client([CLIENT_NAME])));
    let cases = [
        (signer(), Authentication::Signature),
        (signer().kemtls(Preference::Prefer), Authentication::Signature),
        (signer().kemtls(Preference::Prefer).credential(KEM.client.clone()), Authentication::Kem),
    ];
    for (client, expected) in cases {
        let pair = Pair::connect(client, &server);
        let offer = find_extension(&first_message(&pair.flights[0]), 13).unwrap();
        assert_eq!(offer[2..].chunks(2).any(|code| code[0] == 0xfe), expected == Authentication::Kem);
        assert_eq!(pair.report().authentication, expected);
    }
}

#[test]
fn prefer_falls_back_to_a_signature_and_require_does_not() {
    assert_eq!(
        Pair::connect(ML_DSA.kem_client(), ML_DSA.server()).report().authentication,
        Authentication::Signature
    );
    let none_in_common = Some(Incompatible::SignatureScheme.into());
    assert_eq!(
        Pair::attempt(ML_DSA.client().kemtls(Preference::Require), ML_DSA.server()).server.error,
        none_in_common
    );
    assert_eq!(Pair::attempt(KEM.client(), KEM.server()).server.error, none_in_common);
    let both = KEM.server().credential(ML_DSA.server.clone()).kemtls(Preference::Require);
    assert_eq!(Pair::attempt(ML_DSA.client(), both).server.error, none_in_common);

    // A ticket from a signature handshake does not count either.
    let (sessions, server) = (shared_sessions(), ML_DSA.server().built());
    Pair::connect(ML_DSA.client().sessions(sessions.clone()), &server);
    assert_eq!(
        Pair::attempt(ML_DSA.client().sessions(sessions).kemtls(Preference::Require), &server).server.error,
        none_in_common
    );
}

#[test]
fn a_leaf_of_a_kind_that_was_not_offered_is_refused() {
    let signing = QUICK_KEM.authority.issue(&Leaf::server([NAME])).unwrap();
    let signing_client = QUICK_KEM.authority.issue(&Leaf::client([CLIENT_NAME])).unwrap();
    let stock = Mode {
        client: || QUICK_KEM.classical_client(),
        server: || crate::support::P256.server(),
        ..*mode("full")
    };
    let cases = [
        (mode("KEMTLS"), 1, &signing),
        (&stock, 1, &QUICK_KEM.server),
        (mode("mutual KEMTLS"), 2, &signing_client),
    ];
    for (mode, turn, credential) in cases {
        let mut tap = Wiretap::at(mode, turn);
        let mut flight = tap.intercept();
        let entries: Vec<_> =
            credential.chain().iter().flat_map(|der| [vector(3, der), vec![0, 0]].concat()).collect();
        flight.iter_mut().find(|item| item.bytes[0] == 11).unwrap().bytes =
            message(11, &[vec![0], vector(3, &entries)].concat());
        tap.deliver(&flight);
        assert!(
            tap.sides()[0].error.as_ref().unwrap().to_string().contains("its certificate holds"),
            "{}",
            mode.name
        );
    }
}

#[test]
fn credentials_that_do_not_fit_are_refused_at_start_up() {
    let signer = || ML_DSA.mutual_client();
    let pinned = || ServerKey::Pinned(KEM.server.key().public_key().clone());
    assert_eq!(signer().kemtls(Preference::Require).build().unwrap_err(), ConfigError::NoKemCredential);
    assert_eq!(signer().server_key(pinned()).build().unwrap_err(), ConfigError::NoKemCredential);
    assert_eq!(
        ML_DSA.server().kemtls(Preference::Require).build().unwrap_err(),
        ConfigError::NoKemCredential
    );
    assert_eq!(KEM.mutual_client().build().unwrap_err(), ConfigError::NoSigningCredential);
    assert_eq!(KEM.server().kemtls(Preference::Off).build().unwrap_err(), ConfigError::NoSigningCredential);
    assert!(ClientConfig::pinned(ML_DSA.server.key().public_key().clone()).build().is_err());
    assert!(KEM.server().kem_key(ML_DSA.server.key().clone()).build().is_err());
    assert!(KEM.client().require_server_key(true).build().is_err());
}

#[test]
fn a_bad_server_chain_gets_no_encapsulation_and_no_data() {
    let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
    let cases = [
        (KEM.kem_client(), server_with(Leaf::server(["other.example"]))),
        (KEM.kem_client(), server_with(Leaf::server([NAME]).validity(now - 2 * day, now - day))),
        (KEM.kem_client(), QUICK_KEM.server()),
        (QUICK_KEM.kem_client().require(Require::All), QUICK_KEM.server()),
    ];
    for (client, server) in cases {
        let pair = Pair::attempt(client.write_before_confirmation(true), server);
        assert!(matches!(pair.client.error, Some(Error::Certificate(_) | Error::Refused(_))));
        assert!(pair.flights[2].len() < 50 && !pair.client.tls.may_send(), "only the alert is sent");
    }
}

#[test]
fn a_stored_chain_that_fails_is_dropped_before_the_hello() {
    let stored = |pki: &Pki| ServerKey::Chain(pki.server.chain().to_vec());
    let untrusted = Pair::connect(KEM.client().server_key(stored(&QUICK_KEM)), KEM.server());
    assert!(!offers_stored_key(&untrusted) && untrusted.report().authentication == Authentication::Kem);
    assert!(!offers_stored_key(&Pair::attempt(
        QUICK_KEM.pdk_client().require(Require::All),
        QUICK_KEM.server()
    )));
    assert!(!offers_stored_key(&Pair::attempt(ML_DSA.pdk_client(), ML_DSA.server())));

    let client = Side::client(
        KEM.client().server_key(stored(&QUICK_KEM)).require_server_key(true),
        None,
        SystemTime::now(),
    );
    assert!(matches!(client.error, Some(Error::Certificate(_))) && client.out.len() < 10);
}

#[test]
fn a_bad_client_certificate_aborts_in_both_mutual_flows() {
    for client in [KEM.kem_client(), KEM.pdk_client()] {
        let client = client.credential(KEM.client.clone()).sessions(None).built();
        let pair = Pair::attempt(&client, KEM.server().client_trust(QUICK_KEM.trust()));
        assert!(matches!(pair.server.error, Some(Error::Certificate(_))));
        assert_eq!(pair.client.error, Some(Error::PeerAlert(Alert::UNKNOWN_CA)));
        let pair = Pair::attempt(&client, KEM.mutual_server().allow("someone.else"));
        assert!(shortfall(&pair.server) == Shortfall::NotAllowed && !pair.client.was_established);
    }
    for client in [KEM.kem_client(), KEM.pdk_client()] {
        assert_eq!(Pair::attempt(client, KEM.mutual_server()).server.error, Some(Error::CertificateRequired));
    }
}

#[test]
fn a_stale_key_falls_back_unless_it_is_all_that_is_trusted() {
    let renewed = || server_with(Leaf::server([NAME]));
    let pair =
        Pair::connect(KEM.pdk_client().credential(KEM.client.clone()), renewed().client_trust(KEM.trust()));
    assert!(offers_stored_key(&pair) && pair.report().authentication == Authentication::Kem);

    let pinned = || ClientConfig::pinned(KEM.server.key().public_key().clone());
    assert_eq!(Pair::attempt(pinned(), renewed()).client.error, Some(Error::StaleServerKey));
    assert_eq!(
        Pair::attempt(KEM.pdk_client().require_server_key(true), renewed()).client.error,
        Some(Error::StaleServerKey)
    );
    Pair::connect(pinned(), renewed().kem_key(KEM.server.key().clone()));
}

#[test]
fn a_pinned_key_is_quantum_safe_by_itself_and_its_tickets_are_its_own() {
    let [key, other] = [(); 2].map(|()| PrivateKey::generate(KeyAlgorithm::ML_KEM_1024).unwrap());
    let (sessions, server) = (shared_sessions(), ServerConfig::builder().kem_key(key.clone()).built());
    let client = |key: &PrivateKey| {
        ClientConfig::pinned(key.public_key().clone()).require(Require::All).sessions(sessions.clone())
    };
    let report = Pair::connect(client(&key), &server).client.report().clone();
    assert!(report.quantum_safe.server_authentication == Some(true) && report.peer_names.is_empty());
    assert!(Pair::connect(client(&key), &server).resumed());
    assert!(!Pair::attempt(client(&other), &server).client.was_established);
}

#[test]
fn a_client_with_a_required_key_recovers_at_once_from_tickets_that_no_longer_open() {
    let bare = || ServerConfig::builder().kem_key(KEM.server.key().clone());
    for restarted in [bare(), KEM.server()].map(Built::built) {
        let client = ClientConfig::pinned(KEM.server.key().public_key().clone()).built();
        Pair::connect(&client, bare().tickets(4));
        assert!(matches!(
            Pair::attempt(&client, &restarted).client.error,
            Some(Error::RememberedKeyFailed(_))
        ));
        assert!(!Pair::connect(&client, &restarted).resumed());
        assert!((0..3).all(|_| Pair::connect(&client, &restarted).resumed()));
    }
}

#[test]
fn a_ticket_does_not_stand_in_for_another_required_chain() {
    let (sessions, server) = (shared_sessions(), server_with(Leaf::server([NAME])).built());
    Pair::connect(KEM.kem_client().sessions(sessions.clone()), &server);
    let pair = Pair::attempt(KEM.pdk_client().require_server_key(true).sessions(sessions), &server);
    assert_eq!(pair.client.error, Some(Error::StaleServerKey));
}

#[test]
fn a_message_behind_the_server_s_certificate_does_not_pass_for_one_under_the_next_key() {
    let mut tap = Wiretap::at(mode("mutual KEMTLS"), 1);
    let mut flight = tap.intercept();
    let bytes = message(30, &[vec![0], vector(2, &[0; 768])].concat());
    flight.push(Item { bytes, ..flight[1].clone() });
    tap.deliver(&flight);
    assert!(tap.pair.client.error.unwrap().to_string().contains("across a change of keys"));
}

#[test]
fn an_early_certificate_counts_only_under_the_first_suite_with_no_retry() {
    let client = || KEM.pdk_client().credential(KEM.client.clone());
    let cases = [
        (
            client().cipher_suites([CipherSuite::AES_128_GCM, CipherSuite::AES_256_GCM]),
            KEM.mutual_server(),
            Authentication::KemPdk,
            true,
        ),
        (client(), KEM.mutual_server().cipher_suites([CipherSuite::AES_128_GCM]), Authentication::Kem, true),
        (client(), KEM.mutual_server().groups([Group::MLKEM768]), Authentication::Kem, true),
        (client(), KEM.server(), Authentication::KemPdk, false),
        (
            client(),
            KEM.server().groups([Group::MLKEM768]).cipher_suites([CipherSuite::AES_128_GCM]),
            Authentication::KemPdk,
            false,
        ),
    ];
    for (client, server, authentication, is_mutual) in cases {
        let report = Pair::connect(client, server).report();
        assert_eq!(
            (report.authentication, report.quantum_safe.client_authentication.is_some()),
            (authentication, is_mutual)
        );
    }
}

#[test]
fn an_early_certificate_that_cannot_be_opened_is_skipped_up_to_a_bound() {
    for excess in [0, 1] {
        let hello =
            Side::client(KEM.pdk_client().credential(KEM.client.clone()), None, SystemTime::now()).take();
        let mut server = Side::server(server_with(Leaf::server([NAME])), SystemTime::now());
        server.feed(&records(&hello)[0]);
        server.feed(&record(DATA, &[0; 16_384 + 17]).repeat(4));
        server.feed(&record(DATA, &[0; 18]).repeat(excess));
        assert_eq!(matches!(server.error, Some(Error::TooMany { .. })), excess == 1);
    }
}

#[test]
fn a_changed_ciphertext_fails_as_a_wrong_key_does_and_only_its_length_is_told_apart() {
    let outcome = |change: &dyn Fn(&mut Vec<u8>)| {
        let mut tap = Wiretap::at(mode("KEMTLS"), 2);
        tap.pair.client.send(b"secret");
        let mut flight = tap.intercept();
        let mut ciphertext = flight[0].bytes.split_off(7);
        change(&mut ciphertext);
        flight[0].bytes = message(30, &[vec![0], vector(2, &ciphertext)].concat());
        tap.deliver(&flight);
        assert_eq!(tap.pair.server.data.is_empty(), tap.pair.server.error.is_some());
        tap.pair.server.error.and_then(|error| error.alert())
    };
    assert_eq!(outcome(&|_| {}), None);
    for at in [0, 400, 767] {
        assert_eq!(outcome(&|ciphertext| ciphertext[at] ^= 1), Some(Alert::BAD_RECORD_MAC));
    }
    assert_eq!(outcome(&|ciphertext| ciphertext.truncate(767)), Some(Alert::ILLEGAL_PARAMETER));
}

#[test]
fn a_remembered_chain_gives_pdk_and_is_forgotten_when_that_fails() {
    let (client, server) = (KEM.kem_client().built(), KEM.server().tickets(0).built());
    let connect = || Pair::connect(&client, &server).report().authentication;
    assert_eq!(
        [connect(), connect(), connect()],
        [Authentication::Kem, Authentication::KemPdk, Authentication::KemPdk]
    );

    let mut pair = Pair::start(&client, &server, None, SystemTime::now());
    pair.client.out[20] ^= 1;
    assert!(matches!(pair.settled().client.error, Some(Error::RememberedKeyFailed(_))));
    assert_eq!([connect(), connect()], [Authentication::Kem, Authentication::KemPdk]);

    // A fallback is no failed attempt, so what goes wrong in it is reported as it is.
    let pair = Pair::attempt(&client, QUICK_KEM.server());
    assert!(offers_stored_key(&pair) && matches!(pair.client.error, Some(Error::Certificate(_))));
}

#[test]
fn a_hello_may_not_hold_a_stored_key_beside_a_ticket() {
    let (client, server) = (KEM.pdk_client().built(), KEM.server().built());
    let offer = find_extension(&first_message(&Pair::connect(&client, &server).flights[0]), STORED_AUTH_KEY);
    let hello = first_message(&Side::client(&client, None, SystemTime::now()).take());
    assert_eq!(find_extension(&hello, STORED_AUTH_KEY), None, "the ticket wins");
    let mut other = Side::server(KEM.server(), SystemTime::now());
    other.feed(&record(HANDSHAKE, &with_extension(&hello, STORED_AUTH_KEY, offer.as_deref())));
    assert!(matches!(other.error, Some(Error::Illegal(_))));
}

#[test]
fn every_flow_composes_with_a_retry_hqrt_and_early_data_on_resumption() {
    for (client, server) in flows(&KEM) {
        let (client, server) = (
            client.hqrt(Preference::Require).built(),
            server.hqrt_kems([Group::MLKEM1024]).early_data(9).built(),
        );
        let first = Pair::connect(&client, &server).report();
        let pair = Pair::connect_early(&client, &server, b"early");
        assert!(first.retry && first.hqrt && pair.resumed() && pair.server.early_data == b"early");
        assert_eq!(
            (pair.report().authentication, pair.report().peer_names),
            (first.authentication, first.peer_names)
        );
        assert_eq!(pair.report().quantum_safe.server_authentication, Some(true));
    }
}

#[test]
fn the_static_secret_gives_confidentiality_without_forward_secrecy() {
    for (client, server) in flows(&KEM) {
        let verdicts = Pair::connect(client.groups([Group::X25519]), server.require(Require::KeyExchange))
            .report()
            .quantum_safe;
        assert!(verdicts.confidentiality && !verdicts.forward_secrecy);
    }
    assert_eq!(
        shortfall(&Pair::attempt(ML_DSA.kem_client().groups([Group::X25519]), ML_DSA.server()).client),
        Shortfall::KeyExchange
    );
}
