//! Vendors' bundles, public keys from any file, hybrid keys and passphrases.

use std::fs;

use kemward_crypto::{KeyAlgorithm, PrivateKey, Secret};
use kemward_pki::Crl;
use kemward_pki::ca::SigningRequest;
use kemward_pki::files::*;

use crate::support::*;

#[test]
fn a_pkcs7_bundle_gives_its_certificates() {
    let Some(mint) = Mint::with_chain() else { return };
    for form in ["DER", "PEM"] {
        mint.openssl(&format!(
            "crl2pkcs7 -nocrl -certfile leaf.pem -certfile middle.pem -outform {form} -out bundle"
        ));
        let credential = kemward_pki::Credential::load(mint.path("bundle"), mint.path("leaf.key")).unwrap();
        assert_eq!(credential.chain(), mint.chain("leaf middle"));
    }
    let mislabelled = mint.write("bundle", mint.read("bundle").replace("PKCS7", "CERTIFICATE"));
    assert_eq!(read_certificates(mislabelled).unwrap().len(), 2);
    // A signed message carries its signer's certificate, which nobody meant as a root.
    mint.openssl("smime -sign -in root.pem -signer leaf.pem -inkey leaf.key -outform PEM -out signed");
    assert_refused(read_certificates(mint.path("signed")), "openssl pkcs7 -print_certs");
}

#[test]
fn a_trusted_certificate_loads_unless_its_settings_forbid_it() {
    let Some(mint) = Mint::with_chain() else { return };
    let with = |settings| {
        mint.openssl(&format!("x509 -in root.pem -trustout {settings} -out trusted"));
        read_certificates(mint.path("trusted"))
    };
    for allowed in ["", "-setalias root", "-addtrust serverAuth -addreject emailProtection"] {
        assert_eq!(with(allowed).unwrap(), mint.chain("root"), "{allowed}");
    }
    for forbidden in ["-addreject serverAuth", "-addreject anyExtendedKeyUsage", "-addtrust emailProtection"]
    {
        assert_refused(with(forbidden), "not for TLS servers");
    }
}

#[test]
fn other_containers_get_the_command_that_converts_them() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.openssl("pkcs12 -export -in leaf.pem -inkey leaf.key -passout pass:word -out store");
    let ssh = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----\n";
    for (contents, command) in [
        (fs::read(mint.path("store")).unwrap(), "openssl pkcs12"),
        (mint.openssl("ec -in leaf.key -aes256 -passout pass:word").into(), "openssl pkcs8 -topk8"),
        (ssh.into(), "ssh-keygen -p"),
        (b"ssh-ed25519 AAAA user".into(), "ssh-keygen -e"),
        (b"\xfe\xed\xfe\xed\0\0\0\x02".into(), "keytool"),
    ] {
        let path = mint.write("foreign", contents);
        assert_refused(read_private_key(&path), command);
        assert_refused(read_public_key(&path), command);
    }
}

#[test]
fn a_public_key_comes_from_any_file_that_has_just_one() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([P256, P256, "-newkey rsa:2048"]);
    mint.openssl("pkey -in leaf.key -pubout -out spki");
    mint.openssl("rsa -in leaf.key -RSAPublicKey_out -out pkcs1");
    mint.openssl("rsa -in leaf.key -RSAPublicKey_out -outform DER -out pkcs1.der");
    mint.openssl("pkey -in leaf.key -aes256 -passout pass:word -out locked");
    mint.openssl("req -config /dev/null -new -key leaf.key -subj /CN=a -newhdr -out request");
    let read = |files: &str| {
        let joined: Vec<_> = files.split(' ').flat_map(|file| fs::read(mint.path(file)).unwrap()).collect();
        read_public_key(mint.write("joined", joined))
    };
    for files in [
        "spki",
        "pkcs1",
        "pkcs1.der",
        "request",
        "leaf.key spki",
        "root.pem leaf.pem middle.pem leaf.pem",
        "locked leaf.pem",
    ] {
        assert_eq!(public_key_pem(&read(files).unwrap()), mint.read("spki"), "{files}");
    }
    assert_refused(read("spki root.pem"), "several different keys");
    assert_refused(read("locked"), "passphrase");
    assert_refused(SigningRequest::load(mint.path("leaf.pem")), "it holds CERTIFICATE");
    let mislabelled = mint.write("crl", mint.read("leaf.pem").replace("CERTIFICATE", "X509 CRL"));
    assert_refused(Crl::load(mislabelled), "not a well-formed CRL");
}

