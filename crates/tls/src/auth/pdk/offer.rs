//! A client's offer of a stored key, up to the ServerHello.

use std::sync::Arc;

use kemward_crypto::{CipherSuite, PublicKey, Secret};
use kemward_pki::{ServerName, VerifiedChain};

use super::{EARLY_CERTIFICATE_LEN, ServerKey, early_traffic, key_fingerprint};
use crate::auth::certificate::Presenter;
use crate::auth::peer::Basis;
use crate::auth::{Authenticated, Identities, Method, SecretLog};
use crate::cache::{Fingerprint, KnownChain};
use crate::error::Result;
use crate::request::{self, Then};
use crate::schedule::EarlySecret;
use crate::state::{Link, Next};
use crate::ticket::{Session, SessionStore};
use crate::wire::Write;
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::{ChainRequest, ClientConfig, Error};

pub struct Offer {
    fingerprint: Fingerprint,
    ciphertext: Vec<u8>,
    secret: Secret,
    pub(super) authenticated: Authenticated,
    /// The certificate that goes early. After the ServerHello, only if the server took it.
    pub(super) own: Option<Presenter>,
    pub(super) on_trial: Option<OnTrial>,
}

/// Something that the client remembers of a server, which is forgotten unless it works.
pub struct OnTrial {
    store: Option<Arc<dyn SessionStore>>,
    server: String,
    forget: fn(&dyn SessionStore, &str),
}

impl OnTrial {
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

    pub fn acquit(mut self) {
        self.store = None;
    }
}

impl Drop for OnTrial {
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
    link: &mut Link<'_>,
    then: impl Then<Option<Offer>>,
) -> Result<Next> {
    let (side, now) = (config.side(), link.now);
    let remembered =
        known.filter(|known| known.is_kem() && config.common().kemtls.accepted().kems && !side.small_hello);
    let (chain, on_trial) = match (&side.server_key, remembered) {
        (Some(ServerKey::Pinned(key)), _) => {
            let identities = Identities {
                peer_basis: Basis::PinnedKey(key_fingerprint(key)),
                ..Identities::of_server(Method::StoredKem(key.algorithm()), true, now)
            };
            return then(
                Some(Offer::new(config, key, Authenticated { identities, peer_chain: None })?),
                link,
            );
        }
        (Some(ServerKey::Chain(chain)), _) => (chain.clone(), None),
        (None, Some(known)) => (known.chain()?, Some(OnTrial::chain(config, name))),
        (None, None) => return then(None, link),
    };
    let trust = side.trust.clone().ok_or(Error::StaleServerKey)?;
    let config = config.clone();
    request::try_chain(ChainRequest { trust, chain, server: Some(name.clone()), now }, move |chain, link| {
        match chain.and_then(|chain| Offer::with_chain(&config, chain, link)) {
            Ok(offer) => {
                *link.rests_on_remembered_key = on_trial.is_some();
                then(Some(Offer { on_trial, ..offer }), link)
            }
            Err(error) if config.side().requires_server_key => Err(error),
            Err(_) => then(None, link),
        }
    })
}

impl Offer {
    fn with_chain(config: &ClientConfig, chain: VerifiedChain, link: &Link<'_>) -> Result<Self> {
        let key = chain.public_key().clone();
        if !key.algorithm().is_kem() || !config.common().kemtls.takes_key(key.algorithm()) {
            return Err(Error::Misuse("the server's stored certificate holds no KEM key that is enabled"));
        }
        let identities =
            Identities::seen_by_client(&chain, Method::StoredKem(key.algorithm()), None, link.now);
        // The early certificate goes out before any report exists, so policy has its say here.
        if !config.common().policy.admits(&identities, true) {
            return Err(Error::Misuse("the server's stored certificate chain is not quantum-safe"));
        }
        Self::new(config, &key, Authenticated { identities, peer_chain: Some(chain) })
    }

    fn new(config: &ClientConfig, key: &PublicKey, authenticated: Authenticated) -> Result<Self> {
        let (ciphertext, secret) = key.encapsulate()?;
        let common = config.common();
        let mut candidates = common
            .credentials
            .iter()
            .filter(|own| own.is_kem() && own.message.len() <= EARLY_CERTIFICATE_LEN);
        let own = candidates.find(|own| common.policy.admits_own(&own.credential)).cloned();
        Ok(Self { fingerprint: key_fingerprint(key), ciphertext, secret, authenticated, own, on_trial: None })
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
    pub fn send_certificate(
        &self,
        suite: CipherSuite,
        hello: &[u8],
        log: &SecretLog,
        link: &mut Link<'_>,
    ) -> Result<()> {
        let Some(own) = &self.own else { return Ok(()) };
        link.outbound
            .set_key(&early_traffic(suite, &self.secret, &suite.hash().digest(hello), log), link.out)?;
        link.outbound.flight().put(&own.message);
        Ok(())
    }

    /// Reads the ServerHello. `is_first_choice` says that it follows no retry and selects the first suite.
    pub fn conclude(mut self, extensions: &Extensions<'_>, is_first_choice: bool) -> Result<Option<Self>> {
        let is_accepted = extensions.flag(Extension::StoredAuthKey)?;
        match extensions.flag(Extension::EarlyAuth)? {
            true if is_accepted && is_first_choice => {}
            true => return Err(Error::Illegal("it took an early certificate that it cannot have read")),
            false => self.own = None,
        }
        if !is_accepted {
            // The full handshake brings the server's chain of today.
            self.on_trial.take().into_iter().for_each(OnTrial::acquit);
        }
        Ok(is_accepted.then_some(self))
    }

    /// The message that stands between the hellos in the transcript.
    pub fn early_certificate(&self) -> &[u8] {
        self.own.as_ref().map_or(&[], |own| &own.message)
    }

    pub fn early_secret(&self, suite: CipherSuite) -> EarlySecret {
        EarlySecret::new(suite.hash(), self.secret.expose())
    }
}
