//! Certificates in a chain file that the leaf's own path does not need.

use std::time::SystemTime;

use kemward_pki::Credential;
use kemward_testkit::cases;

use crate::support::*;

#[test]
fn an_expired_cross_certificate_stops_nothing_and_an_expired_leaf_does() {
    let Some(folder) = cases("expired-cross") else { return };
    let load = |chain| Credential::load(folder.join(chain), folder.join("leaf.key")).unwrap();
    let (credential, now) = (load("chain.pem"), SystemTime::now());
    credential.check_dates(now).unwrap();
    assert!(credential.expires() > now + 365 * DAY);
    assert!(credential.warnings(now).concat().contains("\"CN=Example Root,O=Example\" expired"));
    assert_refused(load("expired-leaf.pem").check_dates(now), "\"CN=www.example.com,O=Example\" expired");
}

#[test]
fn extras_change_neither_the_verdict_nor_the_expiry_nor_the_root() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA; 3]);
    mint.make("old", "old", &[P256, CA, "-days 2"]);
    mint.make("stranger", "old", &[P256, CA, EXPIRED]);
    mint.copy("expired", "root", "old", &format!("{CA} {EXPIRED}"));
    mint.copy("short", "root", "old", &format!("{CA} -days 5"));
    mint.copy("long", "root", "old", &format!("{CA} -days 90"));
    mint.copy("former", "root", "former", &format!("{CA} {EXPIRED}"));
    mint.copy("twin", "middle", "old", &format!("{CA} -days 90"));
    let plain = mint.credential("leaf middle", "leaf").unwrap();
    for extras in ["expired", "short", "short old", "root long", "former", "twin", "twin old", "old stranger"]
    {
        let credential = mint.credential(&format!("{extras} leaf middle"), "leaf").unwrap();
        credential.check_dates(SystemTime::now()).unwrap();
        assert!(credential.is_quantum_safe(), "{extras}");
        assert_eq!(credential.expires(), plain.expires(), "{extras}");
        assert_eq!(credential.issuers().last(), plain.issuers().last(), "{extras}");
    }
    mint.copy("lasting", "root", "lasting", &format!("{CA} -days 900"));
    let credential = mint.credential("leaf middle lasting long", "leaf").unwrap();
    assert_eq!(credential.chain(), mint.chain("leaf middle long lasting"));
}

#[test]
fn a_classical_signature_on_the_only_path_still_counts() {
    let Some(mint) = Mint::new() else { return };
    mint.make("root", "root", &[P256, CA]);
    mint.make("policy", "root", &[ML_DSA, CA]);
    mint.make("middle", "policy", &[ML_DSA, CA]);
    mint.make("leaf", "middle", &[ML_DSA, HOST]);
    // An expired root offers no path, and a root's name on a certificate from another key makes no root.
    mint.copy("former", "policy", "former", &format!("{CA} {EXPIRED}"));
    mint.make("namesake", "namesake", &[P256, CA, "-subj /CN=policy"]);
    mint.copy("link", "policy", "namesake", CA);
    for chain in ["policy", "policy root", "policy former", "policy namesake", "link"] {
        let credential = mint.credential(&format!("leaf middle {chain}"), "leaf").unwrap();
        assert!(!credential.is_quantum_safe(), "{chain}");
    }
}
