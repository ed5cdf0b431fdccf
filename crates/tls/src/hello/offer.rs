//! What a client offers, and the ClientHello that says so (RFC 8446, section 4.1.2).

use std::time::SystemTime;

use kemward_crypto::{EphemeralKey, Group, random};
use kemward_pki::ServerName;

use crate::auth::certificate::encode_verifiable;
use crate::auth::pdk;
use crate::cache::KnownChain;
use crate::error::Result;
use crate::schedule::{EarlySecret, Transcript};
use crate::ticket::Session;
use crate::wire::extension::{Extension, Offered};
use crate::wire::hello::{ClientHello, Protocols, Share, TLS_1_3, encode_server_name};
use crate::wire::ticket::{OfferedTicket, PSK_DHE_KE};
use crate::wire::{Kind, Write};
use crate::{ClientConfig, hqrt, qkd};

/// Roots are named only when that is cheap: a public store would take kilobytes.
const AUTHORITIES_LEN: usize = 256;

pub struct Offer {
    pub config: ClientConfig,
    pub name: ServerName<'static>,
    pub random: [u8; 32],
    pub session_id: [u8; 32],
    pub shares: Vec<EphemeralKey>,
    pub hqrt: hqrt::Offer,
    pub ticket: Option<(Session, EarlySecret)>,
    pub stored_key: Option<pdk::Offer>,
    pub tickets_on_trial: Option<pdk::OnTrial>,
    pub known_chain: Option<KnownChain>,
    /// The extensions of the latest hello.
    pub offered: Offered,
}

/// What differs between a first hello and a second.
pub enum Attempt<'a> {
    First { early_data: bool },
    Second { transcript: &'a Transcript, cookie: Option<&'a [u8]> },
}

impl Offer {
    pub fn new(config: &ClientConfig, name: ServerName<'static>, session: Option<Session>) -> Result<Self> {
        let strength = session.as_ref().map(|session| session.state.provenance.strength);
        let hqrt = hqrt::Offer::new(&config.common().hqrt, strength, config.side().small_hello)?;
        let groups = groups_to_share(config, session.as_ref(), hqrt.rests_on_ticket());
        let [random, session_id] = random_pair()?;
        Ok(Self {
            config: config.clone(),
            name,
            random,
            session_id,
            shares: groups
                .into_iter()
                .flatten()
                .map(Group::generate)
                .collect::<std::result::Result<_, _>>()?,
            hqrt,
            ticket: session.map(|session| {
                let early = session.state.early_secret();
                (session, early)
            }),
            stored_key: None,
            tickets_on_trial: None,
            known_chain: None,
            offered: Offered::default(),
        })
    }

    /// An IP address is not sent (RFC 6066, section 3).
    pub fn server_name(&self) -> Option<String> {
        matches!(self.name, ServerName::DnsName(_)).then(|| Session::key(&self.name))
    }

    /// How much early data the ticket allows, if this hello could lead to its acceptance.
    pub fn early_data_room(&self) -> Option<usize> {
        let (common, state) = (self.config.common(), &self.ticket.as_ref()?.0.state);
        let is_possible = state.max_early_data > 0
            && self.config.check_early_data().is_ok()
            && common.qkd.is_none()
            && !self.shares.is_empty()
            && common.suites.contains(&state.provenance.suite)
            && state.provenance.alpn.as_ref().is_none_or(|alpn| common.alpn.contains(alpn));
        is_possible.then_some(state.max_early_data as usize)
    }

    pub fn encode(&mut self, attempt: Attempt<'_>, now: SystemTime) -> Vec<u8> {
        let (mut hello, mut offered) = (Vec::with_capacity(2048), Offered::default());
        Kind::CLIENT_HELLO.encode(&mut hello, |out| {
            ClientHello::encode(out, (&self.random, &self.session_id), &self.config.common().suites, |out| {
                self.encode_extensions(out, &mut offered);
                match attempt {
                    Attempt::First { early_data: true } => offered.encode(Extension::EarlyData, out, |_| {}),
                    Attempt::Second { cookie: Some(cookie), .. } => {
                        offered.encode(Extension::Cookie, out, |out| out.opaque::<2>(cookie));
                    }
                    _ => {}
                }
                if let Some((session, _)) = &self.ticket {
                    let binder = &[0; 64][..session.state.hash().output_len()];
                    let obfuscated_age = session.state.obfuscated_age(now);
                    let ticket = OfferedTicket { ticket: &session.ticket, obfuscated_age, binder };
                    offered.encode(Extension::PreSharedKey, out, |out| ticket.encode(out));
                }
            });
        });
        self.offered = offered;
        if let Some((session, early)) = &self.ticket {
            let hash = session.state.hash();
            let mut transcript = match attempt {
                Attempt::First { .. } => Transcript::new(hash),
                Attempt::Second { transcript, .. } => transcript.clone(),
            };
            // The binder's own length and its list's come before it, and it covers neither.
            let binder_start = hello.len() - hash.output_len();
            transcript.add(&hello[..binder_start - 3]);
            hello[binder_start..].copy_from_slice(early.binder(&transcript.hash()).expose());
        }
        hello
    }

    fn encode_extensions(&self, out: &mut Vec<u8>, offered: &mut Offered) {
        let (common, side) = (self.config.common(), self.config.side());
        if let Some(host) = self.server_name() {
            offered.encode(Extension::ServerName, out, |out| encode_server_name(out, &host));
        }
        offered.encode(Extension::SupportedVersions, out, |out| out.codes::<1>([TLS_1_3]));
        offered.encode(Extension::SupportedGroups, out, |out| {
            out.codes::<2>(common.groups.iter().map(|group| group.code()));
        });
        encode_verifiable(
            out,
            offered,
            (common, common.kemtls.accepted()),
            (side.trust.as_ref(), AUTHORITIES_LEN),
        );
        self.known_chain.iter().for_each(|known| known.offer(out, offered));
        self.stored_key.iter().for_each(|key| key.encode(out, offered));
        if !common.alpn.is_empty() {
            offered.encode(Extension::Alpn, out, |out| Protocols::encode(out, &common.alpn));
        }
        if side.sessions.is_some() {
            offered.encode(Extension::PskKeyExchangeModes, out, |out| out.opaque::<1>(&[PSK_DHE_KE]));
        }
        offered.encode(Extension::KeyShare, out, |out| {
            out.vector::<2>(|out| self.shares.iter().for_each(|key| Share::of(key).encode(out)));
        });
        qkd::extension::offer(common, out, offered);
        self.hqrt.encode(&common.hqrt, out, offered);
    }
}

fn groups_to_share(
    config: &ClientConfig,
    session: Option<&Session>,
    ticket_is_enough: bool,
) -> [Option<Group>; 2] {
    let (groups, side) = (&config.common().groups, config.side());
    let first = groups.first().copied();
    let classical = groups.iter().copied().find(|group| !group.is_quantum_safe());
    if ticket_is_enough && !side.resume_with_kem && classical.is_some() {
        return [classical, None];
    }
    if side.small_hello {
        // With a classical share, some servers would settle for it and never ask for the hybrid.
        return [None, None];
    }
    // A server that chose another group last time would ask for it again, which would cost the early data.
    // One that took a classical share only because of the ticket needs no such help.
    let last = session.filter(|_| !ticket_is_enough).map(|session| session.group);
    [first, last.filter(|last| Some(*last) != first && groups.contains(last))]
}

/// Each call to the generator has a fixed cost.
fn random_pair() -> Result<[[u8; 32]; 2]> {
    let mut pair = [[0; 32]; 2];
    random::fill(pair.as_flattened_mut())?;
    Ok(pair)
}
