//! The settings of `serve`. `source/server.rs` turns them into a TLS configuration, and `handler/` reads
//! the rest from a route's `settings`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use kemward_tls::{NamePattern, Preference, Require};

use super::settings::settings;
use super::{
    Backend, Error, HostPattern, Key, Limits, Number, ProxyFields, Result, Rules, Settings, StartTls,
    Timeout, Tls, allows_more, refuse_if, spelled,
};

settings! {
    /// The settings of one route of `serve`, or those that several inherit.
    pub struct Serve {
        /// The address to listen on [default: 127.0.0.1:8443]
        #[arg(value_name = "ADDR")]
        pub listen: Option<SocketAddr>,
        /// The backend, as HOST:PORT or unix:PATH; repeat it for failover [default: a page with the visitor's protection report]
        #[arg(value_name = "ADDR")]
        pub to: Vec<Backend>,
        /// Have the backends take turns, in place of using the first that answers
        #[arg(num_args = 0, default_missing_value = "true")]
        pub round_robin: Option<bool>,
        /// Go on to the next backend after this long [default: 5]
        #[arg(value_name = "SECONDS")]
        pub connect_timeout: Option<Timeout>,
        /// Let this route reach a backend that a stricter route guards
        #[arg(num_args = 0, default_missing_value = "true")]
        pub shares_backend: Option<bool>,
        /// Tell the backend who the client is and what protects it, with PROXY protocol v2
        #[arg(num_args = 0, default_missing_value = "true")]
        pub proxy_protocol: Option<bool>,
        /// What that header holds besides the addresses: none, tls (short enough for Apache) or all [default: all]
        #[arg(value_name = "FIELDS")]
        pub proxy_fields: Option<ProxyFields>,
        /// Expect the PROXY protocol from load balancers in this network; repeat it for more
        #[arg(value_name = "NETWORK")]
        pub accept_proxy: Vec<IpNet>,
        /// Serve only clients that ask for this name (SNI), such as '*.example.com'; repeat it for more
        #[arg(value_name = "NAME")]
        pub server_name: Vec<HostPattern>,
        /// Send the first --cert to this share of the clients that do not name its root, and fall back for any that turn it down
        #[arg(value_name = "PERCENT")]
        pub rollout: Option<Number<0, 100>>,
        /// Also let in clients that have only TLS 1.2, which is never quantum-safe, and report on them
        #[arg(num_args = 0, default_missing_value = "true")]
        pub tls12: Option<bool>,
        /// Staple this OCSP response to the --cert that it is about; repeat it for more
        #[arg(value_name = "FILE")]
        pub ocsp: Vec<PathBuf>,
        /// Require a client certificate (mTLS) under one of the roots in this file or folder
        #[arg(value_name = "PATH")]
        pub client_ca: Option<PathBuf>,
        /// Also let in clients that show no certificate, while a service moves to mTLS
        #[arg(num_args = 0, default_missing_value = "true")]
        pub client_optional: Option<bool>,
        /// Let in only clients whose certificate holds this name, such as '*.example.com' or 'spiffe://example.org/**'; repeat it for more
        #[arg(value_name = "NAME")]
        pub allow: Vec<NamePattern>,
        /// A KEM key with no certificate, for clients that pinned it with --server-key; repeat it for more
        #[arg(value_name = "FILE")]
        pub kem_key: Vec<PathBuf>,
        /// Accept 0-RTT data and pass it to the backend at once; requests must be safe to repeat
        #[arg(num_args = 0, default_missing_value = "true")]
        pub early_data: Option<bool>,
        /// The most 0-RTT data that a ticket allows [default: 16384]
        #[arg(value_name = "BYTES")]
        pub max_early_data: Option<Number<1, 1_048_576>>,
        /// How many tickets each connection gets; 0 turns resumption off [default: 2]
        #[arg(value_name = "N")]
        pub tickets: Option<Number<0, 8>>,
        /// How long a ticket lasts, 7 days at most [default: 43200]
        #[arg(value_name = "SECONDS")]
        pub ticket_lifetime: Option<Number<1, 604_800>>,
        /// Seal tickets with the keys from `kemward key generate --algorithm ticket` [default: keys in memory]
        #[arg(value_name = "FILE")]
        pub ticket_keys: Option<PathBuf>,
        /// Reset each connection in the last tenth of this time, so that it meets new certificates and policy [default: never]
        #[arg(value_name = "SECONDS")]
        pub max_connection_age: Option<Timeout>,
    }
    includes {
        /// What both ends of a connection have.
        pub tls: Tls,
        /// The store that a fleet shares.
        pub fleet: Fleet,
    }
}

