//! `kemward ca serve`: the authority as an ACME server.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_acme::server::{Config, Error, Server};
use kemward_crypto::Secret;
use kemward_pki::ca::Authority;
use kemward_pki::files::PassphraseSource;
use kemward_proxy::StandardError;
use kemward_tls::Require;

use super::{Folder, days, lifetime};
use crate::args::passphrase::PassphraseFlags;
use crate::process;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca serve ca --listen 0.0.0.0:9443 --name ca.example")]
pub struct Serve {
    #[command(flatten)]
    folder: Folder,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDR", value_parser = kemward_proxy::config::parse_address)]
    listen: SocketAddr,
    /// A DNS name or IP address by which clients reach this server; give more for more
    #[arg(long, required = true, num_args = 1..)]
    name: Vec<String>,
    /// What must be quantum-safe on this port: none, key-exchange or all
    #[arg(long, value_name = "LEVEL", default_value = "none")]
    require: Require,
    /// A second CA, such as one of P-256, that certifies this port for clients that cannot verify ML-DSA
    #[arg(long, value_name = "DIR")]
    classical_ca: Option<PathBuf>,
    /// How long each list at /crl is valid, and so how long peers can do without this server
    #[arg(long, value_name = "N", value_parser = days(), default_value_t = Config::CRL_DAYS)]
    crl_days: u32,
    /// The limit for each address, after a burst of ten times as many
    #[arg(long, value_name = "N", value_parser = days(), default_value_t = Config::REQUESTS_PER_SECOND)]
    requests_per_second: u32,
    /// The limit for each account, which may place a twelfth of them at once
    #[arg(long, value_name = "N", value_parser = days(), default_value_t = Config::ORDERS_PER_HOUR)]
    orders_per_hour: u32,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

/// Asks once and keeps the answer, since the server opens a key again after `ca renew` and for each CRL.
struct Remembered<'a>(&'a PassphraseFlags, RefCell<Option<Secret>>);

impl PassphraseSource for Remembered<'_> {
    fn passphrase(&self, path: &Path) -> std::result::Result<Secret, String> {
        let secret = self.1.take().map_or_else(|| self.0.passphrase(path), Ok)?;
        self.1.replace(Some(secret.clone()));
        Ok(secret)
    }
}

pub fn serve(serve: Serve) -> Result {
    let folder = &serve.folder;
    let passphrase = Remembered(&serve.passphrase, RefCell::default());
    for dir in [&folder.dir].into_iter().chain(&serve.classical_ca) {
        Authority::open_with(dir, &passphrase).map_err(|error| Folder { dir: dir.clone() }.explain(error))?;
    }
    let mut config = Config::new(&folder.dir, serve.listen, serve.name);
    (config.require, config.classical_ca) = (serve.require, serve.classical_ca);
    (config.requests_per_second, config.orders_per_hour) = (serve.requests_per_second, serve.orders_per_hour);
    (config.crl_lifetime, config.passphrase) = (lifetime(serve.crl_days), passphrase.1.take());

    // A process that serves must never wait for whoever reads its standard error.
    StandardError::queue()?;
    let server = Server::start(config).map_err(|error| explain(folder, error))?;
    process::wait_for_stop(|| {
        tracing::info!(
            "listening on {} with the ACME directory at {}\nInvite a client with `kemward ca invite {} NAME --out FILE`.",
            server.address(),
            server.directory(),
            word(&folder.dir)
        );
    })?;
    server.shut_down();
    Ok(())
}

pub fn explain(folder: &Folder, error: Error) -> Failure {
    match error {
        Error::Pki(error) => folder.explain(error),
        other => other.into(),
    }
}
