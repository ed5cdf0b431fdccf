//! `kemward ca import`, under CAs that OpenSSL made, and the subjects and roles of what a CA issues.

use std::path::Path;

use kemward_testkit::{peers, succeed};

use crate::ca::{ca, ca_says, openssl_accepts};
use crate::support::desk::Desk;
use crate::support::{assert_fails_saying, assert_mentions};

const EC: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const CA: &str = "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign,cRLSign\n";

/// Makes NAME.pem and NAME.key. `extensions` are lines of OpenSSL's configuration, and `flags` name any issuer.
fn tier(desk: &Desk, name: &str, key: &str, extensions: &str, flags: &str) {
    // This mask makes a BMPString of each value, as some older CAs have.
    let settings = "[req]\ndistinguished_name=dn\nx509_extensions=ext\nstring_mask=MASK:0x800\n[dn]\n[ext]";
    desk.write("tier.cnf", format!("{settings}\n{extensions}\n"));
    let days = if flags.contains("-not_after") { "" } else { "-days 100" };
    desk.openssl(&format!(
        "req -x509 -config tier.cnf -newkey {key} -noenc -keyout {name}.key -out {name}.pem {days} \
         -subj /DC=example/O=Corp/CN={name} {flags}"
    ));
}

fn under(issuer: &str) -> String {
    format!("-CA {issuer}.pem -CAkey {issuer}.key")
}

fn bundle(desk: &Desk, names: &[&str]) {
    desk.write("chain.pem", String::from_iter(names.iter().map(|name| desk.read(&format!("{name}.pem")))));
}

/// Imports a root, a policy CA and an issuing CA as `ca`, each with these further extensions.
fn three_tiers(desk: &Desk, [root, policy, issuing]: [&str; 3]) -> String {
    tier(desk, "root", EC, &format!("{CA}{root}"), "");
    tier(desk, "policy", EC, &format!("{CA}{policy}"), &under("root"));
    tier(desk, "issuing", EC, &format!("{CA}{issuing}"), &under("policy"));
    bundle(desk, &["policy", "root", "issuing"]);
    ca_says(desk, "import ca --cert chain.pem --key issuing.key --force")
}

#[track_caller]
fn assert_issues(desk: &Desk, arguments: &str, flags: &str) {
    ca_says(desk, &format!("issue ca {arguments} --out leaf --force"));
    // With this policy, OpenSSL applies the policy constraints and asks for nothing more.
    let flags = format!("-policy_check -policy 2.5.29.32.0 {flags}");
    assert_eq!(openssl_accepts(desk, "root.pem", "leaf.pem", &flags), Some(true));
    desk.ok("cert verify leaf.pem --ca root.pem");
}

fn show(desk: &Desk, flags: &str) -> String {
    desk.openssl(&format!("x509 -in leaf.pem -noout {flags}"))
}

