//! The traits that an adapter over a library implements to serve a row of the table.

mod kem;

use aws_lc_rs::signature::{RsaEncoding, VerificationAlgorithm};

pub(crate) use self::kem::{Decapsulate, Kem, Sizes};
use crate::{Error, KeyForm, Secret};

/// An adapter over a library's key pairs. Keys cross it as the contents of PKCS#8's privateKey field.
pub(crate) trait KeyType: Sync {
    fn generate(&self) -> Result<Loaded, Error>;

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error>;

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

impl Loaded {
    pub(crate) fn signing(public_key: Vec<u8>, private_key: Secret, key: impl Sign + 'static) -> Self {
        Self { operation: Operation::Sign(Box::new(key)), public_key, private_key }
    }
}

/// What a private key does.
pub(crate) enum Operation {
    Sign(Box<dyn Sign>),
    Decapsulate(&'static dyn Kem, Box<dyn Decapsulate>),
}

impl Operation {
    pub(crate) fn signer(&self) -> Result<&dyn Sign, Error> {
        match self {
            Self::Sign(signer) => Ok(signer.as_ref()),
            Self::Decapsulate(..) => Err(Error::CannotSign),
        }
    }
}

/// An RSA key signs with the padding of its scheme. Other keys have one way to sign, and get `None`.
pub(crate) type RsaPadding = Option<&'static dyn RsaEncoding>;

pub(crate) trait Sign: Send + Sync {
    /// `context` is empty unless the scheme has contexts.
    fn sign(&self, padding: RsaPadding, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error>;
}

pub(crate) trait Verifier: Sync {
    /// `context` is empty unless [`Verifier::has_contexts`].
    fn verify(
        &self,
        public_key: &[u8],
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error>;

    fn has_contexts(&self) -> bool {
        false
    }

    fn rsa_padding(&self) -> RsaPadding {
        None
    }
}

impl<A: VerificationAlgorithm> Verifier for A {
    fn verify(&self, public_key: &[u8], message: &[u8], _: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_sig(public_key, message, signature).map_err(|_| Error::BadSignature)
    }
}

pub(crate) const GENERATION_FAILED: Error = Error::Library("generate a key");
pub(crate) const FOREIGN_PUBLIC_KEY: Error =
    Error::InvalidPrivateKey("the public key stored with it is another key's");
