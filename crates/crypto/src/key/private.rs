use std::fmt;
use std::sync::Arc;

use der::asn1::AnyRef;
use der::{Decode, Encode, Tag, TagNumber, Tagged};
use pkcs8::PrivateKeyInfoRef;

use super::{PublicKey, algorithm_of, encode_secret, identifier_of};
use crate::sign::{FOREIGN_PUBLIC_KEY, Signer};
use crate::{Error, KeyAlgorithm, Secret, SignatureScheme};

/// A long-term private key. Clones share it, and it is wiped when the last one is dropped.
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    signer: Box<dyn Signer>,
    public_key: PublicKey,
    /// The contents of PKCS#8's privateKey field.
    encoded: Secret,
}

const UNREADABLE: Error = Error::InvalidPrivateKey("it is not PKCS#8, PKCS#1 or SEC 1");

impl PrivateKey {
    /// Makes a new key.
    pub fn generate(algorithm: KeyAlgorithm) -> Result<Self, Error> {
        Self::load(algorithm_of(algorithm.id())?, algorithm.key_type().generate()?.expose())
    }

    /// Reads a DER key in PKCS#8, PKCS#1 or SEC 1 form, whichever it is. Parts of a key that can
    /// be derived from each other must agree.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let fields = Vec::<AnyRef<'_>>::from_der(der).map_err(|_| UNREADABLE)?;
        match &fields[..] {
            [_, id, ..] if id.tag() == Tag::Sequence => Self::from_pkcs8(algorithm_of(id.value())?, der),
            [_, modulus, ..] if modulus.tag() == Tag::Integer => Self::load(KeyAlgorithm::RSA, der),
            [_, scalar, rest @ ..] if scalar.tag() == Tag::OctetString => Self::load(sec1_curve(rest)?, der),
            _ => Err(UNREADABLE),
        }
    }

    fn from_pkcs8(algorithm: KeyAlgorithm, der: &[u8]) -> Result<Self, Error> {
        let info = PrivateKeyInfoRef::try_from(der).map_err(|_| UNREADABLE)?;
        let key = Self::load(algorithm, info.private_key.as_bytes())?;
        if info.public_key.is_some_and(|stated| stated.raw_bytes() != key.public_key().as_bytes()) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(key)
    }

    fn load(algorithm: KeyAlgorithm, private_key: &[u8]) -> Result<Self, Error> {
        let loaded = algorithm.key_type().load(private_key)?;
        let public_key = PublicKey { algorithm, bytes: loaded.public_key };
        Ok(Self(Arc::new(Inner { signer: loaded.signer, public_key, encoded: loaded.private_key })))
    }

    /// The key as DER PKCS#8. An ML-DSA key is written as its seed, if that is known.
    pub fn to_pkcs8(&self) -> Secret {
        let encode = || {
            let version = AnyRef::new(Tag::Integer, &[0])?;
            let key = AnyRef::new(Tag::OctetString, self.0.encoded.expose())?;
            encode_secret(&[version, identifier_of(self.algorithm())?, key])
        };
        encode().expect("a key is far below DER's length limit")
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.0.public_key.algorithm
    }

    /// The public half.
    pub fn public_key(&self) -> &PublicKey {
        &self.0.public_key
    }

    /// The scheme to sign certificates with. For RSA that is PKCS#1, which every verifier knows.
    pub fn default_scheme(&self) -> SignatureScheme {
        let schemes = self.algorithm().schemes();
        schemes.min_by_key(|scheme| scheme.signs_handshakes()).expect("every key algorithm has a scheme")
    }

    /// Signs `message`.
    pub fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error> {
        if scheme.key_algorithm() != self.algorithm() {
            return Err(Error::WrongScheme);
        }
        self.0.signer.sign(scheme, message)
    }
}

/// The curve that the optional fields of a SEC 1 key name.
fn sec1_curve(fields: &[AnyRef<'_>]) -> Result<KeyAlgorithm, Error> {
    const PARAMETERS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
    const EC_PUBLIC_KEY: pkcs8::ObjectIdentifier = pkcs8::ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
    let curve = fields.iter().find(|field| field.tag() == PARAMETERS);
    let curve = curve.ok_or(Error::InvalidPrivateKey("it does not name its curve"))?;
    let mut id = EC_PUBLIC_KEY.to_der().map_err(|_| UNREADABLE)?;
    id.extend_from_slice(curve.value());
    algorithm_of(&id)
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.algorithm())
    }
}
