//! What both sides of a row share: the chain, the group, the suite and the number of tickets.

use std::sync::Arc;

use clap::ValueEnum;
use kemward_crypto::{CipherSuite, Group, KeyAlgorithm};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::{CertificateDer, Credential, Trust};
use kemward_tls::ticket::{Session, SessionStore};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoServerSessionStorage;
use rustls::version::TLS13;
use rustls::{HandshakeKind, RootCertStore};

use crate::Result;

pub const NAME: &str = "localhost";
pub const GROUP: Group = Group::X25519_MLKEM768;
pub const SUITE: CipherSuite = CipherSuite::AES_256_GCM;
/// How many tickets a server sends, which is what `serve` does. A run fails on any other number.
pub const TICKETS: u8 = 2;

pub const MIB: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Side {
    Kemward,
    Rustls,
    /// Kemward with X25519 alone, as the baseline of a post-quantum mode.
    Classical,
    /// Kemward with ML-KEM alone, as the baseline of a hybrid or of QKD.
    Pure,
    /// Kemward with one worker, as the baseline of two.
    OneWorker,
    /// HAProxy on OpenSSL 3.6.
    Haproxy,
    /// nginx's stream module on OpenSSL 3.6.
    Nginx,
    /// Kemward without `--log` and `--admin`, as the baseline of their cost.
    Quiet,
    #[value(skip)]
    Observed,
    #[value(skip)]
    Lockstep,
    /// The library under an adapter or a handshake, called directly.
    Library,
    /// The `openssl` command.
    Openssl,
    /// The `age` command.
    Age,
}

#[derive(Clone)]
pub struct Setup {
    pub root: CertificateDer<'static>,
    pub credential: Credential,
    /// The kind of every measured handshake.
    pub kind: HandshakeKind,
    /// Whether the server answers a client's `close_notify` with its own. nginx does not.
    pub answers_close: bool,
}

impl Setup {
    pub fn new(algorithm: KeyAlgorithm, kind: HandshakeKind) -> Result<Self> {
        let authority = Authority::generate(&Options::new(algorithm).root_algorithm(algorithm))?;
        let credential = authority.issue(&Leaf::server([NAME]).algorithm(algorithm))?;
        Ok(Self { root: authority.root().clone(), credential, kind, answers_close: true })
    }

    pub fn resumes(&self) -> bool {
        self.kind == HandshakeKind::Resumed
    }

    /// For the handshakes that fetch the first tickets.
    pub fn first(&self) -> Self {
        Self { kind: HandshakeKind::Full, ..self.clone() }
    }

    /// Every handshake under it is a first meeting.
    pub fn trust(&self) -> Result<Trust> {
        Ok(Trust::new(vec![self.root.clone()])?.forgetful())
    }

    pub fn kemward_client(&self) -> Result<kemward_tls::ClientConfig> {
        let mut builder = kemward_tls::ClientConfig::builder(self.trust()?);
        if !self.resumes() {
            builder = builder.sessions(Some(Arc::new(Forgetful)));
        }
        Ok(builder.groups([GROUP]).cipher_suites([SUITE]).build()?)
    }

    pub fn kemward_server(&self) -> Result<kemward_tls::ServerConfig> {
        kemward_server(self.credential.clone())
    }

    pub fn rustls_client(&self) -> Result<Arc<rustls::ClientConfig>> {
        rustls_client(self.root.clone(), self.resumes())
    }

    /// Checks what the rustls end of a connection agreed on with the measured end.
    pub fn check(&self, witness: &rustls::Connection) -> Result {
        let agreed = (
            witness.handshake_kind(),
            witness.negotiated_key_exchange_group().map(|group| u16::from(group.name())),
            witness.negotiated_cipher_suite().map(|suite| u16::from(suite.suite())),
        );
        if witness.is_handshaking() || agreed != (Some(self.kind), Some(GROUP.code()), Some(SUITE.code())) {
            return Err(format!("the handshake is unfinished or of another kind: {agreed:x?}").into());
        }
        let rustls::Connection::Client(client) = witness else { return Ok(()) };
        if client.peer_certificates() != Some(self.credential.chain()) {
            return Err("the server sent another chain".into());
        }
        match client.tls13_tickets_received() {
            tickets if tickets == u32::from(TICKETS) => Ok(()),
            tickets => Err(format!("the server sent {tickets} tickets, not {TICKETS}").into()),
        }
    }
}

/// Takes each ticket and drops it, as rustls does with resumption off, so both derive its secret.
struct Forgetful;

impl SessionStore for Forgetful {
    fn put(&self, _: Session) {}

    fn take(&self, _: &str, _: &dyn Fn(&Session) -> bool) -> Option<Session> {
        None
    }

    fn forget(&self, _: &str) {}
}

pub fn kemward_server(credential: Credential) -> Result<kemward_tls::ServerConfig> {
    let builder = kemward_tls::ServerConfig::builder().credential(credential).tickets(TICKETS);
    Ok(builder.groups([GROUP]).cipher_suites([SUITE]).build()?)
}

pub fn rustls_client(root: CertificateDer<'_>, resumes: bool) -> Result<Arc<rustls::ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(root)?;
    let builder =
        rustls::ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    if !resumes {
        config.resumption = Resumption::disabled();
    }
    Ok(Arc::new(config))
}

pub fn rustls_server(credential: &Credential) -> Result<Arc<rustls::ServerConfig>> {
    let key = PrivatePkcs8KeyDer::from(credential.private_key().unwrap().to_pkcs8().expose().to_vec());
    let builder =
        rustls::ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
    let mut config =
        builder.with_no_client_auth().with_single_cert(credential.chain().to_vec(), key.into())?;
    config.send_tls13_tickets = TICKETS.into();
    config.ticketer = aws_lc_rs::Ticketer::new()?;
    config.session_storage = Arc::new(NoServerSessionStorage {});
    Ok(Arc::new(config))
}

fn provider() -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    provider.kx_groups.retain(|group| u16::from(group.name()) == GROUP.code());
    provider.cipher_suites.retain(|suite| u16::from(suite.suite()) == SUITE.code());
    Arc::new(provider)
}
