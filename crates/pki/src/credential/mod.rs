//! A certificate chain with its private key.

mod issued;
mod path;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, KeyHandle, PrivateKey, Secret, SignatureScheme};
use rustls_pki_types::{CertificateDer, ServerName};

use crate::files::IfExists;
use crate::text::{self, DAY};
use crate::x509::cert::Cert;
use crate::x509::chain::{put_issuers_in_order, size_warning, split_leaf};
use crate::x509::names::Host;
use crate::x509::purpose::{ANY_PURPOSE, Purpose};
use crate::{ChainError, Error, files, pkcs11};

/// What one side presents: a certificate chain and the leaf's private key. Cloning is cheap.
#[derive(Clone)]
pub struct Credential(Arc<Inner>);

struct Inner {
    chain: Vec<CertificateDer<'static>>,
    /// Where in `chain` the leaf and its intermediates are. The others are extras, such as roots and cross-certificates.
    path: Vec<usize>,
    key: KeyHandle,
    file: Option<PathBuf>,
    names: Vec<String>,
    hosts: Vec<Host>,
    quantum_safe: bool,
    issuers: Vec<Vec<u8>>,
    chain_schemes: Vec<Vec<SignatureScheme>>,
}

impl Credential {
    /// Reads a chain and its key, as [`Credential::new`] takes them. Both may be in one file, such as a PKCS#12 file.
    pub fn load(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(chain, key, &files::encrypted::NoPassphrase)
    }

