//! `kemward wrap` and `unwrap`.

use std::io::{Read, Write};
use std::path::PathBuf;

use clap::Args;
use kemward_crypto::Secret;
use kemward_envelope::{Error, KEY_LEN};

use super::ends::{Contents, Ends, Input};
use super::keys::{Identities, load_recipients};
use super::unopened;
use crate::ui::failure::{Failure, Result};

/// Far above a key or an envelope, even as text.
const MAX_INPUT_LEN: usize = 16 << 10;

#[derive(Args)]
#[command(after_help = "Example:
  head -c 32 /dev/urandom | kemward wrap --recipient backup.pub -o data-key.hkem")]
pub struct Wrap {
    /// An HKEM public key file
    #[arg(short, long, value_name = "PUBLIC")]
    recipient: PathBuf,
    #[command(flatten)]
    ends: Ends,
}

impl Wrap {
    pub fn run(self) -> Result {
        let recipients = load_recipients(&self.recipient, 1)?;
        let (mut input, mut output) = self.ends.open(Contents::Ciphertext, &[self.recipient])?;
        let key = read_all(&mut input)?;
        let envelope = kemward_envelope::wrap(&recipients[0], &key).map_err(|error| match error {
            Error::KeyLength(len) => Failure::new(format_args!("{}: {error}", input.name)).hint(match len {
                ..=KEY_LEN => "`head -c 32 /dev/urandom` makes a key",
                _ if key.expose().trim_ascii_end().len() == KEY_LEN => "drop the line break at its end",
                _ => "decode a key in text with `xxd -r -p` or `base64 -d`; `kemward encrypt` takes any other data",
            }),
            _ => error.into(),
        })?;
        output.write_all(&envelope)?;
        output.finish()
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward unwrap --identity backup.key -o data.key data-key.hkem")]
pub struct Unwrap {
    #[command(flatten)]
    identities: Identities,
    #[command(flatten)]
    ends: Ends,
}

impl Unwrap {
    pub fn run(self) -> Result {
        let identities = self.identities.load(self.ends.reads_standard_input())?;
        let (mut input, mut output) = self.ends.open(Contents::Key, &self.identities.identities)?;
        let envelope = read_all(&mut input)?;
        let attempts =
            identities.iter().map(|identity| kemward_envelope::unwrap(identity, envelope.expose()));
        let key = attempts.reduce(|so_far, next| so_far.or(next)).unwrap_or(Err(Error::WrongKey));
        output.write_all(key.map_err(|error| unopened(&input.name, error))?.expose())?;
        output.finish()
    }
}

fn read_all(input: &mut Input) -> Result<Secret> {
    // The room is there from the start, so that no copy is left behind.
    let mut bytes = Vec::with_capacity(2 * MAX_INPUT_LEN);
    let read = input.take(MAX_INPUT_LEN as u64 + 1).read_to_end(&mut bytes);
    let bytes = Secret::from(bytes);
    if read? > MAX_INPUT_LEN {
        return Err(Failure::new(format_args!(
            "{} is far longer than a 32-byte key or an envelope",
            input.name
        ))
        .hint("`kemward encrypt` and `decrypt` take data of any size"));
    }
    Ok(bytes)
}
