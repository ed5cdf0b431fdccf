//! What `--check` finds that would otherwise show only when clients fail.

use kemward_testkit::{peers, succeed};

use crate::support::{Scene, assert_mentions};

fn warnings(scene: &Scene, command: &str) -> String {
    let finished = scene.run(&format!("{command} --check"));
    assert!(finished.status.success(), "{finished:#?}");
    finished.stderr.lines().filter(|line| line.contains("warning")).collect()
}

#[test]
fn a_root_with_no_crl_is_named() {
    let Some(_) = peers::openssl() else { return };
    let scene = Scene::new();
    let [staff, partners] = ["Staff", "Partners"].map(|name| {
        let authority = scene.authority("--algorithm P-256");
        succeed(&mut scene.kemward(&format!("ca crl {authority} --out {name}.crl")));
        scene.write(&format!("{name}.pem"), scene.read(&format!("{authority}/root.pem")));
        authority
    });
    scene.write("both.pem", scene.read("Staff.pem") + &scene.read("Partners.pem"));
    let serve = |flags: &str| warnings(&scene, &format!("serve --client-ca {flags}"));
    for complete in ["both.pem", "both.pem --crl Staff.crl --crl Partners.crl", "Staff.pem --crl Staff.crl"] {
        assert_eq!(serve(complete), "");
    }
    let subject = |file| {
        let printed = succeed(
            &mut scene.command(peers::openssl().unwrap(), &format!("x509 -noout -subject -in {file}")),
        );
        printed.rsplit("CN=").next().unwrap().trim().to_owned()
    };
    let named = ["both.pem: there is no CRL from the CA", &subject("Partners.pem")];
    assert_mentions(&serve("both.pem --crl Staff.crl"), &named);
    let tunnel = "tunnel --listen 127.0.0.1:0 --to localhost:1 --ca both.pem --crl Staff.crl";
    assert_mentions(&warnings(&scene, tunnel), &named);

    // A CA whose root has never signed a list has only its intermediate's list.
    for file in ["root.key", "root-crl"] {
        std::fs::remove_file(scene.path(&format!("{partners}/{file}"))).unwrap();
    }
    succeed(&mut scene.kemward(&format!("ca crl {partners} --out offline.crl")));
    assert_eq!(serve("Partners.pem --crl offline.crl"), "");
    assert_mentions(&serve("both.pem --crl Staff.crl --crl offline.crl"), &["unless their issuer is"]);
    let intermediate = |authority: &str| {
        let chain = scene.read(&scene.issue(authority, "someone --client").certificates);
        chain.split_once("-----END CERTIFICATE-----").unwrap().1.to_owned()
    };
    scene.write("all.pem", scene.read("both.pem") + &intermediate(&staff) + &intermediate(&partners));
    assert_eq!(serve("all.pem --crl Staff.crl --crl offline.crl"), "");
    assert_mentions(&serve("all.pem --crl offline.crl"), &[&subject("Staff.pem"), "refused; add the CRL"]);

    // The root's own list covers no client of its intermediate.
    scene.write("issuer.pem", intermediate(&staff));
    let flags = format!("all.pem --crl {staff}/root-crl --crl offline.crl");
    assert_mentions(&serve(&flags), &["no CRL", &subject("issuer.pem")]);
}

#[test]
fn a_public_listener_with_the_local_cas_certificate_is_named() {
    let scene = Scene::new();
    for address in ["0.0.0.0:8443", "[::]:8443"] {
        assert_mentions(
            &warnings(&scene, &format!("serve --listen {address}")),
            &[address, "local CA", "--cert"],
        );
    }
    assert_eq!(warnings(&scene, "serve --listen [::1]:8443"), "");
    assert_eq!(
        warnings(&scene, &format!("serve --listen 0.0.0.0:8443 {}", scene.chain("ML-DSA-44").present())),
        ""
    );
}
