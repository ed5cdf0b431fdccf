//! What two sides agree on, and how they fail when they cannot.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::Leaf;
use kemward_tls::{
    Alert, ChainError, CipherSuite, ClientConfig, Connection, Error, Group, Incompatible, ServerConfig,
    SignatureScheme, Trust,
};

use crate::support::modes::{Mode, mode};
use crate::support::reference::{HANDSHAKE, find_extension, record, vector, with_extension};
use crate::support::wiretap::Wiretap;
use crate::support::{ML_DSA, P256, Pair, Pki, Side};

/// Within a hello.
const SESSION_ID: std::ops::Range<usize> = 39..71;

#[test]
fn a_retry_reaches_every_group() {
    for &group in &Group::all()[1..] {
        let client = P256.classical_client().groups(Group::all().to_vec());
        let report = Pair::connect(client, P256.server().groups([group])).report();
        assert_eq!((report.group, report.retry), (group, true));
    }
}

#[test]
fn a_server_takes_a_post_quantum_share_that_it_has_over_a_retry() {
    let report =
        Pair::connect(P256.client().groups([Group::MLKEM1024, Group::X25519_MLKEM768]), P256.server())
            .report();
    assert_eq!((report.group, report.retry), (Group::MLKEM1024, false));
}

#[test]
fn a_listed_hybrid_is_asked_for_when_only_a_classical_share_came() {
    let groups = [Group::X25519, Group::X25519_MLKEM768];
    let report = Pair::connect(P256.client().groups(groups), P256.server().groups(groups)).report();
    assert_eq!((report.group, report.retry), (Group::X25519_MLKEM768, true));
}

#[test]
fn a_small_hello_reaches_the_hybrid_through_a_retry() {
    let pair = Pair::connect(P256.client().small_hello(true), P256.server());
    assert!(pair.flights[0].len() < 400, "{}", pair.flights[0].len());
    assert_eq!((pair.report().group, pair.report().retry), (Group::X25519_MLKEM768, true));
}

#[test]
fn nothing_in_common_is_named() {
    let (client, server) = (|| P256.client(), || P256.server());
    let cases = [
        (client().groups([Group::MLKEM768]), server().groups([Group::MLKEM1024]), Incompatible::Group, 40),
        (
            client().cipher_suites([CipherSuite::AES_128_GCM]),
            server().cipher_suites([CipherSuite::AES_256_GCM]),
            Incompatible::CipherSuite,
            40,
        ),
        (client().alpn(["h2"]), server().alpn(["imap"]), Incompatible::Alpn, 120),
    ];
    for (client, server, cause, alert) in cases {
        let pair = Pair::attempt(client, server);
        assert_eq!(pair.server.error, Some(cause.into()));
        assert!(matches!(pair.client.error, Some(Error::PeerAlert(sent)) if sent.code() == alert));
    }
}

#[test]
fn alpn_on_one_side_only_is_no_error() {
    assert_eq!(Pair::connect(P256.client().alpn(["h2"]), P256.server()).report().alpn, None);
    assert_eq!(Pair::connect(P256.client(), P256.server().alpn(["h2"])).report().alpn, None);
}

#[test]
fn a_server_picks_the_credential_by_name_then_root_then_its_own_order() {
    let other_name = P256.authority.issue(&Leaf::server(["other.example"])).unwrap();
    let server = ServerConfig::builder().credential(other_name).credential(ML_DSA.server.clone());
    let server = server.credential(P256.server.clone()).build().unwrap();
    let both = Trust::new(vec![P256.authority.root().clone(), ML_DSA.authority.root().clone()]).unwrap();
    for (trust, expected) in
        [(P256.trust(), &P256.server), (ML_DSA.trust(), &ML_DSA.server), (both, &ML_DSA.server)]
    {
        let pair = Pair::connect(ClientConfig::builder(trust), &server);
        assert!(pair.client.tls.peer_certificates() == expected.chain());
    }
}

#[test]
fn a_client_picks_the_credential_whose_root_the_server_names() {
    let client = P256.client().credential(ML_DSA.client.clone()).credential(P256.client.clone());
    assert!(
        Pair::connect(client, P256.mutual_server()).server.tls.peer_certificates() == P256.client.chain()
    );
}

#[test]
fn a_server_whose_key_the_client_cannot_verify_says_so() {
    let hello = Side::client(ML_DSA.client(), None, SystemTime::now()).take();
    let mut server = Side::server(ML_DSA.server(), SystemTime::now());
    server.feed(&record(HANDSHAKE, &with_extension(&hello[5..], 13, Some(&vector(2, &[4, 3])))));
    assert_eq!(server.error, Some(Incompatible::SignatureScheme.into()));
}

