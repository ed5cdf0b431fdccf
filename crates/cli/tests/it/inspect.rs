//! `kemward inspect`, on files that OpenSSL 3.6 and other vendors made.

use std::fs;
use std::path::Path;

use kemward_testkit::vectors;
use serde_json::{Value, json};

use crate::support::desk::Desk;
use crate::support::{assert_fails_saying, assert_mentions, assert_report};

const P256: &str = "ec -pkeyopt group:P-256";
const CA: &str = "-addext basicConstraints=critical,CA:TRUE";

fn make(desk: &Desk, name: &str, issuer: &str, key: &str, flags: &str) {
    let signer = if issuer == name { String::new() } else { format!("-CA {issuer}.pem -CAkey {issuer}.key") };
    desk.openssl(&format!(
        "req -config /dev/null -x509 -noenc -subj /CN={name} -newkey {key} -keyout {name}.key -out {name}.pem {signer} {flags}"
    ));
}

fn tiers(desk: &Desk, [root, middle, leaf]: [&str; 3]) {
    make(desk, "root", "root", root, CA);
    make(desk, "middle", "root", middle, CA);
    make(
        desk,
        "leaf",
        "middle",
        leaf,
        "-addext subjectAltName=DNS:db.example,IP:10.0.0.5 -set_serial 0xabc1",
    );
}

fn inspect(desk: &Desk, files: &str) -> Value {
    desk.write("joined", files.split(' ').map(|file| desk.read(file)).collect::<String>());
    desk.json("inspect joined --json")
}

#[test]
fn names_the_link_that_is_not_quantum_safe() {
    let Some(desk) = Desk::new() else { return };
    tiers(&desk, [P256, "ML-DSA-44", "ML-DSA-44"]);
    let report = inspect(&desk, "leaf.pem middle.pem");
    let link = "the signature on \"CN=middle\" is ecdsa-with-SHA256, which is classical";
    assert_report(&report, json!({"quantum_safe": false, "weak_links": [link], "warnings": []}));
    let fingerprint =
        desk.openssl("x509 -in leaf.pem -noout -fingerprint -sha256").replace(':', "").to_lowercase();
    assert_report(
        &report["items"][0],
        json!({"kind": "certificate", "role": "leaf", "issuer": "CN=middle", "names": ["db.example", "10.0.0.5"],
               "serial": "abc1", "key_algorithm": "ML-DSA-44", "quantum_safe": true,
               "sha256": fingerprint.trim().rsplit('=').next()}),
    );
    assert_mentions(&desk.ok("inspect joined"), &["Quantum-safe: no", link]);

    tiers(&desk, ["ML-DSA-44"; 3]);
    assert_report(
        &inspect(&desk, "leaf.pem middle.pem leaf.key"),
        json!({"quantum_safe": true, "warnings": []}),
    );
}

#[test]
fn warns_of_what_will_hurt_a_chain() {
    let Some(desk) = Desk::new() else { return };
    let warnings = |files| inspect(&desk, files)["warnings"].to_string();
    tiers(&desk, ["ML-DSA-65"; 3]);
    assert_mentions(&warnings("leaf.pem middle.pem"), &["first window"]);
    assert_mentions(&warnings("middle.pem leaf.pem"), &["out of order"]);
    assert_mentions(&warnings("leaf.pem root.key"), &["matches none"]);
    tiers(&desk, ["SLH-DSA-SHA2-128f"; 3]);
    assert_mentions(&warnings("leaf.pem middle.pem"), &["32768", "JDK"]);
    make(&desk, "middle", "root", "SLH-DSA-SHA2-128f", CA);
    assert_mentions(&warnings("leaf.pem middle.pem"), &["does not match the key"]);
    make(&desk, "old", "old", P256, "-not_before 20200101000000Z -not_after 20210101000000Z");
    assert_mentions(&warnings("old.pem"), &["expired", "2021-01-01"]);
}

