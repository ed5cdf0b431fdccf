//! Why a connection failed, and what to try.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use kemward_net::{Protection, tls_error};
use kemward_tls::{Alert, ChainError, Error, Incompatible, Peer, Preference, Shortfall};

use crate::accept::pending::Stopped;
use crate::handler::relay::Break;
use crate::{Backend, Target};

/// Which end of the TLS connection this process is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Client,
    Server,
}

/// Why a connection failed. Its text is one line that is safe to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    reason: String,
    hint: Option<&'static str>,
    refused: Option<Box<Protection>>,
    withdrawn: Option<Box<[String]>>,
}

impl Fault {
    /// What the user can try.
    pub fn hint(&self) -> Option<&str> {
        self.hint
    }

    pub(crate) fn reason(&self) -> &str {
        &self.reason
    }

    /// What would have protected a connection that policy refused.
    pub(crate) fn refused(&self) -> Option<&Protection> {
        self.refused.as_deref()
    }

    /// The names of the peer, if the fault is that a reload shut it out.
    pub(crate) fn withdrawn_names(&self) -> Option<&[String]> {
        self.withdrawn.as_deref()
    }

    pub(crate) fn new(reason: impl Display) -> Self {
        Self::hinted(reason, None)
    }

    fn hinted(reason: impl Display, hint: impl Into<Option<&'static str>>) -> Self {
        Self {
            reason: reason.to_string().replace(char::is_control, "?"),
            hint: hint.into(),
            refused: None,
            withdrawn: None,
        }
    }

    /// Names the peer, for a message that stands alone.
    pub(crate) fn about(self, peer: &Target) -> Self {
        Self { reason: format!("{peer}: {}", self.reason), ..self }
    }

    pub(crate) fn handshake(error: &io::Error, role: Role) -> Self {
        let hint = match (cause(error), role) {
            (Some(error), Role::Client) => client_hint(error),
            (Some(error), Role::Server) => server_hint(error),
            (None, Role::Client) => Some(
                "check that the server speaks TLS 1.3 on this port; if a firewall cuts large hellos, try --small-hello",
            ),
            (None, Role::Server) => None,
        };
        let refused = match cause(error) {
            Some(Error::Refused(refusal)) => Some(Box::new(refusal.protection.clone())),
            _ => None,
        };
        Self { refused, ..Self::hinted(error, hint) }
    }

    /// A client's handshake. A server's `handshake_failure` does not say what it missed, but `kemtls` narrows it.
    pub(crate) fn dial(error: &io::Error, kemtls: Preference) -> Self {
        let fault = Self::handshake(error, Role::Client);
        match cause(error) {
            Some(Error::PeerAlert(Alert::HANDSHAKE_FAILURE)) if kemtls == Preference::Require => Self {
                hint: Some(
                    "the server may have no KEM certificate, or not the key in --server-key: give it one from \
                     `kemward ca issue --algorithm ML-KEM-768`, or settle for --kemtls prefer with --ca",
                ),
                ..fault
            },
            _ => fault,
        }
    }

    pub(crate) fn stopped(stopped: &Stopped, role: Role) -> Self {
        match stopped {
            Stopped::TimedOut(limit) => Self::hinted(
                format_args!("the handshake timed out after {} s", limit.as_secs_f64()),
                match role {
                    Role::Client => {
                        "some firewalls drop a large post-quantum hello: try --small-hello, or a longer --handshake-timeout"
                    }
                    Role::Server => {
                        "if this is a real client, a firewall may drop its large hello: it can try --small-hello"
                    }
                },
            ),
            Stopped::Evicted => Self::new("too many handshakes were pending, and this was the oldest"),
        }
    }

    pub(crate) fn unreachable(server: &Target, error: &io::Error) -> Self {
        let hint = "check the address, and that the server is running";
        Self::hinted(
            format_args!("cannot connect to {server}: {error}"),
            descriptor_hint(error).unwrap_or(hint),
        )
    }

    pub(crate) fn backend(backend: &Backend, error: &io::Error) -> Self {
        let hint = descriptor_hint(error).unwrap_or("start the backend, or correct --to");
        Self::hinted(format_args!("cannot reach the backend {backend}: {error}"), hint)
    }

    pub(crate) fn accept(error: &io::Error) -> Self {
        Self::hinted(format_args!("cannot accept connections, backing off: {error}"), descriptor_hint(error))
    }

    pub(crate) fn stranger(caller: IpAddr) -> Self {
        Self::hinted(
            format_args!("the caller {} is outside the networks in --allow-from", caller.to_canonical()),
            "to let it use this tunnel, add its network with --allow-from",
        )
    }

    pub(crate) fn full() -> Self {
        Self::hinted(
            "the most connections are open, so new ones wait",
            "raise --max-connections, or the limit on descriptors (ulimit -n)",
        )
    }

