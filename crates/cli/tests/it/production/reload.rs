//! Files that change under a running process.

use std::fs;
use std::os::unix::fs::symlink;

use kemward_testkit::{Process, eventually, peers, succeed};

use super::{assert_alive, client, open};
use crate::support::backend::{Backend, dial};
use crate::support::chains::Chain;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[test]
fn a_certificate_is_replaced_in_each_usual_way_and_a_bad_pair_changes_nothing() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm P-256");
    let chains =
        ["a", "b", "c", "d"].map(|name| scene.issue(&authority, &format!("localhost {name}.example")));
    let put = |chain: &Chain, folder: &str| {
        fs::create_dir_all(scene.path(folder)).unwrap();
        scene.write(&format!("{folder}/key"), scene.read(&chain.key));
        scene.write(&format!("{folder}/cert"), scene.read(&chain.certificates));
    };
    let rename = |from, to| fs::rename(scene.path(from), scene.path(to)).unwrap();
    put(&chains[0], "one");
    symlink("one", scene.path("live")).unwrap();
    let backend = Backend::echo();
    let server =
        scene.serve(&format!("--to {} --cert live/cert --key live/key --early-data", backend.address));
    let flags = format!("{} --name localhost", chains[0].trust());
    let served = || scene.echo(server.address, &flags)["peer_names"][1].clone();
    let mut stream = open(&client(&scene, &chains[0]), server.address);
    scene.echo(server.address, &format!("{flags} --session tickets"));

    server.reloaded("live/cert", "ok", || put(&chains[1], "one"));
    assert_eq!(served(), "b.example");
    put(&chains[2], "staged");
    server.reloaded("live/cert", "failed", || rename("staged/cert", "one/cert"));
    assert_eq!(served(), "b.example");
    server.reloaded("live/key", "ok", || rename("staged/key", "one/key"));
    assert_eq!(served(), "c.example");
    put(&chains[3], "two");
    symlink("two", scene.path("next")).unwrap();
    server.reloaded("live/cert", "ok", || rename("next", "live"));
    server.reloaded("live/cert", "ok", || server.signal("HUP"));
    assert_eq!(served(), "d.example");

    assert_alive(&mut stream, b"still here");
    assert_eq!(
        scene.echo_early(server.address, &format!("{flags} --session tickets")).0["early_data"],
        "accepted"
    );
}

#[test]
fn a_client_that_loses_its_access_cannot_resume_even_while_other_files_are_bad() {
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("P-256"), scene.authority("--algorithm P-256"));
    let [web, db] = ["web", "db"]
        .map(|name| scene.issue(&authority, &format!("spiffe://example.org/prod/{name} --client")));
    let rules = |allow: &str| {
        scene.write("serve.toml", format!("client-ca = '{}'\ncrl = 'crl.pem'\nallow = '{allow}'", web.root))
    };
    let publish = || drop(succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl.pem"))));
    publish();
    rules("spiffe://example.org/**");
    let server = scene.serve_echo(&chain, "--config serve.toml");
    let flags = |user: &Chain| format!("{} {} --session {}.tickets", chain.trust(), user.present(), user.key);
    for kind in ["full", "resumed"] {
        assert_eq!(
            [&web, &db].map(|user| scene.echo(server.address, &flags(user))["handshake"].clone()),
            [kind; 2]
        );
    }

    server.reloaded(&chain.certificates, "failed", || scene.write(&chain.certificates, "spoilt"));
    server.reloaded("serve.toml", "ok", || rules("spiffe://example.org/*/web"));
    assert_fails_saying(&scene.connect(server.address, &flags(&db)).0, &["access_denied"]);
    assert_eq!(scene.echo(server.address, &flags(&web))["handshake"], "resumed");

    server.reloaded("serve.toml", "failed", || scene.write("serve.toml", "client-ca = 'absent.pem'"));
    assert_fails_saying(&scene.connect(server.address, &flags(&db)).0, &["access_denied"]);
    succeed(&mut scene.kemward(&format!("ca revoke {authority} {}", web.certificates)));
    server.reloaded("crl.pem", "ok", publish);
    assert_fails_saying(&scene.connect(server.address, &flags(&web)).0, &["certificate_revoked"]);
}

#[test]
fn a_tunnel_takes_up_new_roots() {
    let scene = Scene::new();
    let (chain, other) = (scene.chain("P-256"), scene.chain("P-256"));
    scene.write("roots.pem", scene.read(&other.root));
    let server = scene.serve_echo(&chain, "");
    let tunnel = scene.tunnel(server.address, "--ca roots.pem");
    let _refused = dial(tunnel.address);
    assert_eq!(tunnel.handshake(0)["outcome"], "failed");
    tunnel.reloaded("roots.pem", "ok", || scene.write("roots.pem", scene.read(&chain.root)));
    assert_alive(&mut dial(tunnel.address), b"trusted now");
}

