//! Reading and writing key and certificate files.
//!
//! One reader serves every caller. It takes PEM or DER, and repairs neither.

pub(crate) mod blocks;
pub(crate) mod bundles;
pub(crate) mod encrypted;
mod key_file;
pub(crate) mod keys;
#[cfg(unix)]
mod lock;
mod pem;
mod text;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use der::pem::{LineEnding, encode_string};
use rustls_pki_types::CertificateDer;
use zeroize::Zeroizing;

use self::blocks::{Block, CERTIFICATE, CRL, REQUEST};
pub use self::encrypted::PassphraseSource;
pub use self::key_file::KeyFile;
pub(crate) use self::keys::key_pem;
pub use self::keys::{
    public_key_pem, read_private_key, read_private_key_with, read_public_key, read_public_key_with,
    write_private_key, write_private_key_as, write_private_keys,
};
#[cfg(unix)]
pub use self::lock::FileLock;
pub use self::text::{
    PASSPHRASE_VARIABLE, decode_text, passphrase_in_environment, read_passphrase, read_secret_text, read_text,
};
pub use self::write::{
    Access, AtomicFile, create_folder, remove_leftovers, write, write_public, write_secret,
};
pub(crate) use self::write::{create_private_folder, lock_folder, mend_pair, place, write_pair};
use crate::Error;
use crate::cert::Cert;
use crate::text::{list, printable};
use crate::trust::Settings;

const MAX_FILE_SIZE: usize = 4 << 20;
pub(crate) const MAX_CRL_FILE_SIZE: usize = 256 << 20;

pub(crate) const MALFORMED_CRL: &str = "it is not a well-formed CRL";
pub(crate) const MALFORMED_REQUEST: &str = "it is not a well-formed signing request";

/// Reads every certificate in a file, in order. A damaged one, or none at all, is an error.
pub fn read_certificates(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    read_all(path.as_ref(), "certificate", CERTIFICATE, |der| {
        Cert::parse(der).map_err(|error| error.to_string())?;
        Ok(der.to_vec().into())
    })
}

/// Like [`read_certificates`], with the trust settings of each, and with those that the settings reject.
pub(crate) fn read_trusted(path: &Path) -> Result<Vec<(CertificateDer<'static>, Settings)>, Error> {
    let contents = Contents::read(path)?;
    let found = contents.parse(
        |label| [CERTIFICATE, bundles::DISTRUSTED].contains(&label),
        |block, der| {
            Cert::parse(der).map_err(|error| error.to_string())?;
            Ok((der.to_vec().into(), block.settings))
        },
    )?;
    contents.some("certificate", found)
}

/// Reads the DER of every CRL in a file, in order. A damaged one, or none at all, is an error.
pub fn read_crls(path: impl AsRef<Path>) -> Result<Vec<Vec<u8>>, Error> {
    let contents = Contents::read_large(path.as_ref())?;
    contents.some("CRL", contents.parse(|label| label == CRL, |_, der| shaped(der, CRL, MALFORMED_CRL))?)
}

/// Whether a file holds CRLs and nothing else.
pub fn holds_only_crls(path: impl AsRef<Path>) -> bool {
    Contents::read_large(path.as_ref())
        .is_ok_and(|file| !file.blocks.is_empty() && file.blocks.iter().all(|block| block.label == CRL))
}

/// Reads the DER of the one signing request (PKCS#10) in a file. Its signature is not checked.
pub fn read_request(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    let contents = Contents::read(path.as_ref())?;
    let mut requests =
        contents.parse(|label| label == REQUEST, |_, der| shaped(der, REQUEST, MALFORMED_REQUEST))?;
    requests.dedup();
    contents.only("signing requests", contents.some("signing request", requests)?)
}

fn shaped(der: &[u8], label: &str, otherwise: &str) -> Result<Vec<u8>, String> {
    if blocks::label_of(der) == Some(label) { Ok(der.to_vec()) } else { Err(otherwise.into()) }
}

/// Reads the contents of every PEM block with this label. A damaged one, or none at all, is an error.
pub fn read_labelled(path: impl AsRef<Path>, label: &str) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    read_all(path.as_ref(), &format!("{label} block"), label, |der| Ok(der.to_vec().into()))
}

/// The label of each block in a file, damaged blocks included.
pub fn labels(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    Ok(Contents::read(path.as_ref())?.blocks.into_iter().map(|block| block.label).collect())
}

/// Writes `contents` as one PEM block, in the manner of [`write_secret`].
pub fn write_labelled(
    path: impl AsRef<Path>,
    label: &str,
    contents: &[u8],
    force: bool,
) -> Result<(), Error> {
    write_secret(&path, labelled(path.as_ref(), label, contents)?.as_bytes(), force)
}

/// Writes `contents` as one PEM block, replacing any file that exists.
pub fn replace_labelled(
    path: impl AsRef<Path>,
    label: &str,
    contents: &[u8],
    access: Access,
) -> Result<(), Error> {
    write(&path, labelled(path.as_ref(), label, contents)?.as_bytes(), access)
}

