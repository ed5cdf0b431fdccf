//! What a caller trusts, and the questions that it can ask about a chain.

mod budget;
mod crl;
mod crl_coverage;
mod crl_signers;
mod crl_update;
mod issuance;
mod ocsp;
mod path;
mod policies;
mod recheck;
mod remembered;
mod roots;
mod search;
mod summary;
mod verified;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, fmt};

use kemward_crypto::{Hash, KeyAlgorithm};
use rustls_pki_types::{CertificateDer, ServerName};

pub use self::crl::Crl;
pub use self::crl_update::CrlUpdate;
pub use self::ocsp::{CertStatus, OcspError, OcspResponse, OcspStatus};
use self::remembered::{Period, Remembered};
use self::roots::Roots;
pub use self::summary::PathSummary;
use self::verified::PeerIdentity;
pub use self::verified::{Validated, VerifiedChain};
use crate::x509::cert::Cert;
use crate::x509::chain::{lowest, split_leaf};
use crate::x509::names::{self, Name};
use crate::x509::purpose::{Purpose, TrustSettings};
use crate::{ChainError, Error, files, text};

/// The roots that a peer's chain must lead to, and the rules for the way there. Cloning is cheap.
///
/// It and its clones remember the last 64 servers' chains that they validated, each until a date in a certificate or a CRL
/// could change the outcome. The name is checked every time.
#[derive(Clone)]
pub struct Trust {
    roots: Arc<Roots>,
    crls: Arc<[Crl]>,
    allowed: Option<Arc<[KeyAlgorithm]>>,
    server_uri: Option<Arc<str>>,
    fingerprint: [u8; 32],
    remembered: Option<Arc<Remembered>>,
}

/// Hashes a set after `prefix`. The order of the members and their repeats do not count.
fn hash_set(prefix: &[u8], members: impl Iterator<Item = impl AsRef<[u8]>>) -> [u8; 32] {
    let digests: BTreeSet<_> = members.map(|member| Hash::Sha256.digest(member.as_ref()).to_vec()).collect();
    let mut hash = [0; 32];
    hash.copy_from_slice(&Hash::Sha256.digest(&[prefix, &Vec::from_iter(digests).concat()].concat()));
    hash
}

