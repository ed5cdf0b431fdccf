//! ML-DSA (FIPS 204), with keys as in RFC 9881.

use aws_lc_rs::encoding::AsRawBytes;
use aws_lc_rs::signature::{self, KeyPair, PqdsaKeyPair, PqdsaSigningAlgorithm};

use super::{FOREIGN_PUBLIC_KEY, KeyType, Loaded, SIGNING_FAILED, Signer};
use crate::key::seeded::{Layout, SeededKey};
use crate::{Error, Secret, SignatureScheme, constant_time_eq};

const SEED_LEN: usize = 32;

pub(crate) struct MlDsa {
    algorithm: &'static PqdsaSigningAlgorithm,
    expanded_len: usize,
}

pub(crate) static ML_DSA_44: MlDsa = MlDsa { algorithm: &signature::ML_DSA_44_SIGNING, expanded_len: 2560 };
pub(crate) static ML_DSA_65: MlDsa = MlDsa { algorithm: &signature::ML_DSA_65_SIGNING, expanded_len: 4032 };
pub(crate) static ML_DSA_87: MlDsa = MlDsa { algorithm: &signature::ML_DSA_87_SIGNING, expanded_len: 4896 };

impl KeyType for MlDsa {
    fn generate(&self) -> Result<Secret, Error> {
        SeededKey::Seed(Secret::random(SEED_LEN)?.expose()).encode()
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let layout =
            Layout { seed: SEED_LEN, expanded: self.expanded_len, public: self.algorithm.public_key_len() };
        let key = SeededKey::decode(private_key, layout)?;
        let pair = match key {
            SeededKey::Seed(seed) | SeededKey::Both(seed, _) => PqdsaKeyPair::from_seed(self.algorithm, seed),
            SeededKey::Expanded(expanded, _) => PqdsaKeyPair::from_raw_private_key(self.algorithm, expanded),
        }
        .map_err(|_| Error::InvalidPrivateKey("the parts of the expanded key disagree"))?;
        if let SeededKey::Both(_, expanded) = key {
            let derived = pair.private_key().as_raw_bytes().map_err(|_| Error::Library("expand a key"))?;
            if !constant_time_eq(derived.as_ref(), expanded) {
                return Err(Error::InvalidPrivateKey("the seed and the expanded key disagree"));
            }
        }
        let public_key = pair.public_key().as_ref().to_vec();
        if matches!(key, SeededKey::Expanded(_, Some(stated)) if stated != public_key) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(Loaded { public_key, private_key: key.shortest().encode()?, signer: Box::new(pair) })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        (public_key.len() == self.algorithm.public_key_len()).then_some(()).ok_or(Error::InvalidPublicKey)
    }
}

impl Signer for PqdsaKeyPair {
    fn sign(&self, _: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error> {
        let mut signature = vec![0; self.algorithm().signature_len()];
        PqdsaKeyPair::sign(self, message, &mut signature).map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}
