//! Turns flags into the engine's configuration.

use std::sync::Arc;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Options};
use kemward_tls::ticket::{MemorySessions, ProcessStore, TicketKeys};
use kemward_tls::{Builder, ClientConfig, Credential, Group, Require, ServerConfig, SignatureScheme, Trust};

use crate::flags::Flags;
use crate::{Result, other};

/// What BoringSSL's tickets allow, and so what the cases are written around.
const MAX_EARLY_DATA: u32 = 14_336;

pub enum Endpoint {
    Client(ClientConfig),
    Server(ServerConfig),
}

/// What a case's connections share.
pub struct Shared {
    trust: Trust,
    sessions: Arc<MemorySessions>,
    keys: Arc<TicketKeys>,
    store: Arc<ProcessStore>,
}

impl Shared {
    pub fn new(flags: &Flags) -> Result<Self> {
        // The cases decide by flag whether a chain is good, so the roots only fill `certificate_authorities`.
        let trust = match flags.texts("-trust-cert").last().and_then(|path| Trust::load(path).ok()) {
            Some(trust) => trust,
            None => Authority::generate(&Options::new(KeyAlgorithm::P256)).map_err(other)?.trust(),
        };
        Ok(Self {
            trust,
            sessions: Arc::default(),
            keys: TicketKeys::generate()?.into(),
            store: Arc::default(),
        })
    }

    pub fn endpoint(&self, flags: &Flags) -> Result<Endpoint> {
        if !flags.has("-server") {
            let client = common(ClientConfig::builder(self.trust.clone()), flags)?
                .alpn(protocols(flags.value("-advertise-alpn").unwrap_or_default()))
                .small_hello(flags.has("-no-key-shares"))
                .sessions(Some(self.sessions.clone()));
            return client.build().map(Endpoint::Client).map_err(other);
        }
        let mut server = common(ServerConfig::builder(), flags)?
            .alpn(flags.value("-select-alpn").filter(|protocol| !protocol.is_empty()))
            .tickets(if flags.has("-no-ticket") { 0 } else { 2 })
            .ticket_lifetime(std::time::Duration::from_secs(2 * 24 * 3600))
            .ticket_keys(self.keys.clone())
            .early_data(if flags.has("-enable-early-data") { MAX_EARLY_DATA } else { 0 })
            .early_data_store(self.store.clone());
        if flags.has("-reject-alpn") {
            server = server.alpn(["one that no client offers"]);
        }
        if flags.has("-require-any-client-certificate") || flags.has("-verify-peer") {
            server = server.client_trust(self.trust.clone());
        }
        server.build().map(Endpoint::Server).map_err(other)
    }
}

fn common<Side>(builder: Builder<Side>, flags: &Flags) -> Result<Builder<Side>> {
    // The cases expect these schemes to be off until a flag turns them on.
    let off_by_default = [KeyAlgorithm::P521, KeyAlgorithm::ED25519, KeyAlgorithm::RSA_PSS];
    let is_default = |scheme: &SignatureScheme| {
        !scheme.is_quantum_safe() && !off_by_default.contains(&scheme.key_algorithm())
    };
    let mut builder = builder
        .require(Require::None)
        .signature_schemes(SignatureScheme::defaults().iter().copied().filter(is_default));
    if flags.has("-curves") {
        builder = builder.groups(flags.codes("-curves").filter_map(Group::from_code));
    }
    if flags.has("-verify-prefs") {
        builder =
            builder.signature_schemes(flags.codes("-verify-prefs").filter_map(SignatureScheme::from_code));
    }
    let mut files: Vec<_> = flags.texts("-cert-file").zip(flags.texts("-key-file")).collect();
    if files.len() > flags.values("-new-x509-credential").count() {
        // The default credential is named first and tried last.
        files.rotate_left(1);
    }
    for (chain, key) in files {
        builder = builder.credential(Credential::load(chain, key).map_err(other)?);
    }
    Ok(builder)
}

fn protocols(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = *list.split_off_first()?;
        list.split_off(..usize::from(len))
    })
}
