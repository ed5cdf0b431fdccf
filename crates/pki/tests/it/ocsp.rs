//! Responses that `openssl ocsp` signed.

use std::time::SystemTime;

use kemward_pki::{CertStatus, OcspError, OcspResponse, OcspStatus};

use crate::support::*;

const GOOD: &str = "V\t490101000000Z\t\t0ABC\tunknown\t/CN=leaf\n";
const REVOKED: &str = "R\t490101000000Z\t250101000000Z\t0ABC\tunknown\t/CN=leaf\n";
const RESPONDER: &str = "-addext extendedKeyUsage=OCSPSigning";

impl Mint {
    fn with_numbered_leaf(&self, key: &str) {
        self.tiers([P256, key, &format!("{P256} -set_serial 0x0abc")]);
    }

    /// A response about `leaf` that lasts two days.
    fn respond(&self, index: &str, signer: &str, flags: &str) -> OcspResponse {
        self.write("index", index);
        self.openssl(&format!(
            "ocsp -index index -CA middle.pem -rsigner {signer}.pem -rkey {signer}.key {flags} \
             -issuer middle.pem -cert leaf.pem -no_nonce -ndays 2 -noverify -respout response"
        ));
        OcspResponse::load(self.path("response")).unwrap()
    }

    fn status(&self, response: &OcspResponse, chain: &str) -> Result<OcspStatus, OcspError> {
        response.check_for(&self.credential(chain, "leaf").unwrap(), SystemTime::now())
    }
}

#[test]
fn the_issuers_signature_is_checked_for_each_algorithm() {
    let Some(mint) = Mint::new() else { return };
    for key in [P256, ML_DSA, "-newkey rsa:2048", "-newkey ed25519", "-newkey SLH-DSA-SHA2-128f"] {
        mint.with_numbered_leaf(key);
        let response = mint.respond(GOOD, "middle", "-resp_no_certs");
        assert_eq!(mint.status(&response, "leaf middle").unwrap().status, CertStatus::Good, "{key}");
        let mut der = response.der().to_vec().into();
        spoil_signature(&mut der);
        let spoiled = OcspResponse::load(mint.write("response", der)).unwrap();
        assert_refused(mint.status(&spoiled, "leaf middle"), "bad signature");
    }
}

#[test]
fn a_response_gives_its_status_while_it_is_in_date() {
    let Some(mint) = Mint::new() else { return };
    mint.with_numbered_leaf(P256);
    let credential = mint.credential("leaf middle", "leaf").unwrap();
    for (index, expected) in
        [(GOOD, CertStatus::Good), (REVOKED, CertStatus::Revoked), ("", CertStatus::Unknown)]
    {
        let response = mint.respond(index, "middle", "-sha256");
        let found = mint.status(&response, "leaf middle").unwrap();
        assert_eq!(found.status, expected);
        assert_refused(response.check_for(&credential, found.this_update - DAY), "not valid until");
        assert_refused(response.check_for(&credential, found.next_update.unwrap()), "out of date");
    }
    let response = mint.respond(GOOD, "middle", "");
    mint.make("leaf", "middle", &[P256]);
    assert_eq!(mint.status(&response, "leaf middle"), Err(OcspError::OtherCertificate));
    // The issuer has the same name and the leaf the same serial number.
    mint.with_numbered_leaf(P256);
    assert_eq!(mint.status(&response, "leaf middle"), Err(OcspError::OtherCertificate));
}

#[test]
fn a_delegated_responder_needs_the_issuers_word() {
    let Some(mint) = Mint::new() else { return };
    mint.with_numbered_leaf(P256);
    mint.make("twin", "twin", &[P256, CA, "-subj /CN=middle"]);
    let check = |issuer, flags: &[&str]| {
        mint.make("responder", issuer, flags);
        mint.status(&mint.respond(GOOD, "responder", ""), "leaf middle")
    };
    let found = check("middle", &[ML_DSA, RESPONDER, "-days 1"]).unwrap();
    assert!(found.expires < found.next_update);
    assert_refused(check("middle", &[P256]), "lacks the extended key usage OCSPSigning");
    assert_refused(check("middle", &[P256, "-addext extendedKeyUsage=serverAuth"]), "OCSPSigning");
    assert_refused(check("middle", &[P256, RESPONDER, EXPIRED]), "out of date");
    for issuer in ["root", "twin", "responder"] {
        assert_refused(check(issuer, &[P256, RESPONDER]), "was not certified by \"CN=middle\"");
    }
}

#[test]
fn the_issuer_may_come_with_the_response_if_it_signed_the_leaf() {
    let Some(mint) = Mint::new() else { return };
    mint.with_numbered_leaf(P256);
    mint.make("twin", "twin", &[P256, CA, "-subj /CN=middle"]);
    mint.status(&mint.respond(GOOD, "middle", ""), "leaf").unwrap();
    for (signer, flags) in [("middle", "-resp_no_certs"), ("twin", "")] {
        assert_refused(mint.status(&mint.respond(GOOD, signer, flags), "leaf"), "add that to the chain file");
    }
}

#[test]
fn a_pss_signature_may_have_any_salt() {
    let Some(mint) = Mint::new() else { return };
    mint.with_numbered_leaf("-newkey rsa:2048");
    let flags = "-resp_no_certs -rsigopt rsa_padding_mode:pss -rsigopt rsa_pss_saltlen:max";
    let response = mint.respond(GOOD, "middle", flags);
    assert_eq!(mint.status(&response, "leaf middle").unwrap().status, CertStatus::Good);
    let mut der = response.der().to_vec().into();
    spoil_signature(&mut der);
    let spoiled = OcspResponse::load(mint.write("response", der)).unwrap();
    assert_refused(mint.status(&spoiled, "leaf middle"), "bad signature");
}
