//! What a TLS 1.2 hello must offer, and the settings that rule it out.

use std::io::Write;

use kemward_testkit::{peers, run, succeed};
use serde_json::json;

use crate::support::backend::dial;
use crate::support::hello::{self, Answer, HANDSHAKE, Hello, code_points, record};
use crate::support::resumption::read_record;
use crate::support::{Scene, assert_mentions, assert_outcome, assert_report};

const EXTENDED_MASTER_SECRET: u16 = 23;
const PADDING: u16 = 21;
const ECDHE_ECDSA_AES_128_GCM: u16 = 0xc02b;
const HANDSHAKE_FAILURE: u8 = 40;

fn tls12_hello() -> Hello {
    Hello {
        suites: vec![ECDHE_ECDSA_AES_128_GCM],
        extensions: vec![
            (hello::SUPPORTED_GROUPS, code_points(&[hello::X25519, 23])),
            (hello::SIGNATURE_ALGORITHMS, code_points(&[0x0905, 0x0403, 0x0401])),
            (EXTENDED_MASTER_SECRET, Vec::new()),
        ],
    }
}

#[test]
fn a_hello_in_any_pieces_gets_the_downgrade_sentinel_and_no_session() {
    let scene = Scene::new();
    let server = scene.serve("--tls12");
    let listing = tls12_hello().with(hello::SUPPORTED_VERSIONS, vec![4, 3, 3, 3, 2]);
    let large = tls12_hello().with(PADDING, vec![0; 40_000]);
    for (hello, piece) in [(tls12_hello(), 1000), (tls12_hello(), 1), (listing, 7), (large, 16_384)] {
        let mut stream = dial(server.address);
        hello.message().chunks(piece).for_each(|part| stream.write_all(&record(HANDSHAKE, part)).unwrap());
        let answer = read_record(&mut stream);
        assert_eq!((answer[0], answer[5], &answer[9..11]), (HANDSHAKE, 2, &[3, 3][..]));
        // The end of the random, an empty session ID, and the suite.
        assert_eq!(answer[35..46], *b"DOWNGRD\x01\0\xc0\x2b");
    }
}

#[test]
fn weak_hellos_are_refused_with_their_cause() {
    let scene = Scene::new();
    let Some(rsa) = scene.openssl_chain("rsa:2048", "") else { return };
    let server = scene.serve_echo(&rsa, &format!("--tls12 {}", scene.chain("P-256").present()));
    let offering = |suites: &[u16]| Hello { suites: suites.into(), ..tls12_hello() }.record();
    let with = |extension, body| tls12_hello().with(extension, body).record();
    let mut tls11 = tls12_hello().record();
    tls11[10] = 2;
    let cases = [
        // CBC, static RSA, and finite-field DHE.
        (offering(&[0xc009, 0xc013, 0xc023, 0xc027]), HANDSHAKE_FAILURE, "no-common-cipher-suite", "ECDHE"),
        (offering(&[0x009c, 0x009d, 0x002f]), HANDSHAKE_FAILURE, "no-common-cipher-suite", "ECDHE"),
        (offering(&[0x009e, 0x009f]), HANDSHAKE_FAILURE, "no-common-cipher-suite", "ECDHE"),
        (tls12_hello().without(EXTENDED_MASTER_SECRET).record(), HANDSHAKE_FAILURE, "old-version", "EMS"),
        (offering(&[ECDHE_ECDSA_AES_128_GCM, 0x5600]), 86, "old-version", "fell back"),
        (tls11, 70, "old-version", "TLS 1.3"),
        (with(hello::SUPPORTED_VERSIONS, vec![2, 3, 2]), 70, "old-version", "TLS 1.3"),
        (
            with(hello::SUPPORTED_GROUPS, code_points(&[0x11ec])),
            HANDSHAKE_FAILURE,
            "no-common-group",
            "group",
        ),
        // SHA-1.
        (
            with(hello::SIGNATURE_ALGORITHMS, code_points(&[0x0201, 0x0203])),
            HANDSHAKE_FAILURE,
            "no-common-signature-scheme",
            "verify",
        ),
    ];
    for (index, (hello, alert, cause, reason)) in cases.into_iter().enumerate() {
        let mut stream = dial(server.address);
        stream.write_all(&hello).unwrap();
        assert_eq!(Answer::read(&stream), Answer::FatalAlert(alert), "case {index}");
        assert_outcome(&server.handshake(index), "failed", &[reason]);
        assert_eq!(server.handshake(index)["cause"], cause);
    }
    for flags in ["-cipher ECDHE-RSA-AES128-SHA256", "-cipher AES128-GCM-SHA256", "-no_ems"] {
        let refused = scene.s_client_refused(server.address, &rsa, &format!("-tls1_2 {flags}")).unwrap();
        assert_mentions(&refused.stderr, &["handshake failure"]);
    }
    assert_eq!(server.backend.connections(), 0);
}

