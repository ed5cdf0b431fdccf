//! A client of ETSI GS QKD 014 V1.1.1.

mod connections;
pub mod reply;
pub mod tls;
pub mod url;
pub mod wire;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kemward_crypto::Secret;
use kemward_pki::ServerName;
use serde_json::{Map, Value, json};

use self::connections::Connections;
use self::reply::Response;
pub use self::url::{API, Url};
use crate::Unavailable;
use crate::keys::{Id, Keys, MAX_BYTES, MAX_IDS, MAX_WANTED_BYTES};
use crate::worker::lock;

pub const MAX_PER_REQUEST: usize = 1024;
const DEFAULT_KEY_BYTES: usize = 32;
const MIN_KEY_BYTES: usize = 8;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: Url,
    pub server_name: ServerName<'static>,
    pub tls: Arc<rustls::ClientConfig>,
    /// This setting and the next override the key manager's status.
    pub key_bytes: Option<usize>,
    pub per_request: Option<usize>,
}

/// The sizes and counts that a key manager accepts. The default suits a key manager whose status is unknown.
#[derive(Clone, Copy)]
struct Limits {
    key_bytes: usize,
    allows_default_size: bool,
    per_request: usize,
}

impl Limits {
    fn from_status(status: &Map<String, Value>) -> Self {
        let number = |name| status.get(name)?.as_u64().and_then(|number| usize::try_from(number).ok());
        let sizes = number("min_key_size").unwrap_or(0)..=number("max_key_size").unwrap_or(usize::MAX);
        let key_bytes = (number("key_size").filter(|bits| bits.is_multiple_of(8)).map(|bits| bits / 8))
            .filter(|bytes| (MIN_KEY_BYTES..=MAX_WANTED_BYTES).contains(bytes));
        Self {
            key_bytes: key_bytes.unwrap_or(DEFAULT_KEY_BYTES),
            allows_default_size: sizes.contains(&(8 * DEFAULT_KEY_BYTES)),
            per_request: number("max_key_per_request").unwrap_or(1).clamp(1, MAX_PER_REQUEST),
        }
    }

    fn key_bytes_for(&self, wanted: usize) -> usize {
        let is_default_better = wanted <= DEFAULT_KEY_BYTES || self.key_bytes < DEFAULT_KEY_BYTES;
        if self.allows_default_size && is_default_better { DEFAULT_KEY_BYTES } else { self.key_bytes }
    }
}

/// The caller bounds the time of each call. A `peer` is the SAE ID at the other end of the link.
pub struct Client {
    endpoint: Endpoint,
    connections: Connections,
    limits: Mutex<HashMap<String, Limits>>,
    status_timeout: Duration,
}

impl Client {
    pub fn new(endpoint: Endpoint, timeout: Duration) -> Self {
        Self {
            endpoint,
            connections: Connections::new(),
            limits: Mutex::default(),
            status_timeout: timeout / 3,
        }
    }

    fn describe(&self, what: impl Display) -> String {
        format!("the key manager at {} {what}", self.endpoint.url)
    }

    fn error(&self, what: impl Display) -> Unavailable {
        Unavailable::Failed(self.describe(what))
    }

    async fn call(&self, peer: &str, route: &str, body: Option<Value>) -> Result<Response, Unavailable> {
        let (path, body) = (self.endpoint.url.path(peer, route), body.map(|body| body.to_string()));
        self.connections.call(&self.endpoint, &path, body.as_deref()).await.map_err(|what| self.error(what))
    }

