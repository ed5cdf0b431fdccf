//! The three ways in which a KEM's private key sits in PKCS#8's privateKey field.

use der::asn1::{AnyRef, OctetStringRef};
use der::{Decode, Tag};

use super::ml_kem::{Expanded, MlKem, SEED_LEN};
use super::{Kem, WRONG_LENGTH};
use crate::secret::encode_secret;
use crate::seeded::{Layout, SeededKey};
use crate::traits::{FOREIGN_PUBLIC_KEY, KeyType, Loaded, Operation};
use crate::{Error, KeyForm, Secret, constant_time_eq};

/// The field is the KEM's saved key.
pub(crate) struct Bare(pub(crate) &'static dyn Kem);

/// The field is an OCTET STRING around the KEM's saved key (RFC 8410, section 7).
pub(crate) struct Wrapped(pub(crate) &'static dyn Kem);

/// The field holds the seed, the expanded key or both (RFC 9935, section 6).
pub(crate) struct Seeded(pub(crate) &'static MlKem);

impl KeyType for Bare {
    fn load(&self, field: &[u8]) -> Result<Loaded, Error> {
        let mut public_key = Vec::with_capacity(self.0.sizes().public_key);
        let key = self.0.load(field, &mut public_key)?;
        Ok(Loaded {
            operation: Operation::Decapsulate(self.0, key),
            public_key,
            private_key: Secret::new(field),
        })
    }

    fn generate(&self) -> Result<Loaded, Error> {
        let (private_key, mut public_key) = (self.0.new_private_key()?, Vec::new());
        let key = self.0.load_new(private_key.expose(), &mut public_key)?;
        Ok(Loaded { operation: Operation::Decapsulate(self.0, key), public_key, private_key })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let valid = public_key.len() == self.0.sizes().public_key && self.0.is_public_key(public_key);
        valid.then_some(()).ok_or(Error::InvalidPublicKey)
    }

    fn encapsulate(&self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        self.0.encapsulate_to(public_key)
    }

    fn wrap_raw(&self, raw: &[u8]) -> Result<Secret, Error> {
        Ok(Secret::new(raw))
    }

    fn unwrap_raw<'a>(&self, field: &'a [u8]) -> Result<&'a [u8], Error> {
        Ok(field)
    }
}

impl KeyType for Wrapped {
    fn generate(&self) -> Result<Loaded, Error> {
        self.load(self.wrap_raw(self.0.new_private_key()?.expose())?.expose())
    }

    fn load(&self, field: &[u8]) -> Result<Loaded, Error> {
        Ok(Loaded { private_key: Secret::new(field), ..Bare(self.0).load(self.unwrap_raw(field)?)? })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        Bare(self.0).check_public_key(public_key)
    }

    fn encapsulate(&self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        self.0.encapsulate_to(public_key)
    }

    fn wrap_raw(&self, raw: &[u8]) -> Result<Secret, Error> {
        AnyRef::new(Tag::OctetString, raw).and_then(|octets| encode_secret(&octets)).map_err(|_| WRONG_LENGTH)
    }

    fn unwrap_raw<'a>(&self, field: &'a [u8]) -> Result<&'a [u8], Error> {
        Ok(<&OctetStringRef>::from_der(field).map_err(|_| WRONG_LENGTH)?.as_bytes())
    }
}

impl Seeded {
    fn decode<'a>(&self, field: &'a [u8]) -> Result<SeededKey<'a>, Error> {
        let (expanded, public) = (self.0.expanded_len(), self.0.sizes().public_key);
        SeededKey::decode(field, Layout { seed: SEED_LEN, expanded, public })
    }
}

impl KeyType for Seeded {
    fn generate(&self) -> Result<Loaded, Error> {
        // A FIPS build keeps the expanded key, since seeds are expanded outside the FIPS module.
        let raw =
            if crate::is_fips() { Expanded(self.0).new_private_key() } else { self.0.new_private_key() };
        self.load(self.wrap_raw(raw?.expose())?.expose())
    }

    fn load(&self, field: &[u8]) -> Result<Loaded, Error> {
        let form = self.decode(field)?;
        let mut public_key = Vec::new();
        let key = match form {
            SeededKey::Seed(seed) => self.0.load(seed, &mut public_key)?,
            SeededKey::Expanded(expanded, _) => self.0.load_expanded(expanded, &mut public_key)?,
            SeededKey::Both(seed, expanded) => {
                if !constant_time_eq(self.0.expand(seed)?.expose(), expanded) {
                    return Err(Error::InvalidPrivateKey("the seed and the expanded key disagree"));
                }
                self.0.import(expanded, &mut public_key)?
            }
        };
        if matches!(form, SeededKey::Expanded(_, Some(stated)) if stated != public_key) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(Loaded {
            operation: Operation::Decapsulate(self.0, key),
            public_key,
            private_key: form.shortest().encode()?,
        })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        Bare(self.0).check_public_key(public_key)
    }

    fn encode_as(&self, field: &[u8], form: KeyForm) -> Result<Secret, Error> {
        self.decode(field)?.encode_as(form, |seed| self.0.expand(seed))
    }

    fn encapsulate(&self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        Bare(self.0).encapsulate(public_key)
    }

    fn wrap_raw(&self, raw: &[u8]) -> Result<Secret, Error> {
        match raw.len() {
            SEED_LEN => SeededKey::Seed(raw).encode(),
            len if len == self.0.expanded_len() => SeededKey::Expanded(raw, None).encode(),
            _ => Err(WRONG_LENGTH),
        }
    }

    fn unwrap_raw<'a>(&self, field: &'a [u8]) -> Result<&'a [u8], Error> {
        let (SeededKey::Seed(raw) | SeededKey::Both(raw, _) | SeededKey::Expanded(raw, _)) =
            self.decode(field)?;
        Ok(raw)
    }
}
