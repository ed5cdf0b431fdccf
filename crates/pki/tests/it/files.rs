//! Key and certificate files as other programs and people leave them.

use std::fs;
use std::time::SystemTime;

use base64ct::{Base64, Encoding};
use kemward_pki::files::{
    IfExists, KeyFile, read_certificates, read_labelled, read_private_key, read_public_key, write_secret,
};
use kemward_pki::inspect::explain;
use kemward_pki::{CertificateDer, Credential, Trust};
use kemward_testkit::vectors;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn loads_each_form_of_key_that_openssl_writes() {
    let Some(mint) = Mint::new() else { return };
    let ml_dsa = ["seed-only", "priv-only", "seed-priv", "bare-seed", "bare-priv", "oqskeypair"]
        .map(|form| format!("pkey -provparam ml-dsa.output_formats={form}"));
    let ml_dsa = ml_dsa.each_ref().map(String::as_str);
    let pkcs8 = "pkcs8 -topk8 -nocrypt";
    let ec = [pkcs8, "ec", "ec -no_public", "ec -conv_form compressed"];
    let keys: [(&str, &[&str]); 9] = [
        ("ML-DSA-44", &ml_dsa),
        ("ML-DSA-65", &ml_dsa),
        ("ML-DSA-87", &ml_dsa),
        ("ec -pkeyopt ec_paramgen_curve:P-256", &ec),
        ("ec -pkeyopt ec_paramgen_curve:P-384", &ec),
        ("ec -pkeyopt ec_paramgen_curve:P-521", &ec),
        ("ed25519", &[pkcs8]),
        ("rsa:2048", &[pkcs8, "rsa -traditional"]),
        ("rsa-pss -pkeyopt rsa_keygen_bits:2048", &[pkcs8]),
    ];
    for (key, conversions) in keys {
        mint.make("leaf", "leaf", &["-newkey", key, HOST]);
        mint.openssl("x509 -in leaf.pem -outform DER -out leaf.der");
        let public_key = mint.openssl("x509 -in leaf.pem -noout -pubkey");
        let reader = if key.starts_with("ec") { "ec -conv_form uncompressed" } else { "pkey" };
        for conversion in conversions {
            for (form, chain) in [("PEM", "leaf.pem"), ("DER", "leaf.der")] {
                mint.openssl(&format!("{conversion} -in leaf.key -outform {form} -out converted"));
                let credential = Credential::load(mint.path(chain), mint.path("converted"))
                    .unwrap_or_else(|error| panic!("{key}, {conversion}, {form}: {error}"));
                mint.write("ours", credential.private_key().unwrap().to_pkcs8().expose());
            }
            assert_eq!(
                mint.openssl(&format!("{reader} -in ours -pubout")),
                public_key,
                "{key}, {conversion}"
            );
        }
    }
}

#[test]
fn loads_the_ml_dsa_files_of_other_vendors() {
    let Some(folder) = vectors("ietf-hackathon-r5") else { return };
    let mut loaded = 0;
    for vendor in ["bc", "botan", "openjdk", "ossl35"] {
        for (level, arc) in [(44, 17), (65, 18), (87, 19)] {
            let file = |end: &str| {
                folder.join(format!("{vendor}/ml-dsa-{level}-2.16.840.1.101.3.4.3.{arc}_{end}.der"))
            };
            Trust::load(file("ta")).unwrap();
            for key in
                ["seed_priv", "expandedkey_priv", "both_priv"].map(file).iter().filter(|key| key.exists())
            {
                assert!(Credential::load(file("ta"), key).unwrap().is_quantum_safe());
                loaded += 1;
            }
        }
    }
    assert_eq!(loaded, 30);
}

/// `text` as editors and shells save it.
fn as_people_save_it(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let wide = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    vec![
        ("byte order mark", format!("\u{feff}{text}").into()),
        ("UTF-16LE", wide(u16::to_le_bytes)),
        ("UTF-16BE", wide(u16::to_be_bytes)),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("cat with no final newlines", text.replace("-\n-", "--").trim_end().into()),
        (
            "text around",
            format!("Bag Attributes: é\n{}", text.replace("-\n-", "-\nsubject=x\n-") + "bye").into(),
        ),
        ("YAML block", format!("tls: |\n  {}", text.replace('\n', "\n  ")).into()),
        ("cat of files with byte order marks", text.replace("-\n-", "-\n\u{feff}-").into()),
        ("headings", format!("--- BEGIN our roots ---\n{text}--- END our roots ---\n-----\n").into()),
        ("a comment in Latin-1", [b"# caf\xe9\n", text.as_bytes()].concat()),
    ]
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one() {
    let Some(mint) = Mint::with_chain() else { return };
    let parameters = mint.openssl("ecparam -name prime256v1");
    let text = [mint.read("leaf.pem"), parameters, mint.openssl("ec -in leaf.key"), mint.read("middle.pem")]
        .concat();
    for (how, bytes) in as_people_save_it(&text) {
        let path = mint.write("saved", bytes);
        let credential = Credential::load(&path, &path).unwrap_or_else(|error| panic!("{how}: {error}"));
        assert_eq!(credential.chain(), mint.chain("leaf middle"), "{how}");
    }
    for (how, bytes) in as_people_save_it(&mint.read("root.pem")) {
        let trust = Trust::load(mint.write("saved", bytes)).unwrap_or_else(|error| panic!("{how}: {error}"));
        verify(&trust, &mint.chain("leaf middle"), "db.example").unwrap();
    }
}

/// The certificates that OpenSSL finds in a file.
fn seen_by_openssl(mint: &Mint, name: &str) -> Vec<CertificateDer<'static>> {
    mint.openssl(&format!("crl2pkcs7 -nocrl -certfile {name} -outform DER -out seen.der"));
    read_certificates(mint.path("seen.der")).unwrap()
}

