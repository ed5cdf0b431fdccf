//! ClientHellos built byte by byte, and a server's first answer to them.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;

pub const X25519: u16 = 0x001d;
pub const X25519_MLKEM768: u16 = 0x11ec;

pub const SUPPORTED_GROUPS: u16 = 10;
pub const SIGNATURE_ALGORITHMS: u16 = 13;
pub const SUPPORTED_VERSIONS: u16 = 43;
pub const KEY_SHARE: u16 = 51;

pub const HANDSHAKE: u8 = 22;
const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;

/// The start of the random that marks a HelloRetryRequest (RFC 8446, section 4.1.3).
const RETRY_RANDOM: [u8; 8] = [0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11];

/// A ClientHello whose parts a test may spoil.
#[derive(Clone)]
pub struct Hello {
    pub suites: Vec<u16>,
    pub extensions: Vec<(u16, Vec<u8>)>,
}

impl Hello {
    /// A valid hello with one share, for X25519MLKEM768.
    pub fn hybrid() -> Self {
        // All zeros is a well-formed ML-KEM public key, and 9 is X25519's base point.
        let share = [&[0; 1184][..], &[9], &[0; 31]].concat();
        Self {
            suites: vec![0x1302],
            extensions: vec![
                (SUPPORTED_VERSIONS, vec![2, 3, 4]),
                (SUPPORTED_GROUPS, code_points(&[X25519_MLKEM768, X25519])),
                (SIGNATURE_ALGORITHMS, code_points(&[0x0905, 0x0403])),
                (KEY_SHARE, key_share(X25519_MLKEM768, &share)),
            ],
        }
    }

    pub fn without(mut self, extension: u16) -> Self {
        self.extensions.retain(|(kind, _)| *kind != extension);
        self
    }

    pub fn with(self, extension: u16, body: Vec<u8>) -> Self {
        let mut hello = self.without(extension);
        hello.extensions.push((extension, body));
        hello
    }

    /// The handshake message, with its header.
    pub fn message(&self) -> Vec<u8> {
        let encode = |(kind, body): &(u16, Vec<u8>)| [&kind.to_be_bytes()[..], &with_length(body)].concat();
        let extensions: Vec<u8> = self.extensions.iter().flat_map(encode).collect();
        let (version, random, session_id, compression) = ([3, 3], [7; 32], [0], [1, 0]);
        let suites = code_points(&self.suites);
        let body =
            [&version[..], &random, &session_id, &suites, &compression, &with_length(&extensions)].concat();
        [&[1, 0][..], &with_length(&body)].concat()
    }

    pub fn record(&self) -> Vec<u8> {
        record(HANDSHAKE, &self.message())
    }
}

pub fn record(content_type: u8, payload: &[u8]) -> Vec<u8> {
    [&[content_type, 3, 3][..], &with_length(payload)].concat()
}

pub fn key_share(group: u16, share: &[u8]) -> Vec<u8> {
    with_length(&[&group.to_be_bytes()[..], &with_length(share)].concat())
}

pub fn code_points(values: &[u16]) -> Vec<u8> {
    with_length(&values.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>())
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes()[..], bytes].concat()
}

/// A server's first record.
#[derive(Debug, PartialEq)]
pub enum Answer {
    ServerHello { group: u16 },
    Retry { group: u16 },
    FatalAlert(u8),
    Closed,
}

impl Answer {
    #[track_caller]
    pub fn read(mut stream: &TcpStream) -> Self {
        let mut header = [0; 5];
        if let Err(error) = stream.read_exact(&mut header) {
            assert!(matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{error}");
            return Self::Closed;
        }
        let mut payload = vec![0; number(&header[3..]).into()];
        stream.read_exact(&mut payload).unwrap();
        match (header[0], &payload[..]) {
            (CHANGE_CIPHER_SPEC, [1]) => Self::read(stream),
            (ALERT, &[2, description]) => Self::FatalAlert(description),
            (HANDSHAKE, [2, _, _, _, body @ ..]) => Self::from_server_hello(body),
            _ => panic!("unexpected record {header:?} {payload:?}"),
        }
    }

    fn from_server_hello(body: &[u8]) -> Self {
        let after_session_id = 35 + usize::from(body[34]);
        // The suite, the compression method and the extensions' length take five bytes.
        let mut extensions = &body[after_session_id + 5..];
        while number(extensions) != KEY_SHARE {
            extensions = &extensions[4 + usize::from(number(&extensions[2..]))..];
        }
        let group = number(&extensions[4..]);
        if body[2..].starts_with(&RETRY_RANDOM) { Self::Retry { group } } else { Self::ServerHello { group } }
    }
}

fn number(bytes: &[u8]) -> u16 {
    u16::from_be_bytes([bytes[0], bytes[1]])
}
