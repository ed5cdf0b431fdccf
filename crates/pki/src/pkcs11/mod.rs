//! Keys in an HSM or a smart card, named by a PKCS#11 URI (RFC 7512).
//!
//! [`Credential::load_with`](crate::Credential::load_with) takes such a URI in place of a key's path.
//! docs/guide/hsm.md describes the URI, the PIN and the limits.

mod failure;
mod mechanism;
mod module;
pub(crate) mod reference;
mod session;
mod token;
mod uri;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cryptoki::object::{Attribute, AttributeType, ObjectHandle};
use cryptoki::session::Session;
use cryptoki::slot::TokenInfo;
use kemward_crypto::{KeyError, KeyHandle, PublicKey, Secret, SignatureScheme, Signer};
use pollster::block_on;
use rustls_pki_types::CertificateDer;

use self::failure::Failure;
use self::session::Key;
use self::token::Token;
use self::uri::Uri;
use crate::files::{self, PassphraseSource};
pub use crate::text::{is_pkcs11_uri as is_uri, without_pin};
use crate::x509::cert::Cert;
use crate::{Error, text};

/// It is below the usual timeout of a handshake, so that the log blames the token and not the peer.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Loading a key and signing as a CA may wait for a person at a PIN pad.
const LONG_TIMEOUT: Duration = Duration::from_secs(30);
/// No certificate, CRL or handshake reads like this, so its signature is of no use to anyone.
const TRIAL_MESSAGE: &[u8] = b"Kemward checks that this key matches its certificate.";

struct TokenSigner {
    /// The URI, as messages show it.
    name: String,
    token: Arc<Token>,
    key: Arc<Key>,
    public_key: PublicKey,
    timeout: Duration,
    is_failing: AtomicBool,
}

impl Signer for TokenSigner {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    fn is_blocking(&self) -> bool {
        false
    }

    async fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let (name, key, message) = (&self.name, self.key.clone(), message.to_vec());
        let sign = move |session: &Session, handle| mechanism::sign(session, handle, scheme, &message);
        let outcome = self.token.run(self.timeout, move |worker| worker.with_key(&key, true, sign)).await;
        // What a client can cause by its choice of scheme is told for that handshake alone.
        match &outcome {
            Ok(_) if self.is_failing.swap(false, Ordering::Relaxed) => tracing::info!("{name} signs again"),
            Ok(_) | Err(Failure::Lasting(_)) => {}
            Err(_) if self.is_failing.swap(true, Ordering::Relaxed) => {}
            Err(failure) => tracing::warn!("{name} cannot sign until its token is back: {failure}"),
        }
        outcome.map_err(|failure| format!("{name}: {failure}").into())
    }
}

