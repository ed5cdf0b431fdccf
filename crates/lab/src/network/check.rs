//! The lab measures its own link before it trusts it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde::Serialize;
use socket2::SockRef;

use super::{Emulation, LinkSettings, Network};
use crate::{Options, Result};

const SETTINGS: LinkSettings =
    LinkSettings { delay: Duration::from_millis(10), loss: 0.0, rate: 12e6, seed: 0 };
const LOSS: f64 = 0.2;
const SOCKET_TIMEOUT: Duration = Duration::from_secs(5);
const DATAGRAMS: usize = 400;
/// With its UDP and IP headers, this fills a packet.
const FULL_DATAGRAM: usize = 1472;
/// A busy machine can spoil several tries.
const TRIES: usize = 12;

#[derive(Serialize)]
pub struct LinkCheck {
    pub kind: Emulation,
    pub description: String,
}

/// Chooses the kind of network, and fails if it does not do as it is told.
pub fn check(options: &Options) -> Result<LinkCheck> {
    let obstacle = match options.relay {
        true => Some("it was asked for".into()),
        false => Network::new(Emulation::Namespaces, SETTINGS)
            .err()
            .map(|error| format!("namespaces need root and /dev/net/tun: {error}")),
    };
    let kind = if obstacle.is_some() { Emulation::Relay } else { Emulation::Namespaces };
    let mut measured = (1..TRIES)
        .fold(measure(kind, options.seed), |earlier, _| earlier.or_else(|_| measure(kind, options.seed)));
    measured = measured.map_err(|error| {
        format!("the lab's link failed its check: {error}; try again when the machine is less busy").into()
    });
    let description = match obstacle {
        None => format!("Real TCP between two namespaces, over a TUN link. {}", measured?),
        Some(cause) => format!(
            "A delaying relay on loopback, since {cause}. It cannot show TCP's first window, so a large chain costs no extra round \
             trip here; nor loss, a rate or an MTU. {}",
            measured?
        ),
    };
    Ok(LinkCheck { kind, description })
}

fn within(what: &str, found: f64, allowed: std::ops::Range<f64>) -> Result {
    if allowed.contains(&found) {
        Ok(())
    } else {
        Err(format!("its {what} is {found:.2}, outside {allowed:?}").into())
    }
}

fn measure(kind: Emulation, seed: u64) -> Result<String> {
    let network = Network::new(kind, SETTINGS)?;
    let (round_trip, segment) = ping(&network)?;
    within("round trip in ms", round_trip, 19.8..22.0)?;
    let mut said = format!("Set to a round trip of 20 ms, it measured {round_trip:.2}");
    if kind == Emulation::Namespaces {
        let (loss, megabits) = flood(&Network::new(kind, LinkSettings { loss: LOSS, seed, ..SETTINGS })?)?;
        within("segment size", segment.into(), 1440.0..1461.0)?;
        within("loss in percent", loss, 11.0..29.0)?;
        within("rate in Mbit/s", megabits, 10.8..13.2)?;
        let control =
            network.server.run(|| fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control"))?;
        said += &format!(
            "; set to 12 Mbit/s, {megabits:.1}; set to lose 20% of {DATAGRAMS} packets, {loss:.1}%. A segment holds {segment} bytes, \
             and congestion control is {}",
            control.trim()
        );
    }
    Ok(said + ".")
}

/// The shortest round trip in milliseconds, and the segment size.
fn ping(network: &Network) -> Result<(f64, u32)> {
    let address = network.server.address;
    let listener = network.server.run(move || TcpListener::bind((address, 0)))?;
    let route = network.route_to(listener.local_addr()?)?;
    let mut near = network.client.run(move || TcpStream::connect_timeout(&route, SOCKET_TIMEOUT))?;
    let (mut far, mut shortest) = (listener.accept()?.0, Duration::MAX);
    [&near, &far].iter().try_for_each(|end| end.set_read_timeout(Some(SOCKET_TIMEOUT)))?;
    for _ in 0..8 {
        let start = Instant::now();
        near.write_all(b"?").and_then(|()| far.read_exact(&mut [0]))?;
        far.write_all(b"!").and_then(|()| near.read_exact(&mut [0]))?;
        shortest = shortest.min(start.elapsed());
    }
    Ok((shortest.as_secs_f64() * 1e3, SockRef::from(&near).tcp_mss()?))
}

/// Sends a little faster than the link goes. Gives the percentage lost, and the megabits a second that came through.
fn flood(network: &Network) -> Result<(f64, f64)> {
    let [sender, receiver] = [&network.client, &network.server].map(|host| {
        let address = host.address;
        host.run(move || UdpSocket::bind((address, 0)))
    });
    let (sender, receiver, mut arrivals) = (sender?, receiver?, Vec::new());
    sender.connect(receiver.local_addr()?)?;
    receiver.set_read_timeout(Some(Duration::from_millis(200)))?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let start = Instant::now();
            for number in 0..DATAGRAMS as u32 {
                thread::sleep(
                    (start + number * Duration::from_micros(700)).saturating_duration_since(Instant::now()),
                );
                let _ = sender.send(&[0; FULL_DATAGRAM]);
            }
        });
        while receiver.recv(&mut [0; FULL_DATAGRAM]).is_ok() {
            arrivals.push(Instant::now());
        }
    });
    let [first, .., last] = arrivals[..] else { return Err("no packets came through".into()) };
    let megabits = 1500.0 * 8.0 * (arrivals.len() - 1) as f64 / (last - first).as_secs_f64() / 1e6;
    Ok((100.0 * (1.0 - arrivals.len() as f64 / DATAGRAMS as f64), megabits))
}
