//! Opens records, and drops those that carry nothing.

use std::ops::Range;

use super::cipher::{Cipher, OVERHEAD};
use super::{
    ALERT, APPLICATION_DATA, CHANGE_CIPHER_SPEC, HANDSHAKE, HEADER_LEN, MAX_CIPHERTEXT_LEN,
    MAX_PLAINTEXT_LEN, Role,
};
use crate::error::{RECORD, Result};
use crate::limits::{self, Allowance, check_size};
use crate::schedule::TrafficSecret;
use crate::{Alert, Error};

/// What a record held. Ranges are within the record.
pub enum Content {
    Handshake(Range<usize>),
    Data(Range<usize>),
    EarlyData(Range<usize>),
    CloseNotify,
    Nothing,
}

/// What the peer's records may hold at this point.
enum Stage {
    /// Nothing has come, so it may not even be TLS.
    Silent,
    Handshake,
    /// Early data that was rejected comes first (RFC 8446, section 4.2.10).
    SkippingEarlyData(Allowance),
    EarlyData(Allowance),
    Data,
}

pub struct Inbound {
    cipher: Option<Cipher>,
    stage: Stage,
    /// A ChangeCipherSpec may come after the first ClientHello and before the peer's Finished (section 5).
    hello_has_passed: bool,
    /// A client that fails on the server's flight may not have its own key yet.
    plain_alerts: bool,
    /// More follows the current handshake message in its record.
    pub is_inside_record: bool,
    empty_records: Allowance,
    warnings: Allowance,
}

impl Inbound {
    pub fn new(role: Role) -> Self {
        Self {
            cipher: None,
            stage: Stage::Silent,
            hello_has_passed: role == Role::Client,
            plain_alerts: role == Role::Server,
            is_inside_record: false,
            empty_records: limits::EMPTY_RECORDS,
            warnings: limits::WARNINGS,
        }
    }

    pub fn saw_client_hello(&mut self) {
        self.hello_has_passed = true;
    }

    pub fn expect_handshake(&mut self, traffic: &TrafficSecret) -> Result<()> {
        self.set_key(traffic, Stage::Handshake)
    }

    pub fn expect_early_data(&mut self, traffic: &TrafficSecret, limit: usize) -> Result<()> {
        self.set_key(traffic, Stage::EarlyData(Allowance::new("bytes of early data", limit)))
    }

    pub fn expect_data(&mut self, traffic: &TrafficSecret) -> Result<()> {
        self.set_key(traffic, Stage::Data)
    }

    pub fn skip_early_data(&mut self, limit: usize) {
        self.stage =
            Stage::SkippingEarlyData(Allowance::new("bytes of early records that are not read", limit));
    }

    fn set_key(&mut self, traffic: &TrafficSecret, stage: Stage) -> Result<()> {
        self.check_record_has_ended()?;
        (self.cipher, self.stage) = (Some(Cipher::new(traffic)?), stage);
        Ok(())
    }

    /// Some messages are followed by a new key only in some handshakes, so their kind cannot tell.
    pub fn check_record_has_ended(&self) -> Result<()> {
        if self.is_inside_record { Err(super::ACROSS_KEYS) } else { Ok(()) }
    }

    #[cfg(test)]
    pub fn cipher(&mut self) -> Option<&mut Cipher> {
        self.cipher.as_mut()
    }

    pub fn wipe(&mut self) {
        self.cipher = None;
    }

    pub fn update_key(&mut self) -> Result<()> {
        self.cipher.as_mut().map_or(Ok(()), Cipher::update)
    }

    /// Opens the first record of `input` in place, and gives its length. `None` if it is not whole yet.
    ///
    /// `within_message` says that part of a handshake message has come, so only the rest may follow.
    pub fn read(&mut self, input: &mut [u8], within_message: bool) -> Result<Option<(usize, Content)>> {
        if matches!(self.stage, Stage::Silent) && !may_be_tls(input) {
            return Err(Error::NotTls);
        }
        let Some((header, rest)) = input.split_first_chunk_mut::<HEADER_LEN>() else { return Ok(None) };
        let (outer_type, len) = (header[0], usize::from(u16::from_be_bytes([header[3], header[4]])));
        if !(CHANGE_CIPHER_SPEC..=APPLICATION_DATA).contains(&outer_type) {
            return Err(Error::Unexpected("kind of record"));
        }
        let is_sealed = outer_type == APPLICATION_DATA;
        check_size(RECORD, len, if is_sealed { MAX_CIPHERTEXT_LEN } else { MAX_PLAINTEXT_LEN })?;
        let Some(body) = rest.get_mut(..len) else { return Ok(None) };

        let opened = if is_sealed { self.open(header, body)? } else { Some(self.plain(outer_type, body)?) };
        let content = match opened {
            Some((content_type, _)) if within_message && content_type != HANDSHAKE => {
                return Err(Error::Unexpected("record within a handshake message"));
            }
            Some((content_type, content)) => self.classify(content_type, content, is_sealed)?,
            None => Content::Nothing,
        };
        Ok(Some((HEADER_LEN + len, content)))
    }

