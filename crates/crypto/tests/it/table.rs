//! Names and code points.

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm, SignatureScheme};

#[test]
fn each_name_and_code_point_finds_its_own_row() {
    macro_rules! check {
        ($($handle:ident),+) => {$(
            for &row in $handle::all() {
                assert_eq!($handle::from_code(row.code()), Some(row));
                assert_eq!(row.name().to_lowercase().parse(), Ok(row));
            }
        )+};
    }
    check!(Group, CipherSuite, SignatureScheme);
    assert_eq!("PRIME256V1".parse(), Ok(KeyAlgorithm::P256));
    let unknown = Group::from_name("kyber\n").unwrap_err().to_string();
    assert!(unknown.contains(r#""kyber\n"; choose from X25519MLKEM768, "#), "{unknown}");
}

#[test]
fn only_post_quantum_algorithms_are_quantum_safe() {
    for group in Group::all() {
        assert_eq!(group.is_quantum_safe(), !matches!(group.name(), "X25519" | "P-256" | "P-384"), "{group}");
    }
    for scheme in SignatureScheme::all() {
        assert_eq!(
            scheme.is_quantum_safe(),
            ["mldsa", "slhdsa", "lms", "falcon"].iter().any(|name| scheme.name().contains(name)),
            "{scheme}"
        );
    }
}
