//! STARTTLS, with real servers and with ones that misbehave.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use kemward_testkit::{Process, Valkey, eventually, peers, succeed};
use serde_json::{Value, json};

use super::probe::{findings, forward, probe};
use crate::support::backend::{Backend, drain};
use crate::support::chains::Chain;
use crate::support::{Scene, assert_mentions, assert_report};

const NOBODY: u32 = 65534;

/// A folder with `cert.pem` and `key.pem`, for a server that does not run as root.
struct Site {
    scene: Scene,
    chain: Chain,
    is_root: bool,
}

impl Site {
    fn new() -> Self {
        let scene = Scene::new();
        let chain = scene.chain("P-256");
        scene.write("cert.pem", scene.read(&chain.certificates));
        scene.write("key.pem", scene.read(&chain.key));
        fs::set_permissions(scene.path("key.pem"), Permissions::from_mode(0o600)).unwrap();
        let is_root = fs::metadata(scene.path("")).unwrap().uid() == 0;
        for name in ["", "cert.pem", "key.pem"].into_iter().filter(|_| is_root) {
            std::os::unix::fs::chown(scene.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self { scene, chain, is_root }
    }

    fn expand(&self, text: &str) -> String {
        text.replace("DIR/", self.scene.path("").to_str().unwrap())
    }

    fn command(&self, mut program: Command, arguments: &str) -> Command {
        if self.is_root {
            program.uid(NOBODY).gid(NOBODY);
        }
        self.scene.command(program, &self.expand(arguments))
    }

    #[track_caller]
    fn check(&self, server: &Process, protocol: &str, port: u16) {
        let is_up = eventually(|| TcpStream::connect(("127.0.0.1", port)).ok());
        assert!(is_up.is_some(), "{}", server.stderr());
        drop(is_up);
        let arguments =
            format!("probe {protocol}://user:secret@127.0.0.1:{port}/name --json {}", self.chain.trust());
        let output = succeed(&mut self.scene.kemward(&arguments));
        let found: Value = serde_json::from_str(&output).unwrap();
        let chain = json!({"key": "P-256", "key_bits": 256, "trusted": true, "proved": true});
        assert_report(&found, json!({"starttls": protocol, "chain_with_ml_dsa": chain, "enforces": "none"}));
        assert!(["classical", "key-exchange-only"].contains(&found["verdict"].as_str().unwrap()), "{found}");
        assert!(!output.contains("secret"));
    }
}

#[test]
fn postgresql_is_probed() {
    let (Some(initdb), Some(postgres)) = (peers::postgresql("initdb"), peers::postgresql("postgres")) else {
        return;
    };
    let (site, (port, _reserved)) = (Site::new(), Valkey::reserve_port());
    succeed(&mut site.command(initdb, "--no-sync --no-locale --auth reject DIR/data"));
    let arguments = format!(
        "-D DIR/data -h 127.0.0.1 -p {port} -k DIR/ -l -c ssl_cert_file=DIR/cert.pem -c ssl_key_file=DIR/key.pem \
         -c shared_buffers=1MB -c dynamic_shared_memory_type=mmap -c fsync=off"
    );
    let server = Process::spawn(&mut site.command(postgres, &arguments));
    let server = Stopped(server);
    site.check(&server.0, "postgres", port);
}

/// Lets a server end the processes that it has started.
struct Stopped(Process);

impl Drop for Stopped {
    fn drop(&mut self) {
        let id = self.0.id();
        let _ = Command::new("sh").args(["-c", &format!("kill -INT {id}")]).status();
        eventually(|| {
            fs::read_to_string(format!("/proc/{id}/stat"))
                .map_or(true, |stat| stat.contains(") Z"))
                .then_some(())
        });
    }
}

#[test]
fn mariadb_is_probed() {
    let Some(mariadb) = peers::system_server("mariadbd") else { return };
    let (site, (port, _reserved)) = (Site::new(), Valkey::reserve_port());
    let arguments = format!(
        "--no-defaults --datadir=DIR/ --socket=DIR/socket --bind-address=127.0.0.1 --port={port} --skip-grant-tables \
         --skip-innodb --default-storage-engine=MEMORY --ssl-cert=DIR/cert.pem --ssl-key=DIR/key.pem"
    );
    site.check(&Process::spawn(&mut site.command(mariadb, &arguments)), "mysql", port);
}

#[test]
fn aiosmtpd_is_probed() {
    let Some(aiosmtpd) = peers::system_server("aiosmtpd") else { return };
    let (site, (port, _reserved)) = (Site::new(), Valkey::reserve_port());
    let arguments = format!("--nosetuid --listen 127.0.0.1:{port} --tlscert cert.pem --tlskey key.pem");
    site.check(&Process::spawn(&mut site.command(aiosmtpd, &arguments)), "smtp", port);
}

#[test]
fn dovecot_is_probed() {
    let Some(dovecot) = peers::system_server("dovecot") else { return };
    let (site, [(imap, _first), (pop3, _second)]) = (Site::new(), [(); 2].map(|()| Valkey::reserve_port()));
    let [user, group] = ["-un", "-gn"].map(|flag| succeed(&mut site.command(Command::new("id"), flag)));
    let login = |protocol: &str, port| {
        format!(
            "service {protocol}-login {{\nchroot =\nservice_count = 0\ninet_listener {protocol} {{\nport = {port}\n}}\n\
             inet_listener {protocol}s {{\nport = 0\n}}\n}}\n"
        )
    };
    let settings = format!(
        "base_dir = DIR/run\nstate_dir = DIR/state\nlog_path = DIR/log\nlisten = 127.0.0.1\nprotocols = imap pop3\n\
         default_login_user = {user}\ndefault_internal_user = {user}\ndefault_internal_group = {group}\n\
         ssl_cert = <DIR/cert.pem\nssl_key = <DIR/key.pem\nservice anvil {{\nchroot =\n}}\n\
         passdb {{\ndriver = passwd-file\nargs = /dev/null\n}}\n{}{}",
        login("imap", imap),
        login("pop3", pop3)
    );
    site.scene.write("dovecot.conf", site.expand(&settings));
    let server = Stopped(Process::spawn(&mut site.command(dovecot, "-F -c DIR/dovecot.conf")));
    site.check(&server.0, "imap", imap);
    site.check(&server.0, "pop3", pop3);
}

#[test]
fn slapd_is_probed() {
    let Some(slapd) = peers::system_server("slapd") else { return };
    let (site, (port, _reserved)) = (Site::new(), Valkey::reserve_port());
    site.scene.write(
        "slapd.conf",
        site.expand("TLSCertificateFile DIR/cert.pem\nTLSCertificateKeyFile DIR/key.pem\n"),
    );
    let arguments = format!("-d none -f slapd.conf -h ldap://127.0.0.1:{port}");
    site.check(&Process::spawn(&mut site.command(slapd, &arguments)), "ldap", port);
}

#[test]
fn a_policy_behind_starttls_is_found() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve_echo(&chain, "--require all");
    let address = server.address;
    let front = Backend::new(move |mut near| {
        // Active Directory's reply, with lengths of four bytes.
        let reply = b"\x30\x84\0\0\0\x10\x02\x01\x01\x78\x84\0\0\0\x07\x0a\x01\0\x04\0\x04\0";
        if near.read_exact(&mut [0; 31]).and_then(|()| near.write_all(reply)).is_ok() {
            forward(near, address);
        }
    });
    let found = probe(&scene, front.address, &format!("--starttls ldap {}", chain.trust()));
    assert_report(&found, json!({"verdict": "quantum-safe", "enforces": "all"}));
}

#[test]
fn replies_before_tls_are_bounded_and_stay_text() {
    let scene = Scene::new();
    let cases: [(_, Vec<u8>, _, _); 8] = [
        ("postgres", b"N".into(), "no-tls", "said \"N\""),
        ("postgres", b"Sinjected".into(), "inconclusive", "more in the clear"),
        ("smtp", b"220 a\r\n250 b\r\n454 \x1b[2Jno\r\n".into(), "no-tls", "454 \\x1b[2Jno"),
        ("smtp", b"220-more\r\n".repeat(9000), "inconclusive", "over 32768 bytes"),
        ("imap", vec![b'*'; 90_000], "inconclusive", "over 32768 bytes"),
        ("pop3", b"+OK\r\n-ERR\r\n".into(), "no-tls", "-ERR"),
        ("mysql", b"\xff\xff\0\0".into(), "inconclusive", "over 32768 bytes"),
        (
            "ldap",
            b"\x30\x84\xff\xff\xff\xff\x02\x01\x01\x78\x03\x0a\x01\0".into(),
            "inconclusive",
            "over 32768 bytes",
        ),
    ];
    for (protocol, reply, finding, reason) in cases {
        let server = Backend::new(move |mut stream| drop((stream.write_all(&reply), drain(stream))));
        let found = probe(&scene, server.address, &format!("--starttls {protocol}"));
        assert_eq!((&found["verdict"], findings(&found)), (&json!("inconclusive"), vec![finding]), "{found}");
        assert_mentions(found["reason"].as_str().unwrap(), &[reason]);
    }
}
