//! Making, opening and using an authority.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::Crl;
use kemward_pki::ca::{Authority, Leaf, Options, Registry};
use kemward_pki::files::{IfExists, read_certificates};
use tempfile::tempdir;

use crate::support::*;

fn options() -> Options {
    Options::new(KeyAlgorithm::P256)
}

fn leaf() -> Leaf {
    Leaf::server(["db.example"])
}

/// The sample is valid for some 7,900 years, and has no root key.
#[test]
fn issues_from_a_folder_of_format_1() {
    let (sample, copy) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/ca-1"), tempdir().unwrap());
    let record = fs::read_dir(sample.join("issued")).unwrap().next().unwrap().unwrap().path();
    for file in ["format", "root.pem", "intermediate.pem", "intermediate.key"] {
        fs::copy(sample.join(file), copy.path().join(file)).unwrap();
    }
    let authority = Authority::open(&copy).unwrap();
    let mut chain = authority.issue(&leaf()).unwrap().chain().to_vec();
    assert!(verify(&authority.trust(), &chain, "db.example").unwrap().is_quantum_safe());
    chain[0] = read_certificates(record).unwrap().remove(0);
    verify(&authority.trust(), &chain, "sample.example").unwrap();
}

/// This one has protected keys, name constraints, a revocation, a retired intermediate and the root's CRL.
#[test]
fn keeps_up_a_renewed_folder_of_format_1() {
    let (copy, passphrase) = (tempdir().unwrap(), Secret::new(b"sample"));
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/ca-1-renewed"), copy.path());
    let (registry, out) = (Registry::open(&copy).unwrap(), copy.path().join("crl.pem"));
    let published = registry.write_crls(&out, DAY, &passphrase, IfExists::Fail).unwrap();
    assert_eq!((published.number, published.revoked, published.covers_intermediates), (2, 1, true));

    let authority = Authority::open_with(&copy, &passphrase).unwrap();
    let trust = authority.trust().with_crls(Crl::load(out).unwrap()).unwrap();
    let records = registry.list().unwrap();
    let read =
        |part, at: usize| read_certificates(copy.path().join(format!("{part}/{}.pem", records[at].serial)));
    let check = |name| {
        let at = records.iter().position(|record| record.names == [name]).unwrap();
        verify(&trust, &[read("issued", at).unwrap(), read("retired", 2).unwrap()].concat(), name)
    };
    check("kept.example").unwrap();
    assert_refused(check("gone.example"), "was revoked");
    verify(&trust, authority.issue(&leaf()).unwrap().chain(), "db.example").unwrap();
    assert_refused(authority.issue(&Leaf::server(["db.test"])), "name constraints");
}

#[test]
fn a_renewal_that_was_cut_short_is_undone_or_completed() {
    let (before, after) = (tempdir().unwrap(), tempdir().unwrap());
    Authority::init(&before, &options()).unwrap();
    copy_folder(before.path(), after.path());
    Registry::open(&after).unwrap().renew(None, None, &Secret::new(b"unused")).unwrap();
    for (written, outcome) in [
        (&[("key", "renewal.key")][..], &before),
        (&[("key", "renewal.key"), ("pem", "renewal.pem")], &after),
        (&[("key", "intermediate.key"), ("pem", "renewal.pem")], &after),
    ] {
        let dir = tempdir().unwrap();
        copy_folder(before.path(), dir.path());
        copy_folder(&after.path().join("retired"), &dir.path().join("retired"));
        for (part, name) in written {
            fs::copy(after.path().join(format!("intermediate.{part}")), dir.path().join(name)).unwrap();
        }
        let issued = Authority::open(&dir).unwrap().issue(&leaf()).unwrap();
        assert_eq!(issued.chain()[1..], read_certificates(outcome.path().join("intermediate.pem")).unwrap());
        let count = |dir| Registry::open(dir).unwrap().list().unwrap().len();
        assert_eq!(count(dir.path()), count(outcome.path()) + 1);
    }
}

#[test]
fn a_replaced_authority_issues_nothing_into_the_new_ones_records() {
    let dir = tempdir().unwrap();
    let old = Authority::init(&dir, &options()).unwrap();
    Authority::init(&dir, &options().force(true)).unwrap();
    assert_refused(old.issue(&leaf()), "another authority");
}

#[test]
fn records_each_certificate_under_its_serial_number() {
    let Some(mint) = Mint::new() else { return };
    Authority::init(mint.path("ca"), &options()).unwrap();
    let issue = |n: u32| {
        let (chain, key) = (mint.path(&format!("{n}.pem")), mint.path(&format!("{n}.key")));
        let issued =
            Authority::open(mint.path("ca")).unwrap().issue_to(&leaf(), chain, key, IfExists::Fail).unwrap();
        let serial = mint.openssl(&format!("x509 -in {n}.pem -noout -serial")).to_lowercase();
        assert_eq!(
            mint.chain(&format!("ca/issued/{}", serial.trim_start_matches("serial=").trim())),
            issued.chain()[..1]
        );
    };
    thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || issue(n)))));
    assert_eq!(fs::read_dir(mint.path("ca/issued")).unwrap().count(), 4);
}

