//! KEMTLS and HQRT against `dev/gopeer`, which was written from the specification alone.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Once;

use kemward_testkit::{Process, eventually, peers, run};
use serde_json::{Value, json};

use crate::support::chains::Chain;
use crate::support::{MESSAGE, Scene, assert_echoed, assert_fails_saying, assert_report};

/// A flow: whether the client has a certificate and the server's key, and the round trips that pass
/// before the client's data leaves and before the server is confirmed.
struct Flow {
    mutual: bool,
    pdk: bool,
    to_data: u8,
    to_confirmation: u8,
}

const SERVER_ONLY: Flow = Flow { mutual: false, pdk: false, to_data: 1, to_confirmation: 2 };
const MUTUAL: Flow = Flow { mutual: true, pdk: false, to_data: 2, to_confirmation: 3 };
const PDK: Flow = Flow { mutual: false, pdk: true, to_data: 1, to_confirmation: 1 };
const MUTUAL_PDK: Flow = Flow { mutual: true, pdk: true, to_data: 1, to_confirmation: 1 };
const FLOWS: [Flow; 4] = [SERVER_ONLY, MUTUAL, PDK, MUTUAL_PDK];

/// A leaf's key, a group, and a suite as the Go peer's flag and by name.
const ALGORITHMS: [(&str, &str, &str, &str); 2] = [
    ("ML-KEM-768", "X25519MLKEM768", "AES256", "TLS_AES_256_GCM_SHA384"),
    ("ML-KEM-1024", "X25519", "AES128", "TLS_AES_128_GCM_SHA256"),
];

impl Flow {
    fn report(&self) -> Value {
        json!({"handshake": "full", "authentication": if self.pdk { "kem-pdk" } else { "kem" }})
    }
}

/// A P-256 authority and its leaves.
struct Parties {
    scene: Scene,
    program: &'static Path,
    authority: String,
    server: Chain,
    client: Chain,
    /// A leaf like the server's, with another key.
    other: Chain,
}

