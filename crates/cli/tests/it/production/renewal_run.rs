//! The run of docs/guide/renewal.md: `ca serve`, `serve` and `tunnel` under mTLS, with certificates that keep expiring.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use kemward_net::Credential;
use kemward_testkit::{Process, eventually, succeed};
use serde_json::{Value, json};

use super::assert_alive;
use crate::support::backend::{Backend, dial};
use crate::support::{Listener, Scene};

const SECOND: Duration = Duration::from_secs(1);
/// The CA comes back when a certificate has this long left.
const MARGIN: Duration = Duration::from_secs(12);

/// A certificate's lifetime and the length of the run, in seconds.
fn times() -> (u32, u32) {
    match env::var("KEMWARD_LIFETIME").map(|seconds| seconds.parse().unwrap()) {
        Ok(lifetime) => (lifetime, 5 * lifetime),
        Err(_) => (20, 30),
    }
}

fn start_ca(scene: &Scene, port: u16) -> (Process, u16) {
    let arguments = format!("ca serve ca --listen 127.0.0.1:{port} --name 127.0.0.1 --require all");
    let process = Process::spawn(&mut scene.kemward(&arguments));
    let port = process.wait_for_address("listening on ").port();
    (process, port)
}

fn request(mut stream: &TcpStream) -> io::Result<()> {
    let mut echo = [0; 4];
    stream.write_all(b"ping").and_then(|()| stream.read_exact(&mut echo))?;
    if &echo == b"ping" { Ok(()) } else { Err(io::Error::other("the echo differs")) }
}

fn renewals(listener: &Listener, outcome: &str) -> usize {
    listener.log().iter().filter(|line| line["event"] == "renew" && line["outcome"] == outcome).count()
}

#[track_caller]
fn wait_for(listener: &Listener, is_so: impl Fn() -> bool) {
    assert!(eventually(|| is_so().then_some(())).is_some(), "{:#?}", troubles(listener));
}

fn troubles(listener: &Listener) -> Vec<Value> {
    listener.log().into_iter().filter(|line| line["reason"].is_string()).take(30).collect()
}

#[test]
fn no_request_fails_through_renewals_and_a_killed_ca_until_the_client_is_withdrawn() {
    let ((lifetime, length), scene) = (times(), Scene::new());
    succeed(&mut scene.kemward("ca init ca"));
    let (ca, port) = start_ca(&scene, 0);
    for (prefix, name, role) in [("db", "127.0.0.1", ""), ("app", "app.example", "--client")] {
        let invite = format!("ca invite ca {name} {role} --seconds {lifetime} --out {prefix}.invite");
        succeed(&mut scene.kemward(&invite));
        let from = format!("https://127.0.0.1:{port}/directory {name} --ca ca/root.pem");
        succeed(&mut scene.kemward(&format!("cert enroll {from} --invite {prefix}.invite --out {prefix}")));
    }
    let backend = Backend::echo();
    let both = format!("--quiet --renew --require all --crl https://127.0.0.1:{port}/crl --crl-refresh 1");
    let server = scene.serve(&format!(
        "--to {} --cert db.pem --key db.key --client-ca ca/root.pem {both}",
        backend.address
    ));
    let tunnel =
        scene.tunnel(server.address, &format!("--ca ca/root.pem --cert app.pem --key app.key {both}"));

    // One connection outlives its certificates, and each other request makes a new one.
    let (mut held, address) = (dial(tunnel.address), tunnel.address);
    let (start, steady) = (Instant::now(), held.try_clone().unwrap());
    let traffic = thread::spawn(move || {
        let mut outcomes = Vec::new();
        while start.elapsed() < length * SECOND {
            let timed = |stream: &TcpStream| request(stream).map_err(|error| (start.elapsed(), error));
            outcomes.extend([timed(&dial(address)), timed(&steady)]);
            thread::sleep(SECOND / 20);
        }
        outcomes
    });

    thread::sleep(length * SECOND / 2);
    let (ends, killed) = ([&server, &tunnel], Instant::now());
    let failures = ends.map(|end| renewals(end, "failed"));
    drop(ca);
    for (end, before) in ends.into_iter().zip(failures) {
        wait_for(end, || renewals(end, "failed") > before);
    }
    let expiry = |prefix: &str| {
        let [chain, key] = ["pem", "key"].map(|ending| scene.path(&format!("{prefix}.{ending}")));
        eventually(|| Credential::load(&chain, &key).ok()).unwrap().expires()
    };
    thread::sleep(
        expiry("db").min(expiry("app")).duration_since(SystemTime::now() + MARGIN).unwrap_or_default(),
    );
    let renewed = ends.map(|end| renewals(end, "ok"));
    let (_ca, outage) = (start_ca(&scene, port), killed.elapsed());

    let outcomes = traffic.join().unwrap();
    let failed = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).take(10));
    assert!(failed.is_empty() && outcomes.len() > 20, "{failed:?}\n{:#?}", ends.map(troubles));
    for (end, before) in ends.into_iter().zip(renewed) {
        wait_for(end, || renewals(end, "ok") > before);
    }

    // As far as the account's records go, the held connection's certificate expired a month ago.
    let account: Value = serde_json::from_str(&scene.read("app.invite")).unwrap();
    let id = account["key_id"].as_str().unwrap();
    let records = fs::read_dir(scene.path(&format!("ca/acme/certificates/{id}"))).unwrap();
    for path in records.map(|entry| entry.unwrap().path()) {
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        if record["replaced"] == true {
            record["expires"] = json!(record["expires"].as_u64().unwrap() - 30 * 24 * 60 * 60);
            fs::write(path, record.to_string()).unwrap();
        }
    }
    assert_alive(&mut held, b"last");
    succeed(&mut scene.kemward(&format!("ca withdraw ca {id} --reason key-compromise")));
    let withdrawn = Instant::now();
    assert_eq!(held.read(&mut [0]).map_err(|error| error.kind()), Err(io::ErrorKind::ConnectionReset));
    let (cut_off, admitted) = (withdrawn.elapsed(), backend.connections());
    assert!(request(&dial(address)).is_err());
    let is_refusal = |line: &Value| {
        line["event"] == "handshake" && line["reason"].as_str().is_some_and(|it| it.contains("revoked"))
    };
    wait_for(&server, || server.log().iter().any(is_refusal));
    assert_eq!(backend.connections(), admitted);

    let (requests, renewed) = (outcomes.len(), ends.map(|end| renewals(end, "ok")));
    println!(
        "{requests} requests, {renewed:?} renewals, no CA for {outage:.1?}, cut off after {cut_off:.1?}"
    );
}
