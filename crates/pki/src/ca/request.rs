//! What a caller asks an authority for.

use std::time::{Duration, SystemTime};

use kemward_crypto::{KeyAlgorithm, Secret};

use crate::Error;
use crate::files::IfExists;
use crate::text::{self, DAY};
use crate::x509::cert::Validity;
use crate::x509::names::Name;
use crate::x509::purpose::Purpose;

const AUTHORITY_DAYS: u32 = 3650;
const LEAF_DAYS: u32 = 365;
/// A new certificate starts this much early, for peers whose clocks are behind.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(60 * 60);
/// Keeps a leaf under the 64 KiB that rustls reads, even with the longest names.
const MAX_NAMES: usize = 200;

/// How to make an [`Authority`](super::Authority).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) algorithm: KeyAlgorithm,
    pub(super) root_algorithm: KeyAlgorithm,
    pub(super) lifetime: Duration,
    pub(super) intermediate_lifetime: Option<Duration>,
    pub(super) permitted: Vec<String>,
    pub(super) excluded: Vec<String>,
    pub(super) crl_url: Option<String>,
    pub(super) passphrase: Option<Secret>,
    pub(super) if_exists: IfExists,
}

impl Options {
    /// A root and an intermediate of `algorithm`, valid for 3,650 days.
    pub fn new(algorithm: KeyAlgorithm) -> Self {
        Self {
            algorithm,
            root_algorithm: algorithm,
            lifetime: AUTHORITY_DAYS * DAY,
            intermediate_lifetime: None,
            permitted: Vec::new(),
            excluded: Vec::new(),
            crl_url: None,
            passphrase: None,
            if_exists: IfExists::Fail,
        }
    }

    /// Gives the root another algorithm than the intermediate.
    pub fn root_algorithm(self, root_algorithm: KeyAlgorithm) -> Self {
        Self { root_algorithm, ..self }
    }

    /// How long from now the root and the intermediate are valid.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Gives the intermediate a shorter life than the root. [`Registry::renew`](super::Registry::renew) replaces it.
    pub fn intermediate_lifetime(self, lifetime: Duration) -> Self {
        Self { intermediate_lifetime: Some(lifetime), ..self }
    }

    /// Adds a domain or a network, such as `example.com` or `10.0.0.0/8`, to the only ones that may be certified.
    pub fn permit(mut self, subtree: impl Into<String>) -> Self {
        self.permitted.push(subtree.into());
        self
    }

    /// Adds a domain or a network that may never be certified.
    pub fn exclude(mut self, subtree: impl Into<String>) -> Self {
        self.excluded.push(subtree.into());
        self
    }

    /// Puts this CRL distribution point in each leaf. If it ends in a slash, a file name for the intermediate is added.
    pub fn crl_url(self, url: impl Into<String>) -> Self {
        Self { crl_url: Some(url.into()), ..self }
    }

    /// Protects both keys in the folder with a passphrase.
    pub fn passphrase(self, passphrase: Secret) -> Self {
        Self { passphrase: Some(passphrase), ..self }
    }

    /// Whether to replace an authority that is in the folder. Its files move to a subfolder, `replaced-N`.
    pub fn force(self, force: bool) -> Self {
        Self { if_exists: IfExists::replace_if(force), ..self }
    }
}

/// A certificate to issue. By default it is valid for 365 days, or until the authority expires.
#[derive(Clone, Debug)]
#[must_use]
pub struct Leaf {
    names: Vec<String>,
    pub(super) purposes: &'static [Purpose],
    pub(super) subject: Option<String>,
    pub(super) algorithm: Option<KeyAlgorithm>,
    dates: Dates,
}

#[derive(Clone, Copy, Debug)]
enum Dates {
    Usual,
    Lifetime(Duration),
    Exact(Validity),
}

impl Leaf {
    /// A server's certificate for DNS names, wildcards, IP addresses and URIs.
    pub fn server(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self { names, purposes: &[Purpose::Server], subject: None, algorithm: None, dates: Dates::Usual }
    }

    /// A client's certificate, for the same kinds of name.
    pub fn client(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { purposes: &[Purpose::Client], ..Self::server(names) }
    }

    /// One certificate for both roles, as the nodes of a cluster need.
    pub fn server_and_client(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { purposes: &Purpose::ALL, ..Self::server(names) }
    }

    /// The subject, as `CN=web,O=Example` (RFC 4514) or `/O=Example/CN=web`. The default is the first host as a common name.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// The algorithm of the new key, which may be a KEM. The default is the intermediate's.
    pub fn algorithm(self, algorithm: KeyAlgorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// How long from now the certificate is valid. Issuing fails if the authority expires sooner.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self { dates: Dates::Lifetime(lifetime), ..self }
    }

    /// Exact dates, which may be in the past or the future.
    pub fn validity(self, not_before: SystemTime, not_after: SystemTime) -> Self {
        Self { dates: Dates::Exact(Validity { not_before, not_after }), ..self }
    }

    /// The names, checked and without repeats.
    pub(super) fn names(&self) -> Result<Vec<Name>, Error> {
        if !(1..=MAX_NAMES).contains(&self.names.len()) {
            return Err(Error::issue(format!("it takes 1 to {MAX_NAMES} names, not {}", self.names.len())));
        }
        let mut names = Vec::new();
        for typed in &self.names {
            let name = Name::parse(typed)?;
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    pub(super) fn dates(&self, now: SystemTime, issuer_expires: SystemTime) -> Result<Validity, Error> {
        match self.dates {
            Dates::Usual => capped(now, LEAF_DAYS, issuer_expires),
            Dates::Lifetime(lifetime) => within(now, lifetime, issuer_expires),
            Dates::Exact(exact) if exact.not_before <= exact.not_after => Ok(exact),
            Dates::Exact(_) => Err(Error::issue("it would expire before it starts")),
        }
    }
}

/// A validity of `days`, cut short if the issuer expires sooner.
pub(super) fn capped(now: SystemTime, days: u32, issuer_expires: SystemTime) -> Result<Validity, Error> {
    let usual = starting(now, days * DAY)?;
    Ok(Validity { not_after: usual.not_after.min(issuer_expires), ..usual })
}

pub(super) fn within(
    now: SystemTime,
    lifetime: Duration,
    issuer_expires: SystemTime,
) -> Result<Validity, Error> {
    match starting(now, lifetime)? {
        asked if asked.not_after <= issuer_expires => Ok(asked),
        _ => Err(Error::issue(format!(
            "it would outlive its authority, which expires at {}; ask for a shorter lifetime",
            text::date(&issuer_expires)
        ))),
    }
}

pub(super) fn starting(now: SystemTime, lifetime: Duration) -> Result<Validity, Error> {
    let not_after = now.checked_add(lifetime).ok_or_else(super::encode::date_out_of_range)?;
    Ok(Validity { not_before: now - CLOCK_SKEW, not_after })
}
