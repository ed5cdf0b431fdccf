//! Lists from a source that is tampered with, before any peer has shown their issuer's key.

use std::time::{Duration, SystemTime};

use der::asn1::OctetString;
use der::oid::{AssociatedOid, ObjectIdentifier};
use der::{Decode, Encode};
use kemward_crypto::{KeyAlgorithm, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Record, Registry};
use kemward_pki::files::IfExists;
use kemward_pki::{ChainError, Credential, Crl, Error, Trust};
use x509_cert::crl::{CertificateList, TbsCertList};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::CrlNumber;
use x509_cert::time::Time;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

struct Feed {
    roots: Trust,
    client: Credential,
    /// The intermediate's lists from before and after the client was revoked.
    before: Crl,
    after: Crl,
    in_use: Vec<Crl>,
}

impl Feed {
    /// It starts with `after` in use.
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let authority = Authority::init(&dir, &Options::new(KeyAlgorithm::P256)).unwrap();
        let (registry, path) = (Registry::open(&dir).unwrap(), dir.path().join("crl.pem"));
        let client = authority.issue(&Leaf::client(["app.example"])).unwrap();
        let sign = || {
            registry.write_crls(&path, DAY, &Secret::from(Vec::new()), IfExists::Replace).unwrap();
            Crl::load(&path).unwrap().remove(0)
        };
        let before = sign();
        let serial = Record::of_leaf(&client.chain()[0]).unwrap().serial;
        registry.revoke_serial(&serial, Reason::KEY_COMPROMISE).unwrap();
        let after = sign();
        Self { roots: authority.trust(), client, before, in_use: vec![after.clone()], after }
    }

    fn offer(&mut self, list: Crl) -> Option<Error> {
        let update = self.roots.update_crls(&self.in_use, &[list], false, SystemTime::now());
        self.in_use = update.lists;
        update.refused
    }

    /// An empty list in the intermediate's name, with its number and a thisUpdate this many days earlier.
    fn forge(&self, number: Option<u8>, days_earlier: u32, edit: impl FnOnce(&mut TbsCertList)) -> Crl {
        let mut list: CertificateList = CertificateList::from_der(self.before.der()).unwrap();
        let fields = &mut list.tbs_cert_list;
        fields.this_update = Time::try_from(self.after.issued() - days_earlier * DAY).unwrap();
        let extensions = fields.crl_extensions.as_mut().unwrap();
        extensions.retain(|extension| extension.extn_id != CrlNumber::OID);
        extensions.extend(number.map(|number| extension(CrlNumber::OID, number.to_der().unwrap())));
        edit(fields);
        Crl::from_der(&list.to_der().unwrap()).unwrap()
    }

    #[track_caller]
    fn assert_revoked(&self) {
        let trust = self.roots.with_crls(self.in_use.clone()).unwrap();
        let outcome = trust.verify_client(self.client.chain().to_vec(), SystemTime::now());
        assert!(matches!(outcome, Err(ChainError::Revoked { .. })), "{:?}", outcome.err());
    }
}

fn extension(extn_id: ObjectIdentifier, value: Vec<u8>) -> Extension {
    Extension { extn_id, critical: false, extn_value: OctetString::new(value).unwrap() }
}

#[test]
fn a_forged_list_is_no_stepping_stone_to_an_older_one() {
    let mut feed = Feed::new();
    // Each of these is later than the one before it, by its number or else by its date.
    assert!(feed.offer(feed.forge(Some(100), 2, |_| ())).is_none());
    feed.offer(feed.forge(None, 1, |_| ()));
    assert!(feed.offer(feed.before.clone()).is_some());
    feed.assert_revoked();
}

#[test]
fn a_run_of_forged_lists_does_not_push_out_the_first() {
    let mut feed = Feed::new();
    for number in 100..110 {
        assert!(feed.offer(feed.forge(Some(number), 0, |_| ())).is_none());
    }
    feed.assert_revoked();
    assert!(feed.offer(feed.before.clone()).is_some());
    feed.assert_revoked();
}

#[test]
fn lists_that_cannot_be_verified_take_bounded_memory() {
    let mut feed = Feed::new();
    let padding = extension(ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473.1"), vec![0; 60 << 20]);
    let large = feed.forge(Some(100), 0, |fields| fields.crl_extensions.as_mut().unwrap().push(padding));
    // Clones share their bytes, and count as if each came from another issuer.
    feed.in_use.extend(vec![large; 7]);
    let refusal = feed.offer(feed.forge(Some(101), 0, |_| ())).unwrap().to_string();
    assert!(refusal.contains("exceed 384 MiB"), "{refusal}");
}
