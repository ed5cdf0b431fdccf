//! A certificate authority: a root, an intermediate, and the leaves that the intermediate signs.

mod constraints;
mod crls;
mod distribution;
mod encode;
mod folder;
mod import;
mod index;
mod inherited;
mod local;
mod lookup;
mod ocsp;
mod registry;
mod renewal;
mod request;
mod revocation;
mod signing_request;
mod subject;

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PrivateKey, PublicKey, Secret, random};
use rustls_pki_types::CertificateDer;

pub use self::crls::Published;
use self::encode::{Role, Subject, Template};
use self::folder::Folder;
pub use self::import::Import;
pub use self::local::{Local, local};
pub use self::lookup::{Issued, Revision, canonical_name};
pub use self::registry::{Kind, Record, Registry};
pub use self::request::{Leaf, Options};
pub use self::revocation::{Reason, Revocation};
pub use self::signing_request::SigningRequest;
use crate::files::{self, IfExists, PassphraseSource};
use crate::text::DAY;
use crate::x509::cert::{Cert, Validity};
use crate::x509::purpose::Purpose;
use crate::{Credential, Error, Trust};

/// A certificate authority, in memory or in a folder. It holds the intermediate's key, not the root's.
pub struct Authority {
    root: CertificateDer<'static>,
    trust: Trust,
    intermediate: Credential,
    folder: Option<Folder>,
    crl_url: Option<String>,
}

impl Authority {
    /// Makes an authority that lives in memory only and keeps no records.
    pub fn generate(options: &Options) -> Result<Self, Error> {
        let (root, intermediate) = hierarchy(options)?;
        let authority = Self::assemble(root.chain()[0].clone(), intermediate, None)?;
        Ok(Self { crl_url: options.crl_url.clone(), ..authority })
    }

    /// Makes an authority in the folder `dir`, which is created if need be.
    ///
    /// Without [`Options::force`], it is an error if any of an authority's files is already there.
    pub fn init(dir: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        let mut folder = Folder::at(dir.as_ref());
        let (root, intermediate) = hierarchy(options)?;
        folder.create(&root, &intermediate, options.passphrase.as_ref(), options.if_exists)?;
        options.crl_url.iter().try_for_each(|url| distribution::set_url(&folder, url))?;
        Self::assemble(root.chain()[0].clone(), intermediate, Some(folder))
    }

