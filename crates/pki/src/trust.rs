//! Trust anchors, and the validation of chains against them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use kemward_crypto::{Hash, certificate_verifiers};
use rustls_pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};

use crate::cert::{Cert, Validity, is_quantum_safe_signature};
use crate::verified::{Facts, split_leaf};
use crate::{ChainError, Error, VerifiedChain, files, text};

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

/// The roots that a peer's chain must lead to. Cloning is cheap.
#[derive(Clone)]
pub struct Trust(Arc<Roots>);

#[derive(Default)]
struct Roots {
    anchors: Vec<TrustAnchor<'static>>,
    /// What webpki drops from each of `anchors`, in the same order.
    limits: Vec<AnchorLimits>,
    /// Each of these may be presented as a leaf, whether or not it is also an anchor.
    self_signed: Vec<CertificateDer<'static>>,
    subjects: Vec<Vec<u8>>,
    fingerprint: [u8; 32],
}

struct AnchorLimits {
    subject: String,
    validity: Validity,
    path_length: Option<u32>,
}

impl Roots {
    fn add(&mut self, der: &CertificateDer<'_>) -> Result<(), String> {
        let cert = Cert::parse(der).map_err(|error| error.to_string())?;
        cert.public_key().map_err(|error| error.to_string())?;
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
                self.limits.push(AnchorLimits {
                    subject: cert.describe(),
                    validity: cert.validity,
                    path_length: cert.extensions.path_length(),
                });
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
        Ok(())
    }

    /// The checks that webpki leaves out. Returns the earliest expiry among the path's issuers.
    fn check_issuers(&self, path: &VerifiedPath<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        let (_, anchor) = (self.anchors.iter().zip(&self.limits))
            .find(|(anchor, _)| std::ptr::eq(*anchor, path.anchor()))
            .ok_or_else(|| ChainError::invalid("its root is not among the trust anchors"))?;
        anchor.validity.check(now, || anchor.subject.clone())?;
        let mut expires = anchor.validity.not_after;
        let mut depth = 0;
        for intermediate in path.intermediate_certificates() {
            let der = intermediate.der();
            let issuer = Cert::parse(&der)?;
            issuer.check_signs_certificates()?;
            expires = expires.min(issuer.validity.not_after);
            depth += u32::from(!issuer.is_self_issued());
        }
        if anchor.path_length.is_some_and(|allowed| depth > allowed) {
            return Err(ChainError::invalid(format!("it is longer than \"{}\" allows", anchor.subject)));
        }
        Ok(expires)
    }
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
        let digests: BTreeSet<_> = certs.iter().map(|der| Hash::Sha256.digest(der).to_vec()).collect();
        roots.fingerprint.copy_from_slice(&Hash::Sha256.digest(&Vec::from_iter(digests).concat()));
        Ok(Self(Arc::new(roots)))
    }

    /// A hash that changes whenever what this accepts may have. The order of the roots does not count.
    pub fn fingerprint(&self) -> &[u8; 32] {
        &self.0.fingerprint
    }

    /// The distinct DER names of the roots, as TLS's `certificate_authorities` carries them.
    pub fn subjects(&self) -> &[Vec<u8>] {
        &self.0.subjects
    }

    /// Validates a server's chain, leaf first, for `name` at the time `now`.
    pub fn verify_server(
        &self,
        chain: Vec<CertificateDer<'static>>,
        name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        Ok(self.verify(&chain, &SERVER, Some(name), now)?.prove(chain))
    }

    /// Validates a client's chain, leaf first, at the time `now`.
    pub fn verify_client(
        &self,
        chain: Vec<CertificateDer<'static>>,
        now: SystemTime,
    ) -> Result<VerifiedChain, ChainError> {
        Ok(self.verify(&chain, &CLIENT, None, now)?.prove(chain))
    }

    fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: &Purpose,
        name: Option<&ServerName<'_>>,
        now: SystemTime,
    ) -> Result<Facts, ChainError> {
        let (leaf_der, intermediates) = split_leaf(chain)?;
        let explain = |error| ChainError::explain(error, chain, purpose.name);
        let end_entity = EndEntityCert::try_from(leaf_der).map_err(explain)?;
        let leaf = Cert::parse(leaf_der)?;
        let mut facts = Facts::of_leaf(&leaf)?;

        if leaf.is_self_issued() && self.0.self_signed.iter().any(|trusted| trusted == leaf_der) {
            leaf.check_dates(now)?;
            leaf.check_signed_by(&leaf)?;
            if !leaf.extensions.allows_purpose(purpose.oid) {
                return Err(ChainError::missing_purpose(purpose.name));
            }
        } else {
            let search = |verifiers| self.find_path(&end_entity, intermediates, verifiers, purpose, now);
            // A path found with post-quantum verifiers alone is quantum-safe, and none is missed.
            // webpki checks from the root down, so under a classical root this costs no signature.
            let quantum_safe = facts.quantum_safe.then(|| search(&QUANTUM_SAFE_VERIFIERS).ok()).flatten();
            facts.quantum_safe = quantum_safe.is_some();
            let expires = match quantum_safe {
                Some(expires) => expires,
                None => search(certificate_verifiers()).map_err(|failure| match failure {
                    NoPath::Webpki(error) => explain(error),
                    NoPath::Refused(error) => error,
                })?,
            };
            facts.expires = facts.expires.min(expires);
        }

        leaf.check_signs_handshakes()?;
        match name {
            Some(name) if end_entity.verify_is_valid_for_subject_name(name).is_err() => {
                Err(ChainError::WrongName { expected: name.to_str().into(), names: facts.names })
            }
            _ => Ok(facts),
        }
    }

    /// Returns the earliest expiry among the issuers on the first valid path.
    fn find_path(
        &self,
        leaf: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        verifiers: &[Verifier],
        purpose: &Purpose,
        now: SystemTime,
    ) -> Result<SystemTime, NoPath> {
        // Refusing a path from inside the search lets webpki go on to the next one.
        let last_checked = Cell::new(None);
        let check = |path: &VerifiedPath<'_>| {
            let outcome = self.0.check_issuers(path, now);
            let answer = if outcome.is_ok() { Ok(()) } else { Err(webpki::Error::UnknownIssuer) };
            last_checked.set(Some(outcome));
            answer
        };
        let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let usage = KeyUsage::required_if_present(purpose.oid);
        let found =
            leaf.verify_for_usage(verifiers, &self.0.anchors, intermediates, time, usage, None, Some(&check));
        match (found, last_checked.take()) {
            (Ok(_), Some(Ok(expires))) => Ok(expires),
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
        f.debug_struct("Trust").field("roots", &self.0.subjects.len()).finish_non_exhaustive()
    }
}
