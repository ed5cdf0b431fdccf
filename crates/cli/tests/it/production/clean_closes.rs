//! What the log and the metrics say of clients that are done.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;

use kemward_testkit::{eventually, peers, succeed};

use super::fetch;
use crate::support::backend::{Backend, drain};
use crate::support::{Listener, Scene};

const PYTHON: &str = "
import http.client, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
for path in ['/close', '/keep']:
    connection = http.client.HTTPSConnection(sys.argv[2], context=context)
    connection.request('GET', path)
    assert connection.getresponse().read() == b'hello'
    connection.close()
";

/// Answers one HTTP request, and then closes or waits as the path says.
fn web() -> Backend {
    Backend::new(|mut stream| {
        let head: String = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello");
        if head.contains("/keep") {
            drain(stream);
        }
    })
}

/// The number of aborts once every connection has ended.
fn aborts(server: &Listener) -> String {
    let page = eventually(|| {
        Some(fetch(server.admin(), "/metrics")).filter(|page| page.contains("connections 0\n"))
    });
    let page = page.unwrap();
    page.lines()
        .find(|line| line.starts_with("kemward_aborts_total"))
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .into()
}

#[test]
fn a_client_that_has_its_answer_is_no_abort_however_it_closes_but_one_that_is_cut_short_is() {
    let (Some(mut python), Some(curl)) = (peers::python(), peers::curl()) else { return };
    let (scene, backend) = (Scene::new(), web());
    let chain = scene.chain("P-256");
    let server = scene.serve(&format!("--to {} {} --admin 127.0.0.1:0", backend.address, chain.present()));
    python.args(["-c", PYTHON]);
    succeed(&mut scene.command(python, &format!("{} {}", chain.root, server.address)));
    succeed(
        &mut scene.command(curl, &format!("-sS --cacert {} https://{}/keep", chain.root, server.address)),
    );
    assert_eq!(aborts(&server), "0", "{:#?}", server.log());

    // The second has sent only part of a record.
    for (count, is_whole_record) in [("1", true), ("2", false)] {
        let mut client = scene.rustls_client(server.address, &chain);
        client
            .write_all(b"GET /keep HTTP/1.1\r\n\r\n")
            .and_then(|()| client.read_exact(&mut [0; 43]))
            .unwrap();
        match is_whole_record {
            true => client.write_all(b"PUT /half").and_then(|()| client.flush()).unwrap(),
            false => client.sock.write_all(&[23, 3, 3, 0, 40, 0]).unwrap(),
        }
        client.sock.shutdown(Shutdown::Write).unwrap();
        assert_eq!(aborts(&server), count);
    }
}

#[test]
fn an_http2_client_may_acknowledge_before_it_closes_but_not_be_cut_in_an_upload() {
    let script = "
import socket, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
context.set_alpn_protocols(['h2'])
with context.wrap_socket(socket.create_connection(('127.0.0.1', int(sys.argv[2]))), server_hostname='localhost') as tls:
    tls.sendall(b'GET /keep HTTP/1.1\\r\\n\\r\\n')
    tls.recv(100)
    tls.sendall(bytes(int(sys.argv[3])))
";
    let (scene, backend) = (Scene::new(), web());
    let chain = scene.chain("P-256");
    let server =
        scene.serve(&format!("--to {} {} --alpn h2 --admin 127.0.0.1:0", backend.address, chain.present()));
    for (last_bytes, count) in [(9, "0"), (1000, "1")] {
        let Some(mut python) = peers::python() else { return };
        python.args(["-c", script]);
        succeed(
            &mut scene.command(python, &format!("{} {} {last_bytes}", chain.root, server.address.port())),
        );
        assert_eq!(aborts(&server), count);
    }
}

#[test]
fn every_counter_is_there_at_0_before_its_first_event() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--admin 127.0.0.1:0 --early-data");
    let counters = || -> Vec<String> {
        let page = fetch(server.admin(), "/metrics");
        page.lines()
            .filter(|line| line.starts_with("kemward_") && line.contains("_total"))
            .map(Into::into)
            .collect()
    };
    let before = counters();
    assert!(before.len() > 10 && before.iter().all(|line| line.ends_with(" 0")), "{before:#?}");

    for flags in
        ["--session session", "--session session --early-data first", "--groups X25519 --require none"]
    {
        scene.write("first", "early");
        assert!(scene.connect(server.address, &format!("{} {flags}", chain.trust())).0.status.success());
    }
    scene.connect(server.address, &format!("{} --name other.example", chain.trust()));
    server.handshake(3);
    server.reloaded(&chain.certificates, "ok", || server.signal("HUP"));
    let after = counters();
    assert!(
        after.len() == before.len() && after.iter().filter(|line| !line.ends_with(" 0")).count() >= 5,
        "{after:#?}"
    );
}
