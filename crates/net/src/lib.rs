//! Quantum-safe TLS 1.3 streams over any transport: [`blocking`] for `Read + Write`, [`tokio`] for
//! `AsyncRead + AsyncWrite`. The features `axum` and `hyper` add modules for those libraries.
//!
//! ```no_run
//! use std::io::{Read, Write};
//! use kemward_net::{ClientConfig, Trust, blocking};
//!
//! let config = ClientConfig::builder(Trust::load("root.pem")?).build()?;
//! let socket = std::net::TcpStream::connect("localhost:8443")?;
//! let mut stream = blocking::connect(&config, "localhost", socket)?;
//! println!("{:?}", stream.protection().quantum_safe);
//! stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
//! let mut reply = String::new();
//! stream.read_to_string(&mut reply)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Errors
//!
//! Every error is an [`std::io::Error`]. When TLS is the cause, [`tls_error`] finds the [`Error`] inside.
//! A read returns 0 only after the peer's `close_notify`. If the transport ends without one, all
//! authenticated bytes are delivered and the next read fails with [`Truncated`].
//!
//! After a client's handshake fails, [`should_reconnect`] says whether one more is worth trying.
//!
//! The streams have no timeouts. Put one on the transport or around the call.

// Timers and shared wakers serve only the Tokio stream.
#![cfg_attr(not(feature = "tokio"), allow(dead_code, unused_imports))]

#[cfg(feature = "axum")]
pub mod axum;
pub mod blocking;
mod driver;
mod error;
#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(feature = "qkd")]
pub mod qkd;
#[cfg(feature = "session-file")]
pub mod session_file;
#[cfg(feature = "tokio")]
pub mod tokio;
#[cfg(feature = "valkey")]
pub mod valkey;

pub use driver::Driver;
pub use driver::stream::MAX_WRITE;
pub use error::{StreamError, Truncated, should_reconnect, tls_error};
#[doc(no_inline)]
pub use kemward_crypto as crypto;
#[doc(no_inline)]
pub use kemward_pki::{self as pki, Crl};
#[doc(no_inline)]
pub use kemward_tls::{
    self as tls, CertificateDer, CipherSuite, ClientConfig, Credential, Error, Group, Protection, Require,
    ServerConfig, Trust, warm_up,
};

/// The ALPN names of HTTP/2 and HTTP/1.1, in that order, for a builder's `alpn`.
pub const HTTP_ALPN: [&str; 2] = ["h2", "http/1.1"];
