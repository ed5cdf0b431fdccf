//! The certificates of a trust file, sorted by what each may do.

use std::collections::{HashMap, HashSet};

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::CertificateDer;

use super::issuance::{Origin, origins};
use super::summary::{Identity, identity};
use super::{Purpose, TrustSettings, search};
use crate::ChainError;
use crate::x509::cert::Cert;

/// A CA's certificate from the file.
pub(super) struct Authority {
    pub der: CertificateDer<'static>,
    /// `None` for an anchor. For a step on the way to one, the authorities that signed it.
    pub signers: Option<Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Roots {
    pub authorities: Vec<Authority>,
    by_subject: HashMap<Vec<u8>, Vec<usize>>,
    by_identity: HashMap<Identity, Vec<usize>>,
    /// The places of the anchors among `authorities`.
    pub anchored: Vec<usize>,
    /// Each of these self-signed certificates may be presented as a leaf, whether or not it is an anchor.
    pub pins: HashMap<Identity, Vec<CertificateDer<'static>>>,
    /// Trust settings bind a subject and its key, so that another copy of the certificate does not escape them.
    settings: HashMap<Identity, TrustSettings>,
    pub subjects: Vec<Vec<u8>>,
    pub algorithms: Vec<KeyAlgorithm>,
}

/// What could not be used. The numbers count from 1.
#[derive(Default)]
pub(super) struct LeftOut {
    pub reasons: Vec<(usize, String)>,
    /// The subject of the first certificate that a CA issued to a server or a client.
    pub end_entity: Option<String>,
}

impl Roots {
    pub fn new(file: &[(CertificateDer<'_>, TrustSettings)]) -> (Self, LeftOut) {
        let (mut roots, mut left_out) = (Self::default(), LeftOut::default());
        let (mut certs, mut numbers, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (number, (der, settings)) in (1..).zip(file) {
            match Cert::parse(der) {
                Ok(cert) => {
                    if *settings != TrustSettings::default() {
                        let merged = roots.settings.entry(identity(&cert)).or_default();
                        *merged = merged.merge(*settings);
                    }
                    if seen.insert(cert.der) {
                        certs.push(cert);
                        numbers.push(number);
                    }
                }
                Err(error) => left_out.reasons.push((number, error.to_string())),
            }
        }

        let (mut added, mut places) = (Vec::new(), Vec::new());
        for (cert, origin) in certs.iter().zip(origins(&certs)) {
            let is_end_entity = !cert.is_ca() && !matches!(origin, Origin::SelfSigned);
            // A certificate that is listed only to be rejected admits no peer.
            if is_end_entity && roots.check_settings(cert, None).is_ok() {
                left_out.end_entity.get_or_insert_with(|| cert.describe());
            }
            let next = roots.authorities.len();
            added.push(roots.add(cert, origin));
            places.push((roots.authorities.len() > next).then_some(next));
        }
        for signers in roots.authorities.iter_mut().filter_map(|authority| authority.signers.as_mut()) {
            *signers = signers.iter().filter_map(|&at| places[at]).collect();
        }

        let (anchored, mut named) = (roots.reach_an_anchor(), HashSet::new());
        for (at, (cert, added)) in certs.iter().zip(added).enumerate() {
            let usable = added.and_then(|algorithm| {
                roots.check_settings(cert, None).map_err(|error| error.to_string())?;
                match places[at].is_none_or(|place| anchored[place]) {
                    true => Ok(algorithm),
                    false => {
                        Err(format!("the issuer of \"{}\" is here, but leads to no root", cert.describe()))
                    }
                }
            });
            match usable {
                Ok(algorithm) => {
                    roots.subjects.extend(named.insert(cert.subject).then(|| cert.subject.to_vec()));
                    if !roots.algorithms.contains(&algorithm) {
                        roots.algorithms.push(algorithm);
                    }
                }
                Err(reason) => left_out.reasons.push((numbers[at], reason)),
            }
        }
        (roots, left_out)
    }

    fn add(&mut self, cert: &Cert<'_>, origin: Origin) -> Result<KeyAlgorithm, String> {
        let algorithm = cert.public_key().map_err(|error| error.to_string())?.algorithm();
        cert.check_critical_extensions().map_err(|error| error.to_string())?;
        let der = CertificateDer::from(cert.der.to_vec());
        let is_pin = matches!(origin, Origin::SelfSigned);
        // Trusting a server's own certificate must not let its key certify other names.
        let issues = match cert.is_ca() {
            true => cert.check_signs_certificates().map_err(|error| error.to_string()),
            false => Err(format!("\"{}\" is neither a CA nor self-signed", cert.describe())),
        };
        match issues {
            Ok(()) => self.add_authority(cert, der.clone(), origin),
            Err(_) if is_pin => {}
            Err(reason) => return Err(reason),
        }
        if is_pin {
            self.pins.entry(identity(cert)).or_default().push(der);
        }
        Ok(algorithm)
    }

    fn add_authority(&mut self, cert: &Cert<'_>, der: CertificateDer<'static>, origin: Origin) {
        let place = self.authorities.len();
        let signers = if let Origin::Inside(signers) = origin { Some(signers) } else { None };
        if signers.is_none() {
            self.anchored.push(place);
        }
        self.authorities.push(Authority { der, signers });
        self.by_subject.entry(cert.canonical_subject().to_vec()).or_default().push(place);
        self.by_identity.entry(identity(cert)).or_default().push(place);
    }

    /// For each authority, whether signatures lead from it to an anchor, with nothing rejected on the way.
    fn reach_an_anchor(&self) -> Vec<bool> {
        let mut signed = vec![Vec::new(); self.authorities.len()];
        for (place, authority) in self.authorities.iter().enumerate() {
            authority.signers.iter().flatten().for_each(|&signer| signed[signer].push(place));
        }
        let (mut reached, mut next) = (vec![false; signed.len()], self.anchored.clone());
        while let Some(place) = next.pop() {
            if !reached[place] && self.cert(place).and_then(|cert| self.check_settings(&cert, None)).is_ok() {
                reached[place] = true;
                next.append(&mut signed[place]);
            }
        }
        reached
    }

    pub fn certificates(&self) -> HashSet<&[u8]> {
        self.authorities
            .iter()
            .map(|authority| &authority.der)
            .chain(self.pins.values().flatten())
            .map(AsRef::as_ref)
            .collect()
    }

    /// The certificates that are trusted for their own sake.
    fn ends(&self) -> HashSet<&[u8]> {
        let anchors = self.anchored.iter().map(|&place| &self.authorities[place].der);
        anchors.chain(self.pins.values().flatten()).map(AsRef::as_ref).collect()
    }

    pub fn is_within(&self, other: &Self) -> bool {
        let own = self.ends();
        // Settings on a root that is not here at all restrict nothing that these trust.
        let is_dropped = |identity: &Identity| {
            let is_an_end = |roots: &Self| {
                roots.pins.contains_key(identity)
                    || roots.holding(identity).iter().any(|at| roots.anchored.contains(at))
            };
            is_an_end(other) && !is_an_end(self)
        };
        let keeps =
            |(identity, settings)| self.settings.get(identity) == Some(settings) || is_dropped(identity);
        own.is_subset(&other.ends()) && other.settings.iter().all(keeps)
    }

    pub fn cert(&self, place: usize) -> Result<Cert<'_>, ChainError> {
        Cert::parse(&self.authorities[place].der)
    }

    /// The authorities that have this canonical subject, each with its place.
    pub fn named(&self, subject: &[u8]) -> impl Iterator<Item = (usize, Cert<'_>)> {
        let places = self.by_subject.get(subject).into_iter().flatten();
        places.filter_map(|&place| Some((place, self.cert(place).ok()?)))
    }

    pub fn anchors_named(&self, subject: &[u8]) -> impl Iterator<Item = Cert<'_>> {
        let places = self.by_subject.get(subject).into_iter().flatten();
        places.filter(|&&at| self.authorities[at].signers.is_none()).filter_map(|&at| self.cert(at).ok())
    }

    /// The places of the authorities that have this subject and key.
    pub fn holding(&self, identity: &Identity) -> &[usize] {
        self.by_identity.get(identity).map_or(&[], Vec::as_slice)
    }

    pub fn is_pin(&self, cert: &Cert<'_>) -> bool {
        cert.is_self_issued()
            && self.pins.get(&identity(cert)).is_some_and(|pins| pins.iter().any(|pin| **pin == *cert.der))
    }

    pub fn allows(&self, identity: &Identity, purpose: Option<Purpose>) -> bool {
        self.settings.get(identity).is_none_or(|settings| settings.allows(purpose))
    }

    pub fn check_settings(&self, cert: &Cert<'_>, purpose: Option<Purpose>) -> Result<(), ChainError> {
        match self.settings.is_empty() || self.allows(&identity(cert), purpose) {
            true => Ok(()),
            false => Err(ChainError::distrusted(&cert.describe(), purpose)),
        }
    }

    /// Adds to a peer's `intermediates` those of the file that could be on a path from `leaf`.
    pub fn add_intermediates<'a>(
        &'a self,
        leaf: &Cert<'_>,
        intermediates: &mut Vec<CertificateDer<'a>>,
    ) -> Result<(), ChainError> {
        if self.anchored.len() == self.authorities.len() {
            return Ok(());
        }
        let limit = intermediates.len() + search::MAX_CANDIDATES;
        let (mut issuers, mut next) = (self.intermediates_above(leaf), 0);
        loop {
            for der in issuers {
                if !intermediates.contains(der) {
                    intermediates.push(CertificateDer::from(&der[..]));
                }
                if intermediates.len() > limit {
                    let most = search::MAX_CANDIDATES;
                    let reason =
                        format!("more than {most} intermediates of the trust file could be on its path");
                    return Err(ChainError::invalid(reason));
                }
            }
            let Some(der) = intermediates.get(next) else { return Ok(()) };
            issuers = Cert::parse(der).map(|cert| self.intermediates_above(&cert)).unwrap_or_default();
            next += 1;
        }
    }

