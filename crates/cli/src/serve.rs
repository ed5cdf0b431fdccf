//! `kemward serve`: a TLS terminator.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::{Args, value_parser};
use kemward_pki::Credential;
use kemward_proxy::{Backend, IpNet, Route, Server, Service};
use kemward_tls::ticket::{EarlyDataStore, ProcessStore, RotatingKeys, TicketSealer};
use kemward_tls::{Builder, ConfigError, NamePattern, Preference, Require, ServerConfig, ServerSide};

use crate::failure::{Failure, Result};
use crate::flags::{TlsFlags, contradiction, seconds, server_name};
use crate::inputs::{Dated, Inputs};
use crate::message::{say, word};
use crate::service::{self, Built, Listening, RouteFlags, RunFlags};
use crate::valkey::ValkeyFlags;
use crate::{local_ca, staple, ticket_keys};

#[derive(Args)]
#[command(after_help = "Examples:
  kemward serve
  kemward serve --listen 0.0.0.0:443 --to 127.0.0.1:8080 --cert web.pem --key web.key
  kemward serve --config /etc/kemward/serve.toml --check")]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = service::address)]
    listen: SocketAddr,
    /// The backend, as HOST:PORT or unix:PATH; repeat it for failover [default: a page with the visitor's protection report]
    #[arg(long, value_name = "ADDR")]
    to: Vec<Backend>,
    /// Have the backends take turns, in place of using the first that answers
    #[arg(long, requires = "to")]
    round_robin: bool,
    /// Go on to the next backend after this long
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    connect_timeout: Duration,
    /// Tell the backend who the client is and what protects it, with PROXY protocol v2
    #[arg(long, requires = "to")]
    proxy_protocol: bool,
    /// Expect the PROXY protocol from load balancers in this network; repeat it for more
    #[arg(long, value_name = "NETWORK", value_parser = network)]
    accept_proxy: Vec<IpNet>,
    /// Serve only clients that ask for this name, such as '*.example.com'; repeat it for more
    #[arg(long, value_name = "NAME", value_parser = server_pattern)]
    server_name: Vec<NamePattern>,
    /// Staple this OCSP response to the --cert that it is about; repeat it for more
    #[arg(long, value_name = "FILE")]
    ocsp: Vec<PathBuf>,
    /// Require a client certificate under one of these roots
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Let in only clients whose certificate holds this name, such as '*.example.com' or 'spiffe://example.org/**'; repeat it for more
    #[arg(long, value_name = "NAME", requires = "client_ca", value_parser = |text: &str| text.parse::<NamePattern>().map(|_| text.to_owned()))]
    allow: Vec<String>,
    /// A KEM key with no certificate, for clients that pinned it with --server-key; repeat it for more
    #[arg(long, value_name = "FILE")]
    kem_key: Vec<PathBuf>,
    /// Accept 0-RTT data and pass it to the backend at once; requests must be safe to repeat
    #[arg(long)]
    early_data: bool,
    /// The most 0-RTT data that a ticket allows
    #[arg(long, value_name = "BYTES", default_value_t = 16 * 1024, requires = "early_data")]
    #[arg(value_parser = value_parser!(u32).range(1..=1 << 20))]
    max_early_data: u32,
    /// How many tickets each connection gets; 0 turns resumption off
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(0..=8))]
    tickets: u8,
    /// How long a ticket lasts, 7 days at most
    #[arg(long, value_name = "SECONDS", default_value_t = 12 * 3600, value_parser = value_parser!(u64).range(1..=7 * 24 * 3600))]
    ticket_lifetime: u64,
    /// Seal tickets with the keys from `kemward key generate --algorithm ticket` [default: keys in memory]
    #[arg(long, value_name = "FILE")]
    ticket_keys: Option<PathBuf>,
    #[command(flatten)]
    tls: TlsFlags,
    #[command(flatten)]
    fleet: ValkeyFlags,
    #[command(flatten)]
    running: RunFlags,
}

impl Listening for Serve {
    fn address(&self) -> SocketAddr {
        self.listen
    }

    fn running(&self) -> &RunFlags {
        &self.running
    }

