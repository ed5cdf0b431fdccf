//! One descriptor for each extension, and the rules that all of them share (RFC 8446, section 4.2).

use super::{Reader, Write};
use crate::Error;
use crate::error::Result;

/// A message that carries extensions.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    ClientHello,
    ServerHello,
    HelloRetryRequest,
    EncryptedExtensions,
    Certificate,
    CertificateRequest,
    NewSessionTicket,
}

macro_rules! extensions {
    ($($variant:ident = $code:literal, $name:literal, in $($place:ident)|+;)+) => {
        /// An extension that this engine knows.
        #[derive(Clone, Copy, PartialEq)]
        pub enum Extension { $($variant),+ }

        const ALL: [Extension; COUNT] = [$(Extension::$variant),+];
        const COUNT: usize = [$($name),+].len();

        impl Extension {
            pub fn code(self) -> u16 {
                match self { $(Self::$variant => $code),+ }
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            fn from_code(code: u16) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }

            fn belongs_in(self, place: Place) -> bool {
                match self { $(Self::$variant => matches!(place, $(Place::$place)|+)),+ }
            }
        }
    };
}

extensions! {
    ServerName = 0, "server_name", in ClientHello | EncryptedExtensions | CertificateRequest;
    StatusRequest = 5, "status_request", in ClientHello | Certificate | CertificateRequest;
    SupportedGroups = 10, "supported_groups", in ClientHello | EncryptedExtensions;
    SignatureAlgorithms = 13, "signature_algorithms", in ClientHello | CertificateRequest;
    Alpn = 16, "application_layer_protocol_negotiation", in ClientHello | EncryptedExtensions;
    CachedInfo = 25, "cached_info", in ClientHello | EncryptedExtensions;
    PreSharedKey = 41, "pre_shared_key", in ClientHello | ServerHello;
    EarlyData = 42, "early_data", in ClientHello | EncryptedExtensions | NewSessionTicket;
    SupportedVersions = 43, "supported_versions", in ClientHello | ServerHello | HelloRetryRequest;
    Cookie = 44, "cookie", in ClientHello | HelloRetryRequest;
    PskKeyExchangeModes = 45, "psk_key_exchange_modes", in ClientHello;
    CertificateAuthorities = 47, "certificate_authorities", in ClientHello | CertificateRequest;
    SignatureAlgorithmsCert = 50, "signature_algorithms_cert", in ClientHello | CertificateRequest;
    KeyShare = 51, "key_share", in ClientHello | ServerHello | HelloRetryRequest;
    TrustAnchors = 0xca34, "trust_anchors", in ClientHello | EncryptedExtensions | Certificate | CertificateRequest;
    Hqrt = 0xff51, "hqrt", in ClientHello | ServerHello | HelloRetryRequest | NewSessionTicket;
    StoredAuthKey = 0xff52, "stored_auth_key", in ClientHello | ServerHello;
    EarlyAuth = 0xff53, "early_auth", in ClientHello | ServerHello;
    Qkd = 0xff54, "qkd", in ClientHello | EncryptedExtensions;
}

impl Extension {
    pub fn encode(self, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
        out.put_u16(self.code());
        out.vector::<2>(body);
    }

    pub fn missing(self) -> Error {
        Error::MissingExtension(self.name())
    }
}

/// The extensions that this side sent, which are the only ones that the peer may answer.
#[derive(Clone, Copy, Default)]
pub struct Offered([bool; COUNT]);

impl Offered {
    /// Writes an extension and remembers it.
    pub fn encode(&mut self, extension: Extension, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
        self.permit(extension);
        extension.encode(out, body);
    }

    pub fn permit(&mut self, extension: Extension) {
        self.0[extension as usize] = true;
    }
}

/// The extensions of one message, none of them repeated.
pub struct Extensions<'a> {
    known: [Option<&'a [u8]>; COUNT],
    unknown: Option<u16>,
    last: Option<Extension>,
}

impl<'a> Extensions<'a> {
    /// Splits the contents of an extension block. [`Self::request`] or [`Self::reply`] comes next.
    pub fn split(block: Reader<'a>) -> Result<Self> {
        let mut found = Self { known: [None; COUNT], unknown: None, last: None };
        let mut unknown = Vec::new();
        block.each(|block| {
            let (code, body) = (block.u16()?, block.vector::<2>()?.bytes());
            found.last = Extension::from_code(code);
            match found.last {
                Some(extension) if found.known[extension as usize].replace(body).is_some() => {
                    return Err(Error::Illegal("it sent an extension twice"));
                }
                Some(_) => {}
                None => unknown.push(code),
            }
            Ok(())
        })?;
        found.unknown = unknown.first().copied();
        unknown.sort_unstable();
        if unknown.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(block.malformed());
        }
        Ok(found)
    }

    fn present(&self) -> impl Iterator<Item = Extension> {
        ALL.into_iter().filter(|&extension| self.has(extension))
    }

    /// Checks the extensions of a message that may raise new ones. Those that are unknown are ignored.
    pub fn request(self, place: Place) -> Result<Self> {
        if self.present().any(|extension| !extension.belongs_in(place)) {
            return Err(Error::Illegal("it sent an extension in the wrong message"));
        }
        Ok(self)
    }

    /// Checks the extensions of a message that may only answer those `offered`.
    pub fn reply(self, place: Place, offered: Offered) -> Result<Self> {
        let unsolicited = self.present().find(|&extension| !offered.0[extension as usize]);
        match self.unknown.or(unsolicited.map(Extension::code)) {
            Some(code) => Err(Error::UnsolicitedExtension(code)),
            None => self.request(place),
        }
    }

    pub fn has(&self, extension: Extension) -> bool {
        self.known[extension as usize].is_some()
    }

    pub fn is_last(&self, extension: Extension) -> bool {
        self.last == Some(extension)
    }

    /// Parses an extension's whole body, if it is present.
    pub fn get<T>(
        &self,
        extension: Extension,
        parse: impl FnOnce(&mut Reader<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.known[extension as usize].map(|body| Reader::new(extension.name(), body).all(parse)).transpose()
    }

    /// Parses an extension that must be present.
    pub fn need<T>(
        &self,
        extension: Extension,
        parse: impl FnOnce(&mut Reader<'a>) -> Result<T>,
    ) -> Result<T> {
        self.get(extension, parse)?.ok_or_else(|| extension.missing())
    }

    /// Whether an extension with an empty body is present.
    pub fn flag(&self, extension: Extension) -> Result<bool> {
        Ok(self.get(extension, |_| Ok(()))?.is_some())
    }
}
