//! `serve --valkey`: the store with which a fleet accepts early data at most once.

use std::env::{self, VarError};
use std::path::Path;
use std::time::Duration;

use kemward_net::valkey::{Outage, StartError, ValkeyStore};
use kemward_pki::files;
use zeroize::Zeroizing;

use crate::config::{Error, Fleet, Result};

const PASSWORD_VARIABLE: &str = "KEMWARD_VALKEY_PASSWORD";

/// Starts the store, and says whether it is reachable.
pub(super) fn start(fleet: &Fleet, url: &str) -> Result<ValkeyStore> {
    let mut builder = ValkeyStore::builder(url).on_change(|address, health| report(address, health, "back"));
    if let Some(password) = password(fleet)? {
        builder = builder.password(&password);
    }
    if let Some(path) = &fleet.valkey_ca {
        builder = builder.roots(files::read_certificates(path)?);
    }
    if let Some(milliseconds) = fleet.valkey_timeout {
        builder = builder.timeout(Duration::from_millis(milliseconds.get().into()));
    }
    let store = builder.start().map_err(|error| {
        let usage = Error::usage(format_args!("--valkey: {error}"));
        match error {
            StartError::Url => usage.with_hint("percent-encode a password, or pass --valkey-password-file"),
            StartError::UserWithoutPassword => {
                usage.with_hint(format_args!("pass --valkey-password-file, or set {PASSWORD_VARIABLE}"))
            }
            StartError::TooOld(_) => {
                Error::system(format_args!("--valkey: {error}")).with_hint("upgrade the server")
            }
            StartError::Thread(_) => Error::system(error),
            _ => usage,
        }
    })?;
    report(store.address(), &store.health(), "reachable");
    Ok(store)
}

fn password(fleet: &Fleet) -> Result<Option<Zeroizing<String>>> {
    match (&fleet.valkey_password_file, env::var(PASSWORD_VARIABLE).map(Zeroizing::new)) {
        (Some(path), _) => read_password(path).map(Some),
        (None, Ok(password)) => Ok(Some(password).filter(|password| !password.is_empty())),
        (None, Err(VarError::NotPresent)) => Ok(None),
        (None, Err(_)) => Err(Error::usage(format_args!("{PASSWORD_VARIABLE} is not UTF-8"))),
    }
}

fn report(address: &str, health: &std::result::Result<(), Outage>, when_up: &str) {
    match health {
        Ok(()) => tracing::info!("Valkey at {address} is {when_up}"),
        Err(outage) => tracing::warn!("Valkey at {address} is down, so early data is rejected: {outage}"),
    }
}

/// The first line that is not blank.
fn read_password(path: &Path) -> Result<Zeroizing<String>> {
    let unusable =
        |cause: &str| Error::file(format_args!("cannot read a password from {}: {cause}", path.display()));
    let text = files::read_secret_text(path).map_err(|cause| unusable(&cause))?;
    let text = str::from_utf8(text.expose()).map_err(|_| unusable("it is not UTF-8 or UTF-16 text"))?;
    let line = text.split(['\r', '\n']).map(str::trim).find(|line| !line.is_empty());
    line.map(|line| Zeroizing::new(line.into())).ok_or_else(|| unusable("it is empty"))
}
