//! How a ticket's connection was protected, and who was in it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kemward_crypto::{CipherSuite, Group, Hash, SignatureScheme};
use kemward_pki::{Credential, Trust};

use crate::error::Result;
use crate::identity::{Identities, Method, PeerTrust, ServerIdentity};
use crate::wire::{Reader, Write};
use crate::{KeyAlgorithm, Protection};

/// What a ticket's key is worth against a quantum computer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strength {
    pub confidentiality: bool,
    pub hqrt: bool,
    /// The latest post-quantum group of the connections that it descends from.
    pub group: Option<Group>,
    pub hqrt_kem: Option<Group>,
}

impl Strength {
    /// That of a connection's tickets, given the ticket that it `resumed` and its own HQRT KEM.
    pub fn new(report: &Protection, resumed: Option<Self>, hqrt_kem: Option<Group>) -> Self {
        let group = Some(report.group).filter(|group| group.is_quantum_safe());
        Self {
            confidentiality: report.quantum_safe.confidentiality,
            hqrt: report.hqrt,
            group: group.or(resumed.and_then(|ticket| ticket.group)),
            hqrt_kem: hqrt_kem.or(resumed.and_then(|ticket| ticket.hqrt_kem)),
        }
    }
}

/// The forms of a [`TicketOrigin`]. The second adds the algorithms, the server's identity and the reason for trusting the peer.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    First,
    Second,
}

/// A fingerprint of the profile, roots and credentials that a ticket's identities rest on.
///
/// A ticket holds no chain to validate again, so it is accepted only while they are unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConfigDigest(pub [u8; 16]);

