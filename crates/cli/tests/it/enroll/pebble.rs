//! Pebble on loopback. It validates http-01 for real, and rejects some good nonces.

use std::net::TcpStream;

use kemward_testkit::{Process, Valkey, eventually, peers, succeed};
use serde_json::json;

use crate::support::Scene;

pub const EAB_KEY: &str = "YW4gaW52aXRhdGlvbidzIGtleSwgZm9yIHRlc3RzIG9ubHk_";

/// A lifetime that is not due in a test. Of one under two days, Pebble advises renewal at any time.
pub const LONG: u64 = 90 * 86_400;
/// Renewal information that makes a certificate due now.
pub const PAST: &str =
    r#"{"suggestedWindow": {"start": "2020-01-01T00:00:00+01:00", "end": "2020-01-02T00:00:00Z"}}"#;

pub struct Pebble {
    pub process: Process,
    /// `cert enroll` with the URL and `--ca`.
    pub enroll: String,
    /// The flags that a public CA needs.
    pub public: String,
    pub port: u16,
    pub http_port: u16,
    /// The root for HTTPS to it.
    pub root: String,
    management: String,
    _dns: Process,
    _ports: [socket2::Socket; 5],
}

impl Pebble {
    /// Its certificates last this many seconds, and their root is written to `pebble.pem`. Every name resolves to loopback.
    pub fn start(scene: &Scene, seconds: u64, needs_invitation: bool) -> Option<Self> {
        let (pebble, dns) = (peers::pebble("pebble")?, peers::pebble("pebble-challtestsrv")?);
        peers::curl()?;
        let reserved = [(); 5].map(|()| Valkey::reserve_port());
        let [acme, management, http_port, dns_port, dns_management] =
            reserved.each_ref().map(|(port, _)| *port);
        let chain = scene.chain("P-256");
        let settings = json!({"pebble": {
            "listenAddress": format!("127.0.0.1:{acme}"),
            "managementListenAddress": format!("127.0.0.1:{management}"),
            "certificate": chain.certificates, "privateKey": chain.key,
            "httpPort": http_port, "tlsPort": http_port, "keyAlgorithm": "ecdsa",
            "externalAccountBindingRequired": needs_invitation,
            "externalAccountMACKeys": {"guest": EAB_KEY},
            "profiles": {"default": {"description": "", "validityPeriod": seconds}},
        }});
        let file = scene.fresh_name("pebble");
        scene.write(&file, settings.to_string());
        let _dns = Process::spawn(&mut scene.command(
            dns,
            &format!(
                "-dnsserver 127.0.0.1:{dns_port} -management 127.0.0.1:{dns_management} \
                 -http01= -https01= -doh= -tlsalpn01= -defaultIPv6="
            ),
        ));
        let mut pebble =
            scene.command(pebble, &format!("-strict -config {file} -dnsserver 127.0.0.1:{dns_port}"));
        let process = Process::spawn(pebble.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_AUTHZREUSE", "0"));
        for port in [acme, management, dns_port] {
            eventually(|| TcpStream::connect(("127.0.0.1", port)).ok()).expect("Pebble listens");
        }
        let pebble = Self {
            process,
            enroll: format!("cert enroll https://127.0.0.1:{acme}/dir {}", chain.trust()),
            public: format!("--agree-tos --http-listen 127.0.0.1:{http_port}"),
            port: acme,
            http_port,
            root: chain.root.clone(),
            management: format!("--fail --cacert {} https://127.0.0.1:{management}", chain.root),
            _dns,
            _ports: reserved.map(|(_, socket)| socket),
        };
        pebble.manage(scene, "roots/0 -o pebble.pem");
        Some(pebble)
    }

    /// Has it give this renewal information for the certificate in `file`.
    pub fn advise(&self, scene: &Scene, file: &str, advice: &str) {
        scene.write("advice", json!({"Certificate": scene.read(file), "ARIResponse": advice}).to_string());
        self.manage(scene, "set-renewal-info/ --data-binary @advice");
    }

    fn manage(&self, scene: &Scene, path: &str) {
        succeed(&mut scene.command(peers::curl().unwrap(), &format!("{}/{path}", self.management)));
    }
}