#[test]
fn explains_requests_and_crls_in_pem_and_der() {
    let Some(desk) = Desk::new() else { return };
    tiers(&desk, [P256, "ML-DSA-44", P256]);
    desk.write("index", "");
    desk.write("config", "[ca]\ndefault_ca=a\n[a]\ndatabase=index\ndefault_md=default\ndefault_crl_days=1\n");
    let authority = "ca -config config -cert middle.pem -keyfile middle.key";
    desk.openssl(&format!("{authority} -revoke leaf.pem"));
    desk.openssl(&format!("{authority} -gencrl -out list"));
    for form in ["PEM", "DER"] {
        desk.openssl(&format!("crl -in list -outform {form} -out crl"));
        assert_report(
            &desk.json("inspect crl --json")["items"][0],
            json!({"kind": "crl", "issuer": "CN=middle", "serials": ["abc1"], "quantum_safe": true}),
        );
        desk.openssl(&format!(
            "req -config /dev/null -new -key leaf.key -subj /CN=new -addext subjectAltName=DNS:a.example -outform {form} -out csr"
        ));
        assert_report(
            &desk.json("inspect csr --json")["items"][0],
            json!({"kind": "request", "names": ["a.example"], "key_algorithm": "P-256", "quantum_safe": false}),
        );
        assert_eq!(desk.ok("key public csr"), desk.openssl("pkey -in leaf.key -pubout"));
    }
}

#[test]
fn explains_algorithms_that_we_cannot_use() {
    let Some(desk) = Desk::new() else { return };
    for (key, name) in [("ed448", "Ed448"), ("ec -pkeyopt group:brainpoolP256r1", "brainpoolP256r1")] {
        make(&desk, "odd", "odd", key, "");
        for file in ["odd.pem", "odd.key"] {
            let report = inspect(&desk, file);
            assert_report(&report["items"][0], json!({"key_algorithm": name, "quantum_safe": false}));
            assert_mentions(&report["warnings"].to_string(), &["cannot be used"]);
        }
    }
    let Some(folder) = vectors("ietf-hackathon-r5/bc") else { return };
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let certificates: Vec<_> = files.filter(|path| path.to_string_lossy().ends_with("_ta.der")).collect();
    assert!(certificates.iter().any(|path| path.to_string_lossy().contains("brainpool")));
    for path in certificates {
        fs::copy(&path, desk.path("vendor")).unwrap();
        assert_eq!(desk.json("inspect vendor --json")["quantum_safe"], true, "{}", path.display());
    }
}

#[test]
fn shows_no_secret_and_no_control_character() {
    let Some(desk) = Desk::new() else { return };
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/resumption-1");
    desk.ok("key generate --algorithm ML-DSA-44 --out key");
    fs::copy(samples.join("tickets.key"), desk.path("tickets")).unwrap();
    fs::copy(samples.join("session"), desk.path("session")).unwrap();
    for (file, kind) in [("key", "private_key"), ("tickets", "ticket_keys"), ("session", "sessions")] {
        let report = desk.json(&format!("inspect {file} --json"));
        assert_eq!(report["items"][0]["kind"], kind);
        let shown = desk.ok(&format!("inspect {file}")) + &report.to_string();
        let secret = kemward_pki::files::labels(desk.path(file)).unwrap().remove(0);
        let secret = kemward_pki::files::read_labelled(desk.path(file), &secret).unwrap().remove(0);
        assert!(secret.windows(8).all(|piece| !shown.contains(&hex::encode(piece))), "{shown}");
        assert!(desk.read(file).lines().all(|line| !shown.contains(line)), "{shown}");
    }

    let odd = "\x1b[2J\u{202e}x";
    desk.openssl(&format!(
        "req -config /dev/null -x509 -key key -utf8 -subj /CN={odd} -addext subjectAltName=DNS:{odd} -out odd"
    ));
    desk.write("odd", desk.read("odd") + &format!("-----BEGIN {odd}-----\n-----END {odd}-----\n"));
    let finished = desk.run("inspect odd");
    assert!(finished.stderr.contains("block 2"), "{}", finished.stderr);
    let shown = finished.stdout + &finished.stderr;
    assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\u{202e}']), "{shown:?}");
}

