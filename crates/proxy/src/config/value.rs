//! The values of settings. A flag and a key in the file go through the same parser.

use std::fmt;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use kemward_crypto::SignatureScheme;
use kemward_tls::{CipherSuite, Group, NamePattern, Preference, Profile, Require, ServerName};
use serde::Deserialize;
use serde::de::{Deserializer, Error};

use super::{Backend, ServerIdentity, Target};

const LONGEST_TIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What a setting holds, or a list of which it holds.
pub(crate) trait Value: Clone + Send + Sync + 'static {
    /// Whether one word may hold several, as in `--groups A,B`.
    const HAS_COMMAS: bool = false;

    fn parse(text: &str) -> Result<Self, String>;

    /// Only a switch takes TOML's `true` and `false`, and it takes nothing else.
    fn from_file(written: &toml::Value) -> Result<Vec<Self>, String> {
        let text = match written {
            toml::Value::String(text) => text.clone(),
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => number.to_string(),
            _ => return Err("expected text in quotes, or a number".into()),
        };
        text.split(|letter| Self::HAS_COMMAS && letter == ',').map(Self::parse).collect()
    }

    fn relative_to(&mut self, _folder: &Path) {}

    #[cfg(feature = "clap")]
    fn parser() -> clap::builder::ValueParser {
        Self::parse.into()
    }
}

/// A setting that may be left out.
pub(crate) trait Setting: Sized {
    type Value: Value;

    fn new(values: Vec<Self::Value>) -> Result<Self, String>;

    fn is_left_out(&self) -> bool;

    fn relative_to(&mut self, folder: &Path);
}

impl<V: Value> Setting for Option<V> {
    type Value = V;

    fn new(mut values: Vec<V>) -> Result<Self, String> {
        if values.len() > 1 { Err("it takes one value".into()) } else { Ok(values.pop()) }
    }

    fn is_left_out(&self) -> bool {
        self.is_none()
    }

    fn relative_to(&mut self, folder: &Path) {
        self.iter_mut().for_each(|value| value.relative_to(folder));
    }
}

impl<V: Value> Setting for Vec<V> {
    type Value = V;

    fn new(values: Vec<V>) -> Result<Self, String> {
        Ok(values)
    }

    fn is_left_out(&self) -> bool {
        self.is_empty()
    }

    fn relative_to(&mut self, folder: &Path) {
        self.iter_mut().for_each(|value| value.relative_to(folder));
    }
}

/// One value stands for a list of one.
pub(super) fn deserialize<'de, D: Deserializer<'de>, S: Setting>(from: D) -> Result<S, D::Error> {
    let items = match toml::Value::deserialize(from)? {
        // An empty `allow` reads as "nobody", and would let everybody in.
        toml::Value::Array(items) if items.is_empty() => {
            return Err(D::Error::custom("the list is empty; give it a value, or leave it out"));
        }
        toml::Value::Array(items) => items,
        item => vec![item],
    };
    let values: Result<Vec<_>, _> = items.iter().map(S::Value::from_file).collect();
    values.and_then(|values| S::new(values.concat())).map_err(D::Error::custom)
}

#[cfg(feature = "clap")]
pub(super) fn parser<S: Setting>() -> clap::builder::ValueParser {
    S::Value::parser()
}

#[cfg(feature = "clap")]
pub(super) fn delimiter<S: Setting>() -> Option<char> {
    S::Value::HAS_COMMAS.then_some(',')
}

macro_rules! parsed_by_from_str {
    (commas: $has_commas:literal; $($type:ty),+) => {$(
        impl Value for $type {
            const HAS_COMMAS: bool = $has_commas;

            fn parse(text: &str) -> Result<Self, String> {
                text.parse::<Self>().map_err(|error| error.to_string())
            }
        }
    )+};
}

parsed_by_from_str!(commas: true; Group, CipherSuite, SignatureScheme, Protocol);
parsed_by_from_str!(commas: false; String, Require, Profile, Preference, NamePattern, Target, Timeout, ServerIdentity, HostPattern, NonZeroUsize);

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "expected true or false".into())
    }

    fn from_file(written: &toml::Value) -> Result<Vec<Self>, String> {
        Ok(vec![written.as_bool().ok_or("expected true or false, with no quotes")?])
    }
}