#[test]
fn three_tiers_in_a_p7b_issue_serve_and_revoke() {
    let Some(desk) = Desk::new() else { return };
    tier(&desk, "root", "rsa:2048", CA, "-sha1");
    tier(&desk, "policy", "ec -pkeyopt ec_paramgen_curve:P-384", CA, &under("root"));
    tier(&desk, "issuing", "rsa:2048", &format!("{CA}subjectKeyIdentifier=0102030405"), &under("policy"));
    bundle(&desk, &["root", "issuing", "policy", "root"]);
    desk.openssl("crl2pkcs7 -nocrl -certfile chain.pem -outform DER -out chain.p7b");
    let said = ca_says(&desk, "import ca --cert chain.p7b --key issuing.key");
    assert_mentions(
        &said,
        &["RSA key of \"CN=root,O=Corp,DC=example\"", "no chain from this authority is quantum-safe"],
    );
    assert_eq!(desk.read("ca/format"), "kemward-ca 2\n");

    assert_issues(&desk, "localhost --algorithm ML-DSA-44", "-purpose sslserver -verify_hostname localhost");
    assert_eq!(desk.read("leaf.pem").matches("BEGIN").count(), 3);
    assert_mentions(&show(&desk, "-ext authorityKeyIdentifier"), &["01:02:03:04:05"]);
    assert_mentions(&show(&desk, "-issuer -nameopt show_type"), &["BMPSTRING"]);
    let server = desk.serve("--cert leaf.pem --key leaf.key");
    assert_eq!(
        desk.connect(server.address, "--ca root.pem --name localhost").1["verdict"],
        "key-exchange-only"
    );
    assert_fails_saying(&ca(&desk, "issue ca localhost --out long --days 200"), &["outlive"]);

    let crl_accepts = || {
        assert!(!ca_says(&desk, "crl ca --out crl.pem").contains("--root-key"));
        openssl_accepts(&desk, "root.pem", "leaf.pem", "-crl_check -CRLfile crl.pem")
    };
    assert_eq!(crl_accepts(), Some(true));
    ca_says(&desk, "revoke ca leaf.pem");
    assert_eq!(crl_accepts(), Some(false));
    assert_eq!(desk.json("ca list ca --json")[2]["state"], "revoked");
    for command in ["renew ca", "renew ca --root-key root.key", "crl ca --out crl.pem --root-key root.key"] {
        assert_fails_saying(&ca(&desk, command), &["was imported", "ca import --renew"]);
    }
}

#[test]
fn a_root_may_issue_directly() {
    let Some(desk) = Desk::new() else { return };
    tier(&desk, "root", "ML-DSA-44", &CA.replace("TRUE", "TRUE,pathlen:0"), "");
    assert!(!ca_says(&desk, "import ca --cert root.pem --key root.key").contains("classical"));
    assert_issues(&desk, "a.example --server --client", "-purpose sslclient");
    assert_eq!(openssl_accepts(&desk, "root.pem", "leaf.pem", "-purpose sslserver"), Some(true));
    assert_eq!(desk.read("leaf.pem").matches("BEGIN").count(), 1);
    let list = desk.json("ca list ca --json");
    assert_eq!([&list[0]["kind"], &list[1]["kind"]], ["root", "server-client"]);
    for root in ["root.pem", list[0]["serial"].as_str().unwrap()] {
        assert_fails_saying(&ca(&desk, &format!("revoke ca {root}")), &["a root cannot be revoked"]);
    }
    ca_says(&desk, "revoke ca leaf.pem");
    ca_says(&desk, "crl ca --out crl.pem");
    assert_fails_saying(&desk.run("cert verify leaf.pem --ca root.pem --crl crl.pem"), &["revoked"]);
}

#[test]
fn the_constraints_of_every_tier_hold() {
    let Some(desk) = Desk::new() else { return };
    let names = "nameConstraints=critical,permitted;DNS:corp.example,permitted;dirName:base\n[base]\nDC=example\nO=Corp";
    let said = three_tiers(&desk, ["extendedKeyUsage=serverAuth", names, ""]);
    assert_mentions(&said, &["lacks clientAuth"]);
    assert_issues(&desk, "db.corp.example", "-purpose sslserver");
    assert_mentions(&show(&desk, "-subject"), &["DC=example, O=Corp, CN=db.corp.example"]);
    assert_issues(&desk, "10.0.0.5", "");
    assert_issues(&desk, "db.corp.example --subject CN=db,OU=x,O=Corp,DC=example", "");
    for (arguments, cause) in [
        ("db.other.example", "name constraints"),
        ("db.corp.example --subject CN=db,O=Other", "name constraints"),
        ("10.0.0.5 --subject CN=db.other.example,O=Corp,DC=example", "name constraints"),
        ("db.corp.example --subject CN=issuing,O=Corp,DC=example", "subject is that of a CA"),
        ("db.corp.example --server --client", "lacks clientAuth"),
    ] {
        assert_fails_saying(&ca(&desk, &format!("issue ca {arguments} --out refused")), &[cause]);
    }
    assert_eq!(desk.path("ca/issued").read_dir().unwrap().count(), 3);
}

