//! Tickets: what they carry over, and when they no longer count.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_pki::ca::Leaf;
use kemward_tls::ticket::{FormatError, MemorySessions, Session, SessionStore, TicketKeys, TicketSealer};
use kemward_tls::{
    Alert, CipherSuite, ClientConfig, Connection, Error, Group, Require, ServerConfig, Shortfall, Trust,
};

use crate::support::reference::{HANDSHAKE, find_extension, record, take, vector, with_extension};
use crate::support::{Built, CLIENT_NAME, MIXED, ML_DSA, NAME, P256, Pair, Side, shortfall};

const PRE_SHARED_KEY: u16 = 41;
const HOUR: Duration = Duration::from_secs(3600);

pub fn shared_keys() -> Arc<TicketKeys> {
    Arc::new(TicketKeys::generate().unwrap())
}

pub fn shared_sessions() -> Option<Arc<dyn SessionStore>> {
    Some(Arc::new(MemorySessions::default()))
}

fn offers_ticket(pair: &Pair) -> bool {
    find_extension(&pair.flights[0][5..], PRE_SHARED_KEY).is_some()
}

#[test]
fn a_ticket_carries_identities_and_verdicts_down_its_lineage() {
    let (client, server) =
        (ML_DSA.mutual_client().built(), ML_DSA.mutual_server().require(Require::All).built());
    let mut expected = Pair::connect(&client, &server).report();
    expected.handshake = kemward_tls::HandshakeKind::Resumed;
    for _ in 0..4 {
        let pair = Pair::connect(&client, &server);
        assert_eq!(pair.report(), expected);
        assert_eq!([&pair.client.report().peer_names[..], &expected.peer_names], [[NAME], [CLIENT_NAME]]);
        let ticket_len = find_extension(&pair.flights[0][5..], PRE_SHARED_KEY).unwrap().len();
        assert!(ticket_len < 500, "the client's chain is not in the ticket: {ticket_len}");
    }
}

#[test]
fn a_classical_ticket_never_gives_quantum_safe_authentication() {
    let (sessions, server) = (shared_sessions(), ML_DSA.mutual_server().built());
    let client = || ML_DSA.mutual_client().require(Require::None).sessions(sessions.clone());
    let first = Pair::connect(client().groups([Group::X25519]), &server).report().quantum_safe;
    assert_eq!((first.confidentiality, first.server_authentication), (false, Some(true)));
    for _generation in 0..3 {
        let pair = Pair::connect(client(), &server);
        let verdicts = pair.report().quantum_safe;
        assert!(pair.resumed() && verdicts.confidentiality && verdicts.forward_secrecy);
        assert_eq!([verdicts.server_authentication, verdicts.client_authentication], [Some(false); 2]);
    }
}

#[test]
fn a_quantum_safe_ticket_gives_confidentiality_without_forward_secrecy_or_a_retry() {
    let (sessions, server) = (shared_sessions(), P256.server().require(Require::KeyExchange).built());
    Pair::connect(P256.client().sessions(sessions.clone()), &server);
    let pair = Pair::connect(
        P256.client().require(Require::None).sessions(sessions).groups([Group::X25519, Group::MLKEM768]),
        &server,
    );
    let report = pair.report();
    assert!(pair.resumed() && !report.retry && report.group == Group::X25519);
    assert!(report.quantum_safe.confidentiality && !report.quantum_safe.forward_secrecy);
}

#[test]
fn a_retry_for_any_group_keeps_the_ticket() {
    let keys = shared_keys();
    for &group in &Group::defaults()[1..] {
        let client = P256.client().built();
        Pair::connect(&client, P256.server().ticket_keys(keys.clone()));
        let pair = Pair::connect(&client, P256.server().ticket_keys(keys.clone()).groups([group]));
        assert!(pair.resumed() && pair.report().retry && pair.report().group == group);
    }
}

#[test]
fn a_ticket_is_offered_once() {
    let client = P256.client().built();
    Pair::connect(&client, P256.server().tickets(3));
    let offered = [(); 4].map(|()| Side::client(&client, None, SystemTime::now()).take());
    let tickets =
        offered.map(|hello| find_extension(&hello[5..], PRE_SHARED_KEY).map(|offer| offer[..40].to_vec()));
    assert!(tickets[..3].iter().all(Option::is_some) && tickets[3].is_none());
    assert!(tickets[0] != tickets[1] && tickets[1] != tickets[2]);
}

#[test]
fn either_side_can_turn_resumption_off() {
    for (client, server) in
        [(P256.client().sessions(None), P256.server()), (P256.client(), P256.server().tickets(0))]
    {
        let (client, server) = (client.built(), server.built());
        assert!(Pair::connect(&client, &server).flights[3].is_empty());
        assert!(!offers_ticket(&Pair::connect(&client, &server)));
    }
}