impl Parties {
    fn new(algorithm: &str) -> Option<Self> {
        static BUILT: Once = Once::new();
        let (mut go, program) = (peers::go()?, Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/gopeer")));
        // Not through `succeed`: on a new machine this compiles the standard library, which has no time limit.
        go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../dev/gopeer"));
        go.args(["build", "-buildvcs=false", "-o"]).arg(program);
        BUILT.call_once(|| assert!(go.status().unwrap().success()));

        let scene = Scene::new();
        let authority = scene.authority("--algorithm P-256");
        let [server, client, other] =
            ["localhost 127.0.0.1", "client.example --client", "localhost 127.0.0.1"]
                .map(|names| scene.issue(&authority, &format!("{names} --algorithm {algorithm}")));
        Some(Self { scene, program, authority, server, client, other })
    }

    /// The flags of either client for `flow`.
    fn client_flags(&self, flow: &Flow) -> String {
        let credential = if flow.mutual { self.client.present() } else { String::new() };
        let key = if flow.pdk { format!("--server-key {}", self.server.certificates) } else { String::new() };
        format!("{} {credential} {key}", self.server.trust())
    }

    /// The flags with which a client of `flow` has stored a key that the server does not hold.
    fn stale_flags(&self, flow: &Flow) -> String {
        format!("{} --server-key {}", self.client_flags(flow), self.other.certificates)
    }

    fn serve_flags(&self, flow: &Flow) -> String {
        if flow.mutual { format!("--client-ca {}", self.client.root) } else { String::new() }
    }

    /// Runs the Go client with [`MESSAGE`], and returns a report for each connection.
    #[track_caller]
    fn go_client(&self, to: SocketAddr, flags: &str) -> Vec<Value> {
        let mut command = self.scene.command(Command::new(self.program), &format!("-connect {to} {flags}"));
        let finished = run(&mut command, MESSAGE.as_bytes());
        assert_eq!(finished.stderr, "");
        finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Starts a Go server for `flow`. A `--cert` or `--key` in `flags` replaces the usual one.
    #[track_caller]
    fn go_server(&self, flow: &Flow, flags: &str) -> GoServer {
        let trust = if flow.mutual { self.client.trust() } else { String::new() };
        let flags = format!("-listen 127.0.0.1:0 {} {trust} {flags}", self.server.present());
        let process = Process::spawn(&mut self.scene.command(Command::new(self.program), &flags));
        GoServer { address: process.wait_for_address("listening on "), process }
    }

    /// Checks that Kemward logged the exporter secret that the Go peer reports.
    #[track_caller]
    fn assert_same_exporter(&self, go: &Value) {
        let (log, secret) = (self.scene.read("keys"), go["exporter_secret"].as_str().unwrap());
        let logged =
            |line: &str| line.starts_with("EXPORTER_SECRET ") && line.split(' ').nth(2) == Some(secret);
        assert!(log.lines().any(logged), "{secret} is not in:\n{log}");
    }
}

struct GoServer {
    process: Process,
    address: SocketAddr,
}

impl GoServer {
    #[track_caller]
    fn connection(&self, index: usize) -> Value {
        let line = eventually(|| serde_json::from_str(self.process.stdout().lines().nth(index)?).ok());
        line.unwrap_or_else(|| panic!("no connection {index}: {}", self.process.stdout()))
    }
}

/// Checks that the data crossed, and that both sides report `expected`.
#[track_caller]
fn assert_agreed(go: &Value, kemward: &Value, expected: Value) {
    assert_report(go, json!({"error": "", "received": MESSAGE}));
    assert_report(go, expected.clone());
    assert_report(kemward, json!({"outcome": "ok"}));
    assert_report(kemward, expected);
}

#[test]
fn serve_speaks_the_four_flows() {
    for (algorithm, group, suite, suite_name) in ALGORITHMS {
        let Some(parties) = Parties::new(algorithm) else { return };
        for flow in &FLOWS {
            let server = parties
                .scene
                .serve_echo(&parties.server, &format!("--key-log keys {}", parties.serve_flags(flow)));
            let flags = format!("{} -groups {group} -suites {suite}", parties.client_flags(flow));
            let (go, kemward) = (&parties.go_client(server.address, &flags)[0], &server.handshake(0));
            assert_agreed(go, kemward, flow.report());
            assert_agreed(go, kemward, json!({"group": group, "cipher_suite": suite_name, "retry": false}));
            assert_eq!(go["round_trips_to_data"], flow.to_data);
            assert_eq!(go["round_trips_to_confirmation"], flow.to_confirmation);
            assert_eq!(kemward["peer_names"][0] == "client.example", flow.mutual);
            parties.assert_same_exporter(go);
        }
    }
}

/// The server holds back whatever follows the client's Finished, so a client that waited for it would hang.
#[test]
fn connect_speaks_the_four_flows_and_writes_without_waiting() {
    for (algorithm, group, suite, suite_name) in ALGORITHMS {
        let Some(parties) = Parties::new(algorithm) else { return };
        for flow in &FLOWS {
            // Early authentication needs the client's first suite, which `connect` has no flag for.
            let (suite, suite_name) = if flow.mutual && flow.pdk {
                (ALGORITHMS[0].2, ALGORITHMS[0].3)
            } else {
                (suite, suite_name)
            };
            let server = parties.go_server(flow, &format!("-wait-for-data -suites {suite}"));
            let flags = format!("--kemtls require --require none --groups {group} --key-log keys");
            let kemward =
                &parties.scene.echo(server.address, &format!("{flags} {}", parties.client_flags(flow)));
            let go = &server.connection(0);
            assert_agreed(go, kemward, flow.report());
            assert_agreed(go, kemward, json!({"group": group, "cipher_suite": suite_name, "retry": false}));
            assert_eq!(go["round_trips_to_data"], flow.to_data);
            assert_eq!(go["peer_names"][0] == "client.example", flow.mutual);
            parties.assert_same_exporter(go);
        }
    }
}

#[test]
fn serve_falls_back_from_a_stale_key_and_skips_an_unwanted_certificate() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    for (flow, flags, result) in [
        (SERVER_ONLY, parties.stale_flags(&SERVER_ONLY), SERVER_ONLY),
        (MUTUAL, parties.stale_flags(&MUTUAL), MUTUAL),
        (SERVER_ONLY, parties.client_flags(&MUTUAL_PDK), PDK),
    ] {
        let server = parties.scene.serve_echo(&parties.server, &parties.serve_flags(&flow));
        let go = &parties.go_client(server.address, &flags)[0];
        assert_agreed(go, &server.handshake(0), result.report());
        assert_eq!(go["round_trips_to_data"], result.to_data);
    }
}

#[test]
fn connect_falls_back_from_a_stale_key_or_a_skipped_certificate() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    for (flow, server_flags, flags, result, skipped) in [
        (SERVER_ONLY, "", parties.stale_flags(&SERVER_ONLY), SERVER_ONLY, 0),
        (MUTUAL, "", parties.stale_flags(&MUTUAL), MUTUAL, 1),
        (MUTUAL, "-suites AES128", parties.client_flags(&MUTUAL_PDK), MUTUAL, 1),
        (SERVER_ONLY, "", parties.client_flags(&MUTUAL_PDK), PDK, 1),
        (SERVER_ONLY, "-suites AES128", parties.client_flags(&MUTUAL_PDK), PDK, 1),
    ] {
        let server = parties.go_server(&flow, server_flags);
        let kemward = parties.scene.echo(server.address, &format!("--kemtls require {flags}"));
        assert_agreed(&server.connection(0), &kemward, result.report());
        assert_report(&server.connection(0), json!({"offered_stored_key": true, "skipped_records": skipped}));
    }
}

