//! A server in this process: its page, its log and its bound on pending handshakes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroUsize;
use std::time::Duration;

use kemward_crypto::KeyAlgorithm;
use kemward_net::{ClientConfig, ServerConfig, blocking};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_proxy::{Current, Limits, Listener, Log, LogFile, Route, Running, Server, Service};
use kemward_testkit::{PATIENCE, eventually};
use serde_json::Value;
use tempfile::NamedTempFile;

struct Site {
    address: SocketAddr,
    client: ClientConfig,
    log: NamedTempFile,
    running: Option<Running>,
}

impl Site {
    fn start(workers: usize, limits: Limits) -> Self {
        let authority = Authority::generate(&Options::new(KeyAlgorithm::P256)).unwrap();
        let credential = authority.issue(&Leaf::server(["localhost"])).unwrap();
        let route = Route::new(ServerConfig::builder().credential(credential).build().unwrap(), Vec::new());
        let current = Current::new(Service::Serve(Server::new(vec![route])), limits);
        let listener =
            Listener::bind(([127, 0, 0, 1], 0).into(), &[], NonZeroUsize::new(workers).unwrap(), current)
                .unwrap();
        let (address, log) = (listener.address(), NamedTempFile::new().unwrap());
        let running = Running::start(
            vec![listener],
            Default::default(),
            Log::new(LogFile::open(log.path()).ok(), true).unwrap(),
        );
        let client = ClientConfig::builder(authority.trust()).build().unwrap();
        Self { address, client, log, running: Some(running.unwrap()) }
    }

    fn dial(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn ask(&self, request: &str) -> String {
        let mut stream = blocking::connect(&self.client, "localhost", self.dial()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

#[test]
fn the_page_comes_in_the_form_asked_for_and_bad_requests_are_told_so() {
    let site = Site::start(2, Limits::default());
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(40_000));
    let cases = [
        ("GET / HTTP/1.0\r\n\r\n", "200", "text/plain", "quantum-safe"),
        (
            "GET / HTTP/1.1\r\naccept: text/html,*/*;q=0.8\r\n\r\n",
            "200",
            "text/html",
            "<dd>X25519MLKEM768</dd>",
        ),
        (
            "GET / HTTP/1.1\r\nAccept: Application/JSON\r\n\r\n",
            "200",
            "application/json",
            r#""outcome":"ok""#,
        ),
        ("POST / HTTP/1.1\r\n\r\n", "405", "text/plain", "GET"),
        ("hello\n", "400", "text/plain", "HTTP/1.1"),
        (&endless, "431", "text/plain", "too large"),
    ];
    for (request, status, form, part) in cases {
        let response = site.ask(request);
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with(&format!("HTTP/1.1 {status} ")) && head.contains(form), "{response}");
        assert!(
            head.contains(&format!("Content-Length: {}\r\n", body.len())) && body.contains(part),
            "{response}"
        );
    }
    assert!(site.ask("HEAD / HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
}

#[test]
fn a_failed_handshake_has_the_fields_of_a_good_one_and_stopping_writes_both_out() {
    let mut site = Site::start(1, Limits::default());
    site.ask("GET / HTTP/1.0\r\n\r\n");
    let mut plain = site.dial();
    plain.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    plain.read_to_end(&mut Vec::new()).unwrap();
    site.running = None;

    let lines: Vec<Value> = site.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [good, failed] = &lines[..] else { panic!("{lines:#?}") };
    assert_eq!([&good["outcome"], &failed["outcome"]], ["ok", "failed"]);
    for (good, failed) in [(good, failed), (&good["quantum_safe"], &failed["quantum_safe"])] {
        for name in good.as_object().unwrap().keys() {
            assert!(failed.get(name).is_some(), "no {name} in {failed}");
        }
    }
}

#[test]
fn a_port_that_workers_share_is_still_busy_for_another_listener() {
    let site = Site::start(2, Limits::default());
    let nothing = Current::new(Service::Serve(Server::new(Vec::new())), Limits::default());
    let second = Listener::bind(site.address, &[], NonZeroUsize::new(2).unwrap(), nothing);
    assert_eq!(second.err().map(|error| error.kind()), Some(std::io::ErrorKind::AddrInUse));
}

#[test]
fn an_ipv6_listener_leaves_its_port_to_an_ipv4_neighbour() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("SKIPPED: this machine has no IPv6");
    }
    let site = Site::start(2, Limits::default());
    let bind = |neighbours| {
        let nothing = Current::new(Service::Serve(Server::new(Vec::new())), Limits::default());
        Listener::bind(
            ([0; 16], site.address.port()).into(),
            neighbours,
            NonZeroUsize::new(2).unwrap(),
            nothing,
        )
    };
    assert_eq!(bind(&[]).err().map(|error| error.kind()), Some(std::io::ErrorKind::AddrInUse));
    bind(std::slice::from_ref(&site.address)).unwrap();
}

#[test]
fn more_stalled_peers_than_may_be_pending_do_not_lock_out_a_client() {
    let mut limits = Limits::default();
    limits.handshake_timeout = Duration::from_secs(3600);
    let site = Site::start(1, limits);
    let stall = |_| {
        let mut socket = site.dial();
        socket.write_all(&[22]).unwrap();
        socket
    };
    let _stalled: Vec<_> = (0..4200).map(stall).collect();
    assert!(site.ask("GET / HTTP/1.0\r\n\r\n").starts_with("HTTP/1.1 200"));
    eventually(|| (site.log().matches("too many handshakes").count() > 100).then_some(())).unwrap();
}
