//! Checks that could be broken with no other test noticing. `scripts/mutants` finds such gaps.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::Leaf;
use kemward_tls::ticket::{EarlyDataStore, FormatError, MemorySessions, ProcessStore, Session, SessionStore};
use kemward_tls::{
    Alert, ClientConfig, Connection, Credential, Error, Group, Preference, ServerConfig, Trust,
};

use crate::resumption::shared_sessions;
use crate::support::modes::{History, Mode, mode};
use crate::support::reference::{find_extension, vector, with_extension};
use crate::support::wiretap::Wiretap;
use crate::support::{Built, KEM, ML_DSA, NAME, P256, Pair, Pki, Side};

const PRE_SHARED_KEY: u16 = 41;
const PSK_KEY_EXCHANGE_MODES: u16 = 45;
const HQRT: u16 = 0xff51;
const STORED_AUTH_KEY: u16 = 0xff52;
const HOUR: Duration = Duration::from_secs(3600);

fn ready<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("nothing in memory waits"),
    }
}

fn offers_ticket(hello: &[u8]) -> bool {
    find_extension(&hello[5..], PRE_SHARED_KEY).is_some()
}

fn stored_session() -> Vec<u8> {
    let sessions = shared_sessions();
    Pair::connect(P256.client().sessions(sessions.clone()), P256.server());
    sessions.unwrap().take(NAME, &|_| true).unwrap().to_bytes().expose().into()
}

/// The stored session, as if for another server whose name is as long.
fn renamed(stored: &[u8], server: &str) -> Session {
    let at = stored.windows(NAME.len()).rposition(|window| window == NAME.as_bytes()).unwrap();
    Session::from_bytes(&[&stored[..at], server.as_bytes(), &stored[at + NAME.len()..]].concat()).unwrap()
}

fn roots<'a>(pkis: impl IntoIterator<Item = &'a Pki>) -> Trust {
    Trust::new(pkis.into_iter().map(|pki| pki.authority.root().clone()).collect()).unwrap()
}

/// The error with which a hello is refused once one of its extensions is changed.
fn refusal(
    name: &str,
    turn: usize,
    code: u16,
    change: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>,
) -> Option<Error> {
    let mut tap = Wiretap::at(mode(name), turn);
    let mut flight = tap.intercept();
    let body = change(find_extension(&flight[0].bytes, code).unwrap());
    flight[0].bytes = with_extension(&flight[0].bytes, code, body.as_deref());
    tap.deliver(&flight[..1]);
    tap.sides()[0].error.clone()
}

#[test]
fn each_side_shows_the_chain_that_it_validated() {
    let pair = Pair::connect(P256.mutual_client(), P256.mutual_server());
    assert_eq!(pair.client.tls.peer_certificates(), P256.server.chain());
    assert_eq!(pair.server.tls.peer_certificates(), P256.client.chain());
}

#[test]
fn a_server_prefers_a_chain_whose_signatures_the_client_lists() {
    let other = Pki::new(KeyAlgorithm::P256, KeyAlgorithm::ED25519);
    let client =
        ClientConfig::builder(roots([&other, &P256])).signature_schemes(KeyAlgorithm::P256.schemes());
    let server = other.server().credential(P256.server.clone());
    assert_eq!(Pair::connect(client, server).client.tls.peer_certificates(), P256.server.chain());
}

#[test]
fn a_server_names_dozens_of_roots_for_the_client_to_choose_by() {
    let pkis = [(); 60].map(|()| Pki::new(KeyAlgorithm::ED25519, KeyAlgorithm::ED25519));
    let client = P256.mutual_client().credential(pkis[59].client.clone());
    Pair::connect(client, P256.server().client_trust(roots(&pkis)));
}

#[test]
fn a_chain_that_no_peer_would_take_is_refused_when_it_is_configured() {
    let outcome = |extra: usize, names: usize| {
        let names: Vec<_> =
            (0..names).map(|number| format!("{number:060}.{number:060}.{number:060}.example")).collect();
        let extra =
            (0..extra).map(|_| P256.authority.issue(&Leaf::server(&names)).unwrap().chain()[0].clone());
        let chain: Vec<_> = P256.server.chain().iter().cloned().chain(extra).collect();
        let size = 4 + chain.iter().map(|der| 5 + der.len()).sum::<usize>();
        let expected = format!("{} certificates in {size} bytes", chain.len());
        let credential = Credential::new(chain, P256.server.key().clone()).unwrap();
        ServerConfig::builder()
            .credential(credential)
            .build()
            .err()
            .map(|error| error.to_string().contains(&expected))
    };
    assert_eq!([outcome(14, 1), outcome(15, 1), outcome(10, 200)], [None, Some(true), Some(true)]);
}

