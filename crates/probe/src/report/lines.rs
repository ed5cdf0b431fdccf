//! The lines of a log, however it was saved, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::collectors::{Collected, MAX_LINE};

/// Calls `visit` with each line of JSON, or with `None` for a damaged one. Counts the lines of text among them.
pub(super) fn each(log: impl Read, mut visit: impl FnMut(Option<&[u8]>)) -> io::Result<u64> {
    let (start, log) = peek(Box::new(log))?;
    let (start, log) =
        if start == [0x1f, 0x8b] { peek(Box::new(MultiGzDecoder::new(log)))? } else { (start, log) };
    if matches!(start[..], [b'{', 0] | [0, b'{']) {
        return Err(io::Error::other("it is UTF-16 with no byte order mark; save it as UTF-8"));
    }
    // Windows PowerShell's `>` writes UTF-16 with a byte order mark. Other bytes pass unchanged.
    let log = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(log);
    let (mut log, mut line) = (BufReader::with_capacity(1 << 16, log), Vec::new());
    let mut collected = Collected::default();
    while let Some(fits) = next(&mut log, &mut line)? {
        // Logs that were joined have a mark at each seam, and copytruncate can leave a run of zeros.
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let text = &text[text.iter().take_while(|&&byte| byte == 0).count()..];
        match fits {
            true => collected.add(text, &mut visit),
            false => visit(None),
        }
    }
    Ok(collected.finish(&mut visit))
}

fn peek<'a>(mut log: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    log.by_ref().take(2).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(log))))
}

/// Says whether the line fits, or gives `None` at the end.
fn next(log: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<bool>> {
    line.clear();
    while line.len() < MAX_LINE {
        let available = log.fill_buf()?;
        if available.is_empty() {
            return Ok((!line.is_empty()).then_some(true));
        }
        let end = available.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let taken = end.map_or(available.len(), |end| end + 1);
        line.extend_from_slice(&available[..taken]);
        log.consume(taken);
        if end.is_some() {
            return Ok(Some(true));
        }
    }
    log.skip_until(b'\n').map(|_| Some(false))
}
