//! Fetches the CRLs of a `--crl URL` on a thread of its own, so that a slow server holds up no reload.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{mem, thread};

use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{DATE, ETAG, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, LOCATION};
use hyper::{Request, Response, StatusCode, Uri};
use kemward_acme::http::{self, Client};
use kemward_pki::{Crl, Trust};

use crate::config::{Error, Result};
use crate::sync::{Periodic, lock};

const MAX_SIZE: usize = 64 << 20;
const MAX_LISTS: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(100);
/// After a failure, the next fetch comes this soon, unless the period is shorter still.
const RETRY: Duration = Duration::from_secs(5);
/// A list that is about to expire is fetched ever more often, but no more often than this.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// One request in this many is unconditional, so that a wrong ETag or date cannot hide a new list for long.
const FULL_FETCH_EVERY: u32 = 10;

/// The lists from one URL, kept fresh until this is dropped.
pub(super) struct Feed {
    pub url: PathBuf,
    shared: Arc<Mutex<Shared>>,
    thread: Periodic,
}

/// What a feed has to offer.
#[derive(Clone, Default)]
pub(super) struct Reading {
    /// Empty until a fetch has succeeded.
    pub lists: Vec<Crl>,
    /// Why these are not, or not wholly, what the URL holds.
    pub error: Option<String>,
    /// The last load that found other lists than the one before it.
    pub round: u64,
}

struct Shared {
    roots: Trust,
    reading: Reading,
    has_new_lists: bool,
    has_news: bool,
    confirmed_in: u64,
    fetched: Option<SystemTime>,
}

impl Feed {
    /// Returns after the first fetch, whether or not it succeeded. No list older than those `in_use` is taken.
    pub fn start(url: &Path, roots: &Trust, period: Duration, in_use: Vec<Crl>) -> Result<Self> {
        let text = url.to_string_lossy();
        let uri = text.parse::<Uri>().map_err(|error| error.to_string());
        let uri = uri.and_then(|uri| http::check_url(&uri).map(|()| uri).map_err(|error| error.to_string()));
        // The message leaves out what may be a password.
        let shown = text.rsplit('@').next().unwrap_or_default();
        let uri = uri.map_err(|cause| Error::usage(format_args!("--crl {shown}: {cause}")))?;
        let shared = Arc::new(Mutex::new(Shared {
            roots: roots.clone(),
            reading: Reading { lists: in_use, ..Reading::default() },
            has_new_lists: false,
            has_news: false,
            confirmed_in: 0,
            fetched: None,
        }));
        let mut fetcher = Fetcher {
            url: url.into(),
            uri,
            period,
            shared: shared.clone(),
            system: Client::new(None),
            conditions: HeaderMap::new(),
            last: Vec::new(),
            count: 0,
            due: Instant::now(),
        };
        // The caller's thread may belong to a runtime already.
        thread::scope(|scope| drop(scope.spawn(|| fetcher.refresh(false))));
        let tick = move |is_requested| {
            if is_requested || Instant::now() >= fetcher.due {
                fetcher.refresh(is_requested);
            }
        };
        Ok(Self { url: url.into(), shared, thread: Periodic::spawn("crl", TICK, tick).map_err(Error::file)? })
    }

    /// What to use in this `round` of loading, and whether the lists are new. Later fetches are checked against `roots`.
    pub fn read(&self, roots: &Trust, round: u64) -> (Reading, bool) {
        let mut shared = lock(&self.shared);
        shared.roots = roots.clone();
        let is_new = mem::take(&mut shared.has_new_lists);
        if is_new {
            shared.reading.round = round;
        }
        (shared.reading.clone(), is_new)
    }

    /// Fetches at once, and takes the operator's word that a list which the URL has lost may go.
    pub fn confirm(&self, round: u64) {
        if mem::replace(&mut lock(&self.shared).confirmed_in, round) != round {
            self.thread.request();
        }
    }

    /// Whether the lists or the error have changed since the last call.
    pub fn take_news(&self) -> bool {
        mem::take(&mut lock(&self.shared).has_news)
    }

    /// When the URL last gave lists that were all taken.
    pub fn fetched(&self) -> Option<SystemTime> {
        lock(&self.shared).fetched
    }
}

struct Fetcher {
    url: PathBuf,
    uri: Uri,
    period: Duration,
    shared: Arc<Mutex<Shared>>,
    system: Client,
    /// The headers that ask for the lists only if they differ from `last` (RFC 9110, section 13).
    conditions: HeaderMap,
    last: Vec<Crl>,
    count: u32,
    due: Instant,
}

