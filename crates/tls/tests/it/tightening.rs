//! Settings that tighten: a ticket admits nobody whom a full handshake would refuse, and open connections are judged.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::Leaf;
use kemward_tls::ticket::{ProcessStore, SessionStore, TicketKeys};
use kemward_tls::{
    Builder, CipherSuite, ClientConfig, ClientSide, Connection, Credential, EarlyData, Group, Preference,
    Profile, RecheckError, Require, ServerConfig, ServerKey, ServerSide, SignatureScheme,
};

use crate::resumption::{shared_keys, shared_sessions};
use crate::support::key_link::KeyLink;
use crate::support::{Built, CLIENT_NAME, KEM, MIXED, ML_DSA, NAME, P256, Pair, Pki, Side};

type Client = Builder<ClientSide>;
type Server = Builder<ServerSide>;

const REQUEST: &[u8] = b"GET /";
const HYBRID: [Group; 2] = [Group::X25519_MLKEM768, Group::X25519];
const OTHER_KEM: [Group; 2] = [Group::MLKEM1024, Group::X25519];

static STRANGER: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::P256, KeyAlgorithm::P256));
static LEVEL_5: LazyLock<Pki> = LazyLock::new(|| Pki::new(KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_DSA_87));

/// What the old and the new settings share, as they do across a reload.
struct Shared {
    sessions: Option<Arc<dyn SessionStore>>,
    keys: Arc<TicketKeys>,
    used: Arc<ProcessStore>,
}

impl Shared {
    fn new() -> Self {
        Self { sessions: shared_sessions(), keys: shared_keys(), used: Arc::default() }
    }

    /// Tries a connection to `name`, with 0-RTT data if `is_early`.
    fn attempt(&self, (client, server): (Client, Server), name: &'static str, is_early: bool) -> Pair {
        let client = client.sessions(self.sessions.clone()).built();
        let server = server.ticket_keys(self.keys.clone()).early_data_store(self.used.clone());
        let (name, now, mut out) = (name.try_into().unwrap(), SystemTime::now(), Vec::new());
        let tls = match is_early {
            true => Connection::client_with_early_data(&client, name, REQUEST, now, &mut out),
            false => Connection::client(&client, name, now, &mut out),
        };
        let mut client = Side::new(tls.unwrap(), out, now);
        client.feed(&[]);
        Pair { client, server: Side::server(server, now), flights: Vec::new() }.settled()
    }
}

fn is_admitted(pair: &Pair) -> bool {
    [&pair.client, &pair.server].iter().all(|side| side.was_established && side.error.is_none())
}

fn early((client, server): (Client, Server)) -> (Client, Server) {
    (client, server.early_data(100))
}

/// Checks that tickets from the `lax` settings resume under them, and that `tighten` refuses their holder as it does
/// a newcomer.
#[track_caller]
fn check(lax: impl Fn() -> (Client, Server), tighten: impl Fn(Client, Server) -> (Client, Server)) {
    let strict = || {
        let (client, server) = early(lax());
        tighten(client, server)
    };
    assert!(!is_admitted(&Shared::new().attempt(strict(), NAME, false)), "a full handshake passes");
    // The second ticket has inherited all that it knows of the full handshake.
    for (resumptions, is_early) in [(0, false), (0, true), (1, false), (1, true)] {
        let shared = Shared::new();
        shared.attempt(early(lax()), NAME, false).agreed();
        for _ in 0..resumptions {
            let pair = shared.attempt(early(lax()), NAME, is_early).agreed();
            assert!(pair.resumed() && (pair.report().early_data == EarlyData::Accepted) == is_early);
        }
        let pair = shared.attempt(strict(), NAME, is_early);
        assert!(!is_admitted(&pair) && pair.server.early_data.is_empty(), "the ticket got its holder in");
    }
}

macro_rules! table {
    ($($name:ident: $lax:expr => $tighten:expr;)+) => {$(
        #[test]
        fn $name() {
            check(|| $lax, $tighten);
        }
    )+};
}

fn plain() -> (Client, Server) {
    (P256.client(), P256.server())
}

fn mutual() -> (Client, Server) {
    (P256.mutual_client(), P256.mutual_server())
}

fn hqrt() -> (Client, Server) {
    (
        P256.client().hqrt(Preference::Prefer).hqrt_kems([Group::MLKEM768]).groups([Group::X25519]),
        P256.server(),
    )
}

fn presenting(credential: &Credential) -> Server {
    ServerConfig::builder().credential(credential.clone()).early_data(100)
}

fn issue(pki: &Pki, names: &[&str], algorithm: KeyAlgorithm) -> Credential {
    pki.authority.issue(&Leaf::server(names).algorithm(algorithm)).unwrap()
}

fn pinned(pki: &Pki) -> Client {
    ClientConfig::pinned(pki.server.key().public_key().clone())
}

fn kem_and_signature() -> Server {
    KEM.server().credential(ML_DSA.server.clone())
}

static OTHER_KEM_KEY: LazyLock<Credential> = LazyLock::new(|| issue(&KEM, &[NAME], KeyAlgorithm::ML_KEM_768));

