//! The extensions of a certificate or request that say what it is for.

use std::net::IpAddr;

use der::Decode;
use der::asn1::ObjectIdentifier;

use super::algorithm::oid_name;
use super::{Fact, Item};
use crate::cert::extension_fields;
use crate::text;
use crate::tlv::{INTEGER, Value, Values};

/// RFC 5280, section 4.2.1.3.
const KEY_USAGES: [&str; 7] = [
    "digitalSignature",
    "nonRepudiation",
    "keyEncipherment",
    "dataEncipherment",
    "keyAgreement",
    "keyCertSign",
    "cRLSign",
];

pub(super) fn add(item: &mut Item, list: Option<Value<'_>>) {
    let Some(mut list) = list.map(Value::children) else { return };
    while let Some((id, _, value)) = extension_fields(&mut list) {
        let Some(value) = Values(value).next() else { continue };
        // 55 1D is id-ce, 2.5.29.
        match id {
            [0x55, 0x1d, 15] => {
                item.list("key_usage", key_usages(value.contents.get(1).copied().unwrap_or(0)))
            }
            [0x55, 0x1d, 17] => item.list("names", value.children().map(general_name)),
            [0x55, 0x1d, 19] => {
                let limit = value.children().find(|field| field.tag == INTEGER);
                let limit = limit.and_then(|limit| u16::from_der(limit.whole).ok());
                item.facts.extend(limit.map(|limit| ("path_length", Fact::Number(limit.into()))));
            }
            [0x55, 0x1d, 30] => {
                for trees in value.children() {
                    let bases = trees.children().filter_map(|tree| tree.children().next()).map(general_name);
                    item.list(if trees.tag == 0xa0 { "permitted_names" } else { "excluded_names" }, bases);
                }
            }
            [0x55, 0x1d, 37] => {
                let ids = value.children().filter_map(|id| ObjectIdentifier::from_der(id.whole).ok());
                item.list("purposes", ids.map(|id| oid_name(&id)));
            }
            _ => {}
        }
    }
}

fn key_usages(bits: u8) -> impl Iterator<Item = String> {
    (0..).zip(KEY_USAGES).filter(move |(bit, _)| bits & (0x80 >> bit) != 0).map(|(_, name)| name.into())
}

/// Shows every name, also those that validation would ignore.
fn general_name(name: Value<'_>) -> String {
    match name.tag {
        // An email address, a DNS name or a URI.
        0x81 | 0x82 | 0x86 => text::printable(&String::from_utf8_lossy(name.contents)),
        0x87 if let Some(address) = address(name.contents) => address,
        0xa4 => text::distinguished_name(name.contents),
        _ => "(another kind of name)".into(),
    }
}

/// An address, or in a name constraint an address and its mask.
fn address(bytes: &[u8]) -> Option<String> {
    match bytes.len() {
        4 => Some(IpAddr::from(<[u8; 4]>::try_from(bytes).ok()?).to_string()),
        16 => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_string()),
        8 | 32 => {
            let (network, mask) = bytes.split_at(bytes.len() / 2);
            Some(format!("{}/{}", address(network)?, mask.iter().map(|byte| byte.count_ones()).sum::<u32>()))
        }
        _ => None,
    }
}
