//! The formats that only `inspect` reads: SSH keys, Java key stores, PKCS#12 and Kubernetes manifests.

use std::path::Path;
use std::time::SystemTime;

use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Encode, Tag, TagNumber};
use kemward_pki::files::KeyFile;
use kemward_pki::inspect::{explain, manifest_values};

use crate::Seeds;
use crate::input::{pem, shown};
use crate::support::P256;

pub fn file(input: &[u8]) -> bool {
    let size = Some(input.len() as u64);
    let Some(file) = shown(KeyFile::from_reader(Path::new("input"), input, size)) else { return false };
    let places = manifest_values(&file).into_iter().flatten().map(|value| value.place);
    let items = shown(explain(&file, SystemTime::now(), None, &|_, _| None)).map_or(vec![], |all| all.items);
    let facts = items.iter().flat_map(|item| &item.facts).map(|(_, fact)| fact.to_string());
    places.chain(facts).for_each(|text| assert!(!text.contains(char::is_control), "{text:?}"));
    items.iter().any(|item| item.quantum_safe.is_some())
}

pub fn seeds() -> Seeds {
    let certificate = &P256.server.chain()[0][..];
    let key = [field(b"ssh-ed25519"), field(&[7; 32])].concat();
    let private = |public: &[u8]| {
        let header = [&b"openssh-key-v1\0"[..], &field(b"none"), &field(b"none"), &field(b""), &[0, 0, 0, 1]];
        pem("OPENSSH PRIVATE KEY", &[header.concat(), field(public)].concat())
    };
    let certified =
        [&field(b"ssh-ed25519-cert-v01@openssh.com")[..], &[0; 4], &field(&[7; 32]), &[0; 48], &field(&key)];
    let text = String::from_utf8(pem("KEY", &key)).unwrap();
    let base64: String = text.lines().filter(|line| !line.starts_with('-')).collect();
    let entry = |tag, rest: &[u8]| [&[0, 0, 0, tag, 0, 1, b'a'][..], &[0; 8], rest].concat();
    let typed_certificate = [&b"\0\x05X.509"[..], &field(certificate)].concat();
    let java = [
        &b"\xce\xce\xce\xce\0\0\0\x02\0\0\0\x03"[..],
        &entry(1, &[&[0, 0, 0, 0, 0, 0, 0, 1][..], &typed_certificate].concat()),
        &entry(3, b"\xac\xed\0\x05\x73\x72\0\x01A12345678\x02\0\0\x78\x70\x75\x70\0\0\0\0\x70\x74\0\0\x70"),
        &entry(2, &typed_certificate),
        &[0; 20],
    ];
    vec![
        private(&key),
        private(&certified.concat()),
        format!("restrict ssh-ed25519 {base64} alice\n").into(),
        format!("---- BEGIN SSH2 PUBLIC KEY ----\nComment: a\n{base64}\n---- END SSH2 PUBLIC KEY ----\n")
            .into(),
        java.concat(),
        pkcs12(certificate),
        b"kind: SecretList\nitems:\n- data: {a: YQ==}\n  stringData: &b\n    b: |\n      c\n---\nd: *b\n"
            .to_vec(),
    ]
}

fn field(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn pkcs12(certificate: &[u8]) -> Vec<u8> {
    let wrap = |tag, contents: &[u8]| AnyRef::new(tag, contents).unwrap().to_der().unwrap();
    let sequence = |parts: &[&[u8]]| wrap(Tag::Sequence, &parts.concat());
    let octets = |contents: &[u8]| wrap(Tag::OctetString, contents);
    let id = |arcs| ObjectIdentifier::new_unwrap(&format!("1.2.840.113549.1.{arcs}")).to_der().unwrap();
    let explicit = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
    let typed = |arcs, value: &[u8]| sequence(&[&id(arcs), &wrap(explicit, value)]);
    let data = |parts: &[&[u8]]| typed("7.1", &octets(&sequence(parts)));
    let scheme = sequence(&[&id("12.1.3"), &sequence(&[&octets(b"salt"), &[2, 1, 1]])]);
    let key = typed("12.10.1.2", &sequence(&[&scheme, &octets(&[0; 16])]));
    sequence(&[
        &[2, 1, 3],
        &data(&[&data(&[&typed("12.10.1.3", &typed("9.22.1", &octets(certificate))), &key])]),
    ])
}
