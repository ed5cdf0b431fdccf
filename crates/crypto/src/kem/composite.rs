//! Composite ML-KEM (draft-ietf-lamps-pq-composite-kem-17).
//!
//! Keys and ciphertexts are concatenations, ML-KEM first. The secret is a hash of both secrets, the
//! classical ciphertext and public key, and a label.

use aws_lc_rs::digest::{Context, SHA3_256};
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, Encode, Tag, TagNumber};

use super::ecdh::{self, Ecdh};
use super::ml_kem::{ML_KEM_768, ML_KEM_1024};
use super::x448::X448;
use super::{Concatenated, Decapsulate, GENERATION_FAILED, Kem, Sizes, WRONG_LENGTH};
use crate::secret::encode_secret;
use crate::{Error, Secret};

pub(crate) struct Composite {
    halves: Concatenated,
    label: &'static [u8],
}

pub(crate) static MLKEM768_X25519: Composite =
    Composite { halves: Concatenated(&ML_KEM_768, &ecdh::X25519), label: br"\.//^\" };
pub(crate) static MLKEM768_P256: Composite =
    Composite { halves: Concatenated(&ML_KEM_768, &P256), label: b"MLKEM768-P256" };
pub(crate) static MLKEM768_P384: Composite =
    Composite { halves: Concatenated(&ML_KEM_768, &P384), label: b"MLKEM768-P384" };
pub(crate) static MLKEM1024_P384: Composite =
    Composite { halves: Concatenated(&ML_KEM_1024, &P384), label: b"MLKEM1024-P384" };
pub(crate) static MLKEM1024_X448: Composite =
    Composite { halves: Concatenated(&ML_KEM_1024, &X448), label: b"MLKEM1024-X448" };
pub(crate) static MLKEM1024_P521: Composite =
    Composite { halves: Concatenated(&ML_KEM_1024, &P521), label: b"MLKEM1024-P521" };

struct Key {
    classical_ciphertext_at: usize,
    secrets_len: usize,
    halves: Box<dyn Decapsulate>,
    /// The classical public key, and the label.
    suffix: Vec<u8>,
}

fn combine(parts: &[&[u8]], secret: &mut [u8]) {
    let mut hash = Context::new(&SHA3_256);
    parts.iter().for_each(|part| hash.update(part));
    secret.copy_from_slice(hash.finish().as_ref());
}

impl Kem for Composite {
    fn sizes(&self) -> Sizes {
        Sizes { secret: SHA3_256.output_len(), ..self.halves.sizes() }
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        self.halves.new_private_key()
    }

    fn load(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let first = self.halves.0.sizes();
        let classical_at = public_key.len() + first.public_key;
        Ok(Box::new(Key {
            halves: self.halves.load(private_key, public_key)?,
            secrets_len: self.halves.sizes().secret,
            classical_ciphertext_at: first.ciphertext,
            suffix: [&public_key[classical_at..], self.label].concat(),
        }))
    }

    fn is_public_key(&self, public_key: &[u8]) -> bool {
        self.halves.is_public_key(public_key)
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let first = self.halves.0.sizes();
        let classical_at = ciphertext.len() + first.ciphertext;
        let mut secrets = Secret::zeroed(self.halves.sizes().secret);
        self.halves.encapsulate(public_key, ciphertext, secrets.expose_mut())?;
        combine(
            &[secrets.expose(), &ciphertext[classical_at..], &public_key[first.public_key..], self.label],
            secret,
        );
        Ok(())
    }
}

impl Decapsulate for Key {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let mut secrets = Secret::zeroed(self.secrets_len);
        self.halves.decapsulate(ciphertext, secrets.expose_mut())?;
        combine(&[secrets.expose(), &ciphertext[self.classical_ciphertext_at..], &self.suffix], secret);
        Ok(())
    }
}

/// A curve whose saved private key is a SEC 1 `ECPrivateKey` that names it.
struct Sec1(&'static Ecdh, ObjectIdentifier);

static P256: Sec1 = Sec1(&ecdh::P256, ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7"));
static P384: Sec1 = Sec1(&ecdh::P384, ObjectIdentifier::new_unwrap("1.3.132.0.34"));
static P521: Sec1 = Sec1(&ecdh::P521, ObjectIdentifier::new_unwrap("1.3.132.0.35"));

impl Kem for Sec1 {
    fn sizes(&self) -> Sizes {
        // The version's one byte, and five headers of two.
        const FRAMING: usize = 11;
        let bare = self.0.sizes();
        Sizes { private_key: bare.private_key + self.1.as_bytes().len() + FRAMING, ..bare }
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        const PARAMETERS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
        let scalar = self.0.new_private_key()?;
        let encode = || {
            encode_secret(&[
                AnyRef::new(Tag::Integer, &[1])?,
                AnyRef::new(Tag::OctetString, scalar.expose())?,
                AnyRef::new(PARAMETERS, &self.1.to_der()?)?,
            ])
        };
        encode().map_err(|_| GENERATION_FAILED)
    }

    fn load(&self, der: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        // The library would ignore trailing bytes.
        AnyRef::from_der(der).map_err(|_| WRONG_LENGTH)?;
        self.0.load_sec1(der, public_key)
    }

    fn is_public_key(&self, point: &[u8]) -> bool {
        self.0.is_public_key(point)
    }

    fn encapsulate(&self, point: &[u8], ciphertext: &mut Vec<u8>, secret: &mut [u8]) -> Result<(), Error> {
        self.0.encapsulate(point, ciphertext, secret)
    }
}
