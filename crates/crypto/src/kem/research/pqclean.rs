//! Saber and NTRU, as in NIST's third round, from PQClean.
//!
//! The libraries take no seed and cannot derive a public key, so a saved private key is theirs
//! followed by the public key. They also draw their own randomness, and do not wipe the copies of
//! a key that they put on the stack.

use pqcrypto_traits::kem::{Ciphertext as _, PublicKey as _, SecretKey as _, SharedSecret as _};

use crate::kem::{Decapsulate, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, Secret};

type EncapsulateFn = fn(&[u8], &mut Vec<u8>, &mut [u8]) -> pqcrypto_traits::Result<()>;
type DecapsulateFn = fn(&[u8], &[u8], &mut [u8]) -> pqcrypto_traits::Result<()>;

pub(crate) struct PqClean {
    sizes: Sizes,
    generate: fn() -> Secret,
    encapsulate: EncapsulateFn,
    decapsulate: DecapsulateFn,
}

macro_rules! adapters {
    ($($name:ident = $library:ident::$module:ident;)+) => {$(
        pub(crate) static $name: PqClean = {
            use $library::$module::*;
            PqClean {
                sizes: Sizes {
                    public_key: public_key_bytes(),
                    private_key: secret_key_bytes() + public_key_bytes(),
                    ciphertext: ciphertext_bytes(),
                    secret: shared_secret_bytes(),
                },
                generate: || {
                    let (public_key, private_key) = keypair();
                    [private_key.as_bytes(), public_key.as_bytes()].concat().into()
                },
                encapsulate: |public_key, ciphertext, secret| {
                    let (shared, sealed) = encapsulate(&PublicKey::from_bytes(public_key)?);
                    ciphertext.extend_from_slice(sealed.as_bytes());
                    secret.copy_from_slice(shared.as_bytes());
                    Ok(())
                },
                decapsulate: |private_key, ciphertext, secret| {
                    let shared = decapsulate(&Ciphertext::from_bytes(ciphertext)?, &SecretKey::from_bytes(private_key)?);
                    secret.copy_from_slice(shared.as_bytes());
                    Ok(())
                },
            }
        };
    )+};
}

adapters! {
    LIGHT_SABER = pqcrypto_saber::lightsaber;
    SABER = pqcrypto_saber::saber;
    FIRE_SABER = pqcrypto_saber::firesaber;
    NTRU_509 = pqcrypto_ntru::ntruhps2048509;
    NTRU_677 = pqcrypto_ntru::ntruhps2048677;
    NTRU_821 = pqcrypto_ntru::ntruhps4096821;
}

struct Key(Secret, DecapsulateFn);

impl PqClean {
    fn split<'a>(&self, saved: &'a [u8]) -> (Key, &'a [u8]) {
        let (private_key, public_key) = saved.split_at(self.sizes.private_key - self.sizes.public_key);
        (Key(Secret::new(private_key), self.decapsulate), public_key)
    }
}

impl Kem for PqClean {
    fn sizes(&self) -> Sizes {
        self.sizes
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        Ok((self.generate)())
    }

    fn load(&self, saved: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        if saved.len() != self.sizes.private_key {
            return Err(WRONG_LENGTH);
        }
        let (key, stated) = self.split(saved);
        (self as &dyn Kem).check_pair(&key, stated)?;
        public_key.extend_from_slice(stated);
        Ok(Box::new(key))
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let fresh = (self.generate)();
        let (key, stated) = self.split(fresh.expose());
        public_key.extend_from_slice(stated);
        Ok(Box::new(key))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        (self.encapsulate)(public_key, ciphertext, secret).map_err(|_| Error::InvalidPublicKey)
    }
}

impl Decapsulate for Key {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        (self.1)(self.0.expose(), ciphertext, secret).map_err(|_| Error::InvalidCiphertext)
    }
}