    pub(crate) fn proxy_header(error: &io::Error) -> Self {
        Self::hinted(
            format_args!("cannot read the PROXY protocol header: {error}"),
            "every connection from a network in --accept-proxy must start with one",
        )
    }

    pub(crate) fn reload(cause: &str) -> Self {
        Self::hinted(
            format_args!("cannot reload: {cause}"),
            "what was last loaded stays in use until this is mended",
        )
    }

    pub(crate) fn withdrawn(peer: &Peer, cause: impl Display, role: Role) -> Self {
        let (side, loss) = if role == Role::Server { ("client", "admitted") } else { ("server", "trusted") };
        let name = peer.names().first().map(|name| format!(" {name:?}")).unwrap_or_default();
        let reason = format!("after a reload, the {side}{name} is no longer {loss}: {cause}");
        Self { withdrawn: Some(peer.names().into()), ..Self::new(reason) }
    }

    /// Adds that the abort cannot be passed on to the backend.
    pub(crate) fn withheld(self, period: Option<Duration>) -> Self {
        let Some(period) = period else { return self };
        let reason = format!(
            "{}; the backend's Unix socket has no reset, so its end is withheld for up to {} s (unframed uploads need \
             a TCP backend)",
            self.reason,
            period.as_secs_f64()
        );
        Self { reason, ..self }
    }

    pub(crate) fn broken(cause: &Break, role: Role) -> Self {
        const CUT: &str = "the server's log may say why; its backend may be down or may have aborted";
        match (cause, role) {
            (Break::Tls(error), _) if tls_error(error).is_some() => {
                Self { refused: None, ..Self::handshake(error, role) }
            }
            (Break::Tls(error), Role::Client) if error.kind() == ErrorKind::UnexpectedEof => {
                Self::hinted(error, CUT)
            }
            (Break::Tls(error), Role::Client) => {
                Self::hinted(format_args!("the connection broke without close_notify: {error}"), CUT)
            }
            (Break::Tls(error), Role::Server) => Self::new(error),
            (Break::Undelivered(error), _) => {
                Self::new(format_args!("the peer left before it had all the data: {error}"))
            }
            (Break::Plain(error), Role::Server) => Self::new(format_args!("the backend aborted: {error}")),
            (Break::Plain(error), Role::Client) => Self::new(format_args!("the caller aborted: {error}")),
            (Break::Withdrawn(fault), _) => (**fault).clone(),
            (Break::Idle(limit), _) => Self::hinted(
                format_args!("the connection was idle for {} s", limit.as_secs_f64()),
                "raise --idle-timeout if such pauses are normal",
            ),
        }
    }
}

fn cause(error: &io::Error) -> Option<&Error> {
    match tls_error(error)? {
        Error::RememberedKeyFailed(cause) => Some(cause),
        cause => Some(cause),
    }
}

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    use rustix::io::Errno;

    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

fn descriptor_hint(error: &io::Error) -> Option<&'static str> {
    is_out_of_descriptors(error)
        .then_some("file descriptors ran out: raise the hard limit (ulimit -n, or LimitNOFILE under systemd)")
}

/// Alerts with which a peer turns down our certificate.
fn concerns_our_certificate(alert: Alert) -> bool {
    [
        Alert::BAD_CERTIFICATE,
        Alert::UNSUPPORTED_CERTIFICATE,
        Alert::CERTIFICATE_EXPIRED,
        Alert::CERTIFICATE_UNKNOWN,
        Alert::UNKNOWN_CA,
    ]
    .contains(&alert)
}

const NO_QKD_KEY: &str =
    "check both sides' --qkd-config with `kemward qkd status`, or settle for --qkd prefer";

