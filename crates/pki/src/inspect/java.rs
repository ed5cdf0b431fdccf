//! Java's JKS and JCEKS key stores, whose certificates are in the clear.

use std::time::SystemTime;

use super::reader::Reader;
use super::{Fact, Item, MAX_BLOCKS, keys, signed};
use crate::text;
use crate::x509::cert::Cert;

/// Adds each entry to `items`, up to any damage.
pub(super) fn read(store: &[u8], now: SystemTime, items: &mut Vec<Item>) -> Result<(), String> {
    let mut fields = Reader(store);
    let (Some(_magic), Some(version @ (1 | 2)), Some(count)) =
        (fields.number(4), fields.number(4), fields.number(4))
    else {
        return Err("it is not a well-formed Java key store".into());
    };
    for number in 1..=count {
        if items.len() > MAX_BLOCKS {
            return Err(format!("it holds over {MAX_BLOCKS} keys and certificates; split it up"));
        }
        items.extend(entry(&mut fields, version, now).ok_or_else(|| format!("entry {number} is damaged"))?);
    }
    // Only the store's SHA-1 digest follows. More would be entries that the count hides.
    (fields.0.len() == 20).then_some(()).ok_or_else(|| "its end is damaged".into())
}

fn entry(fields: &mut Reader<'_>, version: u64, now: SystemTime) -> Option<Vec<Item>> {
    let (tag, alias, _date) = (fields.number(4)?, fields.field(2)?, fields.number(8)?);
    let certificate_count = match tag {
        1 => fields.field(4).and_then(|_protected_key| fields.number(4))?,
        2 => 1,
        3 => fields.take(4).and_then(|_stream_header| skip_sealed_object(fields, 0)).map(|()| 0)?,
        _ => return None,
    };
    let mut items = Vec::new();
    for index in 0..Some(certificate_count).filter(|count| *count <= MAX_BLOCKS as u64)? {
        if version == 2 {
            let _type = fields.field(2)?;
        }
        let der = fields.field(4)?;
        if tag == 1 && index == 0 {
            // Java stores a private key only with its own certificate, which tells its algorithm.
            let mut key = Item::new(keys::PRIVATE);
            keys::add_spki(&mut key, "the private key", Cert::parse(der).ok()?.spki);
            items.push(key);
        }
        items.push(signed::certificate(der, now).ok()?);
    }
    if items.is_empty() {
        items.push(Item::unjudged("secret_key", "a password hides a key's algorithm"));
    }
    let alias = Fact::Text(text::printable(&String::from_utf8_lossy(alias)));
    items.iter_mut().for_each(|item| item.facts.insert(0, ("alias", alias.clone())));
    Some(items)
}

/// JCEKS gives no length for a secret key, which is a serialized `SealedObject`: two byte arrays and two strings.
/// The tags are those of the Java Object Serialization Specification, section 6.4.
fn skip_sealed_object(fields: &mut Reader<'_>, depth: usize) -> Option<()> {
    let inner = |fields: &mut Reader<'_>| (depth < 8).then(|| skip_sealed_object(fields, depth + 1))?;
    match fields.number(1)? {
        // TC_NULL and TC_ENDBLOCKDATA
        0x70 | 0x78 => Some(()),
        // TC_REFERENCE
        0x71 => fields.take(4).map(drop),
        // TC_CLASSDESC, which ends with its annotations and its superclass
        0x72 => {
            let (_name, _version_and_flags) = (fields.field(2)?, fields.take(9)?);
            for _ in 0..fields.number(2)? {
                let (_type, _name, ()) = (fields.take(1)?, fields.field(2)?, inner(fields)?);
            }
            (0..2).try_for_each(|_| inner(fields))
        }
        // TC_OBJECT, with its class and its four fields
        0x73 => (0..5).try_for_each(|_| inner(fields)),
        // TC_STRING
        0x74 => fields.field(2).map(drop),
        // TC_ARRAY
        0x75 => inner(fields).and_then(|()| fields.field(4)).map(drop),
        _ => None,
    }
}
