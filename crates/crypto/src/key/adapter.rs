//! What a library must be wrapped in to serve a row of the key table.

use crate::sign::Signer;
use crate::{Error, KeyForm, Secret};

/// An adapter over a library's key pairs. Keys cross it as the contents of PKCS#8's privateKey field.
pub(crate) trait KeyType: Sync {
    fn generate(&self) -> Result<Secret, Error>;

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error>;

    /// Makes a key that is ready for use. An adapter overrides this where loading repeats much of
    /// the work of generating.
    fn generate_loaded(&self) -> Result<Loaded, Error> {
        self.load(self.generate()?.expose())
    }

    /// Checks the form of the contents of a SubjectPublicKeyInfo's bit string.
    ///
    /// The library's verifiers would also take a whole SubjectPublicKeyInfo in their place, so a
    /// certificate could hold a key that no other implementation reads.
    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error>;

    fn can_generate(&self) -> bool {
        true
    }

    /// Rewrites a [`Loaded::private_key`] in another form.
    fn encode_as(&self, _private_key: &[u8], _form: KeyForm) -> Result<Secret, Error> {
        Err(Error::NoSuchForm("only ML-DSA and ML-KEM keys have a choice of forms"))
    }

    /// Returns a ciphertext and the secret that it carries.
    fn encapsulate(&self, _public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        Err(Error::NotKem)
    }

    /// Makes the privateKey field from a KEM key's bare bytes.
    fn wrap_raw(&self, _raw: &[u8]) -> Result<Secret, Error> {
        Err(Error::NotKem)
    }

    /// Finds a KEM key's bare bytes in a [`Loaded::private_key`].
    fn unwrap_raw<'a>(&self, _private_key: &'a [u8]) -> Result<&'a [u8], Error> {
        Err(Error::NotKem)
    }
}

pub(crate) struct Loaded {
    pub(crate) operation: Operation,
    /// The contents of the SubjectPublicKeyInfo's bit string.
    pub(crate) public_key: Vec<u8>,
    /// The private key in the form that we write.
    pub(crate) private_key: Secret,
}

/// What a private key does.
pub(crate) enum Operation {
    Sign(Box<dyn Signer>),
    Decapsulate(Box<dyn Decapsulator>),
}

impl Operation {
    pub(crate) fn signer(&self) -> Result<&dyn Signer, Error> {
        match self {
            Self::Sign(signer) => Ok(signer.as_ref()),
            Self::Decapsulate(_) => Err(Error::CannotSign),
        }
    }

    pub(crate) fn decapsulator(&self) -> Result<&dyn Decapsulator, Error> {
        match self {
            Self::Decapsulate(decapsulator) => Ok(decapsulator.as_ref()),
            Self::Sign(_) => Err(Error::NotKem),
        }
    }
}

pub(crate) trait Decapsulator: Send + Sync {
    fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error>;
}

pub(crate) const FOREIGN_PUBLIC_KEY: Error =
    Error::InvalidPrivateKey("the public key stored with it is another key's");
