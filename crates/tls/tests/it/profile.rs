//! The CNSA 2.0 profile, and signature schemes beyond the usual ones.

use std::sync::LazyLock;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::Leaf;
use kemward_tls::{
    Authentication, CipherSuite, ConfigError, Credential, EarlyData, Error, Event, Feature, Group,
    Incompatible, Preference, Profile, Request, ServerConfig, ServerKey, SignatureScheme,
};

use crate::resumption::{shared_keys, shared_sessions};
use crate::support::key_link::KeyLink;
use crate::support::pair::perform;
use crate::support::reference::find_extension;
use crate::support::{Built, ML_DSA, NAME, P256, Pair, Pki, Side};

static LEVEL_5: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_DSA_87));
static WEAK_ROOT: LazyLock<Pki> =
    LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_DSA_65));

#[test]
fn cnsa2_on_either_side_settles_on_its_algorithms() {
    let pairs = [
        Pair::connect(LEVEL_5.client().profile(Profile::Cnsa2), LEVEL_5.server()),
        Pair::connect(
            LEVEL_5.client(),
            P256.server().credential(LEVEL_5.server.clone()).profile(Profile::Cnsa2),
        ),
    ];
    for report in pairs.map(|pair| pair.report()) {
        assert_eq!((report.group, report.cipher_suite), (Group::MLKEM1024, CipherSuite::AES_256_GCM));
        assert_eq!(report.signature_scheme, Some(SignatureScheme::ML_DSA_87));
    }
}

#[test]
fn cnsa2_refuses_anything_else_up_to_the_root() {
    let server = || LEVEL_5.server().profile(Profile::Cnsa2);
    let cases = [
        (LEVEL_5.client().groups([Group::SECP384R1_MLKEM1024]), server(), Incompatible::Group),
        (LEVEL_5.client().cipher_suites([CipherSuite::AES_128_GCM]), server(), Incompatible::CipherSuite),
        (ML_DSA.client().profile(Profile::Cnsa2), ML_DSA.server(), Incompatible::SignatureScheme),
    ];
    for (client, server, cause) in cases {
        assert_eq!(Pair::attempt(client, server).server.error, Some(cause.into()));
    }
    let pair = Pair::attempt(WEAK_ROOT.client().profile(Profile::Cnsa2), WEAK_ROOT.server());
    assert!(matches!(pair.client.error, Some(Error::Certificate(_))));
    let client = LEVEL_5.client().credential(WEAK_ROOT.client.clone());
    let pair = Pair::attempt(client, server().client_trust(WEAK_ROOT.trust()));
    assert!(matches!(pair.server.error, Some(Error::Certificate(_))));
}

fn kem_credential() -> Credential {
    LEVEL_5.authority.issue(&Leaf::server([NAME]).algorithm(KeyAlgorithm::ML_KEM_1024)).unwrap()
}

#[test]
fn cnsa2_refuses_each_feature_that_is_turned_on() {
    let (link, kem) = (KeyLink::default(), kem_credential());
    let client = || LEVEL_5.mutual_client().profile(Profile::Cnsa2);
    let server = || LEVEL_5.mutual_server().profile(Profile::Cnsa2);
    for on in [Preference::Prefer, Preference::Require] {
        let cases = [
            (client().hqrt(on).build().err(), Feature::Hqrt),
            (server().hqrt(on).build().err(), Feature::Hqrt),
            (client().kemtls(on).build().err(), Feature::Kemtls),
            (server().kemtls(on).build().err(), Feature::Kemtls),
            (client().qkd(on, link.client()).build().err(), Feature::Qkd),
            (server().qkd(on, link.server()).build().err(), Feature::Qkd),
            (
                client().server_key(ServerKey::Chain(kem.chain().to_vec())).build().err(),
                Feature::StoredKemKey,
            ),
            (server().kem_key(kem.key().clone()).build().err(), Feature::StoredKemKey),
            (client().small_hello(true).build().err(), Feature::SmallHello),
            (client().built().check_early_data().err(), Feature::EarlyData),
            (server().early_data(1).build().err(), Feature::EarlyData),
        ];
        for (error, feature) in cases {
            assert_eq!(error, Some(ConfigError::ForbiddenByProfile(Profile::Cnsa2, feature)));
        }
    }
    let off = Preference::Off;
    Pair::connect(client().hqrt(off).kemtls(off), server().hqrt(off).kemtls(off).early_data(0));
    assert_eq!(LEVEL_5.client().built().check_early_data(), Ok(()));
}

#[test]
fn a_cnsa2_server_answers_neither_hqrt_nor_kemtls() {
    let client = || LEVEL_5.client().hqrt(Preference::Prefer).kemtls(Preference::Prefer);
    let server = || LEVEL_5.server().credential(kem_credential());
    let used = |server: kemward_tls::Builder<kemward_tls::ServerSide>| {
        let report = Pair::connect(client(), server).report();
        (report.hqrt, report.authentication)
    };
    assert_eq!(used(server()), (true, Authentication::Kem));
    assert_eq!(used(server().profile(Profile::Cnsa2)), (false, Authentication::Signature));
}