#[test]
fn shows_every_name_of_a_request_whole_and_signing_repeats_them() {
    let Some(desk) = Desk::new() else { return };
    let mut names: Vec<_> = (0..198).map(|number| format!("n{number}.example")).collect();
    names.push(format!("{0}.{0}.{0}.bank.example", "a".repeat(63)));
    names.push(format!("spiffe://example.org/{}/admin", "a".repeat(200)));
    desk.ok("key generate --algorithm P-256 --out key");
    desk.ok(&format!("cert request {} --key key --out csr", names.join(" ")));
    desk.ok("ca init ca --algorithm P-256");
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let signed = desk.run("ca sign ca csr --out leaf").stderr;
    for shown in [&desk.ok("inspect csr"), &desk.ok("inspect leaf"), &desk.ok("ca list ca"), &signed] {
        assert_mentions(shown, &names);
    }
    assert_eq!(desk.json("inspect csr --json")["items"][0]["names"], json!(names));
    assert_mentions(&signed, &[desk.json("inspect leaf --json")["items"][0]["serial"].as_str().unwrap()]);

    // With no SAN, the common name is certified, however much of the subject comes before it.
    let padding = format!("/OU={}", "a".repeat(60)).repeat(4);
    desk.openssl(&format!("req -config /dev/null -new -key key -subj /CN=Bank.example{padding} -out csr"));
    assert_mentions(&desk.ok("inspect csr"), &["CN=Bank.example", "Host in subject"]);
    assert!(desk.run("ca sign ca csr --out leaf --force").stderr.contains("for bank.example."));
}

#[test]
fn no_name_passes_for_another() {
    let Some(desk) = Desk::new() else { return };
    desk.write(
        "config",
        "[req]\ndistinguished_name=dn\nprompt=no\nutf8=yes\nx509_extensions=x\n[dn]\nO=Müller 株式会社\nCN=b\u{430}nk.example\n\
         [x]\nsubjectAltName=@san\nnameConstraints=permitted;DNS:a.example,permitted;URI:a.example,permitted;IP:10.0.0.0/255.0.0.255\n\
         [san]\nDNS.1=b\u{430}nk.example\nDNS.2=a.example, b.example\nDNS.3=10.0.0.1\nemail.1=a@a.example\n\
         otherName.1=1.2.3.4;UTF8:admin@corp\n",
    );
    desk.openssl(&format!("req -config config -x509 -noenc -newkey {P256} -keyout key -out odd"));
    assert_report(
        &desk.json("inspect odd --json")["items"][0],
        json!({
            "subject": r"CN=b\u{430}nk.example,O=Müller 株式会社",
            "names": [
                r"DNS:b\xd0\xb0nk.example", r"DNS:a.example,\x20b.example", "DNS:10.0.0.1", "a@a.example",
                "othername:1.2.3.4:admin@corp"
            ],
            "permitted_names": ["a.example", "URI:a.example", "10.0.0.0/255.0.0.255"],
        }),
    );
}

#[test]
fn a_damaged_block_fails_after_the_others_are_explained() {
    let Some(desk) = Desk::new() else { return };
    tiers(&desk, ["ML-DSA-44"; 3]);
    desk.write("cut", desk.read("leaf.pem") + &desk.read("middle.pem")[..500]);
    let finished = desk.run("inspect cut");
    assert_eq!(finished.status.code(), Some(1));
    assert_mentions(&finished.stdout, &["CN=leaf", "Quantum-safe: cannot tell"]);
    assert_mentions(&finished.stderr, &["cut: block 2", "cut short"]);
    assert_fails_saying(&desk.run("inspect message"), &["message: no key"]);
}
