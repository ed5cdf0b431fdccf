//! `kemward rewrap`: moving files to new recipients, each in one step.

use std::fs::Metadata;
use std::io::BufWriter;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_envelope::{Error, Format, Identity, Reader, Recipient, Writer};

use super::crypt::{READ_LEN, pour};
use super::ends::{Input, Output};
use super::keys::{Identities, Recipients};
use super::unopened;
use crate::failure::{Failure, Result};
use crate::message::{say, warn, word};
use crate::raw;

#[derive(Args)]
#[command(after_help = "Examples:
  kemward rewrap -i old.key -r new.pub backups/*.kw
  kemward rewrap -i age-keys.txt -r new.pub --reencrypt backups/*.age")]
pub struct Rewrap {
    #[command(flatten)]
    identities: Identities,
    #[command(flatten)]
    recipients: Recipients,
    /// Encrypt the contents again under a new data key, which age files need
    #[arg(long)]
    reencrypt: bool,
    /// The files, which are replaced. The new recipients take the place of all the old ones
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Rewrap {
    pub fn run(mut self) -> Result {
        let (recipients, format) = self.recipients.load()?;
        if format != Format::Kemward && !self.reencrypt {
            return Err(
                Failure::new("only HKEM recipients can take over a file's data key").hint("pass --reencrypt")
            );
        }
        let identities = self.identities.load()?;
        let mut seen = std::collections::HashSet::new();
        self.files.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));

        let (total, mut moved) = (self.files.len(), 0);
        for (number, path) in (1..).zip(&self.files) {
            match self.replace(path, &format!("File {number} of {total}"), &identities, &recipients) {
                Ok(()) => moved += 1,
                Err(failure) => drop(failure.report()),
            }
        }
        let files = if moved == 1 { "1 file".into() } else { format!("{moved} files") };
        match self.reencrypt {
            _ if moved == 0 => {}
            true => say(format_args!("Encrypted {files} again. Old copies still open with the old keys.")),
            false => say(format_args!(
                "Rewrapped {files}. The data keys are unchanged, so an old copy of a header still opens the data; \
                 --reencrypt changes them."
            )),
        }
        match total - moved {
            0 => Ok(()),
            left => {
                Err(Failure::new(format_args!("{left} of {total} could not be moved, and are unchanged")))
            }
        }
    }

    fn replace(&self, path: &Path, doing: &str, identities: &[Identity], recipients: &[Recipient]) -> Result {
        let name = word(path);
        if raw::is_standard(path) || path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(Failure::new(format_args!("{name} is not a regular file")));
        }
        let input = Input::open(Some(path))?.with_bar(doing);
        let before = input.file.metadata()?;
        let mut output = Output::replacing(path, &input)?;
        let copied = if self.reencrypt {
            reencrypt(identities, recipients, input, &mut output)
        } else {
            let mut buffered = BufWriter::with_capacity(READ_LEN, &mut output);
            kemward_envelope::rewrap(identities, recipients, input, &mut buffered)
        };
        copied.map_err(|error| match error {
            Error::WrongFormat(Format::Age | Format::ArmoredAge) => Failure::new(format_args!(
                "{name}: it is an age file, whose data key would stay exposed to its old recipients"
            ))
            .hint("pass --reencrypt"),
            _ => unopened(&name, error),
        })?;
        let version = |about: &Metadata| (about.ino(), about.len(), about.modified().ok());
        if path.metadata().map(|now| version(&now)).ok() != Some(version(&before)) {
            return Err(Failure::new(format_args!("{name} was changed meanwhile")).hint("try it again"));
        }
        output.finish()?;
        if before.nlink() > 1 {
            warn(format_args!("the other hard links to {name} still lead to the old file"));
        }
        Ok(())
    }
}

fn reencrypt(
    identities: &[Identity],
    recipients: &[Recipient],
    input: Input,
    output: &mut Output,
) -> std::result::Result<(), Error> {
    let reader = Reader::new(identities, input)?;
    let mut writer = Writer::new(recipients, output)?;
    pour(reader, &mut writer)?;
    Ok(writer.finish().map(drop)?)
}
