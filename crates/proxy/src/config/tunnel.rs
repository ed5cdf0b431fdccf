//! The settings of `tunnel` and `connect`. `source/client.rs` turns them into a TLS configuration.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use ipnet::IpNet;
use kemward_tls::{Preference, Require};

use super::settings::settings;
use super::{
    Address, Backend, Error, HostPattern, Key, Limits, Result, Rules, ServerIdentity, SocketMode, Target,
    Timeout, Tls, allows_more, refuse_if,
};

settings! {
    /// The settings of one listener of `tunnel`, or those that several inherit.
    pub struct Tunnel {
        /// The address on which to accept plain TCP, or unix:PATH for a Unix socket
        #[arg(value_name = "ADDR")]
        pub listen: Option<Address>,
        /// The permissions of the Unix socket, in octal; 660 lets the group connect [default: 600]
        #[arg(value_name = "MODE")]
        pub socket_mode: Option<SocketMode>,
        /// The TLS server; repeat it for failover, in this order
        #[arg(value_name = "HOST:PORT")]
        pub to: Vec<Target>,
        /// Carry only callers from this network; repeat it for more. Off loopback, a tunnel with a --cert needs it
        #[arg(value_name = "NETWORK")]
        pub allow_from: Vec<IpNet>,
        /// Send each caller's first bytes as 0-RTT data; they must be safe to repeat
        #[arg(num_args = 0, default_missing_value = "true")]
        pub early_data: Option<bool>,
        /// Reset each connection in the last tenth of this time, so that it meets new certificates and policy [default: never]
        #[arg(value_name = "SECONDS")]
        pub max_connection_age: Option<Timeout>,
    }
    includes {
        /// How the server is identified, and what the ClientHello offers.
        pub remote: Remote,
        /// What both ends of a connection have.
        pub tls: Tls,
    }
}

settings! {
    /// How `tunnel` and `connect` identify their server, and what their ClientHello offers.
    #[command(next_help_heading = "The server")]
    pub struct Remote {
        /// The root certificates to trust, in a file or a folder [default: the system's]
        #[arg(value_name = "PATH")]
        pub ca: Option<PathBuf>,
        /// The name that the server's certificate must hold, which is also sent as SNI, or its SPIFFE ID, spiffe://... [default: HOST]
        #[arg(value_name = "NAME")]
        pub name: Option<ServerIdentity>,
        /// The server's KEM certificate chain or public key, for KEMTLS in one round trip; with no --ca, no other will do
        #[arg(value_name = "FILE")]
        pub server_key: Option<PathBuf>,
        /// Keep the first hello small, for firewalls that drop large ones; it costs a round trip
        #[arg(num_args = 0, default_missing_value = "true")]
        pub small_hello: Option<bool>,
        /// Send a hybrid share with an HQRT ticket, for post-quantum forward secrecy
        #[arg(num_args = 0, default_missing_value = "true")]
        pub resume_with_kem: Option<bool>,
    }
}

impl Tunnel {
    /// The name that the certificate of the server at `target` must hold, unless a SPIFFE ID takes its place.
    pub(crate) fn server_name(&self, target: &Target) -> String {
        match &self.remote.name {
            Some(ServerIdentity::Host(name)) => name.to_string(),
            _ => target.host().into(),
        }
    }

    /// These settings once for each server, with no other in `to`.
    pub(crate) fn each_server(&self) -> impl Iterator<Item = Self> {
        self.to.iter().map(|target| Self { to: vec![target.clone()], ..self.clone() })
    }

    /// Makes the checks that also apply to `connect`, which has no listener.
    pub(crate) fn check_client(&self) -> Result {
        self.tls.check()?;
        self.tls.check_early_data(self.early_data)?;
        match self.remote.server_key {
            Some(_) => self.tls.check_kemtls_is_on("--server-key"),
            None => Ok(()),
        }
    }
}

impl Rules for Tunnel {
    const HAS_ROUTES: bool = false;

    fn address(&self) -> Address {
        self.listen.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())
    }

    fn socket_mode(&self) -> SocketMode {
        self.socket_mode.unwrap_or_default()
    }

    fn tls(&self) -> &Tls {
        &self.tls
    }

    fn limits(&self) -> Limits {
        Limits { max_connection_age: self.max_connection_age, ..self.tls.limits() }
    }

    fn server_names(&self) -> &[HostPattern] {
        &[]
    }

    fn destinations(&self) -> Vec<Backend> {
        self.to.iter().cloned().map(Backend::Tcp).collect()
    }

    fn is_guarded(&self) -> bool {
        !self.allow_from.is_empty() || !self.tls.cert.is_empty()
    }

    fn check(&self) -> Result {
        refuse_if(self.listen.is_none(), "a tunnel needs --listen")?;
        refuse_if(self.to.is_empty(), "a tunnel needs --to")?;
        self.check_client()?;
        let Address::Tcp(address) = self.address() else {
            return refuse_if(
                !self.allow_from.is_empty(),
                "--allow-from cannot guard a Unix socket, whose callers have no IP address; --socket-mode does",
            );
        };
        refuse_if(self.socket_mode.is_some(), "--socket-mode guards only a --listen unix:PATH")?;
        if !address.ip().to_canonical().is_loopback()
            && !self.tls.cert.is_empty()
            && self.allow_from.is_empty()
        {
            return Err(Error::unguarded(format_args!(
                "whoever can connect to {address} would reach the server as the holder of --cert"
            ))
            .with_hint("name the callers' networks with --allow-from, or listen on 127.0.0.1"));
        }
        Ok(())
    }

    fn laxer_than(&self, other: &Self) -> Vec<Key> {
        let (own, before) = (&self.remote, &other.remote);
        let laxer = [
            (
                "allow_from",
                allows_more(&self.allow_from, &other.allow_from, |wide, narrow| wide.contains(narrow)),
            ),
            ("early_data", self.early_data == Some(true) && other.early_data != Some(true)),
            ("ca", before.ca.is_some() && own.ca != before.ca),
            ("name", before.name.is_some() && own.name != before.name),
            ("server_key", before.server_key.is_some() && own.server_key != before.server_key),
            ("resume_with_kem", before.resume_with_kem == Some(true) && own.resume_with_kem != Some(true)),
            ("max_connection_age", self.limits().lets_connections_outlive(&other.limits())),
        ];
        let own = laxer.into_iter().filter_map(|(key, is_laxer)| is_laxer.then_some(key));
        own.chain(self.tls.laxer_than(&other.tls, Require::KeyExchange, Preference::Off)).collect()
    }
}
