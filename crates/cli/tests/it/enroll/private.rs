//! The client against `ca serve`.

use std::cell::Cell;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::Duration;

use kemward_testkit::{Process, Valkey, eventually};
use serde_json::Value;

use super::pebble::{LONG, PAST, Pebble};
use super::{pair, renewal, says};
use crate::durability::{Staging, kill_at_each_step};
use crate::support::backend::{Backend, dial};
use crate::support::desk::Desk;
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions};

/// The CA in the folder `ca`, with a port that stays its own while it is down.
struct Ca {
    /// `cert enroll` with the URL and `--ca`.
    enroll: String,
    port: u16,
    _reserved: socket2::Socket,
}

impl Ca {
    fn new(scene: &Scene, flags: &str) -> Self {
        says(scene, &format!("ca init ca {flags}"));
        let (port, _reserved) = Valkey::reserve_port();
        Self {
            enroll: format!("cert enroll https://127.0.0.1:{port}/directory --ca ca/root.pem"),
            port,
            _reserved,
        }
    }

    fn start(&self, scene: &Scene) -> Process {
        let process = Process::spawn(&mut scene.kemward(&format!(
            "ca serve ca --listen 127.0.0.1:{} --name 127.0.0.1 --requests-per-second 1000 --orders-per-hour 9000",
            self.port
        )));
        process.wait_for_line("listening on ");
        process
    }

    /// Invites `names`, enrols them as `prefix`, and returns that command.
    fn enrol(&self, scene: &Scene, prefix: &str, names: &str, grant: &str) -> String {
        says(scene, &format!("ca invite ca {names} --out {prefix}.invite {grant}"));
        let line = format!("{} {names} --invite {prefix}.invite --out {prefix}", self.enroll);
        assert_mentions(&says(scene, &line), &["Wrote", "ML-DSA-65"]);
        line
    }
}

#[test]
fn an_invitation_gives_its_names_to_one_prefix_and_a_revoked_certificate_is_replaced() {
    let scene = Scene::new();
    let ca = Ca::new(&scene, "");
    let running = ca.start(&scene);
    let line = ca.enrol(&scene, "db", "db.example *.db.example ::1 spiffe://example.org/db", "");
    says(&scene, "cert verify db.pem --ca ca/root.pem --name a.db.example");
    assert!(pair(&scene, "db").is_quantum_safe());
    assert_mentions(&says(&scene, &line), &["not due"]);

    let first = scene.read("db.key");
    assert_fails_saying(&scene.run(&format!("{line} web.example")), &["the CA refused", "web.example"]);
    assert_fails_saying(
        &scene.run(&line.replace("--out db", "--out copy")),
        &["the CA refused", "invitation"],
    );
    assert_eq!(scene.read("db.key"), first);

    says(&scene, "ca revoke ca db.pem");
    assert_mentions(&says(&scene, &line), &["Wrote"]);
    assert_ne!(scene.read("db.key"), first);

    drop(running);
    assert_mentions(&says(&scene, &line), &["not due", "no advice"]);
    assert_fails_saying(&scene.run(&format!("{line} --force")), &["the CA at 127.0.0.1"]);
}

#[test]
fn a_kill_at_any_step_is_mended_by_the_next_run() {
    let Some(desk) = Desk::new() else { return };
    let ca = Ca::new(&desk, "--algorithm P-256");
    let _running = ca.start(&desk);
    desk.write("hook", "#!/bin/sh\ncat db.pem db.key > joined");
    fs::set_permissions(desk.path("hook"), fs::Permissions::from_mode(0o700)).unwrap();
    let line =
        format!("{} db.example --invite db.invite --algorithm P-256 --out db --exec ./hook", ca.enroll);
    let next_run = || {
        says(&desk, &line);
        pair(&desk, "db");
        assert_eq!(desk.read("joined"), desk.read("db.pem") + &desk.read("db.key"));
    };
    let start_afresh = || {
        for name in ["db.pem", "db.key", "db.acme", "db.invite"] {
            let _ = fs::remove_file(desk.path(name));
        }
        says(&desk, "ca invite ca db.example --out db.invite");
    };
    let Some(()) = kill_at_each_step(&desk, Staging::Unnamed, &line, start_afresh, next_run) else { return };

    let torn = Cell::new(false);
    let check = || {
        if kemward_pki::Credential::load(desk.path("db.pem"), desk.path("db.key")).is_err() {
            assert_fails_saying(&desk.run("serve --cert db.pem --key db.key --check"), &["match"]);
            // The first torn pair is left to `serve` to mend.
            if !torn.replace(true) {
                let backend = Backend::echo();
                let server =
                    desk.serve(&format!("--to {} --cert db.pem --key db.key --renew", backend.address));
                desk.echo(server.address, "--ca ca/root.pem --name db.example");
            }
        }
        next_run();
    };
    kill_at_each_step(&desk, Staging::Unnamed, &format!("{line} --force"), || (), check);
    assert!(torn.into_inner(), "no kill fell between the key and the chain");
}

