//! Armored age files, as editors and shells save them.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use age::armor::ArmoredReader;
use either::Either;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::{Error, Format};

/// A line has 64 characters. This leaves room for indentation.
const MAX_LINE_LEN: u64 = 1024;

/// The binary form of an age file, whether or not its source is armored.
pub type Unarmored<R> = Either<R, Box<ArmoredReader<BufReader<CleanLines<R>>>>>;

pub fn unarmor<R: Read>(format: Format, source: R) -> Unarmored<R> {
    if format != Format::ArmoredAge {
        return Either::Left(source);
    }
    let source = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(source));
    Either::Right(ArmoredReader::new(CleanLines { source, line: Cursor::default() }).into())
}

/// The lines that are not blank, trimmed.
pub struct CleanLines<R> {
    source: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    line: Cursor<Vec<u8>>,
}

impl<R: Read> Read for CleanLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.fill_buf()?.is_empty() {
            let mut line = Vec::new();
            for byte in self.source.by_ref().take(MAX_LINE_LEN).bytes() {
                line.push(byte?);
                if matches!(line.last(), Some(b'\r' | b'\n')) {
                    break;
                }
            }
            match line.len() as u64 {
                0 => break,
                MAX_LINE_LEN => return Err(Error::damaged("a line of its armor is far too long").into()),
                _ if !line.is_ascii() => {
                    return Err(Error::damaged("its armor has a character that is not ASCII").into());
                }
                _ => {}
            }
            if let text @ [_, ..] = line.trim_ascii() {
                self.line = Cursor::new([text, b"\n"].concat());
            }
        }
        self.line.read(buffer)
    }
}
