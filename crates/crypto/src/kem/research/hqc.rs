//! HQC, as in its specification of August 2025. A saved private key is the 32-byte seed.

use std::marker::PhantomData;

use hqc_kem::{
    Ciphertext, DecapsulationKey, EncapsulationKey, Hqc128Params, Hqc192Params, Hqc256Params, HqcKem,
    HqcParams, hqc128, hqc192, hqc256,
};

use crate::kem::{Decapsulate, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, Secret, random};

pub(crate) struct Hqc<P> {
    message_len: usize,
    parameters: PhantomData<P>,
}

pub(crate) static HQC_1: Hqc<Hqc128Params> =
    Hqc { message_len: hqc128::MESSAGE_SIZE, parameters: PhantomData };
pub(crate) static HQC_3: Hqc<Hqc192Params> =
    Hqc { message_len: hqc192::MESSAGE_SIZE, parameters: PhantomData };
pub(crate) static HQC_5: Hqc<Hqc256Params> =
    Hqc { message_len: hqc256::MESSAGE_SIZE, parameters: PhantomData };

impl<P: HqcParams + Sync + 'static> Kem for Hqc<P>
where
    DecapsulationKey<P>: Send + Sync,
{
    fn sizes(&self) -> Sizes {
        Sizes { public_key: P::PK_BYTES, private_key: 32, ciphertext: P::CT_BYTES, secret: P::SS_BYTES }
    }

    fn load(&self, seed: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let (public, private) =
            HqcKem::<P>::generate_key_deterministic(seed.try_into().map_err(|_| WRONG_LENGTH)?);
        public_key.extend_from_slice(public.as_ref());
        Ok(Box::new(private))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key = EncapsulationKey::<P>::try_from(public_key).map_err(|_| Error::InvalidPublicKey)?;
        let (sealed, shared) = key
            .encapsulate_deterministic(Secret::random(self.message_len)?.expose(), &random::array()?)
            .map_err(|_| Error::Library("encapsulate"))?;
        ciphertext.extend_from_slice(sealed.as_ref());
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}

impl<P: HqcParams> Decapsulate for DecapsulationKey<P>
where
    Self: Send + Sync,
{
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let ciphertext = Ciphertext::try_from(ciphertext).map_err(|_| Error::InvalidCiphertext)?;
        secret.copy_from_slice(DecapsulationKey::decapsulate(self, &ciphertext).as_ref());
        Ok(())
    }
}
