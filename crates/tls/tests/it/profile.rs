//! The CNSA 2.0 profile, and signature schemes beyond the usual ones.

use std::sync::LazyLock;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_tls::{
    CipherSuite, ConfigError, Error, Group, Incompatible, Preference, Profile, SignatureScheme,
};

use crate::resumption::{shared_keys, shared_sessions};
use crate::support::reference::find_extension;
use crate::support::{Built, ML_DSA, P256, Pair, Pki, Side};

static LEVEL_5: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_DSA_87));
static WEAK_ROOT: LazyLock<Pki> =
    LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_DSA_65));

#[test]
fn cnsa2_on_either_side_settles_on_its_algorithms() {
    let pairs = [
        Pair::connect(LEVEL_5.client().profile(Profile::Cnsa2).hqrt(Preference::Require), LEVEL_5.server()),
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
