//! A client that offers a pre-distributed key.

use std::sync::Arc;

use kemward_crypto::{CipherSuite, PublicKey, Secret};
use kemward_pki::{ServerName, VerifiedChain};

use super::{EARLY_CERTIFICATE_LEN, decapsulate, early_traffic, finished_keys};
use crate::config::CertifiedKey;
use crate::error::Result;
use crate::handshake::{Authenticated, Context, Continuation, Next, SecretLog, expect, request};
use crate::hooks::Client;
use crate::identity::{Fingerprint, Identities, Method, PeerTrust, key_fingerprint};
use crate::schedule::{EarlySecret, Transcript};
use crate::ticket::{KnownChain, Session, SessionStore};
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::{HandshakeType, Write};
use crate::{ChainRequest, ClientConfig, Error, Misuse, ServerKey};

pub struct Offer {
    fingerprint: Fingerprint,
    ciphertext: Vec<u8>,
    secret: Secret,
    authenticated: Authenticated,
    /// The certificate that goes early. After the ServerHello, only if the server took it.
    own: Option<CertifiedKey>,
    guard: Option<ForgetGuard>,
}

/// Forgets what the client remembers of a server when it is dropped, unless the handshake showed that it works.
pub struct ForgetGuard {
    store: Option<Arc<dyn SessionStore>>,
    server: String,
    forget: fn(&dyn SessionStore, &str),
}

impl ForgetGuard {
    fn chain(config: &ClientConfig, name: &ServerName<'_>) -> Self {
        let (store, server) = (config.side().sessions.clone(), Session::key(name));
        Self { store, server, forget: |store, server| store.forget_chain(server) }
    }

    /// A ticket keeps the stored key out of the hello. A client that may use no other key cannot go on without it.
    pub fn tickets(config: &ClientConfig, name: &ServerName<'_>) -> Option<Self> {
        config.side().requires_server_key.then(|| {
            let mut trial = Self::chain(config, name);
            trial.forget = |store, server| store.forget(server);
            trial
        })
    }

    pub fn keep(mut self) {
        self.store = None;
    }
}

impl Drop for ForgetGuard {
    fn drop(&mut self) {
        if let Some(store) = &self.store {
            (self.forget)(&**store, &self.server);
        }
    }
}

/// Finds the key to offer, if any: the configured one, or else that of a `known` chain.
pub fn prepare(
    config: &ClientConfig,
    name: &ServerName<'static>,
    known: Option<&KnownChain>,
    cx: &mut Context<'_>,
    then: impl Continuation<Option<Offer>>,
) -> Result<Next> {
    let (side, now) = (config.side(), cx.now);
    let remembered = known
        .filter(|known| known.is_kem() && config.common().server_authentication().kems && !side.small_hello);
    let (chain, guard) = match (&side.server_key, remembered) {
        (Some(ServerKey::Pinned(key)), _) => {
            let identities = Identities {
                peer_trust: PeerTrust::PinnedKey(key_fingerprint(key)),
                ..Identities::of_server(Method::StoredKem(key.algorithm()), true, now)
            };
            return then(Some(Offer::new(config, key, Authenticated::by_kem(identities, None))?), cx);
        }
        (Some(ServerKey::Chain(chain)), _) => (chain.clone(), None),
        (None, Some(known)) => (known.chain()?, Some(ForgetGuard::chain(config, name))),
        (None, None) => return then(None, cx),
    };
    let trust = side.trust.clone().ok_or(Error::StaleServerKey)?;
    let config = config.clone();
    let check = ChainRequest { trust, chain, ocsp_responses: Vec::new(), server: Some(name.clone()), now };
    request::try_chain(check, move |chain, cx| {
        match chain.and_then(|chain| Offer::with_chain(&config, chain, cx)) {
            Ok(offer) => {
                cx.progress.rests_on_remembered_key = guard.is_some();
                then(Some(Offer { guard, ..offer }), cx)
            }
            Err(error) if config.side().requires_server_key => Err(error),
            Err(_) => then(None, cx),
        }
    })
}

