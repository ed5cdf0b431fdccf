//! Each example, run as its first line says.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use kemward_net::pki::ca::{Reason, Registry};
use kemward_net::pki::files::IfExists;
use kemward_net::tls::Secret;
use kemward_testkit::{Finished, Process, peers, run, succeed};

use crate::Files;

const HYBRID: &str = "X25519MLKEM768";

fn serve(program: &str, files: &Files) -> (Process, SocketAddr) {
    let server = Process::spawn(Command::new(program).current_dir(&files.0).args([
        "web.pem",
        "web.key",
        "127.0.0.1:0",
    ]));
    let address = server.wait_for_address("listening on ");
    (server, address)
}

fn visit(program: &str, files: &Files, arguments: &[&str]) -> Finished {
    run(Command::new(program).arg(files.at("ca/root.pem")).args(arguments), b"")
}

fn hyper_client(files: &Files, url: &str) -> Finished {
    visit(env!("CARGO_BIN_EXE_hyper_client"), files, &[url])
}

fn curl(files: &Files) -> Option<Command> {
    let mut curl = peers::curl()?;
    curl.args(["--silent", "--show-error", "--fail", "--cacert"]).arg(files.at("ca/root.pem"));
    Some(curl)
}

#[test]
fn axum_gives_curl_its_own_report_in_both_versions_of_http() {
    let files = Files::new();
    let (_server, address) = serve(env!("CARGO_BIN_EXE_axum_server"), &files);
    for (flag, version) in [("--http2", "2"), ("--http1.1", "1.1")] {
        for (group, verdict) in [(HYBRID, "quantum-safe"), ("X25519", "classical")] {
            let Some(mut curl) = curl(&files) else { return };
            curl.args([flag, "--curves", group, "--write-out", "%{http_version}"]);
            let page = succeed(curl.arg(format!("https://{address}/"))).to_lowercase();
            assert_eq!(page, format!("hello over {}: {verdict}\n{version}", group.to_lowercase()));
        }
    }
}

#[test]
fn the_hyper_client_fetches_from_openssl_only_if_it_is_hybrid_trusted_and_of_that_name() {
    let files = Files::new();
    let www = |group| peers::openssl_www(&files.at("web.pem"), &files.at("web.key"), group);
    let Some(((_hybrid, address), (_classical, classical))) = www(HYBRID).zip(www("X25519")) else { return };
    let fetched = hyper_client(&files, &format!("https://{address}/"));
    assert!(fetched.status.success() && fetched.stdout.contains("</HTML>"), "{fetched:?}");
    assert_eq!(fetched.stderr, "HTTP/1.0 over X25519MLKEM768: quantum-safe\n");

    for (roots, url, cause) in [
        (&files, format!("https://{classical}/"), "Refused"),
        (&Files::new(), format!("https://{address}/"), "Certificate("),
        (&files, format!("https://localhost:{}/", address.port()), "Certificate("),
    ] {
        let refused = hyper_client(roots, &url);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{refused:?}");
    }
}

#[test]
fn the_hyper_client_refuses_a_server_once_it_is_revoked() {
    let files = Files::new();
    let (_server, address) = serve(env!("CARGO_BIN_EXE_axum_server"), &files);
    let (registry, crl) = (Registry::open(files.at("ca")).unwrap(), files.at("crl.pem"));
    let fetch = || {
        registry.write_crls(&crl, Duration::from_hours(24), &Secret::new(b""), IfExists::Replace).unwrap();
        visit(
            env!("CARGO_BIN_EXE_hyper_client"),
            &files,
            &[&format!("https://{address}/"), crl.to_str().unwrap()],
        )
    };
    assert_eq!(fetch().stdout, "Hello over X25519MLKEM768: quantum-safe\n");
    registry.revoke(files.at("web.pem"), Reason::KEY_COMPROMISE).unwrap();
    let refused = fetch();
    assert!(refused.stdout.is_empty() && refused.stderr.contains("Revoked"), "{refused:?}");
}

#[test]
fn the_hyper_client_speaks_http_2_with_nghttp2() {
    let Some(mut nghttpd) = peers::nghttpd() else { return };
    let files = Files::new();
    fs::write(files.at("page"), "over h2").unwrap();
    // nghttpd does not say which port it got.
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    nghttpd.current_dir(&files.0).args(["--address=127.0.0.1", "--groups", HYBRID]);
    let _server = Process::spawn(nghttpd.args([&address.port().to_string(), "web.key", "web.pem"]));
    kemward_testkit::eventually(|| TcpStream::connect(address).ok()).unwrap();

    let fetched = hyper_client(&files, &format!("https://{address}/page"));
    assert_eq!([fetched.stderr, fetched.stdout], ["HTTP/2.0 over X25519MLKEM768: quantum-safe\n", "over h2"]);
}

#[test]
fn tonic_answers_its_own_client_and_curl() {
    let files = Files::new();
    let (server, address) = serve(env!("CARGO_BIN_EXE_tonic_server"), &files);
    let checked = visit(env!("CARGO_BIN_EXE_tonic_client"), &files, &[&format!("https://{address}")]);
    assert_eq!(checked.stdout, "Serving over X25519MLKEM768: quantum-safe\n", "{checked:?}");
    server.wait_for_line("a call over X25519MLKEM768: quantum-safe");

    let Some(mut curl) = curl(&files) else { return };
    curl.args(["--curves", "X25519", "--header", "content-type: application/grpc", "--data-binary", "@-"]);
    // gRPC frames of an empty message, and of one whose first field is 1, for SERVING.
    let answered = run(curl.arg(format!("https://{address}/grpc.health.v1.Health/Check")), &[0; 5]);
    assert_eq!(answered.stdout.as_bytes(), [0, 0, 0, 0, 2, 8, 1], "{answered:?}");
    server.wait_for_line(": classical");
}

#[test]
fn the_blocking_client_fetches_a_page_from_the_hyper_server() {
    let files = Files::new();
    let (_server, address) = serve(env!("CARGO_BIN_EXE_hyper_server"), &files);
    let fetched =
        visit(env!("CARGO_BIN_EXE_blocking_client"), &files, &["127.0.0.1", &address.port().to_string()]);
    assert!(fetched.status.success() && fetched.stdout.starts_with("HTTP/1.1 200 OK\r\n"), "{fetched:?}");
    assert!(fetched.stdout.ends_with("\r\n\r\nHello over X25519MLKEM768\n"), "{fetched:?}");
}

#[test]
fn openssl_verifies_the_server_with_the_remote_signer() {
    let Some(mut openssl) = peers::openssl() else { return };
    let files = Files::new();
    let (_server, address) = serve(env!("CARGO_BIN_EXE_remote_signer"), &files);
    openssl.args(["s_client", "-quiet", "-verify_return_error", "-verify_ip", "127.0.0.1", "-CAfile"]);
    openssl.arg(files.at("ca/root.pem")).args(["-connect", &address.to_string()]);
    assert_eq!(succeed(&mut openssl), "Signed elsewhere\n");
}
