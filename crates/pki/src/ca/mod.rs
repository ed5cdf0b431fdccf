//! A certificate authority: a root, an intermediate, and the leaves that the intermediate signs.

mod encode;
mod folder;
mod local;
mod request;

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PrivateKey, random};
use rustls_pki_types::CertificateDer;

use self::encode::{Draft, Role};
use self::folder::Folder;
pub use self::local::{Local, local};
pub use self::request::{Leaf, Options};
use crate::cert::Cert;
use crate::{Credential, Error, Trust};

/// A certificate authority, in memory or in a folder. It holds the intermediate's key, not the root's.
pub struct Authority {
    root: CertificateDer<'static>,
    trust: Trust,
    intermediate: Credential,
    folder: Option<Folder>,
}

impl Authority {
    /// Makes an authority that lives in memory only and keeps no records.
    pub fn generate(options: &Options) -> Result<Self, Error> {
        let (root, intermediate) = hierarchy(options)?;
        Self::assemble(root.chain()[0].clone(), intermediate, None)
    }

    /// Makes an authority in the folder `dir`, which is created if need be.
    ///
    /// Without [`Options::force`], it is an error if any of an authority's files is already there.
    pub fn init(dir: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let mut folder = Folder::at(dir.as_ref());
        let (root, intermediate) = hierarchy(options)?;
        folder.create(&root, &intermediate, options.force)?;
        Self::assemble(root.chain()[0].clone(), intermediate, Some(folder))
    }

    /// Opens the authority that [`Authority::init`] made in `dir`. The root's key need not be there.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = Folder::at(dir.as_ref());
        let (root, intermediate) = folder.load()?;
        Self::assemble(root, intermediate, Some(folder))
    }

    fn assemble(
        root: CertificateDer<'static>,
        intermediate: Credential,
        folder: Option<Folder>,
    ) -> Result<Self, Error> {
        Ok(Self { trust: Trust::new(vec![root.clone()])?, root, intermediate, folder })
    }

    /// The root certificate.
    pub fn root(&self) -> &CertificateDer<'static> {
        &self.root
    }

    /// Where [`Authority::init`] moved the files of the authority that this one replaced, if it did.
    pub fn replaced(&self) -> Option<&Path> {
        self.folder.as_ref()?.replaced.as_deref()
    }

    /// Trusts this authority alone.
    pub fn trust(&self) -> Trust {
        self.trust.clone()
    }

    /// Makes a key and a certificate for it. The chain is the leaf and the intermediate.
    ///
    /// An authority in a folder records the certificate before it returns it.
    pub fn issue(&self, leaf: &Leaf) -> Result<Credential, Error> {
        let now = SystemTime::now();
        let hosts = leaf.hosts()?;
        self.intermediate.check_dates(now)?;
        let issuer = parse(&self.intermediate.chain()[0])?;
        let validity = leaf.dates(now, issuer.validity.not_after)?;
        let key = new_key(leaf.algorithm.unwrap_or(self.intermediate.key().algorithm()))?;
        let role = Role::Leaf { purpose: leaf.purpose, hosts: &hosts };
        let draft = Draft { role, key: key.public_key(), validity };
        let certificate = draft.sign(Some(&issuer), self.intermediate.key())?;
        if let Some(folder) = &self.folder {
            folder.record(&certificate)?;
        }
        Credential::new(vec![certificate, issuer.der.to_vec().into()], key)
    }

    /// Issues a certificate and saves it as [`Credential::save`] does.
    ///
    /// Nothing is issued if a file is in the way, and not even `force` replaces the authority's own files.
    pub fn issue_to(
        &self,
        leaf: &Leaf,
        chain_path: impl AsRef<Path>,
        key_path: impl AsRef<Path>,
        force: bool,
    ) -> Result<Credential, Error> {
        for path in [key_path.as_ref(), chain_path.as_ref()] {
            let place = crate::files::place(path).map_err(Error::io("write", path))?;
            if self.folder.as_ref().is_some_and(|folder| folder.owns(&place)) {
                return Err(Error::file(
                    path,
                    "it belongs to the certificate authority; choose another name",
                ));
            }
            if !force && path.symlink_metadata().is_ok() {
                return Err(Error::Exists { path: path.into() });
            }
        }
        let credential = self.issue(leaf)?;
        credential.save(chain_path, key_path, force)?;
        Ok(credential)
    }
}

/// A new root and an intermediate under it.
fn hierarchy(options: &Options) -> Result<(Credential, Credential), Error> {
    // Verifiers find an issuer by its name, so no two authorities may share one.
    let id = hex::encode(random::array::<4>().map_err(Error::issue)?);
    let validity = request::starting(SystemTime::now(), options.lifetime)?;

    let root_key = new_key(options.root_algorithm)?;
    let draft = Draft { role: Role::Root { id: &id }, key: root_key.public_key(), validity };
    let root = draft.sign(None, &root_key)?;

    let key = new_key(options.algorithm)?;
    let draft = Draft { role: Role::Intermediate { id: &id }, key: key.public_key(), validity };
    let intermediate = draft.sign(Some(&parse(&root)?), &root_key)?;
    Ok((Credential::new(vec![root], root_key)?, Credential::new(vec![intermediate], key)?))
}

fn new_key(algorithm: KeyAlgorithm) -> Result<PrivateKey, Error> {
    PrivateKey::generate(algorithm).map_err(Error::issue)
}

fn parse(der: &[u8]) -> Result<Cert<'_>, Error> {
    Cert::parse(der).map_err(|cause| Error::Chain { path: None, cause })
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Authority")
            .field("algorithm", &self.intermediate.key().algorithm())
            .field("folder", &self.folder)
            .finish_non_exhaustive()
    }
}
