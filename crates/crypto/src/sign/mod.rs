//! Signatures.

pub(crate) mod certificate;
pub(crate) mod composite;
pub(crate) mod ecdsa;
pub(crate) mod ed25519;
#[cfg(feature = "research")]
pub(crate) mod falcon;
pub(crate) mod lms;
pub(crate) mod ml_dsa;
pub(crate) mod part;
pub(crate) mod rsa;
pub(crate) mod slh_dsa;

use aws_lc_rs::signature::VerificationAlgorithm;

use crate::{Error, Secret, SignatureScheme};

/// FIPS 204 and FIPS 205 give a context's length one byte.
pub(crate) const MAX_CONTEXT_LEN: usize = 255;

pub(crate) trait Signer: Send + Sync {
    /// `scheme` is one of the key algorithm's, and `context` is empty unless the scheme has contexts.
    fn sign(&self, scheme: SignatureScheme, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error>;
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
}

impl<A: VerificationAlgorithm> Verifier for A {
    fn verify(&self, public_key: &[u8], message: &[u8], _: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_sig(public_key, message, signature).map_err(|_| Error::BadSignature)
    }
}

const GENERATION_FAILED: Error = Error::Library("generate a key");
const SIGNING_FAILED: Error = Error::Library("sign");

/// The privateKey field of a PKCS#8 document that the library wrote.
fn private_key_field(document: &[u8]) -> Result<Secret, Error> {
    let info = pkcs8::PrivateKeyInfoRef::try_from(document).map_err(|_| GENERATION_FAILED)?;
    Ok(Secret::new(info.private_key.as_bytes()))
}