impl Fetcher {
    fn refresh(&mut self, drops_lost: bool) {
        let (roots, in_use) = {
            let shared = lock(&self.shared);
            (shared.roots.clone(), shared.reading.lists.clone())
        };
        let (outcome, now) = (self.fetch(&roots), SystemTime::now());
        let (lists, error) = match outcome {
            Ok(()) => {
                let update = roots.update_crls(&in_use, &self.last, drops_lost, now);
                let lost = update.lost.first().map(|list| {
                    format!(
                        "{} has lost {list}, which stays in use; SIGHUP drops that list",
                        self.url.display()
                    )
                });
                (update.lists, update.refused.map(|error| error.to_string()).or(lost))
            }
            Err(error) => (in_use.clone(), Some(error)),
        };

        let left = lists.iter().filter_map(|list| list.expires().duration_since(now).ok()).min();
        let mut pause = self.period.min(left.map_or(RETRY, |left| MIN_PAUSE.max(left / 2)));
        if error.is_some() {
            self.conditions.clear();
            pause = pause.min(RETRY);
        }
        self.due = Instant::now() + pause;

        let is_new = !lists.iter().map(Crl::der).eq(in_use.iter().map(Crl::der));
        let mut shared = lock(&self.shared);
        shared.has_new_lists |= is_new;
        shared.has_news |= is_new || error != shared.reading.error;
        shared.fetched = error.is_none().then_some(now).or(shared.fetched);
        (shared.reading.lists, shared.reading.error) = (lists, error);
    }

    /// Brings `last` up to date.
    fn fetch(&mut self, roots: &Trust) -> std::result::Result<(), String> {
        self.count = (self.count + 1) % FULL_FETCH_EVERY;
        if self.count == 0 {
            self.conditions.clear();
        }
        let failed = |cause: String| format!("cannot fetch {}: {cause}", self.url.display());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(error.to_string()))?;
        let response = runtime.block_on(self.get(roots));
        // A DNS look-up cannot be cancelled, and is not waited for.
        runtime.shutdown_background();
        let (head, body) = response.map_err(|error| failed(error.to_string()))?.into_parts();
        match (head.status, head.headers.get(LOCATION)) {
            (StatusCode::OK, _) => {}
            (StatusCode::NOT_MODIFIED, _) if !self.conditions.is_empty() => return Ok(()),
            (status, Some(target)) if status.is_redirection() => {
                return Err(failed(format!("it redirects to {target:?}; give that URL if you trust it")));
            }
            (status, _) => return Err(failed(format!("the server answered {status}"))),
        }
        let lists = Crl::parse(&body, &self.url).map_err(|error| error.to_string())?;
        if lists.len() > MAX_LISTS {
            return Err(failed(format!("it holds more than {MAX_LISTS} CRLs")));
        }
        // A list that has not changed keeps the outcome of checking its signature.
        let known = |new: Crl| self.last.iter().find(|old| old.der() == new.der()).cloned().unwrap_or(new);
        self.last = lists.into_iter().map(known).collect();

        // A file can change again within the second of its date (RFC 9110, section 8.8.2.2).
        let modified = head.headers.get(LAST_MODIFIED);
        let is_settled = modified.is_none() || modified != head.headers.get(DATE);
        let conditions = [(IF_NONE_MATCH, head.headers.get(ETAG)), (IF_MODIFIED_SINCE, modified)].into_iter();
        self.conditions = conditions
            .filter_map(|(name, value)| Some((name, value.filter(|_| is_settled)?.clone())))
            .collect();
        Ok(())
    }

    /// An `https` server may be under the roots that the lists are for, or under the system's.
    async fn get(&self, roots: &Trust) -> std::result::Result<Response<Bytes>, http::Error> {
        let send = async |client: Client| {
            let mut request = Request::new(Empty::<Bytes>::new());
            (*request.uri_mut(), *request.headers_mut()) = (self.uri.clone(), self.conditions.clone());
            client.max_body(MAX_SIZE).timeout(TIMEOUT).send(request).await
        };
        match send(Client::new(Some(roots.clone()))).await {
            Err(first @ http::Error::Tls(_)) => match send(self.system.clone()).await {
                Err(http::Error::Tls(_) | http::Error::Roots(_)) => Err(first),
                second => second,
            },
            outcome => outcome,
        }
    }
}
