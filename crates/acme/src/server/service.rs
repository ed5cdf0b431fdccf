//! Routes a request, and finds out who signed it (RFC 8555, sections 6.2 to 6.5).

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HOST, LINK};
use http::request::Parts;
use http::{HeaderName, Method, StatusCode};
use kemward_crypto::PublicKey;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Semaphore;

use super::crl::{Form, Lists};
use super::issuer::Issuer;
use super::jws::{self, Jws};
use super::limits::{Nonces, Rate, Shares};
use super::port::Port;
use super::problem::{Problem, Reply, Result, bare, json_reply, with};
use super::store::{Account, Status, Store};
use super::{BLOCKING_THREADS, Config, Error};

const SECOND: Duration = Duration::from_secs(1);
const REPLAY_NONCE: HeaderName = HeaderName::from_static("replay-nonce");

pub(super) struct Service {
    pub issuer: Arc<Issuer>,
    pub store: Store,
    pub port: Port,
    pub handshakes: Rate<IpAddr>,
    pub requests: Rate<IpAddr>,
    pub orders: Rate<String>,
    /// The orders that a request is changing.
    pub busy_orders: Shares<String>,
    /// A request waits here and not in the threads' queue, so that it goes away with its connection.
    pub turns: Arc<Semaphore>,
    complaints: Rate<bool>,
    lists: Lists,
    nonces: Nonces,
}

/// A request whose signature, nonce and URL have been checked.
pub(super) struct Signed {
    /// The start of every URL, under the name that the client used.
    pub base: String,
    pub url: String,
    pub key: PublicKey,
    /// The valid account in `kid`, or `None` if the request carried its key.
    account: Option<(String, Account)>,
    pub payload: Vec<u8>,
}

impl Signed {
    pub fn account(&self) -> Result<(&str, &Account)> {
        let account = self.account.as_ref().map(|(id, account)| (id.as_str(), account));
        account
            .ok_or_else(|| Problem::malformed("this request must name its account in kid, and have no jwk"))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        jws::parse("the payload", &self.payload)
    }

    pub fn account_url(&self, id: &str) -> String {
        format!("{}/account/{id}", self.base)
    }
}

impl Service {
    pub fn open(config: &Config) -> std::result::Result<Self, Error> {
        let issuer = Arc::new(Issuer::open(&config.dir, config.passphrase.clone())?);
        let store = Store::at(&config.dir);
        drop(store.lock()?);
        let per_address =
            || Rate::new(config.requests_per_second, SECOND, config.requests_per_second.saturating_mul(10));
        Ok(Self {
            port: Port::open(config, issuer.clone())?,
            lists: Lists::open(&issuer, config.crl_lifetime),
            issuer,
            store,
            handshakes: per_address(),
            requests: per_address(),
            orders: Rate::new(config.orders_per_hour, 3600 * SECOND, config.orders_per_hour / 12),
            busy_orders: Shares::new(1),
            // One thread is left for the port's renewal.
            turns: Arc::new(Semaphore::new(BLOCKING_THREADS - 1)),
            complaints: Rate::new(1, SECOND, 100),
            nonces: Nonces::default(),
        })
    }

    pub fn route(&self, head: &Parts, body: &[u8]) -> Result {
        let path: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let only = |is_allowed: bool, allowed: &str| match is_allowed {
            true => Ok(()),
            false => Err(Problem::malformed(format_args!("this URL takes {allowed}"))
                .status(StatusCode::METHOD_NOT_ALLOWED)
                .header(ALLOW, allowed.into())),
        };
        let get = || only([Method::GET, Method::HEAD].contains(&head.method), "GET, HEAD");
        let post = || only(head.method == Method::POST, "POST").and_then(|()| self.authenticate(head, body));
        // Section 6.3: these two also take POST-as-GET.
        let either = || if head.method == Method::POST { post().map(drop) } else { get() };
        match path[..] {
            ["directory"] => either().and_then(|()| Ok(directory(&self.base(head)?))),
            ["new-nonce"] => either().map(|()| {
                let status = if head.method == Method::GET { StatusCode::NO_CONTENT } else { StatusCode::OK };
                with(bare(status), CACHE_CONTROL, "no-store")
            }),
            ["crl"] => get().and_then(|()| self.lists.get(&self.issuer, Form::Pem, &head.headers)),
            ["crl.der"] => get().and_then(|()| self.lists.get(&self.issuer, Form::Der, &head.headers)),
            ["renewal-info", id] => get().and_then(|()| self.renewal_info(id)),
            ["new-account"] => self.new_account(&post()?),
            ["account", id] => self.update_account(&post()?, id),
            ["account", id, "orders"] => self.list_orders(&post()?, id),
            ["key-change"] => self.change_key(&post()?),
            ["new-order"] => self.new_order(&post()?),
            ["order", id] => self.get_order(&post()?, id),
            ["order", id, "finalize"] => self.finalize(&post()?, id),
            ["authorization", id, index] => self.authorization(&post()?, id, index),
            ["certificate", serial] => self.download(&post()?, serial),
            ["revoke-cert"] => self.revoke(&post()?),
            _ => Err(Problem::not_found("URL; ACME starts at /directory")),
        }
    }