#[test]
fn openssl_verifies_a_stapled_ml_dsa_response_which_is_reloaded() {
    let scene = Scene::new();
    let Some(chain) = scene.openssl_chain("ML-DSA-87", "-set_serial 0x0abc") else { return };
    let issuer = chain.key.replace("leaf.key", "intermediate");
    let respond = |entry: &str, serial: &str| {
        let line = format!("{entry}\t0ABC\tunknown\t/CN=leaf\n");
        scene.write("index.txt", if entry.is_empty() { "" } else { &line });
        let signer =
            format!("-CA {issuer}.pem -rsigner {issuer}.pem -rkey {issuer}.key -issuer {issuer}.pem");
        let arguments = format!(
            "ocsp -index index.txt {signer} -serial {serial} -no_nonce -ndays 1 -noverify -respout ocsp.der"
        );
        succeed(&mut scene.command(peers::openssl().unwrap(), &arguments));
    };
    let good = "V\t490101000000Z\t";
    respond(good, "0x0def");
    let check =
        |chain: &Chain| scene.run(&format!("serve --check {} --ocsp ocsp.der", chain.present())).stderr;
    assert_mentions(&check(&chain), &["none of the certificates", "not stapled", "is valid"]);
    scene.write("ocsp.der", "");
    let server = scene.serve_echo(&chain, "--ocsp ocsp.der --admin 127.0.0.1:0");
    server.assert_metrics(&["kemward_config_stale 1"]);
    server.reloaded("ocsp.der", "ok", || respond(good, "0x0abc"));
    let namesake = scene.openssl_chain("ML-DSA-44", "-set_serial 0x0abc").unwrap();
    assert_mentions(&check(&namesake), &["not stapled"]);
    assert!(fs::metadata(scene.path("ocsp.der")).unwrap().len() > 10_000);
    let shown = |flags| scene.s_client_echo(server.address, &chain, flags).unwrap();
    assert_mentions(&shown("-status -ocsp_check_leaf"), &["Cert Status: good", "Verification: OK"]);
    assert!(!shown("").contains("Cert Status"));
    scene.echo(server.address, &chain.trust());
    server.assert_metrics(&["kemward_ocsp_expiry_timestamp_seconds{file=\"ocsp.der\"} "]);

    let earlier = fs::read(scene.path("ocsp.der")).unwrap();
    let mut forged = earlier.clone();
    let next_update = forged.windows(4).position(|bytes| bytes == [0xa0, 0x11, 0x18, 0x0f]).unwrap() + 4;
    forged[next_update..][..4].copy_from_slice(b"2049");
    let unusable: [&dyn Fn(); 3] =
        [&|| scene.write("ocsp.der", "<html>try later"), &|| scene.write("ocsp.der", &forged), &|| {
            respond("", "0x0abc")
        }];
    for spoil in unusable {
        server.reloaded("ocsp.der", "failed", spoil);
        assert_mentions(&shown("-status -ocsp_check_leaf"), &["Cert Status: good", "Verification: OK"]);
    }
    server.reloaded("ocsp.der", "ok", || respond("R\t490101000000Z\t250101000000Z", "0x0abc"));
    server.reloaded("ocsp.der", "failed", || scene.write("ocsp.der", earlier));
    assert_mentions(&shown("-status"), &["Cert Status: revoked"]);
}

#[test]
fn a_certificate_that_the_policy_rules_out_holds_up_no_crl() {
    let scene = Scene::new();
    let (safe, classical, authority) = (scene.chain("ML-DSA-44"), scene.chain("P-256"), scene.authority(""));
    let user = scene.issue(&authority, "user --client");
    let put =
        |chain: &Chain| scene.write("both.pem", scene.read(&chain.key) + &scene.read(&chain.certificates));
    let publish = || drop(succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl.pem"))));
    put(&safe);
    publish();
    let routes = format!(
        "cert = 'both.pem'\nkey = 'both.pem'\nrequire = 'all'\n[[listener]]\n\
         [[listener.route]]\nserver-name = 'first.example'\nshares-backend = true\n\
         [[listener.route]]\nclient-ca = '{}'\ncrl = 'crl.pem'",
        user.root
    );
    scene.write("serve.toml", routes);
    let backend = Backend::echo();
    let server = scene.serve(&format!("--config serve.toml --to {}", backend.address));
    let flags = format!("{} {}", safe.trust(), user.present());
    scene.echo(server.address, &flags);

    succeed(&mut scene.kemward(&format!("ca revoke {authority} {}", user.certificates)));
    server.reloaded("both.pem", "failed", || put(&classical));
    server.reloaded("crl.pem", "ok", publish);
    assert_fails_saying(&scene.connect(server.address, &flags).0, &["certificate_revoked"]);
    server.reloaded("both.pem", "failed", || server.signal("HUP"));
    server.reloaded("both.pem", "ok", || put(&safe));
}

#[test]
fn a_listener_that_has_left_the_file_still_takes_up_a_new_crl() {
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("P-256"), scene.authority("--algorithm P-256"));
    let (user, backend) = (scene.issue(&authority, "user --client"), Backend::echo());
    let publish = || drop(succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl.pem"))));
    publish();
    scene.write("serve.toml", "listen = '127.0.0.1:0'");
    let server = Process::spawn(&mut scene.kemward(&format!(
        "serve --config serve.toml {} --to {} --client-ca {} --crl crl.pem",
        chain.present(),
        backend.address,
        user.root
    )));
    let (address, flags) =
        (server.wait_for_address("listening on "), format!("{} {}", chain.trust(), user.present()));
    scene.write("serve.toml", "listen = '127.0.0.2:0'");
    assert_mentions(&server.wait_for_line("takes a restart"), &["reload", "failed"]);
    scene.echo(address, &flags);

    succeed(&mut scene.kemward(&format!("ca revoke {authority} {}", user.certificates)));
    publish();
    eventually(|| scene.connect(address, &flags).0.stderr.contains("certificate_revoked").then_some(()))
        .unwrap();
}
