//! Reaching a TLS server, for `tunnel` and `connect`.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use kemward_net::tokio::{TlsStream, connect_with_early_data};
use kemward_net::{ClientConfig, Error, tls_error};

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
    pub(crate) sends_early_data: bool,
}

impl Client {
    /// The server's certificate must be for `name`, or with none for the target's host.
    pub fn new(config: ClientConfig, target: Target, name: Option<String>) -> Self {
        Self { config, name: name.unwrap_or_else(|| target.host().into()), target, sends_early_data: false }
    }

    /// Has a tunnel send each caller's first bytes as 0-RTT data. They must be safe to repeat.
    pub fn early_data(self, sends_early_data: bool) -> Self {
        Self { sends_early_data, ..self }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// Makes the TCP connection and the handshake under one deadline, and sends `early`, as 0-RTT data if it can.
    pub(crate) async fn dial(&self, early: &[u8], place: &mut Place, limit: Duration) -> Dialled {
        let mut is_downgrade = false;
        let first = self.attempt(early, place, limit, &mut is_downgrade).await;
        if !is_downgrade {
            return first;
        }
        // The tickets are gone, so the next hello has a post-quantum share. If the ServerHello was forged, the
        // real server may have taken `early`, and sees it twice as after a replay (RFC 8446, section 8).
        self.attempt(early, place, limit, &mut is_downgrade).await
    }

    async fn attempt(
        &self,
        early: &[u8],
        place: &mut Place,
        limit: Duration,
        is_downgrade: &mut bool,
    ) -> Dialled {
        let (socket, server) = match place.run(limit, Box::pin(self.target.connect())).await {
            Ok(Ok(reached)) => reached,
            Ok(Err(error)) => return Err((Fault::unreachable(&self.target, &error), None)),
            Err(Stopped::TimedOut(_)) => {
                return Err((Fault::unreachable(&self.target, &ErrorKind::TimedOut.into()), None));
            }
            Err(stopped) => return Err((Fault::stopped(&stopped, Role::Client), None)),
        };
        match place
            .run(limit, Box::pin(connect_with_early_data(&self.config, &self.name, early, socket)))
            .await
        {
            Ok(Ok(tls)) => Ok((tls, server)),
            Ok(Err(error)) => {
                *is_downgrade = tls_error(&error) == Some(&Error::TicketDowngrade);
                Err((Fault::handshake(&error, Role::Client), Some(server)))
            }
            Err(stopped) => Err((Fault::stopped(&stopped, Role::Client), Some(server))),
        }
    }
}
