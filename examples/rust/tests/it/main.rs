//! The examples and the connector, against curl, OpenSSL and nghttp2.

mod connector;
mod programs;

use std::path::PathBuf;

use kemward_net::pki::ca::{Authority, Leaf, Options};
use kemward_net::pki::files::IfExists;
use kemward_net::tls::KeyAlgorithm;
use tempfile::TempDir;

/// A folder with `ca/root.pem`, and with `web.pem` and `web.key` for 127.0.0.1.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        let authority = Authority::init(files.at("ca"), &Options::new(KeyAlgorithm::ML_DSA_65)).unwrap();
        let leaf = Leaf::server(["127.0.0.1"]);
        authority.issue_to(&leaf, files.at("web.pem"), files.at("web.key"), IfExists::Fail).unwrap();
        files
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
