//! The extensions of a certificate or request that say what it is for.

use std::net::IpAddr;

use der::Decode;
use der::asn1::ObjectIdentifier;

use super::algorithm::oid_name;
use super::{Fact, Item};
use crate::text;
use crate::x509::cert::extension_fields;
use crate::x509::names::{self, DIRECTORY, DNS, EMAIL, Host, IP, OTHER, URI};
use crate::x509::tlv::{INTEGER, Value, Values};

const UNREADABLE: &str = "(unreadable)";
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
            [0x55, 0x1d, 17] => item.list("names", each(value, alternative_name)),
            [0x55, 0x1d, 19] => {
                let limit = value.children().find(|field| field.tag == INTEGER);
                let limit = limit.and_then(|limit| u16::from_der(limit.whole).ok());
                item.facts.extend(limit.map(|limit| ("path_length", Fact::Number(limit.into()))));
            }
            [0x55, 0x1d, 30] => {
                for trees in value.children() {
                    let bases =
                        each(trees, |tree| tree.children().next().map_or_else(|| UNREADABLE.into(), subtree));
                    item.list(if trees.tag == 0xa0 { "permitted_names" } else { "excluded_names" }, bases);
                }
            }
            [0x55, 0x1d, 37] => {
                item.list("purposes", each(value, identifier));
            }
            _ => {}
        }
    }
}

fn key_usages(bits: u8) -> impl Iterator<Item = String> {
    (0..).zip(KEY_USAGES).filter(move |(bit, _)| bits & (0x80 >> bit) != 0).map(|(_, name)| name.into())
}

/// Shows each entry of a list, and says so if the rest cannot be read.
fn each(list: Value<'_>, show: impl Fn(Value<'_>) -> String) -> Vec<String> {
    let mut entries = list.children();
    let mut shown: Vec<_> = entries.by_ref().map(show).collect();
    shown.extend((!entries.is_empty()).then(|| UNREADABLE.into()));
    shown
}

fn identifier(id: Value<'_>) -> String {
    ObjectIdentifier::from_der(id.whole).map_or_else(|_| UNREADABLE.into(), |id| oid_name(&id))
}

/// Shows every name, also those that validation would ignore. One whose text could pass for another kind is labelled.
fn alternative_name(name: Value<'_>) -> String {
    let is_well_formed = !names::presented(name.whole).is_empty();
    let is_mailbox = || name.contents.contains(&b'@') && !name.contents.contains(&b':');
    match name.tag {
        DNS | URI if is_well_formed => text::ascii_name(name.contents),
        EMAIL if is_mailbox() => text::ascii_name(name.contents),
        IP if let Some(address) = address(name.contents) => address.to_string(),
        _ => labelled(name),
    }
}

/// In a name constraint, a bare host is a domain, and the other kinds are labelled.
fn subtree(base: Value<'_>) -> String {
    let is_domain =
        || matches!(Host::parse(text::ascii_name(base.contents).trim_start_matches('.')), Ok(Host::Dns(_)));
    match base.tag {
        DNS if is_domain() => text::ascii_name(base.contents),
        IP if let Some(network) = network(base.contents) => network,
        _ => labelled(base),
    }
}

/// With OpenSSL's labels for the kinds of RFC 5280, section 4.2.1.6.
fn labelled(name: Value<'_>) -> String {
    match name.tag {
        EMAIL => format!("email:{}", text::ascii_name(name.contents)),
        DNS => format!("DNS:{}", text::ascii_name(name.contents)),
        URI => format!("URI:{}", text::ascii_name(name.contents)),
        IP => format!("IP:#{}", hex::encode(name.contents)),
        DIRECTORY => format!("DirName:{}", text::whole_distinguished_name(name.contents)),
        OTHER
            if let mut fields = name.children()
                && let (Some(id), Some(value)) = (fields.next(), fields.next()) =>
        {
            let value = value.children().next().unwrap_or(value);
            format!("othername:{}:{}", identifier(id), text::ascii_name(value.contents))
        }
        _ => format!("#{}", hex::encode(name.whole)),
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

/// An address and its mask. A mask with gaps has no prefix length, so it is written out.
fn network(bytes: &[u8]) -> Option<String> {
    let (first, mask) = bytes.split_at(bytes.len() / 2);
    let bits = || mask.iter().flat_map(|byte| (0..8).map(move |bit| byte & (0x80 >> bit) != 0));
    let (first, written_out, prefix) =
        (address(first)?, address(mask)?, bits().take_while(|bit| *bit).count());
    Some(if bits().skip(prefix).any(|bit| bit) {
        format!("{first}/{written_out}")
    } else {
        format!("{first}/{prefix}")
    })
}