#[test]
fn one_of_several_racing_inits_wins() {
    let dir = tempdir().unwrap();
    let winners: Vec<_> = thread::scope(|scope| {
        let racers = [(); 4].map(|()| scope.spawn(|| Authority::init(&dir, &options())));
        racers.into_iter().filter_map(|racer| racer.join().unwrap().ok()).collect()
    });
    assert_eq!(winners.len(), 1);
    assert_eq!(Authority::open(&dir).unwrap().root(), winners[0].root());
}

#[test]
fn refuses_a_folder_whose_parts_do_not_fit() {
    let (dir, other) = (tempdir().unwrap(), tempdir().unwrap());
    let (ours, theirs) = (|file| dir.path().join(file), |file| other.path().join(file));
    assert_refused(Authority::open(&dir), "holds no certificate authority");
    Authority::init(&other, &options()).unwrap();
    for (file, cause) in [("root.pem", "was not signed by"), ("intermediate.key", "does not match")] {
        Authority::init(&dir, &options().force(true)).unwrap();
        fs::copy(theirs(file), ours(file)).unwrap();
        assert_refused(Authority::open(&dir), cause);
    }

    fs::write(theirs("format"), "\u{feff}kemward-ca 1\r\n").unwrap();
    Authority::open(&other).unwrap();
    fs::write(theirs("format"), "kemward-ca 9\n").unwrap();
    assert_refused(Authority::open(&other), "the format is \"kemward-ca 9\"");
}

#[test]
fn a_leaf_lasts_as_asked_and_no_longer_than_its_authority() {
    let authority = Authority::generate(&options().lifetime(10 * DAY)).unwrap();
    let now = SystemTime::now();
    let check =
        |leaf: Leaf| verify(&authority.trust(), authority.issue(&leaf).unwrap().chain(), "db.example");
    assert!(check(leaf().lifetime(DAY)).unwrap().expires() < now + 2 * DAY);
    assert_refused(
        authority.issue(&leaf()).unwrap().check_dates(now + 11 * DAY),
        "\"CN=db.example\" expired",
    );
    assert_refused(check(leaf().validity(now - 2 * DAY, now - DAY)), "\"CN=db.example\" expired");
    assert_refused(check(leaf().validity(now + DAY, now + 2 * DAY)), "not valid until");
    assert_refused(authority.issue(&leaf().lifetime(11 * DAY)), "outlive its authority");
    assert_refused(authority.issue(&leaf().validity(now, now - DAY)), "before it starts");
    assert_refused(authority.issue(&leaf().lifetime(Duration::MAX)), "1970 to 9999");

    let expired = Authority::generate(&options().lifetime(Duration::ZERO)).unwrap();
    assert_refused(
        kemward_testkit::eventually(|| expired.issue(&leaf()).err()).map_or(Ok(()), Err),
        "expired at",
    );
}

#[test]
fn names_are_tidied_or_refused_with_a_reason() {
    let authority = Authority::generate(&options()).unwrap();
    let long = format!("{0}.{0}.example", "a".repeat(63));
    let issued =
        authority.issue(&Leaf::server([&long, "DB.Example.", "db.example", "[::1]", "*.a.example"])).unwrap();
    assert_eq!(issued.names(), [&long, "db.example", "::1", "*.a.example"]);
    verify(&authority.trust(), authority.issue(&Leaf::server([&long])).unwrap().chain(), &long).unwrap();
    for (name, cause) in [
        ("", "empty"),
        ("bücher.example", "xn--"),
        ("a.example,b.example", "separately"),
        ("https://a.example", "host alone"),
        ("a.example:443", "host alone"),
        ("*.com", "wildcard"),
        ("a.*.example", "wildcard"),
        ("10.0.0.256", "IPv4"),
        ("a..example", "letters, digits"),
    ] {
        assert_refused(authority.issue(&Leaf::server([name])), cause);
    }
    assert_refused(authority.issue(&Leaf::server([""; 0])), "1 to 200 names");
    assert_refused(authority.issue(&Leaf::server(["a"; 201])), "1 to 200 names");
}

#[test]
fn an_intermediate_must_be_allowed_to_sign_certificates() {
    let Some(mint) = Mint::new() else { return };
    Authority::init(mint.path("."), &options()).unwrap();
    for flags in [HOST, &format!("{CA} -addext keyUsage=digitalSignature")] {
        mint.make("intermediate", "root", &[P256, flags]);
        assert_refused(Authority::open(mint.path(".")), "not a CA's certificate");
    }
    mint.make("intermediate", "root", &[P256, CA]);
    let issued = Authority::open(mint.path(".")).unwrap().issue(&leaf()).unwrap();
    verify(&mint.trust("root"), issued.chain(), "db.example").unwrap();
}