table! {
    server_signature_schemes: mutual() => |c, s| (c, s.signature_schemes([SignatureScheme::ML_DSA_65]));
    server_own_signature_schemes: plain() => |c, s| (c, s.own_signature_schemes([SignatureScheme::ML_DSA_65]));
    server_groups: (P256.client().groups(HYBRID), P256.server()) => |c, s| (c, s.groups([Group::MLKEM1024]));
    server_post_quantum_groups: (P256.client().groups(HYBRID), P256.server().require(Require::KeyExchange))
        => |c, s| (c, s.groups(OTHER_KEM));
    server_suites: (P256.client().cipher_suites([CipherSuite::AES_256_GCM]), P256.server())
        => |c, s| (c, s.cipher_suites([CipherSuite::AES_128_GCM]));
    server_alpn: (P256.client().alpn(["h2"]), P256.server().alpn(["h2"])) => |c, s| (c, s.alpn(["imap"]));
    server_requires_key_exchange: (P256.classical_client(), P256.server())
        => |c, s| (c, s.require(Require::KeyExchange));
    server_requires_all: (ML_DSA.client().credential(MIXED.client.clone()), ML_DSA.server().client_trust(MIXED.trust()))
        => |c, s| (c, s.require(Require::All));
    server_allow: mutual() => |c, s| (c, s.allow("someone.else"));
    server_roots: mutual() => |c, s| (c, s.client_trust(STRANGER.trust()));
    server_asks_for_certificates: plain() => |c, s| (c, s.client_trust(P256.trust()));
    server_anonymous_clients: (P256.client(), P256.mutual_server().admit_anonymous(true))
        => |c, s| (c, s.admit_anonymous(false));
    server_profile: (LEVEL_5.client().credential(P256.client.clone()), LEVEL_5.server().client_trust(P256.trust()))
        => |c, s| (c, s.early_data(0).profile(Profile::Cnsa2));
    server_requires_kemtls: (ML_DSA.client(), kem_and_signature()) => |c, s| (c, s.kemtls(Preference::Require));
    server_turns_kemtls_off: (KEM.client().kemtls(Preference::Require), kem_and_signature())
        => |c, s| (c, s.kemtls(Preference::Off));
    server_requires_hqrt: plain() => |c, s| (c, s.hqrt(Preference::Require));
    server_hqrt_kems: hqrt() => |c, s| (c, s.hqrt(Preference::Require).hqrt_kems([Group::MLKEM1024]));
    server_turns_hqrt_off: hqrt() => |c, s| (c, s.require(Require::KeyExchange).hqrt(Preference::Off));
    server_requires_qkd: mutual() => |c, s| (c, s.qkd(Preference::Require, KeyLink::default().server()));
    server_of_another_name: plain() => |c, _| (c, presenting(&issue(&P256, &["other.example"], KeyAlgorithm::P256)));
    server_under_another_root: plain() => |c, _| (c, presenting(&STRANGER.server));
    server_with_a_classical_key: (ML_DSA.client().require(Require::All), ML_DSA.server())
        => |c, _| (c, presenting(&issue(&ML_DSA, &[NAME], KeyAlgorithm::P256)));
    server_without_the_pinned_key: (pinned(&KEM), KEM.server()) => |c, _| (c, presenting(&OTHER_KEM_KEY));

    client_signature_schemes: plain() => |c, s| (c.signature_schemes([SignatureScheme::ML_DSA_65]), s);
    client_own_signature_schemes: mutual() => |c, s| (c.own_signature_schemes([SignatureScheme::ML_DSA_65]), s);
    client_groups: (P256.client(), P256.server().groups(HYBRID)) => |c, s| (c.groups([Group::MLKEM1024]), s);
    client_post_quantum_groups: (P256.client(), P256.server().groups(HYBRID)) => |c, s| (c.groups(OTHER_KEM), s);
    client_suites: (P256.client(), P256.server().cipher_suites([CipherSuite::AES_256_GCM]))
        => |c, s| (c.cipher_suites([CipherSuite::AES_128_GCM]), s);
    client_requires_key_exchange: (P256.client().require(Require::None), P256.server().groups([Group::X25519]))
        => |c, s| (c.require(Require::KeyExchange), s);
    client_requires_all: plain() => |c, s| (c.require(Require::All), s);
    client_roots: plain() => |_, s| (STRANGER.client(), s);
    client_without_its_certificate: mutual() => |_, s| (P256.client(), s);
    client_profile: plain() => |c, s| (c.profile(Profile::Cnsa2), s);
    client_requires_kemtls: plain() => |c, s| (c.kemtls(Preference::Require), s);
    client_turns_kemtls_off: (KEM.kem_client(), KEM.server()) => |c, s| (c.kemtls(Preference::Off), s);
    client_requires_hqrt: (P256.client(), P256.server().hqrt(Preference::Off))
        => |c, s| (c.hqrt(Preference::Require), s);
    client_hqrt_kems: (hqrt().0, P256.server().hqrt_kems([Group::MLKEM768]))
        => |c, s| (c.hqrt(Preference::Require).hqrt_kems([Group::MLKEM1024]), s);
    client_requires_qkd: mutual() => |c, s| (c.qkd(Preference::Require, KeyLink::default().client()), s);
    client_pins_another_key: (pinned(&KEM), KEM.server())
        => |_, s| (ClientConfig::pinned(OTHER_KEM_KEY.key().public_key().clone()), s);
    client_requires_its_pinned_key:
        (KEM.client().server_key(ServerKey::Pinned(OTHER_KEM_KEY.key().public_key().clone())), KEM.server())
        => |c, s| (c.require_server_key(true), s);
}