    fn build(routes: &[RouteFlags<Self>], name: &str, inputs: &mut Inputs) -> Result<Built> {
        let (mut built, mut local_roots) = (Vec::new(), None);
        for RouteFlags { flags, matches_alpn, place } in routes {
            let config = flags.config(name, inputs, &mut local_roots).map_err(|failure| failure.at(place))?;
            built.push(flags.route(config, *matches_alpn));
        }
        warn_of_ways_round(routes, inputs);
        let first = &routes[0].flags;
        let purpose = match (routes.len(), &first.to[..]) {
            (1, []) => "and showing each visitor's protection report".into(),
            (1, backends) => format!(
                "and passing connections to {}",
                backends.iter().map(Backend::to_string).collect::<Vec<_>>().join(" or ")
            ),
            (count, _) => format!("with {count} routes"),
        };
        let greeting = move |address| {
            purpose.clone()
                + &local_roots.as_ref().map(|roots| local_ca::invitation(roots, address)).unwrap_or_default()
        };
        let service = Service::Serve(Server::new(built).behind(first.accept_proxy.clone()));
        Ok(Built { service, limits: first.tls.limits(), greeting: Box::new(greeting) })
    }
}

impl Serve {
    fn route(&self, config: ServerConfig, matches_alpn: bool) -> Route {
        let protocols = self.tls.alpn.iter().filter(|_| matches_alpn).map(|name| name.trim().into());
        Route::new(config, self.to.clone())
            .matching(self.server_name.clone(), protocols.collect())
            .proxy_protocol(self.proxy_protocol)
            .connect_timeout(self.connect_timeout)
            .round_robin(self.round_robin)
    }

    fn config(
        &self,
        listener: &str,
        inputs: &mut Inputs,
        local_roots: &mut Option<PathBuf>,
    ) -> Result<ServerConfig> {
        self.fleet.check_usage(self.early_data, self.ticket_keys.is_some())?;
        let credentials = self.credentials(inputs, local_roots)?;
        let mut builder = self.tls.apply(ServerConfig::builder(), inputs)?;
        for path in &self.ocsp {
            builder = builder.ocsp_response(staple::load(path, &credentials, inputs)?);
        }
        builder = credentials.iter().cloned().fold(builder, Builder::credential);
        for path in &self.kem_key {
            let key = self.tls.kem_key(path, inputs)?;
            if self.running.check {
                say(format_args!(
                    "{} key in {}: KEMTLS, for clients that pinned it",
                    key.algorithm(),
                    word(path)
                ));
            }
            builder = builder.kem_key(key);
        }
        let builder = self.with_access(builder, inputs)?;
        let config = self.with_tickets(builder, listener, inputs)?.build().map_err(contradiction)?;
        config.warnings().into_iter().for_each(|warning| inputs.warn(warning));
        self.warn_of_oddities(&credentials, inputs);
        Ok(config)
    }

    /// Those that the flags name, or else the local CA's.
    fn credentials(&self, inputs: &mut Inputs, local_roots: &mut Option<PathBuf>) -> Result<Vec<Credential>> {
        let named = self.tls.credentials(inputs)?;
        for (path, credential) in &named {
            for warning in credential.warnings(SystemTime::now()) {
                inputs.warn(format_args!("{}: {warning}", word(path)));
            }
        }
        let mut credentials: Vec<_> = named.into_iter().map(|(_, credential)| credential).collect();
        let needs_none = self.tls.kemtls == Some(Preference::Require) && !self.kem_key.is_empty();
        if credentials.is_empty() && !needs_none {
            let (local, roots) = inputs.part("local CA".into(), local_ca::open)?;
            credentials.extend(
                local
                    .into_iter()
                    .filter(|own| own.is_quantum_safe() || self.tls.require != Some(Require::All)),
            );
            inputs.expiries.extend(
                credentials
                    .iter()
                    .map(Credential::expires)
                    .min()
                    .map(|time| ((Dated::Certificate, roots.clone()), time)),
            );
            *local_roots = Some(roots);
        }
        if self.running.check {
            credentials.iter().map(describe).for_each(say);
        }
        Ok(credentials)
    }

    fn with_access(&self, builder: Builder<ServerSide>, inputs: &mut Inputs) -> Result<Builder<ServerSide>> {
        let Some(path) = &self.client_ca else {
            if self.tls.crls(inputs)?.is_empty() {
                return Ok(builder);
            }
            return Err(Failure::usage("--crl is for clients' certificates, and none are asked for")
                .hint("pass --client-ca too; clients check this server with a --crl of their own"));
        };
        let trust = self.tls.trust(Some(path), inputs)?;
        Ok(self.allow.iter().fold(builder.client_trust(trust), Builder::allow))
    }

