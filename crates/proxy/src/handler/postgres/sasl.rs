//! Takes the SASL mechanisms with channel binding out of a server's offer.
//!
//! A server offers them under TLS, but a tunnel's caller has no TLS to bind to, and libpq aborts if it sees one.
//! The caller then says that it has no channel binding (the gs2 flag `n` of RFC 5802), which the server accepts.

use super::message;

/// The type and the length.
const HEADER_LEN: usize = 5;
/// A NegotiateProtocolVersion repeats the names in a startup message, which has at most 10,000 bytes.
const LONGEST_MESSAGE: usize = 16 * 1024;
const AUTHENTICATION_SASL: [u8; 4] = [0, 0, 0, 10];

/// Reads the server's messages up to its first Authentication message.
#[derive(Default)]
pub(super) struct OfferFilter {
    /// The start of a message.
    held: Vec<u8>,
}

impl OfferFilter {
    /// Adds to `out` what the caller may see of `bytes`. Returns whether all that follows can pass as it is.
    pub(super) fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        self.held.extend_from_slice(bytes);
        let mut rest = &self.held[..];
        let is_done = loop {
            let (kind, len) = match *rest {
                // Only a NegotiateProtocolVersion or a notice can come before the offer.
                [kind, ..] if !b"RvN".contains(&kind) => break true,
                [kind, a, b, c, d, ..] => {
                    (kind, (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(1))
                }
                _ => break false,
            };
            if !(HEADER_LEN..=LONGEST_MESSAGE).contains(&len) {
                break true;
            }
            let Some((whole, after)) = rest.split_at_checked(len) else { break false };
            match whole[HEADER_LEN..].strip_prefix(&AUTHENTICATION_SASL) {
                Some(mechanisms) if kind == b'R' => out.extend(offer_without_binding(mechanisms)),
                _ => out.extend(whole),
            }
            rest = after;
            if kind == b'R' {
                break true;
            }
        };
        self.held = rest.to_vec();
        if is_done {
            self.finish(out);
        }
        is_done
    }

    /// Gives up what is held, since no more will come.
    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.held);
    }
}

fn offer_without_binding(mechanisms: &[u8]) -> Vec<u8> {
    let kept = mechanisms.split_inclusive(|&byte| byte == 0).filter(|name| !name.ends_with(b"-PLUS\0"));
    message(b'R', &AUTHENTICATION_SASL.iter().chain(kept.flatten()).copied().collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOTH: &[u8] = b"R\0\0\0\x2a\0\0\0\x0aSCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0";
    const PLAIN: &[u8] = b"R\0\0\0\x17\0\0\0\x0aSCRAM-SHA-256\0\0";

    fn filtered(input: &[u8], piece_len: usize) -> Vec<u8> {
        let (mut filter, mut out, mut is_done) = (OfferFilter::default(), Vec::new(), false);
        for piece in input.chunks(piece_len) {
            match is_done {
                true => out.extend(piece),
                false => is_done = filter.push(piece, &mut out),
            }
        }
        filter.finish(&mut out);
        out
    }

    #[test]
    fn only_the_first_offer_changes_however_it_is_cut_up() {
        let version = b"v\0\0\0\x0c\0\x03\0\0\0\0\0\0";
        for piece_len in 1..100 {
            let input = [version, BOTH, BOTH].concat();
            assert_eq!(filtered(&input, piece_len), [version, PLAIN, BOTH].concat());
        }
    }

    #[test]
    fn anything_else_passes_as_it_is() {
        let after_ok = [b"R\0\0\0\x08\0\0\0\0", BOTH].concat();
        for input in [PLAIN, &after_ok, &BOTH[..20], b"R\0\0\0\0x", b"R\xff\xff\xff\xffx", b"E\0\0\0\x05\0"] {
            assert_eq!([filtered(input, 1), filtered(input, 100)], [input; 2]);
        }
    }
}
