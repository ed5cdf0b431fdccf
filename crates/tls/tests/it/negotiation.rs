//! What two sides agree on, and how they fail when they cannot.

use std::time::{Duration, SystemTime};

use kemward_pki::ca::Leaf;
use kemward_tls::{
    Alert, ChainError, CipherSuite, ClientConfig, Connection, Error, Group, Incompatible, ServerConfig, Trust,
};

use crate::support::reference::{HANDSHAKE, find_extension, record, vector, with_extension};
use crate::support::{ML_DSA, P256, Pair, Side};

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
