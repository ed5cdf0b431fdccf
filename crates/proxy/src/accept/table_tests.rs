//! Crowds of clients against the table, in simulated time.

use oneshot::error::TryRecvError;

use super::*;

const STEP: Duration = Duration::from_millis(10);
const NEVER: u64 = 3_600_000;
const PLENTY: usize = 4096;

fn origin(address: &str) -> Origin {
    address.parse::<IpAddr>().unwrap().into()
}

/// Clients that come again as soon as their connection has ended.
#[derive(Clone, Copy)]
struct Crowd {
    origin: Origin,
    count: usize,
    /// In milliseconds, as are the next two.
    handshake: u64,
    stay: u64,
    arrival: u64,
    sends_hello: bool,
}

fn crowd(address: &str, count: usize, handshake: u64) -> Crowd {
    Crowd { origin: origin(address), count, handshake, stay: 0, arrival: 0, sends_hello: true }
}

impl Crowd {
    fn late(self) -> Self {
        Self { arrival: 1000, ..self }
    }

    fn idle(self) -> Self {
        Self { stay: NEVER, ..self }
    }
}

enum State {
    Away,
    Waiting(u64, oneshot::Receiver<Grant>),
    Shaking(Grant),
    Staying(Instant),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    served: usize,
    evicted: usize,
}

/// Runs for 21 seconds, and checks that the limits hold and that nothing is left behind.
fn simulate<const N: usize>(connections: usize, handshakes: usize, crowds: [Crowd; N]) -> [Tally; N] {
    let (mut table, start, mut tallies) =
        (Table::new(connections, handshakes), Instant::now(), [Tally::default(); N]);
    let members = |index: usize| (0..crowds[index].count).map(move |_| (index, State::Away));
    let mut clients: Vec<_> = (0..N).flat_map(members).collect();
    let ms = Duration::from_millis;
    for now in (0..2100).map(|step| start + STEP * step) {
        table.make_room(now);
        for (index, state) in &mut clients {
            let (Crowd { origin, handshake, stay, arrival, sends_hello, .. }, tally) =
                (crowds[*index], &mut tallies[*index]);
            *state = match state {
                State::Away if now >= start + ms(arrival) => match table.admit(origin, now) {
                    Some(grant) => State::Shaking(grant),
                    None => {
                        let (id, turn) = table.join(origin);
                        if sends_hello {
                            table.ready(id, origin, origin, now);
                        }
                        State::Waiting(id, turn)
                    }
                },
                State::Waiting(_, turn) => {
                    let Ok(grant) = turn.try_recv() else { continue };
                    State::Shaking(grant)
                }
                State::Shaking(grant) => {
                    let is_evicted = grant.evicted.try_recv() == Err(TryRecvError::Closed);
                    if !is_evicted && now < grant.started + ms(handshake) {
                        continue;
                    }
                    table.end_handshake(grant.id, !is_evicted, now);
                    if is_evicted {
                        tally.evicted += 1;
                        table.end_connection(origin, now);
                        State::Away
                    } else {
                        tally.served += 1;
                        State::Staying(now + ms(stay))
                    }
                }
                State::Staying(until) if now >= *until => {
                    table.end_connection(origin, now);
                    State::Away
                }
                _ => continue,
            };
            assert!(table.connections <= connections && table.handshakes.len() <= handshakes);
        }
    }
    for (index, state) in &mut clients {
        if let State::Waiting(id, turn) = state {
            table.leave(*id, crowds[*index].origin);
            *state = turn.try_recv().map_or(State::Away, State::Shaking);
        }
    }
    for (index, state) in clients {
        if let State::Shaking(grant) = &state {
            table.end_handshake(grant.id, false, start);
        }
        if !matches!(state, State::Away) {
            table.end_connection(crowds[index].origin, start);
        }
    }
    assert_eq!(
        (table.connections, table.origins.len(), table.turns.len(), table.surplus.len()),
        (0, 0, 0, 0)
    );
    tallies
}

const ONE: &str = "192.0.2.1";
const OTHER: &str = "192.0.2.2";
/// Either limit, with plenty of the other.
const LIMITS: [(usize, usize); 2] = [(20, PLENTY), (PLENTY, 20)];

