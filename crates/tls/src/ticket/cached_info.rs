//! A server's chain as a client remembers it, and the extension that spares sending it again (RFC 7924).

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use kemward_pki::CertificateDer;

use super::origin::{put_time, read_text, read_time};
use super::{ConfigDigest, FormatError, read_versioned};
use crate::Error;
use crate::error::Result;
use crate::identity::{Fingerprint, Identities, fingerprint};
use crate::limits::{CERTIFICATE_LEN, check_size};
use crate::wire::certificate::{encode_chain, parse_chain};
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::{HEADER_LEN, HandshakeType, Message, Reader, Write};

const VERSION: u8 = 1;
/// The CachedInformationType of a Certificate message.
const CERTIFICATE: u8 = 1;

/// The chain that a server last authenticated with. It holds no secret, and is validated again at each use.
#[derive(Clone)]
pub struct KnownChain(Arc<Inner>);

struct Inner {
    server: String,
    /// The Certificate message, with its header.
    message: Vec<u8>,
    hash: OnceLock<Fingerprint>,
    is_kem: bool,
    /// Until one of these two changes, validation would pass again.
    digest: ConfigDigest,
    expires: SystemTime,
}

impl KnownChain {
    /// The name or address of the server.
    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// When it is no longer offered.
    pub fn expires(&self) -> SystemTime {
        self.0.expires
    }

    /// A versioned form for storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![VERSION, self.0.is_kem.into()];
        out.opaque::<1>(self.0.server.as_bytes());
        out.put(&self.0.digest.0);
        put_time(&mut out, self.0.expires);
        out.opaque::<3>(&self.0.message[HEADER_LEN..]);
        out
    }

    /// Reads what [`KnownChain::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> std::result::Result<Self, FormatError> {
        read_versioned(bytes, VERSION, |from| {
            let (is_kem, server) = (from.u8()? == 1, read_text(from.filled::<1>()?)?);
            let (digest, expires, body) =
                (ConfigDigest(from.array()?), read_time(from)?, from.vector::<3>()?.bytes());
            check_size("chain", body.len(), CERTIFICATE_LEN)?;
            let mut message = Vec::new();
            HandshakeType::CERTIFICATE.encode(&mut message, |out| out.put(body));
            let hash = OnceLock::new();
            let known = Self(Arc::new(Inner { server, message, hash, is_kem, digest, expires }));
            known.chain().map(|_| known)
        })
    }

    /// The chain that `server` has just sent, and authenticated with as `identities` says.
    pub(crate) fn new(
        server: String,
        chain: &[CertificateDer<'_>],
        identities: &Identities,
        digest: ConfigDigest,
    ) -> Self {
        let mut message = Vec::with_capacity(chain.iter().map(|certificate| certificate.len() + 16).sum());
        HandshakeType::CERTIFICATE.encode(&mut message, |out| encode_chain(out, chain));
        let (is_kem, expires, hash) =
            (identities.method.kem().is_some(), identities.expires, OnceLock::new());
        Self(Arc::new(Inner { server, message, hash, is_kem, digest, expires }))
    }

    pub(crate) fn is_usable(&self, digest: ConfigDigest, now: SystemTime) -> bool {
        self.0.digest == digest && now < self.0.expires
    }

    pub(crate) fn is_kem(&self) -> bool {
        self.0.is_kem
    }

    pub(crate) fn chain(&self) -> Result<Vec<CertificateDer<'static>>> {
        parse_chain(Message { kind: HandshakeType::CERTIFICATE, bytes: &self.0.message })
    }

    fn fingerprint(&self) -> &Fingerprint {
        self.0.hash.get_or_init(|| fingerprint(&self.0.message))
    }

    pub(crate) fn offer(&self, out: &mut Vec<u8>, offered: &mut Offered) {
        offered.encode(Extension::CachedInfo, out, |out| {
            out.vector::<2>(|out| {
                out.push(CERTIFICATE);
                out.opaque::<1>(self.fingerprint());
            });
        });
    }

    /// The chain that a Certificate message names in place of holding it.
    pub(crate) fn expand(&self, message: Message<'_>) -> Result<Vec<CertificateDer<'static>>> {
        if message.body().all(Reader::filled::<1>)?.bytes() != self.fingerprint() {
            return Err(Error::Illegal("it names a cached certificate that was not offered"));
        }
        self.chain()
    }
}

impl fmt::Debug for KnownChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownChain").field("server", &self.0.server).finish_non_exhaustive()
    }
}

/// Whether a ClientHello says that its sender has the Certificate message with this fingerprint.
pub fn client_has(extensions: &Extensions<'_>, fingerprint: &Fingerprint) -> Result<bool> {
    let mut has_it = false;
    extensions.get(Extension::CachedInfo, |body| {
        body.filled::<2>()?.each(|list| {
            has_it |= (list.u8()?, list.filled::<1>()?.bytes()) == (CERTIFICATE, fingerprint);
            Ok(())
        })
    })?;
    Ok(has_it)
}

pub fn acknowledge(out: &mut Vec<u8>) {
    Extension::CachedInfo.encode(out, |out| out.opaque::<2>(&[CERTIFICATE]));
}

/// Whether EncryptedExtensions says that the Certificate message will only name the chain.
pub fn is_acknowledged(extensions: &Extensions<'_>) -> Result<bool> {
    match extensions.get(Extension::CachedInfo, Reader::filled::<2>)?.map(Reader::bytes) {
        None => Ok(false),
        Some([CERTIFICATE]) => Ok(true),
        Some(_) => Err(Error::Illegal("it acknowledges cached information that was not offered")),
    }
}
