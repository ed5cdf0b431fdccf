//! The other ways in which a key names its elliptic curve and writes its point (SEC 1, appendix C).

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::ParsedPublicKey;
use der::asn1::AnyRef;
use der::{Decode, Tag, TagNumber, Tagged};

use super::algorithm_of;
use crate::secret::encode_secret;
use crate::sign::ecdsa;
use crate::{Error, Hash, KeyAlgorithm, Secret};

/// id-ecPublicKey, which the curve follows in an AlgorithmIdentifier.
pub(super) const EC_PUBLIC_KEY: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01";
const PRIME_FIELD: &[u8] = b"\x2a\x86\x48\xce\x3d\x01\x01";
const PARAMETERS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };

/// Each curve with the [`fingerprint`] of its numbers in SP 800-186, section 3.2.1.
static CURVES: [(KeyAlgorithm, &ecdsa::Ecdsa, u128); 3] = [
    (KeyAlgorithm::P256, &ecdsa::P256, 0xaa4179d2ae70ca17b976b4f954529f68),
    (KeyAlgorithm::P384, &ecdsa::P384, 0x99e5286fddadb8d2c23dcd65dc6ccfbe),
    (KeyAlgorithm::P521, &ecdsa::P521, 0xec04f17b1636209852d6b9f899d4754a),
];

/// Like [`algorithm_of`], and also takes a known curve that is spelled out as explicit parameters.
pub(super) fn algorithm_with_any_parameters(id: &[u8]) -> Result<KeyAlgorithm, Error> {
    let Some(explicit @ [0x30, ..]) = id.strip_prefix(EC_PUBLIC_KEY) else { return algorithm_of(id) };
    let found = fingerprint(explicit).and_then(|found| CURVES.iter().find(|(.., known)| *known == found));
    let unknown = "a curve with explicit parameters that are not those of P-256, P-384 or P-521";
    found.map(|(curve, ..)| *curve).ok_or_else(|| Error::UnsupportedAlgorithm(unknown.into()))
}

/// The start of a hash of the prime, both coefficients, the compressed generator and the order.
fn fingerprint(parameters: &[u8]) -> Option<u128> {
    let fields = Vec::<AnyRef<'_>>::from_der(parameters).ok()?;
    let [_version, field, curve, generator, order, ..] = fields[..] else { return None };
    let [kind, prime] = field.decode_as::<Vec<AnyRef<'_>>>().ok()?[..] else { return None };
    let [a, b, ..] = curve.decode_as::<Vec<AnyRef<'_>>>().ok()?[..] else { return None };
    let (x, parity) = match generator.value() {
        [form @ (2 | 3), x @ ..] => (x, form & 1),
        [4 | 6 | 7, point @ ..] => (&point[..point.len() / 2], point.last()? & 1),
        _ => return None,
    };
    let mut hasher = Hash::Sha256.start();
    for number in [prime.value(), a.value(), b.value(), x, &[parity], order.value()] {
        let digits = &number[number.iter().take_while(|digit| **digit == 0).count()..];
        hasher.update(&(digits.len() as u64).to_be_bytes());
        hasher.update(digits);
    }
    let start = hasher.finish().first_chunk().copied();
    start.filter(|_| kind.value() == PRIME_FIELD).map(u128::from_be_bytes)
}

/// The curve of a SEC 1 key, and the key without its parameters. `outer` is the curve that PKCS#8 named around it.
pub(super) fn split_sec1(der: &[u8], outer: Option<KeyAlgorithm>) -> Result<(KeyAlgorithm, Secret), Error> {
    let malformed = |_| Error::InvalidPrivateKey("it holds no SEC 1 key");
    let mut fields = Vec::<AnyRef<'_>>::from_der(der).map_err(malformed)?;
    let inner = fields.iter().position(|field| field.tag() == PARAMETERS).map(|at| fields.remove(at));
    let inner = inner.map(|curve| algorithm_with_any_parameters(&[EC_PUBLIC_KEY, curve.value()].concat()));
    match (inner.transpose()?, outer) {
        (Some(inner), Some(outer)) if inner != outer => {
            Err(Error::InvalidPrivateKey("it names two different curves"))
        }
        (Some(curve), _) | (_, Some(curve)) => Ok((curve, encode_secret(&fields).map_err(malformed)?)),
        (None, None) => Err(Error::InvalidPrivateKey("it does not name its curve")),
    }
}

/// A public key in the form that we write. Only a compressed point differs from it.
pub(super) fn decompress(algorithm: KeyAlgorithm, key: &[u8]) -> Result<Vec<u8>, Error> {
    let (Some((_, curve, _)), [2 | 3, ..]) = (CURVES.iter().find(|(known, ..)| *known == algorithm), key)
    else {
        return Ok(key.to_vec());
    };
    let parsed = ParsedPublicKey::new(&**curve.algorithm, key).ok();
    let spki = parsed.and_then(|parsed| parsed.as_der().ok()).ok_or(Error::InvalidPublicKey)?;
    let start = spki.as_ref().len().saturating_sub(curve.point_len);
    Ok(spki.as_ref()[start..].to_vec())
}