settings! {
    /// The Valkey store with which a fleet accepts early data at most once.
    #[command(next_help_heading = "Fleet")]
    pub struct Fleet {
        /// Let any node accept a ticket's early data, once, by this Valkey server or cluster node
        #[arg(value_name = "URL")]
        // It is plain text here, since an error about a value that does not parse would print its password.
        pub valkey: Option<String>,
        /// Read Valkey's password from FILE [default: $KEMWARD_VALKEY_PASSWORD, or the URL's]
        #[arg(value_name = "FILE")]
        pub valkey_password_file: Option<PathBuf>,
        /// Trust these roots for a valkeys:// URL [default: the system's]
        #[arg(value_name = "FILE")]
        pub valkey_ca: Option<PathBuf>,
        /// Reject early data when Valkey takes longer than this [default: 100]
        #[arg(value_name = "MS")]
        pub valkey_timeout: Option<Number<1, 60_000>>,
    }
}

impl Serve {
    pub(crate) fn is_client_optional(&self) -> bool {
        self.client_optional == Some(true)
    }

    fn check_client_optional(&self) -> Result {
        refuse_if(self.client_ca.is_none(), "--client-optional needs --client-ca")?;
        if !self.allow.is_empty() {
            return Err(Error::usage(
                "--client-optional cannot be combined with --allow: a client could skip the list by showing no certificate",
            )
            .with_hint("add --allow once --client-optional is gone; a route that inherits it can say `client-optional = false`"));
        }
        refuse_if(
            self.tls.qkd == Some(Preference::Require),
            "--client-optional cannot be combined with --qkd require, which needs a certificate from every client",
        )
    }

    pub(crate) fn takes_tls12(&self) -> bool {
        self.tls12 == Some(true)
    }

    pub(crate) fn ticket_count(&self) -> u8 {
        self.tickets.map_or(2, |count| count.get() as u8)
    }

    pub(crate) fn lifetime(&self) -> Duration {
        Duration::from_secs(self.ticket_lifetime.map_or(12 * 3600, Number::get).into())
    }

    /// Zero when early data is off.
    pub(crate) fn early_data_limit(&self) -> u32 {
        if self.early_data == Some(true) { self.max_early_data.map_or(16 * 1024, Number::get) } else { 0 }
    }
}

impl Rules for Serve {
    const HAS_ROUTES: bool = true;

    fn address(&self) -> super::Address {
        self.listen.unwrap_or((Ipv4Addr::LOCALHOST, 8443).into()).into()
    }

    fn tls(&self) -> &Tls {
        &self.tls
    }

    fn limits(&self) -> Limits {
        Limits { max_connection_age: self.max_connection_age, ..self.tls.limits() }
    }

    fn server_names(&self) -> &[HostPattern] {
        &self.server_name
    }

    fn destinations(&self) -> Vec<Backend> {
        self.to.clone()
    }

    fn is_guarded(&self) -> bool {
        self.client_ca.is_some()
    }

    fn waiver(&self) -> Option<Key> {
        self.is_client_optional().then_some("client_optional")
    }

