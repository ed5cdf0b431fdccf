//! `--starttls postgres`.

mod cancel;
mod real;
mod startup;

use std::io::Write;
use std::net::{Shutdown, SocketAddr};

use crate::support::backend::{dial, drain};

const STARTTLS: &str = "--starttls postgres";
const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const GSSENC_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
const STARTUP: &[u8] = b"\0\0\0\x12\0\x03\0\0user\0app\0\0";

/// Sends `bytes` in one write, and returns all that comes back before a clean end.
#[track_caller]
fn exchange(to: SocketAddr, bytes: &[u8]) -> String {
    let mut stream = dial(to);
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let (reply, error) = drain(stream);
    assert_eq!(error, None);
    String::from_utf8_lossy(&reply).into()
}