fn labelled(path: &Path, label: &str, contents: &[u8]) -> Result<Zeroizing<String>, Error> {
    encode_string(label, LineEnding::LF, contents)
        .map(Zeroizing::new)
        .map_err(|error| Error::file(path, error))
}

fn read_all<T>(
    path: &Path,
    what: &str,
    label: &str,
    parse: impl Fn(&[u8]) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let contents = Contents::read(path)?;
    contents.some(what, contents.parse(|found| found == label, |_, der| parse(der))?)
}

/// The blocks of a file, which is read once because it may be a pipe.
pub(crate) struct Contents<'a> {
    pub path: &'a Path,
    pub blocks: Vec<Block>,
    /// What to say if there are no blocks.
    no_blocks: &'static str,
}

impl<'a> Contents<'a> {
    pub fn read(path: &'a Path) -> Result<Self, Error> {
        Ok(Self::new(path, &read(path)?))
    }

    /// For CRLs, which can be far larger than keys and are no secret.
    pub fn read_large(path: &'a Path) -> Result<Self, Error> {
        let (file, limit) = (File::open(path).map_err(Error::io("read", path))?, MAX_CRL_FILE_SIZE as u64);
        let (size, mut bytes) = (file.metadata().map_or(0, |about| about.len()), Zeroizing::new(Vec::new()));
        if size <= limit {
            bytes.reserve(size as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(Error::file(path, "it is over 256 MiB, too large for a CRL file"));
        }
        Ok(Self::new(path, &bytes))
    }

    fn new(path: &'a Path, bytes: &[u8]) -> Self {
        let no_blocks = match bytes {
            _ if bytes.len() < 64 && decode_text(bytes).trim().is_empty() => "the file is empty",
            _ if text::lacks_byte_order_mark(bytes) => text::NO_BYTE_ORDER_MARK,
            _ => "it has no -----BEGIN line and is not complete DER",
        };
        Self { path, blocks: blocks::split(bytes), no_blocks }
    }

    /// Parses each block with a wanted label. Any damaged block is an error, because it may have been a wanted one.
    fn parse<'b, T>(
        &'b self,
        is_wanted: impl Fn(&str) -> bool,
        parse: impl Fn(&Block, &'b [u8]) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        ((1..).zip(&self.blocks).filter(|(_, block)| is_wanted(&block.label) || block.is_damaged()))
            .map(|(number, block)| {
                (block.contents().and_then(|der| parse(block, der)))
                    .map_err(|cause| {
                        bundles::advice(&block.label).filter(|_| block.is_damaged()).map_or(cause, Into::into)
                    })
                    .map_err(|cause| Error::file(self.path, format!("{}: {cause}", block.place(number))))
            })
            .collect()
    }

    /// Passes on what was found, or says what the file holds instead.
    pub fn some<T>(&self, what: &str, found: Vec<T>) -> Result<Vec<T>, Error> {
        if found.is_empty() {
            return Err(Error::file(self.path, format!("no {what} found: {}", self.describe())));
        }
        Ok(found)
    }

    fn only<T>(&self, plural: &str, found: Vec<T>) -> Result<T, Error> {
        let several =
            |_| Error::file(self.path, format!("it holds several different {plural}; keep only one"));
        <[_; 1]>::try_from(found).map(|[one]| one).map_err(several)
    }

    fn describe(&self) -> String {
        if self.blocks.is_empty() {
            return self.no_blocks.into();
        }
        let mut labels: Vec<_> = self.blocks.iter().map(|block| &block.label).collect();
        labels.dedup();
        let advice = labels.iter().find_map(|label| bundles::advice(label));
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        format!("it holds {}{advice}", list(labels.into_iter().map(|label| printable(label)), ", "))
    }
}

/// Warns through `tracing` if every user of the machine can change a file that holds keys or decides who is trusted.
pub fn warn_if_anyone_can_write(path: &Path) {
    #[cfg(unix)]
    if path
        .metadata()
        .is_ok_and(|about| about.is_file() && std::os::unix::fs::MetadataExt::mode(&about) & 0o002 != 0)
    {
        tracing::warn!(
            "everyone on this machine can write to {}; `chmod o-w` stops that",
            crate::text::path(path)
        );
    }
}

/// Reads a file of bounded size into memory that is wiped afterwards.
pub(crate) fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let file = File::open(path).map_err(Error::io("read", path))?;
    let size = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
    read_from(path, file, size)
}

fn read_from(path: &Path, source: impl Read, size: Option<u64>) -> Result<Zeroizing<Vec<u8>>, Error> {
    // A buffer that grew would leave copies of a key behind, and a pipe does not tell its size.
    let limit = MAX_FILE_SIZE as u64 + 1;

    let mut bytes = Zeroizing::new(Vec::with_capacity(size.unwrap_or(limit).min(limit) as usize + 1));
    source.take(limit).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(Error::file(path, "it is over 4 MiB, too large for a key or certificate file"));
    }
    Ok(bytes)
}

pub(crate) fn certificates_pem(certificates: &[CertificateDer<'_>]) -> Result<String, Error> {
    certificates
        .iter()
        .map(|der| encode_string("CERTIFICATE", LineEnding::LF, der).map_err(Error::issue))
        .collect()
}