    /// Like [`Credential::load`], for a key that a passphrase may protect.
    ///
    /// `key` may also be a [`pkcs11`] URI. Its token's PIN is then the passphrase, unless the URI gives one.
    pub fn load_with(
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
        passphrase: &dyn files::PassphraseSource,
    ) -> Result<Self, Error> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        let (certificates, handle) = Self::read_parts(chain, key, passphrase)?;
        Self::assemble(&certificates, handle, Some((chain, key)))
    }

    /// The certificates in `chain`, and the key in a file or a token.
    pub(crate) fn read_parts(
        chain: &Path,
        key: &Path,
        passphrase: &dyn files::PassphraseSource,
    ) -> Result<(Vec<CertificateDer<'static>>, KeyHandle), Error> {
        if !pkcs11::is_uri(key) {
            let (certificates, key) = files::read_chain_and_key(chain, key, passphrase)?;
            return Ok((certificates, key.into()));
        }
        let certificates = files::read_certificates(chain)?;
        let handle = pkcs11::open(key, (chain, &certificates), passphrase)?;
        Ok((certificates, handle))
    }

    /// Pairs a key with the certificate that it belongs to, and puts that one's issuers in order after it.
    ///
    /// The key is a `PrivateKey`, or a [`KeyHandle`] for one in a device or behind a service.
    /// Repeated certificates are dropped. Dates are left to [`Credential::check_dates`].
    pub fn new(chain: Vec<CertificateDer<'static>>, key: impl Into<KeyHandle>) -> Result<Self, Error> {
        Self::assemble(&chain, key.into(), None)
    }

    fn assemble(
        chain: &[CertificateDer<'static>],
        key: KeyHandle,
        paths: Option<(&Path, &Path)>,
    ) -> Result<Self, Error> {
        let file = paths.map(|(chain, _)| chain.to_owned());
        let unusable = |cause| Error::Chain { path: file.clone(), cause };
        split_leaf(chain).map_err(unusable)?;
        let mut certs: Vec<Cert<'_>> = Vec::new();
        for der in chain {
            if certs.iter().all(|seen| *seen.der != **der) {
                certs.push(Cert::parse(der).map_err(unusable)?);
            }
        }

        // If the file holds a certificate and its renewal, the one that expires later is used.
        let leaf = (0..certs.len())
            .rev()
            .filter(|&at| certs[at].public_key().is_ok_and(|public| public == *key.public_key()))
            .max_by_key(|&at| certs[at].validity.not_after)
            .ok_or_else(|| mismatch(&certs[0], &key, paths))?;
        // A CA's key beside a whole chain is a mix-up, not a request to serve the CA's certificate.
        let issued = |cert: &&Cert<'_>| !cert.is_self_issued() && cert.issuer == certs[leaf].subject;
        if let Some(real_leaf) = certs.iter().filter(issued).find(|cert| cert.spki != certs[leaf].spki) {
            return Err(mismatch(real_leaf, &key, paths));
        }
        certs[..=leaf].rotate_right(1);
        put_issuers_in_order(&mut certs);
        path::put_cross_signed_roots_last(&mut certs);
        let now = SystemTime::now();
        let path = path::needed(&certs, now);
        let needed = || path.iter().map(|&at| &certs[at]);
        let extras = (0..certs.len()).filter(|at| !path.contains(at)).map(|at| &certs[at]);
        let other_ways = extras.filter(|cert| !cert.is_self_issued() && cert.check_dates(now).is_ok());

        let names = certs[0].names();
        Ok(Self(Arc::new(Inner {
            chain: certs.iter().map(|cert| cert.der.to_vec().into()).collect(),
            hosts: names.iter().filter_map(|name| Host::parse(name).ok()).collect(),
            names,
            quantum_safe: key.public_key().algorithm().is_quantum_safe()
                && needed().all(Cert::has_quantum_safe_signature),
            issuers: other_ways.chain(needed()).map(|cert| cert.issuer.to_vec()).collect(),
            chain_schemes: (needed().filter(|cert| !cert.is_self_issued()))
                .map(|cert| cert.schemes().collect())
                .collect(),
            path,
            key,
            file,
        })))
    }

    /// Writes the chain and the key as PEM: both or, on an error, neither.
    pub fn save(
        &self,
        chain_path: impl AsRef<Path>,
        key_path: impl AsRef<Path>,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let (chain, key) =
            (files::certificates_pem(self.chain())?, files::key_pem(self.private_key()?, None)?);
        files::write_pair(chain_path.as_ref(), &chain, key_path.as_ref(), &key, if_exists)
    }

    /// Writes the chain and the key as one PKCS#12 file. Its entry is named after the leaf's first SAN.
    pub fn save_pkcs12(
        &self,
        path: impl AsRef<Path>,
        passphrase: &Secret,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let (path, alias) = (path.as_ref(), self.names().first().map_or("kemward", String::as_str));
        let store = files::pkcs12::encode(self.chain(), self.private_key()?, alias, passphrase);
        files::write_secret(path, &store.map_err(|cause| Error::file(path, cause))?, if_exists)
    }

    /// The certificates to send, leaf first. Never empty.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0.chain
    }

    /// The leaf's key, wherever it lives.
    pub fn key(&self) -> &KeyHandle {
        &self.0.key
    }

    /// The leaf's private key, unless it lives in a device or behind a service.
    pub fn private_key(&self) -> Result<&PrivateKey, Error> {
        self.0.key.private_key().or(Err(Error::KeyIsExternal))
    }

    /// The leaf's DNS (in lower case), IP and URI alternative names.
    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    /// Whether the leaf's key and every signature on the path to its root are post-quantum.
    pub fn is_quantum_safe(&self) -> bool {
        self.0.quantum_safe
    }

    /// Whether every key and signature on the path to its root is of one of these algorithms.
    pub fn uses_only(&self, algorithms: &[KeyAlgorithm]) -> bool {
        self.path().all(|cert| cert.check_uses_only(algorithms).is_ok())
    }

    /// Whether the leaf holds `name`, itself or through a wildcard.
    pub fn is_valid_for(&self, name: &ServerName<'_>) -> bool {
        self.0.hosts.iter().any(|host| host.matches(name))
    }

    /// The DER names of the CAs that the chain leads to, as TLS's `certificate_authorities` carries them. The last
    /// is its own root's.
    pub fn issuers(&self) -> &[Vec<u8>] {
        &self.0.issuers
    }

    /// For each certificate on the path that is not self-signed, the schemes that name its signature algorithm.
    pub fn chain_schemes(&self) -> &[Vec<SignatureScheme>] {
        &self.0.chain_schemes
    }

    /// Fails if the leaf or an intermediate that it needs is expired or not yet valid at `now`.
    pub fn check_dates(&self, now: SystemTime) -> Result<(), Error> {
        self.path()
            .try_for_each(|cert| cert.check_dates(now))
            .map_err(|cause| Error::Chain { path: self.0.file.clone(), cause })
    }

    /// When the first of the leaf and the intermediates that it needs expires.
    pub fn expires(&self) -> SystemTime {
        self.path().map(|cert| cert.validity.not_after).min().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// What an operator should know about a credential that otherwise works, a sentence each.
    pub fn warnings(&self, now: SystemTime) -> Vec<String> {
        let mut warnings = Vec::new();
        for (at, cert) in self.certs().enumerate() {
            if let Some(error) = cert.check_dates(now).err().filter(|_| !self.0.path.contains(&at)) {
                warnings
                    .push(format!("{error}; only a peer whose path leads through it will refuse the chain"));
            }
            let (not_before, not_after) = (cert.validity.not_before, cert.validity.not_after);
            // A short-lived certificate is not always "expiring soon".
            let soon = (not_after.duration_since(not_before).unwrap_or_default() / 3).min(30 * DAY);
            if not_after.duration_since(now).is_ok_and(|left| left < soon) {
                let (subject, date) = (cert.describe(), text::date(&not_after));
                warnings.push(format!("the certificate \"{subject}\" expires soon, at {date}"));
            }
        }
        let algorithm = self.key().public_key().algorithm();
        let classical = self.path().enumerate().find(|(_, cert)| !cert.has_quantum_safe_signature());
        if let Some((at, cert)) = classical.filter(|_| algorithm.is_quantum_safe()) {
            let advice = match at {
                0 | 1 => "",
                _ => "; if that is a cross-signed root, add the root's self-signed certificate to the file",
            };
            warnings.push(format!(
                "the key is {}, but \"{}\" has a classical signature, so authentication is not quantum-safe{advice}",
                algorithm.name(),
                cert.describe()
            ));
        }
        if let Some(Err(error)) = self.certs().next().map(|leaf| leaf.check_authenticates(algorithm)) {
            warnings.push(error.to_string());
        }
        warnings.extend(size_warning(&self.certs().collect::<Vec<_>>()));
        warnings
    }

    /// Why clients will refuse this as a server's, if an extended key usage (EKU) on its path lacks serverAuth.
    pub fn server_usage_warning(&self) -> Option<String> {
        self.usage_warning(Purpose::Server, "clients")
    }

    /// Why servers will refuse this as a client's, if an extended key usage (EKU) on its path lacks clientAuth.
    pub fn client_usage_warning(&self) -> Option<String> {
        self.usage_warning(Purpose::Client, "servers")
    }

    fn usage_warning(&self, purpose: Purpose, peers: &str) -> Option<String> {
        let (_, cert) = self.path().enumerate().find(|(at, cert)| {
            let allows = |oid| cert.extensions.allows_purpose(oid);
            !(allows(purpose.oid()) || *at > 0 && allows(ANY_PURPOSE))
        })?;
        let (subject, usage) = (cert.describe(), purpose.name());
        Some(format!(
            "the extended key usage (EKU) of \"{subject}\" lacks {usage}, so {peers} will refuse it"
        ))
    }

    fn path(&self) -> impl Iterator<Item = Cert<'_>> {
        self.0.path.iter().filter_map(|&at| Cert::parse(&self.0.chain[at]).ok())
    }

    /// No certificate is skipped here, because all of them parsed when the credential was made.
    fn certs(&self) -> impl Iterator<Item = Cert<'_>> {
        self.chain().iter().filter_map(|der| Cert::parse(der).ok())
    }
}

fn mismatch(leaf: &Cert<'_>, key: &KeyHandle, paths: Option<(&Path, &Path)>) -> Error {
    let place =
        |path: Option<&Path>| path.map(|path| format!(" in {}", text::path(path))).unwrap_or_default();
    let (chain_path, key_path) = paths.unzip();
    let leaf_algorithm = match leaf.public_key() {
        Ok(public) => public.algorithm().name(),
        Err(ChainError::Unsupported { .. }) => "unsupported",
        Err(_) => "malformed",
    };
    Error::KeyMismatch {
        key: format!("the {} key{}", key.public_key().algorithm().name(), place(key_path)),
        certificate: format!("the {leaf_algorithm} certificate \"{}\"{}", leaf.describe(), place(chain_path)),
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential")
            .field("names", &self.names())
            .field("algorithm", &self.key().public_key().algorithm().name())
            .field("quantum_safe", &self.is_quantum_safe())
            .finish_non_exhaustive()
    }
}
