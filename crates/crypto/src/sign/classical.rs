//! The classical half of a key that pairs two signature algorithms.

use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::ED25519;
use der::asn1::{AnyRef, UintRef};
use der::{Decode, Tag, TagNumber};

use super::ecdsa::Ecdsa;
use super::ed25519::{Ed25519, SEED_HEADER};
use super::rsa::{self, Rsa};
use crate::secret::{encode_secret, join};
use crate::traits::{KeyType, Loaded, Operation, Verifier};
use crate::{Error, Secret};

/// The length of id-ecPublicKey, which comes before the curve in an AlgorithmIdentifier.
const EC_PUBLIC_KEY_LEN: usize = 9;

/// The classical half. Its encodings are narrower than those of the algorithm alone.
#[derive(Clone, Copy)]
pub(crate) enum Classical {
    Ecdsa(&'static Ecdsa),
    Ed25519,
    /// The pair allows RSA keys of this one size.
    Rsa(&'static rsa::Scheme, KeySize),
}

impl Classical {
    fn verifier(self) -> &'static dyn Verifier {
        match self {
            Self::Ecdsa(curve) => &**curve.algorithm,
            Self::Ed25519 => &ED25519,
            Self::Rsa(scheme, _) => scheme,
        }
    }

    pub(super) fn generate(self) -> Result<Loaded, Error> {
        self.narrow(match self {
            Self::Ecdsa(curve) => curve.generate()?,
            Self::Ed25519 => Ed25519.generate()?,
            Self::Rsa(_, size) => Rsa(size).generate()?,
        })
    }

    pub(super) fn load(self, private_key: &[u8]) -> Result<Loaded, Error> {
        self.narrow(match self {
            Self::Ecdsa(curve) => curve.load(private_key)?,
            Self::Ed25519 => Ed25519.load(join(&[&SEED_HEADER, private_key]).expose())?,
            Self::Rsa(_, size) => Rsa(size).load(private_key)?,
        })
    }

    /// Rewrites the private key as a pair holds it: a bare Ed25519 seed, an ECPrivateKey with its
    /// curve and without its point, or an RSAPrivateKey.
    fn narrow(self, loaded: Loaded) -> Result<Loaded, Error> {
        self.check_public_key(&loaded.public_key)
            .map_err(|_| Error::InvalidPrivateKey("its classical half does not fit the algorithm"))?;
        let private_key = match self {
            Self::Rsa(..) => loaded.private_key,
            Self::Ed25519 => Secret::new(&loaded.private_key.expose()[SEED_HEADER.len()..]),
            Self::Ecdsa(curve) => {
                let rewrite = || {
                    let mut fields = Vec::<AnyRef<'_>>::from_der(loaded.private_key.expose())?;
                    fields.truncate(2);
                    let tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
                    fields.push(AnyRef::new(tag, &curve.id[EC_PUBLIC_KEY_LEN..])?);
                    encode_secret(&fields)
                };
                rewrite().map_err(|_| Error::Library("encode a key"))?
            }
        };
        Ok(Loaded { private_key, ..loaded })
    }

    pub(super) fn check_public_key(self, public_key: &[u8]) -> Result<(), Error> {
        let fits = match self {
            Self::Ed25519 => Ed25519.check_public_key(public_key).is_ok(),
            Self::Ecdsa(curve) => public_key.len() == curve.point_len && public_key[0] == 4,
            Self::Rsa(_, size) => Vec::<UintRef<'_>>::from_der(public_key).is_ok_and(
                |fields| matches!(fields[..], [modulus, _exponent] if modulus.as_bytes().len() == size.len()),
            ),
        };
        fits.then_some(()).ok_or(Error::InvalidPublicKey)
    }

    pub(super) fn sign(self, key: &Operation, message: &[u8]) -> Result<Vec<u8>, Error> {
        key.signer()?.sign(self.verifier().rsa_padding(), message, &[])
    }

    pub(super) fn verify(self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.check_public_key(public_key)?;
        self.verifier().verify(public_key, message, &[], signature)
    }
}
