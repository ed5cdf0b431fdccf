//! The level below which a server turns every attempt down.
//!
//! Only an alert counts as turning an attempt down, and only while a strong handshake still works. Resumption needs no
//! attempt of its own: a ticket is as strong as the handshake that it came from, and no weak one was to be had.

use kemward_tls::{Group, Preference, Require, SignatureScheme};

use super::assessment::{Assessment, ClientCertificate, Verdict};
use super::handshake::Mode;
use super::hello::{self, Reply, Version};
use super::socket::Failure;
use super::{Server, classical_groups};

/// The error says why `attempt` is no evidence that the server turns such clients down.
fn turned_down<T>(attempt: &str, outcome: &Result<T, Failure>) -> Result<(), String> {
    match outcome {
        Ok(_) => Err(format!("it accepts {attempt}")),
        Err(Failure::Refused(_)) => Ok(()),
        Err(failure) => Err(format!("{attempt} got no clear refusal: {failure}")),
    }
}

impl Server<'_> {
    /// Gives the level, and why it is not the next one. `strong` is a group with a quantum-safe key exchange.
    pub(super) fn enforcement(
        &self,
        found: &Assessment,
        old_versions: &[(Version, Result<Reply, Failure>)],
        strong: Group,
    ) -> (Require, Option<String>) {
        if let Err(gap) = self.refuses_classical_key_exchange(found, old_versions) {
            return (Require::None, Some(gap));
        }
        let gap = self.refuses_classical_chains(found, strong).err();
        match self.offer_twice(&[strong]) {
            Ok(_) => (if gap.is_some() { Require::KeyExchange } else { Require::All }, gap),
            Err(failure) => {
                (Require::None, Some(format!("a quantum-safe handshake then failed too: {failure}")))
            }
        }
    }

    fn refuses_classical_key_exchange(
        &self,
        found: &Assessment,
        old_versions: &[(Version, Result<Reply, Failure>)],
    ) -> Result<(), String> {
        old_versions.iter().try_for_each(|(version, reply)| turned_down(version.name(), reply))?;
        let reply = self.ask(|name| hello::with_groups(name, hello::CLASSICAL_GROUPS));
        turned_down("a classical key exchange", &reply)?;
        // A server may answer a whole hello otherwise than one with no share, and each group otherwise than the rest.
        self.weak_group.map_or(Ok(()), |group| Err(format!("it accepts {group}")))?;
        match classical_groups().find(|group| found.unclear_groups.contains(&group.name())) {
            Some(group) => Err(format!("{group} got no clear refusal")),
            None => Ok(()),
        }
    }

    fn refuses_classical_chains(&self, found: &Assessment, strong: Group) -> Result<(), String> {
        const WEAK_CHAIN: &str = "it presents a chain that is classical or does not validate";
        if found.verdict != Verdict::QuantumSafe || found.chains().any(|(_, chain)| !chain.quantum_safe) {
            return Err(WEAK_CHAIN.into());
        }
        if found.kemtls.is_none() {
            return Err("an offer of KEMTLS got no clear answer".into());
        }
        const CLASSICAL_CLIENT: &str = "a client that verifies only classical signatures";
        turned_down(CLASSICAL_CLIENT, &self.ask(|name| hello::with_classical_schemes(name, strong)))?;
        // Each round leaves out the keys seen so far, which brings out any other chain that the server has.
        let mut schemes = SignatureScheme::all().to_vec();
        loop {
            let client = self.client([strong]).kemtls(Preference::Off).signature_schemes(schemes.clone());
            let attempt = self.handshake(client, Mode::Plain);
            let Ok(chain) = attempt.as_ref().map(|handshake| self.chain(handshake)) else {
                turned_down(CLASSICAL_CLIENT, &attempt)?;
                break;
            };
            let before = schemes.len();
            schemes.retain(|scheme| Some(scheme.key_algorithm()) != chain.details.algorithm);
            if !chain.quantum_safe || schemes.len() == before {
                return Err(WEAK_CHAIN.into());
            }
        }
        let is_own_classical = self.options.credential.as_ref().is_some_and(|own| !own.is_quantum_safe());
        match found.client_certificate {
            Some(ClientCertificate::Shown) if is_own_classical => {
                Err("it did not refuse a classical client certificate".into())
            }
            None if is_own_classical => Err("a classical client certificate got no clear answer".into()),
            Some(ClientCertificate::Asked | ClientCertificate::Shown | ClientCertificate::Refused) if !is_own_classical => {
                Err("it asks for a client certificate, and only a classical --cert can show that it refuses one".into())
            }
            _ => Ok(()),
        }
    }
}
