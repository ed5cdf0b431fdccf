//! The typed configuration of `serve` and `tunnel`. Flags, the TOML file and Rust programs all fill it.
//!
//! Each field is the flag of the same name. Nothing here opens a key, a certificate or a socket.

mod address;
mod error;
pub(crate) mod file;
mod identity;
mod listen;
pub(crate) mod plan;
mod process;
mod proxy_fields;
mod serve;
mod settings;
mod tls;
mod tunnel;
mod value;

use std::collections::HashSet;
use std::hash::Hash;

pub use address::{Backend, InvalidTarget, Target};
pub use error::{Error, ErrorKind, Result};
pub use identity::ServerIdentity;
pub use ipnet::IpNet;
pub use listen::{Address, SocketMode};
pub use process::Process;
pub use proxy_fields::ProxyFields;
pub use serve::{Fleet, Serve};
pub(crate) use settings::spelled;
pub use settings::{Key, Settings};
pub use tls::Tls;
pub(crate) use tls::{Limits, rank};
pub use tunnel::{Remote, Tunnel};
pub(crate) use value::is_url;
pub use value::{HostName, HostPattern, Number, Protocol, StartTls, Timeout, parse_address};

/// All that a process serves. `S` is [`Serve`] or [`Tunnel`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Config<S> {
    /// What holds for the whole process.
    pub process: Process,
    /// What every listener inherits. With no `listeners`, these are the settings of the only one.
    pub settings: S,
    /// The listeners.
    pub listeners: Vec<Listener<S>>,
    error: Option<Error>,
}

/// One address of a [`Config`].
#[derive(Clone, Default)]
pub struct Listener<S> {
    /// What its routes inherit. With a `to` of its own, it serves whoever no route takes.
    pub settings: S,
    /// Its routes, which only `serve` has.
    pub routes: Vec<Route<S>>,
    location: String,
    /// An error in one listener's part of the file is kept here, so that the other listeners still reload.
    error: Option<Error>,
}

/// The settings for those clients of a [`Listener`] that ask for a `server_name` or offer an `alpn`.
#[derive(Clone, Default)]
pub struct Route<S> {
    /// `listen`, `accept_proxy`, `max_connection_age` and `starttls` and the two timeouts of `tls` belong in the listener.
    pub settings: S,
    location: String,
}

impl<S: Settings> Config<S> {
    /// A configuration with one listener.
    pub fn new(settings: S) -> Self {
        Self { settings, ..Self::default() }
    }
}

impl<S: Settings> Listener<S> {
    /// A listener with no routes.
    pub fn new(settings: S) -> Self {
        Self { settings, ..Self::default() }
    }
}

impl<S: Settings> Route<S> {
    /// A route.
    pub fn new(settings: S) -> Self {
        Self { settings, location: String::new() }
    }
}

/// What the checks and a reload need to know of a route's settings.
pub(crate) trait Rules: Settings {
    const HAS_ROUTES: bool;

    fn address(&self) -> Address;

    /// The permissions of the listener's file, if it is a Unix socket.
    fn socket_mode(&self) -> SocketMode {
        SocketMode::default()
    }

    fn tls(&self) -> &Tls;

    fn limits(&self) -> Limits;

    fn server_names(&self) -> &[HostPattern];

    fn destinations(&self) -> Vec<Backend>;

    /// Whether only some peers get through.
    fn is_guarded(&self) -> bool;

    /// The setting that lets peers past that guard, if it is on.
    fn waiver(&self) -> Option<Key> {
        None
    }

    /// Refuses settings that are incomplete or rule each other out.
    fn check(&self) -> Result;

    /// The guards and policies by which these settings may admit a peer that `other` refuses.
    ///
    /// A reload by the watcher keeps each of them when its line is gone, so every new guard is listed here.
    fn laxer_than(&self, other: &Self) -> Vec<Key>;
}

/// Whether the list `own` allows something that `other` does not. An empty list allows everything.
pub(crate) fn allows_more<T: Eq + Hash>(own: &[T], other: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
    if other.is_empty() || own == other {
        return false;
    }
    let listed: HashSet<_> = other.iter().collect();
    own.is_empty()
        || own.iter().any(|item| !listed.contains(item) && !other.iter().any(|wide| covers(wide, item)))
}

fn refuse_if(is_wrong: bool, message: &str) -> Result {
    if is_wrong { Err(Error::usage(message)) } else { Ok(()) }
}
