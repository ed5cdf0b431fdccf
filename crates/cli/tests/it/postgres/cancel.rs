//! Cancel requests in the clear.

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver};

use kemward_testkit::{PATIENCE, eventually};
use serde_json::{Value, json};

use super::{STARTTLS, STARTUP, exchange};
use crate::support::backend::{Backend, drain};
use crate::support::{Listener, Scene, assert_mentions, assert_report};

pub fn request(key_len: u32) -> Vec<u8> {
    [&(key_len + 12).to_be_bytes()[..], b"\x04\xd2\x16\x2e", b"\0\0\0\x07", &vec![b'k'; key_len as usize]]
        .concat()
}

/// A backend that replies at once, and hands over all that each connection sent.
fn recorder() -> (Backend, Receiver<Vec<u8>>) {
    let (sender, received) = mpsc::channel();
    let backend = Backend::new(move |mut stream| {
        let mut first = [0];
        stream.read_exact(&mut first).unwrap();
        stream.write_all(b"!").unwrap();
        let _ = sender.send([&first[..], &drain(stream).0].concat());
    });
    (backend, received)
}

fn cancel_line(serve: &Listener) -> Value {
    eventually(|| serve.log().into_iter().find(|line| line["event"] == "cancel")).unwrap()
}

#[test]
fn a_cancel_request_is_passed_on_with_nothing_after_it_and_nothing_comes_back() {
    let (scene, (backend, received)) = (Scene::new(), recorder());
    let serve = scene.serve(&format!("{STARTTLS} --to {} --require none", backend.address));
    for key_len in [0, 3, 257] {
        assert_mentions(&exchange(serve.address, &request(key_len)), &["requires TLS"]);
    }
    for key_len in [4, 32, 256] {
        assert_eq!(exchange(serve.address, &[&request(key_len), STARTUP].concat()), "");
        assert_eq!(received.recv_timeout(PATIENCE).unwrap(), request(key_len));
    }
    assert_eq!(backend.connections(), 3);
    assert_report(&cancel_line(&serve), json!({"reason": null}));
}

#[test]
fn no_guard_lets_a_cancel_request_in_the_clear_through() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-87");
    let client_ca = format!("--client-ca {}", chain.root);
    for guard in [&client_ca, "--require key-exchange", "--require all", "--hqrt require", "--profile cnsa2"]
    {
        let serve = scene.serve_echo(&chain, &format!("{STARTTLS} {guard}"));
        assert_eq!(exchange(serve.address, &request(4)), "");
        assert_report(&cancel_line(&serve), json!({"cause": "policy"}));
        assert_eq!(serve.backend.connections(), 0, "{guard}");
    }
}

#[test]
fn every_backend_of_the_open_routes_gets_it_once_with_the_clients_address() {
    let (scene, [first, second, guarded]) = (Scene::new(), [(); 3].map(|()| recorder()));
    let [a, b, c] = [&first, &second, &guarded].map(|(backend, _)| backend.address);
    let file = format!(
        "version = 1\n[[listener]]\nstarttls = 'postgres'\naccept-proxy = '127.0.0.1'\nproxy-protocol = true\n\
         [[listener.route]]\nserver-name = 'c.example'\nto = '{c}'\nrequire = 'key-exchange'\n\
         [[listener.route]]\nserver-name = 'a.example'\nto = ['{a}', '{b}']\n\
         [[listener.route]]\nserver-name = 'b.example'\nto = '{b}'\n"
    );
    scene.write("serve.toml", file);
    let serve = scene.serve("--config serve.toml");
    exchange(serve.address, &[&b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"[..], &request(4)].concat());
    let header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\0\x01\0\x02";
    for (_, received) in [&first, &second] {
        assert_eq!(received.recv_timeout(PATIENCE).unwrap(), [&header[..], &request(4)].concat());
    }
    assert_report(&cancel_line(&serve), json!({"peer_address": "192.0.2.1:1"}));
    assert_eq!([first, second, guarded].map(|(backend, _)| backend.connections()), [1, 1, 0]);
}
