//! Makes records.

use super::cipher::{Cipher, OVERHEAD};
use super::{ALERT, APPLICATION_DATA, CHANGE_CIPHER_SPEC, HANDSHAKE, HEADER_LEN, MAX_PLAINTEXT_LEN, header};
use crate::Alert;
use crate::error::Result;
use crate::schedule::TrafficSecret;
use crate::wire::HandshakeType;
use crate::wire::hello::TLS_1_2;

/// Some old servers and middleboxes drop a first record of a later version (RFC 8446, section 5.1).
const FIRST_HELLO_VERSION: u16 = 0x0301;

#[derive(Default)]
pub struct Outbound {
    cipher: Option<Cipher>,
    /// Handshake messages that wait to share records.
    flight: Vec<u8>,
    max_fragment_len: Option<u16>,
    owes_change_cipher_spec: bool,
    owes_key_update: bool,
    closed: bool,
}

impl Outbound {
    pub fn limit_fragments(&mut self, max_len: Option<usize>) {
        self.max_fragment_len = max_len.and_then(|len| len.try_into().ok());
    }

    fn fragment_len(&self) -> usize {
        self.max_fragment_len.map_or(MAX_PLAINTEXT_LEN, usize::from)
    }

    /// Where the next handshake message goes.
    pub fn flight(&mut self) -> &mut Vec<u8> {
        // Most flights then need no second allocation.
        if self.flight.capacity() == 0 {
            self.flight.reserve(2048);
        }
        &mut self.flight
    }

    pub fn flush(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let flight = std::mem::take(&mut self.flight);
        self.write(HANDSHAKE, &flight, out)
    }

    /// Sends a first ClientHello. Middlebox compatibility puts a ChangeCipherSpec before whatever follows.
    pub fn first_hello(&mut self, hello: &[u8], out: &mut Vec<u8>) {
        self.write_plain(HANDSHAKE, FIRST_HELLO_VERSION, hello, out);
        self.owes_change_cipher_spec = true;
    }

    /// Sends a ServerHello. A server's first message is followed by a ChangeCipherSpec.
    pub fn server_hello(&mut self, hello: &[u8], is_first: bool, out: &mut Vec<u8>) {
        self.write_plain(HANDSHAKE, TLS_1_2, hello, out);
        if is_first {
            self.write_plain(CHANGE_CIPHER_SPEC, TLS_1_2, &[1], out);
        }
    }

    /// Sends what is waiting, then the dummy record of middlebox compatibility (appendix D.4).
    pub fn change_cipher_spec(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)?;
        self.owes_change_cipher_spec = false;
        self.write_plain(CHANGE_CIPHER_SPEC, TLS_1_2, &[1], out);
        Ok(())
    }

    /// Sends what is waiting under the old key, and changes to a new one.
    pub fn set_key(&mut self, traffic: &TrafficSecret, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)?;
        self.cipher = Some(Cipher::new(traffic)?);
        Ok(())
    }

    /// A HelloRetryRequest takes a client that sent early data back to plaintext.
    pub fn clear_key(&mut self) {
        self.cipher = None;
    }

    /// However many updates the peer asks for, one answers them, before the next data (section 4.6.3).
    pub fn owe_key_update(&mut self) {
        self.owes_key_update = true;
    }

    pub fn update_key(&mut self, ask_peer: bool, out: &mut Vec<u8>) -> Result<()> {
        HandshakeType::KEY_UPDATE.encode(&mut self.flight, |out| out.push(ask_peer.into()));
        self.flush(out)?;
        self.cipher.as_mut().map_or(Ok(()), Cipher::update)
    }

    pub fn data(&mut self, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.reserve(data.len() + data.len().div_ceil(self.fragment_len()) * (HEADER_LEN + OVERHEAD));
        for fragment in data.chunks(self.fragment_len()) {
            if std::mem::take(&mut self.owes_key_update) || self.cipher.as_ref().is_some_and(Cipher::is_worn)
            {
                self.update_key(false, out)?;
            }
            self.write(APPLICATION_DATA, fragment, out)?;
        }
        Ok(())
    }

    /// Sends the last record, and wipes the key.
    pub fn alert(&mut self, alert: Option<Alert>, out: &mut Vec<u8>) {
        self.owes_change_cipher_spec &= self.cipher.is_some();
        if let Some(alert) = alert {
            // If even this cannot be sealed, the peer sees the transport close instead.
            let _ = self.write(ALERT, &alert.encode(), out);
        }
        *self = Self { closed: true, ..Self::default() };
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    fn write(&mut self, content_type: u8, content: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.closed || content.is_empty() {
            return Ok(());
        }
        if std::mem::take(&mut self.owes_change_cipher_spec) {
            self.write_plain(CHANGE_CIPHER_SPEC, TLS_1_2, &[1], out);
        }
        let fragment_len = self.fragment_len();
        let Some(cipher) = &mut self.cipher else {
            self.write_plain(content_type, TLS_1_2, content, out);
            return Ok(());
        };
        content.chunks(fragment_len).try_for_each(|fragment| cipher.seal(content_type, fragment, out))
    }

    #[cfg(test)]
    pub fn cipher(&mut self) -> Option<&mut Cipher> {
        self.cipher.as_mut()
    }

    fn write_plain(&self, content_type: u8, version: u16, content: &[u8], out: &mut Vec<u8>) {
        for fragment in content.chunks(self.fragment_len()) {
            out.extend_from_slice(&header(content_type, version, fragment.len()));
            out.extend_from_slice(fragment);
        }
    }
}