fn client_hint(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Refused(refusal) => match refusal.cause {
            Shortfall::KeyExchange => {
                "enable X25519MLKEM768 on the server, or accept a classical key exchange with --require none"
            }
            Shortfall::QkdKey => NO_QKD_KEY,
            Shortfall::ServerAuthentication => {
                "give the server an ML-DSA chain, root included, or settle for --require key-exchange"
            }
            _ => "present an ML-DSA chain with --cert and --key, or settle for --require key-exchange",
        },
        Error::Certificate(ChainError::UnknownIssuer { .. } | ChainError::BadSignature) => {
            "pass the server's root certificate with --ca, and check that the server sends its intermediates"
        }
        Error::Certificate(ChainError::WrongName { .. }) => {
            "connect by a name that the certificate holds, or give that name with --name"
        }
        Error::Certificate(ChainError::Expired { .. } | ChainError::NotYetValid { .. }) => {
            "renew the server's certificate, or correct this machine's clock"
        }
        Error::Certificate(ChainError::Revoked { .. }) => "the server needs a new certificate",
        Error::Certificate(ChainError::RevocationUnknown { .. }) => {
            "add the CRL of the server's issuer with --crl"
        }
        Error::MissingExtension(name) if name.eq_ignore_ascii_case("hqrt") => {
            "the server has no HQRT, or none of --hqrt-kems: settle for --hqrt prefer"
        }
        Error::PeerAlert(Alert::MISSING_EXTENSION) => {
            "the server may require HQRT: pass --hqrt prefer, and compare --hqrt-kems"
        }
        Error::StaleServerKey => {
            "get the server's current key for --server-key, or pass --ca to fall back on its certificate; if it \
             has --client-ca, pass a KEM --cert"
        }
        Error::TicketDowngrade => "the tickets were dropped, so try again; --resume-with-kem avoids this",
        Error::EarlyDataProtocolChanged => {
            "the data was not sent again: name the one protocol that it is for with --alpn"
        }
        Error::NotTls => "check the port: something other than TLS answers there",
        Error::Incompatible(Incompatible::Version) | Error::PeerAlert(Alert::PROTOCOL_VERSION) => {
            "enable TLS 1.3 on the server: older versions cannot be made quantum-safe"
        }
        Error::PeerAlert(Alert::CERTIFICATE_REQUIRED) => {
            "the server wants a client certificate that it can verify: pass --cert and --key"
        }
        Error::PeerAlert(Alert::UNRECOGNIZED_NAME) => "the server has no route for this --name and --alpn",
        Error::PeerAlert(Alert::ACCESS_DENIED) => "the server does not allow the name in your --cert",
        Error::PeerAlert(Alert::INSUFFICIENT_SECURITY) => {
            "the server demands more: offer a post-quantum group in --groups and, if it asks, an ML-DSA --cert"
        }
        Error::PeerAlert(Alert::NO_APPLICATION_PROTOCOL) => {
            "the server takes none of the protocols in --alpn"
        }
        Error::PeerAlert(alert) if concerns_our_certificate(*alert) => {
            "the server turned down your --cert: check its dates, and that the server trusts its root"
        }
        Error::PeerAlert(Alert::HANDSHAKE_FAILURE) | Error::Incompatible(_) => {
            "compare --groups, --cipher-suites and --cert with what the server takes; a server with no \
             post-quantum group needs --require none, and one with only a KEM certificate needs --kemtls prefer"
        }
        _ => return None,
    })
}

fn server_hint(error: &Error) -> Option<&'static str> {
    Some(match error {
        Error::Refused(refusal) => match refusal.cause {
            Shortfall::QkdKey => NO_QKD_KEY,
            Shortfall::NotAllowed => "to let this client in, add its name with --allow",
            Shortfall::KeyExchange => "upgrade the client to one with X25519MLKEM768, or lower --require",
            _ => "both sides need ML-DSA chains, roots included; or lower --require to key-exchange",
        },
        Error::Certificate(ChainError::UnknownIssuer { .. }) => {
            "to trust this client, add its root to --client-ca"
        }
        Error::Certificate(ChainError::Expired { .. } | ChainError::NotYetValid { .. }) => {
            "renew the client's certificate, or correct this machine's clock"
        }
        Error::Certificate(ChainError::Revoked { .. }) => "the client needs a new certificate",
        Error::Certificate(ChainError::RevocationUnknown { .. }) => {
            "add the CRL of the client's issuer with --crl"
        }
        Error::PadExhausted => {
            "the client must keep its own direction open for as long as the reply needs pad"
        }
        Error::CertificateRequired => {
            "with --client-ca, each client needs a certificate under one of those roots"
        }
        Error::MissingExtension(name) if name.eq_ignore_ascii_case("hqrt") => {
            "the client needs --hqrt prefer and one of --hqrt-kems; or lower --hqrt here to prefer"
        }
        Error::BadBinder => "the client's saved ticket is damaged, or someone else is offering it",
        Error::NotTls => "the client must speak TLS: https://, not http://",
        Error::Incompatible(Incompatible::Version) => "the client must speak TLS 1.3",
        Error::Incompatible(Incompatible::Group) => "compare --groups with the client's",
        Error::Incompatible(Incompatible::CipherSuite) => "compare --cipher-suites with the client's",
        Error::Incompatible(Incompatible::ServerName) => {
            "add a route for it, or give the listener a backend of its own"
        }
        Error::Incompatible(Incompatible::Alpn) => "compare --alpn with the client's",
        Error::Incompatible(Incompatible::SignatureScheme) => {
            "for clients without ML-DSA, add a P-256 chain as a second --cert and --key; a client without \
             --kemtls needs a signing chain, and one that requires KEMTLS an ML-KEM-768 chain or its pinned key"
        }
        Error::PeerAlert(alert) if concerns_our_certificate(*alert) => {
            "the client turned down the certificate: it needs this server's root, and a name that --cert holds"
        }
        _ => return None,
    })
}
