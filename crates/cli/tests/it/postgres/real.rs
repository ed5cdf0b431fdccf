//! `psql` and pgjdbc, with real servers under SCRAM.

use std::net::SocketAddr;
use std::process::Command;

use kemward_testkit::{Process, eventually, peers, run, succeed};
use serde_json::{Value, json};

use super::STARTTLS;
use crate::support::backend::DeadPort;
use crate::support::database::{Database, PASSWORD, interrupt};
use crate::support::{Scene, assert_mentions, assert_report};

struct Psql<'a> {
    scene: &'a Scene,
    release: fn(&str) -> Option<Command>,
}

impl Psql<'_> {
    fn command(&self, to: SocketAddr, options: &str, query: &str) -> Command {
        let mut psql = self.scene.command((self.release)("psql").unwrap(), "-XAtw -c");
        let target = format!("host=localhost hostaddr=127.0.0.1 port={} user=app dbname=postgres", to.port());
        psql.args([query, &format!("{target} {options}")]).env("PGPASSWORD", PASSWORD).env("LC_ALL", "C");
        psql
    }

    /// Logs in, and cancels a query as Ctrl-C does.
    #[track_caller]
    fn works(&self, database: &Database, to: SocketAddr, options: &str) {
        let name = self.scene.fresh_name("query");
        let query = format!("do $$ begin raise log 'began {name}.'; perform pg_sleep(50); end $$");
        let psql = Process::spawn(&mut self.command(to, options, &query));
        database.wait_for_line(&format!("began {name}."));
        interrupt(&psql);
        assert_mentions(&psql.finish().stderr, &["canceling statement due to user request"]);
    }

    #[track_caller]
    fn fails(&self, to: SocketAddr, options: &str, parts: &[&str]) {
        let finished = run(&mut self.command(to, options, "select 1"), b"");
        assert!(!finished.status.success());
        assert_mentions(&finished.stderr, parts);
    }
}

#[test]
fn the_systems_psql_and_pgjdbc_log_in_and_cancel_in_every_arrangement() {
    let scene = Scene::new();
    let (chain, client) = (scene.chain("P-256"), scene.client_chain("ML-DSA-65"));
    let Some(database) = Database::start(&scene, peers::postgresql, &chain, "") else { return };
    let psql = Psql { scene: &scene, release: peers::postgresql };
    let verify = format!("sslmode=verify-full sslrootcert={}", chain.root);
    let front = format!("{STARTTLS} --to {} {}", database.address, chain.present());

    let serve = scene.serve(&front);
    for options in ["", &verify] {
        psql.works(&database, serve.address, options);
    }
    assert_report(&serve.handshake(0), json!({"outcome": "ok", "server_name": "localhost"}));
    psql.fails(serve.address, "sslmode=disable", &["FATAL", "requires TLS", "sslmode=verify-full"]);
    psql.fails(serve.address, "channel_binding=require", &["channel binding"]);
    assert_eq!(succeed(&mut psql.command(serve.address, "sslmode=allow", "select 1")), "1\n");

    let old = scene.serve(&format!("{front} --tls12"));
    psql.works(&database, old.address, &format!("{verify} ssl_max_protocol_version=TLSv1.2"));
    assert_report(&old.handshake(0), json!({"version": "TLSv1.2", "verdict": "classical"}));

    let to_server = scene.tunnel(database.address, &format!("{STARTTLS} {} --require none", chain.trust()));
    psql.works(&database, to_server.address, "");
    let has_tls = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
    assert_eq!(succeed(&mut psql.command(to_server.address, "sslmode=disable", has_tls)), "t\n");
    psql.fails(to_server.address, "channel_binding=require", &["channel binding"]);

    let guarded = scene.serve(&format!("{front} --client-ca {} --require key-exchange", client.root));
    let to_serve =
        scene.tunnel(guarded.address, &format!("{STARTTLS} {} {}", chain.trust(), client.present()));
    psql.works(&database, to_serve.address, "");
    assert_report(&guarded.handshake(1), json!({"alpn": "postgresql", "peer_names": ["client.example"]}));

    let Some(mut java) = peers::pgjdbc() else { return };
    let verify = format!("sslmode=verify-full&sslrootcert={}", scene.path(&chain.root).display());
    let direct = format!("{verify}&sslNegotiation=direct");
    for (listener, options) in [(&serve, &*verify), (&serve, &direct), (&to_server, ""), (&to_serve, "")] {
        java.arg(format!(
            "jdbc:postgresql://{}/postgres?user=app&password={PASSWORD}&{options}",
            listener.address
        ));
    }
    assert_eq!(succeed(&mut java), "57014 app\n".repeat(4));
}

