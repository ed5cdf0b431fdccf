//! ClientHello, ServerHello and the bodies of their extensions (RFC 8446, sections 4.1 and 4.2).

use kemward_crypto::{CipherSuite, EphemeralKey, Group};
use kemward_pki::ServerName;

use super::extension::{Extension, Extensions, Place};
use super::{Codes, Message, Reader, Write};
use crate::error::Result;
use crate::{Error, Incompatible};

pub const TLS_1_2: u16 = 0x0303;
pub const TLS_1_3: u16 = 0x0304;
/// The signalling cipher suite value with which a client says that it is a probe, and no user.
///
/// It is from the private-use range, so other servers ignore it (RFC 8446, section 4.1.2).
pub const PROBE_SIGNAL: u16 = 0xFF4B;
const SSL_3: u16 = 0x0300;
const SESSION_ID_LEN: usize = 32;
const HOST_NAME: u8 = 0;

/// The random of a ServerHello that is a HelloRetryRequest: the SHA-256 of that word.
pub const RETRY_RANDOM: [u8; 32] = [
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91, 0xc2,
    0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c,
];

/// A ClientHello.
pub struct ClientHello<'a> {
    /// The whole message, as the transcript holds it.
    pub bytes: &'a [u8],
    pub random: [u8; 32],
    pub session_id: &'a [u8],
    pub suites: Codes<'a>,
    pub extensions: Extensions<'a>,
}

impl<'a> ClientHello<'a> {
    /// Gives the legacy version and the compression methods too.
    fn parse_any(message: Message<'a>) -> Result<(u16, &'a [u8], Self)> {
        message.body().all(|body| {
            let (legacy_version, random, session_id) = (body.u16()?, body.array()?, session_id(body)?);
            let (suites, compression) = (body.codes::<2>()?, body.filled::<1>()?.bytes());
            let extensions = optional_extensions(body)?.request(Place::ClientHello)?;
            Ok((
                legacy_version,
                compression,
                Self { bytes: message.bytes, random, session_id, suites, extensions },
            ))
        })
    }

    /// `None` unless the hello offers TLS 1.2 and no TLS 1.3 (section 4.2.1).
    pub fn parse_tls12(message: Message<'a>) -> Result<Option<Self>> {
        let (legacy_version, _, hello) = Self::parse_any(message)?;
        let is_tls12 = match hello.extensions.get(Extension::SupportedVersions, Reader::codes::<1>)? {
            Some(versions) => versions.contains(TLS_1_2) && !versions.contains(TLS_1_3),
            None => legacy_version >= TLS_1_2,
        };
        Ok(is_tls12.then_some(hello))
    }

    /// Fails unless the hello offers TLS 1.3.
    pub fn parse(message: Message<'a>) -> Result<Self> {
        let (legacy_version, compression, hello) = Self::parse_any(message)?;
        let versions = hello.extensions.get(Extension::SupportedVersions, Reader::codes::<1>)?;
        if legacy_version <= SSL_3 || !versions.is_some_and(|versions| versions.contains(TLS_1_3)) {
            return Err(Incompatible::Version.into());
        }
        if compression != [0] {
            return Err(Error::Illegal("it offers compression"));
        }
        Ok(hello)
    }

    /// Whether a hello of any version has the [`PROBE_SIGNAL`], whatever follows its cipher suites.
    pub fn is_from_probe(message: Message<'_>) -> Result<bool> {
        let body = &mut message.body();
        let _ = (body.u16()?, body.array::<32>()?, session_id(body)?);
        Ok(body.codes::<2>()?.contains(PROBE_SIGNAL))
    }

    pub fn encode(
        out: &mut Vec<u8>,
        random: &[u8; 32],
        session_id: &[u8],
        suites: impl IntoIterator<Item = u16>,
        extensions: impl FnOnce(&mut Vec<u8>),
    ) {
        out.put_u16(TLS_1_2);
        out.put(random);
        out.opaque::<1>(session_id);
        out.codes::<2>(suites);
        out.opaque::<1>(&[0]);
        out.vector::<2>(extensions);
    }
}

/// A ServerHello or HelloRetryRequest that selects TLS 1.3. Its extensions are not checked yet.
pub struct ServerHello<'a> {
    pub is_retry: bool,
    pub session_id: &'a [u8],
    pub suite: u16,
    pub extensions: Extensions<'a>,
}

impl<'a> ServerHello<'a> {
    pub fn parse(message: Message<'a>) -> Result<Self> {
        let (legacy_version, compression, hello) = message.body().all(|body| {
            let (legacy_version, is_retry) = (body.u16()?, body.array()? == RETRY_RANDOM);
            let (session_id, suite, compression) = (session_id(body)?, body.u16()?, body.u8()?);
            let extensions = optional_extensions(body)?;
            Ok((legacy_version, compression, Self { is_retry, session_id, suite, extensions }))
        })?;
        match hello.extensions.get(Extension::SupportedVersions, Reader::u16)? {
            None => Err(Incompatible::Version.into()),
            Some(TLS_1_3) if legacy_version != TLS_1_2 => Err(Error::Illegal("its legacy version is wrong")),
            Some(TLS_1_3) if compression != 0 => Err(Error::Illegal("it chose compression")),
            Some(TLS_1_3) => Ok(hello),
            Some(_) => Err(Error::Illegal("it chose a version that was not offered")),
        }
    }

