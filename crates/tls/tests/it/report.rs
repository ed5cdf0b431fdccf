//! The protection report, and the policy that reads it.

use std::time::SystemTime;

use kemward_pki::ca::Leaf;
use kemward_tls::{Alert, Error, Group, PROBE_SIGNAL, Require, Shortfall, Trust};
use serde_json::json;

use crate::support::{CLIENT_NAME, MIXED, ML_DSA, NAME, P256, Pair, Side, shortfall};

#[test]
fn a_full_ml_dsa_handshake_has_every_documented_field() {
    let pair = Pair::connect(ML_DSA.mutual_client().alpn(["h2"]), ML_DSA.mutual_server().alpn(["h2"]));
    let expected = json!({
        "verdict": "quantum-safe", "version": "TLSv1.3", "unknown_ticket": false,
        "peer_names": [CLIENT_NAME], "handshake": "full", "authentication": "signature",
        "group": "X25519MLKEM768", "cipher_suite": "TLS_AES_256_GCM_SHA384", "retry": false, "hqrt": false,
        "qkd": "off", "early_data": "none", "server_name": NAME, "alpn": "h2", "signature_scheme": "mldsa65",
        "authentication_kem": null, "cached_certificate": false,
        "quantum_safe": {"confidentiality": true, "forward_secrecy": true, "server_authentication": true,
                         "client_authentication": true, "early_data": null},
    });
    assert_eq!(serde_json::to_value(pair.report()).unwrap(), expected);
    assert_eq!(pair.client.report().peer_names, [NAME]);
    assert_eq!(pair.client.tls.peer_certificates(), ML_DSA.server.chain());
    assert_eq!(pair.server.tls.peer_certificates(), ML_DSA.client.chain());
}

#[test]
fn confidentiality_follows_the_group() {
    for &group in Group::defaults() {
        let verdicts =
            Pair::connect(P256.classical_client().groups([group]), P256.server()).report().quantum_safe;
        assert_eq!([verdicts.confidentiality, verdicts.forward_secrecy], [group.name().contains("MLKEM"); 2]);
        assert_eq!((verdicts.server_authentication, verdicts.client_authentication), (Some(false), None));
    }
}

#[test]
fn an_ml_dsa_leaf_under_an_ecdsa_root_is_not_quantum_safe() {
    let report = Pair::connect(MIXED.mutual_client(), MIXED.mutual_server()).report();
    assert_eq!(report.signature_scheme.unwrap().name(), "mldsa65");
    assert_eq!(
        [report.quantum_safe.server_authentication, report.quantum_safe.client_authentication],
        [Some(false); 2]
    );
}

#[test]
fn a_server_refuses_a_classical_client_before_it_answers() {
    let pair = Pair::attempt(P256.classical_client(), P256.server().require(Require::KeyExchange));
    assert_eq!(shortfall(&pair.server), Shortfall::KeyExchange);
    assert_eq!(pair.flights[1], [21, 3, 3, 0, 2, 2, Alert::INSUFFICIENT_SECURITY.code()]);
    assert_eq!(pair.server.error.unwrap().to_string(), "the key exchange, X25519, is not quantum-safe");
}

#[test]
fn a_client_refuses_a_classical_server_by_default() {
    let mut pair = Pair::attempt(P256.client(), P256.server().groups([Group::P256]));
    assert_eq!(shortfall(&pair.client), Shortfall::KeyExchange);
    assert_eq!(pair.server.error, Some(Error::PeerAlert(Alert::INSUFFICIENT_SECURITY)));
    assert_eq!(pair.client.tls.send(b"secret", &mut pair.client.out).err(), pair.client.error);
    assert!(pair.client.out.is_empty() && !pair.client.was_established && !pair.server.was_established);
}

#[test]
fn require_all_refuses_a_weak_server_without_showing_it_the_client_certificate() {
    let client = MIXED.client().credential(ML_DSA.client.clone()).require(Require::All);
    let pair = Pair::attempt(client, MIXED.server().client_trust(ML_DSA.trust()));
    assert_eq!(shortfall(&pair.client), Shortfall::ServerAuthentication);
    assert!(pair.flights[2].len() < 50, "only the alert is sent");
}

#[test]
fn require_all_refuses_a_weak_client_and_releases_none_of_its_data() {
    let server = ML_DSA.server().client_trust(MIXED.trust()).require(Require::All);
    let mut pair =
        Pair::start(ML_DSA.client().credential(MIXED.client.clone()), server, None, SystemTime::now());
    pair.server.feed(&pair.client.take());
    pair.client.feed(&pair.server.take());
    pair.client.send(b"right behind Finished");
    pair.settle();
    assert_eq!(shortfall(&pair.server), Shortfall::ClientAuthentication);
    assert!(pair.server.data.is_empty() && !pair.server.was_established);
}

#[test]
fn require_all_picks_the_quantum_safe_credential_and_passes_a_full_chain() {
    let trust = Trust::new(vec![P256.authority.root().clone(), ML_DSA.authority.root().clone()]).unwrap();
    let server = P256.server().credential(ML_DSA.server.clone()).require(Require::All).build().unwrap();
    let report =
        Pair::connect(kemward_tls::ClientConfig::builder(trust).require(Require::All), &server).report();
    assert_eq!(report.quantum_safe.server_authentication, Some(true));
}

#[test]
fn only_allowed_names_get_in() {
    let server = P256.mutual_server().allow("APP.example.").allow("0:0:0:0:0:0:0:1").build().unwrap();
    let named = |name| P256.client().credential(P256.authority.issue(&Leaf::client([name])).unwrap());
    Pair::connect(named(CLIENT_NAME), &server);
    Pair::connect(named("::1"), &server);
    let pair = Pair::attempt(named("app.example.org"), &server);
    assert_eq!(shortfall(&pair.server), Shortfall::NotAllowed);
    assert_eq!(pair.client.error, Some(Error::PeerAlert(Alert::ACCESS_DENIED)));
}

#[test]
fn a_protocol_name_stays_text() {
    let name = b"a\n\xff";
    let report = Pair::connect(P256.client().alpn([name]), P256.server().alpn([name])).report();
    assert_eq!(serde_json::to_value(report).unwrap()["alpn"], r"a\n\xff");
}

#[test]
fn a_probe_is_known_however_its_handshake_ends() {
    let [plain, probe] =
        [false, true].map(|is_probe| Pair::connect(P256.client().probe(is_probe), P256.server()));
    assert_eq!(plain.report(), probe.report());
    assert_eq!([plain, probe].map(|pair| pair.server.tls.is_from_probe()), [false, true]);

    let refused =
        Pair::attempt(P256.classical_client().probe(true), P256.server().require(Require::KeyExchange));
    assert!(refused.server.error.is_some() && refused.server.tls.is_from_probe());

    let mut server = Side::server(P256.server(), SystemTime::now());
    let tls_1_0 = [22, 3, 1, 0, 47, 1, 0, 0, 43, 3, 1];
    server
        .feed(&[&tls_1_0[..], &[7; 32], &[0, 0, 4, 0, 0x2f], &PROBE_SIGNAL.to_be_bytes(), &[1, 0]].concat());
    assert_eq!(server.error, Some(kemward_tls::Incompatible::Version.into()));
    assert!(server.tls.is_from_probe());
}
