//! The keys that callers hold, and their encodings.

mod curve;
mod ephemeral;
mod private;
mod public;
mod raw;

use der::asn1::AnyRef;
use der::{Reader, SliceReader, Tag, Tagged};
pub use ephemeral::EphemeralKey;
pub use private::PrivateKey;
pub use public::PublicKey;

use crate::table::left_out;
use crate::{Error, KeyAlgorithm};

/// The algorithm that the contents of an AlgorithmIdentifier name.
fn algorithm_of(id: &[u8]) -> Result<KeyAlgorithm, Error> {
    KeyAlgorithm::declared_with_id(id)
        .ok_or_else(|| {
            let mut oids = Vec::new();
            if let Ok(mut reader) = SliceReader::new(id) {
                // A second OID, if there is one, names a curve.
                let next = |_| dotted(reader.decode().ok()?);
                oids.extend((0..2).map_while(next));
            }
            let known = oids.iter().find_map(|oid| left_out::by_oid(oid));
            known.unwrap_or_else(|| Error::UnsupportedAlgorithm(format!("OID {}", oids.join(" with "))))
        })?
        .offered()
}

/// An OID as text. The `der` crate's own type refuses the 128-bit arcs under 2.25.
fn dotted(oid: AnyRef<'_>) -> Option<String> {
    let bytes = Some(oid.value()).filter(|bytes| oid.tag() == Tag::ObjectIdentifier && bytes.len() <= 64)?;
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0u128, |sum, digit| Some(sum.checked_mul(128)? | u128::from(digit & 0x7f)))
    };
    let mut arcs = bytes.split_inclusive(|digit| digit & 0x80 == 0).map(number);
    let joined = arcs.next()??;
    let first = (joined / 40).min(2);
    arcs.try_fold(format!("{first}.{}", joined - 40 * first), |text, arc| Some(format!("{text}.{}", arc?)))
}
