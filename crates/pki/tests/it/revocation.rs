//! CRLs that OpenSSL made, limits on algorithms, and KEM leaves.

use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::{CertificateDer, ChainError, Crl, Trust, VerifiedChain};

use crate::support::*;

impl Mint {
    /// A CRL that lasts two days. Without `extensions` it is of version 1.
    fn crl_file(&self, issuer: &str, revoked: &[&str], flags: &str, extensions: &str) -> std::path::PathBuf {
        self.write("index", "");
        let section = if extensions.is_empty() { "" } else { "crl_extensions=e" };
        self.write(
            "ca.cnf",
            format!(
                "[ca]\ndefault_ca=c\n[c]\ndatabase=index\ndefault_md=default\n{section}\n[e]\n{extensions}\n"
            ),
        );
        let ca = format!("ca -config ca.cnf -cert {issuer}.pem -keyfile {issuer}.key");
        for name in revoked {
            self.openssl(&format!("{ca} -revoke {name}.pem"));
        }
        self.openssl(&format!("{ca} -gencrl -crldays 2 -out list.crl {flags}"));
        self.path("list.crl")
    }

    pub fn crl(&self, issuer: &str, revoked: &[&str], flags: &str, extensions: &str) -> Crl {
        Crl::load(self.crl_file(issuer, revoked, flags, extensions)).unwrap().remove(0)
    }

    fn check(&self, lists: &[&Crl]) -> Result<VerifiedChain, ChainError> {
        let trust = self.trust("root").with_crls(lists.iter().copied().cloned()).unwrap();
        verify(&trust, &self.chain("leaf middle"), "db.example")
    }
}

fn spoiled(list: &Crl) -> Crl {
    let mut der = CertificateDer::from(list.der().to_vec());
    spoil_signature(&mut der);
    Crl::from_der(&der).unwrap()
}

#[test]
fn a_revoked_leaf_or_intermediate_is_refused() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA; 3]);
    for extensions in ["", "authorityKeyIdentifier=keyid"] {
        let crl = |issuer, revoked| mint.crl(issuer, revoked, "", extensions);
        let (clean, clean_root) = (crl("middle", &[]), crl("root", &[]));
        assert_eq!(mint.check(&[&clean]).unwrap().expires(), clean.expires());
        assert!(mint.check(&[&clean, &clean_root]).unwrap().is_quantum_safe());
        assert_refused(mint.check(&[&clean, &crl("middle", &["leaf"])]), "\"CN=leaf\" was revoked");
        assert_refused(mint.check(&[&clean, &crl("root", &["middle"])]), "\"CN=middle\" was revoked");
        assert_refused(mint.check(&[&clean_root]), "no CRL from \"CN=middle\" covers");
    }
}

#[test]
fn a_revoked_intermediate_is_refused_though_the_trust_file_holds_it() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("lower", "middle", &[P256, CA]);
    mint.make("leaf", "lower", &[P256, HOST]);
    let check = |issuer, revoked| {
        let lists = [mint.crl("lower", &[], "", ""), mint.crl(issuer, revoked, "", "")];
        verify(&mint.trust("lower middle root").with_crls(lists).unwrap(), &mint.chain("leaf"), "db.example")
    };
    check("root", &[]).unwrap();
    assert_refused(check("middle", &["lower"]), "\"CN=lower\" was revoked");
    assert_refused(check("root", &["middle"]), "\"CN=middle\" was revoked");
}

#[test]
fn an_anchor_is_refused_if_its_absent_issuers_list_holds_it() {
    let Some(mint) = Mint::with_chain() else { return };
    let with = |revoked| {
        let lists = [mint.crl("middle", &[], "", ""), mint.crl("root", revoked, "", "")];
        mint.trust("middle").with_crls(lists).unwrap()
    };
    let admitted = verify(&with(&[]), &mint.chain("leaf"), "db.example").unwrap();
    let trust = with(&["middle"]);
    assert_refused(verify(&trust, &mint.chain("leaf"), "db.example"), "\"CN=middle\" was revoked");
    assert_refused(trust.still_trusts(admitted.path()), "\"CN=middle\" was revoked");
}

