//! Work that a handshake hands to its caller, so that a slow key or store never blocks inside the engine.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::{KeyAlgorithm, KeyError, KeyHandle, PublicKey, Secret, SignatureScheme};
use kemward_pki::{CertificateDer, ChainError, Credential, ServerName, Trust, VerifiedChain};

use super::{Context, Next};
use crate::config::Selector;
use crate::config::qkd::{KeyAnswer, KeyRequest};
use crate::error::Result;
use crate::ticket::{EarlyDataStore, TicketId};
use crate::wire::certificate::Verifiable;
use crate::{Error, Incompatible, Misuse, PeerOffer, ServerConfig};

/// Work that must be done before a handshake goes on. [`Request::perform`] does any kind.
#[non_exhaustive]
pub enum Request {
    /// Sign the handshake.
    Sign(SignRequest),
    /// Open a KEM ciphertext with this side's long-term key.
    Decapsulate(DecapsulateRequest),
    /// Validate the peer's certificate chain.
    CheckChain(ChainRequest),
    /// Register or claim tickets in the store that keeps early data to one use.
    Store(StoreRequest),
    /// Take or keep QKD keys.
    Keys(KeyRequest),
    /// Choose a server's configuration, under [`ServerConfig::selecting`].
    Configure(ConfigureRequest),
    /// Give a client's credentials, under [`late_credentials`](crate::Builder::late_credentials).
    Credentials(CredentialsRequest),
}

/// The result of a [`Request`], for [`Connection::answer`](crate::Connection::answer).
pub struct Answer(Reply);

enum Reply {
    Signature(Result<Vec<u8>>),
    Secret(Result<Secret>),
    Chain(Result<VerifiedChain>),
    Registered(Vec<TicketId>),
    Claimed(bool),
    Keys(KeyAnswer),
    Config(std::result::Result<ServerConfig, Incompatible>),
    Credentials(Vec<Credential>),
}

/// A signature to make.
pub struct SignRequest {
    pub(crate) key: KeyHandle,
    pub(crate) scheme: SignatureScheme,
    pub(crate) message: Vec<u8>,
}

/// A ciphertext to open.
pub struct DecapsulateRequest {
    pub(crate) key: KeyHandle,
    pub(crate) ciphertext: Vec<u8>,
}

/// A chain to validate.
pub struct ChainRequest {
    pub(crate) trust: Trust,
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) ocsp_responses: Vec<Vec<u8>>,
    /// `None` for a client's chain.
    pub(crate) server: Option<ServerName<'static>>,
    pub(crate) now: SystemTime,
}

/// A ClientHello that needs a configuration.
pub struct ConfigureRequest {
    pub(crate) offer: Box<PeerOffer>,
    pub(crate) selector: Selector,
}

/// A server's request for a certificate.
pub struct CredentialsRequest(pub(crate) Box<PeerOffer>);

/// A call to an [`EarlyDataStore`].
pub struct StoreRequest {
    store: Arc<dyn EarlyDataStore>,
    call: StoreCall,
}

enum StoreCall {
    Register { count: usize, lifetime: Duration },
    Claim(TicketId),
}

impl Request {
    /// Does the work. Only a call to an outside key, store or key manager ever waits.
    pub async fn perform(self) -> Answer {
        Answer(match self {
            Self::Sign(SignRequest { key, scheme, message }) => {
                Reply::Signature(key.sign(scheme, &message).await.map_err(Error::from))
            }
            Self::Decapsulate(DecapsulateRequest { key, ciphertext }) => {
                Reply::Secret(key.decapsulate(&ciphertext).await.map_err(Error::from_kem))
            }
            Self::CheckChain(ChainRequest { trust, chain, server, now, .. }) => {
                let outcome = match server {
                    Some(name) => trust.verify_server(chain, &name, now),
                    None => trust.verify_client(chain, now),
                };
                Reply::Chain(outcome.map_err(Error::from))
            }
            Self::Configure(ConfigureRequest { offer, selector }) => {
                Reply::Config(selector(&offer).ok_or(Incompatible::ServerName))
            }
            Self::Credentials(_) => Reply::Credentials(Vec::new()),
            Self::Keys(request) => Reply::Keys(request.perform().await),
            Self::Store(StoreRequest { store, call }) => match call {
                StoreCall::Register { count, lifetime } => {
                    Reply::Registered(store.register(count, lifetime).await)
                }
                StoreCall::Claim(ticket) => Reply::Claimed(store.claim(ticket).await),
            },
        })
    }