#[test]
fn one_serve_renews_a_public_and_a_private_chain() {
    let scene = Scene::new();
    let ca = Ca::new(&scene, "");
    let Some(public) = Pebble::start(&scene, LONG, false) else { return };
    let _running = ca.start(&scene);
    ca.enrol(&scene, "private", "127.0.0.1", "--seconds 12");
    says(&scene, &format!("{} 127.0.0.1 --out public {}", public.enroll, public.public));
    public.advise(&scene, "public.pem", PAST);
    let expiry = pair(&scene, "private").expires();
    let keys = || ["private.key", "public.key"].map(|name| scene.read(name));
    let (first, backend) = (keys(), Backend::echo());
    let server = scene.serve(&format!(
        "--to {} --cert private.pem --key private.key --cert public.pem --key public.key --renew",
        backend.address
    ));
    for file in ["private.pem", "public.pem"] {
        renewal(&server, file, "ok", 1);
        let is_reload =
            |line: &Value| line["event"] == "reload" && line["file"] == file && line["outcome"] == "ok";
        assert!(server.log().iter().any(is_reload), "{:#?}", server.log());
    }
    assert!(keys().iter().zip(first).all(|(now, before)| *now != before));

    // From here on, only a new private certificate can pass.
    eventually(|| expiry.elapsed().ok().filter(|time| time.as_secs() >= 1)).unwrap();
    scene.echo(server.address, "--ca ca/root.pem --require all");
    scene.echo(server.address, "--ca pebble.pem --signature-schemes ecdsa_secp256r1_sha256");
}

#[test]
fn a_ca_that_is_down_costs_serve_and_tunnel_no_connection_and_shows() {
    let scene = Scene::new();
    let ca = Ca::new(&scene, "");
    let running = ca.start(&scene);
    ca.enrol(&scene, "db", "127.0.0.1", "--seconds 20");
    ca.enrol(&scene, "app", "app.example", "--client --seconds 20");
    let expiry = pair(&scene, "app").expires();
    let (backend, both) = (Backend::echo(), "--renew --admin 127.0.0.1:0 --require all");
    let server = scene.serve(&format!(
        "--to {} --cert db.pem --key db.key --client-ca ca/root.pem {both}",
        backend.address
    ));
    let tunnel =
        scene.tunnel(server.address, &format!("--cert app.pem --key app.key --ca ca/root.pem {both}"));
    let sides = [(&server, "db.pem"), (&tunnel, "app.pem")];

    let address = tunnel.address;
    let traffic = thread::spawn(move || {
        while !expiry.elapsed().is_ok_and(|time| time.as_secs() >= 2) {
            let (mut stream, mut reply) = (dial(address), [0; MESSAGE.len()]);
            stream.write_all(MESSAGE.as_bytes()).unwrap();
            stream.read_exact(&mut reply).unwrap();
            thread::sleep(Duration::from_millis(100));
        }
    });
    drop(running);
    for (listener, file) in sides {
        let failure = renewal(listener, file, "failed", 2);
        assert_mentions(failure["reason"].as_str().unwrap(), &["the CA at", "next try"]);
        let page = crate::production::fetch(listener.admin(), "/metrics");
        for metric in
            [&format!(r#"renewal_failures{{file="{file}"}} "#), r#"renewals_total{outcome="failed"} "#]
        {
            assert!(page.contains(metric) && !page.contains(&format!("{metric}0")), "{page}");
        }
    }
    // It stays down until both certificates are due, which is at 70% at the latest.
    eventually(|| (expiry - Duration::from_secs(6)).elapsed().ok()).unwrap();
    let _running = ca.start(&scene);
    for (listener, file) in sides {
        renewal(listener, file, "ok", 1);
        listener.assert_metrics(&[&format!(r#"renewal_failures{{file="{file}"}} 0"#)]);
    }
    traffic.join().expect("every request is answered");
}
