//! Certificate chains, made by `kemward ca` or by OpenSSL.

use kemward_testkit::{peers, succeed};

use super::Scene;

/// The names of a credential's files in its scene.
pub struct Chain {
    pub root: String,
    /// The leaf, then the intermediate.
    pub certificates: String,
    pub key: String,
    /// OpenSSL's tools want this in a file of its own.
    intermediate: String,
}

impl Chain {
    /// The flags with which Kemward presents this chain.
    pub fn present(&self) -> String {
        format!("--cert {} --key {}", self.certificates, self.key)
    }

    /// The flag with which a Kemward client trusts this chain.
    pub fn trust(&self) -> String {
        format!("--ca {}", self.root)
    }

    /// The flags with which `s_client` or `s_server` presents this chain.
    pub fn present_with_openssl(&self) -> String {
        format!("-cert {} -cert_chain {} -key {}", self.certificates, self.intermediate, self.key)
    }
}

impl Scene {
    /// A server's chain for `localhost` and 127.0.0.1, all of `algorithm`.
    pub fn chain(&self, algorithm: &str) -> Chain {
        self.issue(
            &self.authority(&format!("--algorithm {algorithm}")),
            &format!("localhost 127.0.0.1 --algorithm {algorithm}"),
        )
    }

    /// A client's chain for `client.example`, all of `algorithm`.
    pub fn client_chain(&self, algorithm: &str) -> Chain {
        self.issue(
            &self.authority(&format!("--algorithm {algorithm}")),
            &format!("client.example --client --algorithm {algorithm}"),
        )
    }

    /// An ML-DSA-65 leaf and intermediate under a P-256 root.
    pub fn chain_under_classical_root(&self, arguments: &str) -> Chain {
        self.issue(&self.authority("--algorithm ML-DSA-65 --root-algorithm P-256"), arguments)
    }

    /// Runs `ca init` and returns the folder.
    pub fn authority(&self, arguments: &str) -> String {
        let folder = self.fresh_name("ca");
        succeed(&mut self.kemward(&format!("ca init {folder} {arguments}")));
        folder
    }

    pub fn issue(&self, authority: &str, arguments: &str) -> Chain {
        let leaf = self.fresh_name("leaf");
        succeed(&mut self.kemward(&format!("ca issue {authority} {arguments} --out {leaf}")));
        let (certificates, intermediate) = (format!("{leaf}.pem"), format!("{leaf}-intermediate.pem"));
        self.write(
            &intermediate,
            self.read(&certificates).split_once("-----END CERTIFICATE-----").unwrap().1,
        );
        Chain {
            root: format!("{authority}/root.pem"),
            certificates,
            key: format!("{leaf}.key"),
            intermediate,
        }
    }

    /// A root, an intermediate and a leaf for `localhost` and 127.0.0.1 that serves either role.
    /// `new_key` is the argument of `openssl req -newkey`; `leaf_flags` go to the leaf's `req`.
    pub fn openssl_chain(&self, new_key: &str, leaf_flags: &str) -> Option<Chain> {
        let name = self.fresh_name("openssl");
        let issue = |role: &str, flags: &str| {
            let request = format!(
                "req -config /dev/null -x509 -noenc -newkey {new_key} -subj /CN={name}-{role} \
                 -keyout {name}-{role}.key -out {name}-{role}.pem {flags}"
            );
            Some(succeed(&mut self.command(peers::openssl()?, &request)))
        };
        let under = |role: &str| format!("-CA {name}-{role}.pem -CAkey {name}-{role}.key");
        let authority = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign";
        let leaf = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext keyUsage=critical,digitalSignature \
                    -addext extendedKeyUsage=serverAuth,clientAuth";
        issue("root", authority)?;
        issue("intermediate", &format!("{authority} {}", under("root")))?;
        issue("leaf", &format!("{leaf} {} {leaf_flags}", under("intermediate")))?;

        let (certificates, intermediate) = (format!("{name}.pem"), format!("{name}-intermediate.pem"));
        self.write(&certificates, self.read(&format!("{name}-leaf.pem")) + &self.read(&intermediate));
        Some(Chain {
            root: format!("{name}-root.pem"),
            certificates,
            key: format!("{name}-leaf.key"),
            intermediate,
        })
    }
}
