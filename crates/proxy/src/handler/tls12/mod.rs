//! `--tls12`: rustls runs the handshake of a client that has no TLS 1.3.
//!
//! rustls decides nothing about keys, certificates or access. [`Plan`] does, from the route's own configuration.

mod adapter;
mod stream;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use kemward_net::tls_error;
use kemward_tls::tls12::{Hello, Plan};
use kemward_tls::{Alert, Error, Incompatible, KeyError, ServerConfig};
use rustls::server::Acceptor;
use rustls::{PeerIncompatible, ProtocolVersion, ServerConnection};
use tokio::io::AsyncWriteExt;

use self::adapter::Adapter;
use self::stream::Records;
pub(super) use self::stream::Tls12Stream;
use crate::upstream::socket::Socket;

const MAX_FRAGMENT: usize = 16 * 1024;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const FATAL: u8 = 2;

/// Answers the ClientHello `message`, which the engine has read from `socket`.
///
/// `select` gives the configuration for that hello, with whatever the caller wants back.
pub(super) async fn accept<'a, R>(
    message: &[u8],
    socket: &'a mut Socket,
    select: impl FnOnce(&Hello<'_>) -> Result<(ServerConfig, R), Incompatible>,
) -> io::Result<(Box<Tls12Stream<'a>>, R)> {
    let handshake = async {
        let hello = Hello::parse(message).map_err(failure)?;
        let (config, selected) = select(&hello).map_err(failure)?;
        let plan = Arc::new(Plan::new(&config, &hello, SystemTime::now()).map_err(failure)?);
        let (adapter, _cancels_signing) = Adapter::new(plan.clone());
        let mut records = Records::new(answer_hello(message, &adapter).await.map_err(failure)?);
        plan.chain_sent();
        poll_fn(|cx| records.poll_handshake(socket, cx)).await?;
        // The server's Finished is still unsent, so a client that is refused here sees its handshake fail.
        let admitted = plan.admit(adapter.take_client()).map_err(failure)?;
        Ok((records, admitted, selected))
    };
    let outcome: io::Result<_> = handshake.await;
    match outcome {
        Ok((mut records, (protection, peer), selected)) => {
            poll_fn(|cx| records.poll_send(socket, cx)).await?;
            Ok((Box::new(Tls12Stream::new(records, socket, protection, peer)), selected))
        }
        Err(error) => {
            // This side has sent no ChangeCipherSpec, so the alert goes in the clear.
            if let Some(alert) = tls_error(&error).and_then(alert_for) {
                let _ = socket.write_all(&record(ALERT, &[FATAL, alert.code()])).await;
            }
            Err(error)
        }
    }
}

/// Gives a connection that holds the server's first flight.
async fn answer_hello(message: &[u8], adapter: &Arc<Adapter>) -> Result<ServerConnection, Error> {
    // The transcript covers messages, so it does not matter how the client cut this one into records.
    let records: Vec<u8> = message.chunks(MAX_FRAGMENT).flat_map(|part| record(HANDSHAKE, part)).collect();
    let (mut acceptor, mut rest) = (Acceptor::default(), &records[..]);
    let accepted = loop {
        if !acceptor.read_tls(&mut rest).is_ok_and(|taken| taken > 0) {
            return Err(Error::Malformed("ClientHello"));
        }
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| translate(error))? {
            break accepted;
        }
    };
    let config = adapter.config()?;
    let answer = move || accepted.into_connection(config).map_err(|(error, _)| translate(error));
    // rustls cannot suspend for a signature, so a key that may wait gets a thread of its own.
    let connection = match adapter.may_wait() {
        true => tokio::task::spawn_blocking(answer)
            .await
            .map_err(|panic| Error::Crypto(KeyError::from(panic).into()))?,
        false => answer(),
    }?;
    match connection.protocol_version() {
        Some(ProtocolVersion::TLSv1_2) => Ok(connection),
        _ => Err(Incompatible::Version.into()),
    }
}

fn record(content_type: u8, content: &[u8]) -> Vec<u8> {
    [&[content_type, 3, 3][..], &(content.len() as u16).to_be_bytes(), content].concat()
}

/// TLS 1.2 lacks two of the engine's alerts (RFC 5246, section 7.2).
fn alert_for(error: &Error) -> Option<Alert> {
    error.alert().map(|alert| match alert {
        Alert::CERTIFICATE_REQUIRED | Alert::MISSING_EXTENSION => Alert::HANDSHAKE_FAILURE,
        alert => alert,
    })
}

/// Wraps an error as the engine's streams do, so that the log and a rollout read both versions alike.
fn failure(error: impl Into<Error>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error.into())
}

fn translate(error: rustls::Error) -> Error {
    use rustls::Error as Rustls;

    if let Rustls::Other(other) = &error
        && let Some(own) = other.0.downcast_ref::<Error>()
    {
        return own.clone();
    }
    match error {
        Rustls::AlertReceived(alert) => Error::PeerAlert(Alert::from_code(alert.into())),
        Rustls::DecryptError => Error::BadRecord,
        Rustls::InvalidMessage(_) => Error::Malformed("TLS 1.2 message"),
        Rustls::InappropriateMessage { .. } | Rustls::InappropriateHandshakeMessage { .. } => {
            Error::Unexpected("TLS 1.2 message")
        }
        Rustls::PeerIncompatible(PeerIncompatible::ExtendedMasterSecretExtensionRequired) => {
            Incompatible::ExtendedMasterSecret.into()
        }
        other => Error::Tls12Failed(other.to_string()),
    }
}
