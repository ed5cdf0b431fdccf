//! A proxy in this process: its page, its log, its metrics and its bound on pending handshakes.

mod embedding;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use kemward_crypto::KeyAlgorithm;
use kemward_net::{ClientConfig, blocking};
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;
use kemward_proxy::Proxy;
use kemward_proxy::config::{Config, ErrorKind, Listener, Number, Serve};
use kemward_testkit::{PATIENCE, eventually};
use serde_json::Value;
use tempfile::TempDir;

/// A CA, and a server's chain and key. The chain's name needs escaping as a label's value.
struct Files {
    folder: TempDir,
    client: ClientConfig,
}

const CHAIN: &str = "a\"b\\c.pem";

impl Files {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::init(folder.path().join("ca"), &Options::new(KeyAlgorithm::P256)).unwrap();
        let credential = authority.issue(&Leaf::server(["localhost"])).unwrap();
        credential.save(folder.path().join(CHAIN), folder.path().join("key"), IfExists::Fail).unwrap();
        Self { folder, client: ClientConfig::builder(authority.trust()).build().unwrap() }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    /// Serves the page on each of `addresses`, with two workers, a log and `--admin`.
    fn config(&self, addresses: &[&str]) -> Config<Serve> {
        let mut config = Config::<Serve>::default();
        config.settings.tls.cert = vec![self.path(CHAIN).into()];
        config.settings.tls.key = vec![self.path("key").into()];
        config.process.workers = Number::new(2);
        config.process.log = Some(self.path("log").into());
        config.process.admin = "127.0.0.1:0".parse().ok();
        for address in addresses {
            let mut settings = Serve::default();
            settings.listen = Some(address.parse().unwrap());
            config.listeners.push(Listener::new(settings));
        }
        config
    }
}

