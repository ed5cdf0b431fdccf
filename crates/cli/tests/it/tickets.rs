//! Session files and ticket keys.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use kemward_pki::files::{IfExists, read_labelled, write_labelled};
use kemward_pki::{Credential, Trust};
use kemward_testkit::{Process, eventually, succeed};
use kemward_tls::ticket::{MemorySessions, Session, SessionStore, TicketKeys, TicketSealer};
use kemward_tls::{ClientConfig, Connection, Event, HandshakeKind, Request, ServerConfig};
use serde_json::{Value, json};

use crate::support::backend::{Backend, drain};
use crate::support::{
    Listener, MESSAGE, Scene, assert_echoed, assert_fails_saying, assert_mentions, assert_outcome,
};

const KEYS: &str = "KEMWARD TICKET KEYS";
const SESSIONS: &str = "KEMWARD SESSIONS";

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[track_caller]
fn reload(server: &Listener, index: usize) -> Value {
    eventually(|| server.log().into_iter().filter(|line| line["event"] == "reload").nth(index)).unwrap()
}

#[test]
fn nodes_one_rotation_apart_share_tickets_and_a_bad_file_changes_nothing() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    succeed(&mut scene.kemward("key generate --algorithm TICKET --out a"));
    assert_fails_saying(&scene.run("key generate --algorithm ticket --out a"), &["exists", "--force"]);
    scene.write("b", format!("\u{feff}{}", scene.read("a").replace('\n', "\r\n")));
    symlink("a", scene.path("link")).unwrap();
    let [a, b] = ["link", "b"].map(|keys| scene.serve_echo(&chain, &format!("--ticket-keys {keys}")));
    let flags = |session| format!("{} --session {session}", chain.trust());
    let visit = |server: &Listener, session| scene.echo(server.address, &flags(session))["handshake"].clone();
    assert_eq!([visit(&a, "old"), visit(&a, "new")], ["full", "full"]);
    let mut open = Process::spawn(&mut scene.kemward(&format!("connect {} {}", a.address, chain.trust())));
    a.handshake(2);

    succeed(&mut scene.kemward("key rotate link"));
    assert_eq!((&reload(&a, 0)["outcome"], mode(&scene.path("a"))), (&json!("ok"), 0o600));
    assert_eq!([&a, &b, &a].map(|server| visit(server, "new")), ["resumed"; 3]);

    fs::rename(scene.path("a"), scene.path("good")).unwrap();
    assert_outcome(&reload(&a, 1), "failed", &["link"]);
    assert_eq!(visit(&a, "new"), "resumed");
    succeed(&mut scene.kemward("key rotate good"));
    fs::rename(scene.path("good"), scene.path("a")).unwrap();
    assert_eq!(reload(&a, 2)["outcome"], "ok");
    assert_eq!([visit(&a, "old"), visit(&a, "new")], ["full", "resumed"]);

    succeed(Command::new("sh").args(["-c", &format!("kill -HUP {}", b.process.id())]));
    assert_eq!(reload(&b, 0)["outcome"], "ok");
    open.send(MESSAGE);
    assert_echoed(&open.finish());
}

#[test]
fn rotations_at_once_each_take_effect() {
    let scene = Scene::new();
    let ring = || read_labelled(scene.path("keys"), KEYS).unwrap().remove(0);
    succeed(&mut scene.kemward("key generate --algorithm ticket --out keys"));
    for _ in 0..10 {
        let before = ring();
        let both = [(); 2].map(|()| Process::spawn(&mut scene.kemward("key rotate keys")));
        assert!(both.map(Process::finish).iter().all(|rotation| rotation.status.success()));
        assert_eq!(ring()[1..33], before[65..97], "the next key is now the previous one");
    }
}

