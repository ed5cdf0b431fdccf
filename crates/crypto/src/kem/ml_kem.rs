//! ML-KEM (FIPS 203).

use aws_lc_rs::digest::{SHA3_256, digest};
use aws_lc_rs::kem::{self, DecapsulationKey, EncapsulationKey};
use libcrux_ml_kem::{MlKemKeyPair, mlkem512, mlkem768, mlkem1024};
use zeroize::Zeroizing;

use super::{Decapsulate, GENERATION_FAILED, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, Secret};

pub(super) const SEED_LEN: usize = 64;
const MODULUS: u16 = 3329;

/// A saved private key is the seed, `d` and then `z`.
pub(crate) struct MlKem {
    algorithm: &'static kem::Algorithm,
    /// The length of an encoded vector of polynomials, with which both halves of a key start.
    vector_len: usize,
    ciphertext_len: usize,
    /// AWS-LC's Rust interface cannot make a key from a seed, so libcrux does that step alone.
    expand: fn([u8; SEED_LEN]) -> Secret,
}

pub(crate) static ML_KEM_512: MlKem = MlKem {
    algorithm: &kem::ML_KEM_512,
    vector_len: 768,
    ciphertext_len: 768,
    expand: |seed| private_half(mlkem512::generate_key_pair(seed)),
};
pub(crate) static ML_KEM_768: MlKem = MlKem {
    algorithm: &kem::ML_KEM_768,
    vector_len: 1152,
    ciphertext_len: 1088,
    expand: |seed| private_half(mlkem768::generate_key_pair(seed)),
};
pub(crate) static ML_KEM_1024: MlKem = MlKem {
    algorithm: &kem::ML_KEM_1024,
    vector_len: 1536,
    ciphertext_len: 1568,
    expand: |seed| private_half(mlkem1024::generate_key_pair(seed)),
};

fn private_half<const PRIVATE: usize, const PUBLIC: usize>(pair: MlKemKeyPair<PRIVATE, PUBLIC>) -> Secret {
    Secret::new(&*Zeroizing::new(<[u8; PRIVATE]>::from(pair.into_parts().0)))
}

impl MlKem {
    /// The secret vector, the public key, its hash and `z`.
    pub(super) fn expanded_len(&self) -> usize {
        self.vector_len + self.sizes().public_key + 64
    }

    pub(super) fn expand(&self, seed: &[u8]) -> Result<Secret, Error> {
        crate::fips::withhold("ML-KEM from a seed")?;
        Ok((self.expand)(seed.try_into().map_err(|_| WRONG_LENGTH)?))
    }

    fn encapsulate_with_aws_lc(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        // The library makes the modulus check in `encapsulate`.
        let key = EncapsulationKey::new(self.algorithm, public_key).map_err(|_| Error::InvalidPublicKey)?;
        let (sealed, shared) = key.encapsulate().map_err(|_| Error::InvalidPublicKey)?;
        ciphertext.extend_from_slice(sealed.as_ref());
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }

    /// Loads what [`MlKem::expand`] made, which needs no checks.
    pub(super) fn import(
        &self,
        expanded: &[u8],
        public_key: &mut Vec<u8>,
    ) -> Result<Box<dyn Decapsulate>, Error> {
        let key = DecapsulationKey::new(self.algorithm, expanded).map_err(|_| WRONG_LENGTH)?;
        public_key.extend_from_slice(&expanded[self.vector_len..][..self.sizes().public_key]);
        Ok(Box::new(key))
    }

    /// Loads an expanded key from a file, with the checks of FIPS 203, sections 7.1 to 7.3.
    pub(super) fn load_expanded(
        &'static self,
        expanded: &[u8],
        public_key: &mut Vec<u8>,
    ) -> Result<Box<dyn Decapsulate>, Error> {
        let key = self.import(expanded, public_key)?;
        let (embedded, rest) = expanded[self.vector_len..].split_at(self.sizes().public_key);
        if !rest.starts_with(digest(&SHA3_256, embedded).as_ref()) {
            return Err(Error::InvalidPrivateKey("the hash in the expanded key is not its public key's"));
        }
        (self as &dyn Kem).check_pair(&*key, embedded)?;
        Ok(key)
    }
}

impl Kem for MlKem {
    fn sizes(&self) -> Sizes {
        Sizes {
            public_key: self.vector_len + 32,
            private_key: SEED_LEN,
            ciphertext: self.ciphertext_len,
            secret: 32,
        }
    }

