//! The revocation lists at `/crl`, which are signed anew when a request finds the folder changed.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use http::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use hyper::body::Bytes;
use kemward_crypto::Hash;
use kemward_pki::Crl;
use kemward_pki::ca::Revision;
use kemward_pki::files::IfExists;

use super::issuer::Issuer;
use super::lock;
use super::problem::{Problem, Result, bare, reply, with};

const FILE: &str = "served-crl.pem";
const MAX_AGE: Duration = Duration::from_secs(60 * 60);
/// Two writes this far apart have different times on every file system.
const TIME_GRAIN: Duration = Duration::from_secs(3);
/// After a failure, requests get the error for this long, so that they cannot keep the key busy.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// Every list.
    Pem,
    /// The present intermediate's list alone, as a distribution point has it (RFC 5280, section 4.2.1.13).
    Der,
}

pub(super) struct Lists {
    lifetime: Duration,
    last: Mutex<Option<std::result::Result<Signed, (Instant, String)>>>,
}

struct Signed {
    pem: Bytes,
    der: Bytes,
    tag: String,
    at: SystemTime,
    revision: Revision,
    /// Until the revision is older than [`TIME_GRAIN`], a revocation could hide behind it, so they are counted too.
    unsettled: Option<(Instant, usize)>,
}

impl Lists {
    /// Signs the first lists, so that the operator hears of a fault before any peer meets it.
    ///
    /// The server still starts, since certificates would otherwise expire for want of a list.
    pub fn open(issuer: &Issuer, lifetime: Duration) -> Self {
        let lists = Self { lifetime, last: Mutex::default() };
        match lists.sign(issuer) {
            Ok(signed) => *lock(&lists.last) = Some(Ok(signed)),
            Err(error) => tracing::warn!("cannot sign a CRL, so /crl fails until this is mended: {error}"),
        }
        lists
    }

    /// A list that lacks a known revocation is never served: if signing fails, so does the request.
    pub fn get(&self, issuer: &Issuer, form: Form, headers: &HeaderMap) -> Result {
        let mut last = lock(&self.last);
        let kept = last.take().and_then(|mut last| {
            let holds = match &mut last {
                Ok(signed) => signed.is_fresh(issuer, MAX_AGE.min(self.lifetime / 4)),
                Err((when, _)) => when.elapsed() < RETRY,
            };
            holds.then_some(last)
        });
        let sign =
            || self.sign(issuer).map_err(|error| (Instant::now(), format!("cannot sign a CRL: {error}")));
        let signed =
            last.insert(kept.unwrap_or_else(sign)).as_ref().map_err(|(_, why)| Problem::internal(why))?;
        let reply = match form {
            _ if headers.get(IF_NONE_MATCH).is_some_and(|tag| *tag == signed.tag) => {
                bare(StatusCode::NOT_MODIFIED)
            }
            Form::Pem => reply(StatusCode::OK, "application/x-pem-file", signed.pem.clone()),
            Form::Der => reply(StatusCode::OK, "application/pkix-crl", signed.der.clone()),
        };
        Ok(with(with(reply, ETAG, &signed.tag), CACHE_CONTROL, "no-cache"))
    }

    fn sign(&self, issuer: &Issuer) -> std::result::Result<Signed, Box<dyn std::error::Error>> {
        // These are read first, so that a change during the signing shows at the next request.
        let (revision, at) = (issuer.registry.revision(), SystemTime::now());
        let unsettled = Some((Instant::now(), issuer.registry.revocation_count()));
        let path = issuer.dir.join(FILE);
        let published = issuer.registry.write_crls(&path, self.lifetime, issuer, IfExists::Replace)?;
        published.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let der = Bytes::copy_from_slice(Crl::load(&path)?.first().ok_or("the file is empty")?.der());
        let pem = Bytes::from(std::fs::read(&path)?);
        let tag = format!("\"{}\"", hex::encode(&Hash::Sha256.digest(&pem)[..16]));
        Ok(Signed { pem, der, tag, at, revision, unsettled })
    }
}

impl Signed {
    fn is_fresh(&mut self, issuer: &Issuer, max_age: Duration) -> bool {
        if let Some((since, count)) = self.unsettled {
            self.unsettled.take_if(|_| since.elapsed() > TIME_GRAIN);
            if count != issuer.registry.revocation_count() {
                return false;
            }
        }
        self.at.elapsed().is_ok_and(|age| age < max_age) && self.revision == issuer.registry.revision()
    }
}
