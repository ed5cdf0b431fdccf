//! Shows how a server's time and memory grow with a hostile ClientHello: each shape at 6 kB, then at 60 kB.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_tls::{ClientConfig, Connection, Event, ServerConfig};
use nix::time::ClockId;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SIZES: [usize; 2] = [6_000, 60_000];
const CONNECTIONS: usize = 500;

/// Extensions of about `len` bytes.
type Filler = fn(usize) -> Vec<u8>;

const SHAPES: [(&str, Filler, usize); 5] = [
    ("one long extension", padding, 1 << 14),
    ("one byte in each record", padding, 1),
    (
        "empty extensions",
        |len| (0..len as u16 / 4).rev().flat_map(|code| extension(1000 + code, &[])).collect(),
        1 << 14,
    ),
    ("one-letter protocols", |len| extension(16, &vector(&[1, b'a'].repeat(len / 2))), 1 << 14),
    ("tickets", tickets, 1 << 14),
];

fn vector(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn extension(code: u16, body: &[u8]) -> Vec<u8> {
    [&code.to_be_bytes()[..], &vector(body)].concat()
}

fn padding(len: usize) -> Vec<u8> {
    extension(21, &vec![0; len])
}

fn tickets(len: usize) -> Vec<u8> {
    let [identities, binders] =
        [&[0, 1, 7, 0, 0, 0, 0][..], &[32; 33]].map(|one| vector(&one.repeat(len / 40)));
    extension(41, &[identities, binders].concat())
}

/// Adds extensions to a real hello, and cuts it into records.
fn enlarge(record: &[u8], more: &[u8], fragment_len: usize) -> Vec<u8> {
    // The version, the random, the session ID, three suites and the compression come before the extensions.
    let (start, extensions) = record[9..].split_at(2 + 32 + 33 + 8 + 2);
    let body = [start, &vector(&[&extensions[2..], more].concat())].concat();
    let message = [&[1, 0][..], &vector(&body)].concat();
    message.chunks(fragment_len).flat_map(|fragment| [&[22, 3, 1][..], &vector(fragment)].concat()).collect()
}

fn feed(connection: &mut Connection, input: &mut [u8]) -> Result<usize> {
    let (now, mut out) = (SystemTime::now(), Vec::new());
    if let (_, Event::Request(request)) = connection.receive(input, now, &mut out)?
        && let Poll::Ready(answer) = pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop()))
    {
        connection.answer(answer, now, &mut out)?;
    }
    Ok(out.len())
}

fn microseconds(server: &ServerConfig, hello: &[u8]) -> Result<f64> {
    let start = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
    for _ in 0..CONNECTIONS {
        if feed(&mut Connection::server(server), &mut hello.to_vec())? == 0 {
            return Err("the server did not answer".into());
        }
    }
    Ok(Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - start).as_secs_f64() * 1e6
        / CONNECTIONS as f64)
}

fn resident_kib() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

fn main() -> Result<()> {
    let authority = Authority::generate(&Options::new(KeyAlgorithm::P256))?;
    let server =
        ServerConfig::builder().credential(authority.issue(&Leaf::server(["localhost"]))?).build()?;
    let (client, mut record) = (ClientConfig::builder(authority.trust()).build()?, Vec::new());
    Connection::client(&client, "localhost".try_into()?, SystemTime::now(), &mut record)?;

    // They stay alive, so that no later connection reuses their memory.
    let mut stalled = Vec::new();
    for len in SIZES {
        let (mut hello, before) = (enlarge(&record, &padding(len), 100), resident_kib()?);
        hello.pop();
        for _ in 0..CONNECTIONS {
            stalled.push(Connection::server(&server));
            stalled.last_mut().map(|connection| feed(connection, &mut hello)).transpose()?;
        }
        println!(
            "stalled at the end of {len} bytes: {:.0} KiB each",
            (resident_kib()? - before) / CONNECTIONS as f64
        );
    }
    println!("{:<26}{:>12}{:>12}{:>7}", "CPU µs for a hello of", "6 kB", "60 kB", "ratio");
    for (name, filler, fragment_len) in SHAPES {
        let [small, large] =
            SIZES.map(|len| microseconds(&server, &enlarge(&record, &filler(len), fragment_len)));
        let (small, large) = (small?, large?);
        println!("{name:<26}{small:>12.0}{large:>12.0}{:>7.1}", large / small);
    }
    Ok(())
}