/// Where certificates came from, with its name for messages.
enum Source<'a> {
    /// Someone chose them for this use.
    Chosen(&'a str),
    /// They serve many programs, so one odd member must not spoil the rest.
    Store(&'a str),
}

fn plain(certs: Vec<CertificateDer<'static>>) -> Vec<(CertificateDer<'static>, TrustSettings)> {
    certs.into_iter().map(|der| (der, TrustSettings::default())).collect()
}

impl Trust {
    /// Trusts the certificates in a PEM or DER file, or in a [folder](files::trust_files) of them, as [`Trust::new`] does.
    ///
    /// The settings of a `TRUSTED CERTIFICATE` limit every certificate with its subject and key.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if path.is_dir() {
            return Self::load_folder(path);
        }
        files::warn_if_anyone_can_write(path);
        Self::collect(&files::read_trusted(path)?, Source::Chosen(&text::path(path)), Vec::new())
    }

    fn load_folder(folder: &Path) -> Result<Self, Error> {
        let found = files::read_trusted_folder(folder)?;
        if found.is_empty() {
            let reason = "it has no certificate in a file named *.pem, *.crt, *.cer or *.der".into();
            return Err(Error::NoRoots { origin: text::path(folder), reason });
        }
        let all: Vec<_> = found.iter().flat_map(|(_, certs)| certs).cloned().collect();
        Self::collect(&all, Source::Chosen(&text::path(folder)), Vec::new()).map_err(|error| {
            let Error::EndEntity { subject, .. } = &error else { return error };
            let holder =
                found.iter().find(|(_, certs)| Roots::new(certs).1.end_entity.as_ref() == Some(subject));
            let origin = text::path(holder.map_or(folder, |(path, _)| path));
            Error::EndEntity { origin, subject: subject.clone() }
        })
    }

    /// Trusts the operating system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    ///
    /// They are taken as [`Trust::from_store`] takes them.
    pub fn system() -> Result<Self, Error> {
        let found = rustls_native_certs::load_native_certs();
        let skipped = found.errors.iter().map(|error| text::printable(&error.to_string())).collect();
        let mut certs = plain(found.certs);
        // The library passes over a TRUSTED CERTIFICATE, and so over a rejection.
        let folders = env::var_os("SSL_CERT_DIR").unwrap_or_default();
        let in_folders =
            env::split_paths(&folders).filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from).into_iter();
        for path in named.chain(in_folders.map(|entry| entry.path())).filter(|path| path.is_file()) {
            files::warn_if_anyone_can_write(&path);
            if files::read_text(&path).is_ok_and(|text| text.contains("BEGIN TRUSTED CERTIFICATE")) {
                let listed = files::read_trusted(&path)?.into_iter();
                certs.extend(listed.filter(|(_, settings)| *settings != TrustSettings::default()));
            }
        }
        Self::collect(&certs, Source::Store("the system's trust store"), skipped)
    }

    /// Trusts each CA certificate as an issuer, and each self-signed certificate as itself.
    ///
    /// A CA's certificate whose issuer is also given is a step on the path to that issuer, and any other is
    /// a trust anchor. A certificate that a CA issued to a server or a client is an error, since its chain
    /// would admit all of that CA's peers. Unusable ones are skipped. If none is left, the error says why.
    pub fn new(roots: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        Self::collect(&plain(roots), Source::Chosen("the list given"), Vec::new())
    }

    /// Like [`Trust::new`], for a store that other programs share. A peer's own certificate in it is skipped.
    pub fn from_store(roots: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        Self::collect(&plain(roots), Source::Store("the trust store"), Vec::new())
    }

    /// Trusts nothing, for a caller that validates every chain itself.
    pub fn nothing() -> Self {
        Self {
            roots: Arc::default(),
            crls: Arc::new([]),
            allowed: None,
            server_uri: None,
            fingerprint: hash_set(&[], std::iter::empty::<&[u8]>()),
            remembered: Some(Arc::default()),
        }
    }

    fn collect(
        certs: &[(CertificateDer<'_>, TrustSettings)],
        source: Source<'_>,
        mut skipped: Vec<String>,
    ) -> Result<Self, Error> {
        let (roots, left_out) = Roots::new(certs);
        let (Source::Chosen(origin) | Source::Store(origin)) = source;
        if let (Source::Chosen(_), Some(subject)) = (source, left_out.end_entity) {
            return Err(Error::EndEntity { origin: origin.into(), subject });
        }
        skipped.extend(
            left_out.reasons.iter().map(|(number, reason)| format!("certificate {number}: {reason}")),
        );
        if roots.subjects.is_empty() {
            let reason = match skipped.is_empty() {
                true => "it is empty".into(),
                false => format!("skipped {}", text::list(skipped, "; ")),
            };
            return Err(Error::NoRoots { origin: origin.into(), reason });
        }
        let members = certs.iter().map(|(der, settings)| match *settings == TrustSettings::default() {
            true => Cow::Borrowed(&der[..]),
            false => Cow::Owned([&der[..], &settings.to_bytes()].concat()),
        });
        let fingerprint = hash_set(&[], members);
        Ok(Self { roots: Arc::new(roots), fingerprint, ..Self::nothing() })
    }

    /// The start of a copy with other rules, under which no chain has been validated yet.
    fn changed(&self, fingerprint: [u8; 32]) -> Self {
        Self { fingerprint, remembered: self.remembered.as_ref().map(|_| Arc::default()), ..self.clone() }
    }

    /// Validates every chain in full, however often it comes, as a measurement of first meetings needs.
    #[must_use]
    pub fn forgetful(&self) -> Self {
        Self { remembered: None, ..self.clone() }
    }

    /// Adds revocation lists. Once there is any, a leaf is refused unless one of them covers it.
    ///
    /// An intermediate is checked if a list covers it, since its root may be offline. A list for the
    /// path that is out of date or wrongly signed refuses the chain. The signature of a list from one
    /// of the roots is checked here already; dates are left to [`Crl::check_dates`] and to validation.
    pub fn with_crls(&self, crls: impl IntoIterator<Item = Crl>) -> Result<Self, Error> {
        let added: Vec<_> = crls.into_iter().collect();
        if added.is_empty() {
            return Ok(self.clone());
        }
        for list in &added {
            let named =
                self.roots.named(list.issuer_name()).map(|(_, root)| root).filter(|root| list.names(root));
            let outcome = named.map(|root| list.check_signed_by(&root)).reduce(Result::or);
            outcome.unwrap_or(Ok(())).map_err(|reason| list.blame(reason))?;
        }
        let fingerprint = hash_set(&[b"crls", &self.fingerprint[..]].concat(), added.iter().map(Crl::digest));
        Ok(Self { crls: self.crls.iter().cloned().chain(added).collect(), ..self.changed(fingerprint) })
    }

    /// Limits every key and signature on a path, the trust anchor's included, to these algorithms.
    ///
    /// A second call can only narrow the choice.
    #[must_use]
    pub fn only(&self, algorithms: &[KeyAlgorithm]) -> Self {
        let was_allowed = |new: &KeyAlgorithm| {
            self.allowed.as_ref().is_none_or(|old| old.iter().any(|old| old.id() == new.id()))
        };
        let allowed: Arc<[_]> = algorithms.iter().copied().filter(was_allowed).collect();
        let ids = allowed.iter().map(|algorithm| algorithm.id());
        let fingerprint = hash_set(&[b"only", &self.fingerprint[..]].concat(), ids);
        Self { allowed: Some(allowed), ..self.changed(fingerprint) }
    }

    /// Knows servers by this URI SAN, such as a SPIFFE ID, which must match exactly.
    ///
    /// The name that a client connects to is then neither checked nor sent as SNI. Tickets and remembered chains
    /// are bound to the URI, as they are to the roots.
    #[must_use]
    pub fn with_server_uri(&self, uri: &str) -> Self {
        let fingerprint = hash_set(&[b"uri", &self.fingerprint[..]].concat(), [uri].into_iter());
        Self { server_uri: Some(uri.into()), ..self.changed(fingerprint) }
    }

    /// What [`Trust::with_server_uri`] set.
    pub fn server_uri(&self) -> Option<&str> {
        self.server_uri.as_deref()
    }

    /// The distinct algorithms of the roots' keys, whether or not [`Trust::only`] allows them.
    pub fn algorithms(&self) -> &[KeyAlgorithm] {
        &self.roots.algorithms
    }

    /// A hash that changes whenever what this accepts may have. The order of roots or CRLs does not count.
    pub fn fingerprint(&self) -> &[u8; 32] {
        &self.fingerprint
    }

    /// Whether `other` has each of these anchors and pins, and no setting that these lack. CRLs are not compared.
    pub fn is_within(&self, other: &Self) -> bool {
        self.roots.is_within(&other.roots)
    }

    /// Whether this holds only certificates that `earlier` does, and yet may trust a peer that it does not.
    ///
    /// A file that is cut short can: an intermediate becomes an anchor once the root that constrained it is gone.
    pub fn trusts_more_by_omission(&self, earlier: &Self) -> bool {
        self.roots.certificates().is_subset(&earlier.roots.certificates()) && !self.is_within(earlier)
    }

    /// The distinct DER names of the roots and the intermediates under them, as TLS's `certificate_authorities` carries them.
    pub fn subjects(&self) -> &[Vec<u8>] {
        &self.roots.subjects
    }

    /// Validates a server's chain, leaf first, for `name` or else [`Trust::server_uri`], at the time `now`.
    pub fn verify_server(
        &self,
        chain: Vec<CertificateDer<'static>>,
        name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        let facts = match self.remembered.as_ref().and_then(|remembered| remembered.get(&chain, now)) {
            Some(facts) => facts,
            None => {
                let (facts, period) = self.verify_peer(&chain, Purpose::Server, now)?;
                self.remembered.iter().for_each(|remembered| remembered.put(&chain, period, &facts));
                facts
            }
        };
        let is_named = match self.server_uri() {
            Some(uri) => names::is_uri(uri) && facts.names.iter().any(|held| held == uri),
            None => names::any_matches(&facts.names, name),
        };
        if !is_named {
            let expected = self.server_uri().map_or_else(|| name.to_str().into(), text::printable);
            return Err(ChainError::WrongName { expected, names: facts.names });
        }
        Ok(facts.into_verified(chain))
    }

    /// Validates a client's chain, leaf first, at the time `now`.
    pub fn verify_client(
        &self,
        chain: Vec<CertificateDer<'static>>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        Ok(self.verify_peer(&chain, Purpose::Client, now)?.0.into_verified(chain))
    }

    /// Accepts a peer's chain that **the caller has validated** by other means, without knowing by which path.
    ///
    /// It counts as quantum-safe only if such a path leads from it to these roots.
    pub fn vouch_for(
        &self,
        chain: Vec<CertificateDer<'static>>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        let leaf = Cert::parse(split_leaf(&chain)?.0)?;
        let mut facts = PeerIdentity::of_leaf(&leaf)?;
        leaf.check_authenticates(facts.public_key.algorithm())?;
        facts.quantum_safe =
            facts.quantum_safe && self.verify(&chain, None, now).is_ok_and(|(path, _)| path.quantum_safe);
        // One that has expired already is an extra, which the caller's path did not need.
        let issuers = chain
            .iter()
            .filter_map(|der| Cert::parse(der).ok())
            .filter(|cert| cert.validity.not_after >= now);
        facts.expires = issuers.fold(facts.expires, |earliest, cert| earliest.min(cert.validity.not_after));
        Ok(facts.into_verified(chain))
    }

    /// Validates the lowest certificate of `chain`, in any order, for no purpose in particular.
    ///
    /// It may also be a self-signed certificate that is trusted itself, or a CA's.
    /// `name` is a DNS name, an IP address or a URI. The result is no [`VerifiedChain`], since
    /// nothing here says that the key may authenticate a peer.
    pub fn verify_any_use(
        &self,
        chain: &[CertificateDer<'_>],
        name: Option<&str>,
        now: SystemTime,
    ) -> Result<Validated, ChainError> {
        let certs = chain.iter().map(|der| Cert::parse(der)).collect::<Result<Vec<_>, _>>()?;
        let mut chain = chain.to_vec();
        lowest(&certs).first().inspect(|&&at| chain.swap(0, at));
        let (facts, _) = self.verify(&chain, None, now)?;
        match name {
            Some(name) if !Name::parse(name).is_ok_and(|name| name.is_among(&facts.names)) => {
                Err(ChainError::WrongName { expected: text::printable(name), names: facts.names })
            }
            _ => Ok(Validated {
                algorithm: facts.public_key.algorithm(),
                names: facts.names,
                quantum_safe: facts.quantum_safe,
                expires: facts.expires,
            }),
        }
    }

    fn verify_peer(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Purpose,
        now: SystemTime,
    ) -> Result<(PeerIdentity, Period), ChainError> {
        let (facts, period) = self.verify(chain, Some(purpose), now)?;
        Cert::parse(split_leaf(chain)?.0)?.check_authenticates(facts.public_key.algorithm())?;
        Ok((facts, period))
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trust")
            .field("roots", &self.roots.subjects.len())
            .field("crls", &self.crls)
            .field("allowed", &self.allowed)
            .finish_non_exhaustive()
    }
}
