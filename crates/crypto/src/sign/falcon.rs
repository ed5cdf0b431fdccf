//! Falcon as submitted to NIST's third round, alone and paired with ECDSA. The encodings are
//! oqs-provider's.

use der::Decode;
use der::asn1::OctetStringRef;
use fn_dsa::{
    CryptoRng, DOMAIN_NONE, HASH_ID_ORIGINAL_FALCON, KeyPairGenerator, KeyPairGeneratorStandard, RngCore,
    RngError, SHAKE256, SigningKey, SigningKeyStandard, VerifyingKey, VerifyingKeyStandard, sign_key_size,
    signature_size, vrfy_key_size,
};

use super::SIGNING_FAILED;
use super::classical::Classical;
use crate::secret::{encode_secret, join};
use crate::traits::{FOREIGN_PUBLIC_KEY, KeyType, Loaded, Operation, RsaPadding, Sign, Verifier};
use crate::{Error, Secret};

const MALFORMED: Error = Error::InvalidPrivateKey("it is not a Falcon key of its size");

#[derive(Clone, Copy)]
pub(crate) struct Falcon {
    /// The logarithm of the degree.
    pub(crate) logn: u32,
    /// In a pair, each key and signature starts with the classical one, after its 32-bit length.
    pub(crate) classical: Option<Classical>,
}

struct Key {
    algorithm: Falcon,
    /// Decoded for each signature, because the library signs through `&mut`.
    falcon: Secret,
    classical: Option<Operation>,
}

impl Falcon {
    /// The classical half, which is empty for Falcon alone, and Falcon's.
    fn split<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        if self.classical.is_none() {
            return Some((&[], bytes));
        }
        let (len, rest) = bytes.split_first_chunk()?;
        rest.split_at_checked(u32::from_be_bytes(*len).try_into().ok()?)
    }

    fn assemble(&self, falcon: &[u8], classical: Option<Loaded>) -> Result<Loaded, Error> {
        let key = SigningKeyStandard::decode(falcon).filter(|key| key.get_logn() == self.logn);
        let mut public = vec![0; vrfy_key_size(self.logn)];
        key.ok_or(MALFORMED)?.to_verifying_key(&mut public);
        let both = join(&[falcon, &public]);
        let contents = prefixed(classical.as_ref().map(|half| half.private_key.expose()), both.expose());
        let public_key = prefixed(classical.as_ref().map(|half| &half.public_key[..]), &public);
        let private_key = OctetStringRef::new(contents.expose()).and_then(|octets| encode_secret(&octets));
        let classical = classical.map(|half| half.operation);
        let key = Key { algorithm: *self, falcon: Secret::new(falcon), classical };
        let private_key = private_key.map_err(|_| Error::Library("encode a key"))?;
        Ok(Loaded::signing(public_key.expose().to_vec(), private_key, key))
    }
}

fn prefixed(classical: Option<&[u8]>, falcon: &[u8]) -> Secret {
    match classical {
        Some(half) => join(&[&(half.len() as u32).to_be_bytes(), half, falcon]),
        None => Secret::new(falcon),
    }
}

impl KeyType for Falcon {
    fn generate(&self) -> Result<Loaded, Error> {
        let mut private = Secret::zeroed(sign_key_size(self.logn));
        let mut public = vec![0; vrfy_key_size(self.logn)];
        KeyPairGeneratorStandard::default().keygen(
            self.logn,
            &mut Stream::new()?,
            private.expose_mut(),
            &mut public,
        );
        self.assemble(private.expose(), self.classical.map(Classical::generate).transpose()?)
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        // Without the OCTET STRING, a key starts with 0x59, 0x5a or zero.
        let contents =
            <&OctetStringRef>::from_der(private_key).map_or(private_key, |octets| octets.as_bytes());
        let (classical, rest) = self.split(contents).ok_or(MALFORMED)?;
        let (falcon, stated) = rest.split_at_checked(sign_key_size(self.logn)).ok_or(MALFORMED)?;
        let loaded = self.assemble(falcon, self.classical.map(|half| half.load(classical)).transpose()?)?;
        if !stated.is_empty() && self.split(&loaded.public_key).is_none_or(|(_, own)| own != stated) {
            return Err(FOREIGN_PUBLIC_KEY);
        }
        Ok(loaded)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let halves = self.split(public_key).filter(|(_, falcon)| falcon.len() == vrfy_key_size(self.logn));
        let (classical, _) = halves.ok_or(Error::InvalidPublicKey)?;
        self.classical.map_or(Ok(()), |half| half.check_public_key(classical))
    }
}

impl Sign for Key {
    fn sign(&self, _: RsaPadding, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        let mut key = SigningKeyStandard::decode(self.falcon.expose()).ok_or(SIGNING_FAILED)?;
        let mut signature = vec![0; signature_size(self.algorithm.logn)];
        key.sign(&mut Stream::new()?, &DOMAIN_NONE, &HASH_ID_ORIGINAL_FALCON, message, &mut signature);
        // The library pads with zeros. The compressed form has none: its last byte holds a set bit.
        while signature.pop_if(|byte| *byte == 0).is_some() {}
        let classical = self.algorithm.classical.zip(self.classical.as_ref());
        let classical = classical.map(|(half, key)| half.sign(key, message)).transpose()?;
        Ok(prefixed(classical.as_deref(), &signature).expose().to_vec())
    }
}

impl Verifier for Falcon {
    fn verify(&self, public_key: &[u8], message: &[u8], _: &[u8], signature: &[u8]) -> Result<(), Error> {
        let (classical_key, key) = self.split(public_key).ok_or(Error::InvalidPublicKey)?;
        let key = VerifyingKeyStandard::decode(key).ok_or(Error::InvalidPublicKey)?;
        let (classical, falcon) = self.split(signature).ok_or(Error::BadSignature)?;
        let mut padded = falcon.to_vec();
        padded.resize(falcon.len().max(signature_size(self.logn)), 0);
        if falcon.ends_with(&[0]) || !key.verify(&padded, &DOMAIN_NONE, &HASH_ID_ORIGINAL_FALCON, message) {
            return Err(Error::BadSignature);
        }
        self.classical.map_or(Ok(()), |half| half.verify(classical_key, message, classical))
    }
}

/// The library's generators cannot fail and ours can, so it gets SHAKE256 of one fresh seed.
struct Stream(SHAKE256);

impl Stream {
    fn new() -> Result<Self, Error> {
        let mut state = SHAKE256::new();
        state.inject(Secret::random(64)?.expose());
        state.flip();
        Ok(Self(state))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.reset();
        std::hint::black_box(&self.0);
    }
}

impl CryptoRng for Stream {}

impl RngCore for Stream {
    fn next_u32(&mut self) -> u32 {
        self.next_u64() as u32
    }

    fn next_u64(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.fill_bytes(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        self.0.extract(bytes);
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), RngError> {
        self.fill_bytes(bytes);
        Ok(())
    }
}
