//! The examples, and what a program that embeds a proxy relies on.

#[expect(dead_code, reason = "its `main` uses fixed ports")]
#[path = "../../examples/serve.rs"]
mod serve;
#[expect(dead_code, reason = "its `main` uses fixed ports")]
#[path = "../../examples/tunnel.rs"]
mod tunnel;

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use kemward_net::blocking;
use kemward_proxy::Proxy;
use kemward_testkit::{eventually, peers, succeed};

use crate::{CHAIN, Files, Site, dial};

#[test]
fn the_examples_carry_curl_through_a_tunnel_and_a_server() {
    let Some(mut curl) = peers::curl() else { return };
    let (files, backend) = (Files::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let to = backend.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (mut stream, _) = backend.accept()?;
        stream.read_exact(&mut [0; 3])?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")?;
        io::copy(&mut stream, &mut io::sink())
    });
    let server = serve::start("127.0.0.1:0", &to, &files.path(CHAIN), &files.path("key")).unwrap();
    let to = format!("localhost:{}", server.listeners()[0].address.tcp().unwrap().port());
    let tunnel = tunnel::start("127.0.0.1:0", &to, &files.path("ca/root.pem")).unwrap();
    let url = format!("http://{}/", tunnel.listeners()[0].address);
    assert_eq!(succeed(curl.args(["--silent", "--noproxy", "*", &url])), "hello");
}

#[test]
fn the_guide_shows_the_example() {
    let (_, code) = include_str!("../../examples/serve.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../../docs/guide/embedding.md").contains(code));
}

/// It runs itself again as the only test of a process, so that it can count the process's threads.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_proxy_starts_and_stops_inside_a_runtime_and_leaves_no_thread() {
    const ALONE: &str = "KEMWARD_TEST_ALONE";
    if env::var_os(ALONE).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        return assert!(succeed(again.env(ALONE, "1").arg("leaves_no_thread")).contains("1 passed"));
    }
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    for stop in [drop, |proxy: Proxy| proxy.shut_down(|| true)] {
        // A backend's name needs a thread for its DNS look-up.
        let backend = TcpListener::bind("127.0.0.1:0").unwrap();
        let to = format!("localhost:{}", backend.local_addr().unwrap().port());
        let mut site = Site::start(|config| config.settings.to = vec![to.parse().unwrap()]);
        let mut open = blocking::connect(&site.files.client, "localhost", dial(site.address)).unwrap();
        let _accepted = backend.accept().unwrap();
        assert!(threads() > before);
        stop(site.proxy.take().unwrap());
        assert_eq!(open.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        // The kernel lists a thread for a moment after it has ended.
        eventually(|| (threads() == before).then_some(())).unwrap();
    }
}