fn dial(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

struct Site {
    address: SocketAddr,
    proxy: Option<Proxy>,
    files: Files,
}

impl Site {
    fn start(adjust: impl FnOnce(&mut Config<Serve>)) -> Self {
        let files = Files::new();
        let mut config = files.config(&["127.0.0.1:0"]);
        adjust(&mut config);
        let proxy = Proxy::start(config).unwrap();
        Self { address: proxy.listeners()[0].address.tcp().unwrap(), proxy: Some(proxy), files }
    }

    fn dial(&self) -> TcpStream {
        dial(self.address)
    }

    fn ask(&self, request: &str) -> String {
        let mut stream = blocking::connect(&self.files.client, "localhost", self.dial()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.files.path("log")).unwrap()
    }
}

#[test]
fn the_page_comes_in_the_form_asked_for_and_bad_requests_are_told_so() {
    let site = Site::start(|_| {});
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(40_000));
    let long = |length| format!("GET / HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(length));
    let crowded = |count| format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(count));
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
        // Only the first request is answered, or the length would not match.
        (&"GET / HTTP/1.1\r\n\r\n".repeat(2), "200", "Connection: close", "quantum-safe"),
        (&long(32_000), "200", "text/plain", "quantum-safe"),
        (&crowded(100), "200", "text/plain", "quantum-safe"),
        ("POST / HTTP/1.1\r\n\r\n", "405", "Allow: GET, HEAD", "GET"),
        ("hello\n", "400", "Bad Request", ""),
        (&endless, "431", "Too Large", ""),
        (&long(33_000), "431", "Too Large", ""),
        (&crowded(101), "431", "Too Large", ""),
    ];
    for (request, status, in_head, in_body) in cases {
        let response = site.ask(request);
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.split(' ').nth(1) == Some(status) && head.contains(in_head), "{response}");
        let length = format!("content-length: {}", body.len());
        assert!(
            head.lines().any(|line| line.eq_ignore_ascii_case(&length)) && body.contains(in_body),
            "{response}"
        );
    }
    assert!(site.ask("HEAD / HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
}

#[test]
fn a_client_that_never_finishes_its_request_is_cut_off() {
    let site = Site::start(|config| config.settings.tls.handshake_timeout = "3".parse().ok());
    let mut page = blocking::connect(&site.files.client, "localhost", site.dial()).unwrap();
    let mut admin = dial(site.proxy.as_ref().unwrap().admin().unwrap());
    page.write_all(b"GET / HT").and(admin.write_all(b"GET / HT")).unwrap();
    for stream in [&mut page as &mut dyn Read, &mut admin] {
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
}

#[test]
fn metrics_come_in_the_text_format_with_escaped_labels_even_after_a_half_close() {
    let site = Site::start(|_| {});
    site.ask("GET / HTTP/1.1\r\n\r\n");
    let (mut admin, mut response) = (dial(site.proxy.as_ref().unwrap().admin().unwrap()), String::new());
    admin.write_all(b"GET /metrics?x=1 HTTP/1.1\r\n\r\n").and(admin.shutdown(Shutdown::Write)).unwrap();
    admin.read_to_string(&mut response).unwrap();
    let response: String = response.split_inclusive('\n').filter(|line| !line.ends_with("} 0\n")).collect();
    for part in [
        "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n",
        "# TYPE kemward_handshakes_total counter\n",
        &format!(
            r#"kemward_handshakes_total{{listener="{}",outcome="ok",group="X25519MLKEM768","#,
            site.address
        ),
        r#"/a\"b\\c.pem"} "#,
        "\nkemward_log_dropped_lines_total 0\n",
    ] {
        assert!(response.contains(part), "no {part} in {response}");
    }
}

#[test]
fn a_no_break_space_in_the_file_is_named_with_its_line_unless_toml_allows_it() {
    let files = Files::new();
    let check = |text: &str| {
        std::fs::write(files.path("serve.toml"), text).unwrap();
        Proxy::check(kemward_proxy::Source::from(files.config(&[])).over_file(files.path("serve.toml")))
    };
    for line in ["\u{a0}tickets = 1", "tickets\u{a0}= 1", "tickets =\u{a0}1", "tickets = 1\u{a0}", "\u{a0}"] {
        let error = check(&format!("quiet = true\n{line}\n")).unwrap_err().to_string();
        assert!(error.contains("serve.toml, line 2") && error.contains("no-break space"), "{error}");
    }
    check("tickets = 1 # a\u{a0}comment\n").unwrap();
    assert!(!check("# a\u{a0}comment\ntickets =\n").unwrap_err().to_string().contains("no-break"));
}

#[test]
fn a_failed_handshake_has_the_fields_of_a_good_one_and_stopping_writes_both_out() {
    let mut site = Site::start(|config| config.process.workers = Number::new(1));
    site.ask("GET / HTTP/1.0\r\n\r\n");
    let mut plain = site.dial();
    plain.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    plain.read_to_end(&mut Vec::new()).unwrap();
    site.proxy = None;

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
    let site = Site::start(|_| {});
    assert_is_busy(site.files.config(&[&site.address.to_string()]));
}

#[track_caller]
fn assert_is_busy(config: Config<Serve>) {
    let error = Proxy::start(config).err().unwrap();
    assert!(error.kind() == ErrorKind::System && error.hint().unwrap().contains("has this port"), "{error}");
}

#[test]
fn an_ipv6_listener_leaves_its_port_to_an_ipv4_neighbour() {
    if TcpListener::bind("[::1]:0").and(TcpListener::bind("127.0.0.2:0")).is_err() {
        return eprintln!("SKIPPED: this machine has no IPv6, or no second loopback address");
    }
    let site = Site::start(|_| {});
    let [ipv6, neighbour] = ["[::]", "127.0.0.2"].map(|host| format!("{host}:{}", site.address.port()));
    assert_is_busy(site.files.config(&[&ipv6]));
    Proxy::start(site.files.config(&[&ipv6, &neighbour])).unwrap();
}

#[test]
fn more_stalled_peers_than_may_be_pending_do_not_lock_out_a_client() {
    let site = Site::start(|config| {
        config.process.workers = Number::new(1);
        config.settings.tls.handshake_timeout = "3600".parse().ok();
    });
    let stall = |_| {
        let mut socket = site.dial();
        socket.write_all(&[22]).unwrap();
        socket
    };
    let _stalled: Vec<_> = (0..4200).map(stall).collect();
    assert!(site.ask("GET / HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 200"));
    eventually(|| site.log().contains("the handshake had stalled").then_some(())).unwrap();
}