/// Whether a setting that takes a file or a URL was given a URL.
pub(crate) fn is_url(path: &Path) -> bool {
    let scheme = path.to_str().and_then(|text| Some(text.split_once("://")?.0));
    scheme.is_some_and(|scheme| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphabetic()))
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("expected a file's name".into()) } else { Ok(text.into()) }
    }

    fn relative_to(&mut self, folder: &Path) {
        if !is_url(self) && !kemward_pki::pkcs11::is_uri(self) {
            *self = folder.join(&self);
        }
    }

    /// A file's name need not be UTF-8.
    #[cfg(feature = "clap")]
    fn parser() -> clap::builder::ValueParser {
        clap::builder::ValueParser::path_buf()
    }
}

impl Value for Backend {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.parse()?)
    }

    fn relative_to(&mut self, folder: &Path) {
        if let Self::Unix(path) = self {
            path.relative_to(folder);
        }
    }
}

impl Value for SocketAddr {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(parse_address(text)?)
    }
}

/// An address to listen on. Of a name's addresses an IPv4 one is taken, as most clients of `localhost` reach it.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Some(zoned) = text.parse::<Target>().ok().filter(|target| target.zone().is_some()) {
        let address = zoned.resolve().ok().and_then(|mut found| found.pop());
        return address.ok_or("its zone is no interface of this machine");
    }
    (text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)))
        .ok_or("expected an address and a port, such as 127.0.0.1:8443, 0.0.0.0:443 or [::]:443")
}

impl Value for IpNet {
    fn parse(text: &str) -> Result<Self, String> {
        (text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)))
            .map_err(|_| "expected an address or a network, such as 10.0.0.7 or 10.0.0.0/8".into())
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        (duration.filter(|duration| *duration <= LONGEST_TIME))
            .ok_or_else(|| "expected seconds, such as 30, 0.5 or 0: at most a year".into())
    }
}

/// A time of more than zero and at most a year. It parses from seconds, such as `30` or `0.5`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeout(Duration);

impl Timeout {
    /// The time.
    pub fn get(self) -> Duration {
        self.0
    }
}

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (Duration::parse(text).ok().filter(|duration| !duration.is_zero()).map(Self))
            .ok_or("expected seconds, such as 30 or 0.5: more than zero, and at most a year")
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Number<MIN, MAX> {
    /// `None` if `number` is out of range.
    pub fn new(number: u32) -> Option<Self> {
        (MIN..=MAX).contains(&number).then_some(Self(number))
    }

    /// The number.
    pub fn get(self) -> u32 {
        self.0
    }
}

impl<const MIN: u32, const MAX: u32> Value for Number<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .ok()
            .and_then(Self::new)
            .ok_or_else(|| format!("expected a whole number in {MIN}..={MAX}"))
    }
}

/// An ALPN protocol's name, such as `h2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Protocol(pub String);

impl FromStr for Protocol {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.trim().into()))
    }
}

/// The protocol that asks for TLS in its own way.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum StartTls {
    /// PostgreSQL. A client sends an SSLRequest, and `serve` takes direct TLS as well.
    Postgres,
    /// PostgreSQL 17's direct TLS, which saves a client a round trip.
    PostgresDirect,
}

impl StartTls {
    /// The ALPN protocol that it implies.
    pub(crate) fn alpn(self) -> &'static str {
        "postgresql"
    }
}

impl Value for StartTls {
    fn parse(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "postgres-direct" => Ok(Self::PostgresDirect),
            _ => {
                Err("expected postgres, or for a client postgres-direct; only `probe` speaks the others"
                    .into())
            }
        }
    }
}

/// A DNS name or an IP address.
#[derive(Clone, Debug, PartialEq)]
pub struct HostName(String);

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ServerName::try_from(text)
            .map(|_| Self(text.into()))
            .map_err(|_| "expected a DNS name or an IP address")
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A host name that may have a wildcard, to compare with a client's SNI.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPattern(pub(crate) NamePattern);

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pattern = NamePattern::parse(text)?;
        match text.trim().replace('*', "a").parse::<HostName>() {
            Ok(_) => Ok(Self(pattern)),
            Err(_) => {
                Err("expected one host name with no port, such as api.example.com or *.example.com".into())
            }
        }
    }
}
