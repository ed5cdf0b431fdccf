//! Trust anchors, and the validation of chains against them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use kemward_crypto::{Hash, KeyAlgorithm, certificate_verifiers};
use rustls_pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, KeyUsage, VerifiedPath};

use crate::cert::{Cert, is_quantum_safe_signature};
use crate::names::Name;
use crate::verified::{Facts, Validated, split_leaf};
use crate::{ChainError, Crl, Error, VerifiedChain, constraints, crl, files, search, text};

type Verifier = &'static dyn SignatureVerificationAlgorithm;

static QUANTUM_SAFE_VERIFIERS: LazyLock<Vec<Verifier>> = LazyLock::new(|| {
    let all = certificate_verifiers().iter().copied();
    all.filter(|verifier| is_quantum_safe_signature(&verifier.signature_alg_id())).collect()
});

/// An extended key usage.
#[derive(Debug)]
pub(crate) struct Purpose {
    name: &'static str,
    pub oid: &'static [u8],
}

pub(crate) const SERVER: Purpose = Purpose { name: "serverAuth", oid: &[0x2b, 6, 1, 5, 5, 7, 3, 1] };
pub(crate) const CLIENT: Purpose = Purpose { name: "clientAuth", oid: &[0x2b, 6, 1, 5, 5, 7, 3, 2] };

/// `None` accepts any extended key usage.
struct Wanted<'a>(Option<&'a Purpose>);

impl ExtendedKeyUsageValidator for Wanted<'_> {
    fn validate(&self, listed: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        self.0.map_or(Ok(()), |purpose| KeyUsage::required_if_present(purpose.oid).validate(listed))
    }
}

/// The roots that a peer's chain must lead to, and the rules for the way there. Cloning is cheap.
#[derive(Clone)]
pub struct Trust {
    roots: Arc<Roots>,
    crls: Arc<[Crl]>,
    allowed: Option<Arc<[KeyAlgorithm]>>,
    fingerprint: [u8; 32],
}

#[derive(Default)]
struct Roots {
    anchors: Vec<TrustAnchor<'static>>,
    /// The certificate of each of `anchors`, in the same order, for what webpki drops from them.
    issuers: Vec<CertificateDer<'static>>,
    /// Each of these may be presented as a leaf, whether or not it is also an anchor.
    self_signed: Vec<CertificateDer<'static>>,
    subjects: Vec<Vec<u8>>,
    algorithms: Vec<KeyAlgorithm>,
}

impl Roots {
    fn add(&mut self, der: &CertificateDer<'_>) -> Result<(), String> {
        let cert = Cert::parse(der).map_err(|error| error.to_string())?;
        let algorithm = cert.public_key().map_err(|error| error.to_string())?.algorithm();
        // Trusting a server's own certificate must not let its key certify other names.
        let issues = match cert.is_ca() {
            true => cert.check_signs_certificates().map_err(|error| error.to_string()),
            false => Err(format!("\"{}\" is neither a CA nor self-signed", cert.describe())),
        };
        match issues {
            Ok(()) => {
                let anchor = webpki::anchor_from_trusted_cert(der)
                    .map_err(|error| ChainError::explain(error, &[], "").to_string())?;
                self.anchors.push(anchor.to_owned());
                self.issuers.push(der.clone().into_owned());
            }
            Err(_) if cert.is_self_issued() => {}
            Err(reason) => return Err(reason),
        }
        if cert.is_self_issued() {
            self.self_signed.push(der.clone().into_owned());
        }
        if !self.subjects.iter().any(|subject| subject == cert.subject) {
            self.subjects.push(cert.subject.to_vec());
        }
        if !self.algorithms.contains(&algorithm) {
            self.algorithms.push(algorithm);
        }
        Ok(())
    }

    fn issuers(&self) -> impl Iterator<Item = Cert<'_>> {
        self.issuers.iter().filter_map(|der| Cert::parse(der).ok())
    }
}

/// Hashes a set after `prefix`. The order of the members and their repeats do not count.
fn hash_set<'a>(prefix: &[u8], members: impl Iterator<Item = &'a [u8]>) -> [u8; 32] {
    let digests: BTreeSet<_> = members.map(|member| Hash::Sha256.digest(member).to_vec()).collect();
    let mut hash = [0; 32];
    hash.copy_from_slice(&Hash::Sha256.digest(&[prefix, &Vec::from_iter(digests).concat()].concat()));
    hash
}

