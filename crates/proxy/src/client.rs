//! Reaching a TLS server, for `tunnel` and `connect`.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use kemward_net::ClientConfig;
use kemward_net::tokio::{TlsStream, connect};

use crate::Target;
use crate::fault::{Fault, Role};
use crate::pending::{Place, Stopped};
use crate::socket::Socket;

/// Either way with the server's address, if one answered.
pub(crate) type Dialled = Result<(TlsStream<Socket>, SocketAddr), (Fault, Option<SocketAddr>)>;

/// A server to connect to, and how.
pub struct Client {
    config: ClientConfig,
    target: Target,
    name: String,
}

impl Client {
    /// The server's certificate must be for `name`, or with none for the target's host.
    pub fn new(config: ClientConfig, target: Target, name: Option<String>) -> Self {
        Self { config, name: name.unwrap_or_else(|| target.host().into()), target }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// Makes the TCP connection and the handshake under one deadline.
    pub(crate) async fn dial(&self, place: &mut Place, limit: Duration) -> Dialled {
        let (socket, server) = match place.run(limit, Box::pin(self.target.connect())).await {
            Ok(Ok(reached)) => reached,
            Ok(Err(error)) => return Err((Fault::unreachable(&self.target, &error), None)),
            Err(Stopped::TimedOut(_)) => {
                return Err((Fault::unreachable(&self.target, &ErrorKind::TimedOut.into()), None));
            }
            Err(stopped) => return Err((Fault::stopped(&stopped, Role::Client), None)),
        };
        match place.run(limit, Box::pin(connect(&self.config, &self.name, socket))).await {
            Ok(Ok(tls)) => Ok((tls, server)),
            Ok(Err(error)) => Err((Fault::handshake(&error, Role::Client), Some(server))),
            Err(stopped) => Err((Fault::stopped(&stopped, Role::Client), Some(server))),
        }
    }
}
