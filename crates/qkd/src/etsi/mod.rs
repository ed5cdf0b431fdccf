//! A client of ETSI GS QKD 014 V1.1.1.

mod connections;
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
pub use self::url::{API, Url};
use crate::Unavailable;
use crate::http::Response;
use crate::keys::{Id, Keys, MAX_BYTES, MAX_IDS, MAX_WANTED_BYTES, Pending, Source};
use crate::worker::lock;

pub const MAX_PER_REQUEST: usize = 1024;
const USUAL_KEY_BYTES: usize = 32;
const MIN_KEY_BYTES: usize = 8;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: Url,
    pub server_name: ServerName<'static>,
    pub tls: Arc<rustls::ClientConfig>,
    /// These two replace what the status says.
    pub key_bytes: Option<usize>,
    pub per_request: Option<usize>,
}

/// How to cut up a request. The default suits a key manager whose status is unknown.
#[derive(Clone, Copy)]
struct Limits {
    key_bytes: usize,
    allows_usual_size: bool,
    per_request: usize,
}

impl Limits {
    fn from_status(status: &Map<String, Value>) -> Self {
        let number = |name| status.get(name)?.as_u64().and_then(|number| usize::try_from(number).ok());
        let sizes = number("min_key_size").unwrap_or(0)..=number("max_key_size").unwrap_or(usize::MAX);
        let key_bytes = (number("key_size").filter(|bits| bits.is_multiple_of(8)).map(|bits| bits / 8))
            .filter(|bytes| (MIN_KEY_BYTES..=MAX_WANTED_BYTES).contains(bytes));
        Self {
            key_bytes: key_bytes.unwrap_or(USUAL_KEY_BYTES),
            allows_usual_size: sizes.contains(&(8 * USUAL_KEY_BYTES)),
            per_request: number("max_key_per_request").unwrap_or(1).clamp(1, MAX_PER_REQUEST),
        }
    }

    fn key_bytes_for(&self, wanted: usize) -> usize {
        let is_usual_better = wanted <= USUAL_KEY_BYTES || self.key_bytes < USUAL_KEY_BYTES;
        if self.allows_usual_size && is_usual_better { USUAL_KEY_BYTES } else { self.key_bytes }
    }
}

pub struct Client {
    endpoint: Endpoint,
    connections: Connections,
    limits: Mutex<HashMap<String, Limits>>,
    status_patience: Duration,
}

impl Client {
    pub fn new(endpoint: Endpoint, timeout: Duration) -> Self {
        Self {
            endpoint,
            connections: Connections::new(),
            limits: Mutex::default(),
            status_patience: timeout / 3,
        }
    }

    fn says(&self, what: impl Display) -> String {
        format!("the key manager at {} {what}", self.endpoint.url)
    }

    fn fault(&self, what: impl Display) -> Unavailable {
        Unavailable::new(self.says(what))
    }

    async fn call(&self, peer: &str, route: &str, body: Option<Value>) -> Result<Response, Unavailable> {
        let (path, body) = (self.endpoint.url.path(peer, route), body.map(|body| body.to_string()));
        self.connections.call(&self.endpoint, &path, body.as_deref()).await.map_err(|what| self.fault(what))
    }

