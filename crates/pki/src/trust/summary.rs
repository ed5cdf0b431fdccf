//! A small record of a validated path, which outlives the certificates on it.

use kemward_crypto::Hash;

use crate::x509::cert::Cert;
use crate::x509::purpose::Purpose;

/// The start of the SHA-256 hash of `parts`. Names and keys show where they end, so they need no separator.
pub(crate) fn tag<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut hasher = Hash::Sha256.start();
    parts.iter().for_each(|part| hasher.update(part));
    let digest = hasher.finish();
    std::array::from_fn(|at| digest[at])
}

/// Stands for a subject together with its key, which a renewed or cross-signed certificate keeps.
pub(crate) type Identity = [u8; 16];

pub(crate) fn identity(cert: &Cert<'_>) -> Identity {
    tag(&[cert.canonical_subject(), cert.spki])
}

/// A serial number after its length. One that is longer than RFC 5280 allows is hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Serial([u8; 22]);

impl Serial {
    pub fn new(serial: &[u8]) -> Self {
        let mut bytes = [0; 22];
        match bytes[1..].get_mut(..serial.len()) {
            Some(room) => room.copy_from_slice(serial),
            None => bytes = tag(&[serial]),
        }
        bytes[0] = u8::try_from(serial.len()).unwrap_or(u8::MAX);
        Self(bytes)
    }

    pub fn describe(&self) -> String {
        let serial = self.0[1..].get(..self.0[0].into());
        serial.map_or("with an overlong serial number".into(), |serial| {
            format!("serial {}", hex::encode(serial))
        })
    }
}

/// How a CRL names its issuer. The key identifier is all zeros if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IssuerTag {
    pub name: [u8; 8],
    key_id: [u8; 8],
}

impl IssuerTag {
    /// `name` is in its canonical form.
    pub fn new(name: &[u8], key_id: Option<&[u8]>) -> Self {
        Self { name: tag(&[name]), key_id: key_id.map(|id| tag(&[id])).unwrap_or_default() }
    }

    /// Two keys of one CA may share a name, and only identifiers on both sides tell them apart.
    pub fn matches(&self, other: &Self) -> bool {
        let key_ids = [self.key_id, other.key_id];
        self.name == other.name && (self.key_id == other.key_id || key_ids.contains(&[0; 8]))
    }
}

/// What is kept of one certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CertSummary {
    pub identity: Identity,
    pub as_issuer: IssuerTag,
    pub algorithm: [u8; 4],
    /// The name constraints that it carried, or for a pin the whole certificate.
    pub terms: [u8; 8],
    pub serial: Serial,
}

impl CertSummary {
    fn new(cert: &Cert<'_>, terms: Option<&[u8]>) -> Self {
        Self {
            identity: identity(cert),
            as_issuer: IssuerTag::new(cert.canonical_subject(), cert.extensions.key_id),
            algorithm: tag(&[cert.key_algorithm_id()]),
            terms: terms.map(|terms| tag(&[terms])).unwrap_or_default(),
            serial: Serial::new(cert.serial),
        }
    }

    fn fields(&self) -> [&[u8]; 6] {
        let IssuerTag { name, key_id } = &self.as_issuer;
        [&self.identity, name, key_id, &self.algorithm, &self.terms, &self.serial.0]
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self {
            identity: take(bytes)?,
            as_issuer: IssuerTag { name: take(bytes)?, key_id: take(bytes)? },
            algorithm: take(bytes)?,
            terms: take(bytes)?,
            serial: Serial(take(bytes)?),
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

const VERSION: u8 = 1;
/// A leaf, six intermediates and an anchor.
const MAX_LINKS: usize = 8;
const HEADER_LEN: usize = 4;
const LINK_LEN: usize = 66;

/// What [`Trust::still_trusts`](crate::Trust::still_trusts) needs to know about a validated path.
///
/// It takes 66 bytes for each certificate, whatever the algorithm, and the leaf's names if they fit.
/// The default is the empty path of a chain that a caller vouched for, which always passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PathSummary {
    /// From the leaf to the anchor. A pin has one.
    pub(crate) links: Box<[CertSummary]>,
    pub(crate) purpose: Option<Purpose>,
    /// The leaf's names, with a space between them, or `None` if there is no room for them.
    pub(crate) names: Option<Box<str>>,
}

impl PathSummary {
    /// The most bytes that [`PathSummary::to_bytes`] returns.
    pub const MAX_LEN: usize = 600;

    pub(crate) fn new(path: &[&Cert<'_>], purpose: Option<Purpose>, names: &[String]) -> Self {
        let link = |cert: &&Cert<'_>| match path.len() {
            1 => CertSummary::new(cert, Some(cert.der)),
            _ => CertSummary::new(cert, cert.extensions.name_constraints),
        };
        let room = Self::MAX_LEN.saturating_sub(HEADER_LEN + path.len() * LINK_LEN);
        let fits = names.iter().map(|name| name.len() + 1).sum::<usize>() <= room;
        Self { links: path.iter().map(link).collect(), purpose, names: fits.then(|| names.join(" ").into()) }
    }

    /// An encoding of at most [`PathSummary::MAX_LEN`] bytes. Keep it where a peer cannot change it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let purpose = self.purpose.map_or(0, |purpose| purpose as u8);
        let mut bytes = vec![VERSION, purpose, self.links.len() as u8, self.names.is_some().into()];
        self.links.iter().flat_map(CertSummary::fields).for_each(|field| bytes.extend(field));
        bytes.extend(self.names.as_deref().unwrap_or_default().as_bytes());
        bytes
    }

    /// Reads exactly what [`PathSummary::to_bytes`] wrote.
    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let is_bounded = bytes.len() <= Self::MAX_LEN;
        let [VERSION, purpose, count, has_names] = take(&mut bytes)? else { return None };
        if !is_bounded || usize::from(count) > MAX_LINKS {
            return None;
        }
        let purpose = match purpose {
            0 => None,
            code => Some(Purpose::ALL.into_iter().find(|purpose| *purpose as u8 == code)?),
        };
        let links = (0..count).map(|_| CertSummary::read(&mut bytes)).collect::<Option<_>>()?;
        let names = match (has_names, bytes) {
            (0, []) => None,
            (1, names) => Some(str::from_utf8(names).ok()?.into()),
            _ => return None,
        };
        Some(Self { links, purpose, names })
    }
}