#[test]
fn every_flow_survives_a_hello_retry_request() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    for flow in &FLOWS {
        // A retry rules out the early certificate, and with it mutual PDK.
        let mut expected = if flow.mutual { MUTUAL.report() } else { flow.report() };
        expected["retry"] = true.into();
        let flags = parties.client_flags(flow);

        let server = parties.scene.serve_echo(&parties.server, &parties.serve_flags(flow));
        let go = &parties.go_client(server.address, &format!("-no-shares {flags}"))[0];
        assert_agreed(go, &server.handshake(0), expected.clone());

        let server = parties.go_server(flow, "");
        let flags = format!("--kemtls require --groups SecP256r1MLKEM768,X25519MLKEM768 {flags}");
        let kemward = parties.scene.echo(server.address, &flags);
        assert_agreed(&server.connection(0), &kemward, expected);
    }
}

#[test]
fn a_cached_certificate_is_not_sent_again() {
    for (algorithm, authentication) in [("ML-KEM-768", "kem"), ("P-256", "signature")] {
        let Some(parties) = Parties::new(algorithm) else { return };
        let expected = |index| json!({"handshake": "full", "authentication": authentication, "cached_certificate": index > 0});
        let trust = parties.server.trust();

        let server = parties.scene.serve_echo(&parties.server, "");
        let go = parties.go_client(server.address, &format!("{trust} -then cache"));
        (0..3).for_each(|index| assert_agreed(&go[index], &server.handshake(index), expected(index)));

        let server = parties.go_server(&SERVER_ONLY, "-tickets 0 -no-pdk");
        for index in 0..2 {
            let kemward =
                parties.scene.echo(server.address, &format!("{trust} --kemtls prefer --session session"));
            assert_agreed(&server.connection(index), &kemward, expected(index));
        }
    }
}

/// What the `index`th of several connections reports, when each but the first has a ticket and early data.
fn resumption_report(index: usize, hqrt: bool) -> Value {
    match index {
        0 => json!({"handshake": "full", "hqrt": hqrt, "retry": false}),
        _ => json!({"handshake": "resumed", "hqrt": hqrt, "retry": false, "early_data": "accepted"}),
    }
}

#[test]
fn serve_resumes_with_early_data_under_hqrt_and_standard_tickets() {
    let hqrt = |kem| format!("-groups X25519 -hqrt {kem}");
    let Some(signing) = Parties::new("P-256") else { return };
    let Some(kem) = Parties::new("ML-KEM-768") else { return };
    let mut cases =
        vec![(&signing, &SERVER_ONLY, hqrt("MLKEM768")), (&signing, &SERVER_ONLY, hqrt("MLKEM1024"))];
    cases.extend(FLOWS.iter().flat_map(|flow| [(&kem, flow, hqrt("MLKEM768")), (&kem, flow, String::new())]));
    for (parties, flow, flags) in cases {
        let serve_flags = format!("--early-data --require key-exchange {}", parties.serve_flags(flow));
        let server = parties.scene.serve_echo(&parties.server, &serve_flags);
        let go = parties
            .go_client(server.address, &format!("{} {flags} -then resume", parties.client_flags(flow)));
        assert_eq!(go.len(), 3, "{go:#?}");
        for (index, go) in go.iter().enumerate() {
            assert_agreed(go, &server.handshake(index), resumption_report(index, !flags.is_empty()));
        }
        assert_eq!((&go[0]["tickets"], &go[1]["round_trips_to_data"]), (&json!(2), &json!(0)));
    }
}

#[test]
fn connect_resumes_with_early_data_under_hqrt_and_standard_tickets() {
    let Some(signing) = Parties::new("P-256") else { return };
    let Some(kem) = Parties::new("ML-KEM-768") else { return };
    let mut cases = vec![(&signing, &SERVER_ONLY, "require")];
    cases.extend(FLOWS.iter().flat_map(|flow| [(&kem, flow, "require"), (&kem, flow, "off")]));
    for (parties, flow, hqrt) in cases {
        // With one ticket at a time, the third connection uses a ticket of the second.
        let (scene, server) = (&parties.scene, parties.go_server(flow, "-tickets 1"));
        scene.write("request", MESSAGE);
        let (session, flags) = (scene.fresh_name("session"), parties.client_flags(flow));
        let flags = format!("--kemtls prefer --hqrt {hqrt} --session {session} --early-data request {flags}");
        for index in 0..3 {
            assert_echoed(&scene.run(&format!("connect {} --report report {flags}", server.address)));
            let (go, kemward) =
                (server.connection(index), serde_json::from_str(&scene.read("report")).unwrap());
            assert_agreed(&go, &kemward, resumption_report(index, hqrt == "require"));
            assert_eq!(go["received_early"] == MESSAGE, index > 0);
        }
    }
}

