//! Signatures.

pub(crate) mod certificate;
pub(crate) mod ecdsa;
pub(crate) mod ed25519;
pub(crate) mod ml_dsa;
pub(crate) mod rsa;

use aws_lc_rs::signature::VerificationAlgorithm;

use crate::{Error, Secret, SignatureScheme};

/// An adapter over a library's key pairs. Keys cross it as the contents of PKCS#8's privateKey field.
pub(crate) trait KeyType: Sync {
    fn generate(&self) -> Result<Secret, Error>;

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error>;

    /// Checks the form of the contents of a SubjectPublicKeyInfo's bit string.
    ///
    /// The library's verifiers would also take a whole SubjectPublicKeyInfo in their place, so a
    /// certificate could hold a key that no other implementation reads.
    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error>;
}

pub(crate) struct Loaded {
    pub(crate) signer: Box<dyn Signer>,
    /// The contents of the SubjectPublicKeyInfo's bit string.
    pub(crate) public_key: Vec<u8>,
    /// The private key in the form that we write.
    pub(crate) private_key: Secret,
}

pub(crate) trait Signer: Send + Sync {
    /// `scheme` is one of the key algorithm's.
    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error>;
}

pub(crate) trait Verifier: Sync {
    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error>;
}

impl<A: VerificationAlgorithm> Verifier for A {
    fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_sig(public_key, message, signature).map_err(|_| Error::BadSignature)
    }
}

pub(crate) const FOREIGN_PUBLIC_KEY: Error =
    Error::InvalidPrivateKey("the public key stored with it is another key's");
const GENERATION_FAILED: Error = Error::Library("generate a key");
const SIGNING_FAILED: Error = Error::Library("sign");

/// The privateKey field of a PKCS#8 document that the library wrote.
fn private_key_field(document: &[u8]) -> Result<Secret, Error> {
    let info = pkcs8::PrivateKeyInfoRef::try_from(document).map_err(|_| GENERATION_FAILED)?;
    Ok(Secret::new(info.private_key.as_bytes()))
}