#[test]
fn service_stays_level_as_demand_rises_however_slow_the_clients_are() {
    for (connections, handshakes) in LIMITS {
        for delay in [50, 400, 900, 2500] {
            let [level] = simulate(connections, handshakes, [crowd(ONE, 18, delay)]);
            for count in [19, 40, 200] {
                let [tally] = simulate(connections, handshakes, [crowd(ONE, count, delay)]);
                assert!(
                    tally.served * 100 >= level.served * 85,
                    "{count} at {delay} ms: {tally:?}, {level:?}"
                );
                assert!(tally.evicted == 0 || delay > 1000, "{count} at {delay} ms: {tally:?}");
            }
        }
    }
}

#[test]
fn peers_that_send_no_hello_give_way_and_do_not_get_back_in() {
    for (connections, handshakes) in LIMITS {
        let silent = Crowd { sends_hello: false, ..crowd(ONE, 200, NEVER) };
        let [_, honest] = simulate(connections, handshakes, [silent, crowd(ONE, 10, 400).late()]);
        assert!(honest.served > 400 && honest.evicted == 0, "{honest:?}");
    }
}

#[test]
fn peers_that_stall_after_their_hello_keep_nobody_out() {
    for (connections, handshakes) in LIMITS {
        let crowds = [crowd(ONE, 200, NEVER), crowd(ONE, 1, 50).late(), crowd(OTHER, 8, 400).late()];
        let [_, neighbour, other] = simulate(connections, handshakes, crowds);
        assert!(neighbour.served >= 1 && neighbour.evicted == 0, "{neighbour:?}");
        // Alone, they would be served 380 times. A place that they leave may go to a staller for one grace.
        assert!(other.served > 190 && other.evicted == 0, "{other:?}");
    }
}

#[test]
fn an_address_with_many_stalled_handshakes_evicts_no_slow_one_of_another() {
    let [_, slow] = simulate(20, PLENTY, [crowd(ONE, 200, NEVER), crowd(OTHER, 1, 5000).late()]);
    assert!(slow.served >= 3 && slow.evicted == 0, "{slow:?}");
}

#[test]
fn idle_connections_of_one_address_leave_a_tenth_and_evict_nobody_from_it() {
    let [idle, slow] = simulate(20, PLENTY, [crowd(ONE, 200, 10).idle(), crowd(OTHER, 1, 5000).late()]);
    assert_eq!((idle.served, slow), (18, Tally { served: 3, evicted: 0 }));

    let crowds = [ONE, OTHER, "192.0.2.3"].map(|address| crowd(address, 1000, 10).idle());
    let [first, second, third] = crowds;
    let tallies = simulate(1000, PLENTY, [first, second.late(), Crowd { arrival: 2000, ..third }]);
    assert_eq!(tallies.map(|tally| tally.served), [900, 51, 25]);
    assert_eq!(simulate(4, PLENTY, [first])[0].served, 4);
}

#[test]
fn addresses_that_both_want_more_get_equal_shares() {
    let [many, few] = simulate(20, PLENTY, [crowd(ONE, 200, 400), crowd(OTHER, 20, 400)]);
    assert!(few.served * 100 >= many.served * 80, "{many:?}, {few:?}");
}

#[test]
fn the_longest_line_loses_its_silent_waiters_and_then_its_newest() {
    let (mut table, now) = (Table::new(0, 1), Instant::now());
    let mut waiters = [(OTHER, false), (ONE, true), (ONE, false), (ONE, true)].map(|(address, is_ready)| {
        let (id, turn) = table.join(origin(address));
        if is_ready {
            table.ready(id, origin(address), origin(address), now);
        }
        turn
    });
    for expected in [[false, false, true, false], [false, false, true, true]] {
        table.shed();
        assert_eq!(
            waiters.each_mut().map(|turn| matches!(turn.try_recv(), Err(TryRecvError::Closed))),
            expected
        );
    }
}

#[test]
fn an_ipv6_network_is_one_address_and_a_mapped_address_is_its_ipv4_one() {
    assert_eq!(origin("2001:db8:0:1::1"), origin("2001:db8:0:1:ffff::2"));
    assert_ne!(origin("2001:db8:0:1::1"), origin("2001:db8:0:0::1"));
    assert_eq!(origin("::ffff:192.0.2.1"), origin(ONE));
    assert_ne!(origin("::ffff:192.0.2.1"), origin("::ffff:192.0.2.2"));
}