#[test]
fn a_ticket_that_falls_short_of_the_server_of_today_gets_a_full_handshake() {
    let keys = shared_keys();
    let server = || MIXED.mutual_server().ticket_keys(keys.clone());
    let more_roots = Trust::new(vec![MIXED.authority.root().clone(), P256.authority.root().clone()]).unwrap();
    let cases = [
        ("no change", server(), server(), true),
        ("policy", server().groups([Group::X25519]), server().require(Require::KeyExchange), false),
        ("roots", server(), server().client_trust(more_roots), false),
        ("client authentication", MIXED.server().ticket_keys(keys.clone()), server(), false),
        ("keys", server(), server().ticket_keys(shared_keys()), false),
        ("hash", server(), server().cipher_suites([CipherSuite::AES_128_GCM]), false),
        ("no tickets", server(), server().tickets(0), false),
    ];
    for (change, before, after, resumes) in cases {
        let client = MIXED.mutual_client().require(Require::None).built();
        Pair::connect(&client, before);
        let pair = Pair::connect(&client, after);
        assert!(offers_ticket(&pair) && pair.resumed() == resumes, "{change}");
    }
}

#[test]
fn a_client_that_lost_its_access_is_refused_when_it_resumes() {
    let (client, keys) = (P256.mutual_client().built(), shared_keys());
    Pair::connect(&client, P256.mutual_server().ticket_keys(keys.clone()).allow(CLIENT_NAME));
    assert!(
        Pair::connect(&client, P256.mutual_server().ticket_keys(keys.clone()).allow(CLIENT_NAME)).resumed()
    );
    let pair = Pair::attempt(&client, P256.mutual_server().ticket_keys(keys).allow("someone.else"));
    assert!(offers_ticket(&pair) && shortfall(&pair.server) == Shortfall::NotAllowed);
}

#[test]
fn a_ticket_that_falls_short_of_the_client_of_today_is_not_offered() {
    let more_roots = Trust::new(vec![P256.authority.root().clone(), MIXED.authority.root().clone()]).unwrap();
    let cases = [
        ("policy", P256.classical_client(), P256.client()),
        ("authentication", P256.client(), P256.client().require(Require::All)),
        ("roots", P256.client(), ClientConfig::builder(more_roots)),
        ("own certificate", P256.client(), P256.mutual_client()),
        ("hash", P256.client(), P256.client().cipher_suites([CipherSuite::AES_128_GCM])),
    ];
    for (change, before, after) in cases {
        let (sessions, server) = (shared_sessions(), P256.server().built());
        Pair::connect(before.sessions(sessions.clone()), &server);
        assert!(!offers_ticket(&Pair::attempt(after.sessions(sessions), &server)), "{change}");
    }
}

#[test]
fn a_ticket_is_for_one_server_name() {
    let credential = P256.authority.issue(&Leaf::server([NAME, "db.elpmaxe"])).unwrap();
    let (sessions, now) = (shared_sessions().unwrap(), SystemTime::now());
    let client = P256.client().sessions(Some(sessions.clone())).built();
    let server = ServerConfig::builder().credential(credential).built();
    let to_other_name = || {
        let mut out = Vec::new();
        let tls = Connection::client(&client, "db.elpmaxe".try_into().unwrap(), now, &mut out).unwrap();
        Pair { client: Side::new(tls, out, now), server: Side::server(&server, now), flights: Vec::new() }
            .settled()
    };
    Pair::connect(&client, &server);
    assert!(!offers_ticket(&to_other_name()));

    // A client that does offer it gets a full handshake.
    let mut bytes = sessions.take(NAME, &|_| true).unwrap().to_bytes();
    let at = bytes.expose().windows(NAME.len()).rposition(|window| window == NAME.as_bytes()).unwrap();
    bytes.expose_mut()[at + 3..at + NAME.len()].reverse();
    sessions.put(Session::from_bytes(bytes.expose()).unwrap());
    let pair = to_other_name();
    assert!(offers_ticket(&pair) && !pair.resumed());
}

#[test]
fn each_side_enforces_a_ticket_s_lifetime() {
    let (now, keys) = (SystemTime::now(), shared_keys());
    let server = |lifetime| P256.server().ticket_keys(keys.clone()).ticket_lifetime(lifetime);
    for (client_waits, server_waits, lifetime_now, offered, resumed) in
        [(1, 1, 2, true, true), (3, 1, 2, false, false), (1, 3, 9, true, false), (1, 1, 1, true, false)]
    {
        let client = P256.client().built();
        Pair::start(&client, server(2 * HOUR), None, now).settled();
        let mut pair = Pair::start(&client, server(lifetime_now * HOUR), None, now + client_waits * HOUR);
        pair.server.now = now + server_waits * HOUR;
        let pair = pair.settled();
        assert_eq!((offers_ticket(&pair), pair.resumed()), (offered, resumed));
    }
}