#[test]
fn a_leaf_gets_policies_only_where_the_path_requires_them() {
    let Some(desk) = Desk::new() else { return };
    let long = "1.3.6.1.4.1.311.21.8.11111111.12222222.13333333.14444444.15555555.166.1.400.12345678";
    let issuing = format!("certificatePolicies=1.2.3.2,1.2.3.9\npolicyMappings=1.2.3.2:{long}");
    let policy = "certificatePolicies=1.2.3.1,1.2.3.2";
    three_tiers(
        &desk,
        ["", &format!("{policy}\npolicyConstraints=critical,requireExplicitPolicy:0"), &issuing],
    );
    assert_issues(&desk, "a.example", "");
    let policies = show(&desk, "-ext certificatePolicies");
    assert!(policies.contains(long) && policies.matches("Policy:").count() == 1, "{policies}");
    three_tiers(&desk, ["", policy, policy]);
    assert_issues(&desk, "a.example", "");
    assert!(!show(&desk, "-text").contains("Policy:"));
}

#[test]
fn what_cannot_issue_is_refused_with_the_cause() {
    let Some(desk) = Desk::new() else { return };
    tier(&desk, "root", EC, &CA.replace("TRUE", "TRUE,pathlen:1"), "");
    let refused = |names: &[&str], key: &str, cause: &str| {
        bundle(&desk, names);
        assert_fails_saying(&ca(&desk, &format!("import ca --cert chain.pem --key {key}.key")), &[cause]);
        assert!(!desk.path("ca").exists());
    };
    for (extensions, flags, cause) in [
        ("basicConstraints=CA:FALSE", "", "is not a CA"),
        ("basicConstraints=CA:TRUE\nkeyUsage=digitalSignature", "", "keyCertSign"),
        (&format!("{CA}extendedKeyUsage=codeSigning"), "", "lacks serverAuth"),
        (&format!("{CA}1.2.3.4=critical,DER:0500"), "", "unknown critical extension"),
        (CA, "-not_before 20200101000000Z -not_after 20210101000000Z", "expired"),
    ] {
        tier(&desk, "sub", EC, extensions, &format!("{} {flags}", under("root")));
        refused(&["sub", "root"], "sub", cause);
    }
    tier(&desk, "sub", EC, CA, &under("root"));
    tier(&desk, "deep", EC, CA, &under("sub"));
    refused(&["sub", "root"], "deep", "does not match");
    refused(&["sub"], "sub", "add every CA up to the root");
    refused(&["deep", "sub", "root"], "deep", "longer than");
    tier(&desk, "root", EC, CA, "");
    refused(&["sub", "root"], "sub", "does not verify");
}

#[test]
fn a_ca_that_may_not_sign_crls_writes_none() {
    let Some(desk) = Desk::new() else { return };
    tier(&desk, "root", EC, &CA.replace(",cRLSign", ""), "");
    assert_mentions(&ca_says(&desk, "import ca --cert root.pem --key root.key"), &["cRLSign"]);
    assert_fails_saying(&ca(&desk, "crl ca --out crl.pem"), &["cRLSign"]);
}

#[test]
fn a_protected_key_stays_protected_and_a_successor_keeps_the_records() {
    let Some(desk) = Desk::new() else { return };
    tier(&desk, "root", EC, CA, "");
    tier(&desk, "first", EC, CA, &under("root"));
    desk.openssl(
        "pkcs12 -export -in first.pem -inkey first.key -certfile root.pem -passout pass:word -out ca.p12",
    );
    let with_word = |arguments: &str| succeed(desk.kemward(arguments).env("KEMWARD_PASSPHRASE", "word"));
    with_word("ca import ca --cert ca.p12");
    desk.openssl("pkey -in ca/intermediate.key -passin pass:word");
    assert_mentions(&desk.read("ca/intermediate.key"), &["ENCRYPTED"]);
    with_word("ca issue ca old.example --out old");

    tier(&desk, "second", EC, CA, &under("root"));
    bundle(&desk, &["second", "root"]);
    assert_fails_saying(&ca(&desk, "import ca --cert chain.pem --key second.key"), &["--renew"]);
    with_word("ca import ca --cert chain.pem --key second.key --renew");
    assert_mentions(&desk.read("ca/intermediate.key"), &["ENCRYPTED"]);
    with_word("ca issue ca new.example --out new");
    ca_says(&desk, "revoke ca old.pem");
    with_word("ca crl ca --out crl.pem");
    desk.ok("cert verify new.pem --ca root.pem --crl crl.pem");
    assert_fails_saying(&desk.run("cert verify old.pem --ca root.pem --crl crl.pem"), &["was revoked"]);

    ca_says(&desk, "revoke ca second.pem");
    desk.openssl(&format!("x509 -in second.pem {} -set_serial 7 -out again.pem", under("root")));
    bundle(&desk, &["again", "root"]);
    assert_fails_saying(
        &ca(&desk, "import ca --cert chain.pem --key second.key --renew"),
        &["revoked issuing CA"],
    );
    tier(&desk, "other", EC, CA, "");
    assert_fails_saying(&ca(&desk, "import ca --cert other.pem --key other.key --renew"), &["another root"]);
}