    /// Whether the work holds its thread for about a millisecond or more, and so belongs off an event loop.
    pub fn is_slow(&self) -> bool {
        matches!(self, Self::Sign(SignRequest { key, .. }) | Self::Decapsulate(DecapsulateRequest { key, .. }) if key.is_blocking())
    }
}

impl SignRequest {
    /// The public half of the key that must sign.
    pub fn public_key(&self) -> &PublicKey {
        self.key.public_key()
    }

    /// The signature scheme to use.
    pub fn scheme(&self) -> SignatureScheme {
        self.scheme
    }

    /// The whole message to sign, which is not hashed yet.
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// Answers with the caller's own signature. An error, or a signature that does not verify, ends the handshake.
    pub fn answer(self, signature: std::result::Result<Vec<u8>, KeyError>) -> Answer {
        let checked = self.key.check_signature(self.scheme, &self.message, signature);
        Answer(Reply::Signature(checked.map_err(Error::from)))
    }
}

impl DecapsulateRequest {
    /// The public half of the key that the ciphertext is for.
    pub fn public_key(&self) -> &PublicKey {
        self.key.public_key()
    }

    /// The ciphertext, as the peer sent it.
    pub fn ciphertext(&self) -> &[u8] {
        &self.ciphertext
    }

    /// Answers with the secret that the caller recovered. An error ends the handshake.
    pub fn answer(self, secret: std::result::Result<Secret, KeyError>) -> Answer {
        Answer(Reply::Secret(secret.map_err(|cause| Error::Crypto(cause.into()))))
    }
}

impl PeerOffer {
    pub(crate) fn of(peer: &Verifiable<'_>) -> Self {
        let is_listed = |key: &KeyAlgorithm| {
            let signatures =
                key.schemes().filter(|scheme| scheme.signs_handshakes()).map(|scheme| scheme.code());
            signatures.chain(key.authentication_code()).any(|code| peer.schemes.contains(code))
        };
        Self {
            keys: KeyAlgorithm::all().iter().copied().filter(is_listed).collect(),
            authorities: peer.authorities.iter().flat_map(|names| names.iter()).map(Vec::from).collect(),
            ..Self::default()
        }
    }
}

impl ChainRequest {
    /// The peer's certificates, leaf first.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.chain
    }

    /// Under [`request_ocsp`](crate::Builder::request_ocsp), what the server stapled to each certificate, unchecked.
    ///
    /// An entry is empty where it stapled nothing. A chain that the client remembered has no entries.
    pub fn ocsp_responses(&self) -> &[Vec<u8>] {
        &self.ocsp_responses
    }

    /// Answers with the caller's own validation of [`ChainRequest::chain`], in place of the configured roots.
    ///
    /// Revocation lists and a profile are then the caller's to apply.
    pub fn answer(self, outcome: std::result::Result<VerifiedChain, ChainError>) -> Answer {
        Answer(Reply::Chain(outcome.map_err(Error::from)))
    }
}

impl ConfigureRequest {
    /// What the client asks for.
    pub fn offer(&self) -> &PeerOffer {
        &self.offer
    }

    /// Answers in place of the configured function. An error turns the client away, with the alert for it.
    pub fn answer(self, config: std::result::Result<ServerConfig, Incompatible>) -> Answer {
        Answer(Reply::Config(config))
    }
}

