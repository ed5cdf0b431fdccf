//! The header: a salt, an envelope for each recipient, a MAC and a checksum.

use std::io::Read;

use kemward_crypto::{Aead, AeadKey, Hash, HmacKey, Secret, constant_time_eq, random};

use crate::hkem::{self, Envelope};
use crate::{Error, Identity, KEY_LEN, MAX_RECIPIENTS, Recipient};

pub const NAME: &[u8] = b"kemward-file";
/// Whatever treats the file as text changes one of the last two bytes.
pub const MAGIC: &[u8] = b"kemward-file\x89\n";
const VERSION: u8 = 1;
const SALT_LEN: usize = 32;
/// The header's fixed part ends with the count of envelopes.
const START_LEN: usize = MAGIC.len() + 1 + SALT_LEN + 2;
const MAC_LEN: usize = 32;
const CHECKSUM_LEN: usize = 8;

pub struct FileKey {
    key: Secret,
    salt: [u8; SALT_LEN],
}

impl FileKey {
    pub fn generate() -> Result<Self, Error> {
        Ok(Self { key: Secret::random(KEY_LEN)?, salt: random::array()? })
    }

    pub fn header(&self, recipients: &[Recipient]) -> Result<Vec<u8>, Error> {
        if !(1..=MAX_RECIPIENTS).contains(&recipients.len()) {
            return Err(Error::RecipientCount(recipients.len()));
        }
        let mut header = [MAGIC, &[VERSION], &self.salt, &(recipients.len() as u16).to_be_bytes()].concat();
        for recipient in recipients {
            header.extend(hkem::seal(recipient.hkem().ok_or(Error::MixedFormats)?, &self.key)?);
        }
        header.extend(self.mac(&header)?.expose());
        header.extend(checksum(&header));
        Ok(header)
    }

    pub fn payload_key(&self) -> Result<AeadKey, Error> {
        Ok(AeadKey::new(Aead::Aes256Gcm, self.derive("kemward-file v1 payload")?.expose())?)
    }

    /// An envelope does not commit to its key. The MAC does, so every recipient gets the same contents.
    fn mac(&self, covered: &[u8]) -> Result<Secret, Error> {
        Ok(HmacKey::new(Hash::Sha256, self.derive("kemward-file v1 header")?.expose()).mac(covered))
    }

    fn derive(&self, label: &str) -> Result<Secret, Error> {
        let extracted = HmacKey::new(Hash::Sha256, &self.salt).mac(self.key.expose());
        let mut key = Secret::zeroed(KEY_LEN);
        Hash::Sha256.hkdf_expand(&extracted, label.as_bytes(), key.expose_mut())?;
        Ok(key)
    }
}

/// The checksum only tells a damaged envelope from one that is for someone else.
fn checksum(covered: &[u8]) -> Vec<u8> {
    Hash::Sha256.digest(covered)[..CHECKSUM_LEN].to_vec()
}

/// A header's bytes up to the end of its MAC. Its checksum has been verified.
pub struct Header(Vec<u8>);

impl Header {
    /// Reads the header and no more. The source is known to start with [`MAGIC`].
    pub fn read(source: &mut impl Read) -> Result<Self, Error> {
        let mut bytes = read_more(source, Vec::new(), START_LEN)?;
        let version = bytes[MAGIC.len()];
        if version != VERSION {
            let cause =
                format!("it has version {version}, so it is damaged or needs a later release of Kemward");
            return Err(Error::Unsupported(cause));
        }
        let count = usize::from(u16::from_be_bytes([bytes[START_LEN - 2], bytes[START_LEN - 1]]));
        if !(1..=MAX_RECIPIENTS).contains(&count) {
            return Err(Error::damaged(Error::RecipientCount(count)));
        }
        bytes = read_more(source, bytes, count * hkem::LEN + MAC_LEN)?;
        if read_more(source, Vec::new(), CHECKSUM_LEN)? != checksum(&bytes) {
            return Err(Error::damaged("its header does not match its checksum"));
        }
        Ok(Self(bytes))
    }

    pub fn envelopes(&self) -> impl Iterator<Item = Result<Envelope<'_>, Error>> {
        self.0[START_LEN..self.0.len() - MAC_LEN].chunks(hkem::LEN).map(Envelope::parse)
    }

    pub fn open(&self, identities: &[Identity]) -> Result<FileKey, Error> {
        let envelopes = self.envelopes().collect::<Result<Vec<_>, _>>()?;
        let key = (identities.iter().filter_map(Identity::hkem))
            .find_map(|identity| envelopes.iter().find_map(|envelope| envelope.open(identity)));
        let salt = std::array::from_fn(|at| self.0[MAGIC.len() + 1 + at]);
        let file_key = FileKey { key: key.ok_or(Error::WrongKey)?, salt };
        let (covered, mac) = self.0.split_at(self.0.len() - MAC_LEN);
        if !constant_time_eq(file_key.mac(covered)?.expose(), mac) {
            return Err(Error::damaged("its header has been changed, since its MAC is wrong"));
        }
        Ok(file_key)
    }
}

fn read_more(source: &mut impl Read, mut bytes: Vec<u8>, len: usize) -> Result<Vec<u8>, Error> {
    if source.take(len as u64).read_to_end(&mut bytes)? < len {
        return Err(Error::damaged("it ends inside its header"));
    }
    Ok(bytes)
}
