//! What `--profile cnsa2` forbids besides other algorithms, through the commands and against OpenSSL.

use serde_json::json;

use crate::support::resumption::REQUEST;
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions, assert_report};

const OPENSSL_CNSA2: &str = "-groups MLKEM1024 -sigalgs mldsa87 -ciphersuites TLS_AES_256_GCM_SHA384";

#[test]
fn a_forbidden_flag_stops_the_command_and_a_default_is_turned_off() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-87");
    let server = scene.serve_echo(&chain, "--profile cnsa2");
    let check = |flags| scene.run(&format!("serve --check --profile cnsa2 {} {flags}", chain.present()));
    assert_fails_saying(&check("--early-data"), &["cnsa2 forbids early data"]);
    scene.write("request", REQUEST);
    let address = server.address;
    for command in [
        format!("connect {address} --early-data request"),
        format!("tunnel --check --listen 127.0.0.1:0 --to {address} --early-data"),
    ] {
        let refused = scene.run(&format!("{command} {} --profile cnsa2", chain.trust()));
        assert_fails_saying(&refused, &["cnsa2 forbids early data"]);
    }
    for (flag, cause) in
        [("--hqrt prefer", "cnsa2 forbids HQRT"), ("--kemtls prefer", "cnsa2 forbids KEMTLS")]
    {
        assert_fails_saying(&check(flag), &[cause]);
        let (client, _) = scene.connect(server.address, &format!("{} --profile cnsa2 {flag}", chain.trust()));
        assert_fails_saying(&client, &[cause]);
    }
    let report = scene.echo(server.address, &format!("{} --hqrt prefer --kemtls prefer", chain.trust()));
    assert_report(&report, json!({"hqrt": false, "authentication": "signature"}));
}

#[test]
fn openssl_resumes_with_a_cnsa2_server_and_is_allowed_no_early_data() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-87");
    let server = scene.serve_echo(&chain, "--profile cnsa2");
    scene.write("request", REQUEST);
    let steps = [("-sess_out one", "full"), ("-sess_in one -early_data request", "resumed")];
    for (index, (flags, kind)) in steps.into_iter().enumerate() {
        let flags = format!("{OPENSSL_CNSA2} {flags}");
        let Some(seen) = scene.s_client_echo(server.address, &chain, &flags) else { return };
        assert_mentions(&seen, &["Early data was not sent", "Max Early Data: 0"]);
        let expected = json!({"handshake": kind, "early_data": "none", "group": "MLKEM1024"});
        assert_report(&server.handshake(index), expected);
    }
}

#[test]
fn a_cnsa2_client_resumes_with_openssl_whose_tickets_allow_early_data() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-87");
    let Some((server, address)) = scene.s_server(&chain, &format!("{OPENSSL_CNSA2} -early_data -naccept 2"))
    else {
        return;
    };
    let flags = format!("{} --profile cnsa2 --session session", chain.trust());
    assert!(scene.run(&format!("connect {address} {flags}")).status.success());
    let (client, report) = scene.connect(address, &flags);
    assert!(client.status.success(), "{client:#?}");
    assert_report(&report, json!({"handshake": "resumed", "early_data": "none", "retry": false}));
    server.wait_for_line(MESSAGE);
}
