//! Wrong arguments, and a CA that misbehaves.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::says;
use crate::support::backend::Backend;
use crate::support::desk::assert_misused;
use crate::support::{Listener, Scene, assert_fails_saying};

/// Answers each order with the chain that it serves itself. The last of `script` replaces its next answer to a new order.
struct Mock {
    enroll: String,
    script: Arc<Mutex<Vec<&'static str>>>,
    _running: (Listener, Backend),
}

impl Mock {
    fn start(scene: &Scene) -> Self {
        let (chain, script) = (scene.chain("P-256"), Arc::new(Mutex::new(Vec::new())));
        let (pem, replies) = (scene.read(&chain.certificates), script.clone());
        let backend = Backend::new(move |mut stream| {
            let mut reader = BufReader::new(&mut stream);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let field = |name| head.iter().find_map(|line| line.strip_prefix(name));
            let Some(host) = field("host: ") else { return };
            let length = field("content-length: ").map_or(0, |length| length.parse().unwrap());
            reader.read_exact(&mut vec![0; length]).unwrap();
            let url = |path: &str| format!("https://{host}/{path}");
            let order = |status: &str| json!({"status": status, "authorizations": [], "finalize": url("finalize"), "certificate": url("chain")});
            let directory = |nonce: &str| json!({"newNonce": nonce, "newAccount": url("account"), "newOrder": url("order")});
            let path = head[0].split(' ').nth(1).unwrap();
            let body = match path {
                "/directory" => directory(&url("nonce")).to_string(),
                "/malformed" => directory("no URL").to_string(),
                "/plain" => directory(&format!("http://{host}/nonce")).to_string(),
                "/order" => order("ready").to_string(),
                "/finalize" => order("valid").to_string(),
                "/chain" => pem.clone(),
                _ => String::new(),
            };
            let status =
                (path == "/order").then(|| replies.lock().unwrap().pop()).flatten().unwrap_or("200 OK");
            let (location, length) = (url("it"), body.len());
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nreplay-nonce: n\r\nlocation: {location}\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        });
        let front = scene.serve(&format!("--to {} {}", backend.address, chain.present()));
        let enroll = format!(
            "cert enroll https://{}/directory localhost 127.0.0.1 --out web {}",
            front.address,
            chain.trust()
        );
        Self { enroll, script, _running: (front, backend) }
    }
}

#[test]
fn a_bad_directory_or_chain_writes_no_pair_and_retry_after_is_obeyed() {
    let scene = Scene::new();
    let Mock { enroll, script, .. } = &Mock::start(&scene);
    assert_fails_saying(&scene.run(enroll.split(" --ca").next().unwrap()), &["root.pem as --ca"]);
    for (path, cause) in
        [("/malformed", "not an https"), ("/plain", "not an https"), ("/", "not an ACME directory")]
    {
        assert_fails_saying(&scene.run(&enroll.replace("/directory", path)), &[cause]);
    }
    assert!(!scene.path("web.acme").exists());

    script.lock().unwrap().extend(["429 Later\r\nretry-after: 3600", "503 Soon\r\nretry-after: 1"]);
    assert_fails_saying(&scene.run(enroll), &["HTTP 429", "no request before"]);
    assert_fails_saying(&scene.run(enroll), &["put off", "no request before"]);
    assert_fails_saying(&scene.run(&format!("{enroll} --force")), &["was not written", "does not match"]);
    assert!(!scene.path("web.pem").exists() && !scene.path("web.key").exists());
}

#[test]
fn mistakes_are_named_before_any_ca_is_asked() {
    let scene = Scene::new();
    let (port, _reserved) = kemward_testkit::Valkey::reserve_port();
    let url = format!("https://127.0.0.1:{port}/directory");
    for (arguments, cause) in [
        (format!("{} a.example --out web", url.replace("https", "http")), "not an https"),
        (format!("{url} a.example,b.example --out web"), "separately"),
        (format!("{url} spiffe://example.org/db --out web"), "is a URI"),
        (format!("{url} a.example --out certs/"), "is a folder"),
        (format!("{url} a.example --out web --algorithm ML-KEM-768"), "cannot sign"),
    ] {
        assert_misused(&scene.run(&format!("cert enroll {arguments}")), cause);
    }
    let enroll = format!("cert enroll {url} a.example --out web");
    assert_fails_saying(&scene.run(&enroll.replace("web", "none/web")), &["folder must exist"]);
    for (contents, cause) in [("{\"version\": 2}", "version 2"), ("{\"version\": 1, \"sett", "damaged")] {
        scene.write("web.acme", contents);
        assert_fails_saying(&scene.run(&format!("{enroll} --force")), &["web.acme", cause]);
        assert_eq!(scene.read("web.acme"), contents);
    }

    let chain = scene.chain("P-256");
    let serve = format!("serve --listen 127.0.0.1:0 {}", chain.present());
    assert_fails_saying(&scene.run(&format!("{serve} --renew")), &["nothing to renew", "cert enroll"]);
    scene.write(&chain.certificates.replace(".pem", ".acme"), "{}");
    assert_fails_saying(&scene.run(&format!("{serve} --renew")), &["damaged"]);
    scene.write("copy.key", scene.read(&chain.key));
    let copied = serve.replace(&chain.key, "copy.key");
    says(&scene, &format!("{copied} --check"));
    assert_misused(&scene.run(&format!("{copied} --renew")), "which is no --key");
}