#[test]
fn a_missing_hqrt_share_is_asked_for() {
    for algorithm in ["ML-KEM-768", "P-256"] {
        let Some(parties) = Parties::new(algorithm) else { return };
        let (trust, expected) =
            (parties.server.trust(), json!({"handshake": "full", "hqrt": true, "retry": true}));

        let server = parties.scene.serve_echo(&parties.server, "");
        let go =
            parties.go_client(server.address, &format!("{trust} -groups X25519 -hqrt MLKEM768 -no-shares"));
        assert_agreed(&go[0], &server.handshake(0), expected.clone());

        // The second server does not know the first one's tickets.
        let flags = format!("{trust} --kemtls prefer --hqrt require --session session");
        let [first, second] = [(); 2].map(|()| parties.go_server(&SERVER_ONLY, ""));
        parties.scene.echo(first.address, &flags);
        let kemward = parties.scene.echo(second.address, &flags);
        assert_agreed(&second.connection(0), &kemward, expected);
    }
}

#[test]
fn a_server_without_the_private_key_reads_nothing() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    for flow in &FLOWS {
        let server = parties.go_server(flow, &format!("-ignore-finished --key {}", parties.other.key));
        let flags = format!("--kemtls require {}", parties.client_flags(flow));
        let (finished, kemward) = parties.scene.connect(server.address, &flags);
        assert_fails_saying(&finished, &[]);
        assert_ne!(kemward["outcome"], "ok");
        assert_report(&server.connection(0), json!({"error": "a record cannot be opened", "received": ""}));
    }
}

#[test]
fn a_wrong_server_finished_fails_connect() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    for flow in &FLOWS {
        let server = parties.go_server(flow, "-wrong-finished");
        let flags = format!("--kemtls require {}", parties.client_flags(flow));
        let (finished, kemward) = parties.scene.connect(server.address, &flags);
        assert_fails_saying(&finished, &["Finished"]);
        assert_ne!(kemward["outcome"], "ok");
    }
}

#[test]
fn a_client_that_does_not_prove_itself_never_reaches_the_backend() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    let impostor = format!("-ignore-finished --key {}", parties.other.key);
    let wrong_finished = FLOWS.iter().map(|flow| (flow, "-wrong-finished"));
    for (flow, fault) in wrong_finished.chain([(&MUTUAL, impostor.as_str()), (&MUTUAL_PDK, &impostor)]) {
        let server = parties.scene.serve_echo(&parties.server, &parties.serve_flags(flow));
        let go = &parties.go_client(server.address, &format!("{} {fault}", parties.client_flags(flow)))[0];
        assert_report(go, json!({"received": "", "round_trips_to_data": flow.to_data}));
        assert_report(&server.handshake(0), json!({"outcome": "failed"}));

        let honest = &parties.go_client(server.address, &parties.client_flags(flow))[0];
        assert_agreed(honest, &server.handshake(1), flow.report());
        assert_eq!(server.backend.connections(), 1);
    }
}

#[test]
fn an_untrusted_or_wrongly_named_certificate_gets_no_encapsulation() {
    let Some(parties) = Parties::new("ML-KEM-768") else { return };
    let stranger = parties.scene.authority("--algorithm P-256");
    let untrusted = parties.scene.issue(&stranger, "localhost 127.0.0.1 --algorithm ML-KEM-768");
    let misnamed = parties.scene.issue(&parties.authority, "elsewhere.example --algorithm ML-KEM-768");
    for chain in [&untrusted, &misnamed] {
        let server = parties.go_server(&SERVER_ONLY, &chain.present());
        let flags = format!("--kemtls require {}", parties.server.trust());
        assert_fails_saying(&parties.scene.connect(server.address, &flags).0, &["certificate"]);
        assert_report(&server.connection(0), json!({"messages": ["CH"], "authentication": "kem"}));
    }

    let untrusted = parties.scene.issue(&stranger, "client.example --client --algorithm ML-KEM-768");
    for (flow, messages) in [(MUTUAL, json!(["SH", "EE", "CR", "Cert"])), (MUTUAL_PDK, Value::Null)] {
        let server = parties.scene.serve_echo(&parties.server, &parties.serve_flags(&flow));
        let go = parties
            .go_client(server.address, &format!("{} {}", parties.client_flags(&flow), untrusted.present()));
        assert_report(&go[0], json!({"messages": messages, "error": "received alert 48"}));
    }
}