impl ConfigDigest {
    pub fn new<'a>(
        profile_revision: Option<&str>,
        trust: Option<&Trust>,
        credentials: impl IntoIterator<Item = &'a Credential>,
    ) -> Self {
        let mut hasher = Hash::Sha256.start();
        hasher.update(&trust.map(Trust::fingerprint).copied().unwrap_or_default());
        hasher.update(profile_revision.unwrap_or_default().as_bytes());
        // DER delimits itself.
        credentials
            .into_iter()
            .flat_map(Credential::chain)
            .for_each(|certificate| hasher.update(certificate));
        let digest = hasher.finish();
        Self(std::array::from_fn(|at| digest[at]))
    }

    /// Adds something else that decides who is admitted, such as a server key that is trusted in place of roots.
    pub fn with(self, der: &[u8]) -> Self {
        let digest = Hash::Sha256.digest(&[&self.0, der].concat());
        Self(std::array::from_fn(|at| digest[at]))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TicketOrigin {
    pub strength: Strength,
    pub suite: CipherSuite,
    pub server_name: Option<String>,
    pub alpn: Option<Vec<u8>>,
    pub digest: ConfigDigest,
    /// How the first handshake authenticated the peers.
    pub identities: Identities,
}

impl TicketOrigin {
    /// Whoever breaks the first key exchange holds the ticket's key, and so can pass for either peer.
    pub fn inherited_identities(&self) -> Identities {
        let mut identities = self.identities.clone();
        if !self.strength.confidentiality {
            identities.server_is_quantum_safe = Some(false);
        }
        identities.client_is_quantum_safe.iter_mut().for_each(|safe| *safe &= self.strength.confidentiality);
        identities
    }

    /// No ticket outlives the authentication that it descends from.
    pub fn expires(&self) -> SystemTime {
        self.identities.expires
    }

    /// What [`TicketOrigin::encode`] writes for the peer's names.
    pub fn names_len(&self) -> usize {
        self.identities.peer_names.iter().map(|name| 2 + name.len()).sum()
    }

    /// What [`TicketOrigin::encode`] writes for the peer's names and path.
    pub fn peer_len(&self) -> usize {
        self.names_len() + self.trust_parts().1.len()
    }

    fn trust_parts(&self) -> (u8, &[u8]) {
        match &self.identities.peer_trust {
            PeerTrust::Nothing => (0, &[]),
            PeerTrust::Path(path) => (1, path),
            PeerTrust::PinnedKey(fingerprint) => (2, fingerprint),
        }
    }

    /// Writes the second [`Layout`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Identities {
            peer_names, method, server_is_quantum_safe, client_is_quantum_safe, expires, ..
        } = &self.identities;
        let flags = [
            self.strength.confidentiality,
            self.strength.hqrt,
            // A server that cannot judge its key finds that out again when it redeems the ticket.
            *server_is_quantum_safe != Some(false),
            client_is_quantum_safe.is_some(),
            *client_is_quantum_safe == Some(true),
            matches!(method, Method::StoredKem(_)),
        ];
        out.push(flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag)));
        out.put_u16(self.suite.code());
        out.put_u16(method.code());
        put_time(out, *expires);
        out.put(&self.digest.0);
        out.opaque::<1>(self.server_name.as_deref().unwrap_or_default().as_bytes());
        out.opaque::<1>(self.alpn.as_deref().unwrap_or_default());
        out.vector::<2>(|out| peer_names.iter().for_each(|name| out.opaque::<2>(name.as_bytes())));
        out.put_u16(self.strength.group.map_or(0, Group::code));
        out.put_u16(self.strength.hqrt_kem.map_or(0, Group::code));
        out.put_u16(self.identities.client_scheme.map_or(0, SignatureScheme::code));
        out.put(&self.identities.server.0);
        let (kind, trusted_by) = self.trust_parts();
        out.push(kind);
        out.opaque::<2>(trusted_by);
    }

    pub fn decode(from: &mut Reader<'_>, layout: Layout) -> Result<Self> {
        let flags = from.u8()?;
        let flag = |bit: u8| flags >> bit & 1 == 1;
        let suite = CipherSuite::from_code(from.u16()?).ok_or(from.malformed())?;
        let (code, by_kem) = (from.u16()?, if flag(5) { Method::StoredKem } else { Method::Kem });
        let method = KeyAlgorithm::from_authentication_code(code).map(by_kem);
        let method =
            method.or(SignatureScheme::from_code(code).map(Method::Signature)).ok_or(from.malformed())?;
        let (expires, digest) = (read_time(from)?, ConfigDigest(from.array()?));
        let server_name = Some(read_text(from.vector::<1>()?)?).filter(|name| !name.is_empty());
        let alpn = Some(from.vector::<1>()?.bytes().to_vec()).filter(|protocol| !protocol.is_empty());
        let mut peer_names = Vec::new();
        from.vector::<2>()?.each(|list| read_text(list.vector::<2>()?).map(|name| peer_names.push(name)))?;
        let (server_is_quantum_safe, client_is_quantum_safe) = (Some(flag(2)), flag(3).then_some(flag(4)));
        let mut strength = Strength { confidentiality: flag(0), hqrt: flag(1), group: None, hqrt_kem: None };
        let mut identities = Identities {
            peer_names,
            peer_trust: PeerTrust::Nothing,
            method,
            client_scheme: None,
            server: ServerIdentity::default(),
            server_is_quantum_safe,
            client_is_quantum_safe,
            expires,
        };
        if layout == Layout::Second {
            strength.group = read_optional(from, Group::from_code)?;
            strength.hqrt_kem = read_optional(from, Group::from_code)?;
            identities.client_scheme = read_optional(from, SignatureScheme::from_code)?;
            identities.server = ServerIdentity(from.array()?);
            identities.peer_trust = match (from.u8()?, from.vector::<2>()?.bytes()) {
                (0, []) => PeerTrust::Nothing,
                (1, path) => PeerTrust::Path(path.into()),
                (2, key) => PeerTrust::PinnedKey(key.try_into().map_err(|_| from.malformed())?),
                _ => return Err(from.malformed()),
            };
        }
        Ok(Self { strength, suite, server_name, alpn, digest, identities })
    }
}

/// Reads an algorithm's code point, or zero for none.
fn read_optional<T>(from: &mut Reader<'_>, find: fn(u16) -> Option<T>) -> Result<Option<T>> {
    match from.u16()? {
        0 => Ok(None),
        code => find(code).map(Some).ok_or(from.malformed()),
    }
}

pub fn put_time(out: &mut Vec<u8>, time: SystemTime) {
    let milliseconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    out.put(&u64::try_from(milliseconds).unwrap_or(u64::MAX).to_be_bytes());
}

pub fn read_time(from: &mut Reader<'_>) -> Result<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(from.u64()?)).ok_or(from.malformed())
}

pub fn read_text(from: Reader<'_>) -> Result<String> {
    str::from_utf8(from.bytes()).map(str::to_owned).map_err(|_| from.malformed())
}
