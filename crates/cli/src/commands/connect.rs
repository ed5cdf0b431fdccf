//! `kemward connect`: one TLS connection on standard input and output.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use kemward_net::session_file::SessionFile;
use kemward_proxy::Client;
use kemward_proxy::config::{Remote, Target, Tls, Tunnel};
use kemward_tls::{Authentication, EarlyData, HandshakeKind, Protection, Qkd};

use crate::args::raw;
use crate::args::secrets;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};
use crate::ui::prompt::Terminal;

const MAX_EARLY_FILE: u64 = 16 << 20;

#[derive(Args)]
#[command(after_help = "Example:
  printf 'GET / HTTP/1.0\\r\\n\\r\\n' | kemward connect localhost:8443 --ca root.pem --report report.json")]
pub struct Connect {
    /// The TLS server
    #[arg(value_name = "HOST:PORT")]
    target: Target,
    /// Write the protection report to FILE as JSON, whatever the outcome
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Resume with a ticket from FILE, and save new ones and the server's chain there
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Send FILE before standard input, as 0-RTT data if a ticket allows; it must be safe to repeat
    #[arg(long, value_name = "FILE")]
    early_data: Option<PathBuf>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    tls: Tls,
}

pub fn run(Connect { target, report, session, early_data, remote, tls }: Connect) -> Result {
    let mut settings = Tunnel::default();
    (settings.to, settings.remote, settings.tls) = (vec![target], remote, tls);
    settings.early_data = Some(early_data.is_some());
    if let Some(path) = report.as_deref().filter(|path| secrets::is_key_file(path)) {
        return Err(Failure::usage(format_args!("--report would replace {}, which is a key", word(path))));
    }
    let mut written = false;
    let mut write_report = |json: &[u8]| match &report {
        // A correction can replace a file's object, but a pipe would get two.
        Some(path) if !std::mem::replace(&mut written, true) || raw::is_replaceable(path) => {
            raw::write_file_or_stream(path, json)
                .map_err(|error| io::Error::other(format!("cannot write the report {}: {error}", word(path))))
        }
        _ => Ok(()),
    };
    let sessions = session.clone().map(|path| Arc::new(SessionFile::new(path)) as _);
    let prepare = || -> Result<_> {
        let early = early_data.as_deref().map(read_early_data).transpose()?.unwrap_or_default();
        Ok((early, Client::load(&settings, sessions, Some(Arc::new(Terminal))).map_err(Failure::of_proxy)?))
    };
    // An earlier run's report must not be taken for this one's.
    let (early, prepared) = prepare().inspect_err(|failure| {
        let _ = write_report(&kemward_proxy::failure_report(failure.message()));
    })?;
    let on_handshake = |json: &[u8], protection: Option<&Protection>| {
        if let Some(protection) = protection.filter(|_| !early.is_empty()) {
            explain_early_data(protection, session.is_some());
        }
        if protection.is_some_and(|protection| protection.qkd == Qkd::Fallback) {
            warn("this connection has no QKD key, and rests on its post-quantum key exchange alone");
        }
        if protection.is_some_and(|protection| protection.qkd == Qkd::Reserve) {
            warn("this connection's QKD key is from the reserve, since a key manager gave none");
        }
        write_report(json)
    };
    prepared.connect(&early, on_handshake).map_err(|fault| match fault.hint() {
        Some(hint) => Failure::new(&fault).hint(hint),
        None => Failure::new(fault),
    })
}

fn explain_early_data(protection: &Protection, has_session: bool) {
    let cause = match protection.early_data {
        EarlyData::Accepted => return,
        EarlyData::Rejected => "the server rejected the early data",
        _ if has_session => "no ticket allowed early data",
        _ => "early data needs a ticket from --session",
    };
    let when = match (protection.handshake, protection.authentication, protection.early_data) {
        (HandshakeKind::Full, Authentication::Kem, EarlyData::None) => "with the client's Finished",
        _ => "after the handshake",
    };
    say(format_args!("{cause}, so it was sent {when}"));
}

fn read_early_data(path: &Path) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    (File::open(path).and_then(|file| file.take(MAX_EARLY_FILE + 1).read_to_end(&mut data)))
        .map_err(|error| Failure::new(format_args!("cannot read the early data {}: {error}", word(path))))?;
    if data.len() as u64 > MAX_EARLY_FILE {
        return Err(Failure::new(format_args!("the early data {} is over 16 MiB", word(path)))
            .hint("send the bulk of it on standard input"));
    }
    Ok(data)
}
