//! The CA that `serve` keeps for when it is given no certificate.

use std::env;
use std::net::SocketAddr;
use std::path::{self, PathBuf};

use kemward_pki::ca;

use super::loader::Attempt;
use crate::config::{Error, Result};

pub(super) fn open() -> Result<ca::Local> {
    ca::local(home()?.join("local-ca")).map_err(|error| {
        Error::file(error)
            .with_hint("pass --cert and --key, or set KEMWARD_HOME to a folder for a new local CA")
    })
}

/// This is no error, since a container's port that is published on the host's loopback has such an address too.
pub(super) fn warn_if_public(address: SocketAddr, attempt: &mut Attempt<'_>) {
    if !address.ip().to_canonical().is_loopback() {
        attempt.warn(format_args!(
            "other machines can reach {address}, but with no --cert it presents the local CA's certificate, which \
             is only for localhost, so their clients will reject it; pass --cert and --key"
        ));
    }
}

fn home() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = || {
        let stated = variable("XDG_DATA_HOME").filter(|folder| folder.is_absolute());
        stated.or_else(|| Some(env::home_dir()?.join(".local/share")))
    };
    let home = variable("KEMWARD_HOME").or_else(|| Some(data()?.join("kemward"))).ok_or_else(|| {
        Error::file("there is no home folder for the local CA")
            .with_hint("set KEMWARD_HOME, or pass --cert and --key")
    })?;
    path::absolute(home).map_err(Error::file)
}
