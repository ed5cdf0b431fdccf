//! Long-term keys and their encodings.

pub(crate) mod adapter;
mod private;
mod public;
pub(crate) mod seeded;

use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Encode, Reader, SliceReader, Tag};
pub use private::{KeyForm, PrivateKey};
pub use public::PublicKey;

use crate::table::left_out;
use crate::{Error, KeyAlgorithm, Secret};

/// The algorithm that the contents of an AlgorithmIdentifier name.
fn algorithm_of(id: &[u8]) -> Result<KeyAlgorithm, Error> {
    KeyAlgorithm::declared_with_id(id)
        .ok_or_else(|| {
            let mut oids = Vec::new();
            if let Ok(mut reader) = SliceReader::new(id) {
                // The second, if any, is a curve's.
                let next = |_| reader.decode::<ObjectIdentifier>().ok();
                oids.extend((0..2).map_while(next).map(|oid| oid.to_string()));
            }
            let known = oids.iter().find_map(|oid| left_out::by_oid(oid));
            known.unwrap_or_else(|| Error::UnsupportedAlgorithm(format!("OID {}", oids.join(" with "))))
        })?
        .offered()
}

/// `algorithm`'s AlgorithmIdentifier.
fn identifier_of(algorithm: KeyAlgorithm) -> der::Result<AnyRef<'static>> {
    AnyRef::new(Tag::Sequence, algorithm.id())
}

/// Encodes `value` straight into wiped memory.
fn encode_secret(value: &impl Encode) -> der::Result<Secret> {
    let mut secret = Secret::zeroed(value.encoded_len()?.try_into()?);
    value.encode_to_slice(secret.expose_mut())?;
    Ok(secret)
}
