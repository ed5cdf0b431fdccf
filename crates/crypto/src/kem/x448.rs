//! X448 (RFC 7748) as a KEM.

use crrl::x448::{x448, x448_base};
use zeroize::Zeroizing;

use super::{Decapsulate, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, constant_time_eq};

const LEN: usize = 56;

pub(crate) struct X448;

struct Key(Zeroizing<[u8; LEN]>);

impl Kem for X448 {
    fn sizes(&self) -> Sizes {
        Sizes { public_key: LEN, private_key: LEN, ciphertext: LEN, secret: LEN }
    }

    fn load(&self, scalar: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let key = Box::new(Key(Zeroizing::new(scalar.try_into().map_err(|_| WRONG_LENGTH)?)));
        public_key.extend_from_slice(&x448_base(&key.0));
        Ok(key)
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        self.generate(ciphertext)?.decapsulate(public_key, secret).map_err(|_| Error::InvalidPublicKey)
    }
}

impl Decapsulate for Key {
    fn decapsulate(&self, point: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let shared = Zeroizing::new(x448(point.try_into().map_err(|_| Error::InvalidCiphertext)?, &self.0));
        // RFC 7748, section 6.2: a point of small order gives zero, whatever the key.
        if constant_time_eq(&*shared, &[0; LEN]) {
            return Err(Error::InvalidCiphertext);
        }
        secret.copy_from_slice(&*shared);
        Ok(())
    }
}
