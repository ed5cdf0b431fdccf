//! What the commands say about a certificate of one's own, and that they serve the odd ones.

use kemward_testkit::{cases, peers, succeed};

use crate::ca::ca_says;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

fn scene_of(name: &str) -> Option<Scene> {
    let scene = Scene::new();
    for entry in cases(name)?.read_dir().unwrap().map(Result::unwrap) {
        scene.write(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    Some(scene)
}

#[test]
fn a_certificate_for_the_other_role_gets_a_warning_that_names_the_usage() {
    let Some(scene) = scene_of("wrong-purpose") else { return };
    for (command, right, wrong, usage) in [
        ("serve", "server", "client", "lacks serverAuth"),
        ("tunnel --listen 127.0.0.1:0 --to 127.0.0.1:1 --ca ca.pem", "client", "server", "lacks clientAuth"),
    ] {
        let check = |name| {
            let finished = scene.run(&format!("{command} --check --cert {name}.pem --key leaf.key"));
            assert!(finished.status.success(), "{finished:#?}");
            finished.stderr
        };
        assert_mentions(&check(wrong), &[&format!("{wrong}.pem"), usage]);
        assert!(!check(right).contains("EKU"));
    }
}

#[test]
fn a_chain_with_an_expired_cross_certificate_is_served() {
    let Some(scene) = scene_of("expired-cross") else { return };
    let server = scene.serve("--cert chain.pem --key leaf.key");
    let connect =
        |roots| scene.run(&format!("connect {} --name www.example.com --ca {roots}", server.address));
    let trusting = connect("ca.pem");
    assert!(trusting.status.success(), "{trusting:#?}");
    assert_fails_saying(&connect("old-ca.pem"), &["expired"]);
    assert_fails_saying(&scene.run("serve --check --cert expired-leaf.pem --key leaf.key"), &["expired"]);
}

#[test]
fn a_restricted_pss_key_signs_the_handshake_with_its_own_hash() {
    let scene = Scene::new();
    let Some(openssl) = peers::openssl() else { return };
    let make = "req -config /dev/null -x509 -noenc -subj /CN=a -keyout key -out pem -sha384 -newkey rsa-pss \
        -pkeyopt rsa_keygen_bits:2048 -pkeyopt rsa_pss_keygen_md:sha384 -pkeyopt rsa_pss_keygen_mgf1_md:sha384";
    succeed(&mut scene.command(openssl, make));
    let server = scene.serve("--cert pem --key key");
    let connect = format!("s_client -connect {} -CAfile pem -verify_return_error", server.address);
    assert_mentions(
        &succeed(&mut scene.command(peers::openssl().unwrap(), &connect)),
        &["rsa_pss_pss_sha384"],
    );
}

#[test]
fn a_server_certificate_of_over_825_days_gets_a_warning() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    for command in ["issue ca a.example --out web", "sign ca public --name a.example --out signed.pem"] {
        for (flags, warns) in [("--days 900", true), ("--days 824", false), ("--days 900 --client", false)] {
            let said = ca_says(&scene, &format!("{command} --force {flags}"));
            assert_eq!(said.contains("over 825 days, so Apple's clients"), warns, "{said}");
        }
        let key = kemward_pki::files::read_public_key(scene.path("web.key")).unwrap();
        scene.write("public", kemward_pki::files::public_key_pem(&key));
    }
}
