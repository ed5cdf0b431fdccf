use std::fmt;
use std::sync::Arc;

use der::asn1::AnyRef;
use der::{Decode, Encode, Tag, TagNumber, Tagged};

use super::{PublicKey, algorithm_of, identifier_of};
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
        Ok(Self::new(KeyAlgorithm::from_id(algorithm.id()).unwrap_or(algorithm), loaded))
    }

    /// Reads a DER key in PKCS#8, PKCS#1 or SEC 1 form, whichever it is. Parts of a key that can
    /// be derived from each other must agree.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let fields = Vec::<AnyRef<'_>>::from_der(der).map_err(|_| UNREADABLE)?;
        match &fields[..] {
            [_, id, ..] if id.tag() == Tag::Sequence => Self::from_pkcs8(algorithm_of(id.value())?, &fields),
            [_, modulus, ..] if modulus.tag() == Tag::Integer => Self::load(KeyAlgorithm::RSA, der),
            [_, scalar, rest @ ..] if scalar.tag() == Tag::OctetString => Self::load(sec1_curve(rest)?, der),
            _ => Err(UNREADABLE),
        }
    }

    /// RFC 5958, section 2. The `pkcs8` crate cannot read the 128-bit arc of our private OIDs.
    fn from_pkcs8(algorithm: KeyAlgorithm, fields: &[AnyRef<'_>]) -> Result<Self, Error> {
        const PUBLIC_KEY: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(1) };
        let [version, _, private_key, optional @ ..] = fields else { return Err(UNREADABLE) };
        let stated = optional.iter().find(|field| field.tag() == PUBLIC_KEY);
        if version.decode_as() != Ok(u8::from(stated.is_some()))
            || private_key.tag() != Tag::OctetString
            || !optional.iter().all(|field| field.tag().is_context_specific())
        {
            return Err(UNREADABLE);
        }
        let key = Self::load(algorithm, private_key.value())?;
        if stated.is_some_and(|bits| bits.value().strip_prefix(&[0]) != Some(key.public_key().as_bytes())) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(key)
    }

    pub(super) fn load(algorithm: KeyAlgorithm, private_key: &[u8]) -> Result<Self, Error> {
        Ok(Self::new(algorithm, algorithm.key_type()?.load(private_key)?))
    }

    fn new(algorithm: KeyAlgorithm, loaded: Loaded) -> Self {
        let public_key = PublicKey { algorithm, bytes: loaded.public_key };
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

    /// [`KeyAlgorithm::try_default_scheme`] for this key.
    pub fn try_default_scheme(&self) -> Result<SignatureScheme, Error> {
        self.algorithm().try_default_scheme()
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
        if scheme.key_algorithm() != self.algorithm() {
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