    /// Keys in memory, and the record of used tickets, are the listener's and outlive a reload.
    fn with_tickets(
        &self,
        builder: Builder<ServerSide>,
        listener: &str,
        inputs: &mut Inputs,
    ) -> Result<Builder<ServerSide>> {
        let lifetime = Duration::from_secs(self.ticket_lifetime);
        let keys: Arc<dyn TicketSealer> = match &self.ticket_keys {
            Some(path) => inputs.load(&[path], || ticket_keys::read(path).map(Arc::new))?,
            None => inputs.part(format!("ticket keys {listener} {lifetime:?}"), || {
                Ok(Arc::new(RotatingKeys::new(lifetime)))
            })?,
        };
        let store: Arc<dyn EarlyDataStore> = match self.fleet.store(inputs)? {
            Some(store) => store,
            None => {
                inputs.part(format!("used tickets {listener}"), || Ok(Arc::new(ProcessStore::default())))?
            }
        };
        let max_early_data = if self.early_data { self.max_early_data } else { 0 };
        Ok(builder
            .tickets(self.tickets)
            .ticket_lifetime(lifetime)
            .ticket_keys(keys)
            .early_data(max_early_data)
            .early_data_store(store))
    }

    fn warn_of_oddities(&self, credentials: &[Credential], inputs: &mut Inputs) {
        let signs = credentials.iter().any(|credential| !credential.key().algorithm().is_kem());
        let is_classical = !credentials.is_empty() && !credentials.iter().any(Credential::is_quantum_safe);
        let oddities = [
            (self.tickets == 0 && self.early_data, "--early-data does nothing with --tickets 0"),
            (
                !signs && self.tls.kemtls != Some(Preference::Require),
                "no --cert can sign, so only clients with --kemtls can connect; add a signing one for the others, \
                 or pass --kemtls require",
            ),
            (
                self.to.is_empty() && self.tls.alpn.iter().any(|protocol| protocol == "h2"),
                "--alpn offers h2, but with no --to the page speaks only HTTP/1.1",
            ),
            (
                is_classical && self.running.check,
                "every chain is classical, so authentication is never quantum-safe; add an ML-DSA --cert",
            ),
        ];
        oddities.into_iter().filter(|(holds, _)| *holds).for_each(|(_, warning)| inputs.warn(warning));
    }
}

/// A client chooses its route, so a backend is only as guarded as the laxest route to it.
fn warn_of_ways_round(routes: &[RouteFlags<Serve>], inputs: &mut Inputs) {
    let rank = |flags: &Serve| match flags.tls.require {
        Some(Require::All) => 2,
        Some(Require::KeyExchange) => 1,
        _ => 0,
    };
    for RouteFlags { flags: strict, place, .. } in routes {
        for RouteFlags { flags: lax, place: other, .. } in routes {
            let is_laxer = strict.client_ca.is_some() && lax.client_ca.is_none()
                || !strict.allow.is_empty() && lax.allow.is_empty() && strict.client_ca == lax.client_ca
                || rank(lax) < rank(strict);
            let mut backends = strict.to.iter().map(Backend::to_string);
            let shared = backends.find(|backend| lax.to.iter().any(|own| own.to_string() == *backend));
            if let Some(backend) = shared.filter(|_| is_laxer) {
                inputs.warn(format_args!(
                    "{place}: a client can get round these rules, since {other} leads to {backend} with laxer ones"
                ));
            }
        }
    }
}

fn server_pattern(text: &str) -> std::result::Result<NamePattern, String> {
    let pattern = text.parse().map_err(|error: ConfigError| error.to_string())?;
    match server_name(&text.trim().replace('*', "a")) {
        Ok(_) => Ok(pattern),
        Err(_) => Err("expected one host name with no port, such as api.example.com or *.example.com".into()),
    }
}

fn network(text: &str) -> std::result::Result<IpNet, &'static str> {
    (text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)))
        .or(Err("expected an address or a network, such as 10.0.0.7 or 10.0.0.0/8"))
}

fn describe(credential: &Credential) -> String {
    format!(
        "{} certificate for {}: {} chain{}",
        credential.key().algorithm(),
        credential.names().join(", ").escape_debug(),
        if credential.is_quantum_safe() { "quantum-safe" } else { "classical" },
        if credential.key().algorithm().is_kem() { ", for KEMTLS" } else { "" },
    )
}
