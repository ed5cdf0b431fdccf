//! What is written reads back the same, and no shorter or longer form of it reads at all.

use kemward_crypto::{CipherSuite, Group};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::wire::certificate::{encode_chain, parse_chain};
use crate::wire::extension::Extension;
use crate::wire::hello::{
    ClientHello, Protocols, ServerHello, Share, TLS_1_3, encode_server_name, parse_server_name,
};
use crate::wire::ticket::{NewSessionTicket, OfferedTicket, OfferedTickets};
use crate::wire::{HEADER_LEN, HandshakeType, Message, Reader, Write};

fn bytes(len: std::ops::Range<usize>) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), len)
}

fn round_trip(
    kind: HandshakeType,
    write: impl FnOnce(&mut Vec<u8>),
    check: impl Fn(Message<'_>) -> Result<()>,
) {
    let mut whole = kind.encode(&mut Vec::new(), write).to_vec();
    assert_eq!(check(Message { kind, bytes: &whole }), Ok(()));
    whole.push(0);
    for len in (HEADER_LEN..=whole.len()).filter(|len| *len != whole.len() - 1) {
        assert!(check(Message { kind, bytes: &whole[..len] }).is_err(), "{len} of {}", whole.len() - 1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn client_hello(
        random: [u8; 32],
        session_id in bytes(0..33),
        suites in subsequence(CipherSuite::all(), 1..=3),
        (groups, share) in (subsequence(Group::all(), 0..4), bytes(1..300)),
        host in "[a-z]{1,20}(\\.[a-z]{1,20}){0,3}",
        protocols in vec(bytes(1..256), 1..4),
        (ticket, obfuscated_age, binder) in (bytes(1..300), any::<u32>(), bytes(32..65)),
    ) {
        let write = |out: &mut Vec<u8>| ClientHello::encode(out, &random, &session_id, suites.iter().map(|suite| suite.code()), |out| {
            Extension::SupportedVersions.encode(out, |out| out.codes::<1>([TLS_1_3]));
            Extension::ServerName.encode(out, |out| encode_server_name(out, &host));
            Extension::Alpn.encode(out, |out| Protocols::encode(out, &protocols));
            Extension::KeyShare.encode(out, |out| {
                out.vector::<2>(|out| groups.iter().for_each(|&group| Share { group, bytes: &share }.encode(out)));
            });
            let offer = OfferedTicket { ticket: &ticket, obfuscated_age, binder: &binder };
            Extension::PreSharedKey.encode(out, |out| offer.encode(out));
        });
        round_trip(HandshakeType::CLIENT_HELLO, write, |message| {
            let ClientHello { random: read_random, session_id: read_id, suites: codes, extensions, .. } = ClientHello::parse(message)?;
            assert_eq!((read_random, read_id), (random, &session_id[..]));
            assert!(CipherSuite::all().iter().all(|suite| codes.contains(suite.code()) == suites.contains(suite)));
            assert_eq!(extensions.need(Extension::ServerName, parse_server_name)?.as_ref(), Some(&host));
            assert!(extensions.need(Extension::Alpn, Protocols::parse)?.iter().eq(&protocols));
            let shares = extensions.need(Extension::KeyShare, Share::parse_list)?;
            assert!(shares.iter().map(|read| (read.group, read.bytes)).eq(groups.iter().map(|&group| (group, &share[..]))));
            let offered = OfferedTickets::from_extensions(&extensions)?.unwrap();
            let read = &offered.tickets[0];
            assert_eq!((read.ticket, read.obfuscated_age, read.binder), (&ticket[..], obfuscated_age, &binder[..]));
            assert_eq!(offered.binders_len, 3 + binder.len());
            Ok(())
        });
    }

    #[test]
    fn server_hello(random: [u8; 32], session_id in bytes(0..33), suite in select(CipherSuite::all()), index: u16) {
        let write = |out: &mut Vec<u8>| ServerHello::encode(out, &random, &session_id, suite, |out| {
            Extension::PreSharedKey.encode(out, |out| out.put_u16(index));
        });
        round_trip(HandshakeType::SERVER_HELLO, write, |message| {
            let hello = ServerHello::parse(message)?;
            assert_eq!((hello.is_retry, hello.session_id, hello.suite), (false, &session_id[..], suite.code()));
            assert_eq!(hello.extensions.need(Extension::PreSharedKey, Reader::u16)?, index);
            Ok(())
        });
    }

    #[test]
    fn certificate(chain in vec(bytes(1..400), 0..5)) {
        let chain: Vec<_> = chain.into_iter().map(Into::into).collect();
        round_trip(HandshakeType::CERTIFICATE, |out| encode_chain(out, &chain), |message| {
            parse_chain(message).map(|read| assert_eq!(read, chain))
        });
    }

    #[test]
    fn new_session_ticket(lifetime_seconds: u32, age_add: u32, nonce in bytes(0..256), ticket in bytes(1..400)) {
        let sent = NewSessionTicket { lifetime_seconds, age_add, nonce: &nonce, ticket: &ticket };
        round_trip(HandshakeType::NEW_SESSION_TICKET, |out| sent.encode(out, |_| {}), |message| {
            let (read, _) = NewSessionTicket::parse(message)?;
            assert_eq!((read.lifetime_seconds, read.age_add), (lifetime_seconds, age_add));
            assert_eq!((read.nonce, read.ticket), (sent.nonce, sent.ticket));
            Ok(())
        });
    }
}