    fn plain<'a>(&self, content_type: u8, body: &'a [u8]) -> Result<(u8, &'a [u8])> {
        let allowed = match content_type {
            CHANGE_CIPHER_SPEC => true,
            ALERT => self.cipher.is_none() || self.plain_alerts,
            _ => self.cipher.is_none(),
        };
        if allowed { Ok((content_type, body)) } else { Err(Error::Unexpected("record without protection")) }
    }

    /// `None` for rejected early data.
    fn open<'a>(&mut self, header: &[u8; HEADER_LEN], body: &'a mut [u8]) -> Result<Option<(u8, &'a [u8])>> {
        let most_content = body.len().saturating_sub(OVERHEAD);
        let opened = match &mut self.cipher {
            Some(cipher) => cipher.open(header, body),
            None => Err(Error::Unexpected("protected record")),
        };
        let plaintext = match (opened, &mut self.stage) {
            (Ok(plaintext), _) => plaintext,
            (Err(_), Stage::SkippingEarlyData(allowance)) => {
                return allowance.spend(most_content.max(1)).map(|()| None);
            }
            (Err(error), _) => return Err(error),
        };
        self.plain_alerts = false;
        check_size(RECORD, plaintext.len(), MAX_PLAINTEXT_LEN + 1)?;
        match plaintext.iter().rposition(|&byte| byte != 0) {
            Some(end) => Ok(Some((plaintext[end], &plaintext[..end]))),
            None => Err(Error::Unexpected("record of padding alone")),
        }
    }

    fn classify(&mut self, content_type: u8, content: &[u8], was_sealed: bool) -> Result<Content> {
        let range = HEADER_LEN..HEADER_LEN + content.len();
        let in_handshake = self.hello_has_passed && !matches!(self.stage, Stage::Data);
        let found = match (content_type, content, &mut self.stage) {
            (CHANGE_CIPHER_SPEC, [1], _) if in_handshake && !was_sealed => return self.ignore(),
            (CHANGE_CIPHER_SPEC, ..) => return Err(Error::Unexpected("ChangeCipherSpec")),
            (ALERT, ..) => return self.alert(content),
            (HANDSHAKE, [], _) => return Err(Error::Unexpected("empty handshake record")),
            (HANDSHAKE, _, stage) => {
                if matches!(stage, Stage::Silent | Stage::SkippingEarlyData(_)) {
                    *stage = Stage::Handshake;
                }
                Content::Handshake(range)
            }
            (APPLICATION_DATA, [], Stage::Data | Stage::EarlyData(_)) => return self.ignore(),
            (APPLICATION_DATA, _, Stage::Data) => Content::Data(range),
            (APPLICATION_DATA, _, Stage::EarlyData(allowance)) => {
                allowance.spend(content.len())?;
                Content::EarlyData(range)
            }
            (APPLICATION_DATA, ..) => return Err(Error::Unexpected("data record during the handshake")),
            _ => return Err(Error::Unexpected("kind of record")),
        };
        self.empty_records.renew();
        self.warnings.renew();
        Ok(found)
    }

    fn ignore(&mut self) -> Result<Content> {
        self.empty_records.spend(1).map(|()| Content::Nothing)
    }

    fn alert(&mut self, content: &[u8]) -> Result<Content> {
        const WARNING: u8 = 1;
        let &[level, code] = content else { return Err(Error::Malformed("alert")) };
        match Alert(code) {
            Alert::CLOSE_NOTIFY if matches!(self.stage, Stage::Data) => Ok(Content::CloseNotify),
            // Java sends this before each close_notify.
            Alert::USER_CANCELED if level == WARNING => self.warnings.spend(1).map(|()| Content::Nothing),
            alert => Err(Error::PeerAlert(alert)),
        }
    }
}

/// Judges a stream from its first two bytes, so that another protocol is named without a wait.
fn may_be_tls(start: &[u8]) -> bool {
    start.first().is_none_or(|content_type| (CHANGE_CIPHER_SPEC..=APPLICATION_DATA).contains(content_type))
        && start.get(1).is_none_or(|&major_version| major_version == 3)
}
