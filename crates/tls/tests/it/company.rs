//! Chains with critical policies and with name constraints, in handshakes.

use std::time::SystemTime;

use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::{Credential, Trust};
use kemward_testkit::vectors;
use kemward_tls::{ClientConfig, Connection, KeyAlgorithm, ServerConfig};
use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;

use crate::rustls_peer::provider;
use crate::support::{Built, P256, Pair, Side};

#[test]
fn both_sides_take_critical_policies_and_directory_name_constraints() {
    for (case, file, cause) in [
        ("critical-policies", "on-intermediate.pem", None),
        ("critical-policies", "on-leaf.pem", None),
        ("critical-policies", "unknown-extension.pem", Some("unknown critical extension")),
        ("directory-name", "inside.pem", None),
        ("directory-name", "outside.pem", Some("may not certify")),
    ] {
        let Some(folder) = vectors(&format!("../cases/{case}")) else { return };
        let trust = Trust::load(folder.join("ca.pem")).unwrap();
        let credential = Credential::load(folder.join(file), folder.join("leaf.key")).unwrap();
        let server = P256.server().client_trust(trust.clone());
        let server = Pair::attempt(P256.client().credential(credential.clone()), server).server;

        let (config, now, mut hello) = (ClientConfig::builder(trust).built(), SystemTime::now(), Vec::new());
        let tls = Connection::client(&config, "www.example.com".try_into().unwrap(), now, &mut hello);
        let mut client = Side::new(tls.unwrap(), hello, now);
        client.feed(&[]);
        let mut peer = Side::server(ServerConfig::builder().credential(credential), now);
        peer.feed(&client.take());
        client.feed(&peer.take());

        for side in [client, server] {
            let error = side.error.as_ref().map(ToString::to_string).unwrap_or_default();
            assert_eq!(side.was_established, cause.is_none(), "{file}: {error}");
            assert!(error.contains(cause.unwrap_or_default()), "{file}: {error}");
        }
    }
}

#[test]
fn under_our_constraints_rustls_takes_hosts_and_refuses_uris() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256).permit("example")).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.root().clone()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).build().unwrap();
    for (name, is_taken) in [("app.example", true), ("spiffe://app.example/a", false)] {
        let issued = authority.issue(&Leaf::client([name])).unwrap();
        let outcome = verifier.verify_client_cert(&issued.chain()[0], &issued.chain()[1..], UnixTime::now());
        assert_eq!(outcome.is_ok(), is_taken, "{name}");
    }
}