#[test]
fn a_ticket_needs_a_fresh_key_exchange() {
    let error = refusal("resumed", 0, PSK_KEY_EXCHANGE_MODES, |_| None);
    assert_eq!(error.unwrap().alert(), Some(Alert::MISSING_EXTENSION));
    // The edit spoils the binder, so there is no error only if the ticket is passed over.
    assert_eq!(refusal("resumed", 0, PSK_KEY_EXCHANGE_MODES, |_| Some(vector(1, &[0]))), None);
}

#[test]
fn hqrt_shares_and_answers_must_fit_the_offer() {
    let with = |at: usize, bytes: Vec<u8>| {
        move |body: Vec<u8>| Some([&body[..at], &bytes, &body[at + bytes.len()..]].concat())
    };
    let other_kem = Group::MLKEM1024.code().to_be_bytes().to_vec();
    let unlisted = refusal("HQRT", 0, HQRT, with(1, other_kem.clone()));
    assert_eq!(unlisted, Some(Error::Illegal("its HQRT share is for a KEM that it does not list")));
    let misfit = Some(Error::Illegal("its HQRT answer does not fit the offer"));
    assert_eq!(refusal("HQRT", 1, HQRT, with(0, other_kem)), misfit);
    assert_eq!([8, 9].map(|tickets| refusal("HQRT", 1, HQRT, with(2, vec![tickets]))), [None, misfit]);
}

#[test]
fn a_ticket_is_dead_at_the_end_of_its_lifetime() {
    let (client, now) = (P256.client().built(), SystemTime::now());
    Pair::start(&client, P256.server().ticket_lifetime(HOUR), None, now).settled();
    let offers = |at| offers_ticket(&Side::client(&client, None, at).out);
    assert_eq!([now + HOUR, now + HOUR - Duration::from_millis(1)].map(offers), [false, true]);
}

#[test]
fn tickets_outlive_the_rotation_of_their_key() {
    let (server, now) = (P256.server().ticket_lifetime(4 * HOUR).built(), SystemTime::now());
    let connect =
        |client: &ClientConfig, hours| Pair::start(client, &server, None, now + hours * HOUR).settled();
    let [first, second, third] = [(); 3].map(|()| P256.client().built());
    for (client, hours) in [(&first, 0), (&second, 3), (&third, 3)] {
        connect(client, hours);
    }
    assert!(connect(&second, 5).resumed() && connect(&third, 6).resumed() && connect(&second, 8).resumed());
}

#[test]
fn the_default_store_keeps_each_of_many_tickets_apart() {
    let store = ProcessStore::default();
    let tickets = ready(store.register(300, HOUR));
    assert_eq!(tickets.len(), 300);
    for is_first_claim in [true, false] {
        assert!(tickets.iter().all(|ticket| ready(store.claim(*ticket)) == is_first_claim));
    }
}

#[test]
fn a_client_keeps_32_sessions_for_each_of_128_servers() {
    let (stored, sessions) = (stored_session(), MemorySessions::default());
    let name = |number: usize| format!("{number:010}");
    let count = |server: &str| std::iter::from_fn(|| sessions.take(server, &|_| true)).count();
    for number in (0..128).chain([0; 40]) {
        sessions.put(renamed(&stored, &name(number)));
    }
    assert_eq!((count(&name(0)), (1..128).map(|number| count(&name(number))).sum()), (32, 127));

    let sessions = MemorySessions::default();
    (0..200).for_each(|number| sessions.put(renamed(&stored, &name(number))));
    let kept = (0..200).filter_map(|number| Some((number, sessions.take(&name(number), &|_| true)?)));
    assert_eq!(kept.filter(|(number, session)| session.server() == name(*number)).count(), 128);
}

#[test]
fn a_name_finds_its_ticket_in_any_case_and_with_a_final_dot() {
    let (client, mut hello) = (P256.client().built(), Vec::new());
    Pair::connect(&client, P256.server());
    Connection::client(&client, "DB.Example.".try_into().unwrap(), SystemTime::now(), &mut hello).unwrap();
    assert!(offers_ticket(&hello));
}

