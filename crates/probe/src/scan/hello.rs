//! Hellos that the engine never sends, such as those of older versions. Only the server's first reply is read.

use kemward_crypto::random;
use kemward_tls::{Error, Group, PROBE_SIGNAL, ServerName, SignatureScheme};

use super::socket::{Failure, Socket};

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const SERVER_HELLO: u8 = 2;
const SUPPORTED_VERSIONS: u16 = 43;
const KEY_SHARE: u16 = 51;
const TLS_13_SUITES: &[u16] = &[0x1302, 0x1303, 0x1301, 0x1304, 0x1305];
/// ECDHE, DHE and RSA, with AES, ChaCha20, ARIA, Camellia, 3DES and RC4. A server with any of them must not seem to
/// refuse the version.
const OLD_SUITES: &[u16] = &[
    0xc02b, 0xc02c, 0xc02f, 0xc030, 0xcca8, 0xcca9, 0xccaa, 0xc009, 0xc00a, 0xc013, 0xc014, 0xc023, 0xc024,
    0xc027, 0xc028, 0x009e, 0x009f, 0x0033, 0x0039, 0x0067, 0x006b, 0x009c, 0x009d, 0x002f, 0x0035, 0x003c,
    0x003d, 0x00a2, 0x00a3, 0x0032, 0x0038, 0x0040, 0x006a, 0xc09c, 0xc09d, 0xc09e, 0xc09f, 0xc0a0, 0xc0a1,
    0xc0a2, 0xc0a3, 0xc0ac, 0xc0ad, 0xc0ae, 0xc0af, 0xc050, 0xc051, 0xc052, 0xc053, 0xc05c, 0xc05d, 0xc060,
    0xc061, 0xc072, 0xc073, 0xc076, 0xc077, 0x0041, 0x0045, 0x0084, 0x0088, 0x00ba, 0x00be, 0x00c0, 0x00c4,
    0xc008, 0xc012, 0x0016, 0x000a, 0xc007, 0xc011, 0x0005, 0x0004,
];
/// X25519, X448, the NIST, Brainpool and SM2 curves, and the finite fields: more than the engine has.
pub const CLASSICAL_GROUPS: &[u16] =
    &[29, 23, 24, 25, 30, 22, 26, 27, 28, 31, 32, 33, 41, 256, 257, 258, 259, 260];
/// ECDSA, EdDSA, RSA, SM2 and DSA, down to SHA-1.
const CLASSICAL_SCHEMES: &[u16] = &[
    0x0403, 0x0503, 0x0603, 0x0807, 0x0808, 0x081a, 0x081b, 0x081c, 0x0804, 0x0805, 0x0806, 0x0809, 0x080a,
    0x080b, 0x0401, 0x0501, 0x0601, 0x0708, 0x0402, 0x0203, 0x0201, 0x0202,
];
const MAX_REPLY: usize = 32 * 1024;

/// The minor number of a version of TLS.
#[derive(Clone, Copy, PartialEq)]
pub struct Version(u8);

impl Version {
    pub const TLS_12: Self = Self(3);
    pub const TLS_13: Self = Self(4);
    pub const OLD: [Self; 3] = [Self::TLS_12, Self(2), Self(1)];

    pub fn name(self) -> &'static str {
        ["SSLv3", "TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3"].get(usize::from(self.0)).unwrap_or(&"unknown")
    }
}

/// What a ServerHello or a HelloRetryRequest says.
pub struct Reply {
    pub version: Version,
    pub group: Option<Group>,
    /// The server has TLS 1.3, though it chose TLS 1.2 (RFC 8446, section 4.1.3).
    pub has_downgrade_sentinel: bool,
}

fn vector(width: usize, contents: &[u8]) -> Vec<u8> {
    [&contents.len().to_be_bytes()[size_of::<usize>() - width..], contents].concat()
}

fn codes(codes: impl Iterator<Item = u16>) -> Vec<u8> {
    vector(2, &codes.flat_map(u16::to_be_bytes).collect::<Vec<_>>())
}

fn entry(code: u16, body: &[u8]) -> Vec<u8> {
    [&code.to_be_bytes()[..], &vector(2, body)].concat()
}

