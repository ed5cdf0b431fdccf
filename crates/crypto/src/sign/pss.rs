//! The parameters of RSA-PSS keys and signatures (RFC 4055, section 3.1), and signatures with any length of salt.

use der::asn1::{AnyRef, UintRef};
use der::oid::ObjectIdentifier;
use der::{Decode, Sequence};
use rsa::BoxedUint;
use rsa::sha2::digest::{Digest, FixedOutputReset};
use rsa::sha2::{Sha256, Sha384, Sha512};
use rustls_pki_types::alg_id;

use crate::{Error, fips};

/// id-RSASSA-PSS, which any parameters follow in an AlgorithmIdentifier.
pub(crate) const RSASSA_PSS: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a";
const MGF1: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.8");
const HASHES: [(ObjectIdentifier, PssHash); 4] = [
    (ObjectIdentifier::new_unwrap("1.3.14.3.2.26"), PssHash::Sha1),
    (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1"), PssHash::Sha256),
    (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2"), PssHash::Sha384),
    (ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3"), PssHash::Sha512),
];

/// Each value is the hash's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PssHash {
    Sha1 = 20,
    Sha256 = 32,
    Sha384 = 48,
    Sha512 = 64,
}

#[derive(Sequence)]
struct Identifier<'a> {
    oid: ObjectIdentifier,
    parameters: Option<AnyRef<'a>>,
}

/// Some encoders write out the defaults, which DER leaves out.
#[derive(Sequence)]
struct Fields<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    hash: Option<Identifier<'a>>,
    #[asn1(context_specific = "1", optional = "true")]
    mask: Option<Identifier<'a>>,
    #[asn1(context_specific = "2", optional = "true")]
    salt_len: Option<u16>,
    #[asn1(context_specific = "3", optional = "true")]
    trailer: Option<u8>,
}

/// RSASSA-PSS-params whose mask uses the message's hash. In a key, `salt_len` is a minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pss {
    pub hash: PssHash,
    salt_len: u16,
}

impl Pss {
    /// Reads the contents of an AlgorithmIdentifier of id-RSASSA-PSS with parameters.
    pub fn from_id(id: &[u8]) -> Option<Self> {
        let fields = Fields::from_der(id.strip_prefix(RSASSA_PSS)?).ok()?;
        let hash_of = |named: Option<Identifier<'_>>| {
            let Some(Identifier { oid, parameters }) = named else { return Some(PssHash::Sha1) };
            let known = HASHES.iter().find(|(known, _)| *known == oid)?;
            parameters.is_none_or(|parameters| parameters == AnyRef::NULL).then_some(known.1)
        };
        let mask_hash = match fields.mask {
            Some(Identifier { oid: MGF1, parameters }) => Some(parameters?.decode_as().ok()?),
            Some(_) => return None,
            None => None,
        };
        let hash = hash_of(fields.hash)?;
        (hash_of(mask_hash)? == hash && fields.trailer.unwrap_or(1) == 1)
            .then_some(Self { hash, salt_len: fields.salt_len.unwrap_or(20) })
    }

    /// The identifier of the table's scheme with this hash, whose salt is as long as the hash.
    pub fn table_id(self) -> Option<&'static [u8]> {
        match self.hash {
            PssHash::Sha1 => None,
            PssHash::Sha256 => Some(&alg_id::RSA_PSS_SHA256),
            PssHash::Sha384 => Some(&alg_id::RSA_PSS_SHA384),
            PssHash::Sha512 => Some(&alg_id::RSA_PSS_SHA512),
        }
    }

    pub fn is_in_table(self) -> bool {
        self.hash != PssHash::Sha1 && self.salt_len == self.hash as u16
    }

    /// Whether a key with these parameters may make such a signature (RFC 4055, section 3.3).
    pub fn allows(self, signature: Self) -> bool {
        self.hash == signature.hash && self.salt_len <= signature.salt_len
    }

    /// `key` is a PKCS#1 `RSAPublicKey` whose size has been checked.
    pub fn verify(self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        fips::withhold("RSA-PSS with a salt that is not as long as its hash")?;
        let numbers = Vec::<UintRef<'_>>::from_der(key).map_err(|_| Error::InvalidPublicKey)?;
        let [modulus, exponent] = match numbers[..] {
            [n, e] if e.as_bytes().len() <= size_of::<u64>() => {
                [n, e].map(|number| BoxedUint::from_be_slice_vartime(number.as_bytes()))
            }
            _ => return Err(Error::InvalidPublicKey),
        };
        let key = rsa::PublicKey::new(modulus, exponent).map_err(|_| Error::InvalidPublicKey)?;
        let verify = match self.hash {
            PssHash::Sha1 => verify_with::<sha1::Sha1>,
            PssHash::Sha256 => verify_with::<Sha256>,
            PssHash::Sha384 => verify_with::<Sha384>,
            PssHash::Sha512 => verify_with::<Sha512>,
        };
        verify(&key, self.salt_len.into(), message, signature).map_err(|_| Error::BadSignature)
    }
}

fn verify_with<D: Digest + FixedOutputReset>(
    key: &rsa::PublicKey,
    salt_len: usize,
    message: &[u8],
    signature: &[u8],
) -> rsa::Result<()> {
    key.verify(rsa::Pss::<D>::new_with_salt(salt_len), &D::digest(message), signature)
}
