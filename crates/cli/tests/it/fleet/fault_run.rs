//! Replays raced against three nodes while they and Valkey are killed. `scripts/fault-run` runs more of them.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::Barrier;
use std::time::Duration;
use std::{env, mem, thread};

use kemward_testkit::{Valkey, eventually};

use super::Fleet;
use super::client::{Flight, Outcome, replay};
use crate::support::Listener;
use crate::support::backend::DeadPort;

const FLIGHTS_PER_ROUND: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    KillNode,
    KillStore,
    /// Valkey comes back with every key of the round, claimed or not.
    RestoreSnapshot,
    Flush,
}

/// Every other round is calm, so each recovery is checked at once.
const ROUNDS: [Fault; 8] = {
    use Fault::*;
    [None, RestoreSnapshot, None, KillNode, None, KillStore, None, Flush]
};

/// Knuth's linear congruential generator: a seed fixes the choices, though not who wins a race.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

struct Run {
    fleet: Fleet,
    valkey: Valkey,
    nodes: [Option<Listener>; 3],
    /// Stands for a node that is down, whose own port another test may have taken.
    nowhere: DeadPort,
    dice: Dice,
    /// For each flight, its round's fault and what its client saw.
    flights: Vec<(Fault, Outcome)>,
    /// Replays stay open for a further round, so that a node has time to pass on what it accepted.
    open_replays: Vec<TcpStream>,
    raced_replays: usize,
    late_replays: usize,
}

impl Run {
    fn addresses(&self) -> [SocketAddr; 3] {
        self.nodes.each_ref().map(|node| node.as_ref().map_or(self.nowhere.address, |node| node.address))
    }

    fn start_missing_nodes(&mut self) {
        for node in &mut self.nodes {
            node.get_or_insert_with(|| self.fleet.node(&self.valkey.url()));
        }
    }

    fn round(&mut self, fault: Fault) {
        let _closed_after_this_round = mem::take(&mut self.open_replays);
        let record =
            |number| self.fleet.client_of(self.nodes[self.dice.below(3)].as_ref().unwrap()).record(number);
        let flights: Vec<_> = (self.flights.len()..).take(FLIGHTS_PER_ROUND).map(record).collect();
        let recordings: Vec<_> = flights.iter().map(|flight| flight.bytes.clone()).collect();
        if fault == Fault::RestoreSnapshot {
            self.valkey.order("SAVE");
        }
        let strikes_at = 2 + self.dice.below(FLIGHTS_PER_ROUND - 4);
        for (index, flight) in flights.into_iter().enumerate() {
            let outcome = self.race(flight, if index == strikes_at { fault } else { Fault::None });
            self.flights.push((fault, outcome));
            if index == strikes_at + 1 {
                match fault {
                    Fault::KillStore | Fault::RestoreSnapshot => self.valkey.restart(),
                    _ => self.start_missing_nodes(),
                }
            }
        }
        for bytes in recordings {
            let node = self.addresses()[self.dice.below(3)];
            self.open_replays.push(replay(&bytes, node).expect("every node is up"));
            self.late_replays += 1;
        }
    }

    /// Sends the flight to one node and a copy to each, all at once, while `fault` strikes.
    fn race(&mut self, flight: Flight, fault: Fault) -> Outcome {
        let (addresses, bytes, start) = (self.addresses(), &flight.bytes.clone(), &Barrier::new(5));
        let (chosen, victim) = (addresses[self.dice.below(3)], self.dice.below(3));
        let delay = Duration::from_micros(self.dice.below(3000) as u64);
        thread::scope(|scope| {
            let replays = addresses.map(|node| {
                scope.spawn(move || {
                    start.wait();
                    replay(bytes, node)
                })
            });
            let client = scope.spawn(move || {
                start.wait();
                flight.send(chosen)
            });
            start.wait();
            thread::sleep(delay);
            match fault {
                Fault::None => {}
                Fault::KillNode => self.nodes[victim] = None,
                Fault::KillStore | Fault::RestoreSnapshot => self.valkey.kill(),
                Fault::Flush => self.valkey.order("FLUSHALL"),
            }
            for socket in replays.into_iter().filter_map(|replay| replay.join().unwrap()) {
                self.open_replays.push(socket);
                self.raced_replays += 1;
            }
            client.join().unwrap()
        })
    }

    /// How often the backend has seen each request.
    fn arrivals(&self) -> HashMap<String, usize> {
        let mut arrivals = HashMap::new();
        for request in self.fleet.requests.lock().unwrap().iter() {
            *arrivals.entry(request.clone()).or_default() += 1;
        }
        arrivals
    }

    fn judge(&self) {
        let calm = || (0..).zip(&self.flights).filter(|(_, (fault, _))| *fault == Fault::None);
        let arrivals = eventually(|| {
            let arrivals = self.arrivals();
            calm().all(|(number, _)| arrivals.contains_key(&format!("early {number}"))).then_some(arrivals)
        });
        let arrivals = arrivals.expect("without a fault, every flight is accepted as 0-RTT");
        let times = |way, number: usize| arrivals.get(&format!("{way} {number}")).copied().unwrap_or(0);
        for (number, &(fault, outcome)) in self.flights.iter().enumerate() {
            assert!(times("early", number) <= 1, "flight {number} was accepted as 0-RTT twice");
            match outcome {
                Outcome::Early => assert_eq!((times("early", number), times("resent", number)), (1, 0)),
                Outcome::Resent => assert_eq!(times("resent", number), 1, "flight {number}"),
                Outcome::Failed => assert!(fault == Fault::KillNode, "flight {number} failed on a live node"),
            }
        }
        let total = self.flights.len();
        let accepted: usize = (0..total).map(|number| times("early", number)).sum();
        assert!(accepted > total / 2, "only {accepted} of {total} flights were accepted as 0-RTT");

        let saw = |wanted| self.flights.iter().filter(|(_, outcome)| *outcome == wanted).count();
        let rounds =
            |wanted| self.flights.iter().filter(|(fault, _)| *fault == wanted).count() / FLIGHTS_PER_ROUND;
        println!(
            "flights: {total}; replays answered: {} raced, {} later",
            self.raced_replays, self.late_replays
        );
        println!(
            "faults: {} node kills, {} store kills, {} restores of a fresh snapshot, {} flushes",
            rounds(Fault::KillNode),
            rounds(Fault::KillStore),
            rounds(Fault::RestoreSnapshot),
            rounds(Fault::Flush),
        );
        println!("accepted as 0-RTT: {accepted} once, {} never", total - accepted);
        println!(
            "clients: {} served at 0-RTT, {} resent at 1 RTT, {} lost their node",
            saw(Outcome::Early),
            saw(Outcome::Resent),
            saw(Outcome::Failed),
        );
    }
}

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn no_early_data_is_accepted_twice() {
    let Some(valkey) = Valkey::start("") else { return };
    let replays = setting("KEMWARD_FAULT_REPLAYS", 300);
    let mut run = Run {
        fleet: Fleet::new(),
        valkey,
        nodes: [None, None, None],
        nowhere: DeadPort::new(),
        dice: Dice(setting("KEMWARD_FAULT_SEED", 1) as u64),
        flights: Vec::new(),
        open_replays: Vec::new(),
        raced_replays: 0,
        late_replays: 0,
    };
    run.start_missing_nodes();
    for fault in ROUNDS.into_iter().cycle() {
        run.round(fault);
        // Ending on a calm round lets the last fault's replays reach the backend.
        if run.raced_replays >= replays && fault == Fault::None {
            break;
        }
    }
    run.judge();
}
