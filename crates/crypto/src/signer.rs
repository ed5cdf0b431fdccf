//! Private keys that live in a device or behind a service.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use crate::{Error, KeyAlgorithm, PrivateKey, PublicKey, Secret, SignatureScheme};

/// Why a device or service could not use its key. The text may be logged, so it must hold no secret.
pub type KeyError = Box<dyn std::error::Error + Send + Sync>;

/// A signing key that lives outside this process. [`KeyHandle::from_signer`] puts it to use.
pub trait Signer: Send + Sync + 'static {
    /// The public half of the key.
    fn public_key(&self) -> &PublicKey;

    /// Whether [`Signer::sign`] blocks its thread. If so, it is run off the event loop.
    fn is_blocking(&self) -> bool;

    /// Signs the whole `message`, which is not hashed yet. The result is encoded as in TLS, so ECDSA uses DER.
    fn sign(
        &self,
        scheme: SignatureScheme,
        message: &[u8],
    ) -> impl Future<Output = Result<Vec<u8>, KeyError>> + Send;
}

/// A KEM key that lives outside this process. [`KeyHandle::from_decapsulator`] puts it to use.
pub trait Decapsulator: Send + Sync + 'static {
    /// The public half of the key.
    fn public_key(&self) -> &PublicKey;

    /// Whether [`Decapsulator::decapsulate`] blocks its thread. If so, it is run off the event loop.
    fn is_blocking(&self) -> bool;

    /// Recovers the shared secret. The `ciphertext` comes from the peer, and may have any length.
    fn decapsulate(&self, ciphertext: &[u8]) -> impl Future<Output = Result<Secret, KeyError>> + Send;
}

/// A private key, wherever it lives. A [`PrivateKey`] converts into one. Cloning is cheap.
#[derive(Clone)]
pub struct KeyHandle(Location);

#[derive(Clone)]
enum Location {
    Memory(PrivateKey),
    External(Arc<ExternalKey>),
}

struct ExternalKey {
    public_key: PublicKey,
    is_blocking: bool,
    operation: Operation,
}

enum Operation {
    Sign(Box<SignFn>),
    Decapsulate(Box<dyn Fn(Vec<u8>) -> KeyFuture<Secret> + Send + Sync>),
    None,
}

type SignFn = dyn Fn(SignatureScheme, Vec<u8>) -> KeyFuture<Vec<u8>> + Send + Sync;
type KeyFuture<T> = Pin<Box<dyn Future<Output = Result<T, KeyError>> + Send>>;

impl KeyHandle {
    /// A key that `signer` holds. Fails if its public key is a KEM key.
    pub fn from_signer(signer: impl Signer) -> Result<Self, Error> {
        if signer.public_key().algorithm().is_kem() {
            return Err(Error::CannotSign);
        }
        let (public_key, is_blocking) = (signer.public_key().clone(), signer.is_blocking());
        let signer = Arc::new(signer);
        let operation = Operation::Sign(Box::new(move |scheme, message| {
            let signer = signer.clone();
            Box::pin(async move { signer.sign(scheme, &message).await })
        }));
        Ok(Self::external(ExternalKey { public_key, is_blocking, operation }))
    }

    /// A key that `decapsulator` holds. Fails if its public key is a signing key.
    pub fn from_decapsulator(decapsulator: impl Decapsulator) -> Result<Self, Error> {
        if !decapsulator.public_key().algorithm().is_kem() {
            return Err(Error::NotKem);
        }
        let (public_key, is_blocking) = (decapsulator.public_key().clone(), decapsulator.is_blocking());
        let decapsulator = Arc::new(decapsulator);
        let operation = Operation::Decapsulate(Box::new(move |ciphertext| {
            let decapsulator = decapsulator.clone();
            Box::pin(async move { decapsulator.decapsulate(&ciphertext).await })
        }));
        Ok(Self::external(ExternalKey { public_key, is_blocking, operation }))
    }

    /// A key that can do nothing by itself, for a caller who drives the TLS engine and answers its requests.
    pub fn public_only(public_key: PublicKey) -> Self {
        Self::external(ExternalKey { public_key, is_blocking: false, operation: Operation::None })
    }

    fn external(key: ExternalKey) -> Self {
        Self(Location::External(Arc::new(key)))
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        match &self.0 {
            Location::Memory(key) => key.public_key(),
            Location::External(key) => &key.public_key,
        }
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.public_key().algorithm()
    }

    /// The key itself, if it is in this process's memory.
    pub fn private_key(&self) -> Result<&PrivateKey, Error> {
        match &self.0 {
            Location::Memory(key) => Ok(key),
            Location::External(_) => Err(Error::KeyIsExternal),
        }
    }

    /// Whether using the key holds a thread for a millisecond or more, and so belongs off an event loop.
    pub fn is_blocking(&self) -> bool {
        match &self.0 {
            Location::Memory(key) => key.algorithm().is_slow(),
            Location::External(key) => key.is_blocking,
        }
    }

    /// Signs `message`. A signature from outside this process is [checked](Self::check_signature) first.
    pub async fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error> {
        let operation = match &self.0 {
            Location::Memory(key) => return key.sign(scheme, message),
            Location::External(key) => &key.operation,
        };
        match operation {
            Operation::Sign(sign) => {
                self.check_signature(scheme, message, sign(scheme, message.into()).await)
            }
            Operation::Decapsulate(_) => Err(Error::CannotSign),
            Operation::None => Err(Error::KeyIsExternal),
        }
    }

    /// Verifies what an external signer returned. A faulty signature can reveal its key, so no peer may see one.
    pub fn check_signature(
        &self,
        scheme: SignatureScheme,
        message: &[u8],
        outcome: Result<Vec<u8>, KeyError>,
    ) -> Result<Vec<u8>, Error> {
        let signature = outcome?;
        self.public_key().verify(scheme, message, &signature).or(Err(Error::SignerMismatch))?;
        Ok(signature)
    }

    /// Recovers the secret in a KEM ciphertext.
    pub async fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error> {
        let operation = match &self.0 {
            Location::Memory(key) => return key.decapsulate(ciphertext),
            Location::External(key) => &key.operation,
        };
        match operation {
            Operation::Decapsulate(decapsulate) => Ok(decapsulate(ciphertext.into()).await?),
            Operation::Sign(_) => Err(Error::NotKem),
            Operation::None => Err(Error::KeyIsExternal),
        }
    }
}

impl From<PrivateKey> for KeyHandle {
    fn from(key: PrivateKey) -> Self {
        Self(Location::Memory(key))
    }
}

impl From<KeyError> for Error {
    fn from(cause: KeyError) -> Self {
        Self::ExternalKeyFailed(cause.to_string())
    }
}

impl fmt::Debug for KeyHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyHandle({})", self.algorithm())
    }
}
