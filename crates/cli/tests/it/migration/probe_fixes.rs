//! Each fix that the probe prints is applied as printed. It must mend the fault, and lock no client out.

use std::net::{SocketAddr, TcpStream};

use kemward_testkit::{Process, Valkey, eventually, peers, run};
use serde_json::Value;

use super::probe::{findings, probe};
use crate::support::Scene;
use crate::support::chains::Chain;

/// The first setting that the fix for `id` gives for `server`.
#[track_caller]
fn setting(found: &Value, id: &str, server: &str) -> String {
    let finding = found["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == id);
    let fix = finding.unwrap_or_else(|| panic!("no {id} in {found}"))["fix"].as_str().unwrap();
    fix.split_once(&format!("{server}: ")).unwrap().1.split('`').nth(1).unwrap().into()
}

/// Whether OpenSSL 3.6, which offers ML-DSA, gets in while it trusts only the root of `old`.
fn admits(scene: &Scene, address: SocketAddr, old: &Chain, flags: &str) -> bool {
    let arguments =
        format!("s_client -connect {address} -verifyCAfile {} -verify_return_error {flags}", old.root);
    run(&mut scene.command(peers::openssl().unwrap(), &arguments), b"").status.success()
}

#[test]
fn the_fixes_for_kemward_keep_clients_of_the_old_root() {
    let Some(_) = peers::openssl() else { return };
    let scene = Scene::new();
    let (new, classical) = (scene.chain("ML-DSA-44"), scene.chain("P-256"));
    let mixed = scene.chain_under_classical_root("localhost 127.0.0.1");
    let apply = |flags: String, old: &Chain| {
        let flags = flags.replace("--cert NEW.pem --key NEW.key", &new.present());
        scene.serve(&flags.replace("--cert OLD.pem --key OLD.key", &old.present()))
    };
    for (old, id) in [(&mixed, "mixed-chain"), (&classical, "classical-chain")] {
        scene.write("both.pem", scene.read(&old.root) + &scene.read(&new.root));
        let found = probe(&scene, scene.serve(&old.present()).address, &old.trust());
        let server = apply(setting(&found, id, "Kemward"), old);
        assert!(admits(&scene, server.address, old, ""), "{id}");
        assert_eq!(probe(&scene, server.address, &new.trust())["verdict"], "quantum-safe", "{id}");
    }

    let server = scene.serve(&format!("{} {}", classical.present(), new.present()));
    let found = probe(&scene, server.address, "--ca both.pem");
    let server = apply(setting(&found, "prefers-classical-chain", "Kemward"), &classical);
    // A client in the new chain's share turns it down once.
    assert!(eventually(|| admits(&scene, server.address, &classical, "").then_some(())).is_some());

    let with_groups =
        |first: &str| scene.serve_echo(&classical, &format!("--groups {first}MLKEM1024,X25519"));
    let found = probe(&scene, with_groups("").address, "");
    let server = with_groups(&setting(&found, "no-browser-group", "Kemward"));
    for group in ["X25519MLKEM768", "MLKEM1024", "X25519"] {
        assert!(admits(&scene, server.address, &classical, &format!("-groups {group}")), "{group}");
    }

    let flags = "--early-data";
    let found = probe(&scene, scene.serve_echo(&classical, flags).address, "--early-data");
    let server =
        scene.serve_echo(&classical, &flags.replace(&setting(&found, "classical-early-data", "Kemward"), ""));
    assert_eq!(probe(&scene, server.address, "--early-data")["classical_early_data"], false);
    assert!(admits(&scene, server.address, &classical, "-groups X25519"));
}

/// Starts a server with each faulty setting, and then with the fix in its place.
fn try_fixes(
    name: &str,
    faults: &[(&str, &str)],
    start: impl Fn(&Scene, &str, SocketAddr) -> Option<Process>,
) -> Option<()> {
    peers::openssl()?;
    let scene = Scene::new();
    let old = scene.chain("P-256");
    scene.write("site.pem", scene.read(&old.certificates) + &scene.read(&old.key));
    let with = |settings: &str| {
        let (port, _reserved) = Valkey::reserve_port();
        let address = SocketAddr::from(([127, 0, 0, 1], port));
        let server = start(&scene, settings, address)?;
        assert!(eventually(|| TcpStream::connect(address).ok()).is_some(), "{settings}: {}", server.stderr());
        let early_data = if settings.contains("early") { "--early-data" } else { "" };
        Some((probe(&scene, address, &format!("{} {early_data}", old.trust())), address, server))
    };
    for (id, fault) in faults {
        let (found, address, _server) = with(&setting(&with(fault)?.0, id, name))?;
        assert!(!findings(&found).contains(id) && found["verdict"] == "key-exchange-only", "{id}: {found}");
        for client in ["", "-tls1_2", "-groups P-256"] {
            assert!(admits(&scene, address, &old, client), "{id}, {client}");
        }
    }
    Some(())
}

#[test]
fn the_fixes_for_nginx_mend_it() {
    let faults = [
        ("no-tls13", "ssl_protocols TLSv1.2;"),
        ("no-post-quantum-group", "ssl_ecdh_curve X25519:prime256v1;"),
        ("prefers-classical", "ssl_ecdh_curve X25519:X25519MLKEM768; ssl_prefer_server_ciphers on;"),
        ("no-retry", "ssl_ecdh_curve X25519MLKEM768:X25519;"),
        ("classical-early-data", "ssl_early_data on;"),
    ];
    try_fixes("nginx", &faults, |scene, settings, address| {
        let paths =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;"));
        scene.write(
            "nginx.conf",
            format!(
                "daemon off; master_process off; user root root; pid nginx.pid; error_log stderr; events {{}}
                 http {{ access_log off; {} server {{ listen {address} ssl; ssl_certificate site.pem;
                 ssl_certificate_key site.pem; {settings} return 204; }} }}",
                paths.concat()
            ),
        );
        let arguments = format!("-e stderr -p {} -c nginx.conf", scene.path("").display());
        Some(Process::spawn(&mut scene.command(peers::nginx()?, &arguments)))
    });
}

#[test]
fn the_fixes_for_haproxy_mend_it() {
    let faults =
        [("no-tls13", "ssl-max-ver TLSv1.2"), ("no-post-quantum-group", "ssl-default-bind-curves X25519")];
    try_fixes("HAProxy", &faults, |scene, settings, address| {
        let (global, bind) =
            if settings.starts_with("ssl-default") { (settings, "") } else { ("", settings) };
        scene.write(
            "haproxy.cfg",
            format!(
                "global\n maxconn 50\n {global}\nfrontend site\n mode http\n timeout client 30s\n \
                 bind {address} ssl crt site.pem {bind}\n http-request return status 204\n"
            ),
        );
        // The fix starts with an upgrade of OpenSSL.
        let libraries =
            ["libssl.so.3", "libcrypto.so.3"].map(|name| peers::conda_programs().join("../lib").join(name));
        let mut haproxy = scene.command(peers::haproxy()?, "-db -f haproxy.cfg");
        Some(Process::spawn(haproxy.env("LD_PRELOAD", std::env::join_paths(libraries).unwrap())))
    });
}
