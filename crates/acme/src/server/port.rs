//! The port's own certificates, which the server issues and renews. Their keys are never written.

use std::net::Ipv6Addr;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use http::uri::Authority;
use kemward_crypto::KeyAlgorithm;
use kemward_pki::Credential;
use kemward_pki::ca::{Leaf, Record, canonical_name};
use kemward_tls::{Require, ServerConfig};

use super::certificate::renewal_window;
use super::grant::is_uri;
use super::issuer::Issuer;
use super::{Config, DAY, Error, lock};

const LIFETIME_DAYS: u32 = 7;

pub(super) struct Port {
    pub names: Vec<String>,
    require: Require,
    /// The authorities that certify the port, the preferred one first, each with what it last issued.
    chains: Mutex<Vec<(Arc<Issuer>, Option<Own>)>>,
    tls: Mutex<Option<ServerConfig>>,
}

struct Own {
    credential: Credential,
    /// The serial number of its intermediate, whose successor may have the same name.
    intermediate: String,
}

impl Port {
    pub fn open(config: &Config, issuer: Arc<Issuer>) -> Result<Self, Error> {
        let names = issuer.registry.check_names(&config.names)?;
        if let Some(name) = names.iter().find(|name| name.contains('*') || is_uri(name)) {
            return Err(Error::Setting(format!(
                "clients reach a server by a DNS name or an IP address, not {name}"
            )));
        }
        let mut chains = vec![(issuer, None)];
        if let Some(dir) = &config.classical_ca {
            if config.require == Require::All {
                return Err(Error::Setting(
                    "--require all would refuse every client of --classical-ca".into(),
                ));
            }
            chains.push((Arc::new(Issuer::open(dir, config.passphrase.clone())?), None));
        }
        let port = Self { names, require: config.require, chains: Mutex::new(chains), tls: Mutex::default() };
        port.renew()?;
        Ok(port)
    }

    pub fn tls(&self) -> Option<ServerConfig> {
        lock(&self.tls).clone()
    }

    /// The first name, as a URL has it.
    pub fn host(&self) -> String {
        let name = &self.names[0];
        if name.parse::<Ipv6Addr>().is_ok() { format!("[{name}]") } else { name.clone() }
    }

    /// Whether the host and port of a URL name this server. Any port will do, since one may be forwarded here.
    pub fn answers_to(&self, authority: &str) -> bool {
        authority.parse::<Authority>().is_ok_and(|parsed| {
            let is_plain =
                parsed.host() == authority || parsed.port_u16().is_some() && !authority.contains('@');
            is_plain && canonical_name(parsed.host()).is_ok_and(|host| self.names.contains(&host))
        })
    }

    /// Replaces each certificate that is due, revoked, or from an intermediate that has been replaced.
    pub fn renew(&self) -> Result<(), Error> {
        let (mut chains, mut failure) = (lock(&self.chains), None);
        for at in 0..chains.len() {
            // A fault in one authority must not let the other's certificate expire.
            match self.successor(&chains[at].0, chains[at].1.as_ref()) {
                Ok(None) => {}
                Ok(new) => {
                    chains[at].1 = new;
                    let builder = ServerConfig::builder().require(self.require).tickets(0);
                    let credentials =
                        chains.iter().filter_map(|(_, own)| Some(own.as_ref()?.credential.clone()));
                    let built = credentials.fold(builder, |builder, own| builder.credential(own)).build();
                    *lock(&self.tls) = Some(built.map_err(|error| Error::Setting(error.to_string()))?);
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    fn successor(&self, issuer: &Issuer, old: Option<&Own>) -> Result<Option<Own>, Error> {
        let (authority, intermediate) = issuer.current()?;
        if let Some(old) = old.filter(|old| old.intermediate == intermediate.serial) {
            let serial = hex::decode(Record::of_leaf(&old.credential.chain()[0])?.serial).unwrap_or_default();
            if issuer
                .registry
                .find(&serial)?
                .is_some_and(|old| SystemTime::now() < renewal_window(&old).start)
            {
                return Ok(None);
            }
        }
        let leaf = Leaf::server(&self.names).lifetime(issuer.fitting(LIFETIME_DAYS * DAY)?);
        let new = authority.issue(&leaf.algorithm(key_algorithm(&intermediate)))?;
        if old.is_some() {
            tracing::info!("renewed the port's certificate from {}", issuer.dir.display());
        }
        Ok(Some(Own { credential: new, intermediate: intermediate.serial }))
    }
}

/// The intermediate's algorithm, unless it is one that few clients take in a handshake.
fn key_algorithm(intermediate: &Record) -> KeyAlgorithm {
    match intermediate.algorithm {
        Some(own)
            if [KeyAlgorithm::ML_DSA_44, KeyAlgorithm::ML_DSA_87, KeyAlgorithm::P384].contains(&own) =>
        {
            own
        }
        Some(own) if !own.is_quantum_safe() => KeyAlgorithm::P256,
        _ => KeyAlgorithm::ML_DSA_65,
    }
}