#[test]
fn a_cnsa2_client_sends_no_early_data_though_its_ticket_allows_it() {
    let server = LEVEL_5.server().early_data(100).built();
    for (client, fate) in
        [(LEVEL_5.client(), EarlyData::Accepted), (LEVEL_5.client().profile(Profile::Cnsa2), EarlyData::None)]
    {
        let client = client.built();
        Pair::connect(&client, &server);
        let pair = Pair::connect_early(&client, &server, b"GET /");
        assert_eq!((pair.resumed(), pair.report().early_data), (true, fate));
    }
}

#[test]
fn a_cnsa2_hello_offers_the_profile_alone() {
    let hello = Side::client(LEVEL_5.client().profile(Profile::Cnsa2), None, SystemTime::now()).take();
    let extension = |code| find_extension(&hello[5..], code);
    let (groups, schemes, certificate_schemes, psk_modes, key_share) = (10, 13, 50, 45, 51);
    assert_eq!(extension(groups).unwrap(), [0, 2, 0x02, 0x02]);
    assert_eq!(extension(key_share).unwrap()[2..4], [0x02, 0x02]);
    assert_eq!(extension(schemes).unwrap(), [0, 2, 0x09, 0x06]);
    assert_eq!(extension(certificate_schemes), extension(schemes));
    assert_eq!(extension(psk_modes).unwrap(), [1, 1]);
    assert!((0xff51..=0xff54).all(|private| extension(private).is_none()));
}

#[test]
fn a_late_credential_outside_the_profile_is_not_presented() {
    for (pki, error) in [(&LEVEL_5, None), (&WEAK_ROOT, Some(Error::CertificateRequired))] {
        let now = SystemTime::now();
        let mut client =
            Side::client(LEVEL_5.client().profile(Profile::Cnsa2).late_credentials(true), None, now);
        let mut server = Side::server(LEVEL_5.server().client_trust(pki.trust()), now);
        server.feed(&client.take());
        let mut flight = server.take();
        loop {
            let (consumed, event) = client.tls.receive(&mut flight, now, &mut client.out).unwrap();
            flight.drain(..consumed);
            let answer = match event {
                Event::Request(Request::Credentials(request)) => request.answer([pki.client.clone()]),
                Event::Request(request) => perform(request),
                _ => break,
            };
            client.tls.answer(answer, now, &mut client.out).unwrap();
        }
        server.feed(&client.take());
        assert_eq!((server.was_established, &server.error), (error.is_none(), &error));
    }
}

#[test]
fn a_profile_never_widens_a_list() {
    let outside = |builder: kemward_tls::Builder<kemward_tls::ServerSide>| match builder
        .profile("CNSA2".parse().unwrap())
        .build()
    {
        Err(ConfigError::OutsideProfile(_, kind)) => kind,
        other => panic!("{other:?}"),
    };
    assert_eq!(outside(LEVEL_5.server().groups([Group::X25519_MLKEM768])), "groups");
    assert_eq!(outside(WEAK_ROOT.server()), "certificate chains");
    assert_eq!(outside(ServerConfig::builder().credential(kem_credential())), "certificate chains");
}

#[test]
fn a_ticket_from_outside_the_profile_counts_on_neither_side() {
    for (client_has_it, server_has_it) in [(true, false), (false, true)] {
        let (sessions, keys) = (shared_sessions(), shared_keys());
        let ends =
            || (LEVEL_5.client().sessions(sessions.clone()), LEVEL_5.server().ticket_keys(keys.clone()));
        Pair::connect(ends().0, ends().1);
        let client = if client_has_it { ends().0.profile(Profile::Cnsa2) } else { ends().0 }.built();
        let server = if server_has_it { ends().1.profile(Profile::Cnsa2) } else { ends().1 }.built();
        assert!(!Pair::connect(&client, &server).resumed());
        assert!(Pair::connect(&client, &server).resumed());
    }
}

#[test]
fn a_private_scheme_is_offered_only_by_a_client_that_was_given_one() {
    let offers_private = |config: kemward_tls::Builder<kemward_tls::ClientSide>| {
        let hello = Side::client(config, None, SystemTime::now()).take();
        find_extension(&hello[5..], 13).unwrap()[2..].chunks(2).any(|code| code[0] == 0xfe)
    };
    let algorithm = "MLDSA65-ECDSA-P384-SHA512".parse().unwrap();
    let composite = Pki::new(algorithm, algorithm);
    assert!(!offers_private(ML_DSA.client()) && offers_private(composite.client()));

    let verdicts = Pair::connect(composite.mutual_client(), composite.mutual_server()).report().quantum_safe;
    assert_eq!([verdicts.server_authentication, verdicts.client_authentication], [Some(true); 2]);
}
