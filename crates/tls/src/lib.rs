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

mod alert;
mod auth;
mod cache;
mod config;
mod connection;
mod erasable;
mod error;
mod established;
mod hello;
mod hqrt;
mod limits;
mod pattern;
mod policy;
mod profile;
mod protection;
pub mod qkd;
mod record;
mod request;
mod schedule;
mod state;
pub mod ticket;
mod wire;

pub use alert::Alert;
pub use auth::pdk::ServerKey;
pub use auth::peer::{Lapse, Peer};
pub use config::{Builder, ClientConfig, ClientSide, ConfigError, KeyLog, ServerConfig, ServerSide};
pub use connection::{Connection, Event};
pub use erasable::Eraser;
pub use error::{Error, Incompatible};
pub use hello::select::PeerOffer;
pub use kemward_crypto::random::warm_up;
pub use kemward_crypto::{
    CipherSuite, Decapsulator, Group, KeyAlgorithm, KeyError, KeyHandle, PrivateKey, PublicKey, Secret,
    SignatureScheme, Signer,
};
pub use kemward_pki::{CertificateDer, ChainError, Credential, OcspResponse, ServerName, Trust};
pub use pattern::NamePattern;
pub use policy::{Preference, Refusal, Require, Shortfall};
pub use profile::{Feature, Profile};
pub use protection::{Authentication, EarlyData, HandshakeKind, Protection, Qkd, QuantumSafe};
pub use record::MAX_RECORD_LEN;
pub use request::{
    Answer, ChainRequest, ConfigureRequest, CredentialsRequest, DecapsulateRequest, Request, SignRequest,
    StoreRequest,
};

#[cfg(test)]
mod tests;
