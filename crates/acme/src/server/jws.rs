//! Flattened JSON Web Signatures (RFC 7515) and their keys (RFC 7517), as ACME restricts them.

use base64ct::{Base64UrlUnpadded, Encoding};
use der::Encode;
use der::asn1::UintRef;
use kemward_crypto::{Hash, HmacKey, KeyAlgorithm, PublicKey, SignatureScheme, constant_time_eq};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::problem::{Problem, Result};

pub(super) const ALGORITHMS: [(&str, SignatureScheme); 8] = [
    ("RS256", SignatureScheme::RSA_PKCS1_SHA256),
    ("ES256", SignatureScheme::ECDSA_P256_SHA256),
    ("ES384", SignatureScheme::ECDSA_P384_SHA384),
    ("ES512", SignatureScheme::ECDSA_P521_SHA512),
    ("EdDSA", SignatureScheme::ED25519),
    ("ML-DSA-44", SignatureScheme::ML_DSA_44),
    ("ML-DSA-65", SignatureScheme::ML_DSA_65),
    ("ML-DSA-87", SignatureScheme::ML_DSA_87),
];

/// Each curve's name in a JWK, and the length of a coordinate.
const CURVES: [(&str, KeyAlgorithm, usize); 3] =
    [("P-256", KeyAlgorithm::P256, 32), ("P-384", KeyAlgorithm::P384, 48), ("P-521", KeyAlgorithm::P521, 66)];

/// RFC 8555, section 6.2, rules out an unprotected header and several signatures.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Encoded {
    protected: String,
    payload: String,
    signature: String,
}

#[derive(Deserialize)]
pub(super) struct Header {
    alg: String,
    pub url: String,
    pub nonce: Option<String>,
    pub kid: Option<String>,
    pub jwk: Option<Jwk>,
    crit: Option<IgnoredAny>,
}

/// A JWS whose signature has not been checked. Only a check gives its payload.
pub(super) struct Jws {
    pub header: Header,
    encoded: Encoded,
}

impl Jws {
    pub fn new(encoded: Encoded) -> Result<Self> {
        let header: Header = parse("the protected header", &decode(&encoded.protected)?)?;
        match header.crit {
            Some(_) => Err(Problem::malformed("no critical JWS extension is supported")),
            None => Ok(Self { header, encoded }),
        }
    }

    fn signed(&self) -> String {
        format!("{}.{}", self.encoded.protected, self.encoded.payload)
    }

    pub fn scheme(&self) -> Result<SignatureScheme> {
        let found = ALGORITHMS.iter().find(|(name, _)| *name == self.header.alg);
        found.map(|(_, scheme)| *scheme).ok_or_else(|| {
            Problem::new("badSignatureAlgorithm", format_args!("{:?} is not supported", self.header.alg))
        })
    }

    /// Returns the payload if `key` signed it.
    pub fn verify(&self, key: &PublicKey) -> Result<Vec<u8>> {
        let (scheme, signature) = (self.scheme()?, decode(&self.encoded.signature)?);
        // RFC 7518, section 3.4: ECDSA's two numbers stand side by side.
        let signature = match CURVES.iter().find(|(_, curve, _)| *curve == key.algorithm()) {
            Some((.., len)) if signature.len() == 2 * len => integers(&signature[..*len], &signature[*len..]),
            Some(_) => None,
            None => Some(signature),
        };
        signature
            .and_then(|signature| key.verify(scheme, self.signed().as_bytes(), &signature).ok())
            .ok_or_else(|| Problem::malformed("the JWS signature does not match the key"))?;
        decode(&self.encoded.payload)
    }

    /// Returns the payload if its MAC was made with `key`.
    pub fn verify_mac(&self, key: &[u8]) -> Result<Vec<u8>> {
        let hash = match self.header.alg.as_str() {
            "HS256" => Hash::Sha256,
            "HS384" => Hash::Sha384,
            "HS512" => Hash::Sha512,
            _ => return Err(Problem::malformed("an external account binding takes HS256, HS384 or HS512")),
        };
        let expected = HmacKey::new(hash, key).mac(self.signed().as_bytes());
        match constant_time_eq(expected.expose(), &decode(&self.encoded.signature)?) {
            true => decode(&self.encoded.payload),
            false => Err(Problem::unauthorized("the invitation's HMAC key is wrong")),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "kty")]
pub(super) enum Jwk {
    #[serde(rename = "RSA")]
    Rsa { n: String, e: String },
    #[serde(rename = "EC")]
    Curve { crv: String, x: String, y: String },
    #[serde(rename = "OKP")]
    Edwards { crv: String, x: String },
    #[serde(rename = "AKP")]
    Algorithm { alg: String, r#pub: String },
    #[serde(other)]
    Other,
}

impl Jwk {
    pub fn key(&self) -> Result<PublicKey> {
        let raw = match self {
            Self::Rsa { n, e } => integers(&decode(n)?, &decode(e)?).map(|key| (KeyAlgorithm::RSA, key)),
            Self::Curve { crv, x, y } => {
                let (x, y) = (decode(x)?, decode(y)?);
                let curve =
                    CURVES.iter().find(|(name, _, len)| name == crv && [x.len(), y.len()] == [*len; 2]);
                curve.map(|(_, curve, _)| (*curve, [vec![4], x, y].concat()))
            }
            Self::Edwards { crv, x } if crv == "Ed25519" => Some((KeyAlgorithm::ED25519, decode(x)?)),
            Self::Algorithm { alg, r#pub } if alg.starts_with("ML-DSA-") => {
                let scheme = ALGORITHMS.iter().find(|(name, _)| name == alg);
                scheme.map(|(_, scheme)| scheme.key_algorithm()).zip(Some(decode(r#pub)?))
            }
            _ => None,
        };
        let refuse = |why: String| Problem::new("badPublicKey", why);
        let (algorithm, bytes) = raw.ok_or_else(|| {
            refuse("the JWK is not a key of RSA, P-256, P-384, P-521, Ed25519 or ML-DSA".into())
        })?;
        PublicKey::from_raw(algorithm, &bytes).map_err(|error| refuse(error.to_string()))
    }
}

/// Two unsigned numbers as a DER SEQUENCE, which is the form of an RSA key and of an ECDSA signature.
fn integers(first: &[u8], second: &[u8]) -> Option<Vec<u8>> {
    [UintRef::new(first).ok()?, UintRef::new(second).ok()?].to_der().ok()
}

pub(super) fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Problem::malformed(format_args!("{what}: {error}")))
}

pub(super) fn decode(text: &str) -> Result<Vec<u8>> {
    Base64UrlUnpadded::decode_vec(text)
        .map_err(|_| Problem::malformed("a field is not base64url without padding"))
}

pub(super) fn encode(bytes: &[u8]) -> String {
    Base64UrlUnpadded::encode_string(bytes)
}