#[test]
fn an_unusable_list_refuses_the_chain() {
    let Some(mint) = Mint::with_chain() else { return };
    let clean = mint.crl("middle", &[], "", "");
    for issuer in ["middle", "root"] {
        for (years, cause) in [((2001, 2002), "expired at 2002"), ((2098, 2099), "not valid until 2098")] {
            let dates =
                format!("-crl_lastupdate {}0101000000Z -crl_nextupdate {}0101000000Z", years.0, years.1);
            let list = mint.crl(issuer, &[], &dates, "");
            assert_refused(list.check_dates(SystemTime::now()), cause);
            assert_refused(mint.check(&[&clean, &list]), cause);
        }
    }
    assert_refused(mint.check(&[&spoiled(&clean)]), "does not match");
    assert_refused(mint.trust("root").with_crls([spoiled(&mint.crl("root", &[], "", ""))]), "does not match");

    // A signature that matched one key says nothing of another under the same name.
    mint.check(&[&clean]).unwrap();
    mint.tiers([P256; 3]);
    assert_refused(mint.check(&[&clean]), "does not match");

    mint.make("middle", "root", &[P256, CA, "-addext keyUsage=keyCertSign"]);
    mint.make("leaf", "middle", &[P256, HOST]);
    assert_refused(mint.check(&[&mint.crl("middle", &[], "", "")]), "lacks cRLSign");
}

#[test]
fn a_partial_list_covers_only_its_part() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("leaf", "middle", &[P256, HOST, "-addext crlDistributionPoints=URI:urn:part:1"]);
    let part = |scope| format!("issuingDistributionPoint=critical,{scope}");
    for scope in ["fullname:URI:urn:part:1", "onlyuser:TRUE"] {
        mint.check(&[&mint.crl("middle", &[], "", &part(scope))]).unwrap();
    }
    for scope in ["fullname:URI:urn:part:2", "onlyCA:TRUE"] {
        assert_refused(mint.check(&[&mint.crl("middle", &[], "", &part(scope))]), "no CRL from");
    }
    for (extensions, cause) in [
        (&part("indirectCRL:TRUE")[..], "indirect"),
        (&part("onlysomereasons:keyCompromise"), "some reasons"),
        ("2.5.29.27=critical,DER:020101", "delta"),
        ("1.2.3.4=critical,DER:0500", "unknown critical"),
    ] {
        assert_refused(Crl::load(mint.crl_file("middle", &[], "", extensions)), cause);
    }
    let whole = mint.crl("middle", &["leaf"], "", &part("onlyuser:TRUE"));
    for at in 0..whole.der().len() {
        assert!(Crl::from_der(&whole.der()[..at]).is_err());
        let mut damaged = whole.der().to_vec();
        damaged[at] ^= 0x21;
        assert!(Crl::from_der(&damaged).map_or(true, |list| mint.check(&[&list]).is_err()), "byte {at}");
    }
}

#[test]
fn the_fingerprint_follows_the_lists_and_the_algorithms() {
    let Some(mint) = Mint::with_chain() else { return };
    let (trust, a, b) =
        (mint.trust("root"), mint.crl("middle", &[], "", ""), mint.crl("middle", &["leaf"], "", ""));
    let with = |lists: &[&Crl]| *trust.with_crls(lists.iter().copied().cloned()).unwrap().fingerprint();
    let only = |algorithm| *trust.only(&[algorithm]).fingerprint();
    let all = [
        with(&[]),
        with(&[&a]),
        with(&[&b]),
        with(&[&a, &b]),
        only(KeyAlgorithm::P256),
        only(KeyAlgorithm::P384),
    ];
    assert_eq!(std::collections::BTreeSet::from(all).len(), all.len());
    assert_eq!((with(&[]), with(&[&b, &a])), (*trust.fingerprint(), with(&[&a, &b])));
}

