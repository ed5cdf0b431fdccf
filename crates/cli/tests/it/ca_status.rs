//! How other software learns from the CA whether a certificate is revoked: OCSP responses and distribution points.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use kemward_testkit::{Finished, peers, run};

use crate::support::backend::Backend;
use crate::support::desk::Desk;
use crate::support::{assert_fails_saying, assert_mentions};

fn openssl(desk: &Desk, arguments: &str) -> Finished {
    run(desk.command(peers::openssl().unwrap(), arguments).env("no_proxy", "*"), b"")
}

/// Writes a response about `NAME.pem`, which OpenSSL must verify, and returns what OpenSSL says of it.
#[track_caller]
fn status(desk: &Desk, name: &str) -> String {
    desk.ok(&format!("ca ocsp ca {name}.pem --out {name}.ocsp"));
    desk.write(
        "issuer.pem",
        desk.read(&format!("{name}.pem")).split_once("-----END CERTIFICATE-----").unwrap().1,
    );
    let about = format!("-issuer issuer.pem -cert {name}.pem -CAfile ca/root.pem");
    let checked = openssl(desk, &format!("ocsp -respin {name}.ocsp -no_nonce {about}"));
    assert!(checked.status.success() && checked.stderr.contains("Response verify OK"), "{checked:#?}");
    checked.stdout
}

#[test]
fn openssl_verifies_ocsp_responses_from_present_and_retired_intermediates() {
    for algorithm in ["ML-DSA-65", "P-256"] {
        let Some(desk) = Desk::new() else { return };
        desk.ok(&format!("ca init ca --algorithm {algorithm}"));
        desk.ok("ca issue ca localhost --out old");
        fs::copy(desk.path("ca/intermediate.pem"), desk.path("retired.pem")).unwrap();
        desk.ok("ca renew ca");
        desk.ok("ca issue ca localhost --out new");
        assert_mentions(&status(&desk, "old"), &["old.pem: good", "Next Update"]);
        assert_mentions(&status(&desk, "new"), &["new.pem: good"]);

        let server = desk.serve("--cert new.pem --key new.key --ocsp new.ocsp");
        let client =
            format!("s_client -connect {} -status -CAfile ca/root.pem -verify_return_error", server.address);
        assert_mentions(&openssl(&desk, &client).stdout, &["Cert Status: good", "Verification: OK"]);

        desk.ok("ca revoke ca new.pem --reason key-compromise");
        assert_mentions(&status(&desk, "new"), &["new.pem: revoked", "keyCompromise"]);
        desk.ok("ca revoke ca retired.pem");
        assert_mentions(&status(&desk, "old"), &["old.pem: revoked"]);
    }
}

#[test]
fn ocsp_vouches_for_no_foreign_or_unrecorded_certificate_and_replaces_no_other_file() {
    let Some(desk) = Desk::new() else { return };
    desk.ok("ca init ca");
    desk.ok("ca issue ca localhost --out server");
    let ocsp = |arguments: &str| desk.run(&format!("ca ocsp ca {arguments}"));
    assert_fails_saying(&ocsp("server.pem --out server.key"), &["exists"]);
    assert_fails_saying(&ocsp("server.pem --out ca/root.key --force"), &["belongs to"]);
    assert_fails_saying(&ocsp("ca/root.pem --out out"), &["exactly one"]);
    let foreign = desk.chain("P-256").certificates;
    assert_fails_saying(&ocsp(&format!("{foreign} --out out")), &["not from this authority"]);
    fs::remove_dir_all(desk.path("ca/issued")).unwrap();
    assert_fails_saying(&ocsp("server.pem --out out"), &["not in the authority's records"]);
    assert!(!desk.path("out").exists());
}

#[test]
fn openssl_downloads_the_crl_that_a_certificate_points_to() {
    for (place, renews) in [("ca.crl", false), ("lists/", true)] {
        let Some(desk) = Desk::new() else { return };
        let root = desk.path("");
        let web = Backend::new(move |mut stream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
            let body = fs::read(root.join(&path[1..])).unwrap();
            write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        assert_fails_saying(&desk.run("ca init ca --crl-url pki.example/crl"), &["http://"]);
        desk.ok(&format!("ca init ca --crl-url http://{}/{place}", web.address));
        desk.ok("ca issue ca a.example --out a");
        if renews {
            desk.ok("ca renew ca");
        }
        desk.ok("ca issue ca b.example --out b");
        let verify = |name: &str| {
            desk.ok(&format!("ca crl ca --out crl.pem --der {place}"));
            let chain = format!("-CAfile ca/root.pem -untrusted {name}.pem {name}.pem");
            let checked = openssl(&desk, &format!("verify -crl_check -crl_download {chain}"));
            checked.stdout + &checked.stderr
        };
        assert_eq!(verify("a"), "a.pem: OK\n");
        desk.ok("ca revoke ca a.pem");
        assert_mentions(&verify("a"), &["certificate revoked"]);
        assert_eq!(verify("b"), "b.pem: OK\n");
    }
}
