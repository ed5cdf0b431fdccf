//! Algorithms that we know of and this build lacks, so that an error can name them.

use super::kem_keys;
use crate::Error;

/// A name and a dotted OID, which is empty where there is none.
type Entry = (&'static str, &'static str);

const NEVER: &[Entry] = &[
    ("MLDSA65-ECDSA-brainpoolP256r1-SHA512", "1.3.6.1.5.5.7.6.47"),
    ("MLDSA87-ECDSA-brainpoolP384r1-SHA512", "1.3.6.1.5.5.7.6.50"),
    ("MLDSA87-Ed448-SHAKE256", "1.3.6.1.5.5.7.6.51"),
    ("brainpoolP256r1", "1.3.36.3.3.2.8.1.1.7"),
    ("brainpoolP384r1", "1.3.36.3.3.2.8.1.1.11"),
    ("brainpoolP512r1", "1.3.36.3.3.2.8.1.1.13"),
    ("XMSS", "1.3.6.1.5.5.7.6.34"),
    ("XMSSMT", "1.3.6.1.5.5.7.6.35"),
    ("HashML-DSA-44-with-SHA512", "2.16.840.1.101.3.4.3.32"),
    ("HashML-DSA-65-with-SHA512", "2.16.840.1.101.3.4.3.33"),
    ("HashML-DSA-87-with-SHA512", "2.16.840.1.101.3.4.3.34"),
    ("HashSLH-DSA-SHA2-128s-with-SHA256", "2.16.840.1.101.3.4.3.35"),
    ("HashSLH-DSA-SHA2-128f-with-SHA256", "2.16.840.1.101.3.4.3.36"),
    ("HashSLH-DSA-SHA2-192s-with-SHA512", "2.16.840.1.101.3.4.3.37"),
    ("HashSLH-DSA-SHA2-192f-with-SHA512", "2.16.840.1.101.3.4.3.38"),
    ("HashSLH-DSA-SHA2-256s-with-SHA512", "2.16.840.1.101.3.4.3.39"),
    ("HashSLH-DSA-SHA2-256f-with-SHA512", "2.16.840.1.101.3.4.3.40"),
    ("HashSLH-DSA-SHAKE-128s-with-SHAKE128", "2.16.840.1.101.3.4.3.41"),
    ("HashSLH-DSA-SHAKE-128f-with-SHAKE128", "2.16.840.1.101.3.4.3.42"),
    ("HashSLH-DSA-SHAKE-192s-with-SHAKE256", "2.16.840.1.101.3.4.3.43"),
    ("HashSLH-DSA-SHAKE-192f-with-SHAKE256", "2.16.840.1.101.3.4.3.44"),
    ("HashSLH-DSA-SHAKE-256s-with-SHAKE256", "2.16.840.1.101.3.4.3.45"),
    ("HashSLH-DSA-SHAKE-256f-with-SHAKE256", "2.16.840.1.101.3.4.3.46"),
    ("Ed448", "1.3.101.113"),
];

/// A build with the `research` feature finds these in the table first.
const RESEARCH: &[Entry] = &[
    ("Falcon-512", "1.3.9999.3.11"),
    ("P256-Falcon-512", "1.3.9999.3.12"),
    ("Falcon-1024", "1.3.9999.3.14"),
    ("P521-Falcon-1024", "1.3.9999.3.15"),
];

fn find(matches: impl Fn(&Entry) -> bool) -> Option<Error> {
    let never =
        NEVER.iter().chain(kem_keys::NEVER).find(|entry| matches(entry)).map(|(name, _)| (*name).to_owned());
    let research = || {
        let (name, _) = RESEARCH.iter().chain(kem_keys::RESEARCH).find(|entry| matches(entry))?;
        (!cfg!(feature = "research"))
            .then(|| format!("{name} (it needs a build with the `research` feature)"))
    };
    never.or_else(research).map(Error::UnsupportedAlgorithm)
}

pub(crate) fn by_name(name: &str) -> Option<Error> {
    find(|(known, _)| known.eq_ignore_ascii_case(name.trim()))
}

pub(crate) fn by_oid(oid: &str) -> Option<Error> {
    find(|(_, known)| *known == oid)
}
