//! `serve` and `tunnel` as an operator runs them.

mod age;
mod bypass;
mod check;
mod clean_closes;
mod config;
mod connected;
mod crl_url;
mod failover;
mod load;
mod neighbours;
mod networks;
mod optional;
mod overload;
mod proxy_header;
mod readiness;
mod reload;
mod renewal_run;
mod restarts;
mod rollout;
mod running;
mod spiffe;
mod trust_folders;
mod unix_listener;
mod versions;
mod withdrawal;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use kemward_net::blocking::{self, TlsStream};
use kemward_net::{ClientConfig, Trust};
use kemward_testkit::{eventually, succeed};

use crate::support::backend::{Backend, dial};
use crate::support::chains::Chain;
use crate::support::{Listener, Scene};

/// Answers with its name.
fn named(name: &'static str) -> Backend {
    Backend::new(move |mut stream| {
        let _ = stream.read_to_end(&mut Vec::new());
        let _ = stream.write_all(name.as_bytes());
    })
}

fn client(scene: &Scene, chain: &Chain) -> ClientConfig {
    ClientConfig::builder(Trust::load(scene.path(&chain.root)).unwrap()).build().unwrap()
}

fn open(config: &ClientConfig, address: SocketAddr) -> TlsStream<TcpStream> {
    let mut stream = blocking::connect(config, "localhost", dial(address)).unwrap();
    assert_alive(&mut stream, b"first");
    stream
}

#[track_caller]
fn assert_alive(stream: &mut (impl Read + Write), message: &[u8]) {
    let mut echoed = vec![0; message.len()];
    stream.write_all(message).and_then(|()| stream.read_exact(&mut echoed)).unwrap();
    assert!(echoed == message);
}

pub fn fetch(address: SocketAddr, path: &str) -> String {
    let (mut stream, mut response) = (dial(address), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\n\r\n")
        .and_then(|()| stream.read_to_string(&mut response))
        .unwrap();
    response
}

impl Listener {
    fn signal(&self, name: &str) {
        succeed(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.process.id())]));
    }

    pub fn admin(&self) -> SocketAddr {
        self.process.wait_for_line("are at http://").split('/').nth(2).unwrap().parse().unwrap()
    }

    /// Makes a change, and waits until the log says that `file` was read again with this outcome.
    #[track_caller]
    fn reloaded(&self, file: &str, outcome: &str, change: impl FnOnce()) {
        let before = self.log().len();
        change();
        let is_it = |line: &serde_json::Value| line["file"] == file && line["outcome"] == outcome;
        let found = eventually(|| self.log()[before..].iter().any(is_it).then_some(()));
        assert!(found.is_some(), "{:#?}", &self.log()[before..]);
    }

    /// A listener's counter that is still at 0 does not count, since every one is there from the start.
    #[track_caller]
    pub fn assert_metrics(&self, parts: &[&str]) {
        let has_all = |page: &String| {
            let is_untouched = |line: &str| line.contains("_total{listener=") && line.ends_with(" 0\n");
            let page: String = page.split_inclusive('\n').filter(|line| !is_untouched(line)).collect();
            parts.iter().all(|part| page.contains(part))
        };
        let found = eventually(|| Some(fetch(self.admin(), "/metrics")).filter(has_all));
        assert!(found.is_some(), "{parts:?} in {}", fetch(self.admin(), "/metrics"));
    }
}