impl Offer {
    fn with_chain(config: &ClientConfig, chain: VerifiedChain, cx: &Context<'_>) -> Result<Self> {
        let key = chain.public_key().clone();
        if !key.algorithm().is_kem() || !config.common().accepts_server_key(key.algorithm()) {
            return Err(Error::Misuse(Misuse::StoredChainWithoutKem));
        }
        let identities = Identities::seen_by_client(&chain, Method::StoredKem(key.algorithm()), None, cx.now);
        // The early certificate goes out before any report exists, so policy has its say here.
        if !config.common().policy.admits(&identities, true) {
            return Err(Error::Misuse(Misuse::StoredChainNotQuantumSafe));
        }
        Self::new(config, &key, Authenticated::by_kem(identities, Some(chain)))
    }

    fn new(config: &ClientConfig, key: &PublicKey, authenticated: Authenticated) -> Result<Self> {
        let (ciphertext, secret) = key.encapsulate()?;
        let common = config.common();
        let mut candidates = common
            .credentials
            .iter()
            .filter(|own| own.is_kem() && own.message.len() <= EARLY_CERTIFICATE_LEN);
        let own = candidates.find(|own| common.policy.admits_own(&own.credential)).cloned();
        Ok(Self { fingerprint: key_fingerprint(key), ciphertext, secret, authenticated, own, guard: None })
    }

    pub fn encode(&self, out: &mut Vec<u8>, offered: &mut Offered) {
        offered.encode(Extension::StoredAuthKey, out, |out| {
            out.opaque::<1>(&self.fingerprint);
            out.opaque::<2>(&self.ciphertext);
        });
        if self.own.is_some() {
            offered.encode(Extension::EarlyAuth, out, |_| {});
        }
    }

    /// Sends the early Certificate, if there is one, under the first suite of the first `hello`.
    pub fn after_first_hello(
        &self,
        suite: CipherSuite,
        hello: &[u8],
        log: &SecretLog,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        let Some(own) = &self.own else { return Ok(()) };
        cx.outbound.set_key(&early_traffic(suite, &self.secret, &suite.hash().digest(hello), log), cx.out)?;
        cx.outbound.flight().put(&own.message);
        Ok(())
    }

    /// Reads the ServerHello. `is_first_choice` says that it follows no retry and selects the first suite.
    pub fn conclude(
        mut self,
        extensions: &Extensions<'_>,
        is_first_choice: bool,
        transcript: &mut Transcript,
    ) -> Result<Option<Self>> {
        let is_accepted = extensions.flag(Extension::StoredAuthKey)?;
        match extensions.flag(Extension::EarlyAuth)? {
            true if is_accepted && is_first_choice => {}
            true => return Err(Error::Illegal("it took an early certificate that it cannot have read")),
            false => self.own = None,
        }
        if !is_accepted {
            // The full handshake will replace the remembered chain.
            self.guard.take().into_iter().for_each(ForgetGuard::keep);
        }
        // An early certificate that the server read stands between the hellos in the transcript.
        self.own.iter().for_each(|own| transcript.add(&own.message));
        Ok(is_accepted.then_some(self))
    }

    pub fn early_secret(&self, suite: CipherSuite) -> EarlySecret {
        EarlySecret::new(suite.hash(), self.secret.expose())
    }

    /// Takes over after EncryptedExtensions.
    pub fn authenticate(self, mut handshake: Box<impl Client>) -> Result<Next> {
        let Offer { mut authenticated, own, guard, .. } = self;
        authenticated.identities.client_is_quantum_safe =
            own.as_ref().map(|own| own.credential.is_quantum_safe());
        let Some(own) = own else { return expect_finished(handshake, authenticated, guard, None) };
        expect(&[HandshakeType::KEM_ENCAPSULATION], move |message, _| {
            handshake.keys().transcript.add(message.bytes);
            decapsulate(message, own.credential.key().clone(), |secret, _| {
                expect_finished(handshake, authenticated, guard, Some(secret))
            })
        })
    }
}

fn expect_finished(
    mut handshake: Box<impl Client>,
    authenticated: Authenticated,
    guard: Option<ForgetGuard>,
    client_kem: Option<Secret>,
) -> Result<Next> {
    expect(&[HandshakeType::FINISHED], move |message, cx| {
        let finished = finished_keys(handshake.keys().secret.main_secret_with(client_kem.as_ref()));
        let established = handshake.receive_finished(&finished, authenticated, message, cx)?;
        guard.into_iter().for_each(ForgetGuard::keep);
        cx.progress.rests_on_remembered_key = false;
        let traffic = handshake.keys().client_application(&finished.main);
        handshake.keys().send_finished(&finished.client, cx);
        cx.outbound.set_key(&traffic, cx.out)?;
        handshake.conclude(&finished.main, established, cx)
    })
}
