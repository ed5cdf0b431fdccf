//! Hellos that the engine never sends: one with a share of every group, and one for TLS 1.2. Only the reply is read.

use kemward_crypto::random;
use kemward_tls::{Group, ServerName, SignatureScheme};

use super::socket::Socket;

const HANDSHAKE: u8 = 22;
const SERVER_HELLO: u8 = 2;
const KEY_SHARE: u16 = 51;
const TLS_13_SUITES: &[u16] = &[0x1302, 0x1303, 0x1301];
/// ECDHE, DHE and RSA, with AES-GCM, ChaCha20 and AES-CBC.
const TLS_12_SUITES: &[u16] = &[
    0xc02b, 0xc02c, 0xc02f, 0xc030, 0xcca8, 0xcca9, 0xc009, 0xc00a, 0xc013, 0xc014, 0x009e, 0x009f, 0x009c,
    0x009d, 0x002f, 0x0035,
];
const MAX_REPLY: usize = 32 * 1024;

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
fn client_hello(name: &ServerName<'_>, suites: &[u16], groups: &[Group], more: &[u8]) -> Option<Vec<u8>> {
    let mut extensions = match name {
        ServerName::DnsName(name) => entry(
            0,
            &vector(2, &[&[0][..], &vector(2, name.as_ref().trim_end_matches('.').as_bytes())].concat()),
        ),
        _ => Vec::new(),
    };
    extensions.extend(entry(10, &codes(groups.iter().map(|group| group.code()))));
    extensions.extend(entry(13, &codes(SignatureScheme::defaults().iter().map(|scheme| scheme.code()))));
    extensions.extend(more);
    let random: [u8; 32] = random::array().ok()?;
    let body = [
        &[3, 3][..],
        &random,
        &vector(1, &random),
        &codes(suites.iter().copied()),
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

/// The body of the ServerHello, however many records it takes.
fn server_hello(mut socket: Socket, hello: &[u8]) -> Option<Vec<u8>> {
    socket.send(hello).ok()?;
    let mut input = Vec::new();
    while input.len() < MAX_REPLY && input.first().is_none_or(|&kind| kind == HANDSHAKE) {
        socket.receive(&mut input).ok()?;
        let (mut records, mut message) = (&input[..], Vec::new());
        while let (Some([HANDSHAKE, 3, _]), Some(fragment)) = (records.split_off(..3), take(&mut records, 2))
        {
            message.extend_from_slice(fragment);
        }
        if let Some(body) = message.strip_prefix(&[SERVER_HELLO]).and_then(|mut rest| take(&mut rest, 3)) {
            return Some(body.to_vec());
        }
    }
    None
}

/// The group that the server takes when it could take any of `groups` at once.
pub fn chosen_group(socket: Socket, name: &ServerName<'_>, groups: &[Group]) -> Option<Group> {
    let share = |group: &Group| Some(entry(group.code(), group.generate().ok()?.public_key()));
    let shares = groups.iter().map(share).collect::<Option<Vec<_>>>()?.concat();
    let more = [entry(43, &[2, 3, 4]), entry(KEY_SHARE, &vector(2, &shares))].concat();
    let reply = server_hello(socket, &client_hello(name, TLS_13_SUITES, groups, &more)?)?;
    let mut rest = reply.get(34..)?;
    take(&mut rest, 1)?;
    let mut extensions = take(&mut rest.get(3..)?, 2)?;
    loop {
        let (code, body) = (extensions.split_off(..2)?, take(&mut extensions, 2)?);
        if code == KEY_SHARE.to_be_bytes() {
            return Group::from_code(u16::from_be_bytes(*body.first_chunk()?))
                .filter(|group| groups.contains(group));
        }
    }
}

pub fn speaks_tls_12(socket: Socket, name: &ServerName<'_>) -> bool {
    let curves: Vec<_> = super::classical_groups().collect();
    // Uncompressed points, the extended master secret, and no renegotiation.
    let more = [entry(11, &[1, 0]), entry(23, &[]), entry(0xff01, &[0])].concat();
    client_hello(name, TLS_12_SUITES, &curves, &more).and_then(|hello| server_hello(socket, &hello)).is_some()
}
