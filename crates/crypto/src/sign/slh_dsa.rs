//! SLH-DSA (FIPS 205), with keys as in RFC 9909.

use std::marker::PhantomData;

use der::Decode;
use der::asn1::OctetStringRef;
use slh_dsa::{ParameterSet, Signature, SigningKey, VerifyingKey};
use zeroize::Zeroize;

use super::SIGNING_FAILED;
use crate::traits::{KeyType, Loaded, RsaPadding, Sign, Verifier};
use crate::{Error, Secret};

pub(crate) struct SlhDsa<P> {
    /// The length of each part of a key: SK.seed, SK.prf, PK.seed and PK.root.
    n: usize,
    set: PhantomData<fn() -> P>,
}

struct Pair<P: ParameterSet> {
    key: SigningKey<P>,
    n: usize,
}

impl<P: ParameterSet + 'static> SlhDsa<P> {
    pub(crate) const fn new(n: usize) -> Self {
        Self { n, set: PhantomData }
    }

    /// Computes PK.root from the first three parts of `seeds`.
    fn derive(&self, seeds: &[u8]) -> Loaded {
        let part = |index: usize| &seeds[index * self.n..][..self.n];
        let key = SigningKey::<P>::slh_keygen_internal(part(0), part(1), part(2));
        let mut bytes = key.to_bytes();
        let private_key = Secret::new(&bytes);
        bytes.as_mut_slice().zeroize();
        Loaded::signing(key.as_ref().to_vec(), private_key, Pair { key, n: self.n })
    }
}

impl<P: ParameterSet + 'static> KeyType for SlhDsa<P> {
    fn generate(&self) -> Result<Loaded, Error> {
        Ok(self.derive(Secret::random(3 * self.n)?.expose()))
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        // Writers that predate the RFC put an OCTET STRING around the key.
        let wrapped = <&OctetStringRef>::from_der(private_key).ok().map(|octets| octets.as_bytes());
        let bytes = [Some(private_key), wrapped].into_iter().flatten().find(|key| key.len() == 4 * self.n);
        let bytes = bytes.ok_or(Error::InvalidPrivateKey("it has the wrong length for its parameter set"))?;
        // A key with a damaged seed would otherwise sign, and nothing that it signed would verify.
        let loaded = self.derive(bytes);
        if loaded.public_key != bytes[2 * self.n..] {
            return Err(Error::InvalidPrivateKey("its seeds and its public key disagree"));
        }
        Ok(loaded)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        (public_key.len() == 2 * self.n).then_some(()).ok_or(Error::InvalidPublicKey)
    }
}

impl<P: ParameterSet> Sign for Pair<P> {
    fn sign(&self, _: RsaPadding, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
        // The hedged variant (FIPS 205, section 9.2).
        let randomness = Secret::random(self.n)?;
        let signature = self.key.try_sign_with_context(message, context, Some(randomness.expose()));
        Ok(signature.map_err(|_| SIGNING_FAILED)?.to_vec())
    }
}

impl<P: ParameterSet> Verifier for SlhDsa<P> {
    fn verify(
        &self,
        public_key: &[u8],
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        let key = VerifyingKey::<P>::try_from(public_key).map_err(|_| Error::InvalidPublicKey)?;
        Signature::try_from(signature)
            .and_then(|signature| key.try_verify_with_context(message, context, &signature))
            .map_err(|_| Error::BadSignature)
    }

    fn has_contexts(&self) -> bool {
        true
    }
}
