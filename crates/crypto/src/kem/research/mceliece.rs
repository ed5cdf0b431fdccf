//! Classic McEliece 348864, as in NIST's fourth round.
//!
//! A saved private key is the 32-byte seed, so loading one takes as long as generating it.

use classic_mceliece_rust::{
    CRYPTO_BYTES, CRYPTO_CIPHERTEXTBYTES, CRYPTO_PUBLICKEYBYTES, PublicKey, SecretKey, decapsulate_boxed,
    encapsulate_boxed, keypair_boxed,
};
use rand_core_06::{CryptoRng, RngCore, impls};

use crate::kem::{Decapsulate, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, random};

const SEED_LEN: usize = 32;

pub(crate) struct McEliece348864;

/// What the library draws from: `seed` for a draw of its length, and otherwise the generator.
struct Source<'a> {
    seed: Option<&'a [u8]>,
}

impl RngCore for Source<'_> {
    fn next_u32(&mut self) -> u32 {
        impls::next_u32_via_fill(self)
    }

    fn next_u64(&mut self) -> u64 {
        impls::next_u64_via_fill(self)
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        match self.seed.take_if(|seed| seed.len() == bytes.len()) {
            Some(seed) => bytes.copy_from_slice(seed),
            // The library draws until it likes the bytes, so it could not be told of a failure.
            None => random::fill(bytes).expect("AWS-LC aborts before it fails to draw random bytes"),
        }
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand_core_06::Error> {
        self.fill_bytes(bytes);
        Ok(())
    }
}

impl CryptoRng for Source<'_> {}

impl Kem for McEliece348864 {
    fn sizes(&self) -> Sizes {
        Sizes {
            public_key: CRYPTO_PUBLICKEYBYTES,
            private_key: SEED_LEN,
            ciphertext: CRYPTO_CIPHERTEXTBYTES,
            secret: CRYPTO_BYTES,
        }
    }

    fn load(&self, seed: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        if seed.len() != SEED_LEN {
            return Err(WRONG_LENGTH);
        }
        let (public, private) = keypair_boxed(&mut Source { seed: Some(seed) });
        public_key.extend_from_slice(public.as_ref());
        Ok(Box::new(private))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key: Box<[u8; CRYPTO_PUBLICKEYBYTES]> =
            public_key.to_vec().try_into().map_err(|_| Error::InvalidPublicKey)?;
        let (sealed, shared) = encapsulate_boxed(&PublicKey::from(key), &mut Source { seed: None });
        ciphertext.extend_from_slice(sealed.as_ref());
        secret.copy_from_slice(shared.as_ref());
        Ok(())
    }
}

impl Decapsulate for SecretKey<'static> {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let ciphertext: [u8; CRYPTO_CIPHERTEXTBYTES] =
            ciphertext.try_into().map_err(|_| Error::InvalidCiphertext)?;
        secret.copy_from_slice(decapsulate_boxed(&ciphertext.into(), self).as_ref());
        Ok(())
    }
}
