//! The simulator's folder: certificates and configurations, which outlive a restart.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;
use kemward_pki::{CertificateDer, Credential, files};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;

use super::SAES;
use crate::Error;
use crate::etsi::tls;
use crate::text::Document;

/// The name in the certificate that each side shows to the other.
const CERTIFICATE_NAMES: [&str; 2] = ["client", "localhost"];
const RENEW_WITHIN: Duration = Duration::from_secs(7 * 24 * 60 * 60);

pub struct Folder<'a> {
    dir: &'a Path,
    authority: Authority,
}

impl<'a> Folder<'a> {
    pub fn open(dir: &'a Path) -> Result<Self, Error> {
        files::create_folder(dir)?;
        let home = dir.join("kme-ca");
        let authority = match Authority::open(&home) {
            Err(kemward_pki::Error::NoAuthority { .. }) => {
                Authority::init(&home, &Options::new(KeyAlgorithm::P256).force(true))
            }
            other => other,
        }?;
        files::write_labelled(dir.join("kme-ca.pem"), "CERTIFICATE", authority.root(), IfExists::Replace)?;
        Ok(Self { dir, authority })
    }

    /// The certificate by which a key manager knows its SAE. One that is still good is kept.
    pub fn sae_certificate(&self, side: usize) -> Result<CertificateDer<'static>, Error> {
        let [chain, key] = ["pem", "key"].map(|ending| self.dir.join(format!("sae-{}.{ending}", SAES[side])));
        let is_good = |found: &Credential| {
            let soon = SystemTime::now() + RENEW_WITHIN;
            self.authority.trust().verify_client(found.chain().to_vec(), soon).is_ok()
        };
        let credential = match Credential::load(&chain, &key).ok().filter(is_good) {
            Some(found) => found,
            None => self.authority.issue_to(&Leaf::client([SAES[side]]), &chain, &key, IfExists::Replace)?,
        };
        Ok(credential.chain()[0].clone())
    }

    pub fn server_config(&self, address: SocketAddr) -> Result<Arc<ServerConfig>, Error> {
        let mut names = vec!["localhost".to_owned(), "127.0.0.1".into(), "::1".into()];
        names.extend(Some(reachable(address).ip().to_string()).filter(|own| !names.contains(own)));
        let credential = self.authority.issue(&Leaf::server(names))?;
        let build = || -> Result<_, Box<dyn std::error::Error>> {
            let roots = tls::root_store(vec![self.authority.root().clone()])?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots, tls::provider()).build()?;
            Ok(ServerConfig::builder_with_provider(tls::provider())
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(verifier)
                .with_single_cert(credential.chain().to_vec(), tls::private_key(credential.private_key()?))?)
        };
        build().map(Arc::new).map_err(|cause| Error::file(self.dir, cause))
    }

    /// Writes a side's configuration. If an earlier run wrote one, only its URL is replaced.
    pub fn write_config(&self, side: usize, address: SocketAddr) -> Result<(), Error> {
        let (own, peer, peer_name) = (SAES[side], SAES[1 - side], CERTIFICATE_NAMES[1 - side]);
        let path = self.dir.join(format!("{own}.toml"));
        let url = format!("url = \"https://{}\"", reachable(address));
        let text = if path.exists() {
            let earlier = Document::read(&path)?.text;
            if !earlier.contains(&format!("sae-{own}.pem")) {
                return Err(Error::file(
                    &path,
                    "the simulator did not write it; move it, or use another folder",
                ));
            }
            let is_url = |line: &str| line.split_once('=').is_some_and(|(key, _)| key.trim() == "url");
            earlier.lines().flat_map(|line| [if is_url(line) { &url } else { line }, "\n"]).collect()
        } else {
            format!(include_str!("config.toml.in"), own = own, peer = peer, peer_name = peer_name, url = url)
        };
        Ok(files::write_public(&path, text.as_bytes())?)
    }
}

fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}
