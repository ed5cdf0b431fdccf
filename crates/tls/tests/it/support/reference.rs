//! TLS 1.3's key schedule and records, written from RFC 8446 on aws-lc-rs and sharing no code with the engine.
//! They cover TLS_AES_128_GCM_SHA256 only.

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{digest, hmac};

pub const HANDSHAKE: u8 = 22;
pub const DATA: u8 = 23;

pub fn sha256(data: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, data).as_ref().to_vec()
}

pub fn extract(salt: &[u8], input: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, salt), input).as_ref().to_vec()
}

pub fn expand(secret: &[u8], label: &str, context: &[u8], len: u8) -> Vec<u8> {
    let info = [&[0, len][..], &vector(1, format!("tls13 {label}").as_bytes()), &vector(1, context), &[1]];
    extract(secret, &info.concat())[..len.into()].to_vec()
}

pub fn derive(secret: &[u8], label: &str, messages: &[u8]) -> Vec<u8> {
    expand(secret, label, &sha256(messages), 32)
}

pub fn next_stage(secret: &[u8], input: &[u8]) -> Vec<u8> {
    extract(&derive(secret, "derived", b""), input)
}

pub fn verify_data(secret: &[u8], messages: &[u8]) -> Vec<u8> {
    extract(&expand(secret, "finished", b"", 32), &sha256(messages))
}

/// `bytes` after their length in `width` bytes.
pub fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat()
}

/// Takes a vector off the front of `bytes`.
pub fn take<'a>(width: usize, bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = bytes.split_off(..width).unwrap().iter().fold(0, |len, &byte| len << 8 | usize::from(byte));
    bytes.split_off(..len).unwrap()
}

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &vector(3, body)].concat()
}

pub fn extension(code: u16, body: &[u8]) -> Vec<u8> {
    [&code.to_be_bytes()[..], &vector(2, body)].concat()
}

pub fn record(content_type: u8, content: &[u8]) -> Vec<u8> {
    [&[content_type, 3, 3][..], &vector(2, content)].concat()
}

/// Cuts `bytes` into items of `skip` bytes and a vector.
fn split(mut bytes: &[u8], skip: usize, width: usize) -> Vec<Vec<u8>> {
    let mut items = Vec::new();
    while !bytes.is_empty() {
        let len = skip + width + take(width, &mut &bytes[skip..]).len();
        items.push(bytes.split_off(..len).unwrap().to_vec());
    }
    items
}

/// The records in `bytes`, without ChangeCipherSpec.
pub fn records(bytes: &[u8]) -> Vec<Vec<u8>> {
    split(bytes, 3, 2).into_iter().filter(|record| record[0] != 20).collect()
}

pub fn messages(bytes: &[u8]) -> Vec<Vec<u8>> {
    split(bytes, 1, 3)
}

/// Where a hello's or a NewSessionTicket's extension block starts.
fn extensions_start(message: &[u8]) -> usize {
    let (skip, widths, more): (_, &[usize], _) = match message[0] {
        1 => (38, &[1, 2, 1], 0),
        2 => (38, &[1], 3),
        _ => (12, &[1, 2], 0),
    };
    let mut rest = &message[skip..];
    for &width in widths {
        take(width, &mut rest);
    }
    message.len() - rest.len() + more
}

pub fn find_extension(message: &[u8], code: u16) -> Option<Vec<u8>> {
    let all = split(&message[extensions_start(message) + 2..], 2, 2);
    all.into_iter().find(|found| found.starts_with(&code.to_be_bytes())).map(|found| found[4..].to_vec())
}

/// The message with an extension replaced, removed, or added at the front.
pub fn with_extension(original: &[u8], code: u16, body: Option<&[u8]>) -> Vec<u8> {
    let start = extensions_start(original);
    let mut all = split(&original[start + 2..], 2, 2);
    let at = all.iter().position(|found| found.starts_with(&code.to_be_bytes()));
    all.splice(at.map_or(0..0, |at| at..at + 1), body.map(|body| extension(code, body)));
    message(original[0], &[&original[4..start], &vector(2, &all.concat())].concat())
}

/// One direction's record protection.
pub struct RecordKey {
    key: LessSafeKey,
    iv: Vec<u8>,
    sequence: u128,
}

impl RecordKey {
    pub fn new(secret: &[u8]) -> Self {
        let key = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &expand(secret, "key", b"", 16)).unwrap());
        Self { key, iv: expand(secret, "iv", b"", 12), sequence: 0 }
    }

    fn nonce(&self) -> Nonce {
        Nonce::assume_unique_for_key(std::array::from_fn(|at| {
            self.iv[at] ^ self.sequence.to_be_bytes()[4 + at]
        }))
    }

    pub fn seal(&mut self, content_type: u8, content: &[u8]) -> Vec<u8> {
        let mut body = [content, &[content_type]].concat();
        let header = record(DATA, &vec![0; body.len() + 16])[..5].to_vec();
        self.key.seal_in_place_append_tag(self.nonce(), Aad::from(&header), &mut body).unwrap();
        self.sequence += 1;
        [header, body].concat()
    }

    /// The content type and the content.
    pub fn open(&mut self, record: &[u8]) -> Option<(u8, Vec<u8>)> {
        let mut body = record[5..].to_vec();
        let plaintext = self.key.open_in_place(self.nonce(), Aad::from(&record[..5]), &mut body).ok()?;
        self.sequence += 1;
        plaintext.split_last().map(|(content_type, content)| (*content_type, content.to_vec()))
    }
}
