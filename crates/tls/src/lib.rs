//! A quantum-safe TLS 1.3 engine with no sockets, buffers or clock of its own.
//!
//! Bytes go in; bytes, events and requests come out. Most programs want the streams in `kemward-net`,
//! which drive a [`Connection`] for them. Every handshake ends in a [`Protection`] report, and a
//! connection that falls short of its [`Require`] level carries no data.
//!
//! ```
//! use std::time::SystemTime;
//! use kemward_tls::{Connection, Error, Event};
//!
//! /// Feeds what came from the peer, and returns the data in it. `out` gets what must go back.
//! async fn feed(tls: &mut Connection, input: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<Vec<u8>, Error> {
//!     let mut data = Vec::new();
//!     loop {
//!         let (consumed, event) = tls.receive(input, SystemTime::now(), out)?;
//!         let is_done = matches!(event, Event::NeedInput | Event::Closed);
//!         match event {
//!             Event::Request(request) => tls.answer(request.perform().await, SystemTime::now(), out)?,
//!             Event::Data(range) => data.extend_from_slice(&input[range]),
//!             _ => {}
//!         }
//!         input.drain(..consumed);
//!         if is_done {
//!             return Ok(data);
//!         }
//!     }
//! }
//! ```

// Each module imports only from those after it in this order: tls12; conn; client and server; experimental; hooks;
// handshake; config; ticket; identity; record; schedule; wire; limits; error; protection; alert.
mod alert;
mod client;
mod config;
mod conn;
mod error;
mod experimental;
mod handshake;
mod hooks;
mod identity;
mod limits;
mod protection;
mod record;
mod schedule;
mod server;
pub mod ticket;
pub mod tls12;
mod wire;

pub use alert::Alert;
pub use config::{
    Builder, ClientConfig, ClientSide, Config, ConfigError, Feature, KeyLog, NamePattern, PeerOffer,
    Preference, Profile, RolloutClient, ServerConfig, ServerKey, ServerSide, qkd,
};
pub use conn::{Connection, Event, Peer, RecheckError};
pub use error::{Error, Incompatible, Misuse};
pub use handshake::Eraser;
pub use handshake::request::{
    Answer, ChainRequest, ConfigureRequest, CredentialsRequest, DecapsulateRequest, Request, SignRequest,
    StoreRequest,
};
pub use kemward_crypto::random::warm_up;
pub use kemward_crypto::{
    CipherSuite, Decapsulator, Group, KeyAlgorithm, KeyError, KeyHandle, PrivateKey, PublicKey, Secret,
    SignatureScheme, Signer,
};
pub use kemward_pki::{CertificateDer, ChainError, Credential, OcspResponse, ServerName, Trust};
pub use protection::{
    Authentication, EarlyData, HandshakeKind, Protection, Qkd, QuantumSafe, Refusal, Require, Shortfall,
    Verdict, Version,
};
pub use record::MAX_RECORD_LEN;
pub use wire::hello::PROBE_SIGNAL;

#[cfg(test)]
mod tests;
