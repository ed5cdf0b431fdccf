//! Composite ML-DSA (draft-ietf-lamps-pq-composite-sigs-19). In keys and signatures alike the
//! ML-DSA half comes first and has a fixed length.

use super::classical::Classical;
use super::ml_dsa::{MlDsa, SEED_LEN};
use crate::secret::join;
use crate::traits::{KeyType, Loaded, Operation, RsaPadding, Sign, Verifier};
use crate::{Error, Secret};

const PREFIX: &[u8] = b"CompositeAlgorithmSignatures2025";

#[derive(Clone, Copy)]
pub(crate) struct Composite {
    pub(crate) label: &'static str,
    pub(crate) ml_dsa: &'static MlDsa,
    pub(crate) classical: Classical,
    pub(crate) prehash: &'static aws_lc_rs::digest::Algorithm,
}

struct Pair {
    algorithm: Composite,
    ml_dsa: Operation,
    classical: Operation,
}

impl Composite {
    /// What both halves sign: the draft's M'.
    fn representative(&self, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
        let context_len = u8::try_from(context.len()).map_err(|_| Error::ContextTooLong)?;
        let hash = aws_lc_rs::digest::digest(self.prehash, message);
        Ok([PREFIX, self.label.as_bytes(), &[context_len], context, hash.as_ref()].concat())
    }

    fn pair(&self, seed: &[u8], classical: Loaded) -> Result<Loaded, Error> {
        let ml_dsa = self.ml_dsa.load(seed)?;
        let pair = Pair { algorithm: *self, ml_dsa: ml_dsa.operation, classical: classical.operation };
        let public_key = [ml_dsa.public_key, classical.public_key].concat();
        Ok(Loaded::signing(public_key, join(&[seed, classical.private_key.expose()]), pair))
    }

    fn split_public_key<'a>(&self, public_key: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Error> {
        public_key.split_at_checked(self.ml_dsa.algorithm.public_key_len()).ok_or(Error::InvalidPublicKey)
    }
}

impl KeyType for Composite {
    fn generate(&self) -> Result<Loaded, Error> {
        self.pair(Secret::random(SEED_LEN)?.expose(), self.classical.generate()?)
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let halves = private_key.split_at_checked(SEED_LEN);
        let (seed, classical) =
            halves.ok_or(Error::InvalidPrivateKey("it is shorter than an ML-DSA seed"))?;
        self.pair(seed, self.classical.load(classical)?)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        self.classical.check_public_key(self.split_public_key(public_key)?.1)
    }
}

impl Sign for Pair {
    fn sign(&self, _: RsaPadding, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
        let signed = self.algorithm.representative(message, context)?;
        let mut signature = self.ml_dsa.signer()?.sign(None, &signed, self.algorithm.label.as_bytes())?;
        signature.extend(self.algorithm.classical.sign(&self.classical, &signed)?);
        Ok(signature)
    }
}

impl Verifier for Composite {
    fn verify(
        &self,
        public_key: &[u8],
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        let (ml_dsa_key, classical_key) = self.split_public_key(public_key)?;
        let halves = signature.split_at_checked(self.ml_dsa.algorithm.signature_len());
        let (ml_dsa, classical) = halves.ok_or(Error::BadSignature)?;
        let signed = self.representative(message, context)?;
        self.ml_dsa.verify(ml_dsa_key, &signed, self.label.as_bytes(), ml_dsa)?;
        self.classical.verify(classical_key, &signed, classical)
    }

    fn has_contexts(&self) -> bool {
        true
    }
}
