use std::fmt;
use std::sync::Arc;

use der::asn1::AnyRef;
use der::{Decode, Tag, TagNumber, Tagged};

use super::curve::{self, EC_PUBLIC_KEY};
use super::public::{PublicKey, restricted_id};
use crate::secret::encode_secret;
use crate::traits::{FOREIGN_PUBLIC_KEY, Loaded, Operation};
use crate::{Error, KeyAlgorithm, KeyForm, Secret, SignatureScheme};

/// A long-term private key. Clones share it, and it is wiped when the last one is dropped.
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    operation: Operation,
    public_key: PublicKey,
    /// The contents of PKCS#8's privateKey field.
    encoded: Secret,
}

const UNREADABLE: Error = Error::InvalidPrivateKey("it is not PKCS#8, PKCS#1 or SEC 1");

impl PrivateKey {
    /// Makes a new key.
    pub fn generate(algorithm: KeyAlgorithm) -> Result<Self, Error> {
        let loaded = algorithm.key_type()?.generate()?;
        Ok(Self::new(KeyAlgorithm::from_id(algorithm.id()).unwrap_or(algorithm), loaded, None))
    }

    /// Reads a DER key in PKCS#8, PKCS#1 or SEC 1 form, whichever it is. Parts of a key that can
    /// be derived from each other must agree.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let fields = Vec::<AnyRef<'_>>::from_der(der).map_err(|_| UNREADABLE)?;
        match &fields[..] {
            [_, id, ..] if id.tag() == Tag::Sequence => Self::from_pkcs8(&fields),
            [_, modulus, ..] if modulus.tag() == Tag::Integer => Self::load(KeyAlgorithm::RSA, der),
            [_, scalar, ..] if scalar.tag() == Tag::OctetString => Self::from_sec1(der, None),
            _ => Err(UNREADABLE),
        }
    }

    /// RFC 5958, section 2. The `pkcs8` crate cannot read the 128-bit arc of our private OIDs.
    fn from_pkcs8(fields: &[AnyRef<'_>]) -> Result<Self, Error> {
        let [version, id, private_key, optional @ ..] = fields else { return Err(UNREADABLE) };
        // A curve may be named inside the private key alone.
        let (id, encoded) = (id.value(), private_key.value());
        let named = (id != EC_PUBLIC_KEY).then(|| curve::algorithm_with_any_parameters(id)).transpose()?;
        if !matches!(version.decode_as(), Ok(0u8 | 1))
            || private_key.tag() != Tag::OctetString
            || !optional.iter().all(|field| field.tag().is_context_specific())
        {
            return Err(UNREADABLE);
        }
        let key = match named.filter(|_| !id.starts_with(EC_PUBLIC_KEY)) {
            Some(algorithm) => Self::new(algorithm, algorithm.key_type()?.load(encoded)?, restricted_id(id)),
            None => Self::from_sec1(encoded, named)?,
        };
        for field in optional.iter().filter(|field| field.tag().number() == TagNumber(1)) {
            // Early writers of version 2 tagged the public key explicitly.
            let bits = match field.tag().is_constructed() {
                true => AnyRef::from_der(field.value()).map_err(|_| UNREADABLE)?.value(),
                false => field.value(),
            };
            let stated =
                bits.strip_prefix(&[0]).and_then(|bytes| curve::decompress(key.algorithm(), bytes).ok());
            if stated.as_deref() != Some(key.public_key().as_bytes()) {
                return Err(FOREIGN_PUBLIC_KEY);
            }
        }
        Ok(key)
    }

    fn from_sec1(der: &[u8], named: Option<KeyAlgorithm>) -> Result<Self, Error> {
        let (curve, key) = curve::split_sec1(der, named)?;
        Self::load(curve, key.expose())
    }

    pub(super) fn load(algorithm: KeyAlgorithm, private_key: &[u8]) -> Result<Self, Error> {
        Ok(Self::new(algorithm, algorithm.key_type()?.load(private_key)?, None))
    }

    fn new(algorithm: KeyAlgorithm, loaded: Loaded, restricted_id: Option<Vec<u8>>) -> Self {
        let public_key = PublicKey { algorithm, bytes: loaded.public_key, restricted_id };
        Self(Arc::new(Inner { operation: loaded.operation, public_key, encoded: loaded.private_key }))
    }

    /// The key as DER PKCS#8. An ML-DSA or ML-KEM key is written as its seed, if that is known.
    /// An algorithm with a [`pem_name`](KeyAlgorithm::pem_name) needs [`to_raw`](Self::to_raw) instead.
    pub fn to_pkcs8(&self) -> Secret {
        self.wrap(&self.0.encoded)
    }

    /// An ML-DSA or ML-KEM key as DER PKCS#8, in a chosen form.
    pub fn to_pkcs8_as(&self, form: KeyForm) -> Result<Secret, Error> {
        Ok(self.wrap(&self.algorithm().key_type()?.encode_as(self.0.encoded.expose(), form)?))
    }

    pub(super) fn encoded(&self) -> &[u8] {
        self.0.encoded.expose()
    }

    fn wrap(&self, private_key: &Secret) -> Secret {
        let encode = || {
            let version = AnyRef::new(Tag::Integer, &[0])?;
            let key = AnyRef::new(Tag::OctetString, private_key.expose())?;
            encode_secret(&[version, self.public_key().identifier()?, key])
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

    /// [`KeyAlgorithm::try_default_scheme`] for this key.
    pub fn try_default_scheme(&self) -> Result<SignatureScheme, Error> {
        self.public_key().try_default_scheme()
    }

    /// [`try_default_scheme`](Self::try_default_scheme), for a key that is about to sign. For a KEM
    /// key the result means nothing, and signing fails with [`Error::CannotSign`].
    pub fn default_scheme(&self) -> SignatureScheme {
        self.try_default_scheme().unwrap_or(SignatureScheme::ML_DSA_65)
    }

    /// Signs `message`.
    pub fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.sign_with_context(scheme, message, &[])
    }

    /// Signs `message` under `context`, which has at most 255 bytes and which the verifier must
    /// give too. An empty context is the same as none; any other needs a scheme that
    /// [has contexts](SignatureScheme::has_contexts).
    pub fn sign_with_context(
        &self,
        scheme: SignatureScheme,
        message: &[u8],
        context: &[u8],
    ) -> Result<Vec<u8>, Error> {
        let signer = self.0.operation.signer()?;
        if !self.public_key().allows(scheme) {
            return Err(Error::WrongScheme);
        }
        scheme.check_context(context)?;
        signer.sign(scheme.rsa_padding(), message, context)
    }

    /// Recovers the secret that [`PublicKey::encapsulate`] made. A ciphertext of the right form
    /// that was made for another key, or changed, gives a different secret and no error.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error> {
        let Operation::Decapsulate(kem, key) = &self.0.operation else { return Err(Error::NotKem) };
        kem.decapsulate_with(key.as_ref(), ciphertext)
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.algorithm())
    }
}