#[test]
fn a_ca_from_keytool_is_imported() {
    let Some(desk) = Desk::new().filter(|_| peers::keytool().is_some()) else { return };
    desk.write("word", "secret");
    let pair =
        "-J-XX:TieredStopAtLevel=1 -genkeypair -keystore ca.jks -storepass secret -keyalg EC -alias ca";
    succeed(&mut desk.command(peers::keytool().unwrap(), &format!("{pair} -dname CN=ca,O=Corp -ext bc:c")));
    ca_says(&desk, "import ca --cert ca.jks --passphrase-file word");
    ca_says(&desk, "issue ca a.example --out leaf --passphrase-file word");
    desk.openssl("verify -CAfile ca/root.pem -purpose sslserver leaf.pem");
}

#[test]
fn a_folder_of_format_2_keeps_working() {
    let Some(desk) = Desk::new() else { return };
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../pki/tests/samples/ca-2");
    succeed(desk.command(std::process::Command::new("cp"), "-R").arg(sample).arg("ca"));
    desk.write("root.pem", desk.read("ca/root.pem"));
    assert_eq!(desk.json("ca list ca --json")[2]["names"][0], "sample.example");
    assert_issues(&desk, "a.example", "");
}

#[test]
fn subjects_are_read_in_each_form_that_people_type() {
    let Some(desk) = Desk::new() else { return };
    ca_says(&desk, "init ca --algorithm P-256");
    let issue = |subject: &str| {
        kemward_testkit::run(
            desk.kemward("ca issue ca a.example --out leaf --force --subject").arg(subject),
            b"",
        )
    };
    for typed in [
        r"CN=Zoë,O=Acme\, Inc.,C=DE",
        r"cn = Zo\C3\AB , O=Acme\2c Inc., C=DE",
        r#"CN=Zoë, O="Acme, Inc.", 2.5.4.6=#13024445"#,
        "/C=DE/O=Acme, Inc./CN=Zoë",
    ] {
        assert!(issue(typed).status.success(), "{typed}");
        let shown = show(&desk, "-subject -nameopt RFC2253,-esc_msb");
        assert_eq!(shown.trim(), r"subject=CN=Zoë,O=Acme\, Inc.,C=DE", "{typed}");
    }
    for (typed, cause) in [
        ("", "empty part"),
        ("web", "where an attribute"),
        ("O=Acme, Inc.,CN=a", "backslash"),
        ("CN=", "no value"),
        ("C=Germany", "two letters"),
        (r"CN=a\00b", "cannot hold"),
        (&format!("CN={}", "a".repeat(65)), "over 64"),
    ] {
        assert_fails_saying(&issue(typed), &[cause]);
    }
    desk.openssl("req -new -key leaf.key -subj /CN=b.example -out b.csr");
    ca_says(&desk, "sign ca b.csr --out leaf.pem --force --server --client --subject CN=b+UID=7,O=Corp");
    assert_mentions(
        &show(&desk, "-text"),
        &["O=Corp, CN=b + UID=7", "Server Authentication, TLS Web Client"],
    );
}
