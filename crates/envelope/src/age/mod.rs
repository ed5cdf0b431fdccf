//! age files, through the `age` crate. It bounds neither a header nor a line of armor, so both are bounded here.

mod armor;
mod keys;

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Write};

use age::secrecy::SecretString;
use age::stream::StreamReader;
pub use age::stream::StreamWriter as Writer;
use age::{DecryptError, Decryptor, Encryptor};
use kemward_crypto::Secret;

use self::armor::Unarmored;
pub use self::keys::{Identity, Recipient};
use crate::format::Rewound;
use crate::{Error, Format, MAX_RECIPIENTS};

pub const MAGIC: &[u8] = b"age-encryption.org/v1\n";
pub const ARMOR: &[u8] = b"-----BEGIN AGE ENCRYPTED FILE-----";
/// A header with the most recipients, all post-quantum, fits in this.
const MAX_HEADER_LEN: u64 = 512 << 10;
/// The crate parses the header again after each line.
const MAX_HEADER_LINES: usize = 2048;
/// scrypt takes 1 GiB at this work factor. age writes 18.
const MAX_WORK_FACTOR: u8 = 20;
const SHOWN_OF_A_TYPE: usize = 40;

pub type Reader<R> = StreamReader<BufReader<Rewound<BufReader<Unarmored<R>>>>>;

fn refuse_in_fips_build() -> Result<(), Error> {
    match kemward_crypto::is_fips() {
        true => Err(Error::Unsupported("age's algorithms are outside the FIPS module of this build".into())),
        false => Ok(()),
    }
}

pub fn encrypt<'a, W: Write>(
    to: impl Iterator<Item = &'a Recipient>,
    destination: W,
) -> Result<Writer<W>, Error> {
    refuse_in_fips_build()?;
    let encryptor = Encryptor::with_recipients(to.map(Recipient::as_dyn));
    Ok(encryptor.map_err(|error| Error::Key(error.to_string()))?.wrap_output(destination)?)
}

/// A file whose header has been read and is well-formed.
pub struct File<R> {
    /// The type of each stanza but the crate's own random ones, which hold no key.
    pub stanzas: Vec<String>,
    decryptor: Decryptor<BufReader<Rewound<BufReader<Unarmored<R>>>>>,
}

impl<R: Read> File<R> {
    pub fn read(format: Format, source: R) -> Result<Self, Error> {
        let mut source = BufReader::new(armor::unarmor(format, source));
        let header = read_header(&mut source)?;
        let lines = header.split(|&byte| byte == b'\n');
        let stanzas: Vec<_> = (lines
            .filter_map(|line| line.strip_prefix(b"-> ")?.split(|&byte| byte == b' ').next()))
        .filter(|name| !name.ends_with(b"grease"))
        .map(|name| name[..name.len().min(SHOWN_OF_A_TYPE)].escape_ascii().to_string())
        .collect();
        if stanzas.len() > MAX_RECIPIENTS {
            return Err(Error::Unsupported(Error::RecipientCount(stanzas.len()).to_string()));
        }
        let decryptor = Decryptor::new_buffered(BufReader::new(Cursor::new(header).chain(source)));
        Ok(Self { stanzas, decryptor: decryptor.map_err(explain_header)? })
    }

    pub fn is_quantum_safe(&self) -> Option<bool> {
        let verdict = |name: &String| match name.trim_end_matches("v2") {
            "mlkem768x25519" | "mlkem768p256tag" | "scrypt" => Some(true),
            "X25519" | "ssh-rsa" | "ssh-ed25519" | "p256tag" | "piv-p256" => Some(false),
            _ => None,
        };
        let verdicts = || self.stanzas.iter().map(verdict);
        if verdicts().any(|verdict| verdict == Some(false)) { Some(false) } else { verdicts().min()? }
    }

    pub fn open<'a>(self, identities: impl Iterator<Item = &'a Identity>) -> Result<Reader<R>, Error> {
        refuse_in_fips_build()?;
        if self.decryptor.is_scrypt() {
            return Err(Error::Unsupported(
                "it is an age file under a passphrase; `age -d` opens those".into(),
            ));
        }
        self.decryptor.decrypt(identities.map(Identity::as_dyn)).map_err(explain_header)
    }

    /// Opens a file of identities. `ask` is called only if a passphrase protects it.
    pub fn unlock(self, ask: impl FnOnce() -> Result<Secret, String>) -> Result<Reader<R>, Error> {
        refuse_in_fips_build()?;
        if !self.decryptor.is_scrypt() {
            return Err(Error::Key(
                "it is encrypted to a key, and an identity can only have a passphrase".into(),
            ));
        }
        let (passphrase, wrong) =
            (ask().map_err(Error::Key)?, || Error::Key("the passphrase is wrong".into()));
        let passphrase = SecretString::from(str::from_utf8(passphrase.expose()).map_err(|_| wrong())?);
        let mut identity = age::scrypt::Identity::new(passphrase);
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        self.decryptor.decrypt([&identity as &dyn age::Identity].into_iter()).map_err(|error| match error {
            DecryptError::DecryptionFailed | DecryptError::KeyDecryptionFailed => wrong(),
            DecryptError::ExcessiveWork { required, .. } => Error::Unsupported(format!(
                "its scrypt work factor is {required}, over the limit of {MAX_WORK_FACTOR}"
            )),
            other => explain_header(other),
        })
    }
}

fn read_header(source: &mut impl BufRead) -> Result<Vec<u8>, Error> {
    let (mut source, mut header) = (source.take(MAX_HEADER_LEN), Vec::new());
    for _ in 0..MAX_HEADER_LINES {
        let start = header.len();
        source.read_until(b'\n', &mut header).map_err(explain)?;
        match &header[start..] {
            [b'-', b'-', b'-', b' ', .., b'\n'] => return Ok(header),
            [.., b'\n'] => {}
            _ if source.limit() == 0 => break,
            _ => return Err(Error::damaged("it ends inside its header")),
        }
    }
    Err(Error::Unsupported("its header is over the limit of 512 KiB or 2048 lines".into()))
}

fn explain_header(error: DecryptError) -> Error {
    match error {
        DecryptError::NoMatchingKeys => Error::WrongKey,
        DecryptError::InvalidMac => Error::damaged("its header has been changed, since its MAC is wrong"),
        DecryptError::Io(error) => explain(error),
        _ => Error::damaged("its header is malformed"),
    }
}

/// Tells the crate's own errors from those of the source.
pub fn explain(error: io::Error) -> Error {
    match error.into() {
        Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Error::damaged("it has been cut short")
        }
        Error::Io(error) if error.kind() == ErrorKind::InvalidData => {
            Error::damaged("it has been changed, cut short or added to")
        }
        other => other,
    }
}
