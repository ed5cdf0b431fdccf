//! Errors about this side's own files, credentials and CA.

use std::io;
use std::path::{Path, PathBuf};

use crate::{ChainError, text};

/// Why a file, credential or CA could not be used. The message names the file, the block and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused an operation.
    #[error("cannot {action} {}: {cause}", text::path(path))]
    #[non_exhaustive]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's answer.
        cause: io::Error,
    },
    /// A file or folder does not hold what it should.
    #[error("{}: {reason}", text::path(path))]
    #[non_exhaustive]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong, and in which block.
        reason: String,
    },
    /// Writing would replace something, and the caller did not allow that.
    #[error("{} already exists", text::path(path))]
    #[non_exhaustive]
    Exists {
        /// What is in the way.
        path: PathBuf,
    },
    /// A folder holds no certificate authority.
    #[error("{} holds no certificate authority", text::path(path))]
    #[non_exhaustive]
    NoAuthority {
        /// The folder.
        path: PathBuf,
    },
    /// The work takes the root's key, which is not in the authority's folder.
    #[error("this takes the root's key, and {} is not there", text::path(path))]
    #[non_exhaustive]
    RootKeyAbsent {
        /// Where it was looked for.
        path: PathBuf,
    },
    /// A private key belongs to no certificate in its chain.
    #[error("{key} does not match {certificate}")]
    #[non_exhaustive]
    KeyMismatch {
        /// Describes the key.
        key: String,
        /// Describes the chain's first certificate.
        certificate: String,
    },
    /// The work takes a private key that lives in a device or behind a service.
    #[error("the private key is not held in this process")]
    KeyIsExternal,
    /// One of this side's own certificates is malformed or out of date.
    #[error("{}{cause}", prefix(path.as_deref()))]
    #[non_exhaustive]
    Chain {
        /// The file that the chain came from, if any.
        path: Option<PathBuf>,
        /// What is wrong with it.
        cause: ChainError,
    },
    /// A revocation list is malformed, out of date or wrongly signed.
    #[error("{}{reason}", prefix(path.as_deref()))]
    #[non_exhaustive]
    Crl {
        /// The file that the list came from, if any.
        path: Option<PathBuf>,
        /// What is wrong with it.
        reason: String,
    },
    /// None of the certificates given can serve as a trust anchor.
    #[error("no usable root certificate in {origin}: {reason}")]
    #[non_exhaustive]
    NoRoots {
        /// Where the certificates came from.
        origin: String,
        /// What was skipped, and why.
        reason: String,
    },
    /// A trust file holds a certificate that a CA issued to a server or a client.
    #[error(
        "{origin} holds \"{subject}\", which is a peer's own certificate and no CA's. Trusting its chain would \
         admit every peer of its CA. Give the CA's root alone, and choose a client with --allow or a server \
         with --name"
    )]
    #[non_exhaustive]
    EndEntity {
        /// Where the certificates came from.
        origin: String,
        /// That certificate's subject.
        subject: String,
    },
    /// A name cannot go into a certificate.
    #[error("\"{}\" is not a DNS name, IP address or URI: {reason}", text::printable(name))]
    #[non_exhaustive]
    Name {
        /// The name as given.
        name: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The CA could not make a key or certificate as asked.
    #[error("cannot issue the certificate: {reason}")]
    #[non_exhaustive]
    Issue {
        /// The cause.
        reason: String,
    },
}

fn prefix(path: Option<&Path>) -> String {
    path.map(|path| format!("{}: ", text::path(path))).unwrap_or_default()
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }

    pub(crate) fn issue(reason: impl ToString) -> Self {
        Self::Issue { reason: reason.to_string() }
    }
}