    /// Opens the authority that [`Authority::init`] made in `dir`. The root's key need not be there.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(dir, &files::encrypted::NoPassphrase)
    }

    /// Like [`Authority::open`], for an authority whose key a passphrase may protect.
    pub fn open_with(dir: impl AsRef<Path>, passphrase: &dyn PassphraseSource) -> Result<Self, Error> {
        let folder = Folder::at(dir.as_ref());
        let (root, intermediate) = folder.load(passphrase)?;
        Self::assemble(root, intermediate, Some(folder))
    }

    fn assemble(
        root: CertificateDer<'static>,
        intermediate: Credential,
        folder: Option<Folder>,
    ) -> Result<Self, Error> {
        let crl_url = folder.as_ref().map(distribution::url).transpose()?.flatten();
        Ok(Self { trust: Trust::new(vec![root.clone()])?, root, intermediate, folder, crl_url })
    }

    /// The root certificate.
    pub fn root(&self) -> &CertificateDer<'static> {
        &self.root
    }

    /// The CAs between a leaf and the root, lowest first. An imported root that issues directly has none.
    fn intermediates(&self) -> impl Iterator<Item = &CertificateDer<'static>> {
        self.intermediate.chain().iter().filter(|der| parse(der).is_ok_and(|ca| !self.is_root(&ca)))
    }

    fn is_root(&self, ca: &Cert<'_>) -> bool {
        parse(&self.root).is_ok_and(|root| root.spki == ca.spki && root.subject == ca.subject)
    }

    /// The CAs from the one that signs leaves up to the root.
    fn path(&self) -> Result<Vec<Cert<'_>>, Error> {
        self.intermediates().chain([&self.root]).map(|der| parse(der)).collect()
    }

    /// Where [`Authority::init`] moved the files of the authority that this one replaced, if it did.
    pub fn replaced(&self) -> Option<&Path> {
        self.folder.as_ref()?.replaced.as_deref()
    }

    /// Trusts this authority alone.
    pub fn trust(&self) -> Trust {
        self.trust.clone()
    }

    /// Makes a key and a certificate for it. The chain is the leaf and each intermediate.
    ///
    /// An authority in a folder records the certificate before it returns it.
    pub fn issue(&self, leaf: &Leaf) -> Result<Credential, Error> {
        leaf.names()?;
        let key = new_key(leaf.algorithm.unwrap_or(self.intermediate.key().algorithm()))?;
        Credential::new(self.certify(leaf, key.public_key())?, key)
    }

    /// Like [`Authority::issue`], for a key that someone else holds, such as a [`SigningRequest`]'s.
    pub fn certify(&self, leaf: &Leaf, key: &PublicKey) -> Result<Vec<CertificateDer<'static>>, Error> {
        let (now, names) = (SystemTime::now(), leaf.names()?);
        self.intermediate.check_dates(now)?;
        let (path, issuer) = (self.path()?, parse(&self.intermediate.chain()[0])?);
        for ca in &path {
            ca.check_dates(now).map_err(|cause| Error::Chain { path: None, cause })?;
            constraints::check(ca, &names)?;
        }
        for purpose in leaf.purposes {
            inherited::check_purpose(&path, *purpose).map_err(Error::issue)?;
        }
        let typed = leaf.subject.as_deref().map(subject::parse).transpose()?;
        let subject =
            typed.as_deref().map_or_else(|| Subject::Under(inherited::subject_base(&path)), Subject::Exactly);
        check_certifiable(key)?;
        let template = Template {
            role: Role::Leaf {
                purposes: leaf.purposes,
                names: &names,
                subject,
                policies: &inherited::policies(&path),
                crl_url: self.crl_url.as_deref(),
            },
            key,
            validity: leaf.dates(now, inherited::expiry(&path))?,
            constraints: path.iter().find_map(|ca| ca.extensions.name_constraints),
        };
        let certificate = template.sign(Some(&issuer), self.intermediate.key())?;
        let chain = Vec::from_iter([&certificate].into_iter().chain(self.intermediates()).cloned());
        // Under a CA that Kemward made, only a typed subject can break a rule that is not checked above.
        if typed.is_some() || self.folder.as_ref().is_some_and(Folder::is_imported) {
            inherited::check_chain(&chain, &path, &self.trust)?;
        }
        if let Some(folder) = &self.folder {
            let folder = folder.lock()?;
            if !folder.intermediates()?.0.iter().any(|intermediate| *intermediate.certificate == *issuer.der)
            {
                return Err(Error::issue("another authority has taken this one's folder"));
            }
            if folder.is_revoked(issuer.serial) {
                return Err(Error::issue("the intermediate is revoked; renew it first"));
            }
            if folder.is_compromised(key)? {
                return Err(Error::issue("the key was revoked as compromised; make a new key"));
            }
            folder.record(&certificate, IfExists::Fail)?;
        }
        Ok(chain)
    }

    /// Certifies a key and writes the chain as PEM, with the care of [`Authority::issue_to`].
    pub fn certify_to(
        &self,
        leaf: &Leaf,
        key: &PublicKey,
        path: impl AsRef<Path>,
        if_exists: IfExists,
    ) -> Result<Vec<CertificateDer<'static>>, Error> {
        self.check_destination(path.as_ref(), if_exists)?;
        let chain = self.certify(leaf, key)?;
        files::write_public(path, files::certificates_pem(&chain)?.as_bytes())?;
        Ok(chain)
    }

    /// Issues a certificate and saves it as [`Credential::save`] does.
    ///
    /// Nothing is issued if a file is in the way, and not even [`IfExists::Replace`] replaces the authority's own files.
    pub fn issue_to(
        &self,
        leaf: &Leaf,
        chain_path: impl AsRef<Path>,
        key_path: impl AsRef<Path>,
        if_exists: IfExists,
    ) -> Result<Credential, Error> {
        files::recover_pair(chain_path.as_ref(), key_path.as_ref())?;
        self.check_destination(key_path.as_ref(), if_exists)?;
        self.check_destination(chain_path.as_ref(), if_exists)?;
        let credential = self.issue(leaf)?;
        credential.save(chain_path, key_path, if_exists)?;
        Ok(credential)
    }

    /// Issues a certificate and saves it as [`Credential::save_pkcs12`] does, with the care of [`Authority::issue_to`].
    pub fn issue_to_pkcs12(
        &self,
        leaf: &Leaf,
        path: impl AsRef<Path>,
        passphrase: &Secret,
        if_exists: IfExists,
    ) -> Result<Credential, Error> {
        self.check_destination(path.as_ref(), if_exists)?;
        if passphrase.expose().is_empty() || str::from_utf8(passphrase.expose()).is_err() {
            return Err(Error::file(path.as_ref(), "its passphrase must be UTF-8 text, and not empty"));
        }
        let credential = self.issue(leaf)?;
        credential.save_pkcs12(path, passphrase, if_exists)?;
        Ok(credential)
    }

    /// Fails if `path` is one of the authority's own files, or holds a file that may not be replaced.
    pub fn check_destination(&self, path: &Path, if_exists: IfExists) -> Result<(), Error> {
        self.folder.as_ref().map_or(Ok(()), |folder| folder.check_not_own_file(path))?;
        check_free(path, if_exists)
    }
}

