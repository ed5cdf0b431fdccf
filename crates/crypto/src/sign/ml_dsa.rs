//! ML-DSA (FIPS 204), with keys as in RFC 9881.

use aws_lc_rs::encoding::AsRawBytes;
use aws_lc_rs::signature::{
    self, KeyPair, ParsedPublicKey, PqdsaKeyPair, PqdsaSigningAlgorithm, PqdsaVerifier,
};

use super::SIGNING_FAILED;
use crate::seeded::{Layout, SeededKey};
use crate::traits::{FOREIGN_PUBLIC_KEY, KeyType, Loaded, RsaPadding, Sign, Verifier};
use crate::{Error, KeyForm, Secret, constant_time_eq};

pub(super) const SEED_LEN: usize = 32;

pub(crate) struct MlDsa {
    pub(super) algorithm: &'static PqdsaSigningAlgorithm,
    expanded_len: usize,
}

pub(crate) static ML_DSA_44: MlDsa = MlDsa { algorithm: &signature::ML_DSA_44_SIGNING, expanded_len: 2560 };
pub(crate) static ML_DSA_65: MlDsa = MlDsa { algorithm: &signature::ML_DSA_65_SIGNING, expanded_len: 4032 };
pub(crate) static ML_DSA_87: MlDsa = MlDsa { algorithm: &signature::ML_DSA_87_SIGNING, expanded_len: 4896 };

const EXPANSION_FAILED: Error = Error::Library("expand a key");

fn expand(pair: &PqdsaKeyPair) -> Result<Secret, Error> {
    Ok(Secret::new(pair.private_key().as_raw_bytes().map_err(|_| EXPANSION_FAILED)?.as_ref()))
}

impl MlDsa {
    fn decode<'a>(&self, private_key: &'a [u8]) -> Result<SeededKey<'a>, Error> {
        let public = self.algorithm.public_key_len();
        SeededKey::decode(private_key, Layout { seed: SEED_LEN, expanded: self.expanded_len, public })
    }
}

impl KeyType for MlDsa {
    fn generate(&self) -> Result<Loaded, Error> {
        self.load(Secret::random(SEED_LEN)?.expose())
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let key = self.decode(private_key)?;
        let pair = match key {
            SeededKey::Seed(seed) | SeededKey::Both(seed, _) => PqdsaKeyPair::from_seed(self.algorithm, seed),
            SeededKey::Expanded(expanded, _) => PqdsaKeyPair::from_raw_private_key(self.algorithm, expanded),
        }
        .map_err(|_| Error::InvalidPrivateKey("the parts of the expanded key disagree"))?;
        if let SeededKey::Both(_, expanded) = key
            && !constant_time_eq(expand(&pair)?.expose(), expanded)
        {
            return Err(Error::InvalidPrivateKey("the seed and the expanded key disagree"));
        }
        let public_key = pair.public_key().as_ref().to_vec();
        if matches!(key, SeededKey::Expanded(_, Some(stated)) if stated != public_key) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(Loaded::signing(public_key, key.shortest().encode()?, pair))
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        (public_key.len() == self.algorithm.public_key_len()).then_some(()).ok_or(Error::InvalidPublicKey)
    }

    fn encode_as(&self, private_key: &[u8], form: KeyForm) -> Result<Secret, Error> {
        self.decode(private_key)?.encode_as(form, |seed| {
            expand(&PqdsaKeyPair::from_seed(self.algorithm, seed).map_err(|_| EXPANSION_FAILED)?)
        })
    }
}

impl Verifier for MlDsa {
    fn verify(
        &self,
        public_key: &[u8],
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        let key = ParsedPublicKey::new(self.algorithm.verification_algorithm(), public_key)
            .map_err(|_| Error::InvalidPublicKey)?;
        let verifier = PqdsaVerifier::new(&key).map_err(|_| Error::InvalidPublicKey)?;
        verifier.verify_with_context(message, context, signature).map_err(|_| Error::BadSignature)
    }

    fn has_contexts(&self) -> bool {
        !crate::is_fips()
    }
}

impl Sign for PqdsaKeyPair {
    fn sign(&self, _: RsaPadding, message: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
        let mut signature = vec![0; self.algorithm().signature_len()];
        self.sign_with_context(message, context, &mut signature).map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}
