//! Settings that look like a guard and would not be one.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use kemward_testkit::{Process, succeed};

use super::assert_alive;
use crate::support::backend::{dial, drain};
use crate::support::{Scene, assert_fails_saying, assert_mentions};

/// A scene with a server's chain, and `ca.pem`, `other.pem` and `crl.pem` for its clients. Returns the command to check `serve.toml`.
fn scene() -> (Scene, String) {
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("P-256"), scene.authority("--algorithm P-256"));
    scene.write("ca.pem", scene.read(&format!("{authority}/root.pem")));
    scene.write("copy.pem", scene.read("ca.pem"));
    scene.write("other.pem", scene.read(&chain.root));
    scene.write("both.pem", scene.read("ca.pem") + &scene.read("other.pem"));
    succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl.pem")));
    let check = format!("serve --check --config serve.toml {}", chain.present());
    (scene, check)
}

fn two_routes(strict: &str, lax: &str) -> String {
    let route = |name, rules: &str| {
        let to = if rules.contains("to =") { "" } else { "\nto = 'localhost:1'" };
        format!("[[listener.route]]\nserver-name = '{name}'\n{}{to}\n", rules.replace("; ", "\n"))
    };
    format!("[[listener]]\n{}{}", route("strict", strict), route("lax", lax))
}

#[test]
fn a_way_round_a_guard_is_an_error_unless_the_laxer_side_shares_the_backend() {
    let (scene, check) = scene();
    let cases = [
        ("client-ca = 'ca.pem'", "tickets = 1", "client-ca"),
        ("client-ca = 'ca.pem'", "to = '127.0.0.1:1'", "client-ca"),
        ("client-ca = 'ca.pem'", "to = ['127.0.0.2:1', '[::1]:1']", "client-ca"),
        ("client-ca = 'ca.pem'; to = 'unix:app'", "to = 'unix:./x/../app'", "client-ca"),
        ("client-ca = 'ca.pem'", "client-ca = 'both.pem'", "client-ca"),
        ("client-ca = 'ca.pem'", "client-ca = 'ca.pem'; client-optional = true", "client-ca"),
        ("client-ca = 'ca.pem'; allow = 'a.example'", "client-ca = 'ca.pem'", "allow"),
        (
            "client-ca = 'ca.pem'; allow = 'a.example'",
            "client-ca = 'ca.pem'; allow = ['a.example', 'b']",
            "allow",
        ),
        ("client-ca = 'ca.pem'; allow = 'a.example'", "client-ca = 'ca.pem'; allow = '*.example'", "allow"),
        ("client-ca = 'ca.pem'; crl = 'crl.pem'", "client-ca = 'ca.pem'", "crl"),
    ];
    for (strict, lax, guard) in cases {
        let shares = |rules| format!("{rules}; shares-backend = true");
        for strict in [strict.into(), shares(strict)] {
            scene.write("serve.toml", two_routes(&strict, lax));
            assert_fails_saying(
                &scene.run(&check),
                &["line 2", &format!("round `{guard}`"), "shares-backend"],
            );
        }
        scene.write("serve.toml", two_routes(strict, &shares(lax)));
        let checked = scene.run(&check);
        assert!(checked.status.success() && !checked.stderr.contains("get round"), "{checked:#?}");
    }

    let same =
        two_routes("client-ca = 'ca.pem'; allow = ['a', 'b']", "client-ca = 'copy.pem'; allow = ['B', 'a']");
    for text in [same, two_routes("client-ca = 'ca.pem'", "to = 'localhost:2'")] {
        scene.write("serve.toml", text);
        succeed(&mut scene.kemward(&check));
    }
    scene.write(
        "serve.toml",
        "[listener]\nto = 'localhost:1'\n[[listener.route]]\nserver-name = 'a'\nclient-ca = 'ca.pem'",
    );
    assert_fails_saying(
        &scene.run(&check.replace("--check", "--listen 127.0.0.1:0")),
        &["line 3", "get round"],
    );
}

#[test]
fn a_lower_policy_or_another_listener_gets_one_warning_for_each_backend() {
    let (scene, check) = scene();
    let route = |at: usize| {
        let require = ["none", "key-exchange"][at % 2];
        format!(
            "[[listener.route]]\nserver-name = 'n{at}'\nto = 'localhost:{}'\nrequire = '{require}'\n",
            1 + at % 3
        )
    };
    let guarded = "[[listener]]\nlisten = '127.0.0.1:1'\nto = 'localhost:4'\nclient-ca = 'ca.pem'\n";
    let open = "[[listener]]\nlisten = '127.0.0.1:2'\nto = '127.0.0.1:4'\n";
    scene.write(
        "serve.toml",
        format!("{guarded}{open}[[listener]]\n{}", String::from_iter((0..1000).map(route))),
    );
    let checked = scene.run(&check);
    assert!(checked.status.success() && checked.stderr.lines().count() < 10, "{checked:#?}");
    assert_eq!(
        ["round `require`", "round `client-ca`"].map(|rule| checked.stderr.matches(rule).count()),
        [3, 1]
    );
}

#[test]
fn off_loopback_a_tunnel_lends_its_certificate_only_to_named_networks() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("P-256"), scene.client_chain("P-256"));
    let server = scene.serve_echo(&chain, &format!("--client-ca {}", user.root));
    let tunnel = format!("tunnel --to {} {}", server.address, chain.trust());
    for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:1"] {
        let check = format!("{tunnel} --check --listen {address}");
        succeed(&mut scene.kemward(&check));
        assert_fails_saying(&scene.run(&format!("{check} {}", user.present())), &["--allow-from"]);
        succeed(&mut scene.kemward(&format!("{check} {} --allow-from 10.0.0.0/8", user.present())));
    }
    let start = |network| {
        Process::spawn(
            &mut scene
                .kemward(&format!("{tunnel} --listen 127.0.0.1:0 {} --allow-from {network}", user.present())),
        )
    };
    let elsewhere = start("10.0.0.0/8");
    let mut stranger = dial(elsewhere.wait_for_address("listening on "));
    let _ = stranger.write_all(b"let me in");
    assert_eq!(drain(stranger).0, b"");
    elsewhere.wait_for_line("--allow-from");
    let here = start("127.0.0.0/8");
    assert_alive(&mut dial(here.wait_for_address("listening on ")), b"a friend");
    assert_eq!(server.backend.connections(), 1);
}

#[test]
fn a_key_log_is_made_private_and_files_that_anyone_can_write_are_warned_of() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("P-256"), scene.client_chain("P-256"));
    let check = format!("serve --check {} --client-ca {} --key-log secrets", chain.present(), user.root);
    assert!(!scene.run(&check).stderr.contains("can write") && !scene.path("secrets").exists());
    scene.write("secrets", "");
    for file in ["secrets", &chain.key, &user.root] {
        fs::set_permissions(scene.path(file), Permissions::from_mode(0o666)).unwrap();
    }
    let warnings =
        [&chain.key, &user.root].map(|file| format!("warning: everyone on this machine can write to {file}"));
    assert_mentions(&scene.run(&check).stderr, &[&warnings[0], &warnings[1]]);
    assert_eq!(fs::metadata(scene.path("secrets")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_mentions(
        &scene.run(&format!("cert verify {} --ca {}", user.certificates, user.root)).stderr,
        &[&warnings[1]],
    );
    assert_mentions(
        &scene.run(&format!("sign --key {} --out signature secrets", chain.key)).stderr,
        &[&warnings[0]],
    );
}