#[test]
fn postgresql_18_works_with_direct_tls_long_cancel_keys_and_routes() {
    let scene = Scene::new();
    let (chain, other) = (scene.chain("ML-DSA-65"), DeadPort::new());
    let Some(database) =
        Database::start(&scene, peers::postgresql_18, &chain, "-c ssl_groups=X25519MLKEM768")
    else {
        return;
    };
    let psql = Psql { scene: &scene, release: peers::postgresql_18 };
    let route = |name, to| format!("[[listener.route]]\nserver-name = '{name}'\nto = '{to}'\n");
    let routes = route("other.example", other.address) + &route("localhost", database.address);
    scene.write("serve.toml", format!("version = 1\n[[listener]]\nstarttls = 'postgres'\n{routes}"));
    let serve = scene.serve(&format!("--config serve.toml {}", chain.present()));
    for form in ["postgres", "direct"] {
        let options = format!("sslmode=verify-full sslrootcert={} sslnegotiation={form}", chain.root);
        psql.works(
            &database,
            serve.address,
            &format!("{options} min_protocol_version=3.2 max_protocol_version=3.2"),
        );
    }
    for index in 0..2 {
        assert_report(&serve.handshake(index), json!({"verdict": "quantum-safe", "alpn": "postgresql"}));
    }
    for (to, form) in [
        (database.address, "postgres"),
        (database.address, "postgres-direct"),
        (serve.address, "postgres-direct"),
    ] {
        let tunnel =
            scene.tunnel(to, &format!("--starttls {form} {} --name localhost --require all", chain.trust()));
        psql.works(&database, tunnel.address, "max_protocol_version=3.2");
    }
}

#[test]
fn a_tunnel_tells_psql_why_it_has_no_server() {
    let Some(is_ready) = peers::postgresql("pg_isready") else { return };
    let (scene, dead) = (Scene::new(), DeadPort::new());
    let tunnel = scene.tunnel(dead.address, &format!("{STARTTLS} {}", scene.chain("P-256").trust()));
    let psql = Psql { scene: &scene, release: peers::postgresql };
    psql.fails(tunnel.address, "", &["FATAL:  kemward: cannot connect to", "HINT"]);
    let arguments = format!("-h 127.0.0.1 -t 50 -p {}", tunnel.address.port());
    assert_eq!(run(&mut scene.command(is_ready, &arguments), b"").status.code(), Some(1));
}

#[test]
fn report_names_a_client_without_tls_and_counts_no_probe_health_check_or_cancel_request() {
    let Some(_) = peers::postgresql("psql") else { return };
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let serve = scene.serve_echo(&chain, STARTTLS);
    let found =
        succeed(&mut scene.kemward(&format!("probe postgres://{} --json {}", serve.address, chain.trust())));
    assert_report(&serde_json::from_str(&found).unwrap(), json!({"verdict": "quantum-safe"}));
    super::exchange(serve.address, b"");
    super::exchange(serve.address, &super::cancel::request(4));
    Psql { scene: &scene, release: peers::postgresql }.fails(
        serve.address,
        "sslmode=disable",
        &["requires TLS"],
    );

    let is_logged = |field: &str, value: &str| serve.log().iter().any(|line| line[field] == value);
    eventually(|| (is_logged("cause", "not-tls") && is_logged("event", "cancel")).then_some(())).unwrap();
    let output =
        scene.run(&format!("report {} --json --would-require key-exchange", serve.log.display())).stdout;
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_report(&report, json!({"ready": false, "failed": 1, "cancel_requests": 1, "health_checks": 1}));
    assert_mentions(&output, &["not-tls", "sslmode"]);
}