#[test]
fn a_hybrid_key_loads_under_its_label_and_in_the_form_of_glassless() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    for name in ["X25519MLKEM768", "X448MLKEM1024", "SecP256r1MLKEM768", "SecP384r1MLKEM1024"] {
        let key = PrivateKey::generate(KeyAlgorithm::from_name(name).unwrap()).unwrap();
        let (public, raw) = (key.public_key(), key.to_raw().unwrap());
        write_private_keys(&path, &[&key], None, IfExists::Replace).unwrap();
        assert_eq!(*read_labelled(&path, &format!("{name} PRIVATE KEY")).unwrap()[0], raw.expose());
        assert_eq!(read_private_key(&path).unwrap().public_key(), public);
        fs::write(&path, public_key_pem(public)).unwrap();
        assert_eq!(*read_labelled(&path, &format!("{name} PUBLIC KEY")).unwrap()[0], public.as_bytes());
        assert_eq!(&read_public_key(&path).unwrap(), public);

        for (half, raw) in [("PUBLIC KEY", public.as_bytes()), ("PRIVATE KEY", raw.expose())] {
            let named = [&(name.len() as u16).to_be_bytes(), name.as_bytes()].concat();
            let form = [&b"HKEM\0\x01"[..], &named, &named, &(raw.len() as u32).to_be_bytes(), raw].concat();
            fs::write(&path, &form).unwrap();
            assert_eq!(&read_public_key(&path).unwrap(), public);
            assert_eq!(read_private_key(&path).is_ok(), half == "PRIVATE KEY");
            write_labelled(&path, half, &form, IfExists::Replace).unwrap();
            assert_eq!(&read_public_key(&path).unwrap(), public);
        }
    }
}

#[test]
fn a_file_cannot_demand_unbounded_work() {
    let Some(mint) = Mint::with_chain() else { return };
    let passphrase = Secret::new(b"word");
    for (how, from, to, cause) in [
        ("-iter 65537", &b"\x02\x03\x01\x00\x01"[..], &b"\x02\x03\x00\x00\x00"[..], "damaged"),
        (
            "-scrypt -scrypt_N 16384 -scrypt_r 1 -scrypt_p 1",
            b"\x40\x00\x02\x01\x01\x02\x01\x01",
            b"\x40\x00\x02\x01\x7f\x02\x01\x7f",
            "over the limit",
        ),
    ] {
        mint.openssl(&format!("pkcs8 -topk8 -in leaf.key -passout pass:word -outform DER -out locked {how}"));
        read_private_key_with(mint.path("locked"), &passphrase).unwrap();
        let mut der = fs::read(mint.path("locked")).unwrap().into();
        patch(&mut der, from, to);
        assert_refused(read_private_key_with(mint.write("locked", der), &passphrase), cause);
    }

    // OpenSSL would take many seconds to write so many rounds, so the parameters are put together here.
    let parameters =
        pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(10_000_001, &[0; 16], [0; 16]);
    let fields = der::Encode::to_der(&pkcs5::EncryptionScheme::from(parameters.unwrap())).unwrap();
    let der = [&[0x30, fields.len() as u8 + 18][..], &fields, &[0x04, 16], &[0; 16]].concat();
    assert_refused(read_private_key_with(mint.write("locked", der), &passphrase), "over the limit");
    assert_refused(read_private_key(mint.write("many", mint.read("leaf.key").repeat(5))), "too many");
}
