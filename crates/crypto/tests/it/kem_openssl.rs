//! KEM keys and ciphertexts, to and from OpenSSL.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use kemward_crypto::{KeyAlgorithm, KeyForm, PrivateKey, PublicKey};
use kemward_testkit::{peers, succeed};
use tempfile::TempDir;

use crate::support::{OpenSsl, spki};

/// OpenSSL holds `key` in the file of that name.
fn agree_both_ways(openssl: &OpenSsl, key: &PrivateKey) {
    let public = PublicKey::from_spki(&openssl.output("pkey -in key -pubout -outform DER")).unwrap();
    assert_eq!(&public, key.public_key());
    let (ciphertext, secret) = public.encapsulate().unwrap();
    if !key.algorithm().is_quantum_safe() {
        openssl.write("peer", &spki(key.algorithm().id(), &ciphertext));
        assert_eq!(openssl.output("pkeyutl -derive -inkey key -peerkey peer"), secret.expose());
        assert_eq!(key.decapsulate(&ciphertext).unwrap(), secret);
        return;
    }
    openssl.write("ciphertext", &ciphertext);
    openssl.run("pkeyutl -decap -inkey key -in ciphertext -secret secret");
    assert_eq!(openssl.read("secret"), secret.expose());
    openssl.write("public", &public.to_spki());
    let ciphertext = openssl.output("pkeyutl -encap -pubin -inkey public -secret secret");
    assert_eq!(key.decapsulate(&ciphertext).unwrap().expose(), openssl.read("secret"));
}

#[test]
fn ml_kem_in_every_form() {
    let Some(openssl) = OpenSsl::new() else { return };
    for algorithm in [KeyAlgorithm::ML_KEM_512, KeyAlgorithm::ML_KEM_768, KeyAlgorithm::ML_KEM_1024] {
        let ours = PrivateKey::generate(algorithm).unwrap();
        for form in [KeyForm::Seed, KeyForm::Expanded, KeyForm::Both] {
            openssl.write("key", ours.to_pkcs8_as(form).unwrap().expose());
            agree_both_ways(&openssl, &ours);
        }
        for form in ["seed-priv", "seed-only", "priv-only", "oqskeypair", "bare-seed", "bare-priv"] {
            let options = format!("-provparam ml-kem.output_formats={form} -outform DER -out key");
            openssl.run(&format!("genpkey -algorithm {algorithm} {options}"));
            agree_both_ways(&openssl, &PrivateKey::from_der(&openssl.read("key")).unwrap());
        }
    }
}

#[test]
fn x25519_and_x448() {
    let Some(openssl) = OpenSsl::new() else { return };
    for algorithm in [KeyAlgorithm::X25519, KeyAlgorithm::X448] {
        let ours = PrivateKey::generate(algorithm).unwrap();
        openssl.write("key", ours.to_pkcs8().expose());
        agree_both_ways(&openssl, &ours);
        openssl.run(&format!("genpkey -algorithm {algorithm} -outform DER -out key"));
        let theirs = PrivateKey::from_der(&openssl.read("key")).unwrap();
        assert_eq!(theirs.to_pkcs8().expose(), openssl.read("key"));
        agree_both_ways(&openssl, &theirs);
    }
}

#[test]
fn the_private_oid_is_the_documented_one() {
    let Some(openssl) = OpenSsl::new() else { return };
    let dotted = "1.2.840.113556.1.8000.2554.49949.25648.36366.19434.48265.16719699.13240266.1.9";
    let id = KeyAlgorithm::MLKEM512_P256.id();
    assert_eq!(openssl.output(&format!("asn1parse -noout -genstr OID:{dotted}")), id);
    let read: der::asn1::ObjectIdentifier = der::Decode::from_der(id).unwrap();
    assert_eq!(read.to_string(), dotted);
}

#[test]
fn hybrids_as_raw_keys() {
    let Some(_) = peers::openssl() else { return };
    let (folder, prefix) = (TempDir::new().unwrap(), peers::conda_programs().join(".."));
    let (program, libraries) = (folder.path().join("peer"), prefix.join("lib"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/openssl_hybrids.c");
    let mut compiler = Command::new("cc");
    compiler
        .arg(source)
        .arg("-o")
        .arg(&program)
        .arg("-I")
        .arg(prefix.join("include"))
        .arg("-L")
        .arg(&libraries);
    succeed(compiler.arg("-lcrypto").arg(format!("-Wl,-rpath,{}", libraries.display())));
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();

    let hybrids: Vec<_> = KeyAlgorithm::all().iter().filter(|row| row.pem_name().is_some()).collect();
    assert_eq!(hybrids.len(), 4);
    for &algorithm in hybrids {
        let openssl = |action| {
            let mut command = Command::new(&program);
            command.args([action, algorithm.name()]).current_dir(&folder);
            command
        };
        let ours = PrivateKey::generate(algorithm).unwrap();
        write("public", ours.public_key().as_bytes());
        succeed(&mut openssl("encapsulate"));
        assert_eq!(ours.decapsulate(&read("ciphertext")).unwrap().expose(), read("secret"), "{algorithm}");

        let mut receiver = openssl("receive").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut public = Vec::new();
        receiver.stdout.take().unwrap().read_to_end(&mut public).unwrap();
        let (ciphertext, secret) = PublicKey::from_raw(algorithm, &public).unwrap().encapsulate().unwrap();
        receiver.stdin.take().unwrap().write_all(&ciphertext).unwrap();
        assert!(receiver.wait().unwrap().success());
        assert_eq!(read("secret"), secret.expose(), "{algorithm}");

        // OpenSSL 3.6 can neither export nor import the private key of a hybrid with a NIST curve.
        if algorithm.name().starts_with('X') {
            succeed(&mut openssl("generate"));
            let theirs = PrivateKey::from_raw(algorithm, &read("private")).unwrap();
            assert_eq!(theirs.public_key().as_bytes(), read("public"), "{algorithm}");
            let (ciphertext, secret) = ours.public_key().encapsulate().unwrap();
            write("private", ours.to_raw().unwrap().expose());
            write("ciphertext", &ciphertext);
            succeed(&mut openssl("decapsulate"));
            assert_eq!(read("secret"), secret.expose(), "{algorithm}");
        }
    }
}