#[test]
fn a_root_that_is_commented_out_is_not_read_here_or_by_openssl() {
    let Some(mint) = Mint::with_chain() else { return };
    let (root, middle) = (mint.read("root.pem"), mint.read("middle.pem"));
    for mark in
        ["#", "# ", "  // ", ";", "> ", "-- ", "REM ", "old: ", "# -----END CERTIFICATE-----", "# x\r"]
    {
        let every_line: String = root.lines().map(|line| format!("{mark}{line}\n")).collect();
        for off in [format!("{mark}{root}"), every_line] {
            for text in [format!("{off}{middle}"), format!("{middle}{off}")] {
                let ours = read_certificates(mint.write("roots", &text)).unwrap();
                assert_eq!(ours, mint.chain("middle"), "{mark:?}");
                assert_eq!(ours, seen_by_openssl(&mint, "roots"), "{mark:?}");
            }
            assert_refused(Trust::load(mint.write("roots", off)), "CERTIFICATE (commented out)");
        }
    }
}

#[test]
fn an_escaped_or_retyped_block_is_an_error_that_names_it_and_the_cause() {
    let Some(mint) = Mint::with_chain() else { return };
    let (first, text) = (mint.read("middle.pem"), mint.read("root.pem"));
    let wide = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let cases: [(Vec<u8>, &str); _] = [
        (wide(u16::to_le_bytes), "UTF-16 with no byte order mark"),
        (wide(u16::to_be_bytes), "UTF-16 with no byte order mark"),
        (format!("{{\"pem\": {text:?}}}").into(), "escapes"),
        (format!("{:#?}", text.lines().collect::<Vec<_>>()).into(), "escapes"),
        (format!("a: \"{}\"", text.replace(' ', "\\\n  \\ ")).into(), "escapes"),
        (format!("<pem>{}</pem>", text.replace('\n', "&#10;")).into(), "escapes"),
        (text.replace('\n', "%0A").replace(' ', "%20").into(), "escapes"),
        (text.replacen("MII", "M\\/I", 1).into(), "escapes"),
        (text.replace("-----", "\u{2014}\u{2013}").into(), "typographic dashes"),
        (text.replace("--", "\u{2014}").into(), "typographic dashes"),
        (text.replace('\n', "\u{a0}\n").into(), "no-break space"),
        (text.replace(' ', "\u{a0}").into(), "no-break space"),
        (text.replacen("MII", "\u{a0}MII", 1).into(), "no-break space"),
        (format!("\u{a0}{text}").into(), "no-break space"),
        (text.replace('\n', " ").into(), "not alone on its line"),
        (text.replace(' ', "\n  ").into(), "BEGIN line is cut short"),
        (text[1..].into(), "mistyped"),
        (format!("-{text}").into(), "mistyped"),
        (text.replace("-----END", "# -----END").into(), "END line"),
        (text.replacen("CERTIFICATE", "CERTIFCATE", 1).into(), "another label"),
        (text.replace("BEGIN", "begin").replace("END ", "end ").into(), "no BEGIN line"),
        (Base64::encode_string(text.as_bytes()).into(), "base64 -d"),
    ];
    for (altered, cause) in cases {
        assert_refused(Trust::load(mint.write("roots", &altered)), cause);
        let path = mint.write("roots", [first.as_bytes(), &altered].concat());
        assert_refused(Trust::load(&path), "roots: block 2 (");
        assert_refused(Trust::load(&path), cause);
    }
    let marked = [&[0xff, 0xfe], &wide(u16::to_le_bytes)[..], first.as_bytes()].concat();
    assert_refused(Trust::load(mint.write("roots", marked)), "mixes encodings");
}

#[test]
fn a_trust_file_that_stops_inside_a_block_is_never_a_shorter_list() {
    let Some(mint) = Mint::with_chain() else { return };
    let (first, second) = (mint.read("middle.pem"), mint.read("root.pem"));
    for first in [&first[..], first.trim_end()] {
        for len in 1..second.trim_end().len() {
            assert_refused(Trust::load(mint.write("roots", [first, &second[..len]].concat())), "block 2 (");
        }
    }
}

