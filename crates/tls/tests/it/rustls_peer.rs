//! Both roles against rustls.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_tls::{CipherSuite, Credential, EarlyData, Group, HandshakeKind, Require};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;

use crate::support::{CLIENT_NAME, ML_DSA, NAME, P256, Pki, Side};

pub fn provider() -> CryptoProvider {
    CryptoProvider { kx_groups: aws_lc_rs::ALL_KX_GROUPS.to_vec(), ..aws_lc_rs::default_provider() }
}

fn key(credential: &Credential) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(credential.private_key().unwrap().to_pkcs8().expose().to_vec().into())
}

fn roots(pki: &Pki) -> Arc<rustls::RootCertStore> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(pki.authority.root().clone()).unwrap();
    roots.into()
}

/// It has a certificate, and sends early data when it can.
pub fn their_client(pki: &Pki, provider: CryptoProvider) -> Arc<rustls::ClientConfig> {
    let builder =
        rustls::ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_root_certificates(roots(pki));
    let mut config = builder.with_client_auth_cert(pki.client.chain().to_vec(), key(&pki.client)).unwrap();
    (config.alpn_protocols, config.enable_early_data) = (vec![b"h2".into(), b"http/1.1".into()], true);
    config.into()
}

/// It requires a client certificate, and takes early data.
fn their_server(pki: &Pki, provider: CryptoProvider) -> Arc<rustls::ServerConfig> {
    let provider = Arc::new(provider);
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(pki), provider.clone()).build().unwrap();
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_client_cert_verifier(verifier);
    let mut config = builder.with_single_cert(pki.server.chain().to_vec(), key(&pki.server)).unwrap();
    (config.alpn_protocols, config.max_early_data_size) = (vec![b"h2".into()], 1000);
    config.into()
}

struct Talk {
    ours: Side,
    theirs: rustls::Connection,
    their_data: Vec<u8>,
    they_saw_close: bool,
}

impl Talk {
    fn as_client(ours: Side, config: &Arc<rustls::ServerConfig>) -> Self {
        Self::new(ours, rustls::ServerConnection::new(config.clone()).unwrap().into())
    }

    fn as_server(ours: Side, config: &Arc<rustls::ClientConfig>) -> Self {
        let mut theirs = rustls::ClientConnection::new(config.clone(), NAME.try_into().unwrap()).unwrap();
        if let Some(mut early) = theirs.early_data() {
            early.write_all(b"early").unwrap();
        }
        Self::new(ours, theirs.into())
    }

    fn new(ours: Side, mut theirs: rustls::Connection) -> Self {
        theirs.set_buffer_limit(None);
        let mut talk = Self { ours, theirs, their_data: Vec::new(), they_saw_close: false };
        talk.settle();
        let material = talk.theirs.export_keying_material([0; 100], b"label", Some(b"context"));
        assert_eq!(material.unwrap(), talk.ours.exported());
        talk.exchange();
        talk
    }

    fn settle(&mut self) {
        while !self.ours.out.is_empty() || self.theirs.wants_write() {
            let (flight, mut reply) = (self.ours.take(), Vec::new());
            let mut flight = &flight[..];
            while !flight.is_empty() {
                self.theirs.read_tls(&mut flight).unwrap();
                self.theirs.process_new_packets().unwrap();
                self.they_saw_close = self.theirs.reader().read_to_end(&mut self.their_data).is_ok();
            }
            while self.theirs.wants_write() {
                self.theirs.write_tls(&mut reply).unwrap();
            }
            self.ours.feed(&reply);
            assert_eq!(self.ours.error, None);
        }
    }

    /// Sends several records each way.
    fn exchange(&mut self) {
        let data: Vec<u8> = (0..40_000_u32).map(|at| (at % 251) as u8).collect();
        self.ours.send(&data);
        self.theirs.writer().write_all(&data).unwrap();
        self.settle();
        assert!(std::mem::take(&mut self.ours.data) == data && std::mem::take(&mut self.their_data) == data);
    }
}

/// Mutual handshakes with Kemward as the client and as the server, each with its default groups and suites.
fn both_roles(pki: &Pki, provider: CryptoProvider) -> [Talk; 2] {
    let client = Side::client(pki.mutual_client().require(Require::None), None, SystemTime::now());
    let server = Side::server(pki.mutual_server(), SystemTime::now());
    [
        Talk::as_client(client, &their_server(pki, provider.clone())),
        Talk::as_server(server, &their_client(pki, provider)),
    ]
}

