//! What the PKIs of companies hold: policies, constraints on every form of name, and names spelled two ways.

use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ChainError;
use kemward_pki::ca::{Authority, Leaf, Options};

use crate::support::*;

const UPN: &str = "otherName:1.3.6.1.4.1.311.20.2.3;UTF8:";
/// As long as those that Active Directory makes, with an arc over 32 bits besides.
const POLICY: &str =
    "1.3.6.1.4.1.311.21.8.16735109.13210987.11876543.12345678.14567890.199.1.400.99999999999";

impl Mint {
    /// Makes `middle` under `root` and `leaf` under that, validates the client, and checks that it stays trusted.
    fn client_under(&self, middle: &str, leaf: &str) -> Result<(), ChainError> {
        self.make("middle", "root", &[P256, CA, middle]);
        self.make("leaf", "middle", &[P256, leaf]);
        let trust = self.trust("root");
        let verified = trust.verify_client(self.chain("leaf middle"), SystemTime::now())?;
        trust.still_trusts(verified.path()).unwrap();
        self.trust("middle root").still_trusts(verified.path()).unwrap();
        Ok(())
    }
}

#[test]
fn policies_may_be_critical_and_their_constraints_hold() {
    let Some(mint) = Mint::with_chain() else { return };
    let holding = |policy: &str| format!("-addext certificatePolicies=critical,{policy}");
    let (any, own, other) = (holding("2.5.29.32.0"), holding(POLICY), holding("1.2.3.4"));
    let required = "-addext policyConstraints=critical,requireExplicitPolicy:0";
    let mapped = format!("{own} {required} -addext policyMappings={POLICY}:1.2.3.4");
    for (middle, leaf, is_valid) in [
        (&any[..], &any[..], true),
        (&own, &other, true),
        (&format!("{own} {required}"), &own, true),
        (&format!("{own} {required}"), &other, false),
        (&format!("{own} {required}"), HOST, false),
        (&format!("{own} {required} -addext inhibitAnyPolicy=0"), &any, false),
        (&mapped, &other, true),
        (&mapped, &own, false),
    ] {
        match is_valid {
            true => mint.client_under(middle, leaf).unwrap(),
            false => assert_refused(mint.client_under(middle, leaf), "policies of \"CN=leaf\""),
        }
        assert_eq!(
            mint.openssl_accepts("leaf middle", "root", "-policy 2.5.29.32.0"),
            is_valid,
            "{middle} {leaf}"
        );
    }
    mint.make("root", "root", &[P256, CA, required]);
    mint.client_under(&own, &own).unwrap();
    assert_refused(mint.client_under(&own, &other), "policies of \"CN=leaf\"");
}

#[test]
fn mappings_cannot_make_the_policy_tree_explode() {
    let Some(mint) = Mint::with_chain() else { return };
    let ids: Vec<_> = (1..=12).map(|number| format!("1.2.3.{number}")).collect();
    let pairs: Vec<_> =
        ids.iter().flat_map(|from| ids.iter().map(move |to| format!("{from}:{to}"))).collect();
    let flags =
        format!("-addext certificatePolicies={} -addext policyMappings={}", ids.join(","), pairs.join(","));
    mint.client_under(&flags, HOST).unwrap();
    mint.make("lower", "middle", &[P256, CA, &flags]);
    mint.make("leaf", "lower", &[P256, HOST]);
    assert_refused(mint.verify("leaf lower middle", "root"), "too much work");
}

#[test]
fn each_form_of_name_keeps_to_its_constraints() {
    let Some(mint) = Mint::with_chain() else { return };
    let upn = |name| format!("{UPN}{name}");
    for (constraint, inside, outside) in [
        ("permitted;email:.corp.example", "email:a@eu.corp.example", "email:a@corp.example"),
        ("excluded;email:boss@corp.example", "email:a@corp.example", "email:boss@CORP.example"),
        ("permitted;URI:corp.example", "URI:spiffe://corp.example/a", "URI:spiffe://x.example/@corp.example"),
        ("excluded;URI:.corp.example", "URI:spiffe://corp.example/a", "URI:spiffe://hr.corp.example./a"),
        ("excluded;URI:corp.example", "URI:spiffe://x.example/a", "URI:urn:corp.example"),
        ("excluded;DNS:hr.corp.example", "DNS:*.eu.corp.example", "DNS:*.corp.example"),
        ("excluded;DNS:hr.corp.example", "DNS:chr.corp.example", "DNS:hr.corp.example."),
        ("permitted;IP:10.0.0.0/255.0.0.0", "IP:10.1.2.3", "IP:::1"),
        (&format!("permitted;{}", upn("@corp.example")), &upn("a@corp.example"), &upn("a@x.example")),
        ("excluded;RID:1.2.3", "DNS:corp.example", "RID:1.2.4"),
        ("permitted;otherName:1.2.3;UTF8:a", &upn("a@corp.example"), "otherName:1.2.3;UTF8:b"),
    ] {
        let check = |name| {
            let middle = format!("-addext nameConstraints=critical,{constraint}");
            mint.client_under(&middle, &format!("-addext subjectAltName={name}"))
        };
        check(inside).unwrap_or_else(|error| panic!("{inside}: {error}"));
        assert_refused(check(outside), "the name constraints of \"CN=middle\" do not allow");
    }
    // This permits the subtree O=corp.
    let directory = "-addext 2.5.29.30=critical,DER:3017a0153013a411300f310d300b060355040a1304636f7270";
    mint.client_under(directory, &format!("{HOST} -subj /O=CORP/CN=a")).unwrap();
    assert!(mint.openssl_accepts("leaf middle", "root", ""));
    for subject in ["/O=corps/CN=a", "/CN=a/O=corp"] {
        assert_refused(mint.client_under(directory, &format!("{HOST} -subj {subject}")), "may not certify");
    }
}