    fn body<'a>(&self, response: &'a Response) -> Result<&'a [u8], Unavailable> {
        match response.status {
            200 => Ok(&response.body),
            status => Err(self.fault(wire::refusal(status, &response.body))),
        }
    }

    fn keys(&self, response: &Response, count: usize) -> Result<Vec<(Id, Secret)>, Unavailable> {
        let keys = wire::keys(self.body(response)?).map_err(|what| self.fault(what))?;
        if keys.len() != count {
            return Err(self.fault(format_args!("sent {} keys in place of {count}", keys.len())));
        }
        Ok(keys)
    }

    fn check_size(&self, key: &Secret, bytes: usize) -> Result<(), Unavailable> {
        match key.expose().len() {
            found if found == bytes => Ok(()),
            found => {
                Err(self.fault(format_args!("sent a key of {} bits in place of {}", 8 * found, 8 * bytes)))
            }
        }
    }

    /// The status is a hint. One usual key does not wait for it, and no request fails for want of it.
    async fn limits(&self, peer: &str, is_one_key: bool) -> Limits {
        let known = || lock(&self.limits).get(peer).copied();
        let is_configured = self.endpoint.key_bytes.is_some() && self.endpoint.per_request.is_some();
        if !is_one_key && !is_configured && known().is_none() {
            let _ = tokio::time::timeout(self.status_patience, self.status(peer)).await;
        }
        let limits = known().unwrap_or_else(|| Limits::from_status(&Map::new()));
        Limits { per_request: self.endpoint.per_request.unwrap_or(limits.per_request), ..limits }
    }

    async fn enc_keys(&self, peer: &str, bytes: usize, sets: usize) -> Result<Keys, Unavailable> {
        let limits = self.limits(peer, bytes * sets <= USUAL_KEY_BYTES).await;
        let size = self.endpoint.key_bytes.unwrap_or(limits.key_bytes_for(bytes));
        let per_set = bytes.div_ceil(size);
        let count = per_set * sets.min(MAX_IDS.min(MAX_BYTES / size) / per_set);
        if count == 0 {
            return Err(self.fault(format_args!("has keys so short that {bytes} bytes take over {MAX_IDS}")));
        }
        let mut keys = Vec::with_capacity(count);
        while keys.len() < count {
            let number = limits.per_request.min(count - keys.len());
            // Always a POST, since some key managers ignore these two on a GET.
            let request = json!({ "number": number, "size": 8 * size });
            for (id, key) in self.keys(&self.call(peer, "enc_keys", Some(request)).await?, number)? {
                self.check_size(&key, size)?;
                keys.push((id, key));
            }
        }
        Ok(Keys::join(&keys))
    }

    async fn dec_keys(&self, peer: &str, ids: &[Id]) -> Result<Keys, Unavailable> {
        let limits = self.limits(peer, ids.len() == 1).await;
        let mut keys: Vec<(Id, Secret)> = Vec::with_capacity(ids.len());
        for batch in ids.chunks(limits.per_request) {
            let named: Vec<_> = batch.iter().map(|id| json!({ "key_ID": wire::format_id(id) })).collect();
            let response = self.call(peer, "dec_keys", Some(json!({ "key_IDs": named }))).await?;
            // The standard has 400 for an unknown ID. The other two are seen in the field.
            if matches!(response.status, 400 | 401 | 404) {
                let refusal = wire::refusal(response.status, &response.body);
                return Err(Unavailable::missing(self.says(format_args!("lacks the key: it {refusal}"))));
            }
            let mut delivered: HashMap<_, _> = self.keys(&response, batch.len())?.into_iter().collect();
            for id in batch {
                let key = delivered.remove(id).ok_or_else(|| self.fault("sent keys with other IDs"))?;
                let size = keys.first().map_or(&key, |(_, first)| first).expose().len();
                self.check_size(&key, size.max(MIN_KEY_BYTES))?;
                if size.saturating_mul(ids.len()) > MAX_BYTES {
                    return Err(self.fault("sent keys that come to more than 1 MiB"));
                }
                keys.push((*id, key));
            }
        }
        Ok(Keys::join(&keys))
    }
}

impl Source for Client {
    fn draw<'a>(&'a self, peer: &'a str, bytes: usize, sets: usize) -> Pending<'a, Keys> {
        Box::pin(self.enc_keys(peer, bytes, sets))
    }

    fn fetch<'a>(&'a self, peer: &'a str, ids: &'a [Id]) -> Pending<'a, Keys> {
        Box::pin(self.dec_keys(peer, ids))
    }

    fn status<'a>(&'a self, peer: &'a str) -> Pending<'a, Map<String, Value>> {
        Box::pin(async move {
            let response = self.call(peer, "status", None).await?;
            let status = wire::status(self.body(&response)?).map_err(|what| self.fault(what))?;
            lock(&self.limits).insert(peer.into(), Limits::from_status(&status));
            Ok(status)
        })
    }
}