    fn check(&self) -> Result {
        let Self { fleet, .. } = self;
        let (has_backend, has_early_data) = (!self.to.is_empty(), self.early_data == Some(true));
        self.tls.check()?;
        self.tls.check_early_data(self.early_data)?;
        refuse_if(
            self.tls.starttls == Some(StartTls::PostgresDirect),
            "postgres-direct is for clients; with --starttls postgres, serve takes direct TLS too",
        )?;
        refuse_if(self.round_robin == Some(true) && !has_backend, "--round-robin needs --to")?;
        refuse_if(self.proxy_protocol == Some(true) && !has_backend, "--proxy-protocol needs --to")?;
        refuse_if(
            self.proxy_fields.is_some() && self.proxy_protocol != Some(true),
            "--proxy-fields needs --proxy-protocol",
        )?;
        if self.is_client_optional() {
            self.check_client_optional()?;
        }
        refuse_if(!self.allow.is_empty() && self.client_ca.is_none(), "--allow needs --client-ca")?;
        refuse_if(self.max_early_data.is_some() && !has_early_data, "--max-early-data needs --early-data")?;
        if let (None, Some(key)) = (&fleet.valkey, fleet.written().first()) {
            return Err(Error::usage(format_args!("--{} needs --valkey", spelled(key))));
        }
        if self.rollout.is_some() && self.tls.require == Some(Require::All) {
            return Err(Error::usage("--rollout falls back to the old chain, which --require all rules out")
                .with_hint(
                    "keep --require key-exchange during the rollout, and drop --rollout when it is done",
                ));
        }
        if !self.kem_key.is_empty() {
            self.tls.check_kemtls_is_on("--kem-key")?;
        }
        if !self.tls.crl.is_empty() && self.client_ca.is_none() {
            return Err(Error::usage("--crl is for clients' certificates, and none are asked for")
                .with_hint("pass --client-ca too; clients check this server with a --crl of their own"));
        }
        match fleet.valkey {
            Some(_) if !has_early_data => Err(Error::usage("--valkey needs --early-data")
                .with_hint("Valkey only guards early data; to share resumption, --ticket-keys is enough")),
            Some(_) if self.ticket_keys.is_none() => Err(Error::usage(
                "--valkey needs --ticket-keys, or no other node can read this one's tickets",
            )
            .with_hint("give every node one file from `kemward key generate --algorithm ticket`")),
            _ => Ok(()),
        }
    }

    fn laxer_than(&self, other: &Self) -> Vec<Key> {
        let early_data_is_laxer = self.early_data_limit() > other.early_data_limit();
        // With no rollout every client gets the new chain, which `require = "all"` asks for in so many words.
        let share = |serve: &Self| serve.rollout.map_or(u32::MAX, Number::get);
        let client_optional_is_laxer = match other.is_client_optional() {
            // A lost `client_ca` that is kept without it would shut out every client that has no certificate.
            true => self.client_ca.is_none(),
            false => self.is_client_optional() && other.client_ca.is_some(),
        };
        let laxer = [
            ("rollout", share(self) > share(other) && self.tls.require != Some(Require::All)),
            ("client_ca", other.client_ca.is_some() && self.client_ca != other.client_ca),
            ("client_optional", client_optional_is_laxer),
            ("allow", allows_more(&self.allow, &other.allow, NamePattern::covers)),
            ("tls12", self.takes_tls12() && !other.takes_tls12()),
            ("tickets", self.ticket_count() > 0 && other.ticket_count() == 0),
            ("ticket_lifetime", self.lifetime() > other.lifetime()),
            ("early_data", early_data_is_laxer),
            ("max_early_data", early_data_is_laxer),
            ("max_connection_age", self.limits().lets_connections_outlive(&other.limits())),
        ];
        let own = laxer.into_iter().filter_map(|(key, is_laxer)| is_laxer.then_some(key));
        own.chain(self.tls.laxer_than(&other.tls, Require::None, Preference::Prefer)).collect()
    }
}
