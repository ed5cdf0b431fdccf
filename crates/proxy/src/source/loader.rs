//! The caches and state that loading a listener uses, and the record of what it loaded.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::{PrivateKey, Secret};
use kemward_net::qkd::Pool;
use kemward_net::valkey::ValkeyStore;
use kemward_pki::files::PassphraseSource;
use kemward_pki::{Credential, Crl, OcspResponse, Trust, ca};
use kemward_tls::ticket::{MemorySessions, ProcessStore, RotatingKeys, TicketKeys};
use kemward_tls::{KeyLog, ServerKey, qkd};

use super::bypass::RouteAccess;
use super::cache::{FileCache, FileErrors, Files, StateCache};
use super::crl_feed::Feed;
use crate::config::plan::ListenerId;

/// Asks a person for a key's passphrase.
pub type Prompt = Arc<dyn PassphraseSource + Send + Sync>;

/// What a process's listeners share, and what outlives a reload.
#[derive(Default)]
pub(crate) struct Loader {
    pub(super) files: Files,
    pub(super) prompt: Option<Prompt>,
    /// `--check` also describes what it loads.
    pub(super) is_check: bool,
    pub(super) notices: Notices,
    /// The chains whose dates `--check` overlooks, since `--renew` replaces them at the start.
    pub(super) to_be_renewed: BTreeSet<PathBuf>,

    pub(super) credentials: FileCache<Credential>,
    pub(super) kem_keys: FileCache<PrivateKey>,
    pub(super) roots: FileCache<Trust>,
    pub(super) crls: FileCache<Vec<Crl>>,
    pub(super) staples: FileCache<OcspResponse>,
    pub(super) ticket_keys: FileCache<Arc<TicketKeys>>,
    pub(super) server_keys: FileCache<ServerKey>,

    pub(super) system_roots: StateCache<(), Trust>,
    /// By the URL, the file of roots and the period.
    pub(super) crl_feeds: StateCache<(PathBuf, Option<PathBuf>, Duration), Arc<Feed>>,
    pub(super) local_ca: StateCache<(), ca::Local>,
    pub(super) key_logs: StateCache<PathBuf, Arc<dyn KeyLog>>,
    pub(super) qkd_pools: StateCache<PathBuf, (Pool, qkd::Settings)>,
    pub(super) valkey_stores: StateCache<String, Arc<ValkeyStore>>,
    pub(super) memory_ticket_keys: StateCache<(ListenerId, Duration), Arc<RotatingKeys>>,
    pub(super) used_tickets: StateCache<ListenerId, Arc<ProcessStore>>,
    pub(super) sessions: StateCache<(ListenerId, String), Arc<MemorySessions>>,
    /// These are kept for one round, since a passphrase file may be a pipe that several keys cannot each read.
    pub(super) passphrases: HashMap<PathBuf, Result<Secret, String>>,
}

impl Loader {
    /// Drops what this round did not ask for.
    pub(super) fn forget_unused(&mut self) {
        let files = &self.files;
        self.credentials.forget_unused(files);
        self.kem_keys.forget_unused(files);
        self.roots.forget_unused(files);
        self.crls.forget_unused(files);
        self.staples.forget_unused(files);
        self.ticket_keys.forget_unused(files);
        self.server_keys.forget_unused(files);
        self.system_roots.forget_unused(files);
        self.crl_feeds.forget_unused(files);
        self.local_ca.forget_unused(files);
        self.key_logs.forget_unused(files);
        self.qkd_pools.forget_unused(files);
        self.valkey_stores.forget_unused(files);
        self.memory_ticket_keys.forget_unused(files);
        self.used_tickets.forget_unused(files);
        self.sessions.forget_unused(files);
        self.files.watch.forget_unused();
        self.notices.earlier = std::mem::take(&mut self.notices.present);
    }
}

/// Prints each notice once, however many routes and reloads it applies to.
#[derive(Default)]
pub(super) struct Notices {
    earlier: HashSet<String>,
    present: HashSet<String>,
}

impl Notices {
    fn is_new(&mut self, text: &str) -> bool {
        self.present.insert(text.into()) && !self.earlier.contains(text)
    }

    pub fn warn(&mut self, warning: impl Display) {
        if self.is_new(&warning.to_string()) {
            tracing::warn!("{warning}");
        }
    }

    pub fn say(&mut self, line: impl Display) {
        if self.is_new(&line.to_string()) {
            tracing::info!("{line}");
        }
    }
}

/// The kinds of file whose expiry is a metric.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expiring {
    Certificate,
    Crl,
    Ocsp,
}

/// What one listener has loaded. A reload falls back on it, and never takes a CRL or a staple that is older.
#[derive(Default)]
pub(crate) struct InUse {
    /// Each file with the round that read it.
    pub(super) files: BTreeMap<PathBuf, u64>,
    /// Files that load, but whose contents this listener has turned down.
    pub(super) errors: FileErrors,
    pub(super) credentials: HashMap<(PathBuf, PathBuf), Credential>,
    pub(super) roots: HashMap<PathBuf, Trust>,
    pub(super) crls: HashMap<PathBuf, Vec<Crl>>,
    pub(super) staples: HashMap<PathBuf, OcspResponse>,
    pub(super) accesses: Vec<RouteAccess>,
    pub expiries: BTreeMap<(Expiring, PathBuf), SystemTime>,
    /// The local CA's roots, if a route has no certificate of its own.
    pub local_roots: Option<PathBuf>,
    /// The one of them that a browser can store, if its chain is served.
    pub browser_root: Option<PathBuf>,
}

impl InUse {
    pub(super) fn expires(
        &mut self,
        what: Expiring,
        path: &Path,
        times: impl IntoIterator<Item = SystemTime>,
    ) {
        self.expiries.extend(times.into_iter().min().map(|time| ((what, path.into()), time)));
    }
}

/// One attempt to load one listener.
pub(crate) struct Attempt<'a> {
    pub(super) loader: &'a mut Loader,
    pub(super) before: &'a InUse,
    pub(super) now: InUse,
    /// Why the certificates in the files did not fit. With it, those of `before` are used.
    pub(super) certificate_error: Option<String>,
    /// Roots with their CRLs. Joining them checks signatures, which a thousand routes should not each do.
    pub(super) trusts: HashMap<(Option<PathBuf>, Vec<PathBuf>, Duration), Trust>,
    /// The OCSP files whose present contents suit some route.
    pub(super) stapled: HashSet<PathBuf>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(loader: &'a mut Loader, before: &'a InUse) -> Self {
        loader.files.used.clear();
        Self {
            loader,
            before,
            now: InUse::default(),
            certificate_error: None,
            trusts: HashMap::new(),
            stapled: HashSet::new(),
        }
    }

    pub(super) fn warn(&mut self, warning: impl Display) {
        self.loader.notices.warn(warning);
    }
}
