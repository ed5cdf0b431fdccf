//! The questions that a probe asks, in order.

mod assessment;
mod findings;
mod handshake;
mod hello;
mod socket;

use std::cell::OnceCell;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_pki::VerifiedChain;
use kemward_tls::ticket::MemorySessions;
use kemward_tls::{
    Authentication, Builder, ClientConfig, ClientSide, EarlyData, Group, Preference, Protection, Require,
    ServerName, SignatureScheme, Trust,
};

pub use self::assessment::{Assessment, Verdict};
use self::assessment::{Chain, Retry};
use self::handshake::{Handshake, Mode};
use self::socket::{Failure, Socket};

/// Each address that does not answer costs a timeout.
const ADDRESSES_TRIED: usize = 4;

/// How to probe.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// For each connection, from start to end.
    pub timeout: Duration,
    /// With roots, a chain counts as quantum-safe only if it leads to one. Without, it is judged as it is sent.
    pub trust: Option<Trust>,
    /// The name to ask for, in place of the host's.
    pub name: Option<String>,
    /// Whether to send an empty line as early data, on a ticket from a classical handshake.
    pub tests_early_data: bool,
}

impl Options {
    /// No roots, and no early data.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, trust: None, name: None, tests_early_data: false }
    }
}

type Client = Builder<ClientSide>;

struct Server<'a> {
    address: SocketAddr,
    name: ServerName<'static>,
    options: &'a Options,
    /// It answers only clients that offer HQRT, KEMTLS or a rare signature scheme.
    needs_extensions: bool,
    /// Something on the way drops a hello that holds a post-quantum share.
    needs_small_hello: bool,
}

/// Makes some 25 to 40 connections, one after another, to the first of the host's addresses that answers.
pub fn probe(host: &str, port: u16, options: &Options) -> Assessment {
    let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let mut found = Assessment { target, ..Assessment::default() };
    match Server::find(host, port, options) {
        Ok(mut server) => server.scan(&mut found),
        Err(error) => (found.verdict, found.reason) = (Verdict::Unreachable, Some(error.to_string())),
    }
    found.findings = findings::of(&found);
    found
}

fn completed(attempt: Result<Handshake, Failure>) -> Result<Protection, Failure> {
    attempt?.end
}

fn classical_groups() -> impl Iterator<Item = Group> {
    Group::defaults().iter().copied().filter(|group| !group.is_quantum_safe())
}