/// Says so if a chain, leaf first, will overflow TCP's first window or a common peer's cap.
pub fn size_warning(chain: &[CertificateDer<'_>]) -> Option<String> {
    crate::x509::chain::size_warning(&chain.iter().filter_map(|der| parse(der).ok()).collect::<Vec<_>>())
}

/// Says so if a server's certificate lasts longer than macOS and iOS accept, even under a private root.
pub fn lifetime_warning(leaf: &CertificateDer<'_>) -> Option<String> {
    const MAX_DAYS: u32 = 825;
    let leaf = parse(leaf).ok().filter(|leaf| leaf.extensions.allows_purpose(Purpose::Server.oid()))?;
    let lifetime = leaf.validity.not_after.duration_since(leaf.validity.not_before).ok()?;
    (lifetime > MAX_DAYS * DAY).then(|| {
        format!(
            "counted from its backdated start, the certificate lasts over {MAX_DAYS} days, so Apple's clients \
             (macOS, iOS and Safari) will refuse it"
        )
    })
}

fn check_free(path: &Path, if_exists: IfExists) -> Result<(), Error> {
    files::place(path).map_err(Error::io("write", path))?;
    match if_exists == IfExists::Fail && path.symlink_metadata().is_ok() {
        true => Err(Error::Exists { path: path.into() }),
        false => Ok(()),
    }
}

fn check_certifiable(key: &PublicKey) -> Result<(), Error> {
    let algorithm = key.algorithm();
    if algorithm.id().is_empty() {
        return Err(Error::issue(format!(
            "{algorithm} has no OID; a composite such as MLKEM768-X25519-SHA3-256 has one"
        )));
    }
    // RFC 8410, section 5, allows these keyAgreement alone, and no handshake authenticates with that.
    if [KeyAlgorithm::X25519, KeyAlgorithm::X448].contains(&algorithm) {
        return Err(Error::issue(format!(
            "TLS cannot authenticate with an {algorithm} key; use a signing key, or a KEM such as MLKEM768-X25519"
        )));
    }
    // The value of a KEM key is checked only when it is used.
    if algorithm.is_kem() {
        key.encapsulate().map_err(Error::issue)?;
    }
    Ok(())
}

/// A new root and an intermediate under it.
fn hierarchy(options: &Options) -> Result<(Credential, Credential), Error> {
    options.crl_url.iter().try_for_each(|url| distribution::check_url(url)).map_err(Error::issue)?;
    let (id, now) = (new_id()?, SystemTime::now());
    let validity = request::starting(now, options.lifetime)?;
    let lifetime = options.intermediate_lifetime.unwrap_or(options.lifetime);
    let shorter = request::within(now, lifetime, validity.not_after)?;
    let constraints = constraints::encode(&options.permitted, &options.excluded)?;
    let (constraints, algorithm) = (constraints.as_deref(), signer(options.algorithm)?);

    let role = Role::Root { id: &id, purpose: None };
    let root = new_ca(role, signer(options.root_algorithm)?, validity, constraints, None)?;
    let role = Role::Intermediate { id: &id, purpose: None };
    let intermediate = new_ca(role, algorithm, shorter, constraints, Some(&root))?;
    Ok((root, intermediate))
}

/// Makes a CA's key and its certificate, which is self-signed if there is no `issuer`.
fn new_ca(
    role: Role<'_>,
    algorithm: KeyAlgorithm,
    validity: Validity,
    constraints: Option<&[u8]>,
    issuer: Option<&Credential>,
) -> Result<Credential, Error> {
    let key = new_key(algorithm)?;
    let template = Template { role, key: key.public_key(), validity, constraints };
    let certificate = match issuer {
        Some(issuer) => template.sign(Some(&parse(&issuer.chain()[0])?), issuer.key())?,
        None => template.sign(None, &key.clone().into())?,
    };
    Credential::new(vec![certificate], key)
}

/// Verifiers find an issuer by its name, so no two authorities may share one.
fn new_id() -> Result<String, Error> {
    Ok(hex::encode(random::array::<4>().map_err(Error::issue)?))
}

fn signer(algorithm: KeyAlgorithm) -> Result<KeyAlgorithm, Error> {
    match algorithm.signs() {
        true => Ok(algorithm),
        false => Err(Error::issue(format!("{algorithm} cannot sign, so only a leaf may use it"))),
    }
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