#[test]
fn a_careless_store_cannot_make_a_client_offer_another_server_s_ticket() {
    struct Careless(Mutex<Option<Session>>);

    impl SessionStore for Careless {
        fn put(&self, _: Session) {}

        fn take(&self, _: &str, _: &dyn Fn(&Session) -> bool) -> Option<Session> {
            self.0.lock().unwrap().take()
        }

        fn forget(&self, _: &str) {}
    }

    let stored = stored_session();
    let offers = |server| {
        let store = Arc::new(Careless(Mutex::new(Some(renamed(&stored, server)))));
        offers_ticket(&Side::client(P256.client().sessions(Some(store)), None, SystemTime::now()).out)
    };
    assert_eq!([NAME, "db.elpmaxe"].map(offers), [true, false]);
}

#[test]
fn only_a_higher_version_is_blamed_on_a_newer_release() {
    let stored = stored_session();
    let read = |version| Session::from_bytes(&[&[version], &stored[1..]].concat()).err();
    assert_eq!([0, 2, 3].map(read), [Some(FormatError::Damaged), None, Some(FormatError::Version(3))]);
}

#[test]
fn a_client_whose_names_just_fit_in_a_ticket_resumes() {
    let resumes = |count: usize| {
        // With its length, each takes 32 of the 4,096 bytes.
        let names = (0..count).map(|number| format!("{number:022}.example"));
        let client = P256.client().credential(P256.authority.issue(&Leaf::client(names)).unwrap()).built();
        let server = P256.mutual_server().built();
        Pair::connect(&client, &server);
        Pair::connect(&client, &server).resumed()
    };
    assert_eq!([128, 129].map(resumes), [true, false]);
}

#[test]
fn a_retry_cannot_ask_for_an_hqrt_share_that_was_not_offered() {
    let weaker = Group::MLKEM512.code().to_be_bytes().to_vec();
    assert_eq!(
        refusal("HQRT with a rejected ticket", 1, HQRT, |_| Some(weaker)),
        Some(Error::Illegal("it asked for an HQRT share that was already sent or not offered"))
    );
}

#[test]
fn a_second_hello_that_drops_its_hqrt_ticket_gets_no_second_chance() {
    let mode = Mode {
        history: History::Ticket,
        client: || P256.classical_client().groups([Group::X25519, Group::P256]).hqrt(Preference::Prefer),
        server: || P256.server().groups([Group::P256]).hqrt(Preference::Require),
        ..*mode("retry")
    };
    let mut tap = Wiretap::at(&mode, 2);
    let mut flight = tap.intercept();
    flight[0].bytes = with_extension(&flight[0].bytes, PRE_SHARED_KEY, None);
    tap.deliver(&flight);
    assert_eq!(tap.pair.server.error.and_then(|error| error.alert()), Some(Alert::MISSING_EXTENSION));
}

#[test]
fn a_signing_certificate_is_never_shown_in_a_kem_handshake() {
    let server = KEM.server().client_trust(roots([&*KEM, &P256])).built();
    for client in [KEM.kem_client(), KEM.pdk_client()] {
        let pair =
            Pair::connect(client.credential(P256.client.clone()).credential(KEM.client.clone()), &server);
        assert_eq!(pair.server.tls.peer_certificates(), KEM.client.chain());
    }
    let strict = KEM.server().credential(P256.server.clone()).kemtls(Preference::Require);
    assert!(!Pair::attempt(P256.client(), strict).server.was_established);
}

#[test]
fn a_remembered_chain_is_offered_as_a_key_only_where_that_can_work() {
    let (client, server) = (P256.kem_client().built(), P256.server().tickets(0).built());
    let cached = [(); 3].map(|()| Pair::connect(&client, &server).client.report().cached_certificate);
    assert_eq!(cached, [false, true, true]);

    let client = KEM.kem_client().small_hello(true).built();
    Pair::connect(&client, KEM.server().tickets(0));
    let hello = Side::client(&client, None, SystemTime::now()).out;
    assert_eq!(find_extension(&hello[5..], STORED_AUTH_KEY), None);
}

#[test]
fn a_server_that_declines_the_stored_key_cannot_take_the_early_certificate() {
    let cause = Error::Illegal("it took an early certificate that it cannot have read");
    assert_eq!(
        refusal("mutual PDK", 1, STORED_AUTH_KEY, |_| None),
        Some(Error::RememberedKeyFailed(cause.into()))
    );
}

#[test]
fn a_summary_names_the_strictest_level_that_is_met() {
    let pairs = [
        Pair::connect(P256.classical_client(), P256.server()),
        Pair::connect(P256.client(), P256.server()),
        Pair::connect(ML_DSA.client(), ML_DSA.server()),
    ];
    let summaries = pairs.map(|pair| pair.report().verdict.name());
    assert_eq!(summaries, ["classical", "key-exchange-only", "quantum-safe"]);
}