#[test]
fn a_name_may_be_spelled_another_way_in_certificates_lists_and_trust_settings() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("middle", "root", &[P256, CA, "-utf8 -subj /CN=B\u{fc}ro"]);
    mint.make("leaf", "middle", &[P256, HOST]);
    let respell = |name| mint.make("again", "root", &["-key middle.key", CA, "-utf8 -subj", name]);
    respell("/CN=Buro");
    assert_refused(mint.verify("leaf again", "root"), "not a trusted root");
    respell("/CN=BU\u{308}RO");
    let admitted = mint.verify("leaf again", "root").unwrap();
    let revoking = mint.trust("root").with_crls([mint.crl("middle", &["leaf"], "", "")]).unwrap();
    assert_refused(verify(&revoking, &mint.chain("leaf again"), "db.example"), "was revoked");
    assert_refused(revoking.still_trusts(admitted.path()), "was revoked");
    mint.openssl("x509 -in middle.pem -addreject serverAuth -out marked.pem");
    assert_refused(
        verify(&mint.load("root marked").unwrap(), &mint.chain("leaf again"), "db.example"),
        "trust settings",
    );
}

#[test]
fn a_cas_other_key_may_sign_its_list_but_a_namesake_may_not() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("stranger", "stranger", &[P256, CA, "-subj /CN=middle"]);
    mint.make("sibling", "root", &[P256, CA, "-subj /CN=middle"]);
    mint.make("next", "middle", &[P256, CA, "-subj /CN=middle"]);
    let with = |signer, revoked| {
        mint.trust("root").with_crls([mint.crl(signer, revoked, "", "authorityKeyIdentifier=keyid")]).unwrap()
    };
    let check = |signer, revoked| {
        verify(&with(signer, revoked), &mint.chain(&format!("leaf middle {signer}")), "db.example")
    };
    let admitted = check("next", &[]).unwrap();
    assert_refused(check("next", &["leaf"]), "was revoked");
    assert_refused(with("next", &["leaf"]).still_trusts(admitted.path()), "was revoked");
    for signer in ["stranger", "sibling"] {
        assert_refused(check(signer, &[]), "no CRL from");
    }
}

#[test]
fn a_critical_key_identifier_is_refused_at_every_tier() {
    let Some(mint) = Mint::new() else { return };
    let odd = format!("{P256} -addext subjectKeyIdentifier=critical,hash");
    for tier in 0..3 {
        let mut flags = [P256; 3];
        flags[tier] = &odd;
        mint.tiers(flags);
        mint.agree("leaf middle", "root", Some("critical key identifier"));
    }
}

#[test]
fn a_version_1_certificate_can_be_a_client_but_no_intermediate() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("old", "root", &[P256, "-x509v1"]);
    assert!(mint.openssl("x509 -in old.pem -noout -text").contains("Version: 1"));
    mint.trust("root").verify_client(mint.chain("old"), SystemTime::now()).unwrap();
    mint.make("leaf", "old", &[P256, HOST]);
    mint.agree("leaf old", "root", Some("not a CA"));
}

#[test]
fn a_ca_may_allow_any_purpose_but_a_leaf_must_name_its_own() {
    let Some(mint) = Mint::with_chain() else { return };
    let any = "-addext extendedKeyUsage=anyExtendedKeyUsage";
    mint.client_under(any, HOST).unwrap();
    assert!(!mint.openssl_accepts("leaf middle", "root", "-purpose sslclient"));
    assert_refused(mint.client_under("", any), "lacks clientAuth");
}

