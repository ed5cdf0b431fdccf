//! Where data comes from and goes to. An error of either end names it.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::ProgressBar;
use kemward_pki::files::{Access, AtomicFile};
use zeroize::Zeroizing;

use super::spool::Spool;
use crate::args::raw;
use crate::args::secrets;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;
use crate::ui::progress;

/// Text for a terminal is held back until all of it is known to be text.
const MOST_SHOWN: usize = 1 << 20;

#[derive(Args)]
pub struct Ends {
    /// Write to OUT, which appears only once it is whole and on disk [default: standard output]
    #[arg(short, long, visible_alias = "output", value_name = "OUT")]
    out: Option<PathBuf>,
    /// Let OUT be the input itself, or a file that holds a key
    #[arg(long, requires = "out")]
    force: bool,
    /// The file to read [default: standard input]
    #[arg(value_name = "IN")]
    input: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Ciphertext,
    /// It may be text, which a terminal can show.
    Plaintext,
    Key,
}

impl Ends {
    pub fn reads_standard_input(&self) -> bool {
        self.input.as_deref().is_none_or(|path| raw::is_standard(path) || path == Path::new("/dev/stdin"))
    }

    /// `key_files` are never replaced.
    pub fn open(&self, contents: Contents, key_files: &[PathBuf]) -> Result<(Input, Output)> {
        let [input, out] =
            [&self.input, &self.out].map(|path| path.as_deref().filter(|path| !raw::is_standard(path)));
        let input = Input::open(input)?;
        let name = out.map_or("standard output".into(), word);
        let cannot = |error| Failure::new(named("write", &name, error));
        let existing = out.and_then(|path| path.metadata().ok());
        let sink = match out {
            Some(path) if raw::is_replaceable(path) => {
                if let Some(about) = existing {
                    self.check_replaceable(path, (contents, input.is(&about)), key_files)?;
                }
                let access = if contents == Contents::Ciphertext { Access::Public } else { Access::Secret };
                Sink::file(path, access, &input)?
            }
            _ => {
                let file =
                    out.map_or_else(|| raw::duplicate(io::stdout()), raw::open_stream).map_err(cannot)?;
                if file.metadata().is_ok_and(|about| input.is(&about)) {
                    return Err(Failure::new(format_args!("{} is also standard output", input.name))
                        .hint("name another file with -o"));
                }
                match contents {
                    _ if !file.is_terminal() => Sink::Stream(file),
                    Contents::Plaintext => Sink::Terminal(file, Vec::with_capacity(MOST_SHOWN).into()),
                    _ => {
                        return Err(Failure::usage("will not write raw bytes to a terminal")
                            .hint("name a file with -o"));
                    }
                }
            }
        };
        Ok((input, Output { name, sink }))
    }

    fn check_replaceable(
        &self,
        path: &Path,
        (contents, is_input): (Contents, bool),
        key_files: &[PathBuf],
    ) -> Result {
        let (cause, hint) = match self.force {
            _ if key_files.iter().any(|key| raw::is_same_file(path, key)) => {
                ("it is a key of this command", "")
            }
            false if is_input => ("it is also the input", ", or pass --force"),
            false if secrets::is_key_file(path) => ("it holds a private key", ", or pass --force"),
            // Nothing tells a bare key from other bytes.
            false if contents == Contents::Key && path.metadata().is_ok_and(|about| about.len() > 0) => {
                ("it may hold another key", ", or pass --force")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(format_args!("will not replace {}: {cause}", word(path)))
            .hint(format_args!("name another file with -o{hint}")))
    }
}

pub fn named(action: &str, name: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {name}: {error}"))
}

pub struct Input {
    pub name: String,
    pub file: File,
    /// `None` unless it is a regular file.
    pub about: Option<Metadata>,
    bar: ProgressBar,
}

impl Input {
    /// `None` is standard input.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let name = path.map_or("standard input".into(), word);
        let file = path.map_or_else(|| raw::duplicate(io::stdin()), File::open);
        let file = file.map_err(|error| named("read", &name, error))?;
        let about = file.metadata().ok().filter(Metadata::is_file);
        Ok(Self { name, file, about, bar: ProgressBar::hidden() })
    }

    /// Shows a bar until this is dropped, unless a person is typing the input.
    pub fn with_bar(self, doing: &str) -> Self {
        let total = self.about.as_ref().map(Metadata::len);
        if self.file.is_terminal() { self } else { Self { bar: progress::bytes(doing, total), ..self } }
    }

    fn is(&self, other: &Metadata) -> bool {
        self.about.as_ref().is_some_and(|own| (own.dev(), own.ino()) == (other.dev(), other.ino()))
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer).map_err(|error| named("read", &self.name, error))?;
        self.bar.inc(len as u64);
        Ok(len)
    }
}

pub struct Output {
    name: String,
    sink: Sink,
}

enum Sink {
    File(Spool),
    Stream(File),
    Terminal(File, Zeroizing<Vec<u8>>),
}

impl Sink {
    /// Encryption changes a length but little, so the input's tells how much space to reserve.
    fn file(path: &Path, access: Access, input: &Input) -> Result<Self> {
        let mut file = AtomicFile::create(path, access)?;
        file.expect_len(input.about.as_ref().map_or(0, Metadata::len));
        Ok(Self::File(Spool::new(file)))
    }
}

impl Output {
    /// A new version of the file at `path`.
    pub fn replacing(path: &Path, input: &Input) -> Result<Self> {
        Ok(Self { name: word(path), sink: Sink::file(path, Access::Unchanged, input)? })
    }

    /// Until this is called, a file is as it was. Once it succeeds, the file is on disk.
    pub fn finish(self) -> Result {
        let is_text =
            |text: &str| !text.replace("\r\n", "").contains(|c: char| c.is_control() && !"\n\t".contains(c));
        let finished = match self.sink {
            Sink::File(spool) => match spool.finish() {
                Ok(file) => return Ok(file.commit()?),
                Err(error) => Err(error),
            },
            Sink::Stream(disk) if disk.metadata().is_ok_and(|about| about.file_type().is_block_device()) => {
                disk.sync_all()
            }
            Sink::Stream(_) => Ok(()),
            Sink::Terminal(mut terminal, held) if str::from_utf8(&held).is_ok_and(is_text) => {
                terminal.write_all(&held)
            }
            Sink::Terminal(..) => Err(unfit_for_terminal()),
        };
        Ok(finished.map_err(|error| named("write", &self.name, error))?)
    }
}

fn unfit_for_terminal() -> io::Error {
    io::Error::other("a terminal gets only text, and at most 1 MiB; name a file with -o")
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.sink {
            Sink::File(file) => file.write(bytes),
            Sink::Stream(file) => file.write(bytes),
            Sink::Terminal(_, held) if held.len() + bytes.len() <= MOST_SHOWN => held.write(bytes),
            Sink::Terminal(..) => Err(unfit_for_terminal()),
        };
        written.map_err(|error| named("write", &self.name, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
