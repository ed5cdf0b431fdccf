//! `serve --valkey`: the store with which a fleet accepts early data at most once.

use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use kemward_net::valkey::{Outage, StartError, ValkeyStore};
use kemward_pki::files::read_certificates;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::flags::unusable_file;
use crate::inputs::Inputs;
use crate::message::{say, warn, word};
use crate::secret_text;

const PASSWORD_VARIABLE: &str = "KEMWARD_VALKEY_PASSWORD";
const PASSWORD_FILE_LEN: usize = 4096;

#[derive(Args)]
#[command(next_help_heading = "Fleet")]
pub struct ValkeyFlags {
    /// Let any node accept a ticket's early data, once, by this Valkey server or cluster node
    // Plain text here, since clap would print a value that fails to parse.
    #[arg(long, value_name = "URL")]
    valkey: Option<String>,
    /// Read Valkey's password from FILE [default: $KEMWARD_VALKEY_PASSWORD, or the URL's]
    #[arg(long, value_name = "FILE", requires = "valkey")]
    valkey_password_file: Option<PathBuf>,
    /// Trust these roots for a valkeys:// URL [default: the system's]
    #[arg(long, value_name = "FILE", requires = "valkey")]
    valkey_ca: Option<PathBuf>,
    /// Reject early data when Valkey takes longer than this [default: 100]
    #[arg(long, value_name = "MS", requires = "valkey", value_parser = value_parser!(u64).range(1..=60_000))]
    valkey_timeout: Option<u64>,
}

impl ValkeyFlags {
    /// Refuses a store that could do nothing.
    pub fn check_usage(&self, has_early_data: bool, has_ticket_keys: bool) -> Result {
        match self.valkey {
            Some(_) if !has_early_data => Err(Failure::usage("--valkey needs --early-data")
                .hint("Valkey only guards early data; to share resumption, --ticket-keys is enough")),
            Some(_) if !has_ticket_keys => Err(Failure::usage(
                "--valkey needs --ticket-keys, or no other node can read this one's tickets",
            )
            .hint("give every node one file from `kemward key generate --algorithm ticket`")),
            _ => Ok(()),
        }
    }

    pub fn store(&self, inputs: &mut Inputs) -> Result<Option<Arc<ValkeyStore>>> {
        let Self { valkey: Some(url), valkey_password_file, valkey_ca, valkey_timeout } = self else {
            return Ok(None);
        };
        let name = format!("Valkey {:?}", (url, valkey_password_file, valkey_ca, valkey_timeout));
        inputs.part(name, || self.start(url).map(Arc::new)).map(Some)
    }

    /// Starts the store, and says whether it is reachable.
    fn start(&self, url: &str) -> Result<ValkeyStore> {
        let mut builder =
            ValkeyStore::builder(url).on_change(|address, health| report(address, health, "back"));
        if let Some(password) = self.password()? {
            builder = builder.password(&password);
        }
        if let Some(path) = &self.valkey_ca {
            builder = builder.roots(read_certificates(path).map_err(unusable_file)?);
        }
        if let Some(milliseconds) = self.valkey_timeout {
            builder = builder.timeout(Duration::from_millis(milliseconds));
        }
        let store = builder.start().map_err(|error| {
            let usage = Failure::usage(format_args!("--valkey: {error}"));
            match error {
                StartError::Url => usage.hint("percent-encode a password, or pass --valkey-password-file"),
                StartError::UserWithoutPassword => {
                    usage.hint(format_args!("pass --valkey-password-file, or set {PASSWORD_VARIABLE}"))
                }
                StartError::Thread(_) => Failure::new(error),
                _ => usage,
            }
        })?;
        report(store.address(), &store.health(), "reachable");
        Ok(store)
    }

    fn password(&self) -> Result<Option<Zeroizing<String>>> {
        match (&self.valkey_password_file, env::var(PASSWORD_VARIABLE).map(Zeroizing::new)) {
            (Some(path), _) => read_password(path).map(Some),
            (None, Ok(password)) => Ok(Some(password).filter(|password| !password.is_empty())),
            (None, Err(VarError::NotPresent)) => Ok(None),
            (None, Err(_)) => Err(Failure::usage(format_args!("{PASSWORD_VARIABLE} is not UTF-8"))),
        }
    }
}

fn report(address: &str, health: &std::result::Result<(), Outage>, when_up: &str) {
    match health {
        Ok(()) => say(format_args!("Valkey at {address} is {when_up}")),
        Err(outage) => warn(format_args!("Valkey at {address} is down, so early data is rejected: {outage}")),
    }
}

/// The first line that is not blank, however an editor saved it.
fn read_password(path: &Path) -> Result<Zeroizing<String>> {
    let unusable =
        |cause: String| Failure::new(format_args!("cannot read a password from {}: {cause}", word(path)));
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * PASSWORD_FILE_LEN));
    let read =
        File::open(path).and_then(|file| file.take(PASSWORD_FILE_LEN as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unusable(error.to_string()))? > PASSWORD_FILE_LEN {
        return Err(unusable(format!("it is longer than {PASSWORD_FILE_LEN} bytes")));
    }
    let text = secret_text::decode(&bytes).map_err(|cause| unusable(cause.into()))?;
    let text =
        str::from_utf8(text.expose()).map_err(|_| unusable("it is not UTF-8 or UTF-16 text".into()))?;
    let line = text.split(['\r', '\n']).map(str::trim).find(|line| !line.is_empty());
    line.map(|line| Zeroizing::new(line.into())).ok_or_else(|| unusable("it is empty".into()))
}
