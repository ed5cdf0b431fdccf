//! One half of a key that pairs two signature algorithms.

use der::asn1::{AnyRef, UintRef};
use der::{Decode, Tag, TagNumber};

use crate::key::adapter::{Loaded, Operation};
use crate::key::encode_secret;
use crate::{Error, KeyAlgorithm, Secret, SignatureScheme};

/// The length of id-ecPublicKey, which comes before the curve in an AlgorithmIdentifier.
const EC_PUBLIC_KEY_LEN: usize = 9;

/// The classical half. Its encodings are narrower than those of the algorithm alone.
#[derive(Clone, Copy)]
pub(crate) enum Classical {
    Ecdsa(SignatureScheme),
    Ed25519,
    /// With the row that names the one size that the pair allows.
    Rsa(SignatureScheme, KeyAlgorithm),
}

impl Classical {
    pub(super) fn scheme(self) -> SignatureScheme {
        match self {
            Self::Ecdsa(scheme) | Self::Rsa(scheme, _) => scheme,
            Self::Ed25519 => SignatureScheme::ED25519,
        }
    }

    pub(super) fn generate(self) -> Result<Loaded, Error> {
        let algorithm = match self {
            Self::Ed25519 => return self.load(Secret::random(32)?.expose()),
            Self::Ecdsa(scheme) => scheme.key_algorithm(),
            Self::Rsa(_, size) => size,
        };
        self.narrow(algorithm.key_type()?.generate_loaded()?)
    }

    pub(super) fn load(self, private_key: &[u8]) -> Result<Loaded, Error> {
        let key_type = self.scheme().key_algorithm().key_type()?;
        self.narrow(match self {
            Self::Ed25519 => key_type.load(join(&[&[0x04, 32], private_key]).expose())?,
            _ => key_type.load(private_key)?,
        })
    }

    /// Rewrites the private key as a pair holds it: a bare Ed25519 seed, an ECPrivateKey with its
    /// curve and without its point, or an RSAPrivateKey.
    fn narrow(self, loaded: Loaded) -> Result<Loaded, Error> {
        self.check_public_key(&loaded.public_key)
            .map_err(|_| Error::InvalidPrivateKey("its classical half does not fit the algorithm"))?;
        let private_key = match self {
            Self::Rsa(..) => loaded.private_key,
            Self::Ed25519 => Secret::new(&loaded.private_key.expose()[2..]),
            Self::Ecdsa(scheme) => {
                let rewrite = || {
                    let mut fields = Vec::<AnyRef<'_>>::from_der(loaded.private_key.expose())?;
                    fields.truncate(2);
                    let tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
                    fields.push(AnyRef::new(tag, &scheme.key_algorithm().id()[EC_PUBLIC_KEY_LEN..])?);
                    encode_secret(&fields)
                };
                rewrite().map_err(|_| Error::Library("encode a key"))?
            }
        };
        Ok(Loaded { private_key, ..loaded })
    }

    pub(super) fn check_public_key(self, public_key: &[u8]) -> Result<(), Error> {
        let algorithm = self.scheme().key_algorithm();
        let fits = match self {
            Self::Ed25519 => true,
            Self::Ecdsa(_) => public_key.len() == algorithm.sizes().public_key && public_key[0] == 4,
            Self::Rsa(_, size) => Vec::<UintRef<'_>>::from_der(public_key).is_ok_and(|fields| {
                fields.first().map(|modulus| modulus.as_bytes().len()) == size.sizes().signature
            }),
        };
        if fits { algorithm.key_type()?.check_public_key(public_key) } else { Err(Error::InvalidPublicKey) }
    }

    pub(super) fn sign(self, key: &Operation, message: &[u8]) -> Result<Vec<u8>, Error> {
        key.signer()?.sign(self.scheme(), message, &[])
    }
}

/// Concatenates straight into wiped memory.
pub(super) fn join(parts: &[&[u8]]) -> Secret {
    let mut joined = Secret::zeroed(parts.iter().map(|part| part.len()).sum());
    joined.expose_mut().iter_mut().zip(parts.iter().copied().flatten()).for_each(|(to, from)| *to = *from);
    joined
}