#[test]
fn a_client_that_lost_access_does_not_get_in_by_its_ticket() {
    let scene = Scene::new();
    let (chain, client) = (scene.chain("P-256"), scene.client_chain("P-256"));
    scene.run("key generate --algorithm ticket --out keys");
    let serve = |name| {
        scene.serve_echo(&chain, &format!("--ticket-keys keys --client-ca {} --allow {name}", client.root))
    };
    let flags = format!("{} {} --session session", chain.trust(), client.present());
    scene.echo(serve("client.example").address, &flags);
    assert_eq!(scene.echo(serve("client.example").address, &flags)["handshake"], "resumed");
    let server = serve("other.example");
    assert_fails_saying(&scene.connect(server.address, &flags).0, &["does not allow"]);
    assert_eq!((&server.handshake(0)["outcome"], server.backend.connections()), (&json!("refused"), 0));
}

#[test]
fn processes_that_share_a_session_file_never_share_a_ticket() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--early-data --tickets 8");
    let flags = format!("{} --session session", chain.trust());
    scene.echo_early(server.address, &flags);
    let command = format!("connect {} {flags} --early-data request", server.address);
    for client in [(); 8].map(|()| Process::spawn(&mut scene.kemward(&command))).map(Process::finish) {
        assert!(client.status.success() && client.stderr.is_empty(), "{client:#?}");
    }
    // The server would have rejected a second use.
    assert!((1..=8).all(|index| server.handshake(index)["early_data"] == "accepted"));
    assert_eq!(mode(&scene.path("session")), 0o600);

    // Each of these is killed as soon as it has sent its hello.
    let flights = [(); 3].map(|()| scene.first_flight(&chain));
    let ticket = |flight: &Vec<u8>| {
        let hello_end = 5 + usize::from(u16::from_be_bytes([flight[3], flight[4]]));
        flight[hello_end - 100..hello_end - 70].to_vec()
    };
    assert_eq!(flights.iter().map(ticket).collect::<HashSet<_>>().len(), 3);
}

#[test]
fn a_damaged_session_file_is_replaced_and_any_other_file_is_kept() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let flags = format!("{} --session session", chain.trust());
    let assert_warns = |warning| {
        let (client, report) = scene.connect(server.address, &flags);
        assert_echoed(&client);
        assert_mentions(&client.stderr, &["warning", warning]);
        assert_eq!((client.stderr.lines().count(), &report["handshake"]), (1, &json!("full")));
    };
    scene.echo(server.address, &flags);
    let good = scene.read("session");
    let changed =
        format!("{}{}{}", &good[..150], if &good[150..151] == "A" { "B" } else { "A" }, &good[151..]);
    for damaged in [&good[..10], &good[..200], &changed, "\0\0\0\0"] {
        scene.write("session", damaged);
        assert_warns("damaged");
        assert_eq!(scene.echo(server.address, &flags)["handshake"], "resumed");
    }
    fs::set_permissions(scene.path("session"), fs::Permissions::from_mode(0o666)).unwrap();
    assert_warns("other users");

    write_labelled(scene.path("newer"), SESSIONS, &[2; 40], IfExists::Fail).unwrap();
    let others = [(scene.read("newer"), "newer"), (scene.read(&chain.key), "else"), ("notes".into(), "else")];
    for (contents, warning) in others {
        scene.write("session", &contents);
        assert_warns(warning);
        assert_eq!(scene.read("session"), contents);
    }
}

#[test]
fn the_client_of_a_silent_backend_gets_its_tickets() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let backend = Backend::new(|stream| {
        stream.set_read_timeout(None).unwrap();
        drain(stream);
    });
    let server = scene.serve(&format!("--to {} {}", backend.address, chain.present()));
    let _client = Process::spawn(&mut scene.kemward(&format!(
        "connect {} {} --session session",
        server.address,
        chain.trust()
    )));
    // The first entry is the server's chain.
    let has_more = |file: &[u8]| file.len() > 100 + usize::from(u16::from_be_bytes([file[3], file[4]]));
    eventually(|| read_labelled(scene.path("session"), SESSIONS).ok().filter(|blocks| has_more(&blocks[0])))
        .unwrap();
}