    /// The steps that `cert` names as its issuer. A key identifier picks among many of one name.
    fn intermediates_above(&self, cert: &Cert<'_>) -> Vec<&CertificateDer<'static>> {
        let named: Vec<_> = self.named(cert.canonical_issuer()).collect();
        let hinted = named.iter().find(|(_, issuer)| cert.names_key_of(issuer) == Some(true));
        (named.iter().filter(|(_, issuer)| hinted.is_none_or(|(_, hinted)| hinted.spki == issuer.spki)))
            .map(|(place, _)| &self.authorities[*place])
            .filter_map(|authority| authority.signers.is_some().then_some(&authority.der))
            .collect()
    }

    /// Tries each way from one of the authorities at `starts` up to an anchor, until `check` accepts one.
    /// Returns the first refusal otherwise, or `None` if there is no way.
    pub fn build_path<T>(
        &self,
        starts: &[usize],
        check: impl Fn(Vec<Cert<'_>>) -> Result<T, ChainError>,
    ) -> Option<Result<T, ChainError>> {
        let mut ways: Vec<_> = starts.iter().rev().map(|&start| vec![start]).collect();
        let mut refusal = None;
        for _ in 0..search::MAX_VISITS {
            let Some(way) = ways.pop() else { break };
            match &self.authorities[*way.last()?].signers {
                None => {
                    match way.iter().map(|&at| self.cert(at)).collect::<Result<_, _>>().and_then(&check) {
                        Ok(found) => return Some(Ok(found)),
                        Err(error) => refusal = refusal.or(Some(error)),
                    }
                }
                Some(signers) if way.len() <= search::MAX_INTERMEDIATES => {
                    let fresh = signers.iter().filter(|signer| !way.contains(signer));
                    ways.extend(fresh.map(|&next| [&way[..], &[next]].concat()));
                }
                Some(_) => {}
            }
        }
        refusal.map(Err)
    }
}
