//! Reaching a TLS server, for `tunnel` and `connect`.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use kemward_net::tokio::{Connected, ImplicitStream, TlsStream, connect_implicit};
use kemward_net::{ClientConfig, should_reconnect};
use tokio::io::AsyncRead;

use crate::Target;
use crate::accept::pending::{Place, Stopped};
use crate::handler::admission::{Admission, Standing};
use crate::handler::relay::seal_available;
use crate::telemetry::error::{Fault, Role};
use crate::upstream::socket::{Opening, Socket};

/// Either way with the server's address, if one answered.
pub(crate) type Dialled = Result<(TlsStream<Socket>, SocketAddr), (Fault, Option<SocketAddr>)>;

/// A server to connect to, and how.
pub struct Client {
    config: ClientConfig,
    target: Target,
    name: String,
    pub(crate) sends_early_data: bool,
    callers: Vec<IpNet>,
}

impl Client {
    /// The server's certificate must be for `name`, or with none for the target's host.
    pub fn new(config: ClientConfig, target: Target, name: Option<String>) -> Self {
        let name = name.unwrap_or_else(|| target.host().into());
        Self { config, name, target, sends_early_data: false, callers: Vec::new() }
    }

    /// Has a tunnel send each caller's first bytes as 0-RTT data. They must be safe to repeat.
    pub fn early_data(self, sends_early_data: bool) -> Self {
        Self { sends_early_data, ..self }
    }

    /// Has a tunnel reset callers from outside these networks, before it dials the server. An empty list admits anyone.
    pub fn allow_from(self, callers: Vec<IpNet>) -> Self {
        Self { callers, ..self }
    }

    /// An IPv4 caller of an IPv6 listener has a mapped address, and a network may be written either way.
    pub(crate) fn admits_caller(&self, caller: IpAddr) -> bool {
        let holds = |network: &IpNet| match (network, caller.to_canonical()) {
            // `::/0` spans the mapped addresses too, but whoever writes it means IPv6.
            (IpNet::V6(network), IpAddr::V4(caller)) => {
                network.prefix_len() >= 96 && network.contains(&caller.to_ipv6_mapped())
            }
            (_, caller) => network.contains(&caller),
        };
        self.callers.is_empty() || self.callers.iter().any(holds)
    }

    pub(crate) fn config(&self) -> &ClientConfig {
        &self.config
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// Makes the TCP connection and the handshake under one deadline, and sends `early`, as 0-RTT data if it can.
    ///
    /// While the server is only implicitly authenticated, it also sends what `plain` has, for as long as a tunnel's
    /// `admission` lasts.
    pub(crate) async fn dial(
        &self,
        (early, plain): (&[u8], &mut (impl AsyncRead + Unpin)),
        place: &mut Place,
        limit: Duration,
        admission: Option<&mut Admission<'_>>,
    ) -> Dialled {
        let mut may_reconnect = true;
        loop {
            let (socket, server) = self.reach(place, limit).await.map_err(|fault| (fault, None))?;
            let stopped = |stopped| (Fault::stopped(&stopped, Role::Client), Some(server));
            let handshake = Box::pin(connect_implicit(&self.config, &self.name, early, socket));
            let confirmed = match place.run(limit, handshake).await.map_err(stopped)? {
                Ok(Connected::Established(tls)) => Ok(tls),
                Ok(Connected::Implicit(tls)) => {
                    let withdrawn = |fault| (fault, Some(server));
                    let peer = tls.peer();
                    let confirming = Box::pin(place.run(limit, Box::pin(send_until_confirmed(plain, tls))));
                    let outcome = match admission {
                        Some(admission) => {
                            admission.enter(|| peer, Standing::Server).map_err(withdrawn)?;
                            admission.unless_withdrawn(confirming).await.map_err(withdrawn)?
                        }
                        None => confirming.await,
                    };
                    outcome.map_err(stopped)?
                }
                // Nothing of `plain` has been read, and the ticket or key at fault is gone. If a ServerHello was
                // forged, the real server may have taken `early`, and sees it twice as after a replay (RFC 8446,
                // section 8).
                Err(error) if should_reconnect(&error) && mem::take(&mut may_reconnect) => continue,
                Err(error) => Err(error),
            };
            return (confirmed.map(|tls| (tls, server)))
                .map_err(|error| (Fault::dial(&error, self.config.kemtls()), Some(server)));
        }
    }

    async fn reach(&self, place: &mut Place, limit: Duration) -> Result<(Socket, SocketAddr), Fault> {
        match place.run(limit, Box::pin(self.target.connect(Opening::WeSpeak))).await {
            Ok(reached) => reached.map_err(|error| Fault::unreachable(&self.target, &error)),
            Err(Stopped::TimedOut(_)) => Err(Fault::unreachable(&self.target, &ErrorKind::TimedOut.into())),
            Err(stopped) => Err(Fault::stopped(&stopped, Role::Client)),
        }
    }
}

async fn send_until_confirmed(
    plain: &mut (impl AsyncRead + Unpin),
    mut tls: ImplicitStream<Socket>,
) -> io::Result<TlsStream<Socket>> {
    let mut sends = true;
    poll_fn(|cx| {
        let confirmed = tls.poll_handshake(cx);
        // A write that fails leaves its bytes buffered, so the handshake or the relay meets the same failure.
        sends = sends && confirmed.is_pending() && seal_available(plain, &mut tls, cx).is_pending();
        confirmed
    })
    .await?;
    tls.confirm().await
}

#[cfg(test)]
mod tests {
    use kemward_crypto::KeyAlgorithm;
    use kemward_pki::ca::{Authority, Options};

    use super::*;

    #[test]
    fn only_callers_from_the_networks_are_admitted_however_their_address_is_written() {
        let trust = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap().trust();
        let config = ClientConfig::builder(trust).build().unwrap();
        for (networks, caller, is_admitted) in [
            ("", "192.0.2.1", true),
            ("192.0.2.0/24", "192.0.2.1", true),
            ("192.0.2.0/24", "::ffff:192.0.2.1", true),
            ("::ffff:192.0.2.0/120", "192.0.2.1", true),
            ("192.0.2.0/24 2001:db8::/32", "2001:db8::1", true),
            ("192.0.2.0/24", "192.0.3.1", false),
            ("192.0.2.0/24", "127.0.0.1", false),
            ("::/0", "::ffff:192.0.2.1", false),
            ("0.0.0.0/0", "2001:db8::1", false),
        ] {
            let client = Client::new(config.clone(), "localhost:1".parse().unwrap(), None)
                .allow_from(networks.split_whitespace().map(|network| network.parse().unwrap()).collect());
            assert_eq!(client.admits_caller(caller.parse().unwrap()), is_admitted, "{caller} in {networks}");
        }
    }
}