#[test]
fn only_limits_every_tier() {
    let Some(mint) = Mint::new() else { return };
    let allowed = [KeyAlgorithm::ML_DSA_44];
    let check = |trust: Trust, chain| verify(&trust.only(&allowed), &mint.chain(chain), "db.example");
    for (at, tier) in ["root", "middle", "leaf"].into_iter().enumerate() {
        let mut tiers = [ML_DSA; 3];
        tiers[at] = P256;
        mint.tiers(tiers);
        assert_eq!(mint.trust("root").algorithms() == allowed, at != 0);
        assert_refused(check(mint.trust("root"), "leaf middle"), "is P-256, which is not among");
        assert!(!mint.credential("leaf middle", "leaf").unwrap().uses_only(&allowed), "{tier}");
    }
    mint.tiers([P256, ML_DSA, ML_DSA]);
    assert_refused(check(mint.trust("middle"), "leaf"), "the signature of \"CN=middle\"");
    mint.make("own", "own", &[P256, HOST]);
    assert_refused(check(mint.trust("own"), "own"), "is P-256");
    mint.tiers([ML_DSA; 3]);
    check(mint.trust("root"), "leaf middle").unwrap();
    assert_refused(check(mint.trust("root").only(&[KeyAlgorithm::P256]), "leaf middle"), "not among");
    assert!(mint.credential("leaf middle", "leaf").unwrap().uses_only(&allowed));
}

#[test]
fn a_kem_leaf_needs_key_encipherment() {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::ML_DSA_44)).unwrap();
    let issue = |name: &str| authority.issue(&Leaf::server(["db.example"]).algorithm(name.parse().unwrap()));
    for name in ["ML-KEM-768", "MLKEM768-X25519-SHA3-256"] {
        let issued = issue(name).unwrap();
        assert_eq!(issued.warnings(SystemTime::now()), [""; 0]);
        let verified = verify(&authority.trust(), issued.chain(), "db.example").unwrap();
        let (ciphertext, secret) = verified.public_key().encapsulate().unwrap();
        assert!(
            verified.is_quantum_safe()
                && issued.private_key().unwrap().decapsulate(&ciphertext).unwrap() == secret
        );
    }
    assert_refused(issue("X25519MLKEM768"), "has no OID");
    assert_refused(Authority::generate(&Options::new(KeyAlgorithm::ML_KEM_768)), "cannot sign");

    let Some(mint) = Mint::with_chain() else { return };
    mint.openssl("genpkey -algorithm ML-KEM-768 -out kem.key -outpubkey kem.pub");
    for (usage, accepted) in [("keyEncipherment", true), ("digitalSignature", false)] {
        mint.write("extensions", format!("keyUsage={usage}\nsubjectAltName=DNS:db.example\n"));
        mint.openssl("x509 -new -force_pubkey kem.pub -subj /CN=kem -CA middle.pem -CAkey middle.key -extfile extensions -out kem.pem");
        assert_eq!(mint.verify("kem middle", "root").is_ok(), accepted);
        assert_eq!(VerifiedChain::vouch_for(mint.chain("kem middle")).is_ok(), accepted);
    }
}

#[test]
fn a_list_that_replaces_another_is_judged_by_its_own_signature() {
    let Some(mint) = Mint::with_chain() else { return };
    let (earlier, later) = (mint.crl("middle", &[], "", ""), mint.crl("middle", &[], "", ""));
    mint.check(&[&earlier]).unwrap();
    let forged = spoiled(&later);
    [&later, &forged].into_iter().for_each(|list| list.prepare_to_replace(&earlier));
    mint.check(&[&later]).unwrap();
    assert_refused(mint.check(&[&forged]), "does not match");
}
