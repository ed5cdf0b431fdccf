//! Every certificate that a local authority will ever present, signed in advance so that no CA's key is kept.
//!
//! Name constraints alone would not make such a key harmless. In a certificate with no SAN, OpenSSL matches a
//! host against a common name such as `*.example.com` or `intranet`, and holds neither against the constraints.

use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PrivateKey};
use rustls_pki_types::CertificateDer;
use zeroize::Zeroizing;

use crate::ca::encode::{Role, Subject, Template};
use crate::ca::{Leaf, constraints, new_ca, new_id, new_key, parse, request};
use crate::files::IfExists;
use crate::text::DAY;
use crate::x509::cert::Validity;
use crate::x509::purpose::Purpose;
use crate::{Credential, Error, files};

const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const DAYS: u32 = 3650;
/// Apple's systems refuse a leaf of more than 825 days, even under a root that the user installed.
const LEAF_DAYS: u32 = 365;
const DAYS_BETWEEN_LEAVES: usize = 300;
const REPLACE_WITHIN_DAYS: u32 = 30;

/// The key and its certificates are stored as one file, so that no kill or race can leave parts that do not belong together.
pub(super) struct Presigned {
    key: PrivateKey,
    /// The leaves in order of their start dates. There is at least one.
    leaves: Vec<CertificateDer<'static>>,
    intermediate: CertificateDer<'static>,
    pub root: CertificateDer<'static>,
}

impl Presigned {
    pub fn with_new_root(algorithm: KeyAlgorithm, now: SystemTime) -> Result<Self, Error> {
        let role = Role::Root { id: &new_id()?, purpose: Some(Purpose::Server) };
        let (validity, constraints) = (request::starting(now, DAYS * DAY)?, constraints::loopback()?);
        Self::under_root(&new_ca(role, algorithm, validity, Some(&constraints), None)?, algorithm, now)
    }

    pub fn under_root(root: &Credential, algorithm: KeyAlgorithm, now: SystemTime) -> Result<Self, Error> {
        let role = Role::Intermediate { id: &new_id()?, purpose: Some(Purpose::Server) };
        let (validity, constraints) = (request::capped(now, DAYS, root.expires())?, constraints::loopback()?);
        let intermediate = new_ca(role, algorithm, validity, Some(&constraints), Some(root))?;
        Self::under_intermediate(&intermediate, &root.chain()[0], algorithm, now)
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
            let template = Template {
                role: Role::Leaf {
                    purposes: &[Purpose::Server],
                    names: &names,
                    subject: Subject::Under(None),
                    policies: &[],
                    crl_url: None,
                },
                key: key.public_key(),
                validity: request::capped(start, LEAF_DAYS, end)?,
                constraints: issuer.extensions.name_constraints,
            };
            template.sign(Some(&issuer), intermediate.key())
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
    pub fn save(&self, path: &Path, if_exists: IfExists) -> Result<Self, Error> {
        let chain = [&self.leaves[..], &[self.intermediate.clone(), self.root.clone()]].concat();
        let (key, chain) = (files::key_pem(&self.key, None)?, files::certificates_pem(&chain)?);
        let text = Zeroizing::new([key.as_bytes(), chain.as_bytes()].concat());
        match files::write_secret(path, &text, if_exists) {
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
