//! KEMTLS: a peer proves its key by decapsulating a secret that the later keys depend on.
//!
//! docs/experimental/kemtls-spec.md gives the flows. Those with a stored key are in `pdk`.

pub mod client;
pub mod server;

use kemward_crypto::{KeyAlgorithm, KeyHandle, PublicKey, Secret};

use super::Keys;
use super::certificate::Accepted;
use super::finish::Ending;
use crate::error::Result;
use crate::request::{self, Then};
use crate::schedule::{AuthenticatedSecret, MainSecret, TrafficSecrets};
use crate::state::{Link, Next};
use crate::wire::{Kind, Message, Write};
use crate::{DecapsulateRequest, Error, Preference};

pub struct Settings {
    pub preference: Preference,
    /// The keys that a peer may authenticate with.
    pub algorithms: Vec<KeyAlgorithm>,
}

impl Settings {
    pub fn new(preference: Preference) -> Self {
        let algorithms =
            KeyAlgorithm::all().iter().copied().filter(|key| key.authentication_code().is_some());
        Self { preference, algorithms: algorithms.collect() }
    }

    /// How the server may authenticate.
    pub fn accepted(&self) -> Accepted {
        Accepted {
            signatures: self.preference != Preference::Require,
            kems: self.preference != Preference::Off,
        }
    }

    /// Whether a server may authenticate with a key of this algorithm.
    pub fn takes_key(&self, key: KeyAlgorithm) -> bool {
        match key.is_kem() {
            true => self.accepted().kems && self.algorithms.contains(&key),
            false => self.accepted().signatures,
        }
    }

    pub fn admits_ticket(&self, ticket: super::Method) -> bool {
        ticket.kem().map_or(self.accepted().signatures, |kem| self.takes_key(kem))
    }

    /// Refuses a client's certificate unless it holds a KEM key that the server listed.
    pub(super) fn check_client_key(&self, key: &PublicKey) -> Result<()> {
        match self.algorithms.contains(&key.algorithm()) {
            true => Ok(()),
            false => Err(Error::Illegal("its certificate holds no KEM key that was asked for")),
        }
    }
}

/// Sends a KEMEncapsulation to `key`, and gives its secret.
pub(super) fn encapsulate(key: &PublicKey, keys: &mut Keys, link: &mut Link<'_>) -> Result<Secret> {
    let (ciphertext, secret) = key.encapsulate().map_err(Error::from_kem)?;
    keys.send(Kind::KEM_ENCAPSULATION, link, |out| {
        out.opaque::<1>(&[]);
        out.opaque::<2>(&ciphertext);
    });
    Ok(secret)
}

/// Opens a KEMEncapsulation, which the caller has added to the transcript.
pub(super) fn decapsulate(message: Message<'_>, key: KeyHandle, then: impl Then<Secret>) -> Result<Next> {
    let ciphertext = message.body().all(|body| match body.vector::<1>()?.is_empty() {
        true => Ok(body.vector::<2>()?.bytes().to_vec()),
        false => Err(body.malformed()),
    })?;
    request::decapsulate(DecapsulateRequest { key, ciphertext }, then)
}

/// The transcript must end with the client's KEMEncapsulation.
fn authenticate(keys: &Keys, server_kem: &Secret) -> (Box<AuthenticatedSecret>, TrafficSecrets) {
    let secret = Box::new(keys.secret.authenticate(server_kem));
    let traffic = secret.traffic(keys.suite, &keys.transcript.hash());
    keys.log.write("CLIENT_AUTH_HANDSHAKE_TRAFFIC_SECRET", &traffic.client.secret);
    keys.log.write("SERVER_AUTH_HANDSHAKE_TRAFFIC_SECRET", &traffic.server.secret);
    (secret, traffic)
}

/// Both Finished keys come from the main secret, and so depend on every KEM secret.
pub(super) fn ending(main: MainSecret) -> Box<Ending> {
    Box::new(Ending { client: main.client_finished(), server: main.server_finished(), main })
}