/// RFC 8446, section 4.1.2.
fn client_hello(
    name: &ServerName<'_>,
    version: Version,
    groups: &[u16],
    schemes: &[u16],
    more: &[u8],
) -> Option<Vec<u8>> {
    let mut extensions = match name {
        ServerName::DnsName(name) => entry(
            0,
            &vector(2, &[&[0][..], &vector(2, name.as_ref().trim_end_matches('.').as_bytes())].concat()),
        ),
        _ => Vec::new(),
    };
    extensions.extend(entry(10, &codes(groups.iter().copied())));
    // Signature algorithms came with TLS 1.2.
    if version.0 >= Version::TLS_12.0 {
        extensions.extend(entry(13, &codes(schemes.iter().copied())));
    }
    let (legacy_version, suites) = match version {
        Version::TLS_13 => {
            extensions.extend(entry(SUPPORTED_VERSIONS, &[2, 3, version.0]));
            (Version::TLS_12, TLS_13_SUITES)
        }
        _ => (version, OLD_SUITES),
    };
    extensions.extend(more);
    let random: [u8; 32] = random::array().ok()?;
    let body = [
        &[3, legacy_version.0][..],
        &random,
        &vector(1, &random),
        &codes(suites.iter().copied().chain([PROBE_SIGNAL])),
        &[1, 0],
        &vector(2, &extensions),
    ]
    .concat();
    Some([&[HANDSHAKE, 3, 1][..], &vector(2, &[&[1][..], &vector(3, &body)].concat())].concat())
}

fn take<'a>(bytes: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = bytes.split_off(..width)?.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
    bytes.split_off(..length)
}

/// Sends `hello` and reads the answer, however many records it takes.
pub fn exchange(mut socket: Socket, hello: &[u8]) -> Result<Reply, Failure> {
    socket.send(hello)?;
    let mut input = Vec::new();
    while input.len() < MAX_REPLY && input.first().is_none_or(|kind| [HANDSHAKE, ALERT].contains(kind)) {
        socket.receive(&mut input)?;
        let (mut records, mut message) = (&input[..], Vec::new());
        while let (Some(&[kind, 3, _]), Some(fragment)) = (records.split_off(..3), take(&mut records, 2)) {
            match (kind, fragment) {
                (HANDSHAKE, _) => message.extend_from_slice(fragment),
                // A warning, as about an unknown name, may come before the ServerHello.
                (ALERT, &[2, code]) if message.is_empty() => {
                    return Err(Failure::of_alert(code));
                }
                _ => {}
            }
        }
        if let Some(body) = message.strip_prefix(&[SERVER_HELLO]).and_then(|mut rest| take(&mut rest, 3)) {
            return parse(body).ok_or_else(|| Error::Malformed("ServerHello").into());
        }
    }
    Err(Error::NotTls.into())
}

fn parse(mut body: &[u8]) -> Option<Reply> {
    let &[3, minor] = body.split_off(..2)? else { return None };
    let has_downgrade_sentinel = body.split_off(..32)?.ends_with(b"DOWNGRD\x01");
    let mut reply = Reply { version: Version(minor), group: None, has_downgrade_sentinel };
    take(&mut body, 1)?;
    let mut extensions = take(&mut body.get(3..)?, 2).unwrap_or_default();
    while let (Some(&[high, low]), Some(body)) = (extensions.split_off(..2), take(&mut extensions, 2)) {
        match (u16::from_be_bytes([high, low]), body) {
            (SUPPORTED_VERSIONS, &[3, minor]) => reply.version = Version(minor),
            (KEY_SHARE, &[high, low, ..]) => reply.group = Group::from_code(u16::from_be_bytes([high, low])),
            _ => {}
        }
    }
    Some(reply)
}

fn every_scheme() -> Vec<u16> {
    let post_quantum = SignatureScheme::all().iter().filter(|scheme| scheme.is_quantum_safe());
    post_quantum.map(|scheme| scheme.code()).chain(CLASSICAL_SCHEMES.iter().copied()).collect()
}

fn sharing(name: &ServerName<'_>, groups: &[Group], schemes: &[u16]) -> Option<Vec<u8>> {
    let share = |group: &Group| Some(entry(group.code(), group.generate().ok()?.public_key()));
    let shares = groups.iter().map(share).collect::<Option<Vec<_>>>()?.concat();
    let groups: Vec<_> = groups.iter().map(|group| group.code()).collect();
    client_hello(name, Version::TLS_13, &groups, schemes, &entry(KEY_SHARE, &vector(2, &shares)))
}

/// Lets the server take any of `groups` at once.
pub fn with_shares(name: &ServerName<'_>, groups: &[Group]) -> Option<Vec<u8>> {
    sharing(name, groups, &every_scheme())
}

/// Has no share, so a server that takes one of `groups` asks for it.
pub fn with_groups(name: &ServerName<'_>, groups: &[u16]) -> Option<Vec<u8>> {
    client_hello(name, Version::TLS_13, groups, &every_scheme(), &entry(KEY_SHARE, &vector(2, &[])))
}

pub fn with_classical_schemes(name: &ServerName<'_>, group: Group) -> Option<Vec<u8>> {
    sharing(name, &[group], CLASSICAL_SCHEMES)
}

pub fn of_old_version(name: &ServerName<'_>, version: Version) -> Option<Vec<u8>> {
    // Uncompressed points, the extended master secret, and no renegotiation.
    let more = [entry(11, &[1, 0]), entry(23, &[]), entry(0xff01, &[0])].concat();
    client_hello(name, version, CLASSICAL_GROUPS, &every_scheme(), &more)
}
