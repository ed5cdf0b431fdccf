//! A server's chain as a client remembers it, and the extension that spares sending it again (RFC 7924).

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use kemward_crypto::Hash;
use kemward_pki::{CertificateDer, ServerName};

use crate::error::Result;
use crate::established::Established;
use crate::limits::{CERTIFICATE_LEN, check_size};
use crate::ticket::provenance::{put_time, read_text, read_time};
use crate::ticket::{FormatError, Scope, Session, SessionStore, read_versioned};
use crate::wire::certificate::{encode_chain, parse_chain};
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::{HEADER_LEN, Kind, Message, Reader, Write};
use crate::{Authentication, ClientConfig, Error};

const VERSION: u8 = 1;
/// The CachedInformationType of a Certificate message.
const CERTIFICATE: u8 = 1;

pub type Fingerprint = [u8; 32];

pub fn fingerprint(bytes: &[u8]) -> Fingerprint {
    let digest = Hash::Sha256.digest(bytes);
    std::array::from_fn(|at| digest[at])
}

/// The chain that a server last authenticated with. It holds no secret, and is validated again at each use.
#[derive(Clone)]
pub struct KnownChain(Arc<Inner>);

struct Inner {
    server: String,
    /// The Certificate message, with its header.
    message: Vec<u8>,
    fingerprint: OnceLock<Fingerprint>,
    is_kem: bool,
    /// Until one of these two changes, validation would pass again.
    scope: Scope,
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
        out.put(&self.0.scope.0);
        put_time(&mut out, self.0.expires);
        out.opaque::<3>(&self.0.message[HEADER_LEN..]);
        out
    }

    /// Reads what [`KnownChain::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> std::result::Result<Self, FormatError> {
        read_versioned(bytes, VERSION, |from| {
            let (is_kem, server) = (from.u8()? == 1, read_text(from.filled::<1>()?)?);
            let (scope, expires, body) =
                (Scope(from.array()?), read_time(from)?, from.vector::<3>()?.bytes());
            check_size("chain", body.len(), CERTIFICATE_LEN)?;
            let mut message = Vec::new();
            Kind::CERTIFICATE.encode(&mut message, |out| out.put(body));
            let known = Self(Arc::new(Inner {
                server,
                message,
                fingerprint: OnceLock::new(),
                is_kem,
                scope,
                expires,
            }));
            known.chain().map(|_| known)
        })
    }

    pub(crate) fn recall(config: &ClientConfig, name: &ServerName<'_>, now: SystemTime) -> Option<Self> {
        let known = config.side().sessions.as_ref()?.recall_chain(&Session::key(name))?;
        (known.0.scope == config.side().scope && now < known.0.expires).then_some(known)
    }

    pub(crate) fn is_kem(&self) -> bool {
        self.0.is_kem
    }

    pub(crate) fn chain(&self) -> Result<Vec<CertificateDer<'static>>> {
        parse_chain(Message { kind: Kind::CERTIFICATE, bytes: &self.0.message })
    }

    fn fingerprint(&self) -> &Fingerprint {
        self.0.fingerprint.get_or_init(|| fingerprint(&self.0.message))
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

/// Keeps the chain that a server has just sent in full.
pub fn remember(store: &dyn SessionStore, name: &ServerName<'_>, established: &Established, scope: Scope) {
    let (report, chain) = (established.protection(), established.peer_certificates());
    if chain.is_empty() || report.cached_certificate || report.authentication == Authentication::KemPdk {
        return;
    }
    let mut message = Vec::with_capacity(chain.iter().map(|certificate| certificate.len() + 16).sum());
    Kind::CERTIFICATE.encode(&mut message, |out| encode_chain(out, chain));
    let (server, is_kem, expires) =
        (Session::key(name), report.authentication == Authentication::Kem, established.expires());
    store.remember_chain(KnownChain(Arc::new(Inner {
        server,
        message,
        fingerprint: OnceLock::new(),
        is_kem,
        scope,
        expires,
    })));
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
