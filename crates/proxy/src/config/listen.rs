//! Where a listener accepts connections.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Mutex;

use serde::{Serialize, Serializer};

use super::value::{Value, parse_address};
use crate::sync::lock;

/// A TCP address, or `unix:PATH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// An IP address and a port.
    Tcp(SocketAddr),
    /// The file of a Unix socket.
    Unix(&'static Path),
}

impl Address {
    /// Each distinct path is kept for the life of the process, so that a log line or a counter can copy an address.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        static PATHS: Mutex<BTreeSet<&'static Path>> = Mutex::new(BTreeSet::new());
        let (path, mut paths) = (path.into(), lock(&PATHS));
        let kept = paths.get(&*path).copied().unwrap_or_else(|| Box::leak(path.into_boxed_path()));
        paths.insert(kept);
        Self::Unix(kept)
    }

    /// The IP address and port, unless this is a Unix socket.
    pub fn tcp(self) -> Option<SocketAddr> {
        match self {
            Self::Tcp(address) => Some(address),
            Self::Unix(_) => None,
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Tcp(address)
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().strip_prefix("unix:") {
            Some("") => Err("expected a path after unix:, as in unix:/run/kemward/db.sock"),
            Some(path) if path.starts_with('@') => {
                Err("an abstract socket has no permissions, so give a path, as in unix:/run/kemward/db.sock")
            }
            Some(path) => Ok(Self::unix(path)),
            None => parse_address(text).map(Self::Tcp),
        }
    }
}

impl Value for Address {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.parse()?)
    }

    fn relative_to(&mut self, folder: &Path) {
        if let Self::Unix(path) = *self {
            *self = Self::unix(folder.join(path));
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The permissions of a Unix socket's file. It parses from octal, such as `660`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SocketMode(pub(crate) u32);

impl Default for SocketMode {
    fn default() -> Self {
        Self(0o600)
    }
}

impl FromStr for SocketMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The owner must be able to write, or the next process could not tell whether the socket is stale.
        (u32::from_str_radix(text.trim(), 8).ok().filter(|mode| (0o600..=0o777).contains(mode)).map(Self))
            .ok_or("expected an octal mode: 600 for this user, 660 for its group too, or 666 for everyone")
    }
}

impl Value for SocketMode {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.parse()?)
    }

    /// TOML's `0o660` would arrive as 432, and `0o1232` as 666.
    fn from_file(written: &toml::Value) -> Result<Vec<Self>, String> {
        Ok(vec![Self::parse(written.as_str().ok_or("expected an octal mode in quotes, such as \"660\"")?)?])
    }
}