#[test]
fn a_ticket_speaks_for_one_server_identity_which_a_renewal_keeps() {
    const ADDRESS: &str = "192.0.2.1";
    let cases: [(_, &[&str], _); 5] = [
        (NAME, &[NAME, ADDRESS], true),
        (NAME, &["*.example.net", NAME], true),
        (NAME, &[ADDRESS], false),
        // With no SNI, the server cannot know which of its names the client checked.
        (ADDRESS, &[ADDRESS, NAME], true),
        (ADDRESS, &[NAME], false),
    ];
    for (name, new_names, resumes) in cases {
        let shared = Shared::new();
        let with = |names| (P256.client(), presenting(&issue(&P256, names, KeyAlgorithm::P256)));
        shared.attempt(with(&[NAME, ADDRESS]), name, false).agreed();
        let pair = shared.attempt(with(new_names), name, true);
        assert_eq!(
            [is_admitted(&pair), pair.server.early_data == REQUEST],
            [resumes; 2],
            "{name} at {new_names:?}"
        );
    }
}

#[test]
fn a_ticket_that_is_older_than_the_lifetime_of_today_carries_no_early_data() {
    let (shared, now) = (Shared::new(), SystemTime::now());
    let client = P256.client().built();
    let server = |seconds| {
        let server = presenting(&P256.server).ticket_keys(shared.keys.clone());
        server.early_data_store(shared.used.clone()).ticket_lifetime(Duration::from_secs(seconds))
    };
    Pair::start(&client, server(600), None, now).settled();
    for (lifetime, resumes) in [(61, true), (60, false)] {
        let pair =
            Pair::start(&client, server(lifetime), Some(REQUEST), now + Duration::from_secs(60)).settled();
        assert_eq!([pair.resumed(), pair.server.early_data == REQUEST], [resumes; 2]);
        // The newest ticket is offered first, and this test needs an old one.
        Pair::start(&client, server(600), None, now).settled();
    }
}

#[test]
fn open_connections_are_judged_by_roots_and_names_alone_also_after_resumption() {
    let (client, server) = (P256.mutual_client().alpn(["h2", "imap"]).built(), P256.mutual_server().built());
    for is_resumed in [false, true, true] {
        let mut pair = Pair::connect(&client, &server);
        assert_eq!(pair.resumed(), is_resumed);
        pair.server.tls.forget_peer_certificates();
        assert!(pair.server.tls.peer_certificates().is_empty());
        let [client, server] = [&pair.server, &pair.client].map(|side| side.tls.peer().unwrap());
        assert_eq!((client.names(), client.server_name()), (&[CLIENT_NAME.to_owned()][..], Some(NAME)));
        assert!(client.offered(b"imap") && !client.offered(b"h"));

        let admits = |server: Server| server.built().still_admits(&client);
        assert_eq!(
            admits(ML_DSA.server().client_trust(P256.trust()).require(Require::All).allow(CLIENT_NAME)),
            Ok(())
        );
        assert_eq!(admits(P256.mutual_server().allow("someone.else")), Err(RecheckError::NotAllowed));
        assert!(matches!(admits(STRANGER.mutual_server()), Err(RecheckError::Chain(_))));
        let trusts = |client: Client| client.built().still_trusts(&server);
        assert_eq!(trusts(P256.client().require(Require::All)), Ok(()));
        assert!(matches!(trusts(STRANGER.client()), Err(RecheckError::Chain(_))));
        assert_eq!(trusts(pinned(&KEM)), Err(RecheckError::Unanchored));
    }
}

#[test]
fn an_anonymous_client_and_a_pinned_server_are_judged_too() {
    let (client, server) = (pinned(&KEM).built(), KEM.server().built());
    for is_resumed in [false, true] {
        let pair = Pair::connect(&client, &server);
        assert_eq!(pair.resumed(), is_resumed);
        let [anonymous, key] = [&pair.server, &pair.client].map(|side| side.tls.peer().unwrap());
        assert_eq!(server.still_admits(&anonymous), Ok(()));
        assert_eq!(P256.mutual_server().admit_anonymous(true).built().still_admits(&anonymous), Ok(()));
        assert_eq!(P256.mutual_server().built().still_admits(&anonymous), Err(RecheckError::Anonymous));
        assert_eq!(client.still_trusts(&key), Ok(()));
        let repinned = ClientConfig::pinned(OTHER_KEM_KEY.key().public_key().clone()).built();
        assert_eq!(repinned.still_trusts(&key), Err(RecheckError::Unanchored));
    }
}
