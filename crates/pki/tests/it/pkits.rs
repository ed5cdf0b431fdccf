//! NIST's PKITS. docs/reference/validation.md gives these counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use der::{AnyRef, Decode, Encode, Tag, Tagged};
use kemward_pki::{CertificateDer, Crl, Trust};
use kemward_testkit::vectors;
use x509_cert::name::Name;

/// Parts of the names of the cases that need DSA, or a kind of CRL that does not load.
const LEFT_OUT: [&str; 6] =
    ["DSA", "deltaCRL", "indirectCRL", "cRLIssuer", "onlySomeReasons", "AttributeCerts"];
/// Each validates a CA's certificate for which its issuer's path length leaves no room.
const REFUSED: [&str; 2] = ["ValidpathLenConstraintTest14EE.crt", "ValidpathLenConstraintTest8EE.crt"];

struct File {
    der: Vec<u8>,
    issuer: String,
    /// Means nothing in a CRL.
    subject: String,
}

fn read(folder: &Path) -> BTreeMap<String, File> {
    let file = |der: Vec<u8>| {
        let signed = Vec::<AnyRef<'_>>::from_der(&der).unwrap()[0];
        let fields: Vec<AnyRef<'_>> = signed.decode_as().unwrap();
        let sequences: Vec<_> = fields.iter().filter(|field| field.tag() == Tag::Sequence).collect();
        let name = |at: usize| {
            let name = sequences.get(at).and_then(|name| Name::from_der(&name.to_der().unwrap()).ok());
            name.map(|name| name.to_string().to_lowercase().replace([' ', '\\'], "")).unwrap_or_default()
        };
        let (issuer, subject) = (name(1), name(3));
        File { der, issuer, subject }
    };
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), file(fs::read(entry.path()).unwrap())))
        .collect()
}

#[test]
fn accepts_no_invalid_case_and_all_but_two_valid_ones() {
    let Some(folder) = vectors("pkits") else { return };
    let (certs, crls) = (read(&folder.join("certs")), read(&folder.join("crls")));
    let der = |file: &File| CertificateDer::from(file.der.clone());
    let root = Trust::new(vec![der(&certs["TrustAnchorRootCertificate.crt"])]).unwrap();
    let is_case = |name: &str| name.starts_with("Valid") || name.starts_with("Invalid");
    // A case gets every CA's certificate and every CRL under the names that lead up from its leaf.
    let validate = |leaf: &File| -> Result<(), String> {
        let (mut chain, mut names, mut next) = (vec![der(leaf)], BTreeSet::new(), vec![&leaf.issuer]);
        while let Some(name) = next.pop() {
            if names.insert(name) {
                let issuers =
                    certs.iter().filter(|(file, cert)| file.ends_with("Cert.crt") && cert.subject == *name);
                for (_, issuer) in issuers {
                    chain.push(der(issuer));
                    next.push(&issuer.issuer);
                }
            }
        }
        let lists = crls.values().filter(|list| names.contains(&list.issuer));
        let lists: Result<Vec<_>, _> = lists.map(|list| Crl::from_der(&list.der)).collect();
        let trust = lists.and_then(|lists| root.with_crls(lists)).map_err(|error| error.to_string())?;
        let new_year_2020 = UNIX_EPOCH + Duration::from_secs(1_577_836_800);
        trust.verify_any_use(&chain, None, new_year_2020).map(drop).map_err(|error| error.to_string())
    };
    let (mut wrong, mut counts) = (Vec::new(), BTreeMap::new());
    for (name, leaf) in certs.iter().filter(|(name, _)| is_case(name)) {
        let (is_valid, outcome) = (name.starts_with("Valid"), validate(leaf));
        println!("{name}: {outcome:?}");
        let is_left_out = LEFT_OUT.iter().any(|part| name.contains(part));
        *counts.entry((is_left_out, is_valid)).or_insert(0) += 1;
        if outcome.is_ok() != is_valid && !(is_valid && is_left_out) {
            wrong.push(name);
        }
    }
    assert_eq!(wrong, REFUSED);
    assert_eq!(Vec::from_iter(counts.into_values()), [95, 73, 20, 15]);
}
