//! Files that hold plain bytes: messages, signatures and ciphertexts. `-` is standard input or output.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use kemward_pki::files;

use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;

/// Far above the largest signature or ciphertext, even as text.
const MAX_VALUE_MIB: u64 = 1;

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

pub fn read(path: &Path, limit_mib: u64) -> Result<Vec<u8>> {
    let limit = limit_mib << 20;
    let read = || {
        let file = if is_standard(path) { duplicate(io::stdin()) } else { File::open(path) }?;
        let size = file.metadata()?.len();
        let mut bytes = Vec::new();
        if size <= limit {
            bytes.try_reserve_exact(size as usize)?;
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(io::Error::other(format!("it is over the limit of {limit_mib} MiB")));
        }
        Ok(bytes)
    };
    read().map_err(|cause| Failure::new(format_args!("cannot read {}: {cause}", word(path))))
}

/// Reads a signature or a ciphertext.
pub fn read_value(path: &Path) -> Result<Vec<u8>> {
    read(path, MAX_VALUE_MIB)
}

/// What seems to have happened to a signature or ciphertext that was refused.
pub fn diagnose(bytes: &[u8]) -> Option<&'static str> {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match bytes {
        [] => Some("the file is empty"),
        [0xff, 0xfe, ..] | [0xef, 0xbb, 0xbf, ..] => Some(
            "it was saved as text, as PowerShell's `>` does, which destroys it; make it again with --out FILE",
        ),
        _ if bytes.iter().all(is_text) => {
            Some("it is text, and raw bytes are expected; decode it with `base64 -d` or `xxd -r -p`")
        }
        _ => None,
    }
}

/// Whether two paths lead to one file, or will once it is made.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some((identity(path.parent()?)?, path.file_name()?.to_owned()))
    };
    identity(a).is_some_and(|a| Some(a) == identity(b)) || place(a).is_some_and(|a| Some(a) == place(b))
}

/// Refuses to let a result that can be made again replace an input, a secret or a certificate.
pub fn check_destination(out: &Path, inputs: &[&Path]) -> Result {
    let labels = if out.is_file() { files::labels(out).unwrap_or_default() } else { vec![] };
    let cause = match labels.iter().find(|label| !label.ends_with("PUBLIC KEY")) {
        _ if is_standard(out) => return Ok(()),
        _ if inputs.iter().any(|input| is_same_file(out, input)) => "it is also an input".into(),
        Some(label) => format!("it holds {}", label.escape_debug()),
        None if crate::args::secrets::is_key_file(out) => "it holds a private key".into(),
        None => return Ok(()),
    };
    Err(Failure::new(format_args!("will not replace {}: {cause}", word(out)))
        .hint("name another file with --out"))
}

/// Writes a signature or a ciphertext.
pub fn write_value(out: &Path, bytes: &[u8]) -> Result {
    if !is_standard(out) {
        return Ok(files::write_public(out, bytes)?);
    }
    if io::stdout().is_terminal() {
        return Err(Failure::usage("will not write raw bytes to a terminal").hint("name a file with --out"));
    }
    print_whole(bytes)
}

/// False for a pipe, a device or an open descriptor such as /dev/stderr, behind which may be a log that others append to.
pub fn is_replaceable(path: &Path) -> bool {
    !["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name))
        && path.metadata().map_or(true, |about| about.is_file())
}

/// Opens what is not [replaceable](is_replaceable).
pub fn open_stream(path: &Path) -> io::Result<File> {
    File::options().append(true).open(path)
}

/// Replaces a file whole, or appends to what is not [replaceable](is_replaceable).
pub fn write_file_or_stream(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !is_replaceable(path) {
        return open_stream(path)?.write_all(bytes);
    }
    files::write_public(path, bytes).map_err(|error| match error {
        kemward_pki::Error::Io { cause, .. } => cause,
        other => io::Error::other(other),
    })
}

/// Prints a result for reading. A reader such as `head` may stop early.
pub fn print(text: &str) -> Result {
    match write_out(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(cannot_print(error)),
        _ => Ok(()),
    }
}

/// Prints a result that must arrive whole.
pub fn print_whole(bytes: &[u8]) -> Result {
    write_out(bytes).map_err(cannot_print)
}

/// Passes by the standard library's buffer, which is never wiped.
fn write_out(bytes: &[u8]) -> io::Result<()> {
    duplicate(io::stdout())?.write_all(bytes)
}

pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn cannot_print(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot write to standard output: {error}"))
}
