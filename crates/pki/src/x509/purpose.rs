//! What a certificate is used for, and the uses that a trust file allows it.

use super::tlv::{SEQUENCE, Value};

/// anyExtendedKeyUsage, 2.5.29.37.0.
pub(crate) const ANY_PURPOSE: &[u8] = b"\x55\x1d\x25\x00";

/// An extended key usage (EKU). Each value is a bit of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Server = 1,
    Client = 2,
}

impl Purpose {
    pub const ALL: [Self; 2] = [Self::Server, Self::Client];

    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "serverAuth",
            Self::Client => "clientAuth",
        }
    }

    pub fn oid(self) -> &'static [u8] {
        match self {
            Self::Server => &[0x2b, 6, 1, 5, 5, 7, 3, 1],
            Self::Client => &[0x2b, 6, 1, 5, 5, 7, 3, 2],
        }
    }
}

/// The lists that OpenSSL puts after a `TRUSTED CERTIFICATE`, as sets of [`Purpose`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TrustSettings {
    trusted: Option<u8>,
    rejected: u8,
}

impl TrustSettings {
    /// Reads what follows the certificate.
    pub fn read(der: &[u8]) -> Option<Self> {
        if der.is_empty() {
            return Some(Self::default());
        }
        let mut fields = Value::only(der, SEQUENCE)?.children();
        let mut list = |tag| {
            let Some(mut ids) = fields.tagged(tag).map(Value::children) else { return Some(None) };
            let mut set = 0;
            for id in ids.by_ref() {
                let is_named = |purpose: &Purpose| [ANY_PURPOSE, purpose.oid()].contains(&id.contents);
                Purpose::ALL.into_iter().filter(is_named).for_each(|purpose| set |= purpose as u8);
            }
            ids.is_empty().then_some(Some(set))
        };
        let settings = Self { trusted: list(SEQUENCE)?, rejected: list(0xa0)?.unwrap_or_default() };
        // An alias, a key identifier and algorithms may follow. Anything else could hide a rejection.
        let _rest = [0x0c, 0x04, 0xa1].map(|tag| fields.tagged(tag));
        fields.is_empty().then_some(settings)
    }

    /// The settings of two copies of a certificate. A plain copy lifts no limit that the other sets.
    pub fn merge(self, other: Self) -> Self {
        let trusted = [self.trusted, other.trusted].into_iter().flatten().reduce(|one, other| one | other);
        Self { trusted, rejected: self.rejected | other.rejected }
    }

    /// Whether the settings allow `purpose`. `None` asks whether they allow either purpose.
    pub fn allows(self, purpose: Option<Purpose>) -> bool {
        let wanted = purpose.map_or(Purpose::Server as u8 | Purpose::Client as u8, |purpose| purpose as u8);
        self.trusted.unwrap_or(u8::MAX) & !self.rejected & wanted != 0
    }

    pub fn rejects_any(self) -> bool {
        self.rejected != 0
    }

    pub fn to_bytes(self) -> [u8; 2] {
        [self.trusted.unwrap_or(u8::MAX), self.rejected]
    }
}
