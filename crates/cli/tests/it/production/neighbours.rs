//! Real programs in front, behind and at both ends.

use std::io::Write;
use std::os::unix::net::UnixStream;

use kemward_testkit::{Process, Valkey, eventually, peers, succeed};

use crate::support::backend::{dial, drain};
use crate::support::{Scene, assert_mentions, assert_outcome};

/// Answers each request on `nginx.sock` with `reply`.
fn nginx(scene: &Scene, listen: &str, reply: &str) -> Option<Process> {
    let (program, folder) = (peers::nginx()?, scene.path("").display().to_string());
    let server =
        format!("server {{ listen unix:{folder}nginx.sock {listen}; http2 on; return 200 '{reply}'; }}");
    let process = scene.nginx(program, &scene.nginx_http(&server));
    assert!(
        eventually(|| UnixStream::connect(scene.path("nginx.sock")).ok()).is_some(),
        "{}",
        process.stderr()
    );
    Some(process)
}

#[test]
fn nginx_learns_who_came_through_haproxy_and_what_protects_them() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("ML-DSA-44"), scene.client_chain("P-256"));
    let fields = [
        "addr",
        "server_port",
        "tlv_alpn",
        "tlv_authority",
        "tlv_ssl_cn",
        "tlv_ssl_verify",
        "tlv_ssl_cipher",
        "tlv_ssl_0x26",
        "tlv_ssl_0x27",
        "tlv_0xe0",
    ];
    let Some(_nginx) =
        nginx(&scene, "proxy_protocol", &fields.map(|field| format!("$proxy_protocol_{field}")).join(" "))
    else {
        return;
    };
    let flags = "--to unix:nginx.sock --proxy-protocol --accept-proxy 127.0.0.1/32 --alpn http/1.1";
    let server = scene.serve(&format!("{} --client-ca {} {flags}", chain.present(), user.root));

    for version in ["send-proxy", "send-proxy-v2"] {
        let ((port, _reserved), Some(haproxy)) = (Valkey::reserve_port(), peers::haproxy()) else { return };
        let timeouts = "timeout connect 60s\n timeout client 60s\n timeout server 60s";
        scene.write(
            "haproxy.cfg",
            format!(
                "listen front\n bind 127.0.0.1:{port}\n {timeouts}\n server kemward {} {version}\n",
                server.address
            ),
        );
        let _haproxy = Process::spawn(&mut scene.command(haproxy, "-db -f haproxy.cfg"));
        eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok()).unwrap();
        let arguments = format!(
            "-sS --interface 127.0.0.7 --cacert {} --cert {} --key {} --connect-to ::127.0.0.1:{port} https://localhost/",
            chain.root, user.certificates, user.key
        );
        let page = succeed(&mut scene.command(peers::curl().unwrap(), &arguments));
        let expected = format!(
            "127.0.0.7 {port} http/1.1 localhost client.example 0 TLS_AES_256_GCM_SHA384 X25519MLKEM768 mldsa44 {{"
        );
        assert_mentions(&page, &[&expected, r#""server_authentication":true,"client_authentication":false"#]);
    }
    let is_from_curl =
        |line: &serde_json::Value| line["peer_address"].as_str().unwrap().starts_with("127.0.0.7:");
    eventually(|| server.log().into_iter().find(is_from_curl)).unwrap();
}

#[test]
fn a_proxy_header_is_needed_from_the_balancers_and_believed_from_nobody_else() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let behind = scene.serve_echo(&chain, "--accept-proxy 127.0.0.1");
    assert!(!scene.connect(behind.address, &chain.trust()).0.status.success());
    assert_outcome(&behind.handshake(0), "failed", &["PROXY protocol"]);

    let direct = scene.serve_echo(&chain, "--accept-proxy 192.0.2.0/24");
    let mut forger = dial(direct.address);
    forger.write_all(b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n").unwrap();
    drain(&forger);
    assert_outcome(&direct.lines_about(forger.local_addr().unwrap())[0], "failed", &["does not speak TLS"]);
    scene.echo(direct.address, &chain.trust());
}

#[test]
fn curl_speaks_http_2_to_serve_and_through_a_tunnel() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let Some(_nginx) = nginx(&scene, "", "$server_protocol,") else { return };
    let server = scene.serve(&format!("{} --to unix:nginx.sock --alpn h2 --require all", chain.present()));
    let tunnel = scene.tunnel(server.address, &format!("{} --alpn h2", chain.trust()));
    for place in [
        format!("--cacert {} https://{}", chain.root, server.address),
        format!("--http2-prior-knowledge http://{}", tunnel.address),
    ] {
        let pages =
            succeed(&mut scene.command(peers::curl().unwrap(), &format!("-sS --parallel {place}/[1-50]")));
        assert_eq!(pages, "HTTP/2.0,".repeat(50));
    }
}

#[test]
fn valkeys_own_client_works_through_tunnel_and_serve() {
    let Some(valkey) = Valkey::start("") else { return };
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let server =
        scene.serve(&format!("{} --to unix:{} --require all", chain.present(), valkey.socket().display()));
    let tunnel = scene.tunnel(server.address, &chain.trust());
    let cli = |words: &str, input: &[u8]| {
        let program = std::process::Command::new(peers::conda_programs().join("valkey-cli"));
        kemward_testkit::run(
            &mut scene.command(program, &format!("-p {} {words}", tunnel.address.port())),
            input,
        )
        .stdout
    };
    let value = "0123456789".repeat(300_000);
    assert_eq!(cli("-x set large", value.as_bytes()), "OK\n");
    assert!(cli("get large", b"").trim_end() == value);
    assert_mentions(
        &cli("--pipe", "INCR count\r\n".repeat(10_000).as_bytes()),
        &["errors: 0, replies: 10000"],
    );
    assert_eq!(valkey.ask("get count").trim(), "10000");
}
