//! Runs an authority under a root that exists already.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::slice;
use std::time::SystemTime;

use kemward_crypto::{PublicKey, Secret};
use rustls_pki_types::CertificateDer;

use super::folder::{Folder, IMPORTED, Locked};
use super::{Authority, inherited, parse, renewal};
use crate::files::{self, IfExists, PassphraseSource};
use crate::x509::cert::Cert;
use crate::x509::purpose::Purpose;
use crate::{Credential, Error, Trust, pkcs11, text};

/// Finding the path compares each certificate with the others.
const MAX_CERTIFICATES: usize = 200;

/// An issuing CA that another program made, for [`Authority::import`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    chain: PathBuf,
    key: PathBuf,
    passphrase: Option<Secret>,
    if_exists: IfExists,
    is_renewal: bool,
}

impl Import {
    /// `chain` holds the issuing CA, its root and the CAs between them, in any order. `key` may be the same file.
    ///
    /// If `key` is a [`pkcs11`] URI, the key stays in its token, and the folder keeps the URI without a `pin-value`.
    pub fn new(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        let (chain, key) = (chain.as_ref().into(), key.as_ref().into());
        Self { chain, key, passphrase: None, if_exists: IfExists::Fail, is_renewal: false }
    }

    /// Protects the key in the folder with this passphrase. By default it keeps the one that it came with, if any.
    pub fn passphrase(self, passphrase: Secret) -> Self {
        Self { passphrase: Some(passphrase), ..self }
    }

    /// Whether to replace an authority that is in the folder, as [`Options::force`](super::Options::force) does.
    pub fn force(self, force: bool) -> Self {
        Self { if_exists: IfExists::replace_if(force), ..self }
    }

    /// Whether this succeeds the issuing CA that the folder has, under the same root. The records are kept.
    pub fn renewal(self, is_renewal: bool) -> Self {
        Self { is_renewal, ..self }
    }
}

/// Remembers the passphrase that a file needed.
struct Remembered<'a> {
    source: &'a dyn PassphraseSource,
    given: OnceCell<Secret>,
}

impl PassphraseSource for Remembered<'_> {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        if let Some(given) = self.given.get() {
            return Ok(given.clone());
        }
        self.source.passphrase(path).map(|given| self.given.get_or_init(|| given).clone())
    }
}

impl Authority {
    /// Makes an authority in `dir` from an issuing CA's chain and key. The root's key is never needed.
    ///
    /// Nothing is written unless the chain is valid now, and its lowest CA can issue for TLS.
    pub fn import(
        dir: impl AsRef<Path>,
        import: &Import,
        passphrase: &dyn PassphraseSource,
    ) -> Result<Self, Error> {
        let passphrase = Remembered { source: passphrase, given: OnceCell::new() };
        let (found, key) = Credential::read_parts(&import.chain, &import.key, &passphrase)?;
        let mut chain = path_to_root(&found, key.public_key(), import)?;
        check_path(&chain).map_err(|cause| Error::file(&import.chain, cause))?;
        let root = chain[chain.len() - 1].clone();
        chain.truncate((chain.len() - 1).max(1));
        let issuer = Credential::new(chain, key)?;

        let mut folder = Folder::at(dir.as_ref());
        let is_in_token = pkcs11::is_uri(&import.key);
        let key_pem = |kept: Option<Secret>| {
            if is_in_token {
                return Ok(pkcs11::reference::to(&import.key)?.into());
            }
            let given = passphrase.given.get().filter(|given| !given.expose().is_empty());
            files::key_pem(issuer.private_key()?, kept.as_ref().or(import.passphrase.as_ref()).or(given))
        };
        match import.is_renewal {
            true => {
                let locked = folder.lock_strictly()?;
                check_successor(&locked, &root, &issuer, import)?;
                // One passphrase opens all of a folder's keys.
                let old = Some(locked.intermediate()?.key).filter(|old| !is_in_token && old.exists());
                let kept = old.map(|old| renewal::passphrase_of(&old, &passphrase)).transpose()?.flatten();
                locked.replace_intermediate(issuer.chain(), &key_pem(kept)?)?;
                locked.replace_root(&root)?;
            }
            false => {
                let key_pem = key_pem(None)?;
                let tiers = [(slice::from_ref(&root), None), (issuer.chain(), Some(key_pem.as_str()))];
                folder.create_from(tiers, IMPORTED, import.if_exists)?;
            }
        }
        Self::assemble(root, issuer, Some(folder))
    }

    /// What limits the certificates that this authority issues, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let Ok(path) = self.path() else { return Vec::new() };
        let mut warnings = Vec::new();
        let classical = |ca: &Cert<'_>| {
            ca.public_key().ok().map(|key| key.algorithm()).filter(|key| !key.is_quantum_safe())
        };
        if let Some((ca, algorithm)) = path.iter().rev().find_map(|ca| Some((ca, classical(ca)?))) {
            warnings.push(format!(
                "the {algorithm} key of \"{}\" is classical, so no chain from this authority is quantum-safe, \
                 even with an ML-DSA leaf; the key exchange still can be",
                ca.describe()
            ));
        }
        for (purpose, role) in [(Purpose::Server, "server"), (Purpose::Client, "client")] {
            let limit = inherited::check_purpose(&path, purpose).err();
            warnings.extend(limit.map(|cause| format!("{cause}, so this authority certifies no {role}")));
        }
        let unable = path[0].check_signs_crls().err();
        warnings.extend(unable.map(|cause| format!("{cause}, so this authority cannot publish revocations")));
        warnings
    }
}

