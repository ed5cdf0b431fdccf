//! The CA that `serve` keeps for when it is given no certificate.

use std::env;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{self, Path, PathBuf};

use kemward_pki::{Credential, ca};

use crate::failure::{Failure, Result};
use crate::message::word;

/// Its credentials, and the file of their roots.
pub fn open() -> Result<(Vec<Credential>, PathBuf)> {
    let local = ca::local(home()?.join("local-ca")).map_err(|error| {
        Failure::new(error).hint("pass --cert and --key, or set KEMWARD_HOME to a folder for a new local CA")
    })?;
    Ok((local.credentials, local.roots))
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

/// A command that reaches `address` by a name that the local CA certifies.
pub fn invitation(roots: &Path, address: SocketAddr) -> String {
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
