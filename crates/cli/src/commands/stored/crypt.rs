//! `kemward encrypt` and `decrypt`.

use std::io::{self, BufRead, Read, Write};

use clap::Args;
use kemward_crypto::Secret;
use kemward_envelope::{Reader, Writer};

use super::ends::{Contents, Ends};
use super::keys::{Identities, Recipients};
use super::unopened;
use crate::ui::failure::Result;

/// Whole chunks, so that they are encrypted where they lie.
pub const READ_LEN: usize = 128 << 10;

#[derive(Args)]
#[command(after_help = "Examples:
  kemward encrypt -r backup.pub -o data.tar.kw data.tar
  pg_dump shop | kemward encrypt -r alice.pub -r bob.pub -o shop.sql.kw
  kemward encrypt -r age1pq1... -o notes.age notes.txt")]
pub struct Encrypt {
    #[command(flatten)]
    recipients: Recipients,
    #[command(flatten)]
    ends: Ends,
}

impl Encrypt {
    pub fn run(self) -> Result {
        let (recipients, _) = self.recipients.load()?;
        let (input, output) = self.ends.open(Contents::Ciphertext, &self.recipients.recipients)?;
        let mut writer = Writer::new(&recipients, output)?;
        let (mut input, mut plaintext) = (input.with_bar("Encrypting"), Secret::zeroed(READ_LEN));
        while let len @ 1.. = input.read(plaintext.expose_mut())? {
            writer.write_all(&plaintext.expose()[..len])?;
        }
        drop(input);
        writer.finish()?.finish()
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  kemward decrypt -i backup.key -o data.tar data.tar.kw
  kemward decrypt -i alice.key -i age-keys.txt shop.sql.kw | psql shop")]
pub struct Decrypt {
    #[command(flatten)]
    identities: Identities,
    #[command(flatten)]
    ends: Ends,
}

impl Decrypt {
    pub fn run(self) -> Result {
        let identities = self.identities.load(self.ends.reads_standard_input())?;
        let (input, mut output) = self.ends.open(Contents::Plaintext, &self.identities.identities)?;
        let name = input.name.clone();
        let reader =
            Reader::new(&identities, input.with_bar("Decrypting")).map_err(|error| unopened(&name, error))?;
        pour(reader, &mut output).map_err(|error| unopened(&name, error))?;
        output.finish()
    }
}

/// `io::copy` would pass the data through a small buffer of its own, which it never wipes.
fn pour(mut source: impl BufRead, destination: &mut impl Write) -> io::Result<()> {
    while let data @ [_, ..] = source.fill_buf()? {
        let len = data.len();
        destination.write_all(data)?;
        source.consume(len);
    }
    Ok(())
}
