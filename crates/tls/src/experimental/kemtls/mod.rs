//! KEMTLS: a peer proves its key by decapsulating a secret that the later keys depend on.
//!
//! With a pre-distributed key (PDK), the client has the server's key already and encapsulates in its first hello.
//! docs/experimental/kemtls-spec.md gives the flows.

pub mod client;
pub mod pdk_client;
pub mod pdk_server;
mod schedule;
pub mod server;

use kemward_crypto::{CipherSuite, Digest, KeyHandle, PublicKey, Secret};

use crate::error::Result;
use crate::handshake::{Context, Continuation, FinishedKeys, Keys, Next, SecretLog, request};
use crate::schedule::{EarlySecret, MainSecret, TrafficSecret, TrafficSecrets};
use crate::wire::{HandshakeType, Message, Write};
use crate::{DecapsulateRequest, Error};
use schedule::AuthenticatedSecret;

/// The longest Certificate message that is sent early, and so the most that a server skips.
const EARLY_CERTIFICATE_LEN: usize = 64 * 1024;

/// Without a pre-distributed key, the keys change after each KEMEncapsulation.
const ENCAPSULATION: HandshakeType = HandshakeType::KEM_ENCAPSULATION.before_key_change();

/// Sends a KEMEncapsulation to `key`, and gives its secret.
fn encapsulate(key: &PublicKey, keys: &mut Keys, cx: &mut Context<'_>) -> Result<Secret> {
    let (ciphertext, secret) = key.encapsulate().map_err(Error::from_kem)?;
    keys.send(HandshakeType::KEM_ENCAPSULATION, cx, |out| {
        out.opaque::<1>(&[]);
        out.opaque::<2>(&ciphertext);
    });
    Ok(secret)
}

/// Opens a KEMEncapsulation, which the caller has added to the transcript.
fn decapsulate(message: Message<'_>, key: KeyHandle, then: impl Continuation<Secret>) -> Result<Next> {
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
fn finished_keys(main: MainSecret) -> Box<FinishedKeys> {
    Box::new(FinishedKeys { client: main.client_finished(), server: main.server_finished(), main })
}

/// The key of the client's early Certificate.
fn early_traffic(
    suite: CipherSuite,
    server_kem: &Secret,
    client_hello: &Digest,
    log: &SecretLog,
) -> TrafficSecret {
    let traffic = EarlySecret::new(suite.hash(), server_kem.expose()).handshake_traffic(suite, client_hello);
    log.write("CLIENT_EARLY_HANDSHAKE_TRAFFIC_SECRET", &traffic.secret);
    traffic
}