/// The certificate of `key`, and those above it. The last is a root, and may be the first too.
fn path_to_root(
    found: &[CertificateDer<'static>],
    key: &PublicKey,
    import: &Import,
) -> Result<Vec<CertificateDer<'static>>, Error> {
    let refuse = |reason: String| Error::file(&import.chain, reason);
    if found.len() > MAX_CERTIFICATES {
        return Err(refuse(format!(
            "it holds over {MAX_CERTIFICATES} certificates; keep the issuing CA's own chain"
        )));
    }
    let (certs, now) =
        (found.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?, SystemTime::now());
    // A CA that changed its key certifies the new one under its own name, and that is no root.
    let is_root = |cert: &Cert<'_>| {
        cert.is_self_issued() && (!cert.has_known_signature() || cert.check_signed_by(cert).is_ok())
    };
    // A bundle may also hold earlier certificates of a CA, and cross-signed ones.
    let rank = |cert: &&Cert<'_>| (cert.check_dates(now).is_ok(), is_root(cert), cert.validity.not_after);
    let own = certs.iter().filter(|cert| cert.public_key().is_ok_and(|public| public == *key));
    let mut last = own.max_by_key(rank).ok_or_else(|| Error::KeyMismatch {
        key: format!("the {} key in {}", key.algorithm(), text::path(&import.key)),
        certificate: format!("any certificate in {}", text::path(&import.chain)),
    })?;
    if !last.is_ca() {
        return Err(refuse(format!(
            "\"{}\" is not a CA: its basic constraints lack CA:TRUE; ask for a subordinate CA's certificate",
            last.describe()
        )));
    }
    let mut path = vec![CertificateDer::from(last.der.to_vec())];
    while !is_root(last) {
        let is_new = |cert: &&Cert<'_>| path.iter().all(|der| **der != *cert.der);
        let named = certs.iter().filter(is_new).filter(|cert| last.names_as_issuer(cert));
        let Some(issuer) = named.clone().filter(|cert| last.check_signed_by(cert).is_ok()).max_by_key(rank)
        else {
            let (subject, issuer) = (last.describe(), text::distinguished_name(last.issuer));
            return Err(refuse(match named.filter_map(|cert| last.check_signed_by(cert).err()).next() {
                Some(cause) => format!("\"{subject}\" does not verify under this \"{issuer}\": {cause}"),
                None => {
                    format!("it lacks \"{issuer}\", which issued \"{subject}\"; add every CA up to the root")
                }
            }));
        };
        path.push(issuer.der.to_vec().into());
        last = issuer;
    }
    Ok(path)
}

/// Fails, with the cause, if peers would refuse whatever the first CA of `chain` issues.
fn check_path(chain: &[CertificateDer<'static>]) -> Result<(), Box<dyn std::error::Error>> {
    let (path, now) = (chain.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?, SystemTime::now());
    for ca in &path {
        ca.check_dates(now)?;
        ca.check_signs_certificates()?;
        ca.check_issues_for(None)?;
        ca.check_critical_extensions()?;
    }
    inherited::check_purpose(&path, Purpose::Server).or_else(|server| {
        inherited::check_purpose(&path, Purpose::Client).map_err(|client| format!("{server}, and {client}"))
    })?;
    let trust = Trust::new(chain[chain.len() - 1..].to_vec())?;
    if let [below_root @ .., _] = chain
        && !below_root.is_empty()
    {
        trust.verify_any_use(below_root, None, now)?;
    }
    Ok(())
}

/// The folder's records rest on its root, and know each issuing CA by its serial number.
fn check_successor(
    folder: &Locked<'_>,
    root: &CertificateDer<'_>,
    new: &Credential,
    import: &Import,
) -> Result<(), Error> {
    let refuse = |reason: &str| Err(Error::file(&import.chain, reason));
    if !folder.is_imported() {
        return refuse(
            "the folder's authority was not imported; `kemward ca renew` replaces its intermediate",
        );
    }
    let old_root = folder.root()?;
    let (old_root, root, new) = (parse(&old_root)?, parse(root)?, parse(&new.chain()[0])?);
    if old_root.spki != root.spki || !old_root.is_namesake_of(&root) {
        return refuse("it leads to another root than the folder's; import it into a new folder");
    }
    for old in folder.intermediates()?.0 {
        let old = parse(&old.certificate)?;
        if old.serial == new.serial {
            return refuse("the folder already has an issuing CA with that serial number");
        }
        if old.spki == new.spki && folder.is_revoked(old.serial) {
            return refuse("its key is that of a revoked issuing CA; have a new key certified");
        }
    }
    Ok(())
}