    fn load(&self, seed: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        self.import(self.expand(seed)?.expose(), public_key)
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let key = DecapsulationKey::generate(self.algorithm).map_err(|_| GENERATION_FAILED)?;
        let bytes = key.encapsulation_key().and_then(|public| public.key_bytes());
        public_key.extend_from_slice(bytes.map_err(|_| GENERATION_FAILED)?.as_ref());
        Ok(Box::new(key))
    }

    /// The modulus check of FIPS 203, section 7.2. Three bytes hold two 12-bit coefficients.
    fn is_public_key(&self, public_key: &[u8]) -> bool {
        public_key[..self.vector_len].as_chunks().0.iter().all(|&[low, middle, high]| {
            u16::from_le_bytes([low, middle]) & 0xfff < MODULUS
                && u16::from_le_bytes([middle, high]) >> 4 < MODULUS
        })
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(public_key) = super::graviola::takes(public_key) {
            return super::graviola::encapsulate(public_key, ciphertext, secret);
        }
        self.encapsulate_with_aws_lc(public_key, ciphertext, secret)
    }
}

/// ML-KEM whose saved private key is the expanded one, as in OpenSSL's hybrids.
pub(crate) struct Expanded(pub(crate) &'static MlKem);

impl Kem for Expanded {
    fn sizes(&self) -> Sizes {
        Sizes { private_key: self.0.expanded_len(), ..self.0.sizes() }
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        let expanded = DecapsulationKey::generate(self.0.algorithm).and_then(|key| key.key_bytes());
        Ok(Secret::new(expanded.map_err(|_| GENERATION_FAILED)?.as_ref()))
    }

    fn load(&self, expanded: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        self.0.load_expanded(expanded, public_key)
    }

    fn load_new(&self, expanded: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        self.0.import(expanded, public_key)
    }

    fn is_public_key(&self, public_key: &[u8]) -> bool {
        self.0.is_public_key(public_key)
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        self.0.encapsulate(public_key, ciphertext, secret)
    }
}

impl Decapsulate for DecapsulationKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let shared =
            DecapsulationKey::decapsulate(self, ciphertext.into()).map_err(|_| Error::InvalidCiphertext)?;
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Encapsulation draws its own randomness, so each ciphertext is checked with the vector's private key.
    /// Only graviola can also be given the vector's randomness.
    #[test]
    fn both_back_ends_pass_acvp_for_ml_kem_768() {
        let Some(folder) = kemward_testkit::vectors("acvp-ml-kem") else { return };
        let file: Value =
            serde_json::from_slice(&std::fs::read(folder.join("encapDecap.json")).unwrap()).unwrap();
        let groups = file["testGroups"].as_array().unwrap().iter().filter(|group| {
            group["parameterSet"] == "ML-KEM-768" && group["function"].as_str().unwrap().starts_with("encaps")
        });
        let mut counts = [0, 0];
        for case in groups.flat_map(|group| group["tests"].as_array().unwrap()) {
            let [public, private] =
                ["ek", "dk"].map(|field| hex::decode(case[field].as_str().unwrap()).unwrap());
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            if let (Some(key), Some(message)) = (crate::kem::graviola::takes(&public), case["m"].as_str()) {
                use graviola::key_agreement::mlkem768::{EncapKey, Message};
                let message = Message(hex::decode(message).unwrap().try_into().unwrap());
                let (secret, ciphertext) = EncapKey::from_bytes(key).unwrap().encaps_internal(message);
                assert_eq!(
                    hex::encode_upper(ciphertext.as_ref()),
                    case["c"].as_str().unwrap().to_uppercase()
                );
                assert_eq!(hex::encode_upper(secret.as_ref()), case["k"].as_str().unwrap().to_uppercase());
            }
            for encapsulate in [MlKem::encapsulate, MlKem::encapsulate_with_aws_lc] {
                let (mut ciphertext, mut sent, mut received) = (Vec::new(), [0; 32], [1; 32]);
                let accepted = encapsulate(&ML_KEM_768, &public, &mut ciphertext, &mut sent).is_ok();
                assert_eq!(accepted, case["testPassed"] != false, "case {}", case["tcId"]);
                if accepted {
                    let key = ML_KEM_768.import(&private, &mut Vec::new()).unwrap();
                    key.decapsulate(&ciphertext, &mut received).unwrap();
                    assert_eq!(sent, received, "case {}", case["tcId"]);
                }
                counts[usize::from(accepted)] += 1;
            }
        }
        assert_eq!(counts, [10, 60]);
    }
}