#[test]
fn a_lineage_ends_after_seven_days_or_with_a_certificate() {
    let now = SystemTime::now();
    let brief = |leaf: Leaf| P256.authority.issue(&leaf.validity(now - HOUR, now + 25 * HOUR)).unwrap();
    let cases = [
        (P256.client(), P256.server(), 16),
        (P256.client(), ServerConfig::builder().credential(brief(Leaf::server([NAME]))), 2),
        (P256.client().credential(brief(Leaf::client([CLIENT_NAME]))), P256.mutual_server(), 2),
    ];
    for (client, server, resumptions) in cases {
        let (client, server) = (client.built(), server.built());
        let at = |turn: u32| Pair::start(&client, &server, None, now + 10 * turn * HOUR).settled();
        at(0);
        assert!((1..=resumptions).all(|turn| at(turn).resumed()));
        let last = at(resumptions + 1);
        assert!(last.server.error.is_some() || !last.resumed());
    }
}

#[test]
fn a_damaged_ticket_gets_a_full_handshake_and_a_bad_binder_aborts() {
    let (client, server) = (P256.client().built(), P256.server().built());
    Pair::connect(&client, &server);
    let hello = Side::client(&client, None, SystemTime::now()).take().split_off(5);
    let offer = find_extension(&hello, PRE_SHARED_KEY).unwrap();
    let mut binders = &offer[..];
    let mut age = take(2, &mut binders);
    let ticket = take(2, &mut age);
    let answer = |ticket: &[u8], binders: &[u8]| {
        let offer = [&vector(2, &[&vector(2, ticket), age].concat()), binders].concat();
        let mut side = Side::server(&server, SystemTime::now());
        side.feed(&record(HANDSHAKE, &with_extension(&hello, PRE_SHARED_KEY, Some(&offer))));
        side.error.map_or_else(
            || Ok(find_extension(&crate::hqrt::first_message(&side.out), PRE_SHARED_KEY).is_some()),
            Err,
        )
    };
    assert_eq!(answer(ticket, binders), Ok(true));
    for at in 1..ticket.len() {
        let mut changed = ticket.to_vec();
        changed[at] ^= 1;
        assert_eq!([answer(&changed, binders), answer(&ticket[..at], binders)], [Ok(false), Ok(false)]);
    }
    let mut changed = binders.to_vec();
    changed[20] ^= 1;
    assert_eq!(answer(ticket, &changed), Err(Error::BadBinder));
    assert_eq!(Error::BadBinder.alert(), Some(Alert::DECRYPT_ERROR));
}

#[test]
fn servers_one_rotation_apart_open_each_other_s_tickets() {
    let (behind, now) = (TicketKeys::generate().unwrap(), SystemTime::now());
    let ahead = TicketKeys::from_bytes(behind.to_bytes().expose()).unwrap();
    let opens = |opener: &TicketKeys, sealer: &TicketKeys| {
        opener.open(&sealer.seal(b"state", now).unwrap(), now).is_some()
    };
    ahead.rotate().unwrap();
    assert!(opens(&ahead, &behind) && opens(&behind, &ahead));
    ahead.rotate().unwrap();
    assert!(!opens(&ahead, &behind) && !opens(&behind, &ahead));
    behind.replace(TicketKeys::from_bytes(ahead.to_bytes().expose()).unwrap());
    assert!(opens(&behind, &ahead));
}

#[test]
fn stored_forms_refuse_damage_and_name_a_later_version() {
    let sessions = shared_sessions();
    Pair::connect(P256.client().sessions(sessions.clone()), P256.server());
    let session = sessions.unwrap().take(NAME, &|_| true).unwrap().to_bytes().expose().to_vec();
    let keys = TicketKeys::generate().unwrap().to_bytes().expose().to_vec();
    assert_eq!(Session::from_bytes(&session).unwrap().to_bytes().expose(), session);
    assert!(
        (0..session.len())
            .all(|len| Session::from_bytes(&session[..len]).unwrap_err() == FormatError::Damaged)
    );
    for at in 1..keys.len() {
        let changed = [&keys[..at], &[keys[at] ^ 1], &keys[at + 1..]].concat();
        assert_eq!(TicketKeys::from_bytes(&changed).unwrap_err(), FormatError::Damaged);
    }
    assert_eq!(Session::from_bytes(&[3, 0]).unwrap_err(), FormatError::Version(3));
    assert_eq!(TicketKeys::from_bytes(&[2, 0]).unwrap_err(), FormatError::Version(2));
}

#[test]
fn a_client_with_very_many_names_keeps_its_identity_and_gets_no_ticket() {
    let names: Vec<_> = (0..200).map(|number| format!("host-{number}.one-of-many.example")).collect();
    let client = P256.client().credential(P256.authority.issue(&Leaf::client(&names)).unwrap()).built();
    let server = P256.mutual_server().built();
    for _ in 0..2 {
        let pair = Pair::connect(&client, &server);
        assert!(!pair.resumed() && pair.report().peer_names == names);
    }
}