#[test]
fn no_setting_is_weaker_under_tls12() {
    let scene = Scene::new();
    let (classical, new) = (scene.chain("P-256"), scene.chain("ML-DSA-87"));
    let kem = scene.issue(&scene.authority("--algorithm P-256"), "localhost --algorithm ML-KEM-768");
    let cases = [
        (&classical, "--cipher-suites TLS_AES_256_GCM_SHA384".into(), "no-common-cipher-suite"),
        (&classical, "--groups X25519MLKEM768,P-384".into(), "no-common-group"),
        (&classical, "--hqrt require".into(), "no-hqrt"),
        (&classical, format!("--kemtls require {}", kem.present()), "no-common-signature-scheme"),
        (&new, "--require all".into(), "policy"),
        (&new, String::new(), "no-common-signature-scheme"),
    ];
    for (chain, flags, cause) in cases {
        let server = scene.serve_echo(chain, &format!("--tls12 {flags}"));
        let mut stream = dial(server.address);
        stream.write_all(&tls12_hello().record()).unwrap();
        assert!(matches!(Answer::read(&stream), Answer::FatalAlert(_)), "{flags}");
        assert_report(&server.handshake(0), json!({"cause": cause}));
        if flags.is_empty() {
            assert_outcome(&server.handshake(0), "failed", &["only TLS 1.2", "RSA certificate"]);
            assert_mentions(server.handshake(0)["hint"].as_str().unwrap(), &["ML-DSA", "P-256"]);
            server.process.wait_for_line("--tls12 lets no client in");
        }
    }
    let profiled = scene.run(&format!("serve --check --tls12 --profile cnsa2 {}", new.present()));
    assert!(!profiled.status.success());
    assert_mentions(&profiled.stderr, &["cnsa2 forbids TLS 1.2"]);
}

#[test]
fn check_warns_if_no_group_is_one_of_tls12() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for (flags, warns) in [
        ("--tls12 --groups X25519MLKEM768", true),
        ("--tls12 --groups X25519MLKEM768,P-384", false),
        ("--tls12", false),
        ("--groups X25519MLKEM768", false),
    ] {
        let checked = scene.run(&format!("serve --check {flags} {}", chain.present()));
        assert!(checked.status.success(), "{flags}");
        assert_eq!(checked.stderr.contains("--groups has none of"), warns, "{flags}");
    }
}

#[test]
fn a_handshake_that_stalls_times_out_and_a_second_one_is_refused() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let hasty = scene.serve_echo(&chain, "--tls12 --handshake-timeout 1");
    let mut stalled = dial(hasty.address);
    stalled.write_all(&tls12_hello().record()).unwrap();
    assert_eq!(hasty.handshake(0)["cause"], "timeout");

    let (server, Some(openssl)) = (scene.serve_echo(&chain, "--tls12"), peers::openssl()) else { return };
    let mut client = scene.s_client(openssl, server.address, &chain, "-tls1_2");
    // This is s_client's command to renegotiate.
    client.send("R\n");
    client.wait_for_line("no renegotiation");
}

#[test]
fn curl_verifies_a_stapled_response() {
    let scene = Scene::new();
    let Some(chain) = scene.openssl_chain("ec -pkeyopt group:P-256", "-set_serial 0x0abc") else { return };
    let issuer = chain.key.replace("leaf.key", "intermediate");
    scene.write("index.txt", "V\t490101000000Z\t\t0ABC\tunknown\t/CN=leaf\n");
    let respond = format!(
        "ocsp -index index.txt -CA {issuer}.pem -rsigner {issuer}.pem -rkey {issuer}.key -issuer {issuer}.pem \
         -serial 0x0abc -no_nonce -ndays 1 -noverify -respout ocsp.der"
    );
    succeed(&mut scene.command(peers::openssl().unwrap(), &respond));
    // s_client's -ocsp_check_leaf fails under TLS 1.2 even with OpenSSL's own server.
    for staple in ["--ocsp ocsp.der", ""] {
        let Some(curl) = peers::curl() else { return };
        let server = scene.serve(&format!("--tls12 {} {staple}", chain.present()));
        let flags =
            format!("-sS --tls-max 1.2 --cert-status --cacert {} https://{}/", chain.root, server.address);
        let finished = run(&mut scene.command(curl, &flags), b"");
        assert_eq!(finished.status.success(), !staple.is_empty(), "{finished:#?}");
    }
}
