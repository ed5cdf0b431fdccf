//! Finds the paths from a leaf to an anchor, by names and signatures alone.

use std::cell::RefCell;

use rustls_pki_types::CertificateDer;

use super::budget::Budget;
use super::roots::Roots;
use crate::x509::cert::Cert;
use crate::{ChainError, text};

/// How many certificates a peer may offer besides its leaf, and how many the trust file may add.
pub(crate) const MAX_CANDIDATES: usize = 16;
pub(crate) const MAX_INTERMEDIATES: usize = 6;
/// How many certificates a search within the trust file visits.
pub(crate) const MAX_VISITS: usize = 256;
/// Issuers that share a subject make the search branch at each of its six levels.
const MAX_SAME_SUBJECT: usize = 3;

/// The certificates that follow a leaf, without repeats, unless they would make the search costly.
pub(crate) fn candidates<'a>(sent: &'a [CertificateDer<'_>]) -> Result<Vec<CertificateDer<'a>>, ChainError> {
    let mut distinct = Vec::new();
    for der in sent.iter().map(|der| CertificateDer::from(&der[..])) {
        if !distinct.contains(&der) {
            distinct.push(der);
        }
        if distinct.len() > MAX_CANDIDATES {
            let reason = format!("it has more than {MAX_CANDIDATES} certificates besides the leaf");
            return Err(ChainError::invalid(reason));
        }
    }
    if distinct.len() > MAX_SAME_SUBJECT {
        let read: Vec<_> = distinct.iter().filter_map(|der| Cert::parse(der).ok()).collect();
        let namesakes =
            read.iter().map(|cert| read.iter().filter(|other| other.is_namesake_of(cert)).count());
        if distinct.len() - read.len() + namesakes.max().unwrap_or(0) > MAX_SAME_SUBJECT {
            let reason =
                format!("more than {MAX_SAME_SUBJECT} of its issuers share a subject or are malformed");
            return Err(ChainError::invalid(reason));
        }
    }
    Ok(distinct)
}

/// Judges a path, from the leaf to the anchor, whose signatures are right.
type Judge<'j, 'a, T> = &'j dyn Fn(&[&Cert<'a>]) -> Result<T, ChainError>;

/// How far a refused path got. The error of the one that got furthest is reported.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Depth,
    Signature,
    Judgement,
}

/// A certificate, a possible issuer, and whether the second signed the first.
type Link<'a> = (&'a [u8], &'a [u8], Result<(), ChainError>);

pub(super) struct Search<'a> {
    leaf: &'a Cert<'a>,
    pub intermediates: Vec<Cert<'a>>,
    /// Those that the leaf or an intermediate names.
    pub anchors: Vec<Cert<'a>>,
    pub budget: Budget,
    links: RefCell<Vec<Link<'a>>>,
    refusal: RefCell<Option<(Stage, ChainError)>>,
}

