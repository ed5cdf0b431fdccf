//! Whether a peer that was admitted is still trusted under new roots and CRLs.

use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::{ChainError, PathSummary, VerifiedChain};

use crate::support::*;

/// The summary as it comes back from a ticket.
fn summary(mint: &Mint, chain: &str, roots: &str) -> PathSummary {
    let path = mint.verify(chain, roots).unwrap().path().clone();
    let bytes = path.to_bytes();
    assert!(bytes.len() <= PathSummary::MAX_LEN);
    PathSummary::from_bytes(&bytes).filter(|read| *read == path).unwrap()
}

#[test]
fn only_a_revocation_on_its_path_shuts_a_peer_out() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA; 3]);
    mint.make("other", "middle", &[ML_DSA, HOST]);
    mint.make("stranger", "stranger", &[P256, CA]);
    let path = summary(&mint, "leaf middle", "root");
    assert!(path.to_bytes().len() < 256);
    for extensions in ["", "authorityKeyIdentifier=keyid"] {
        for roots in ["root", "stranger middle root"] {
            let with =
                |issuer, revoked| mint.trust(roots).with_crls([mint.crl(issuer, revoked, "", extensions)]);
            let check = |issuer, revoked| with(issuer, revoked).unwrap().still_trusts(&path);
            check("middle", &["other"]).unwrap();
            check("stranger", &["leaf", "middle"]).unwrap();
            assert_refused(check("middle", &["other", "leaf"]), "was revoked");
            assert_refused(check("root", &["middle"]), "was revoked");
        }
    }
    // A root that joins the file can revoke what was the anchor.
    let (path, trust) = (summary(&mint, "leaf", "middle"), mint.trust("middle root"));
    trust.still_trusts(&path).unwrap();
    let trust = trust.with_crls([mint.crl("root", &["middle"], "", "")]).unwrap();
    assert_refused(trust.still_trusts(&path), "\"CN=middle\" was revoked");
}

#[test]
fn a_peer_stays_while_a_handshake_would_admit_it() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("twin", "twin", &[P256, CA, "-subj /CN=root"]);
    let paths = [summary(&mint, "leaf middle", "root"), summary(&mint, "leaf", "middle root")];
    let check = |roots, expected| {
        let trust = mint.load(roots).unwrap();
        assert_eq!(verify(&trust, &mint.chain("leaf middle"), "db.example").is_ok(), expected, "{roots}");
        paths.iter().for_each(|path| assert_eq!(trust.still_trusts(path).is_ok(), expected, "{roots}"));
    };
    ["root", "middle", "twin middle root"].into_iter().for_each(|roots| check(roots, true));
    check("twin", false);
    for (limit, expected) in [
        (" -days 9", true),
        (",pathlen:1", true),
        (",pathlen:0", false),
        (" -addext extendedKeyUsage=serverAuth", true),
        (" -addext extendedKeyUsage=clientAuth", false),
        (" -addext nameConstraints=permitted;DNS:db.example", true),
        (" -addext nameConstraints=excluded;DNS:db.example", false),
        (" -addext keyUsage=cRLSign", false),
    ] {
        mint.copy("again", "root", "again", &format!("{CA}{limit}"));
        check("again", expected);
        check("middle again", expected);
    }
    for name in ["root", "middle"] {
        for (purpose, expected) in [("clientAuth", true), ("serverAuth", false)] {
            mint.openssl(&format!("x509 -in {name}.pem -addreject {purpose} -out marked.pem"));
            check("root marked", expected);
        }
    }
    mint.trust("root").only(&[KeyAlgorithm::P256]).still_trusts(&paths[0]).unwrap();
    assert_refused(mint.trust("root").only(&[KeyAlgorithm::P384]).still_trusts(&paths[0]), "not among");
}

#[test]
fn a_pin_must_stay_in_the_file_and_a_vouched_chain_always_passes() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("own", "own", &[P256, HOST]);
    let path = summary(&mint, "own", "own");
    mint.trust("root own").still_trusts(&path).unwrap();
    assert_eq!(mint.trust("root").still_trusts(&path), Err(ChainError::NoLongerTrusted));
    let vouched = mint.trust("root").vouch_for(mint.chain("leaf middle"), SystemTime::now());
    for chain in [vouched, VerifiedChain::vouch_for(mint.chain("leaf"))] {
        mint.trust("own").still_trusts(chain.unwrap().path()).unwrap();
    }
}

#[test]
fn a_leaf_with_many_names_keeps_a_bounded_summary() {
    let Some(mint) = Mint::with_chain() else { return };
    let names: String = (0..99).map(|number| format!(",DNS:host{number}.example")).collect();
    mint.make("leaf", "middle", &[P256, &format!("{HOST}{names}")]);
    let under = |domain| {
        mint.copy("again", "root", "again", &format!("{CA} -addext nameConstraints=permitted;DNS:{domain}"))
    };
    under("example");
    let path = summary(&mint, "leaf middle", "again");
    under("example");
    mint.trust("again").still_trusts(&path).unwrap();
    under("db.example");
    assert_refused(mint.trust("again").still_trusts(&path), "name constraints");
    let bytes = path.to_bytes();
    assert!((0..bytes.len()).all(|at| PathSummary::from_bytes(&bytes[..at]).is_none()));
}

#[test]
fn lists_are_ordered_by_number_then_date_then_contents() {
    let Some(mint) = Mint::with_chain() else { return };
    let list = |issuer, number: &str, year, revoked, scope: &str| {
        let number = if number.is_empty() { String::new() } else { format!("2.5.29.20=DER:{number}\n") };
        let extensions = format!("authorityKeyIdentifier=keyid\n{number}{scope}");
        mint.crl(issuer, revoked, &format!("-crl_lastupdate {year}0101000000Z"), &extensions)
    };
    let base = list("middle", "020200ff", 2020, &[], "");
    assert_eq!(base.to_string(), "the CRL of \"CN=middle\" (number 255, issued 2020-01-01T00:00:00Z)");
    assert!(!base.is_older_than(&base));
    for newer in [
        list("middle", "02020100", 2019, &[], ""),
        list("middle", "020200ff", 2021, &[], ""),
        list("middle", "", 2021, &[], ""),
        list("middle", "020200ff", 2020, &["leaf"], ""),
    ] {
        assert!(base.is_older_than(&newer) && !newer.is_older_than(&base), "{newer}");
    }
    mint.make("twin", "root", &[P256, CA, "-subj /CN=middle"]);
    for (issuer, scope) in [("root", ""), ("twin", ""), ("middle", "issuingDistributionPoint=onlyCA:TRUE")] {
        assert!(!base.is_older_than(&list(issuer, "02020100", 2021, &[], scope)), "{issuer}");
    }
}