impl Trust {
    /// Trusts the certificates in a PEM or DER file, as [`Trust::new`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::collect(&files::read_certificates(path)?, &text::path(path), Vec::new())
    }

    /// Trusts the operating system's roots, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub fn system() -> Result<Self, Error> {
        let found = rustls_native_certs::load_native_certs();
        let skipped = found.errors.iter().map(|error| text::printable(&error.to_string())).collect();
        Self::collect(&found.certs, "the system's trust store", skipped)
    }

    /// Trusts each CA certificate as an issuer, and each self-signed certificate as itself.
    ///
    /// Others are skipped. If none is left, the error says why each was.
    pub fn new(roots: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        Self::collect(&roots, "the list given", Vec::new())
    }

    /// Trusts nothing, for a caller that validates every chain itself.
    pub fn nothing() -> Self {
        Self {
            roots: Arc::default(),
            crls: Arc::new([]),
            allowed: None,
            fingerprint: hash_set(&[], [].into_iter()),
        }
    }

    fn collect(certs: &[CertificateDer<'_>], origin: &str, mut skipped: Vec<String>) -> Result<Self, Error> {
        let mut roots = Roots::default();
        for (number, der) in (1..).zip(certs) {
            if let Err(reason) = roots.add(der) {
                skipped.push(format!("certificate {number}: {reason}"));
            }
        }
        if roots.subjects.is_empty() {
            let reason = match skipped.is_empty() {
                true => "it is empty".into(),
                false => format!("skipped {}", text::list(skipped, "; ")),
            };
            return Err(Error::NoRoots { origin: origin.into(), reason });
        }
        let fingerprint = hash_set(&[], certs.iter().map(|der| &der[..]));
        Ok(Self { roots: Arc::new(roots), crls: Arc::new([]), allowed: None, fingerprint })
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
            let named = self.roots.issuers().filter(|root| list.names(root));
            let outcome = named.map(|root| list.check_signed_by(&root)).reduce(Result::or);
            outcome.unwrap_or(Ok(())).map_err(|reason| list.blame(reason))?;
        }
        let fingerprint = hash_set(&[b"crls", &self.fingerprint[..]].concat(), added.iter().map(Crl::digest));
        Ok(Self { crls: self.crls.iter().cloned().chain(added).collect(), fingerprint, ..self.clone() })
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
        Self { allowed: Some(allowed), fingerprint, ..self.clone() }
    }

    /// The distinct algorithms of the roots' keys, whether or not [`Trust::only`] allows them.
    pub fn algorithms(&self) -> &[KeyAlgorithm] {
        &self.roots.algorithms
    }

    /// A hash that changes whenever what this accepts may have. The order of roots or CRLs does not count.
    pub fn fingerprint(&self) -> &[u8; 32] {
        &self.fingerprint
    }

    /// The distinct DER names of the roots, as TLS's `certificate_authorities` carries them.
    pub fn subjects(&self) -> &[Vec<u8>] {
        &self.roots.subjects
    }

    /// Validates a server's chain, leaf first, for `name` at the time `now`.
    pub fn verify_server(
        &self,
        chain: Vec<CertificateDer<'static>>,
        name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        let facts = self.verify_peer(&chain, &SERVER, now)?;
        let leaf = EndEntityCert::try_from(split_leaf(&chain)?.0);
        if leaf.and_then(|leaf| leaf.verify_is_valid_for_subject_name(name)).is_err() {
            return Err(ChainError::WrongName { expected: name.to_str().into(), names: facts.names });
        }
        Ok(facts.prove(chain))
    }

    /// Validates a client's chain, leaf first, at the time `now`.
    pub fn verify_client(
        &self,
        chain: Vec<CertificateDer<'static>>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        Ok(self.verify_peer(&chain, &CLIENT, now)?.prove(chain))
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
        let mut facts = Facts::of_leaf(&leaf)?;
        leaf.check_authenticates(facts.public_key.algorithm())?;
        facts.quantum_safe =
            facts.quantum_safe && self.verify(&chain, None, now).is_ok_and(|path| path.quantum_safe);
        let issuers = chain.iter().filter_map(|der| Cert::parse(der).ok());
        facts.expires = issuers.fold(facts.expires, |earliest, cert| earliest.min(cert.validity.not_after));
        Ok(facts.prove(chain))
    }

    /// Validates the lowest certificate of `chain`, in any order, for no purpose in particular.
    ///
    /// It may also be a self-signed certificate that is trusted itself, or a CA's that a root signed.
    /// `name` is a DNS name, an IP address or a URI. The result is no [`VerifiedChain`], since
    /// nothing here says that the key may authenticate a peer.
    pub fn verify_any_use(
        &self,
        chain: &[CertificateDer<'_>],
        name: Option<&str>,
        now: SystemTime,
    ) -> Result<Validated, ChainError> {
        let certs = chain.iter().map(|der| Cert::parse(der)).collect::<Result<Vec<_>, _>>()?;
        let issuers: BTreeSet<_> =
            certs.iter().filter(|cert| !cert.is_self_issued()).map(|cert| cert.issuer).collect();
        let lowest =
            (0..certs.len()).min_by_key(|&at| (certs[at].is_ca(), issuers.contains(certs[at].subject)));
        let mut chain = chain.to_vec();
        lowest.inspect(|&at| chain.swap(0, at));
        let facts = self.verify(&chain, None, now)?;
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
        purpose: &Purpose,
        now: SystemTime,
    ) -> Result<Facts, ChainError> {
        let facts = self.verify(chain, Some(purpose), now)?;
        Cert::parse(split_leaf(chain)?.0)?.check_authenticates(facts.public_key.algorithm())?;
        Ok(facts)
    }

    fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Option<&Purpose>,
        now: SystemTime,
    ) -> Result<Facts, ChainError> {
        let (leaf_der, intermediates) = split_leaf(chain)?;
        let explain = |error| ChainError::explain(error, chain, purpose.map_or("a purpose", |it| it.name));
        let end_entity = EndEntityCert::try_from(leaf_der).map_err(explain);
        if let (Err(error), Some(_)) = (&end_entity, purpose) {
            return Err(error.clone());
        }
        let leaf = Cert::parse(leaf_der)?;
        let mut facts = Facts::of_leaf(&leaf)?;

        if leaf.is_self_issued() && self.roots.self_signed.iter().any(|trusted| trusted == leaf_der) {
            leaf.check_dates(now)?;
            leaf.check_signed_by(&leaf)?;
            self.check_algorithms(&leaf)?;
            return match purpose {
                Some(purpose) if !leaf.extensions.allows_purpose(purpose.oid) => {
                    Err(ChainError::missing_purpose(purpose.name))
                }
                _ => Ok(facts),
            };
        }
        let end_entity = end_entity?;
        let expires = if purpose.is_none() && leaf.is_ca() {
            self.check_authority(leaf, now)?
        } else {
            let intermediates = search::candidates(intermediates)?;
            let find = |verifiers| self.find_path(&end_entity, &intermediates, verifiers, purpose, now);
            // A path found with post-quantum verifiers alone is quantum-safe, and none is missed.
            // webpki checks from the root down, so under a classical root this costs no signature.
            let quantum_safe = match facts.quantum_safe.then(|| find(&QUANTUM_SAFE_VERIFIERS)) {
                Some(Err(NoPath::Webpki(error))) if search::is_exhausted(&error) => {
                    return Err(explain(error));
                }
                outcome => outcome.and_then(Result::ok),
            };
            facts.quantum_safe = quantum_safe.is_some();
            match quantum_safe {
                Some(expires) => expires,
                None => find(certificate_verifiers()).map_err(|failure| match failure {
                    NoPath::Webpki(error) => explain(error),
                    NoPath::Refused(error) => error,
                })?,
            }
        };
        facts.expires = facts.expires.min(expires);
        Ok(facts)
    }

    /// webpki builds no path from a CA's certificate, so this takes the one step to a root.
    fn check_authority(&self, authority: Cert<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        authority.check_dates(now)?;
        let check = |root: Cert<'_>| {
            authority.check_signed_by(&root)?;
            self.check_path(&[Cert::parse(authority.der)?, root], now)
        };
        let named = self.roots.issuers().filter(|root| root.subject == authority.issuer);
        named.map(check).reduce(Result::or).unwrap_or_else(|| {
            Err(ChainError::UnknownIssuer { issuer: text::distinguished_name(authority.issuer) })
        })
    }

    fn check_algorithms(&self, cert: &Cert<'_>) -> Result<(), ChainError> {
        self.allowed.as_ref().map_or(Ok(()), |allowed| cert.check_uses_only(allowed))
    }

    fn check_candidate(&self, path: &VerifiedPath<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        let (_, anchor) = (self.roots.anchors.iter().zip(&self.roots.issuers))
            .find(|(anchor, _)| std::ptr::eq(*anchor, path.anchor()))
            .ok_or_else(|| ChainError::invalid("its root is not among the trust anchors"))?;
        let mut ders = vec![path.end_entity().der()];
        ders.extend(path.intermediate_certificates().map(|intermediate| intermediate.der()));
        ders.push(CertificateDer::from(&anchor[..]));
        self.check_path(&ders.iter().map(|der| Cert::parse(der)).collect::<Result<Vec<_>, _>>()?, now)
    }

    /// The checks that webpki leaves out, on a path from the leaf to the anchor. Returns the earliest
    /// expiry among its certificates and their CRLs.
    fn check_path(&self, path: &[Cert<'_>], now: SystemTime) -> Result<SystemTime, ChainError> {
        let [leaf, intermediates @ .., anchor] = path else {
            return Err(ChainError::invalid("it has no issuer"));
        };
        anchor.check_dates(now)?;
        intermediates.iter().try_for_each(Cert::check_signs_certificates)?;
        // A CA's own certificate counts as a step, or it would pass where nothing that it signs can.
        let authorities = intermediates.iter().chain(Some(leaf).filter(|leaf| leaf.is_ca()));
        let depth = authorities.filter(|issuer| !issuer.is_self_issued()).count();
        if anchor.extensions.path_length().is_some_and(|allowed| depth > allowed as usize) {
            return Err(ChainError::invalid(format!("it is longer than \"{}\" allows", anchor.describe())));
        }
        path.iter().try_for_each(|cert| self.check_algorithms(cert))?;
        if path[1..].iter().any(|issuer| issuer.extensions.name_constraints.is_some()) {
            // webpki has judged the hosts of a leaf, and never sees a CA's own certificate.
            let is_unjudged = |name: &Name| leaf.is_ca() || matches!(name, Name::Uri(_));
            let names: Vec<_> =
                leaf.names().into_iter().map(Name::from_presented).filter(is_unjudged).collect();
            path[1..]
                .iter()
                .try_for_each(|issuer| constraints::check(issuer, &names))
                .map_err(ChainError::invalid)?;
        }

        let mut expires = self.check_anchor_unrevoked(anchor, now)?;
        // From the root down, so that a revoked intermediate is named before its missing CRL.
        for (cert, issuer) in path.iter().zip(&path[1..]).rev() {
            expires = expires.min(cert.validity.not_after);
            match crl::check(&self.crls, cert, issuer, now)? {
                Some(next_update) => expires = expires.min(next_update),
                None if self.crls.is_empty() || cert.der != leaf.der => {}
                None => {
                    let (leaf, issuer) = (leaf.describe(), issuer.describe());
                    let reason = format!("no CRL from \"{issuer}\" covers \"{leaf}\"");
                    return Err(ChainError::RevocationUnknown { reason });
                }
            }
        }
        Ok(expires)
    }

    /// A trust file often holds intermediates beside their root, which may then revoke them.
    fn check_anchor_unrevoked(&self, anchor: &Cert<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        let mut expires = anchor.validity.not_after;
        if self.crls.is_empty() {
            return Ok(expires);
        }
        let (mut above, mut step) = (Vec::<Cert<'_>>::new(), Cert::parse(anchor.der)?);
        while !step.is_self_issued() {
            let signs_it = |issuer: &Cert<'_>| {
                issuer.subject == step.issuer
                    && above.iter().all(|seen| seen.der != issuer.der)
                    && step.check_signed_by(issuer).is_ok()
            };
            let Some(issuer) = self.roots.issuers().find(signs_it) else { break };
            expires = crl::check(&self.crls, &step, &issuer, now)?.map_or(expires, |end| end.min(expires));
            above.push(std::mem::replace(&mut step, issuer));
        }
        Ok(expires)
    }

    /// Returns the earliest expiry on the first valid path.
    fn find_path(
        &self,
        leaf: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        verifiers: &[Verifier],
        purpose: Option<&Purpose>,
        now: SystemTime,
    ) -> Result<SystemTime, NoPath> {
        // Refusing a path from inside the search lets webpki go on to the next one.
        let last_checked = Cell::new(None);
        let check = |path: &VerifiedPath<'_>| {
            let outcome = self.check_candidate(path, now);
            let answer = if outcome.is_ok() { Ok(()) } else { Err(webpki::Error::UnknownIssuer) };
            last_checked.set(Some(outcome));
            answer
        };
        let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let (anchors, usage) = (&self.roots.anchors, Wanted(purpose));
        let found = leaf.verify_for_usage(verifiers, anchors, intermediates, time, usage, None, Some(&check));
        match (found, last_checked.take()) {
            (Ok(_), Some(Ok(expires))) => Ok(expires),
            (Err(error), _) if search::is_exhausted(&error) => Err(NoPath::Webpki(error)),
            (_, Some(Err(refusal))) => Err(NoPath::Refused(refusal)),
            (found, _) => Err(NoPath::Webpki(found.err().unwrap_or(webpki::Error::UnknownIssuer))),
        }
    }
}

enum NoPath {
    Webpki(webpki::Error),
    Refused(ChainError),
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