/// Logs in, and finds the certificate in `chain` that the key belongs to.
///
/// Many tokens hold no public key or will not show it, so a trial signature decides.
pub(crate) fn open(
    uri: &Path,
    (chain_path, chain): (&Path, &[CertificateDer<'_>]),
    passphrase: &dyn PassphraseSource,
) -> Result<KeyHandle, Error> {
    let (name, uri) = (text::path(uri), parse(uri)?);
    let failed = |failure: Failure| Error::file(Path::new(&name), failure);
    let (token, about) = find_token(&uri).map_err(failed)?;
    let earlier = lock(&token.pin).clone();
    let ask = || passphrase.passphrase(Path::new(&name)).or_else(|cause| earlier.clone().ok_or(cause));
    let pin = pin(&uri, needs_pin(&about).then_some(ask))
        .map_err(|cause| Error::file(Path::new(&name), format!("the token needs its PIN: {cause}")))?;

    let certs = Vec::from_iter(chain.iter().filter_map(|der| Cert::parse(der).ok()));
    let candidates = Vec::from_iter(certs.iter().filter_map(Candidate::new));
    let key = Arc::new(Key { filter: uri.key, pin });
    let (own_key, find) =
        (key.clone(), move |session: &Session, handle| find_match(session, handle, &candidates));
    let found = block_on(token.run(LONG_TIMEOUT, move |worker| worker.with_key(&own_key, false, find)));
    let Candidate { public_key, is_ca, .. } = found.map_err(failed)?.ok_or_else(|| Error::KeyMismatch {
        key: format!("the key {name}"),
        certificate: format!("any ML-DSA, ECDSA, Ed25519 or RSA certificate in {}", text::path(chain_path)),
    })?;

    if earlier.is_some() && key.pin.is_some() && earlier != key.pin {
        tracing::warn!("{name} has a new PIN, which a token that is logged in checks only at the next login");
    }
    *lock(&token.pin) = key.pin.clone().or(earlier);
    token.allow_sessions(about.max_session_count());
    let timeout = if is_ca { LONG_TIMEOUT } else { HANDSHAKE_TIMEOUT };
    KeyHandle::from_signer(TokenSigner { name, token, key, public_key, timeout, is_failing: false.into() })
        .map_err(Error::issue)
}

/// The URI that a CA's `key` is or holds, if opening it will ask for a PIN. A caller can then ask ahead of time.
pub fn asks_for_pin(key: &Path) -> Result<Option<PathBuf>, Error> {
    let key = reference::follow(key)?;
    if !is_uri(&key) {
        return Ok(None);
    }
    let uri = parse(&key)?;
    let (_, about) =
        find_token(&uri).map_err(|failure| Error::file(Path::new(&text::path(&key)), failure))?;
    Ok((uri.pin.is_none() && uri.pin_file.is_none() && needs_pin(&about)).then_some(key))
}

fn find_token(uri: &Uri) -> Result<(Arc<Token>, TokenInfo), Failure> {
    let token = Token::get(&uri.module, &uri.token)?;
    let about = block_on(token.run(LONG_TIMEOUT, |worker| worker.token_info()))?;
    Ok((token, about))
}

fn needs_pin(token: &TokenInfo) -> bool {
    token.login_required() && !token.protected_authentication_path()
}

fn parse(uri: &Path) -> Result<Uri, Error> {
    let parsed = uri.to_str().ok_or_else(|| "it is not UTF-8".into()).and_then(Uri::parse);
    parsed.map_err(|cause| Error::file(Path::new(&text::path(uri)), cause))
}

fn pin(uri: &Uri, ask: Option<impl FnOnce() -> Result<Secret, String>>) -> Result<Option<Secret>, String> {
    let pin = match (&uri.pin, &uri.pin_file) {
        (Some(pin), _) => Some(pin.clone()),
        // A reload would wait on a pipe for ever.
        (_, Some(file)) if file.metadata().is_ok_and(|about| !about.is_file()) => {
            return Err(format!("{} is not a regular file", text::path(file)));
        }
        (_, Some(file)) => Some(files::read_passphrase(file)?),
        _ => ask.map(|ask| ask()).transpose()?,
    };
    match pin {
        Some(pin) if pin.expose().is_empty() => Err("the one given is empty".into()),
        pin => Ok(pin),
    }
}

/// A certificate's key, with a scheme that it will really be used with.
#[derive(Clone)]
struct Candidate {
    public_key: PublicKey,
    scheme: SignatureScheme,
    is_ca: bool,
}

impl Candidate {
    fn new(cert: &Cert<'_>) -> Option<Self> {
        let (public_key, is_ca) = (cert.public_key().ok()?.clone(), cert.is_ca());
        let scheme = match is_ca {
            true => public_key.try_default_scheme().ok()?,
            false => (public_key.algorithm().schemes())
                .find(|&scheme| scheme.signs_handshakes() && public_key.allows(scheme))?,
        };
        Some(Self { public_key, scheme, is_ca })
    }
}

fn find_match(
    session: &Session,
    key: ObjectHandle,
    candidates: &[Candidate],
) -> Result<Option<Candidate>, Failure> {
    let attributes =
        session.get_attributes(key, &[AttributeType::KeyType, AttributeType::AlwaysAuthenticate])?;
    if attributes.contains(&Attribute::AlwaysAuthenticate(true)) {
        let reason =
            "the key wants its PIN for every signature (CKA_ALWAYS_AUTHENTICATE); use a key that does not";
        return Err(Failure::Lasting(reason.into()));
    }
    let fits = |candidate: &&Candidate| {
        mechanism::key_type(candidate.scheme)
            .is_some_and(|kind| attributes.contains(&Attribute::KeyType(kind)))
    };
    let mut first_failure = None;
    for candidate in candidates.iter().filter(fits) {
        match mechanism::sign(session, key, candidate.scheme, TRIAL_MESSAGE) {
            Ok(signature)
                if candidate.public_key.verify(candidate.scheme, TRIAL_MESSAGE, &signature).is_ok() =>
            {
                return Ok(Some(candidate.clone()));
            }
            Ok(_) => {}
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }
    first_failure.map_or(Ok(None), Err)
}

/// No holder leaves what these locks guard half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
