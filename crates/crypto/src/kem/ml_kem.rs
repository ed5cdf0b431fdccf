//! ML-KEM (FIPS 203).

use aws_lc_rs::kem::{self, DecapsulationKey, EncapsulationKey};

use super::{Decapsulator, Kem, Sizes};
use crate::Error;

pub(crate) struct MlKem {
    algorithm: &'static kem::Algorithm,
    public_key_len: usize,
    ciphertext_len: usize,
}

pub(crate) static ML_KEM_512: MlKem =
    MlKem { algorithm: &kem::ML_KEM_512, public_key_len: 800, ciphertext_len: 768 };
pub(crate) static ML_KEM_768: MlKem =
    MlKem { algorithm: &kem::ML_KEM_768, public_key_len: 1184, ciphertext_len: 1088 };
pub(crate) static ML_KEM_1024: MlKem =
    MlKem { algorithm: &kem::ML_KEM_1024, public_key_len: 1568, ciphertext_len: 1568 };

impl Kem for MlKem {
    fn sizes(&self) -> Sizes {
        Sizes { public_key: self.public_key_len, ciphertext: self.ciphertext_len, secret: 32 }
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error> {
        let failed = |_| Error::Library("generate a key");
        let key = DecapsulationKey::generate(self.algorithm).map_err(failed)?;
        let bytes = key.encapsulation_key().and_then(|public| public.key_bytes()).map_err(failed)?;
        public_key.extend_from_slice(bytes.as_ref());
        Ok(Box::new(key))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        // The modulus check of FIPS 203, section 7.2 happens in `encapsulate`.
        let key = EncapsulationKey::new(self.algorithm, public_key).map_err(|_| Error::InvalidPublicKey)?;
        let (sealed, shared) = key.encapsulate().map_err(|_| Error::InvalidPublicKey)?;
        ciphertext.extend_from_slice(sealed.as_ref());
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}

impl Decapsulator for DecapsulationKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let shared =
            DecapsulationKey::decapsulate(self, ciphertext.into()).map_err(|_| Error::InvalidCiphertext)?;
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}
