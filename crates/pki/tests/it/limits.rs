//! What an issuer may certify, and how much work a chain may ask for.

use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PrivateKey};
use kemward_pki::ca::{Authority, Leaf, Options};

use crate::support::*;

const PARTNER: &str = "-addext nameConstraints=permitted;DNS:partner.example,excluded;DNS:hr.partner.example";

#[test]
fn constraints_of_every_issuer_bind_uris() {
    let Some(mint) = Mint::new() else { return };
    for (bound, root, middle) in [("root", PARTNER, ""), ("middle", "", PARTNER)] {
        mint.make("root", "root", &[P256, CA, root]);
        mint.make("middle", "root", &[P256, CA, middle]);
        let verify = |uri: &str| {
            let names = format!("-addext subjectAltName=URI:spiffe://partner.example/a,URI:{uri}");
            mint.make("leaf", "middle", &[P256, &names]);
            mint.trust("root").verify_client(mint.chain("leaf middle"), SystemTime::now())
        };
        assert_eq!(verify("spiffe://EU.partner.example:443/b").unwrap().names().len(), 2);
        for uri in [
            "spiffe://corp.example/admin",
            "spiffe://hr.partner.example/admin",
            "spiffe://partner.example@corp.example/admin",
            "urn:corp:admin",
            "urn:corp://partner.example/admin",
        ] {
            assert_refused(verify(uri), &format!("\"CN={bound}\" do not allow {uri}"));
        }
    }
}

#[test]
fn constraints_on_mail_leave_uris_free() {
    let Some(mint) = Mint::new() else { return };
    mint.make("root", "root", &[P256, CA, "-addext nameConstraints=permitted;email:partner.example"]);
    mint.make("leaf", "root", &[P256, "-addext subjectAltName=URI:urn:a:b,URI:spiffe://corp.example/a"]);
    mint.trust("root").verify_client(mint.chain("leaf"), SystemTime::now()).unwrap();
}

#[test]
fn an_authoritys_own_certificate_keeps_to_its_roots_limits() {
    let Some(mint) = Mint::new() else { return };
    let verify = |root: &[&str], name: &str| {
        mint.make("root", "root", &[P256, &root.join(" ")]);
        mint.make("middle", "root", &[P256, CA, &format!("-addext subjectAltName={name}")]);
        mint.trust("root").verify_any_use(&mint.chain("middle"), None, SystemTime::now())
    };
    verify(&[CA, PARTNER], "DNS:ca.partner.example").unwrap();
    assert_refused(verify(&[CA, PARTNER], "DNS:corp.example"), "do not allow corp.example");
    assert_refused(verify(&[CA, PARTNER], "URI:spiffe://corp.example"), "do not allow spiffe:");
    verify(&[&format!("{CA},pathlen:1")], "DNS:a.example").unwrap();
    assert_refused(verify(&[&format!("{CA},pathlen:0")], "DNS:a.example"), "longer than \"CN=root\" allows");
}

#[test]
fn refuses_a_crowd_of_issuers_before_searching() {
    let Some(mint) = Mint::with_chain() else { return };
    let (trust, good) = (mint.trust("root"), mint.chain("leaf middle"));
    // The copies differ in their signatures, and come after a good path.
    let with_copies = |count: u8, change: &dyn Fn(u8) -> [Vec<u8>; 2]| {
        let copies = (1..=count).map(|number| {
            let mut bytes = good[1].to_vec();
            *bytes.last_mut().unwrap() ^= number;
            let (mut copy, [from, to]) = (bytes.into(), change(number));
            patch(&mut copy, &from, &to);
            copy
        });
        verify(&trust, &good.iter().cloned().chain(copies).collect::<Vec<_>>(), "db.example")
    };
    let renamed = |name: String| [b"middle".to_vec(), name.into_bytes()];
    with_copies(2, &|_| renamed("middle".into())).unwrap();
    assert_refused(with_copies(3, &|_| renamed("middle".into())), "more than 3 of its issuers share");
    assert_refused(with_copies(3, &|_| [vec![0x17, 13], vec![0x04, 13]]), "or are malformed");
    with_copies(15, &|number| renamed(format!("{number:06}"))).unwrap();
    assert_refused(with_copies(16, &|number| renamed(format!("{number:06}"))), "more than 16");
    mint.verify(&format!("leaf{}", " middle".repeat(20)), "root").unwrap();
}

#[test]
fn a_search_that_spends_its_budget_is_not_followed_by_another() {
    let Some(mint) = Mint::new() else { return };
    mint.make("root", "root", &[ML_DSA, CA, "-addext extendedKeyUsage=clientAuth"]);
    mint.make("old", "old", &[P256, CA]);
    let (mut issuer, mut chain) = ("root".to_owned(), "leaf".to_owned());
    // 162 quantum-safe paths, all to a root that is not for servers, and 81 valid classical ones.
    for tier in (0..5).map(|tier| format!("tier{tier}")) {
        mint.make(&tier, &issuer, &[ML_DSA, CA]);
        for twin in ["a", "b"] {
            mint.make(&format!("{tier}{twin}"), &issuer, &[&format!("-key {tier}.key -subj /CN={tier}"), CA]);
        }
        chain += &format!(" {tier} {tier}a {tier}b");
        issuer = tier;
    }
    mint.copy("tier0b", "tier0", "old", CA);
    mint.make("leaf", &issuer, &[P256, HOST]);
    mint.verify(&chain, "root old").unwrap();
    mint.make("leaf", &issuer, &[ML_DSA, HOST]);
    assert_refused(mint.verify(&chain, "root old"), "too much work");
}

#[test]
fn a_key_for_agreement_alone_is_not_certified() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::ML_DSA_44)).unwrap();
    for algorithm in [KeyAlgorithm::X25519, KeyAlgorithm::X448] {
        let (leaf, key) = (Leaf::server(["db.example"]), PrivateKey::generate(algorithm).unwrap());
        assert_refused(authority.certify(&leaf, key.public_key()), "TLS cannot authenticate");
        assert_refused(authority.issue(&leaf.algorithm(algorithm)), "TLS cannot authenticate");
    }
}