#[test]
fn an_unusable_key_file_gets_its_cause() {
    let Some(mint) = Mint::with_chain() else { return };
    let cases = [
        (String::new(), "the file is empty"),
        ("hello".into(), "no -----BEGIN line"),
        (
            mint.read("leaf.pem") + &mint.openssl("pkey -in leaf.key -pubout"),
            "it holds CERTIFICATE, PUBLIC KEY",
        ),
        (mint.read("leaf.key") + &mint.read("root.key"), "several different private keys"),
        (mint.openssl("pkey -in leaf.key -aes256 -passout pass:word"), "passphrase"),
        (mint.openssl("ec -in leaf.key -aes256 -passout pass:word"), "passphrase"),
        (mint.openssl("genpkey -algorithm ed448"), "Ed448"),
        (mint.openssl("genrsa 1024"), "2,048 to 8,192 bits"),
        ("x".repeat(5 << 20), "over 4 MiB"),
    ];
    for (contents, cause) in cases {
        let path = mint.write("bad.key", contents);
        assert_refused(read_private_key(&path), "bad.key: ");
        assert_refused(read_private_key(&path), cause);
    }
    assert_refused(read_private_key(mint.path("absent.key")), "absent.key");
}

#[test]
fn a_damaged_certificate_is_never_skipped() {
    let Some(mint) = Mint::with_chain() else { return };
    let (first, second) = (mint.read("leaf.pem"), mint.read("middle.pem"));
    let place = format!("block 2 (CERTIFICATE, line {}): ", first.lines().count() + 1);
    for (damaged, cause) in [
        (second[..200].into(), "it has no END line"),
        (second.replacen("MII", "M!I", 1), "its base64 is damaged"),
        (second.replacen("MII", "MIJ", 1), "malformed certificate"),
        (second.replace("END CERTIFICATE", "END KEY"), "the END on line"),
    ] {
        assert_refused(
            read_certificates(mint.write("bad.pem", first.clone() + &damaged)),
            &(place.clone() + cause),
        );
    }
    let chain = mint.chain("leaf middle");
    assert_refused(
        read_certificates(mint.write("bad.der", [&chain[0], &chain[1][..99]].concat())),
        "not DER",
    );
}

#[test]
fn a_secret_is_replaced_only_by_force() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("secret");
    write_secret(&path, b"first", IfExists::Fail).unwrap();
    assert_refused(write_secret(&path, b"second", IfExists::Fail), "already exists");
    assert_eq!(fs::read(&path).unwrap(), b"first");
    write_secret(&path, b"second", IfExists::Replace).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"second");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

proptest! {
    #[test]
    fn scraps_of_pem_and_der_give_an_error_on_one_line(
        scraps in prop::collection::vec(prop::sample::select(vec![
            &b"-----"[..], b"-----BEGIN", b"-----END", b" CERTIFICATE-----", b" PRIVATE KEY-----", b"BEGIN", b"\n",
            b"\\", b"\\u00", b"\r", b"MAA=", b"=", b"#", b"\x30\x00", b"\x30\x84\xff", b"\x02\x01\x00", b"\x1b", b"\xef",
            b"--", b"%", b"\xe2\x80\x94", b"HKEM\0\x01", b" PKCS7-----", b" TRUSTED CERTIFICATE-----",
        ]), 0..24)
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, scraps.concat()).unwrap();
        let messages = format!("{}{}", read_certificates(&file).unwrap_err(), read_private_key(&file).unwrap_err());
        prop_assert!(!messages.contains(char::is_control), "{messages:?}");
    }

    #[test]
    fn a_changed_certificate_or_key_is_explained_or_refused_in_plain_text(
        is_key: bool,
        changes in prop::collection::vec((0..500_usize, any::<u8>()), 1..4),
    ) {
        let (name, label) = if is_key { ("intermediate.key", "PRIVATE KEY") } else { ("root.pem", "CERTIFICATE") };
        let sample = format!("{}/tests/samples/ca-1/{name}", env!("CARGO_MANIFEST_DIR"));
        let mut der = read_labelled(sample, label).unwrap().remove(0);
        // The extensions follow the key, and the signature follows them.
        let places: Vec<_> = (0..der.len()).filter(|at| !(200..1450).contains(at)).collect();
        for (at, byte) in changes {
            der[places[at % places.len()]] = byte;
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, der).unwrap();
        let mut shown = read_public_key(&file).err().map(|error| error.to_string()).unwrap_or_default();
        if let Ok(explanation) = explain(&KeyFile::read(file.path()).unwrap(), SystemTime::now(), None, &|_, _| None) {
            shown.extend(explanation.warnings);
            shown.extend(explanation.items.iter().flat_map(|item| &item.facts).map(|(_, fact)| fact.to_string()));
        }
        prop_assert!(!shown.contains(char::is_control), "{shown:?}");
    }
}