impl CredentialsRequest {
    /// What the server asks for.
    pub fn offer(&self) -> &PeerOffer {
        &self.0
    }

    /// Adds these to the configured credentials, for this connection. The one that suits the server best is presented.
    pub fn answer(self, credentials: impl IntoIterator<Item = Credential>) -> Answer {
        Answer(Reply::Credentials(credentials.into_iter().collect()))
    }
}

/// What a handshake does with the result of a request.
pub trait Continuation<T>: FnOnce(T, &mut Context<'_>) -> Result<Next> + Send + Sync + 'static {}

impl<T, F: FnOnce(T, &mut Context<'_>) -> Result<Next> + Send + Sync + 'static> Continuation<T> for F {}

macro_rules! suspend {
    ($request:expr, $reply:ident($value:ident) => $argument:expr, $then:ident) => {
        Ok(Next::Suspend(
            $request,
            Box::new(move |answer, cx| match answer.0 {
                Reply::$reply($value) => $then($argument, cx),
                _ => Err(Error::Misuse(Misuse::WrongAnswer)),
            }),
        ))
    };
}

pub fn sign(request: SignRequest, then: impl Continuation<Vec<u8>>) -> Result<Next> {
    suspend!(Request::Sign(request), Signature(signature) => signature?, then)
}

pub fn check_chain(request: ChainRequest, then: impl Continuation<VerifiedChain>) -> Result<Next> {
    suspend!(Request::CheckChain(request), Chain(chain) => chain?, then)
}

/// As [`check_chain`], for a handshake that can go on without the chain.
pub fn try_chain(request: ChainRequest, then: impl Continuation<Result<VerifiedChain>>) -> Result<Next> {
    suspend!(Request::CheckChain(request), Chain(outcome) => outcome, then)
}

pub fn decapsulate(request: DecapsulateRequest, then: impl Continuation<Secret>) -> Result<Next> {
    suspend!(Request::Decapsulate(request), Secret(secret) => secret?, then)
}

pub fn configure(request: ConfigureRequest, then: impl Continuation<ServerConfig>) -> Result<Next> {
    suspend!(Request::Configure(request), Config(config) => config?, then)
}

pub fn credentials(request: CredentialsRequest, then: impl Continuation<Vec<Credential>>) -> Result<Next> {
    suspend!(Request::Credentials(request), Credentials(credentials) => credentials, then)
}

pub fn take_keys(request: KeyRequest, then: impl Continuation<KeyAnswer>) -> Result<Next> {
    suspend!(Request::Keys(request), Keys(answer) => answer, then)
}

impl Answer {
    /// Only keys are asked for after the handshake.
    pub(crate) fn into_keys(self) -> Result<KeyAnswer> {
        if let Reply::Keys(answer) = self.0 { Ok(answer) } else { Err(Error::Misuse(Misuse::WrongAnswer)) }
    }
}

pub fn register(
    store: Arc<dyn EarlyDataStore>,
    count: usize,
    lifetime: Duration,
    then: impl Continuation<Vec<TicketId>>,
) -> Result<Next> {
    let call = StoreCall::Register { count, lifetime };
    suspend!(Request::Store(StoreRequest { store, call }), Registered(ids) => ids, then)
}

pub fn claim(
    store: Arc<dyn EarlyDataStore>,
    ticket: TicketId,
    then: impl Continuation<bool>,
) -> Result<Next> {
    let call = StoreCall::Claim(ticket);
    suspend!(Request::Store(StoreRequest { store, call }), Claimed(won) => won, then)
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sign(_) => "Sign",
            Self::Decapsulate(_) => "Decapsulate",
            Self::CheckChain(_) => "CheckChain",
            Self::Store(_) => "Store",
            Self::Keys(_) => "Keys",
            Self::Configure(_) => "Configure",
            Self::Credentials(_) => "Credentials",
        })
    }
}