impl<'a> Server<'a> {
    fn find(host: &str, port: u16, options: &'a Options) -> io::Result<Self> {
        let name = options.name.as_deref().unwrap_or(host).to_owned().try_into().map_err(io::Error::other)?;
        let mut failure = io::Error::other("the name has no address");
        for address in (host, port).to_socket_addrs()?.take(ADDRESSES_TRIED) {
            match Socket::open(address, options.timeout) {
                Ok(_) => {
                    return Ok(Self {
                        address,
                        name,
                        options,
                        needs_extensions: false,
                        needs_small_hello: false,
                    });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn connect(&self) -> io::Result<Socket> {
        Socket::open(self.address, self.options.timeout)
    }

    fn client(&self, groups: impl IntoIterator<Item = Group>) -> Client {
        let client = ClientConfig::builder(Trust::nothing())
            .require(Require::None)
            .sessions(None)
            .groups(groups)
            .small_hello(self.needs_small_hello);
        match self.needs_extensions {
            true => client
                .hqrt(Preference::Prefer)
                .kemtls(Preference::Prefer)
                .signature_schemes(SignatureScheme::all().iter().copied()),
            false => client,
        }
    }

    fn handshake(&self, client: Client, mode: Mode) -> Result<Handshake, Failure> {
        let config = client.build().map_err(|error| Failure::Unclear(error.to_string()))?;
        handshake::run(self.connect()?, &config, self.name.clone(), mode)
    }

    fn offer(&self, groups: impl IntoIterator<Item = Group>) -> Result<Handshake, Failure> {
        self.handshake(self.client(groups), Mode::Plain)
    }

    /// A server that is short of room hangs up, but not every time.
    fn offer_twice(&self, groups: &[Group]) -> Result<Handshake, Failure> {
        match self.offer(groups.to_vec()) {
            Err(Failure::Closed) => self.offer(groups.to_vec()),
            attempt => attempt,
        }
    }

    /// Whether the outcome is due to the hello itself. It is not if the server now refuses even the group `working`.
    fn is_conclusive<T>(&self, attempt: &Result<T, Failure>, working: Group) -> bool {
        matches!(attempt, Ok(_) | Err(Failure::Refused(_))) || self.offer([working]).is_ok()
    }

    fn scan(&mut self, found: &mut Assessment) {
        let first = self.first_contact();
        found.tls12 = self.connect().ok().map(|socket| hello::speaks_tls_12(socket, &self.name));
        let has_answered = matches!(first, Ok(()) | Err(Failure::Refused(_))) || found.tls12 == Some(true);
        if let (Err(failure), false) = (&first, has_answered) {
            (found.reason, found.tls12) = (Some(failure.to_string()), None);
            return;
        }
        let (groups, uncertainty) = self.try_each_group(found);
        found.verdict = match (groups.iter().copied().find(|group| group.is_quantum_safe()), uncertainty) {
            (Some(best), _) => {
                found.retry = self.try_retry(best, &groups);
                Verdict::KeyExchangeOnly
            }
            (None, Some(uncertainty)) => {
                found.reason = Some(uncertainty);
                Verdict::Inconclusive
            }
            (None, None) => Verdict::Classical,
        };
        if groups.is_empty() {
            found.reason = found.reason.take().or(first.err().map(|failure| failure.to_string()));
            return;
        }
        let by_engine = || completed(self.offer(groups.clone())).ok().map(|report| report.group);
        let socket = self.connect().ok().filter(|_| !self.needs_small_hello);
        let by_shares = socket.and_then(|socket| hello::chosen_group(socket, &self.name, &groups));
        found.preferred_group = by_shares.or_else(by_engine).map(Group::name);
        found.large_hello = Some(!self.needs_small_hello);
        let split = self.handshake(self.client([groups[0]]), Mode::SplitHello);
        found.split_hello = self.is_conclusive(&split, groups[0]).then_some(split.is_ok());
        let uncertainty = self.try_chains(groups[0], found);
        if found.verdict == Verdict::KeyExchangeOnly {
            if found.chains().any(|(_, chain)| chain.quantum_safe) {
                found.verdict = Verdict::QuantumSafe;
            } else if let Some(failure) = uncertainty {
                (found.verdict, found.reason) =
                    (Verdict::Inconclusive, Some(format!("asked for its chain, {failure}")));
            }
        }
        if self.options.tests_early_data {
            found.classical_early_data = self.takes_classical_early_data(&groups);
        }
    }

    /// Finds a kind of hello that the server answers, or says how the ordinary kind fared.
    fn first_contact(&mut self) -> Result<(), Failure> {
        let everything = || Group::all().iter().copied();
        let Err(failure) = self.offer_twice(Group::all()) else { return Ok(()) };
        match failure {
            Failure::Closed | Failure::TimedOut => self.needs_small_hello = true,
            Failure::Refused(_) | Failure::Unclear(_) => self.needs_extensions = true,
        }
        if self.offer(everything()).is_ok() {
            return Ok(());
        }
        // A second hello with a post-quantum share may be dropped like the first.
        let is_classical = self.needs_small_hello && self.offer(classical_groups()).is_ok();
        (self.needs_small_hello, self.needs_extensions) = (is_classical, false);
        if is_classical { Ok(()) } else { Err(failure) }
    }

    /// Returns the groups that work, post-quantum ones first, and a reason why a post-quantum one may have been missed.
    fn try_each_group(&self, found: &mut Assessment) -> (Vec<Group>, Option<String>) {
        let (mut working, mut uncertainty) = (Vec::new(), None);
        for &group in Group::all() {
            let mut attempt = self.offer_twice(&[group]);
            // A server that limits connections hangs up on every hello from some point on.
            let decides = group.is_quantum_safe()
                && uncertainty.is_none()
                && !working.iter().any(|own: &Group| own.is_quantum_safe());
            if matches!(attempt, Err(Failure::Closed)) && decides && !self.still_answers() {
                attempt = Err(Failure::Unclear(
                    "it hung up, as it then did on every hello; it may limit connections".into(),
                ));
            }
            match attempt {
                Ok(_) => working.push(group),
                Err(Failure::Refused(_) | Failure::Closed) => {}
                Err(failure) => {
                    found.unclear_groups.push(group.name());
                    uncertainty =
                        uncertainty.or(group.is_quantum_safe().then(|| format!("with {group}, {failure}")));
                }
            }
        }
        working.sort_by_key(|group| !group.is_quantum_safe());
        found.groups = working.iter().map(|group| group.name()).collect();
        (working, uncertainty)
    }

    fn still_answers(&self) -> bool {
        matches!(self.offer(classical_groups()), Ok(_) | Err(Failure::Refused(_)))
            || self.connect().is_ok_and(|socket| hello::speaks_tls_12(socket, &self.name))
    }

    fn try_retry(&self, best: Group, working: &[Group]) -> Option<Retry> {
        // A server takes a classical share on purpose when HQRT covers it.
        if self.needs_extensions {
            return None;
        }
        let classical = working.iter().copied().find(|group| !group.is_quantum_safe()).unwrap_or(Group::P256);
        match completed(self.offer([classical, best])) {
            Ok(report) if report.group == best => Some(Retry::Upgrades),
            Ok(_) => Some(Retry::StaysClassical),
            failed => self.is_conclusive(&failed, best).then_some(Retry::Fails),
        }
    }

    /// Gives a reason why a quantum-safe chain may have been missed.
    fn try_chains(&self, group: Group, found: &mut Assessment) -> Option<Failure> {
        let uncertainty = OnceCell::new();
        let ask = |client| {
            let attempt = self
                .handshake(client, Mode::Plain)
                .and_then(|handshake| handshake.end.clone().map(|_| handshake));
            let is_unclear =
                matches!(attempt, Err(Failure::TimedOut)) || !self.is_conclusive(&attempt, group);
            attempt.map_err(|failure| is_unclear.then(|| uncertainty.set(failure))).ok()
        };
        let verifying = |keep: fn(SignatureScheme) -> bool| {
            let schemes = SignatureScheme::all().iter().copied().filter(move |&scheme| keep(scheme));
            ask(self.client([group]).kemtls(Preference::Off).signature_schemes(schemes))
                .and_then(|handshake| self.assess_chain(handshake))
        };
        found.chain_with_ml_dsa = verifying(|scheme| SignatureScheme::defaults().contains(&scheme));
        found.chain_without_ml_dsa = verifying(|scheme| !scheme.is_quantum_safe());
        if !found.chain_with_ml_dsa.as_ref().is_some_and(|chain| chain.quantum_safe) {
            found.chain_with_only_post_quantum =
                verifying(SignatureScheme::is_quantum_safe).filter(|chain| chain.quantum_safe);
        }
        if let Some(handshake) = ask(self.client([group]).hqrt(Preference::Prefer).kemtls(Preference::Prefer))
        {
            found.hqrt = handshake.end.as_ref().ok().map(|report| report.hqrt);
            found.kemtls =
                handshake.end.as_ref().ok().map(|report| report.authentication != Authentication::Signature);
            found.chain_with_kemtls = self.assess_chain(handshake).filter(|_| found.kemtls == Some(true));
        }
        let first_flight = found.chains().next().map(|(_, chain)| chain.first_flight);
        found.first_flight_bytes = first_flight;
        uncertainty.into_inner()
    }

    /// `None` unless the server proved that it holds the leaf's key.
    fn assess_chain(&self, Handshake { chain, end, first_flight }: Handshake) -> Option<Chain> {
        let (sent, now) = (end.ok().and(VerifiedChain::vouch_for(chain.clone()).ok())?, SystemTime::now());
        let (key, trust) = (sent.public_key().algorithm(), self.options.trust.as_ref());
        let problem = trust.and_then(|trust| trust.verify_server(chain.clone(), &self.name, now).err());
        // The name is left out of the verdict, since servers are often probed by address.
        let by_path = trust.map(|trust| trust.verify_any_use(&chain, None, now));
        let has_own_key = |names: &[String], algorithm| names == sent.names() && algorithm == key;
        Some(Chain {
            key: key.name(),
            certificates: chain.len(),
            bytes: chain.iter().map(|certificate| certificate.len()).sum(),
            quantum_safe: by_path.map_or(sent.is_quantum_safe(), |path| {
                path.is_ok_and(|path| path.quantum_safe && has_own_key(&path.names, path.algorithm))
            }),
            has_post_quantum_key: key.is_quantum_safe(),
            trusted: trust.map(|_| problem.is_none()),
            problem: problem.map(|error| error.to_string()),
            first_flight,
        })
    }

    fn takes_classical_early_data(&self, working: &[Group]) -> Option<bool> {
        let Some(&classical) = working.iter().find(|group| !group.is_quantum_safe()) else {
            return Some(false);
        };
        let sessions = Arc::new(MemorySessions::default());
        let client = |groups: &[Group]| {
            self.client(groups.to_vec()).hqrt(Preference::Off).sessions(Some(sessions.clone()))
        };
        completed(self.handshake(client(&[classical]), Mode::WaitsForTickets)).ok()?;
        let resumed =
            completed(self.handshake(client(&[working[0], classical]), Mode::SendsEarlyData)).ok()?;
        Some(resumed.early_data == EarlyData::Accepted)
    }
}