#[test]
fn the_samples_of_each_format_still_open() {
    let (scene, samples) =
        (Scene::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/resumption-1"));
    let chain = scene.chain("P-256");
    for name in ["tickets.key", "session"] {
        scene.write(name, fs::read(samples.join(name)).unwrap());
        fs::set_permissions(scene.path(name), fs::Permissions::from_mode(0o600)).unwrap();
    }
    let server = scene.serve_echo(&chain, "--ticket-keys tickets.key");
    let (client, _) = scene.connect(server.address, &format!("{} --session session", chain.trust()));
    assert!(client.status.success() && client.stderr.is_empty(), "{client:#?}");

    // The ticket has expired, so it is offered in memory, with the clock set back.
    let file = read_labelled(samples.join("session"), SESSIONS).unwrap().remove(0);
    let old = Session::from_bytes(&file[5..file.len() - 8]).unwrap();
    let migrated = old.to_bytes();
    assert_eq!([file[5], migrated.expose()[0]], [1, 2]);
    let (now, store) = (old.expires() - Duration::from_secs(3600), Arc::new(MemorySessions::default()));
    store.put(Session::from_bytes(migrated.expose()).unwrap());
    let client = ClientConfig::builder(Trust::load(samples.join("root.pem")).unwrap()).sessions(Some(store));
    let (mut hello, name) = (Vec::new(), "localhost".try_into().unwrap());
    Connection::client(&client.build().unwrap(), name, now, &mut hello).unwrap();

    // The keys still open it, but its contents are of version 1, so the server goes on to a full handshake.
    let keys = TicketKeys::from_bytes(&read_labelled(samples.join("tickets.key"), KEYS).unwrap()[0]).unwrap();
    let stored = migrated.expose();
    let (ticket, contents) =
        (0..stored.len()).find_map(|at| Some((&stored[at..], keys.open(&stored[at..], now)?))).unwrap();
    assert!(contents.expose()[0] == 1 && hello.windows(ticket.len()).any(|window| window == ticket));
    let credential = Credential::load(scene.path(&chain.certificates), scene.path(&chain.key)).unwrap();
    let server = ServerConfig::builder().credential(credential).ticket_keys(Arc::new(keys)).build().unwrap();
    let next = Connection::server(&server).receive(&mut hello, now, &mut Vec::new());
    assert!(matches!(next, Ok((_, Event::Request(Request::Sign(_))))));
}

#[test]
fn the_sample_of_a_version_2_ticket_still_resumes() {
    let sample = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/resumption-2").join(name);
    let file = read_labelled(sample("session"), SESSIONS).unwrap().remove(0);
    // The first entry is the server's chain. The ticket expires, so it is redeemed with the clock set back.
    let start = 9 + usize::from(u16::from_be_bytes([file[3], file[4]]));
    let session = Session::from_bytes(&file[start..file.len() - 8]).unwrap();
    let (now, store) = (session.expires() - Duration::from_secs(3600), Arc::new(MemorySessions::default()));
    store.put(session);
    let config = ClientConfig::builder(Trust::load(sample("root.pem")).unwrap())
        .sessions(Some(store))
        .build()
        .unwrap();
    let keys = TicketKeys::from_bytes(&read_labelled(sample("tickets.key"), KEYS).unwrap()[0]).unwrap();
    let credential = Credential::load(sample("server.pem"), sample("server.pem")).unwrap();
    let server = ServerConfig::builder().credential(credential).ticket_keys(Arc::new(keys));
    let (mut hello, mut flight, name) = (Vec::new(), Vec::new(), "localhost".try_into().unwrap());
    let mut client = Connection::client(&config, name, now, &mut hello).unwrap();
    Connection::server(&server.build().unwrap()).receive(&mut hello, now, &mut flight).unwrap();
    assert!(matches!(client.receive(&mut flight, now, &mut Vec::new()), Ok((_, Event::Established))));
    assert_eq!(client.protection().unwrap().handshake, HandshakeKind::Resumed);
    assert_eq!(config.still_trusts(&client.peer().unwrap()), Ok(()));
}