impl<'a> Search<'a> {
    /// A certificate that cannot be read is on no path, so it is passed over.
    pub fn new(leaf: &'a Cert<'a>, offered: &'a [CertificateDer<'_>], roots: &'a Roots) -> Self {
        let intermediates: Vec<_> = offered.iter().filter_map(|der| Cert::parse(der).ok()).collect();
        let mut anchors = Vec::<Cert<'_>>::new();
        for cert in [leaf].into_iter().chain(&intermediates) {
            if !anchors.iter().any(|anchor| cert.names_as_issuer(anchor)) {
                anchors.extend(roots.anchors_named(cert.canonical_issuer()));
            }
        }
        let (links, refusal) = Default::default();
        Self { leaf, intermediates, anchors, budget: Budget::new(), links, refusal }
    }

    /// Returns what `judge` says of the first path that it accepts, trying quantum-safe paths first if asked.
    pub fn run<T>(&self, prefer_quantum_safe: bool, judge: Judge<'_, 'a, T>) -> Result<T, ChainError> {
        for only_quantum_safe in prefer_quantum_safe.then_some(true).into_iter().chain([false]) {
            if let Some(found) = self.extend(&mut vec![self.leaf], only_quantum_safe, judge)? {
                return Ok(found);
            }
        }
        Err(self.refusal.take().map_or_else(|| self.unknown_issuer(), |(_, error)| error))
    }

    /// Fails only when the budget is spent.
    fn extend<'s, T>(
        &'s self,
        path: &mut Vec<&'s Cert<'a>>,
        only_quantum_safe: bool,
        judge: Judge<'_, 'a, T>,
    ) -> Result<Option<T>, ChainError> {
        let last = path[path.len() - 1];
        if only_quantum_safe && !last.has_quantum_safe_signature() {
            return Ok(None);
        }
        let anchors = self.anchors.iter().map(|cert| (cert, true));
        let mut issuers: Vec<_> = (anchors.chain(self.intermediates.iter().map(|cert| (cert, false))))
            .filter(|(issuer, _)| last.names_as_issuer(issuer))
            .filter(|(issuer, _)| {
                !path[1..].iter().any(|on| on.is_namesake_of(issuer) && on.spki == issuer.spki)
            })
            .collect();
        // Key identifiers are only hints, so the issuers that they speak against come last.
        issuers.sort_by_key(|(issuer, _)| last.names_key_of(issuer) == Some(false));
        for (issuer, is_anchor) in issuers {
            self.budget.step()?;
            path.push(issuer);
            let found = if is_anchor {
                self.finish(path, judge).map_err(|(stage, error)| self.refuse(stage, error)).ok()
            } else if path.len() - 1 > MAX_INTERMEDIATES {
                let reason = format!("it has more than {MAX_INTERMEDIATES} intermediates");
                self.refuse(Stage::Depth, ChainError::invalid(reason));
                None
            } else {
                self.extend(path, only_quantum_safe, judge)?
            };
            self.budget.check()?;
            if found.is_some() {
                return Ok(found);
            }
            path.pop();
        }
        Ok(None)
    }

    fn finish<T>(&self, path: &[&Cert<'a>], judge: Judge<'_, 'a, T>) -> Result<T, (Stage, ChainError)> {
        // From the anchor down, so that no key is used before it is vouched for.
        let signed = path.windows(2).rev().try_for_each(|pair| self.check_signature(pair[0], pair[1]));
        signed.map_err(|error| (Stage::Signature, error))?;
        self.budget.path().and_then(|()| judge(path)).map_err(|error| (Stage::Judgement, error))
    }

    fn refuse(&self, stage: Stage, error: ChainError) {
        let mut kept = self.refusal.borrow_mut();
        if kept.as_ref().is_none_or(|(furthest, _)| stage > *furthest) {
            *kept = Some((stage, error));
        }
    }

    /// Verifies each pair once, however many paths it is on.
    pub fn check_signature(&self, cert: &Cert<'a>, issuer: &Cert<'a>) -> Result<(), ChainError> {
        let mut links = self.links.borrow_mut();
        let is_it = |link: &&Link<'_>| std::ptr::eq(link.0, cert.der) && std::ptr::eq(link.1, issuer.der);
        if let Some((.., outcome)) = links.iter().find(is_it) {
            return outcome.clone();
        }
        self.budget.signature()?;
        let outcome = cert.check_signed_by(issuer).map_err(|error| match cert.has_known_signature() {
            true => issuer.public_key().err().unwrap_or(ChainError::BadSignature),
            false => error,
        });
        links.push((cert.der, issuer.der, outcome.clone()));
        outcome
    }

    /// Follows issuer names from the leaf as far as the chain goes.
    pub fn unknown_issuer(&self) -> ChainError {
        let mut last = self.leaf;
        for _ in &self.intermediates {
            last = self.intermediates.iter().find(|issuer| last.names_as_issuer(issuer)).unwrap_or(last);
        }
        ChainError::UnknownIssuer { issuer: text::distinguished_name(last.issuer) }
    }
}
