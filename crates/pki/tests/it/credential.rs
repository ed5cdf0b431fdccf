//! Pairing a chain with its key.

use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;

use crate::support::*;

#[test]
fn puts_a_jumbled_chain_in_order() {
    let Some(mint) = Mint::with_chain() else { return };
    for order in ["root middle leaf", "middle leaf root", "leaf root leaf middle middle"] {
        assert_eq!(
            mint.credential(order, "leaf").unwrap().chain(),
            mint.chain("leaf middle root"),
            "{order}"
        );
    }
}

#[test]
fn refuses_a_key_that_is_not_the_leafs() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("other", "root", &[ML_DSA, HOST]);
    assert_refused(mint.credential("leaf middle", "other"), "other.key does not match the P-256 certificate");
    assert_refused(
        mint.credential("leaf middle", "middle"),
        "does not match the P-256 certificate \"CN=leaf\"",
    );
}

#[test]
fn reports_dates_along_the_chain() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([P256, &format!("{P256} -days 9"), P256]);
    let (credential, now) = (mint.credential("leaf middle", "leaf").unwrap(), SystemTime::now());
    credential.check_dates(now).unwrap();
    assert_eq!(credential.warnings(now), [""; 0]);
    assert!(credential.warnings(now + 8 * DAY).concat().contains("\"CN=middle\" expires soon"));
    assert_refused(
        credential.check_dates(now + 10 * DAY),
        "chain.pem: the certificate \"CN=middle\" expired",
    );
}

#[test]
fn warns_of_large_chains() {
    let warnings = |algorithm, leaf: Leaf| {
        let credential = Authority::generate(&Options::new(algorithm)).unwrap().issue(&leaf).unwrap();
        credential.warnings(SystemTime::now()).concat()
    };
    assert_eq!(warnings(KeyAlgorithm::ML_DSA_44, Leaf::server(["a"])), "");
    assert_eq!(warnings(KeyAlgorithm::ML_DSA_65, Leaf::client(["a"])), "");
    assert!(warnings(KeyAlgorithm::ML_DSA_65, Leaf::server(["a"])).contains("first window"));
    let long_names =
        |count| Leaf::server((0..count).map(|n| format!("{n:060}.{n:060}.{n:060}.a{n:059}.example")));
    assert!(warnings(KeyAlgorithm::ML_DSA_87, long_names(100)).contains("32768 that the JDK"));
    assert!(warnings(KeyAlgorithm::ML_DSA_87, long_names(200)).contains("65536 that rustls"));
}

#[test]
fn saves_both_files_or_neither() {
    let Some(mint) = Mint::with_chain() else { return };
    let credential = mint.credential("leaf middle", "leaf").unwrap();
    let save = |chain, key, if_exists| credential.save(mint.path(chain), mint.path(key), if_exists);
    mint.write("taken", "precious");
    assert_refused(save("new", "taken", IfExists::Fail), "taken already exists");
    assert_refused(save("taken", "new", IfExists::Fail), "taken already exists");
    assert_refused(save("taken", "missing/new", IfExists::Replace), "cannot write");
    assert_refused(save("new", "./new", IfExists::Replace), "a file each");
    assert!(!mint.path("new").exists());
    assert_eq!(mint.read("taken"), "precious");
    save("new", "taken", IfExists::Replace).unwrap();
    assert_eq!(mint.openssl("pkey -in taken -pubout"), mint.openssl("x509 -in new -noout -pubkey"));
}
