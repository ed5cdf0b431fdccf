//! `--rollout`: which clients are in the new chain's share, and which have turned that chain down.

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kemward_crypto::Hash;
use kemward_net::tls_error;
use kemward_tls::{Error, RolloutClient};

use super::Listener;
use super::no_data::JUST_AFTER;
use crate::sync::lock;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;

const FALLBACK_PERIOD: Duration = Duration::from_secs(3600);
/// When a listener has this many addresses that fell back, the oldest gives way to the next.
const MAX_FALLBACKS: usize = 65_536;

/// The addresses that get the old chain. They belong to the listener, and so outlive a reload.
#[derive(Default)]
pub(super) struct Fallbacks(Mutex<Table>);

#[derive(Default)]
struct Table {
    addresses: HashSet<IpAddr>,
    /// The same addresses, each with the end of its period, the earliest first.
    ends: VecDeque<(Instant, IpAddr)>,
}

impl Table {
    fn contains(&mut self, address: IpAddr, now: Instant) -> bool {
        while self.ends.front().is_some_and(|(end, _)| *end <= now) {
            self.remove_oldest();
        }
        self.addresses.contains(&address)
    }

    fn insert(&mut self, address: IpAddr, now: Instant) {
        if self.contains(address, now) {
            return;
        }
        if self.ends.len() == MAX_FALLBACKS {
            self.remove_oldest();
        }
        self.addresses.insert(address);
        self.ends.push_back((now + FALLBACK_PERIOD, address));
    }

    fn remove_oldest(&mut self) {
        if let Some((_, address)) = self.ends.pop_front() {
            self.addresses.remove(&address);
        }
    }
}

/// A number below 100. The hash has no key, so every node and every run gives an address the same one.
fn rank(address: IpAddr) -> u8 {
    let digest = match address {
        IpAddr::V4(address) => Hash::Sha256.digest(&address.octets()),
        IpAddr::V6(address) => Hash::Sha256.digest(&address.octets()),
    };
    (u32::from_be_bytes(std::array::from_fn(|at| digest[at])) % 100) as u8
}

/// One connection of a listener that has a rollout, until its client has taken the chain or turned it down.
pub(crate) struct Trial<'l> {
    listener: &'l Listener,
    peer: SocketAddr,
    pub(super) client: Arc<RolloutClient>,
    since: Instant,
}

impl<'l> Trial<'l> {
    pub(super) fn new(listener: &'l Listener, peer: SocketAddr) -> Box<Self> {
        let (address, since) = (peer.ip().to_canonical(), Instant::now());
        let has_fallen_back = lock(&listener.fallbacks.0).contains(address, since);
        let client = Arc::new(RolloutClient::new((!has_fallen_back).then(|| rank(address))));
        Box::new(Self { listener, peer, client, since })
    }

    pub(super) fn handshake_failed(&self, error: &io::Error) {
        self.failed(error, "in place of finishing the handshake");
    }

    /// Starts the wait for the first read after the handshake, if the client got the new chain on trial.
    pub(super) fn established(mut self: Box<Self>) -> Option<Box<Self>> {
        self.since = Instant::now();
        self.client.is_on_trial().then_some(self)
    }

    /// A path that loses the new chain's larger flight keeps a client out as surely as a missing root does.
    pub(super) fn timed_out(&self) {
        self.fall_back("its handshake timed out");
    }

    pub(super) fn first_read(&self, read: &io::Result<&[u8]>) {
        if let (Err(error), true) = (read, self.since.elapsed() <= JUST_AFTER) {
            self.failed(error, "straight after the handshake, with no data");
        }
    }

    /// A clean close counts only once the connection is over, since a client that only downloads also closes at once.
    pub(super) fn left_unused(&self) {
        self.fall_back("it closed the connection straight after the handshake, with no data");
    }

    fn failed(&self, error: &io::Error, when: &str) {
        match tls_error(error) {
            // Clients differ in the alert that they choose for a chain which they cannot use.
            Some(Error::PeerAlert(alert)) => self.fall_back(format_args!("it sent the alert {alert}")),
            // This side ended the connection, as it does over a client's own certificate.
            Some(_) => {}
            None => self.fall_back(format_args!("it closed or reset the connection {when}")),
        }
    }

    fn fall_back(&self, cause: impl Display) {
        if !self.client.is_on_trial() {
            return;
        }
        lock(&self.listener.fallbacks.0).insert(self.peer.ip().to_canonical(), Instant::now());
        let error = ConnectionError::hinted(
            format_args!("the client turned the new chain down: {cause}"),
            "its address gets the old chain for an hour; have it trust the new root",
        );
        self.listener.record(Event::rollout(self.peer, error));
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn address(number: usize) -> IpAddr {
        Ipv4Addr::from_bits(0x0a00_0000 + number as u32).into()
    }

    #[test]
    fn ranks_are_even_and_never_change() {
        for percent in [1, 10, 50, 100] {
            let share = (0..10_000).filter(|&number| rank(address(number)) < percent).count();
            assert!(share.abs_diff(usize::from(percent) * 100) <= 30 + usize::from(percent) * 2, "{share}");
        }
        // Nodes of different releases must agree.
        assert_eq!(["192.0.2.1", "2001:db8::1"].map(|text| rank(text.parse().unwrap())), [55, 53]);
    }

    #[test]
    fn an_address_falls_back_for_an_hour() {
        let (mut table, start) = (Table::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        table.insert(address(1), start);
        table.insert(address(1), after(1));
        assert!(table.contains(address(1), after(3599)) && !table.contains(address(2), after(3599)));
        assert!(!table.contains(address(1), after(3600)) && table.ends.is_empty());
    }

    #[test]
    fn the_oldest_address_gives_way_when_the_table_is_full() {
        let (mut table, now) = (Table::default(), Instant::now());
        (0..=MAX_FALLBACKS).for_each(|number| table.insert(address(number), now));
        assert_eq!((table.addresses.len(), table.ends.len()), (MAX_FALLBACKS, MAX_FALLBACKS));
        assert_eq!(
            [0, 1, MAX_FALLBACKS].map(|number| table.contains(address(number), now)),
            [false, true, true]
        );
    }
}
