//! What connections share: roots, ticket keys, sessions and credentials.

use std::ffi::c_char;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use der::{Reader, SliceReader};
use kemward_pki::Crl;
use kemward_tls::ticket::{MemorySessions, ProcessStore, RotatingKeys};
use kemward_tls::{CertificateDer, Credential, Trust};

use crate::keys::KemwardKey;
use crate::memory::{KemwardOutput, bytes, guard, non_null, put_handle, text};
use crate::status::{KemwardStatus, Result, invalid};

pub const TICKET_LIFETIME: Duration = Duration::from_secs(12 * 3600);

/// Trusted roots, CRLs, a server's ticket keys and a client's tickets. Threads may share it.
pub struct KemwardContext {
    roots: Trust,
    current: Mutex<Shared>,
}

/// A context as it was when a connection was made.
#[derive(Clone)]
pub struct Shared {
    /// The roots with the CRLs.
    pub trust: Trust,
    pub crls: Arc<[Crl]>,
    /// Each connection has a configuration of its own, so the record of tickets' use must outlive that.
    pub early_data: Arc<ProcessStore>,
    pub ticket_keys: Arc<RotatingKeys>,
    pub sessions: Arc<MemorySessions>,
}

/// A certificate chain and its key. Threads may share it.
pub struct KemwardCredential(pub Credential);

impl KemwardContext {
    fn new(roots: Trust) -> Self {
        let shared = Shared {
            trust: roots.clone(),
            crls: Arc::new([]),
            early_data: Arc::default(),
            ticket_keys: Arc::new(RotatingKeys::new(TICKET_LIFETIME)),
            sessions: Arc::default(),
        };
        Self { roots, current: Mutex::new(shared) }
    }

    pub fn current(&self) -> MutexGuard<'_, Shared> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Neither an older list nor one that is left out may take back a revocation.
    fn add_crls(&self, added: Vec<Crl>) -> Result<()> {
        let mut current = self.current();
        let mut crls = current.crls.to_vec();
        let is_stale = |new: &&Crl| crls.iter().any(|old| new.has_scope_of(old) && new.is_older_than(old));
        if let Some(stale) = added.iter().find(is_stale) {
            return Err(invalid(format!("the context has a later CRL from {}", stale.issuer())));
        }
        crls.retain(|old| !added.iter().any(|new| new.has_scope_of(old)));
        crls.extend(added);
        current.trust = self.roots.with_crls(crls.iter().cloned())?;
        current.crls = crls.into();
        Ok(())
    }
}

fn split_certificates(der: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let split = || {
        let (mut reader, mut certificates) = (SliceReader::new(der)?, Vec::new());
        while !reader.is_finished() {
            certificates.push(reader.tlv_bytes()?.to_vec().into());
        }
        Ok(certificates)
    };
    split().map_err(|_: der::Error| KemwardStatus::InvalidKey.because("the certificates are not DER"))
}

/// Makes a context that trusts DER certificates, which follow one another. With none it trusts nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_context_new(
    roots: *const u8,
    roots_len: usize,
    context: *mut *mut KemwardContext,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let roots = split_certificates(bytes(roots, roots_len)?)?;
            let trust = if roots.is_empty() { Trust::nothing() } else { Trust::from_store(roots)? };
            put_handle(context, KemwardContext::new(trust))
        })
    }
}

/// Makes a context that trusts the certificates in a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_context_load(
    roots_path: *const c_char,
    context: *mut *mut KemwardContext,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || put_handle(context, KemwardContext::new(Trust::load(text(roots_path)?)?))) }
}

/// Adds PEM or DER CRLs, for connections that are made from now on. Each replaces an earlier list for the same
/// certificates. A peer whose certificate no list covers is then refused. A call that fails changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_context_add_crls(
    context: Option<&KemwardContext>,
    crls: *const u8,
    crls_len: usize,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            non_null(context)?.add_crls(Crl::parse(bytes(crls, crls_len)?, Path::new("the CRLs given"))?)
        })
    }
}

/// As `kemward_context_add_crls`, from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_context_load_crls(
    context: Option<&KemwardContext>,
    crls_path: *const c_char,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe { guard(error, || non_null(context)?.add_crls(Crl::load(text(crls_path)?)?)) }
}

/// Frees a context. Its connections live on.
#[unsafe(no_mangle)]
pub extern "C" fn kemward_context_free(context: Option<Box<KemwardContext>>) {
    drop(context);
}

/// Pairs DER certificates, which follow one another, with the leaf's key. The key may be freed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_credential_new(
    chain: *const u8,
    chain_len: usize,
    key: Option<&KemwardKey>,
    credential: *mut *mut KemwardCredential,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let chain = split_certificates(bytes(chain, chain_len)?)?;
            put_handle(credential, KemwardCredential(Credential::new(chain, non_null(key)?.0.clone())?))
        })
    }
}

/// Reads a chain and its key from files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_credential_load(
    chain_path: *const c_char,
    key_path: *const c_char,
    credential: *mut *mut KemwardCredential,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            put_handle(credential, KemwardCredential(Credential::load(text(chain_path)?, text(key_path)?)?))
        })
    }
}

/// Frees a credential. Connections that were given it keep it.
#[unsafe(no_mangle)]
pub extern "C" fn kemward_credential_free(credential: Option<Box<KemwardCredential>>) {
    drop(credential);
}