    /// Adds the headers that every ACME reply has, and logs a refusal.
    pub fn finish(&self, head: &Parts, peer: IpAddr, result: Result) -> Reply {
        let mut reply = result.unwrap_or_else(|problem| {
            match &problem.cause {
                Some(cause) if self.complaints.take(true).is_ok() => tracing::warn!("{cause}"),
                // A client's first nonce after a restart is always stale, and it tries again by itself.
                None if problem.kind != "badNonce" => {
                    self.complain(peer, format_args!("{}: {}", problem.kind, problem.detail));
                }
                _ => {}
            }
            problem.reply()
        });
        if head.method == Method::POST || head.uri.path() == "/new-nonce" {
            reply = self.nonces.issue().iter().fold(reply, |reply, nonce| with(reply, REPLAY_NONCE, nonce));
        }
        match self.base(head) {
            Ok(base) => with(reply, LINK, &format!("<{base}/directory>;rel=\"index\"")),
            Err(_) => reply,
        }
    }

    /// Strangers cause these lines, so their rate is limited and their text is made plain.
    pub fn complain(&self, peer: IpAddr, what: impl Display) {
        if self.complaints.take(false).is_ok() {
            let plain = what.to_string().replace(|letter| !matches!(letter, ' '..='~'), "?");
            tracing::info!("refused {peer}: {plain}");
        }
    }

    fn base(&self, head: &Parts) -> Result<String> {
        match head.headers.get(HOST).and_then(|host| host.to_str().ok()) {
            Some(host) if self.port.answers_to(host) => Ok(format!("https://{host}")),
            _ => Err(Problem::malformed(format_args!(
                "the Host header is none of this server's names; use {}, or add a --name",
                self.port.host()
            ))
            .status(StatusCode::MISDIRECTED_REQUEST)),
        }
    }

    fn authenticate(&self, head: &Parts, body: &[u8]) -> Result<Signed> {
        let base = self.base(head)?;
        let content_type =
            head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !content_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/jose+json")) {
            let problem = Problem::malformed("the Content-Type must be application/jose+json");
            return Err(problem.status(StatusCode::UNSUPPORTED_MEDIA_TYPE));
        }
        let jws = Jws::new(jws::parse("the JWS", body)?)?;
        jws.scheme()?;
        // An account's URLs stay good under each of the server's names, and whether or not they spell out port 443.
        if self.path_of(&jws.header.url) != head.uri.path_and_query().map(|path| path.as_str()) {
            return Err(Problem::unauthorized("the url in the JWS is not that of the request"));
        }
        let (key, account) = match (&jws.header.jwk, &jws.header.kid) {
            (Some(jwk), None) => (jwk.key()?, None),
            (None, Some(kid)) => {
                let unknown = || Problem::new("accountDoesNotExist", "the kid is no account of this CA");
                let id = self.account_id(kid).ok_or_else(unknown)?;
                let account: Account = self.store.accounts().read(id)?.ok_or_else(unknown)?;
                let key = PublicKey::from_spki(&jws::decode(account.status.key().ok_or_else(unknown)?)?)?;
                (key, Some((id.to_owned(), account)))
            }
            _ => return Err(Problem::malformed("a JWS must have either jwk or kid")),
        };
        let payload = jws.verify(&key)?;
        if !jws.header.nonce.as_ref().is_some_and(|nonce| self.nonces.spend(nonce)) {
            return Err(Problem::new("badNonce", "the nonce is missing, used or too old"));
        }
        account.iter().try_for_each(|(_, account)| check_valid(account))?;
        Ok(Signed { base, url: jws.header.url, key, account, payload })
    }

    /// The path of one of this server's URLs.
    fn path_of<'a>(&self, url: &'a str) -> Option<&'a str> {
        let rest = url.strip_prefix("https://")?;
        let (authority, path) = rest.split_at(rest.find('/')?);
        self.port.answers_to(authority).then_some(path)
    }

    pub fn account_id<'a>(&self, url: &'a str) -> Option<&'a str> {
        self.path_of(url)?.strip_prefix("/account/")
    }
}

pub(super) fn check_valid(account: &Account) -> Result<()> {
    let why = match account.status {
        Status::Valid { .. } => return Ok(()),
        Status::Deactivated { .. } => "the account is deactivated; ask for a new invitation",
        _ => "the CA's operator has withdrawn the account; ask for a new invitation",
    };
    // Section 7.3.6 asks for 401.
    Err(Problem::unauthorized(why).status(StatusCode::UNAUTHORIZED))
}

fn directory(base: &str) -> Reply {
    let body = json!({
        "newNonce": format!("{base}/new-nonce"),
        "newAccount": format!("{base}/new-account"),
        "newOrder": format!("{base}/new-order"),
        "revokeCert": format!("{base}/revoke-cert"),
        "keyChange": format!("{base}/key-change"),
        "renewalInfo": format!("{base}/renewal-info"),
        "meta": { "externalAccountRequired": true },
    });
    json_reply(StatusCode::OK, &body)
}
