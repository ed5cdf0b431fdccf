//! A chain that was validated once is judged as a new one would be.

use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::{CertificateDer, ChainError, Trust, VerifiedChain};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);
const LASTING: &str = "-not_before 20200101000000Z -not_after 21200101000000Z";

/// Validates `chain` now, and then at `then`.
#[track_caller]
fn again(
    trust: &Trust,
    chain: &[CertificateDer<'static>],
    then: SystemTime,
) -> Result<VerifiedChain, ChainError> {
    verify(trust, chain, "db.example").unwrap();
    trust.verify_server(chain.to_vec(), &"db.example".try_into().unwrap(), then)
}

#[test]
fn the_dates_of_each_certificate_end_it_in_both_directions() {
    let Some(mint) = Mint::new() else { return };
    let lasting = format!("{P256} {LASTING}");
    for (at, name) in ["root", "middle", "leaf"].into_iter().enumerate() {
        mint.tiers([0, 1, 2].map(|tier| if tier == at { P256 } else { &lasting }));
        let (trust, chain) = (mint.trust("root"), mint.chain("leaf middle"));
        let end = verify(&trust, &chain, "db.example").unwrap().expires();
        assert_eq!(again(&trust, &chain, end).unwrap().expires(), end);
        assert_refused(again(&trust, &chain, end + SECOND), &format!("\"CN={name}\" expired"));
        let early = again(&trust, &chain, SystemTime::now() - DAY);
        assert!(matches!(early, Err(ChainError::NotYetValid { .. })), "{name}: {early:?}");
    }
}

#[test]
fn a_pin_s_dates_end_it() {
    let Some(mint) = Mint::new() else { return };
    mint.make("pin", "pin", &[P256, HOST]);
    assert_refused(again(&mint.trust("pin"), &mint.chain("pin"), SystemTime::now() + 31 * DAY), "expired");
}

#[test]
fn a_crl_s_dates_end_it_in_both_directions() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([format!("{P256} {LASTING}").as_str(); 3]);
    let list = mint.crl("middle", &[], "", "");
    let (trust, chain) = (mint.trust("root").with_crls([list.clone()]).unwrap(), mint.chain("leaf middle"));
    again(&trust, &chain, list.expires()).unwrap();
    assert_refused(again(&trust, &chain, list.expires() + SECOND), "expired at");
    assert_refused(again(&trust, &chain, SystemTime::now() - DAY), "is not valid until");
}

#[test]
fn an_issuer_that_comes_into_date_can_give_a_better_path() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([P256, ML_DSA, ML_DSA].map(|key| format!("{key} {LASTING}")).each_ref().map(String::as_str));
    mint.make("new", "new", &[ML_DSA, CA, LASTING]);
    mint.copy(
        "cross",
        "middle",
        "new",
        &format!("{CA} -not_before 21000101000000Z -not_after 21200101000000Z"),
    );
    let (trust, chain) = (mint.trust("root new"), mint.chain("leaf middle cross"));
    assert!(!again(&trust, &chain, SystemTime::now()).unwrap().is_quantum_safe());
    assert!(again(&trust, &chain, SystemTime::UNIX_EPOCH + 135 * 365 * DAY).unwrap().is_quantum_safe());
}

#[test]
fn other_settings_bytes_names_and_purposes_are_judged_afresh() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("leaf", "middle", &[P256, HOST, "-addext extendedKeyUsage=serverAuth"]);
    mint.make("stranger", "stranger", &[P256, CA]);
    let (trust, chain) = (mint.trust("root"), mint.chain("leaf middle"));
    verify(&trust, &chain, "db.example").unwrap();

    let under = |trust: Trust| verify(&trust, &chain, "db.example");
    assert_refused(under(trust.with_crls([mint.crl("middle", &["leaf"], "", "")]).unwrap()), "was revoked");
    assert!(under(trust.only(&[KeyAlgorithm::ML_DSA_65])).is_err());
    assert!(matches!(under(mint.trust("stranger")), Err(ChainError::UnknownIssuer { .. })));
    assert!(matches!(under(trust.with_server_uri("spiffe://example/db")), Err(ChainError::WrongName { .. })));

    assert!(matches!(verify(&trust, &chain, "other.example"), Err(ChainError::WrongName { .. })));
    assert_refused(trust.verify_client(chain.clone(), SystemTime::now()), "clientAuth");
    assert!(verify(&trust, &chain[..1], "db.example").is_err());
    for at in 0..chain.len() {
        let mut forged = chain.clone();
        spoil_signature(&mut forged[at]);
        for _ in 0..2 {
            assert!(matches!(verify(&trust, &forged, "db.example"), Err(ChainError::BadSignature)));
        }
    }
}
