//! The CA that `serve` keeps for when it is given no certificate.

use std::env;
use std::path::{self, PathBuf};

use kemward_pki::ca;

use crate::config::{Error, Result};

pub(super) fn open() -> Result<ca::Local> {
    ca::local(home()?.join("local-ca")).map_err(|error| {
        Error::file(error)
            .with_hint("pass --cert and --key, or set KEMWARD_HOME to a folder for a new local CA")
    })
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
