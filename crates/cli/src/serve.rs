//! `kemward serve`: a TLS terminator.

use std::env;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clap::{Args, value_parser};
use kemward_pki::{Credential, Trust, ca};
use kemward_proxy::{Server, Service, Target};
use kemward_tls::{Preference, Require, ServerConfig};

use crate::failure::{Failure, Result};
use crate::flags::{TlsFlags, apply, contradiction, load_crls, unusable_file};
use crate::listen::{self, RunFlags};
use crate::message::{say, warn, word};
use crate::ticket_keys;
use crate::valkey::ValkeyFlags;

#[derive(Args)]
#[command(after_help = "Examples:
  kemward serve
  kemward serve --listen 0.0.0.0:443 --to 127.0.0.1:8080 --cert web.pem --key web.key")]
pub struct Serve {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = listen::address)]
    listen: SocketAddr,
    /// The backend [default: a page with the visitor's protection report]
    #[arg(long, value_name = "HOST:PORT")]
    to: Option<Target>,
    /// Require a client certificate under one of these roots
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Let in only clients whose certificate holds this name; repeat it for more
    #[arg(long, value_name = "NAME", requires = "client_ca")]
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
    /// How many tickets each connection gets; 0 turns resumption off [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(0..=8))]
    tickets: Option<u8>,
    /// How long a ticket lasts, 7 days at most [default: 43200]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=7 * 24 * 3600))]
    ticket_lifetime: Option<u64>,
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

pub fn run(serve: Serve) -> Result {
    serve.fleet.check_usage(serve.early_data, serve.ticket_keys.is_some())?;
    let (credentials, local_roots) = credentials(&serve)?;
    let mut builder = apply!(serve.tls, ServerConfig::builder());
    let signs = credentials.iter().any(|credential| !credential.key().algorithm().is_kem());
    for credential in credentials {
        if serve.running.check {
            say(describe(&credential));
        }
        builder = builder.credential(credential);
    }
    for path in &serve.kem_key {
        let key = serve.tls.kem_key(path)?;
        if serve.running.check {
            say(format_args!(
                "{} key in {}: KEMTLS, for clients that pinned it",
                key.algorithm(),
                word(path)
            ));
        }
        builder = builder.kem_key(key);
    }
    if let Some(path) = &serve.client_ca {
        builder = builder.client_trust(serve.tls.with_crls(&Trust::load(path).map_err(unusable_file)?)?);
    } else if !load_crls(&serve.tls.crl, SystemTime::now())?.is_empty() {
        return Err(Failure::usage("--crl is for clients' certificates, and none are asked for")
            .hint("pass --client-ca too; clients check this server with a --crl of their own"));
    }
    for name in &serve.allow {
        builder = builder.allow(name.as_str());
    }
    if serve.early_data {
        builder = builder.early_data(serve.max_early_data);
    }
    if let Some(count) = serve.tickets {
        builder = builder.tickets(count);
        if count == 0 && serve.early_data {
            warn("--early-data does nothing with --tickets 0");
        }
    }
    if let Some(seconds) = serve.ticket_lifetime {
        builder = builder.ticket_lifetime(Duration::from_secs(seconds));
    }
    let mut watches = Vec::new();
    if let Some(path) = &serve.ticket_keys {
        let (keys, watch) = ticket_keys::load_and_watch(path)?;
        builder = builder.ticket_keys(keys);
        watches.push(watch);
    }
    if let Some(store) = serve.fleet.start()? {
        builder = builder.early_data_store(Arc::new(store));
    }
    let config = builder.build().map_err(contradiction)?;
    config.warnings().into_iter().for_each(warn);
    if !signs && serve.tls.kemtls != Some(Preference::Require) {
        warn(
            "no --cert can sign, so only clients with --kemtls can connect; add a signing one for the others, \
             or pass --kemtls require",
        );
    }
    if serve.to.is_none() && serve.tls.alpn.iter().any(|protocol| protocol == "h2") {
        warn("--alpn offers h2, but with no --to the page speaks only HTTP/1.1");
    }

    let service = Service::Serve(Server::new(config, serve.to.clone()));
    serve.running.run(serve.listen, service, serve.tls.limits(), watches, |address| {
        let purpose = match &serve.to {
            Some(backend) => format!("and passing connections to {backend}"),
            None => "and showing each visitor's protection report".into(),
        };
        purpose + &local_roots.map(|roots| invitation(&roots, address)).unwrap_or_default()
    })
}

/// Those that the flags name, or else the local CA's with the file of its roots.
fn credentials(serve: &Serve) -> Result<(Vec<Credential>, Option<PathBuf>)> {
    let named = serve.tls.credentials()?;
    let needs_none = serve.tls.kemtls == Some(Preference::Require) && !serve.kem_key.is_empty();
    if named.is_empty() && !needs_none {
        let mut local = ca::local(home()?.join("local-ca")).map_err(|error| {
            Failure::new(error)
                .hint("pass --cert and --key, or set KEMWARD_HOME to a folder for a new local CA")
        })?;
        if serve.tls.require == Some(Require::All) {
            local.credentials.retain(Credential::is_quantum_safe);
        }
        return Ok((local.credentials, Some(local.roots)));
    }
    for (path, credential) in &named {
        for warning in credential.warnings(SystemTime::now()) {
            warn(format_args!("{}: {warning}", word(path)));
        }
    }
    Ok((named.into_iter().map(|(_, credential)| credential).collect(), None))
}

fn home() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = || {
        let stated = variable("XDG_DATA_HOME").filter(|folder| folder.is_absolute());
        stated.or_else(|| Some(env::home_dir()?.join(".local/share")))
    };
    let home = variable("KEMWARD_HOME").or_else(|| Some(data()?.join("kemward"))).ok_or_else(|| {
        Failure::new("there is no home folder for the local CA")
            .hint("set KEMWARD_HOME, or pass --cert and --key")
    })?;
    Ok(path::absolute(home)?)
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

/// A command that reaches `address` by a name that the local CA certifies.
fn invitation(roots: &Path, address: SocketAddr) -> String {
    let (ip, port) = (address.ip(), address.port());
    let place = if ip == Ipv4Addr::LOCALHOST || ip == Ipv4Addr::UNSPECIFIED {
        format!("https://127.0.0.1:{port}/")
    } else if ip == Ipv6Addr::LOCALHOST || ip == Ipv6Addr::UNSPECIFIED {
        format!("'https://[::1]:{port}/'")
    } else {
        format!("--connect-to '::{address}' https://localhost:{port}/")
    };
    format!(
        "\nWith no --cert, the certificates come from a local CA. Try:\n\n  curl --cacert {} {place}\n",
        word(roots)
    )
}