#[test]
fn a_bad_chain_is_refused_with_its_alert() {
    let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
    let issue = |leaf| ServerConfig::builder().credential(P256.authority.issue(&leaf).unwrap());
    let cases = [
        (issue(Leaf::server(["other.example"])), Alert::BAD_CERTIFICATE),
        (issue(Leaf::server(["db.example"]).validity(now - 2 * day, now - day)), Alert::CERTIFICATE_EXPIRED),
        (issue(Leaf::client(["db.example"])), Alert::UNSUPPORTED_CERTIFICATE),
        (ML_DSA.server(), Alert::UNKNOWN_CA),
    ];
    for (server, alert) in cases {
        let pair = Pair::attempt(P256.client(), server);
        assert!(matches!(pair.client.error, Some(Error::Certificate(_))));
        assert_eq!(pair.server.error, Some(Error::PeerAlert(alert)));
    }
}

#[test]
fn a_server_that_asks_for_a_certificate_requires_a_trusted_one() {
    let pair = Pair::attempt(P256.client(), P256.mutual_server());
    assert_eq!(pair.server.error, Some(Error::CertificateRequired));
    assert_eq!(pair.client.error, Some(Error::PeerAlert(Alert::CERTIFICATE_REQUIRED)));

    let pair = Pair::attempt(P256.client().credential(ML_DSA.client.clone()), P256.mutual_server());
    assert!(matches!(pair.server.error, Some(Error::Certificate(ChainError::UnknownIssuer { .. }))));
}

#[test]
fn an_address_is_not_sent_as_a_server_name() {
    let (config, mut hello) = (P256.client().build().unwrap(), Vec::new());
    Connection::client(&config, "192.0.2.1".try_into().unwrap(), SystemTime::now(), &mut hello).unwrap();
    assert_eq!(find_extension(&hello[5..], 0), None);
}

#[test]
fn another_protocol_is_named_at_its_first_byte() {
    let mut server = Side::server(P256.server(), SystemTime::now());
    server.feed(b"G");
    let mut client = Side::client(P256.client(), None, SystemTime::now());
    client.feed(b"HTTP/1.1 400");
    assert_eq!([server.error, client.error], [Some(Error::NotTls), Some(Error::NotTls)]);
}

#[test]
fn a_retry_must_ask_for_something_new_that_was_offered() {
    let retry = Wiretap::at(mode("retry"), 1).intercept().remove(0).bytes;
    for (group, is_legal) in [(Group::P256, true), (Group::X25519_MLKEM768, false), (Group::P384, false)] {
        let config = P256.client().groups([Group::X25519_MLKEM768, Group::P256]);
        let mut client = Side::client(config, None, SystemTime::now());
        let mut retry = with_extension(&retry, 51, Some(&group.code().to_be_bytes()));
        retry[SESSION_ID].copy_from_slice(&client.take()[5..][SESSION_ID]);
        client.feed(&record(HANDSHAKE, &retry));
        assert_eq!(
            client.error.and_then(|error| error.alert()),
            (!is_legal).then_some(Alert::ILLEGAL_PARAMETER)
        );
    }
}

#[test]
fn a_second_hello_must_keep_to_the_first() {
    let name = vector(2, &[&[0][..], &vector(2, b"other.example")].concat());
    let cases = [
        ("resumed after a retry", 41, None, Alert::MISSING_EXTENSION),
        ("retry", 0, Some(&name[..]), Alert::ILLEGAL_PARAMETER),
        ("retry", 42, Some(&[]), Alert::ILLEGAL_PARAMETER),
        ("retry", 51, Some(&[0, 0]), Alert::ILLEGAL_PARAMETER),
    ];
    for (name, extension, body, alert) in cases {
        let mut tap = Wiretap::at(mode(name), 2);
        let mut flight = tap.intercept();
        flight[0].bytes = with_extension(&flight[0].bytes, extension, body);
        tap.deliver(&flight);
        assert_eq!(tap.pair.server.error.and_then(|error| error.alert()), Some(alert), "{extension}");
    }
}

#[test]
fn a_peer_may_sign_only_with_an_enabled_scheme() {
    let pair = Pair::attempt(P256.client().signature_schemes([SignatureScheme::ED25519]), P256.server());
    assert_eq!(pair.server.error, Some(Incompatible::SignatureScheme.into()));

    // An RSA key fits all three, so only the configuration stands against the last two.
    static RSA: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::RSA_2048, KeyAlgorithm::P256));
    let schemes =
        [SignatureScheme::RSA_PSS_SHA256, SignatureScheme::RSA_PSS_SHA384, SignatureScheme::RSA_PKCS1_SHA256];
    let client = || {
        RSA.client().signature_schemes([SignatureScheme::RSA_PSS_SHA256, SignatureScheme::RSA_PKCS1_SHA256])
    };
    for (scheme, alert) in
        schemes.into_iter().zip([None, Some(Alert::ILLEGAL_PARAMETER), Some(Alert::ILLEGAL_PARAMETER)])
    {
        let mut tap = Wiretap::at(&Mode { client, server: || RSA.server(), ..*mode("full") }, 1);
        let mut flight = tap.intercept();
        flight[3].bytes[4..6].copy_from_slice(&scheme.code().to_be_bytes());
        tap.deliver(&flight);
        assert_eq!(tap.pair.client.error.and_then(|error| error.alert()), alert);
    }
}
