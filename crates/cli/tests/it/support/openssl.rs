//! OpenSSL 3.6 as a client and as a server.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::process::Command;

use kemward_testkit::{Finished, Process, peers};

use super::chains::Chain;
use super::{MESSAGE, Scene};

/// Each group by Kemward's name for it, and whether it is quantum-safe.
pub const GROUPS: [(&str, bool); 9] = [
    ("X25519MLKEM768", true),
    ("SecP256r1MLKEM768", true),
    ("SecP384r1MLKEM1024", true),
    ("MLKEM512", true),
    ("MLKEM768", true),
    ("MLKEM1024", true),
    ("X25519", false),
    ("P-256", false),
    ("P-384", false),
];

pub const SUITES: [&str; 3] =
    ["TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256", "TLS_AES_128_GCM_SHA256"];

/// The `-newkey` argument for each type of key, and the schemes that it signs with.
pub const SCHEMES: [(&str, &[&str]); 9] = [
    ("ML-DSA-44", &["mldsa44"]),
    ("ML-DSA-65", &["mldsa65"]),
    ("ML-DSA-87", &["mldsa87"]),
    ("ec -pkeyopt group:P-256", &["ecdsa_secp256r1_sha256"]),
    ("ec -pkeyopt group:P-384", &["ecdsa_secp384r1_sha384"]),
    ("ec -pkeyopt group:P-521", &["ecdsa_secp521r1_sha512"]),
    ("ed25519", &["ed25519"]),
    // These certificates are signed with PKCS#1 v1.5.
    ("rsa:2048", &["rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512"]),
    ("rsa-pss -pkeyopt rsa_keygen_bits:2048 -sigopt rsa_pss_saltlen:digest", &["rsa_pss_pss_sha256"]),
];

/// A group to offer first, so that a server which has only `group` must ask for a retry.
pub fn another_group(group: &str) -> &'static str {
    if group == "MLKEM768" { "MLKEM1024" } else { "MLKEM768" }
}

impl Scene {
    /// Starts an `s_client` that trusts `chain` only, for the name `localhost`.
    pub fn s_client(&self, openssl: Command, to: SocketAddr, chain: &Chain, arguments: &str) -> Process {
        let trust = format!("-verifyCAfile {} -verify_return_error -verify_hostname localhost", chain.root);
        Process::spawn(&mut self.command(openssl, &format!("s_client -connect {to} {trust} {arguments}")))
    }

    /// Checks that `s_client` gets [`MESSAGE`] back, and returns all that it printed.
    #[track_caller]
    pub fn s_client_echo(&self, to: SocketAddr, chain: &Chain, arguments: &str) -> Option<String> {
        Some(echo_and_finish(self.s_client(peers::openssl()?, to, chain, arguments)))
    }

    /// Runs an `s_client` that the server is expected to turn away.
    #[track_caller]
    pub fn s_client_refused(&self, to: SocketAddr, chain: &Chain, arguments: &str) -> Option<Finished> {
        // With -ign_eof it waits for the server's verdict, which may follow its own Finished.
        let finished = self.s_client(peers::openssl()?, to, chain, &format!("-ign_eof {arguments}")).finish();
        assert!(!finished.status.success(), "{finished:#?}");
        Some(finished)
    }

    /// Starts an `s_server` for one connection. It prints what it gets and sends its standard input.
    #[track_caller]
    pub fn s_server(&self, chain: &Chain, arguments: &str) -> Option<(Process, SocketAddr)> {
        let arguments =
            format!("s_server -accept 127.0.0.1:0 -naccept 1 {} {arguments}", chain.present_with_openssl());
        let server = Process::spawn(&mut self.command(peers::openssl()?, &arguments));
        let address = server.wait_for_address("ACCEPT ");
        Some((server, address))
    }

    /// Checks that two key logs hold the same five secrets of one full handshake.
    #[track_caller]
    pub fn assert_same_key_logs(&self, ours: &str, theirs: &str) {
        let secrets = |name| -> BTreeSet<String> {
            self.read(name).lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
        };
        assert_eq!(secrets(ours), secrets(theirs));
        assert_eq!(secrets(ours).len(), 5);
    }
}

/// Checks that an `s_client` gets [`MESSAGE`] back and ends well, and returns all that it printed.
#[track_caller]
pub fn echo_and_finish(mut client: Process) -> String {
    client.send(MESSAGE);
    client.wait_for_line(MESSAGE);
    let finished = client.finish();
    assert!(finished.status.success(), "{finished:#?}");
    finished.stdout + &finished.stderr
}
