//! Finds the messages in recorded flights, with the secrets from a key log.

use std::sync::{Mutex, PoisonError};

use kemward_crypto::{AeadKey, CipherSuite, NONCE_LEN, Secret};
use kemward_tls::KeyLog;

use crate::Result;

const HANDSHAKE: u8 = 22;
const PROTECTED: u8 = 23;

#[derive(Default)]
pub struct Dissector(Mutex<Vec<Secret>>);

impl KeyLog for Dissector {
    fn log(&self, _: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(Secret::new(secret));
    }
}

struct Key {
    aead: AeadKey,
    iv: [u8; NONCE_LEN],
    records: u8,
}

impl Key {
    /// RFC 8446, section 7.3.
    fn new(suite: CipherSuite, secret: &Secret) -> Result<Self> {
        let expand = |label: &str, output: &mut [u8]| {
            let info = [&[0, output.len() as u8, label.len() as u8], label.as_bytes(), &[0]].concat();
            suite.hash().hkdf_expand(secret, &info, output)
        };
        let (mut key, mut iv) = (Secret::zeroed(suite.aead().key_len()), [0; NONCE_LEN]);
        expand("tls13 key", key.expose_mut()).and_then(|()| expand("tls13 iv", &mut iv))?;
        Ok(Self { aead: AeadKey::new(suite.aead(), key.expose())?, iv, records: 0 })
    }

    fn open(&mut self, header: &[u8], body: &[u8]) -> Option<Vec<u8>> {
        let mut nonce = self.iv;
        nonce[NONCE_LEN - 1] ^= self.records;
        let plaintext = self.aead.open(nonce, header, &mut body.to_vec()).ok()?.to_vec();
        self.records += 1;
        Some(plaintext)
    }
}

fn name(code: u8) -> &'static str {
    match code {
        1 => "ClientHello",
        2 => "ServerHello",
        4 => "NewSessionTicket",
        8 => "EncryptedExtensions",
        11 => "Certificate",
        15 => "CertificateVerify",
        20 => "Finished",
        30 => "KEMEncapsulation",
        _ => "other",
    }
}

impl Dissector {
    /// The name and length of each handshake message in each flight.
    pub fn messages(
        &self,
        suite: CipherSuite,
        flights: &[Vec<u8>],
    ) -> Result<Vec<Vec<(&'static str, usize)>>> {
        let secrets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut keys = secrets.iter().map(|secret| Key::new(suite, secret)).collect::<Result<Vec<_>>>()?;
        flights
            .iter()
            .map(|flight| split(flight, &mut keys).ok_or("a recorded flight cannot be read".into()))
            .collect()
    }
}

fn split(mut flight: &[u8], keys: &mut [Key]) -> Option<Vec<(&'static str, usize)>> {
    let (mut stream, mut messages) = (Vec::new(), Vec::new());
    while let Some(header @ &[kind, _, _, high, low]) = flight.split_off(..5) {
        let body = flight.split_off(..u16::from_be_bytes([high, low]).into())?;
        if kind == HANDSHAKE {
            stream.extend(body);
        } else if kind == PROTECTED {
            stream.extend(
                keys.iter_mut()
                    .find_map(|key| key.open(header, body))?
                    .strip_suffix(&[HANDSHAKE])
                    .unwrap_or_default(),
            );
        }
    }
    let mut rest = &stream[..];
    while let [code, high, middle, low, ..] = *rest {
        messages.push((
            name(code),
            rest.split_off(..4 + u32::from_be_bytes([0, high, middle, low]) as usize)?.len(),
        ));
    }
    Some(messages)
}