    fn body<'a>(&self, response: &'a Response) -> Result<&'a [u8], Unavailable> {
        match response.status {
            200 => Ok(&response.body),
            status => Err(self.error(wire::refusal(status, &response.body))),
        }
    }

    fn keys(&self, response: &Response, count: usize) -> Result<Vec<(Id, Secret)>, Unavailable> {
        let keys = wire::keys(self.body(response)?).map_err(|what| self.error(what))?;
        if keys.len() != count {
            return Err(self.error(format_args!("sent {} keys in place of {count}", keys.len())));
        }
        Ok(keys)
    }

    fn check_size(&self, key: &Secret, bytes: usize) -> Result<(), Unavailable> {
        match key.expose().len() {
            found if found == bytes => Ok(()),
            found => {
                Err(self.error(format_args!("sent a key of {} bits in place of {}", 8 * found, 8 * bytes)))
            }
        }
    }

    /// The status is only a hint. A request for one key does not wait for it, and none fails without it.
    async fn limits(&self, peer: &str, key_count: usize) -> Limits {
        let known = || lock(&self.limits).get(peer).copied();
        let is_configured = self.endpoint.key_bytes.is_some() && self.endpoint.per_request.is_some();
        if key_count > 1 && !is_configured && known().is_none() {
            let _ = tokio::time::timeout(self.status_timeout, self.status(peer)).await;
        }
        let limits = known().unwrap_or_else(|| Limits::from_status(&Map::new()));
        Limits { per_request: self.endpoint.per_request.unwrap_or(limits.per_request), ..limits }
    }

    /// Takes new keys (section 5.3): from one to `sets` sets, each of at least `bytes`.
    pub async fn enc_keys(&self, peer: &str, bytes: usize, sets: usize) -> Result<Keys, Unavailable> {
        let limits = self.limits(peer, (bytes * sets).div_ceil(DEFAULT_KEY_BYTES)).await;
        let size = self.endpoint.key_bytes.unwrap_or(limits.key_bytes_for(bytes));
        let per_set = bytes.div_ceil(size);
        let count = per_set * sets.min(MAX_IDS.min(MAX_BYTES / size) / per_set);
        if count == 0 {
            return Err(self.error(format_args!("has keys so short that {bytes} bytes take over {MAX_IDS}")));
        }
        let mut keys = Vec::with_capacity(count);
        while keys.len() < count {
            let number = limits.per_request.min(count - keys.len());
            // The request is always a POST, since some key managers ignore these parameters in a GET.
            let request = json!({ "number": number, "size": 8 * size });
            for (id, key) in self.keys(&self.call(peer, "enc_keys", Some(request)).await?, number)? {
                self.check_size(&key, size)?;
                keys.push((id, key));
            }
        }
        Ok(Keys::join(&keys))
    }

    /// Takes the keys that the peer drew (section 5.4), in the order of `ids`.
    pub async fn dec_keys(&self, peer: &str, ids: &[Id]) -> Result<Keys, Unavailable> {
        let limits = self.limits(peer, ids.len()).await;
        let mut keys: Vec<(Id, Secret)> = Vec::with_capacity(ids.len());
        for batch in ids.chunks(limits.per_request) {
            let named: Vec<_> = batch.iter().map(|id| json!({ "key_ID": wire::format_id(id) })).collect();
            let response = self.call(peer, "dec_keys", Some(json!({ "key_IDs": named }))).await?;
            // The standard has 400 for an unknown ID. Some key managers answer 401 or 404.
            if matches!(response.status, 400 | 401 | 404) {
                let refusal = wire::refusal(response.status, &response.body);
                return Err(Unavailable::Missing(self.describe(format_args!("lacks the key: it {refusal}"))));
            }
            let mut delivered: HashMap<_, _> = self.keys(&response, batch.len())?.into_iter().collect();
            for id in batch {
                let key = delivered.remove(id).ok_or_else(|| self.error("sent keys with other IDs"))?;
                let size = keys.first().map_or(&key, |(_, first)| first).expose().len();
                self.check_size(&key, size.max(MIN_KEY_BYTES))?;
                if size.saturating_mul(ids.len()) > MAX_BYTES {
                    return Err(self.error("sent keys that come to more than 1 MiB"));
                }
                keys.push((*id, key));
            }
        }
        Ok(Keys::join(&keys))
    }

    /// Reads the status (section 5.2), and remembers the limits that it gives.
    pub async fn status(&self, peer: &str) -> Result<Map<String, Value>, Unavailable> {
        let response = self.call(peer, "status", None).await?;
        let status = wire::status(self.body(&response)?).map_err(|what| self.error(what))?;
        lock(&self.limits).insert(peer.into(), Limits::from_status(&status));
        Ok(status)
    }
}
