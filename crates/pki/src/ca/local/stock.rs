//! Every certificate that a local authority will ever present, signed in advance so that no CA's key is kept.
//!
//! Name constraints alone would not make such a key harmless. In a certificate with no SAN, OpenSSL matches a
//! host against a common name such as `*.example.com` or `intranet`, and holds neither against the constraints.

use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PrivateKey};
use rustls_pki_types::CertificateDer;
use zeroize::Zeroizing;

use crate::ca::encode::{Draft, Role};
use crate::ca::{Leaf, constraints, new_id, new_key, parse, request};
use crate::cert::Validity;
use crate::text::DAY;
use crate::trust::Purpose;
use crate::{Credential, Error, files};

const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const DAYS: u32 = 3650;
/// Apple's systems refuse a leaf of more than 825 days, even under a root that the user installed.
const LEAF_DAYS: u32 = 365;
const DAYS_BETWEEN_LEAVES: usize = 300;
const REPLACE_WITHIN_DAYS: u32 = 30;

/// It is stored as one file, so that no kill or race can leave parts that do not belong together.
pub(super) struct Stock {
    key: PrivateKey,
    /// The earliest first. Never empty.
    leaves: Vec<CertificateDer<'static>>,
    intermediate: CertificateDer<'static>,
    pub root: CertificateDer<'static>,
}

impl Stock {
    pub fn with_new_root(algorithm: KeyAlgorithm, now: SystemTime) -> Result<Self, Error> {
        let (key, constraints) = (new_key(algorithm)?, constraints::loopback()?);
        let draft = Draft {
            role: Role::Root { id: &new_id()?, purpose: Some(Purpose::Server) },
            key: key.public_key(),
            validity: request::starting(now, DAYS * DAY)?,
            constraints: Some(&constraints),
        };
        Self::under_root(&Credential::new(vec![draft.sign(None, &key)?], key)?, algorithm, now)
    }

    pub fn under_root(root: &Credential, algorithm: KeyAlgorithm, now: SystemTime) -> Result<Self, Error> {
        let (key, constraints) = (new_key(algorithm)?, constraints::loopback()?);
        let draft = Draft {
            role: Role::Intermediate { id: &new_id()?, purpose: Some(Purpose::Server) },
            key: key.public_key(),
            validity: until(now, DAYS, root.expires())?,
            constraints: Some(&constraints),
        };
        let certificate = draft.sign(Some(&parse(&root.chain()[0])?), root.private_key()?)?;
        Self::under_intermediate(&Credential::new(vec![certificate], key)?, &root.chain()[0], algorithm, now)
    }

    pub fn under_intermediate(
        intermediate: &Credential,
        root: &CertificateDer<'static>,
        algorithm: KeyAlgorithm,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let (key, names) = (new_key(algorithm)?, Leaf::server(NAMES).names()?);
        let (issuer, end) = (parse(&intermediate.chain()[0])?, intermediate.expires());
        let sign = |start| {
            let draft = Draft {
                role: Role::Leaf { purpose: Purpose::Server, names: &names },
                key: key.public_key(),
                validity: until(start, LEAF_DAYS, end)?,
                constraints: issuer.extensions.name_constraints,
            };
            draft.sign(Some(&issuer), intermediate.private_key()?)
        };
        let starts = (0..DAYS).step_by(DAYS_BETWEEN_LEAVES).map(|day| now + day * DAY);
        let leaves =
            starts.filter(|start| *start == now || *start < end).map(sign).collect::<Result<_, _>>()?;
        Ok(Self { key, leaves, intermediate: intermediate.chain()[0].clone(), root: root.clone() })
    }

    pub fn load(path: &Path) -> Result<Self, Error> {
        let (key, mut leaves) = (files::read_private_key(path)?, files::read_certificates(path)?);
        match (leaves.pop(), leaves.pop()) {
            // A file that was cut short ends with a leaf or the intermediate, which must not pass for the root.
            (Some(root), Some(intermediate)) if !leaves.is_empty() && parse(&root)?.is_self_issued() => {
                Ok(Self { key, leaves, intermediate, root })
            }
            _ => Err(Error::file(path, "it does not hold leaves, an intermediate and a root")),
        }
    }

    /// Returns what the file then holds. Where the file system has no locks, another process may have come first.
    pub fn save(&self, path: &Path, replace: bool) -> Result<Self, Error> {
        let chain = [&self.leaves[..], &[self.intermediate.clone(), self.root.clone()]].concat();
        let (key, chain) = (files::key_pem(&self.key)?, files::certificates_pem(&chain)?);
        let text = Zeroizing::new([key.as_bytes(), chain.as_bytes()].concat());
        match files::write_secret(path, &text, replace) {
            Ok(()) | Err(Error::Exists { .. }) => Self::load(path),
            Err(error) => Err(error),
        }
    }

    pub fn lasts(&self, now: SystemTime) -> bool {
        self.dates().any(|(_, dates)| dates.not_after > now + REPLACE_WITHIN_DAYS * DAY)
    }

    /// The latest leaf that has started. A clock that was set back is an error, and no reason for a new root.
    pub fn credential(&self, now: SystemTime) -> Result<Credential, Error> {
        let started = self.dates().filter(|(_, dates)| dates.not_before + request::CLOCK_SKEW <= now).last();
        let leaf = started.map_or(&self.leaves[0], |(leaf, _)| leaf);
        let credential = Credential::new(vec![leaf.clone(), self.intermediate.clone()], self.key.clone())?;
        credential.check_dates(now)?;
        Ok(credential)
    }

    fn dates(&self) -> impl Iterator<Item = (&CertificateDer<'static>, Validity)> {
        self.leaves.iter().filter_map(|leaf| Some((leaf, parse(leaf).ok()?.validity)))
    }
}

fn until(start: SystemTime, days: u32, end: SystemTime) -> Result<Validity, Error> {
    let usual = request::starting(start, days * DAY)?;
    Ok(Validity { not_after: usual.not_after.min(end), ..usual })
}
