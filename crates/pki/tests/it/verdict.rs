//! When a chain counts as quantum-safe.

use std::time::SystemTime;

use kemward_pki::VerifiedChain;

use crate::support::*;

#[test]
fn one_classical_tier_is_enough_to_lose_it() {
    let Some(mint) = Mint::new() else { return };
    for classical in 0..8 {
        let keys = [1, 2, 4].map(|tier| if classical & tier == 0 { ML_DSA } else { P256 });
        mint.tiers(keys);
        let credential = mint.credential("leaf middle", "leaf").unwrap();
        let verdicts = [
            mint.verify("leaf middle", "root").unwrap().is_quantum_safe(),
            mint.trust("root")
                .verify_client(mint.chain("leaf middle"), SystemTime::now())
                .unwrap()
                .is_quantum_safe(),
            VerifiedChain::vouch_for(mint.chain("leaf middle")).unwrap().is_quantum_safe(),
            credential.is_quantum_safe(),
        ];
        assert_eq!(verdicts, [classical == 0; 4], "{keys:?}");
        let warns = credential.warnings(SystemTime::now()).concat().contains("classical signature");
        assert_eq!(warns, keys[2] == ML_DSA && classical != 0, "{keys:?}");
    }
}

#[test]
fn only_the_path_that_was_validated_counts() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA; 3]);
    mint.make("old", "old", &[P256, CA]);
    mint.make("cross", "old", &["-key middle.key -subj /CN=middle", CA]);
    let verdict = |chain, roots| mint.verify(chain, roots).unwrap().is_quantum_safe();
    for chain in ["leaf cross middle", "leaf middle cross"] {
        assert!(verdict(chain, "old root"));
        assert!(verdict(chain, "root"));
        assert!(!verdict(chain, "old"));
    }
    // An anchor is trusted for its key, whoever signed it.
    assert!(verdict("leaf", "cross"));
}

#[test]
fn a_chain_that_is_vouched_for_is_judged_as_given() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA, &format!("{ML_DSA} -days 2"), ML_DSA]);
    let mut chain = mint.chain("leaf middle");
    assert!(VerifiedChain::vouch_for(chain.clone()).unwrap().expires() < SystemTime::now() + 3 * DAY);
    chain[1] = chain[1][..99].to_vec().into();
    assert!(!VerifiedChain::vouch_for(chain).unwrap().is_quantum_safe());
}