#[test]
fn a_uri_is_never_a_servers_name() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("leaf", "root", &[P256, "-addext subjectAltName=URI:[::1]"]);
    assert_refused(verify(&mint.trust("root"), &mint.chain("leaf"), "::1"), "not for ::1");
}

#[test]
fn extra_certificates_stop_nothing_and_keep_the_verdict() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([ML_DSA; 3]);
    mint.make("old", "old", &[P256, CA]);
    mint.copy("lapsed", "root", "old", &format!("{CA} {EXPIRED}"));
    mint.copy("cross", "root", "old", CA);
    mint.copy("stale", "middle", "root", &format!("{CA} {EXPIRED}"));
    mint.make("odd", "odd", &["-newkey ed448 -addext 1.2.3.4=critical,ASN1:NULL"]);
    let (chain, now) = ("leaf odd stale lapsed cross old middle root", SystemTime::now());
    for roots in ["root", "old root"] {
        for verified in [mint.verify(chain, roots), mint.trust(roots).vouch_for(mint.chain(chain), now)] {
            assert!(verified.is_ok_and(|chain| chain.is_quantum_safe() && chain.expires() > now), "{roots}");
        }
    }
    assert!(!mint.verify(chain, "old").unwrap().is_quantum_safe());
    assert_refused(mint.verify("leaf middle lapsed", "old"), "\"CN=root\" expired");
}

#[test]
fn openssl_holds_a_stolen_key_to_the_uris_of_its_ca() {
    let Some(mint) = Mint::new() else { return };
    let options = || Options::new(KeyAlgorithm::P256);
    for (folder, options, inside, outside) in [
        (
            "a",
            options().permit("corp.example").exclude("hr.corp.example"),
            "corp.example eu.corp.example",
            "x.example xcorp.example hr.corp.example a.hr.corp.example",
        ),
        ("b", options().exclude("corp.example"), "x.example", "corp.example eu.corp.example"),
        ("c", options().permit("10.0.0.0/8"), "", "corp.example invalid"),
    ] {
        let authority = Authority::init(mint.path(folder), &options).unwrap();
        let (root, middle) = (format!("{folder}/root"), format!("{folder}/intermediate"));
        for host in inside.split_whitespace().chain(outside.split(' ')) {
            let (uri, is_inside) = (format!("spiffe://{host}/a"), inside.split(' ').any(|own| own == host));
            mint.make("leaf", &middle, &[P256, &format!("-addext subjectAltName=URI:{uri}")]);
            let chain = format!("leaf {middle}");
            let verdicts = [
                mint.openssl_accepts(&chain, &root, ""),
                mint.trust(&root).verify_client(mint.chain(&chain), SystemTime::now()).is_ok(),
                authority.issue(&Leaf::client([&uri])).is_ok(),
            ];
            assert_eq!(verdicts, [is_inside; 3], "{folder} {uri}");
        }
    }
}

#[test]
fn a_restriction_that_is_malformed_or_empty_lets_no_more_through() {
    let Some(mint) = Mint::with_chain() else { return };
    // One subtree of DNS names, db.example, and an empty one of URIs.
    let empty_uri = "nameConstraints=DER:3014a012300c820a64622e6578616d706c6530028600";
    for (constraint, names, is_accepted) in [
        ("nameConstraints=excluded;DNS:other.example", "", true),
        ("nameConstraints=excluded;DNS:*.example", "", false),
        ("nameConstraints=permitted;IP:10.0.0.0/255.0.0.0", ",IP:10.8.8.0", true),
        ("nameConstraints=permitted;IP:10.0.0.0/0.0.0.255", ",IP:8.8.8.0", false),
        (empty_uri, ",URI:spiffe://db.example/x", true),
        (empty_uri, ",URI:spiffe://other.example/x", false),
    ] {
        mint.make("middle", "root", &[P256, CA, &format!("-addext {constraint}")]);
        mint.make("leaf", "middle", &[P256, &format!("-addext subjectAltName=DNS:db.example{names}")]);
        assert_eq!(mint.verify("leaf middle", "root").is_ok(), is_accepted, "{constraint} {names}");
    }

    // CA:TRUE, and then a path length of 0 that is not in DER.
    mint.make("middle", "root", &[P256, "-addext basicConstraints=critical,DER:30070101ff02810100"]);
    mint.make("lower", "middle", &[P256, CA]);
    mint.make("leaf", "lower", &[P256, HOST]);
    let chain = ["leaf", "lower", "middle"].map(|name| {
        mint.openssl(&format!("x509 -in {name}.pem -outform DER -out {name}.der"));
        std::fs::read(mint.path(&format!("{name}.der"))).unwrap().into()
    });
    assert!(verify(&mint.trust("root"), &chain, "db.example").is_err());
}
