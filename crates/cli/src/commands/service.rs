//! `kemward serve` and `kemward tunnel`: their arguments and their greeting. Their flags are in `kemward_proxy::config`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use kemward_proxy::config::{Config, Process, Settings};
use kemward_proxy::{Bound, Proxy, Role, Source, StandardError};

use crate::process;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, word};
use crate::ui::prompt::Terminal;

#[derive(Args)]
pub struct Service<S: Args> {
    #[command(flatten)]
    settings: S,
    #[command(flatten)]
    process: Process,
    /// A TOML file whose keys are these flags, for several listeners and routes; flags win over it
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    config: Option<PathBuf>,
    /// Load everything, report and exit
    #[arg(long, help_heading = "Running")]
    check: bool,
}

impl<S: Args + Role + Settings> Service<S> {
    /// Serves until SIGINT or SIGTERM. `purpose` makes the words that follow "listening on ADDRESS".
    pub fn run(self, purpose: fn(&Bound) -> String) -> Result {
        let mut config = Config::new(self.settings);
        config.process = self.process;
        let source = self.config.into_iter().fold(Source::from(config), Source::over_file);
        let source = source.with_prompt(Arc::new(Terminal));
        if self.check {
            Proxy::check(source).map_err(Failure::of_proxy)?;
            say("The configuration is valid.");
            return Ok(());
        }

        let sockets = process::passed_sockets()?;
        // A process that serves must never wait for whoever reads its standard error.
        StandardError::queue()?;
        let proxy = Proxy::start_with_sockets(source, sockets).map_err(Failure::of_proxy)?;
        Ok(process::serve_until_signal(proxy, |proxy| greet(proxy, purpose))?)
    }
}

fn greet(proxy: &Proxy, purpose: fn(&Bound) -> String) {
    let admin = proxy.admin().map(|address| format!("health and metrics are at http://{address}/metrics"));
    let listeners =
        proxy.listeners().iter().map(|bound| format!("listening on {} {}", bound.address, purpose(bound)));
    tracing::info!("{}", admin.into_iter().chain(listeners).collect::<Vec<_>>().join("\n"));
}

pub fn serve_purpose(bound: &Bound) -> String {
    let purpose = match &bound.routes[..] {
        [backends] if backends.is_empty() => "and showing each visitor's protection report".into(),
        [_] => format!("and passing connections to {}", destinations(bound)),
        routes => format!("with {} routes", routes.len()),
    };
    purpose
        + &(bound.local_roots.as_ref().zip(bound.address.tcp()))
            .map(|(roots, at)| invitation(roots, at))
            .unwrap_or_default()
        + &bound.browser_root.as_deref().map(browser_instructions).unwrap_or_default()
}

pub fn tunnel_purpose(bound: &Bound) -> String {
    format!("and carrying connections to {} over TLS", destinations(bound))
}

fn destinations(bound: &Bound) -> String {
    bound.routes.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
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

/// Chromium reads `~/.pki/nssdb` if that exists, so a store that is made there would hide the one in its newer place.
/// The time is in the nickname because NSS refuses a later local CA under the same one.
fn browser_instructions(root: &Path) -> String {
    let root = word(root);
    format!(
        "
For a browser, trust the P-256 root and restart the browser.

  Chromium on Linux (certutil is in libnss3-tools or nss-tools):
    db=~/.pki/nssdb; [ -d \"$db\" ] || db=${{XDG_DATA_HOME:-~/.local/share}}/pki/nssdb
    mkdir -p \"$db\" && certutil -d \"sql:$db\" -A -t C,, -n \"Kemward $(date +%s)\" -i {root}
  Firefox: in Settings, under View Certificates and Authorities, import that file for websites.
  macOS:
    security add-trusted-cert -p ssl -k ~/Library/Keychains/login.keychain-db {root}
"
    )
}
