//! Reading and writing key and certificate files.
//!
//! One reader serves every caller. It takes PEM or DER, and repairs neither.

pub(crate) mod blocks;
pub(crate) mod bundles;
pub(crate) mod encrypted;
mod folder;
mod key_file;
pub(crate) mod keys;
#[cfg(unix)]
mod lock;
mod pem;
pub(crate) mod pkcs12;
mod text;
mod write;

use std::path::Path;

use der::pem::{LineEnding, encode_string};
use kemward_crypto::PrivateKey;
use rustls_pki_types::CertificateDer;
use zeroize::Zeroizing;

use self::blocks::{CERTIFICATE, CRL};
pub use self::encrypted::PassphraseSource;
pub(crate) use self::folder::read_trusted_folder;
pub use self::folder::trust_files;
pub use self::key_file::KeyFile;
pub(crate) use self::key_file::read;
pub(crate) use self::keys::key_pem;
pub use self::keys::{
    public_key_pem, read_private_key, read_private_key_with, read_public_key, read_public_key_with,
    write_private_key_as, write_private_keys,
};
#[cfg(unix)]
pub use self::lock::FileLock;
pub use self::pkcs12::is_pkcs12;
pub use self::text::{
    PASSPHRASE_VARIABLE, decode_text, passphrase_in_environment, read_passphrase, read_secret_text, read_text,
};
pub use self::write::{
    Access, AtomicFile, IfExists, create_folder, remove_leftovers, write_public, write_secret,
};
pub(crate) use self::write::{create_private_folder, lock_folder, place, recover_pair, write_pair};
use crate::Error;
use crate::x509::cert::Cert;
pub(crate) use crate::x509::csr::MALFORMED_REQUEST;
use crate::x509::purpose::TrustSettings;

const MAX_FILE_SIZE: usize = 4 << 20;
pub(crate) const MAX_CRL_FILE_SIZE: usize = 256 << 20;

pub(crate) const MALFORMED_CRL: &str = "it is not a well-formed CRL";

pub(crate) type TrustedCertificate = (CertificateDer<'static>, TrustSettings);

/// Reads every certificate in a file, in order. A damaged one, or none at all, is an error.
pub fn read_certificates(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    Ok(certificates(path.as_ref(), &[CERTIFICATE])?.into_iter().map(|(der, _)| der).collect())
}

/// Reads certificates and one private key. Either file may be PKCS#12, and one that is named twice is read once.
pub(crate) fn read_chain_and_key(
    chain: &Path,
    key: &Path,
    passphrase: &dyn PassphraseSource,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKey), Error> {
    let mut file = KeyFile::read(chain)?;
    let mut store = pkcs12::Contents::of(&file, passphrase)?;
    let certificates = match &store {
        Some(store) if store.certificates.is_empty() => return Err(file.error("it holds no certificate")),
        Some(store) => store.chain(),
        None => certificates_in(&file, &[CERTIFICATE])?.into_iter().map(|(der, _)| der).collect(),
    };
    warn_if_anyone_can_write(key);
    if key != chain {
        file = KeyFile::read(key)?;
        store = pkcs12::Contents::of(&file, passphrase)?;
    }
    let key = match store {
        Some(store) => {
            store.key.ok_or_else(|| file.error("it holds no private key; export it again with its key"))?
        }
        None => file.only("private keys", file.private_keys(Some(passphrase))?)?,
    };
    Ok((certificates, key))
}

/// Like [`read_certificates`], with the trust settings of each, and with those that the settings reject.
pub(crate) fn read_trusted(path: &Path) -> Result<Vec<TrustedCertificate>, Error> {
    certificates(path, &[CERTIFICATE, bundles::DISTRUSTED])
}

fn certificates(path: &Path, labels: &[&str]) -> Result<Vec<TrustedCertificate>, Error> {
    certificates_in(&KeyFile::read(path)?, labels)
}

pub(crate) fn certificates_in(file: &KeyFile<'_>, labels: &[&str]) -> Result<Vec<TrustedCertificate>, Error> {
    let parse = |block: &blocks::Block, der| {
        Ok((Cert::parse(der).map_err(|error| error.to_string())?.der.to_vec().into(), block.settings))
    };
    file.some("certificate", file.parse(|label| labels.contains(&label), parse)?)
}

/// Whether a file holds CRLs and nothing else.
pub fn holds_only_crls(path: impl AsRef<Path>) -> bool {
    KeyFile::read_large(path.as_ref())
        .is_ok_and(|file| !file.blocks.is_empty() && file.blocks.iter().all(|block| block.label == CRL))
}

/// Reads the contents of every PEM block with this label. A damaged one, or none at all, is an error.
pub fn read_labelled(path: impl AsRef<Path>, label: &str) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    let file = KeyFile::read(path.as_ref())?;
    let found = file.parse(|found| found == label, |_, der| Ok(der.to_vec().into()))?;
    file.some(&format!("{label} block"), found)
}

/// The label of each block in a file, damaged blocks included.
pub fn labels(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    Ok(KeyFile::read(path.as_ref())?.blocks.into_iter().map(|block| block.label).collect())
}

/// Writes `contents` as one PEM block, in the manner of [`write_secret`].
pub fn write_labelled(
    path: impl AsRef<Path>,
    label: &str,
    contents: &[u8],
    if_exists: IfExists,
) -> Result<(), Error> {
    write_secret(&path, labelled(path.as_ref(), label, contents)?.as_bytes(), if_exists)
}

/// Writes `contents` as one PEM block, replacing any file that exists.
pub fn replace_labelled(
    path: impl AsRef<Path>,
    label: &str,
    contents: &[u8],
    access: Access,
) -> Result<(), Error> {
    write::write(&path, labelled(path.as_ref(), label, contents)?.as_bytes(), access)
}

fn labelled(path: &Path, label: &str, contents: &[u8]) -> Result<Zeroizing<String>, Error> {
    Ok(encode_string(label, LineEnding::LF, contents).map_err(|error| Error::file(path, error))?.into())
}

/// Warns through `tracing` if every user of the machine can change a file or folder that holds keys or decides who is trusted.
pub fn warn_if_anyone_can_write(path: &Path) {
    #[cfg(unix)]
    if path.metadata().is_ok_and(|about| {
        (about.is_file() || about.is_dir()) && std::os::unix::fs::MetadataExt::mode(&about) & 0o002 != 0
    }) {
        let path = crate::text::path(path);
        tracing::warn!("everyone on this machine can write to {path}; `chmod o-w` stops that");
    }
}

pub(crate) fn certificates_pem(certificates: &[CertificateDer<'_>]) -> Result<String, Error> {
    certificates.iter().map(|der| public_pem(CERTIFICATE, der)).collect()
}

pub(crate) fn public_pem(label: &str, der: &[u8]) -> Result<String, Error> {
    encode_string(label, LineEnding::LF, der).map_err(Error::issue)
}
