//! Several `serve` processes that share tickets and a real Valkey.

mod client;
mod fault_run;

use std::sync::{Arc, Mutex};

use kemward_testkit::{Valkey, run, succeed};

use self::client::{Client, Outcome};
use crate::support::backend::{Backend, DeadPort};
use crate::support::chains::Chain;
use crate::support::{Listener, Scene, assert_mentions};

/// What the nodes of a fleet have in common.
struct Fleet {
    scene: Scene,
    chain: Chain,
    backend: Backend,
    /// Every request that reached the backend.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Fleet {
    fn new() -> Self {
        let scene = Scene::new();
        succeed(&mut scene.kemward("key generate --algorithm ticket --out tickets.key"));
        let requests = Arc::default();
        Self { chain: scene.chain("P-256"), scene, backend: client::backend(Arc::clone(&requests)), requests }
    }

    fn flags(&self, valkey: &str) -> String {
        format!("{} --early-data --ticket-keys tickets.key --valkey {valkey}", self.chain.present())
    }

    /// Starts a node, with a timeout that a loaded machine does not reach.
    fn node(&self, valkey: &str) -> Listener {
        let (backend, flags) = (self.backend.address, self.flags(valkey));
        self.scene.serve(&format!("--to {backend} --workers 2 --quiet --valkey-timeout 60000 {flags}"))
    }

    /// What `serve --check` says, with `password` in the environment.
    #[track_caller]
    fn check(&self, valkey: &str, password: &str) -> String {
        let mut serve =
            self.scene.kemward(&format!("serve --check --valkey-timeout 60000 {}", self.flags(valkey)));
        let finished = run(serve.env("KEMWARD_VALKEY_PASSWORD", password), b"");
        assert!(finished.status.success() && !finished.stderr.contains("s3cret"), "{finished:#?}");
        finished.stderr
    }

    fn client_of(&self, issuer: &Listener) -> Client {
        Client::with_ticket(&self.scene.path(&self.chain.root), issuer.address)
    }

    /// Takes a ticket from `issuer` to `other`.
    fn resume(&self, issuer: &Listener, other: &Listener) -> Outcome {
        self.client_of(issuer).record(0).send(other.address)
    }
}

#[test]
fn a_node_starts_without_the_store_and_tells_of_each_change_once() {
    let Some(mut valkey) = Valkey::start("") else { return };
    valkey.kill();
    let fleet = Fleet::new();
    let (first, second) = (fleet.node(&valkey.url()), fleet.node(&valkey.url()));
    assert_mentions(&first.process.stderr(), &["warning: Valkey at 127.0.0.1", "is down", "refused"]);
    assert_eq!(fleet.resume(&first, &second), Outcome::Resent);

    valkey.restart();
    assert_eq!(fleet.resume(&first, &second), Outcome::Early);
    first.process.wait_for_line("is back");
    assert_eq!(first.process.stderr().matches("Valkey at").count(), 2);

    let flight = fleet.client_of(&first).record(1);
    valkey.kill();
    assert_eq!(flight.send(second.address), Outcome::Resent);
}

#[test]
fn a_frozen_store_costs_only_the_early_data() {
    let Some(valkey) = Valkey::start("") else { return };
    let fleet = Fleet::new();
    let hasty = fleet.scene.serve(&format!("--to {} {}", fleet.backend.address, fleet.flags(&valkey.url())));
    let flight = fleet.client_of(&fleet.node(&valkey.url())).record(0);
    valkey.freeze();
    assert_eq!(flight.send(hasty.address), Outcome::Resent);
    hasty.process.wait_for_line("is down, so early data is rejected: no answer");
}

#[test]
fn a_password_stays_off_the_command_line_and_out_of_messages() {
    let Some(valkey) = Valkey::start("--requirepass s3cret") else { return };
    let (fleet, url) = (Fleet::new(), valkey.url());
    assert_mentions(&fleet.check(&url, "s3cret"), &["is reachable"]);
    assert_mentions(&fleet.check(&url.replace("//", "//:s3cret@"), ""), &["is reachable"]);
    assert_mentions(&fleet.check(&url, "s3cret2"), &["is down", "WRONGPASS"]);
    let utf16: Vec<u8> = "\u{feff}s3cret\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [b"s3cret", "\u{feff}s3cret \r\n\r\n".as_bytes(), &utf16] {
        fleet.scene.write("password", saved);
        assert_mentions(
            &fleet.check(&format!("{url} --valkey-password-file password"), "old"),
            &["is reachable"],
        );
    }
}

#[test]
fn tls_reaches_a_cluster_under_the_given_ca_and_no_other() {
    let fleet = Fleet::new();
    let own = fleet.scene.chain("P-256");
    let [certificates, key] =
        [&own.certificates, &own.key].map(|name| fleet.scene.path(name).display().to_string());
    let tls = format!("--tls-port SPARE_PORT --tls-cert-file {certificates} --tls-key-file {key}");
    let (bus, _held) = Valkey::reserve_port();
    let cluster = format!("--cluster-enabled yes --cluster-port {bus} --cluster-announce-ip 127.0.0.1");
    let Some(valkey) = Valkey::start(&format!("{tls} --tls-auth-clients no {cluster}")) else { return };
    valkey.order("CLUSTER ADDSLOTSRANGE 0 16383");
    valkey.wait_for("CLUSTER INFO", "cluster_state:ok");

    let url = |scheme, root| format!("{scheme}://localhost:{} --valkey-ca {root}", valkey.spare_port);
    let (first, second) = (fleet.node(&url("valkeys", &own.root)), fleet.node(&url("rediss", &own.root)));
    assert_eq!(fleet.resume(&first, &second), Outcome::Early);
    assert_mentions(&fleet.check(&url("valkeys", &fleet.chain.root), ""), &["is down", "certificate"]);
    let without_ca = format!("valkeys://127.0.0.1:{}", valkey.spare_port);
    assert_mentions(&fleet.check(&without_ca, ""), &["is down", "certificate"]);
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let (fleet, dead) = (Fleet::new(), DeadPort::new());
    let url = format!("valkey://:s3cret@{}", dead.address);
    fleet.scene.write("empty", "\n");
    for (flags, status, cause) in [
        (format!("--valkey {url} --ticket-keys tickets.key"), 2, "needs --early-data"),
        (format!("--valkey {url} --early-data"), 2, "needs --ticket-keys"),
        (fleet.flags(&url.replace("valkey", "http")), 2, "the URL is not"),
        (fleet.flags(&url.replace(":s3cret", "user")), 2, "no password"),
        (fleet.flags(&format!("{url} --valkey-ca {}", fleet.chain.root)), 2, "does not ask for TLS"),
        (fleet.flags(&format!("{url} --valkey-password-file empty")), 1, "it is empty"),
    ] {
        let finished = run(
            fleet.scene.kemward(&format!("serve --check {flags}")).env_remove("KEMWARD_VALKEY_PASSWORD"),
            b"",
        );
        assert_eq!(finished.status.code(), Some(status), "{finished:#?}");
        assert_mentions(&finished.stderr, &[cause]);
        assert!(!finished.stderr.contains("s3cret"));
    }
    assert_mentions(&fleet.check(&url, ""), &["is down", &dead.address.to_string()]);
}