#[test]
fn every_group_that_rustls_has() {
    assert!(aws_lc_rs::ALL_KX_GROUPS.len() >= 6);
    for &theirs in aws_lc_rs::ALL_KX_GROUPS {
        let group = Group::from_code(theirs.name().into()).unwrap();
        let [client, server] = both_roles(&P256, CryptoProvider { kx_groups: vec![theirs], ..provider() });
        assert_eq!([client.ours.report().group, server.ours.report().group], [group; 2]);
        assert_eq!(client.ours.report().retry, group != Group::X25519_MLKEM768);
        assert_eq!(server.ours.report().quantum_safe.confidentiality, group.name().contains("MLKEM"));
    }
}

#[test]
fn every_suite() {
    for &suite in CipherSuite::all() {
        let mut provider = provider();
        provider.cipher_suites.retain(|theirs| u16::from(theirs.suite()) == suite.code());
        assert!(both_roles(&P256, provider).iter().all(|talk| talk.ours.report().cipher_suite == suite));
    }
}

#[test]
fn every_signature_type() {
    use KeyAlgorithm as K;
    for algorithm in
        [K::ML_DSA_44, K::ML_DSA_65, K::ML_DSA_87, K::P256, K::P384, K::P521, K::ED25519, K::RSA_2048]
    {
        let [client, server] = both_roles(&Pki::new(algorithm, algorithm), provider());
        for (talk, peer) in [(client, NAME), (server, CLIENT_NAME)] {
            let report = talk.ours.report();
            assert_eq!(report.peer_names, [peer]);
            assert_eq!(report.quantum_safe.server_authentication, Some(algorithm.is_quantum_safe()));
            assert_eq!(report.quantum_safe.client_authentication, Some(algorithm.is_quantum_safe()));
        }
    }
}

#[test]
fn names_and_protocols() {
    let client = Side::client(P256.mutual_client().alpn(["spdy", "h2"]), None, SystemTime::now());
    let talk = Talk::as_client(client, &their_server(&P256, provider()));
    let rustls::Connection::Server(theirs) = &talk.theirs else { unreachable!() };
    assert_eq!((theirs.server_name(), talk.ours.report().alpn.as_deref()), (Some(NAME), Some(&b"h2"[..])));

    let server = Side::server(P256.server().alpn(["http/1.1", "h2"]), SystemTime::now());
    let talk = Talk::as_server(server, &their_client(&P256, provider()));
    assert_eq!(talk.theirs.alpn_protocol(), Some(&b"http/1.1"[..]));
    assert_eq!(talk.ours.report().server_name.as_deref(), Some(NAME));
}

#[test]
fn key_updates_from_either_side_and_half_close() {
    for mut talk in both_roles(&P256, provider()) {
        talk.ours.tls.update_keys(&mut talk.ours.out).unwrap();
        talk.exchange();
        talk.theirs.refresh_traffic_keys().unwrap();
        talk.exchange();
        talk.exchange();

        talk.ours.tls.close(&mut talk.ours.out);
        talk.settle();
        assert!(talk.they_saw_close && !talk.ours.closed);
        talk.theirs.writer().write_all(b"late").unwrap();
        talk.theirs.send_close_notify();
        talk.settle();
        assert_eq!((&talk.ours.data[..], talk.ours.closed), (&b"late"[..], true));
    }
}

#[test]
fn resumption_with_early_data_as_the_client() {
    let (ours, theirs) = (ML_DSA.mutual_client().build().unwrap(), their_server(&ML_DSA, provider()));
    Talk::as_client(Side::client(&ours, None, SystemTime::now()), &theirs);
    for _ in 0..3 {
        let mut talk = Talk::as_client(Side::client(&ours, Some(b"early"), SystemTime::now()), &theirs);
        let (rustls::Connection::Server(server), mut early) = (&mut talk.theirs, Vec::new()) else {
            unreachable!()
        };
        server.early_data().unwrap().read_to_end(&mut early).unwrap();
        assert_eq!((&early[..], talk.ours.tls.early_data_accepted()), (&b"early"[..], Ok(5)));
        assert_eq!(talk.ours.report().handshake, HandshakeKind::Resumed);
        assert_eq!(talk.ours.report().quantum_safe.early_data, Some(true));
    }
}

#[test]
fn resumption_with_early_data_as_the_server() {
    let (ours, theirs) =
        (ML_DSA.mutual_server().early_data(1000).build().unwrap(), their_client(&ML_DSA, provider()));
    Talk::as_server(Side::server(&ours, SystemTime::now()), &theirs);
    for _ in 0..3 {
        let talk = Talk::as_server(Side::server(&ours, SystemTime::now()), &theirs);
        assert_eq!(talk.theirs.handshake_kind(), Some(rustls::HandshakeKind::Resumed));
        assert_eq!(
            (&talk.ours.early_data[..], talk.ours.report().early_data),
            (&b"early"[..], EarlyData::Accepted)
        );
        assert_eq!(talk.ours.report().peer_names, [CLIENT_NAME]);
    }
}
