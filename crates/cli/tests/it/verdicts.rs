//! Every mode against every output: each must give the verdict that is written here.

use std::io::{Read, Write};

use kemward_testkit::{Process, run, succeed};
use serde_json::Value;

use crate::support::backend::{Backend, drain};
use crate::support::{Listener, Scene, assert_mentions};

const SAFE: &str = "quantum-safe";
const KEYS: &str = "key-exchange-only";
const CLASSICAL: &str = "classical";
const UNKNOWN: &str = "unknown";

/// Where a client got its ticket from, with the flags that it used there.
#[derive(Clone, Copy, Debug)]
enum Ticket<'a> {
    None,
    /// From this server, and it sends no 0-RTT data.
    Resumed(&'a str),
    /// From this server, which accepts its 0-RTT data.
    Accepted(&'a str),
    /// From a server with the same ticket keys, so this one can open it and rejects its 0-RTT data.
    Rejected(&'a str),
    /// From a server with other ticket keys.
    Foreign(&'a str),
}

#[derive(Clone, Copy, Debug)]
struct Mode<'a> {
    /// The flags of every server, and those that only the server under test has.
    serve: [&'a str; 2],
    connect: &'a str,
    ticket: Ticket<'a>,
    at_client: &'a str,
    at_server: &'a str,
}

impl Mode<'_> {
    fn server(&self, scene: &Scene, flags: &str) -> Listener {
        scene.serve(&format!("{} --early-data --workers 1 {flags}", self.serve[0]))
    }

    /// Connects, after getting a ticket if the mode has one. Gives the answer and the client's report.
    fn visit(
        &self,
        scene: &Scene,
        server: &Listener,
        issuer: Option<&Listener>,
        request: &str,
    ) -> (String, Value) {
        let session = scene.fresh_name("session");
        let connect = |to: &Listener, flags: &str, input: &str| {
            let report = scene.fresh_name("report");
            let line = format!(
                "connect {} --session {session} --report {report} --require none {flags}",
                to.address
            );
            let finished = run(&mut scene.kemward(&line), input.as_bytes());
            assert!(finished.status.success(), "{self:?}: {finished:#?}");
            (finished.stdout, serde_json::from_str(&scene.read(&report)).unwrap())
        };
        if let Ticket::Resumed(first)
        | Ticket::Accepted(first)
        | Ticket::Rejected(first)
        | Ticket::Foreign(first) = self.ticket
        {
            connect(issuer.unwrap_or(server), &format!("{} {first}", self.connect), request);
        }
        scene.write("request", request);
        match self.ticket {
            Ticket::None | Ticket::Resumed(_) => connect(server, self.connect, request),
            _ => connect(server, &format!("{} --early-data request", self.connect), ""),
        }
    }

    fn check(&self, scene: &Scene) {
        let (issuer_flags, handshakes_before, early_data) = match self.ticket {
            Ticket::None => (None, 0, "none"),
            Ticket::Resumed(_) => (None, 1, "none"),
            Ticket::Accepted(_) => (None, 1, "accepted"),
            Ticket::Rejected(_) => (Some("--ticket-keys tickets"), 0, "rejected"),
            Ticket::Foreign(_) => (Some(""), 0, "rejected"),
        };
        let issuer = issuer_flags.map(|flags| self.server(scene, flags));
        let (own, expected) = (format!("--ticket-keys tickets {}", self.serve[1]), self.at_server);
        let request =
            |media_type| format!("GET / HTTP/1.1\r\nHost: localhost\r\nAccept: {media_type}\r\n\r\n");

        let backend = Backend::new(|mut stream| {
            let verdict = verdict_in_proxy_header(&mut stream);
            drain(&stream);
            stream.write_all(&verdict).unwrap();
        });
        let server = self
            .server(scene, &format!("{own} --to {} --proxy-protocol --admin 127.0.0.1:0", backend.address));
        let (in_header, report) = self.visit(scene, &server, issuer.as_ref(), &request("*/*"));
        let line = server.handshake(handshakes_before);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        assert_eq!(text(&report["verdict"]), self.at_client, "{self:?}: {report:#}");
        assert_eq!([text(&line["verdict"]), in_header], [expected; 2], "{self:?}: {line:#}");
        assert_eq!([&line["early_data"], &line["version"]], [early_data, "TLSv1.3"], "{self:?}");
        if matches!(self.ticket, Ticket::Resumed(_)) {
            assert_eq!(line["handshake"], "resumed", "{self:?}");
        }
        server.process.wait_for_line(&format!("{} ok: {expected};", text(&line["peer_address"])));
        server.assert_metrics(&[&format!("verdict=\"{expected}\",handshake={}", line["handshake"])]);

        scene.write("line", format!("{line}\n"));
        let summary: Value =
            serde_json::from_str(&succeed(&mut scene.kemward("report line --json"))).unwrap();
        assert_eq!(summary[expected.replace('-', "_")], 1, "{self:?}: {summary:#}");

        let server = self.server(scene, &own);
        let page = |media_type| self.visit(scene, &server, issuer.as_ref(), &request(media_type)).0;
        let headline = match expected {
            SAFE => "This connection is quantum-safe",
            KEYS => "This connection's key exchange is quantum-safe",
            CLASSICAL => "This connection is not quantum-safe",
            _ => "This server cannot tell",
        };
        assert_mentions(&page("application/json"), &[&format!("\"verdict\":\"{expected}\"")]);
        assert_mentions(&page("text/html"), &[&format!("<h1>{headline}"), &format!("<dd>{expected}</dd>")]);
        let early_row = match self.ticket {
            Ticket::None | Ticket::Resumed(_) => "not used",
            Ticket::Foreign(_) => UNKNOWN,
            _ if expected == CLASSICAL => CLASSICAL,
            Ticket::Accepted(_) => SAFE,
            Ticket::Rejected(_) => "rejected",
        };
        assert_mentions(&page("text/plain"), &[headline, &format!("{:<23}{early_row}\n", "Early data")]);

        if matches!(self.ticket, Ticket::None) {
            let passes = ["key-exchange", "all"].map(|level| {
                let line = format!("connect {} {} --require {level}", server.address, self.connect);
                run(&mut scene.kemward(&line), request("*/*").as_bytes()).status.success()
            });
            assert_eq!(passes, [self.at_client != CLASSICAL, self.at_client == SAFE], "{self:?}");
        }
    }
}

/// Reads a PROXY header for IPv4, and gives its field 0xE1.
fn verdict_in_proxy_header(stream: &mut impl Read) -> Vec<u8> {
    let mut head = [0; 16];
    stream.read_exact(&mut head).unwrap();
    let mut body = vec![0; u16::from_be_bytes([head[14], head[15]]).into()];
    stream.read_exact(&mut body).unwrap();
    let mut fields = &body[12..];
    loop {
        let (value, rest) = fields[3..].split_at(u16::from_be_bytes([fields[1], fields[2]]).into());
        if fields[0] == 0xe1 {
            return value.into();
        }
        fields = rest;
    }
}

/// A row is the flags of the servers and of the client, the ticket, and the verdicts at the client and at the server.
fn check<'a>(
    scene: &Scene,
    table: impl IntoIterator<Item = ([&'a str; 2], &'a str, Ticket<'a>, &'a str, &'a str)>,
) {
    succeed(&mut scene.kemward("key generate --algorithm ticket --out tickets"));
    for (serve, connect, ticket, at_client, at_server) in table {
        Mode { serve, connect, ticket, at_client, at_server }.check(scene);
    }
}

#[test]
fn full_handshakes() {
    let scene = Scene::new();
    let (safe, old) = (scene.chain("ML-DSA-44"), scene.chain("P-256"));
    let mixed = scene.chain_under_classical_root("127.0.0.1 --algorithm ML-DSA-44");
    let [safe_client, old_client] = ["ML-DSA-44", "P-256"].map(|algorithm| {
        let client = scene.client_chain(algorithm);
        (format!("--client-ca {}", client.root), format!("{} {}", safe.trust(), client.present()))
    });
    let x25519 = "--groups X25519";
    check(
        &scene,
        [
            ([&*old.present(), x25519], &*old.trust(), Ticket::None, CLASSICAL, CLASSICAL),
            ([&safe.present(), x25519], &safe.trust(), Ticket::None, CLASSICAL, CLASSICAL),
            ([&old.present(), ""], &old.trust(), Ticket::None, KEYS, KEYS),
            ([&mixed.present(), ""], &mixed.trust(), Ticket::None, KEYS, KEYS),
            ([&safe.present(), "--require all"], &safe.trust(), Ticket::None, SAFE, SAFE),
            ([&safe.present(), &safe_client.0], &safe_client.1, Ticket::None, SAFE, SAFE),
            ([&safe.present(), &old_client.0], &old_client.1, Ticket::None, KEYS, KEYS),
        ],
    );
}

#[test]
fn tickets_and_early_data() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let (serve, trust, x25519) = (&*chain.present(), &*chain.trust(), "--groups X25519");
    check(
        &scene,
        [
            ([serve, ""], trust, Ticket::Resumed(""), SAFE, SAFE),
            ([serve, ""], trust, Ticket::Resumed(x25519), KEYS, KEYS),
            ([serve, ""], trust, Ticket::Accepted(""), SAFE, SAFE),
            ([serve, ""], trust, Ticket::Accepted(x25519), CLASSICAL, CLASSICAL),
            ([serve, ""], trust, Ticket::Rejected(""), SAFE, SAFE),
            ([serve, ""], trust, Ticket::Rejected(x25519), CLASSICAL, CLASSICAL),
            // Policy turns the ticket down and not the client, here after a HelloRetryRequest.
            (
                [serve, "--require all --groups SecP256r1MLKEM768"],
                trust,
                Ticket::Rejected(x25519),
                CLASSICAL,
                CLASSICAL,
            ),
            ([serve, "--require all"], trust, Ticket::Foreign(""), SAFE, UNKNOWN),
            ([serve, ""], trust, Ticket::Foreign(x25519), CLASSICAL, UNKNOWN),
        ],
    );
}

#[test]
fn hqrt_and_qkd() {
    let scene = Scene::new();
    let (safe, old) = (scene.chain("ML-DSA-44"), scene.chain("P-256"));
    let [safe_hqrt, old_hqrt] =
        [&safe, &old].map(|chain| format!("{} --hqrt require --groups X25519", chain.trust()));
    let simulator =
        Process::spawn(&mut scene.kemward("qkd simulate --dir . --listen 127.0.0.1:0 --listen 127.0.0.1:0"));
    simulator.wait_for_address("listening on ");
    let [safe_qkd, old_qkd] = ["ML-DSA-44", "P-256"].map(|algorithm| {
        let authority = scene.authority(&format!("--algorithm {algorithm}"));
        let [server, client] = ["localhost", "client --client"]
            .map(|name| scene.issue(&authority, &format!("{name} --algorithm {algorithm}")));
        (
            format!(
                "{} --client-ca {} --qkd require --qkd-config server.toml",
                server.present(),
                client.root
            ),
            format!(
                "--name localhost {} {} --qkd require --qkd-config client.toml",
                server.trust(),
                client.present()
            ),
        )
    });
    check(
        &scene,
        [
            ([&*safe.present(), ""], &*safe_hqrt, Ticket::None, SAFE, SAFE),
            ([&safe.present(), ""], &safe_hqrt, Ticket::Accepted(""), SAFE, SAFE),
            ([&old.present(), ""], &old_hqrt, Ticket::Accepted(""), KEYS, KEYS),
            ([&safe_qkd.0, ""], &safe_qkd.1, Ticket::None, SAFE, SAFE),
            ([&old_qkd.0, ""], &old_qkd.1, Ticket::None, KEYS, KEYS),
        ],
    );
}

#[test]
fn kemtls_and_stored_keys() {
    let scene = Scene::new();
    let [safe, old] = ["ML-DSA-44", "P-256"].map(|algorithm| {
        scene.issue(&scene.authority(&format!("--algorithm {algorithm}")), "127.0.0.1 --algorithm ML-KEM-768")
    });
    let [safe_kem, old_kem] = [&safe, &old].map(|chain| format!("{} --kemtls require", chain.trust()));
    let [safe_stored, old_stored] =
        [&safe, &old].map(|chain| format!("{} --server-key {}", chain.trust(), chain.certificates));
    scene.write("pin", succeed(&mut scene.kemward(&format!("key public {}", old.key))));
    let bare = &*format!("--kemtls require --kem-key {}", old.key);
    check(
        &scene,
        [
            ([&*safe.present(), ""], &*safe_kem, Ticket::None, SAFE, SAFE),
            ([&old.present(), ""], &old_kem, Ticket::None, KEYS, KEYS),
            ([&safe.present(), ""], &safe_stored, Ticket::Accepted(""), SAFE, SAFE),
            ([&old.present(), ""], &old_stored, Ticket::None, KEYS, KEYS),
            ([bare, ""], &old_stored, Ticket::None, KEYS, UNKNOWN),
            ([bare, "--require all"], "--server-key pin", Ticket::None, SAFE, UNKNOWN),
            ([bare, "--require all"], "--server-key pin", Ticket::Resumed(""), SAFE, UNKNOWN),
        ],
    );
}