    pub fn encode(
        out: &mut Vec<u8>,
        random: &[u8; 32],
        session_id: &[u8],
        suite: CipherSuite,
        extensions: impl FnOnce(&mut Vec<u8>),
    ) {
        out.put_u16(TLS_1_2);
        out.put(random);
        out.opaque::<1>(session_id);
        out.put_u16(suite.code());
        out.push(0);
        out.vector::<2>(|out| {
            Extension::SupportedVersions.encode(out, |out| out.put_u16(TLS_1_3));
            extensions(out);
        });
    }
}

fn session_id<'a>(body: &mut Reader<'a>) -> Result<&'a [u8]> {
    let id = body.vector::<1>()?.bytes();
    if id.len() > SESSION_ID_LEN { Err(body.malformed()) } else { Ok(id) }
}

/// Hellos of older versions may end without an extension block.
fn optional_extensions<'a>(body: &mut Reader<'a>) -> Result<Extensions<'a>> {
    Extensions::split(if body.is_empty() { *body } else { body.vector::<2>()? })
}

/// A KeyShareEntry of a group that this engine has.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub group: Group,
    pub bytes: &'a [u8],
}

impl<'a> Share<'a> {
    pub fn of(key: &'a EphemeralKey) -> Self {
        Self { group: key.group(), bytes: key.public_key() }
    }

    /// `None` for an unknown group.
    pub fn parse(body: &mut Reader<'a>) -> Result<Option<Self>> {
        let (code, bytes) = (body.u16()?, body.filled::<2>()?.bytes());
        Ok(Group::from_code(code).map(|group| Self { group, bytes }))
    }

    /// A client's shares, without those of unknown groups.
    pub fn parse_list(body: &mut Reader<'a>) -> Result<Vec<Self>> {
        let mut shares: Vec<Self> = Vec::new();
        body.vector::<2>()?.each(|list| {
            let Some(share) = Self::parse(list)? else { return Ok(()) };
            if shares.iter().any(|seen| seen.group == share.group) {
                return Err(Error::Illegal("it sent two key shares for one group"));
            }
            shares.push(share);
            Ok(())
        })?;
        Ok(shares)
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_u16(self.group.code());
        out.opaque::<2>(self.bytes);
    }
}

/// The host name in server_name (RFC 6066, section 3), in lower case and without a final dot.
///
/// Anything else that a client puts there, such as `host:port`, counts as no name, and goes no further.
pub fn parse_server_name(body: &mut Reader<'_>) -> Result<Option<String>> {
    let mut host = None;
    body.filled::<2>()?.each(|list| {
        let (kind, name) = (list.u8()?, list.filled::<2>()?.bytes());
        if kind != HOST_NAME {
            return Ok(());
        }
        // An IP address is not allowed here, but some clients send one.
        let name = str::from_utf8(name).ok().filter(|name| ServerName::try_from(*name).is_ok());
        match host.replace(name.map(|name| name.trim_end_matches('.').to_ascii_lowercase())) {
            Some(_) => Err(Error::Illegal("it sent two server names")),
            None => Ok(()),
        }
    })?;
    Ok(host.flatten())
}

pub fn encode_server_name(out: &mut Vec<u8>, host: &str) {
    out.vector::<2>(|out| {
        out.push(HOST_NAME);
        out.opaque::<2>(host.as_bytes());
    });
}

/// A non-empty list of non-empty byte strings whose lengths take `N` bytes: protocols or CA names.
#[derive(Clone, Copy)]
pub struct Names<'a, const N: usize>(Reader<'a>);

impl<'a, const N: usize> Names<'a, N> {
    pub fn parse(body: &mut Reader<'a>) -> Result<Self> {
        let list = body.filled::<2>()?;
        list.each(|list| list.filled::<N>().map(drop))?;
        Ok(Self(list))
    }

    pub fn encode(out: &mut Vec<u8>, names: &[impl AsRef<[u8]>]) {
        out.vector::<2>(|out| names.iter().for_each(|name| out.opaque::<N>(name.as_ref())));
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        let mut list = self.0;
        std::iter::from_fn(move || list.vector::<N>().ok().map(Reader::bytes))
    }

    pub fn contains(self, name: &[u8]) -> bool {
        self.iter().any(|listed| listed == name)
    }
}

/// ALPN's ProtocolNameList (RFC 7301, section 3.1).
pub type Protocols<'a> = Names<'a, 1>;
/// The DER names in certificate_authorities.
pub type Authorities<'a> = Names<'a, 2>;
