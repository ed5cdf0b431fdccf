//! A gibibyte through `tunnel` and `serve` to an echoing backend, and back.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kemward_testkit::skip;

use crate::support::Scene;
use crate::support::backend::{dial, drain};

const MIB: usize = 1 << 20;
const TOTAL: usize = 1024 * MIB;
/// A prime, so that a lost, repeated or swapped record never lines up with the pattern.
const PERIOD: usize = 1_000_003;

#[test]
fn a_gibibyte_arrives_intact_in_flat_memory() {
    transfer(|_| ());
}

#[test]
fn a_slow_reader_holds_the_writer_back() {
    transfer(|written| {
        // Stops reading until every buffer on the way is full.
        let mut before = usize::MAX;
        while written.load(Relaxed) != before {
            before = written.load(Relaxed);
            thread::sleep(Duration::from_millis(200));
        }
    });
}

/// The reader calls `pause` at the start and after each quarter, with the count of bytes written.
fn transfer(pause: impl Fn(&AtomicUsize)) {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let server = scene.serve_echo(&chain, "");
    let tunnel = scene.tunnel(server.address, &chain.trust());
    let peaks = || Some([server.process.peak_memory_kib()?, tunnel.process.peak_memory_kib()?]);
    let pattern: Vec<u8> = (0..PERIOD as u64).map(|at| (at.pow(3) >> 13) as u8).collect();

    // The first byte completes the handshakes, so that the baseline includes them.
    let mut caller = dial(tunnel.address);
    caller.write_all(&[0]).unwrap();
    caller.read_exact(&mut [0]).unwrap();
    let before = peaks();

    let written = AtomicUsize::new(0);
    thread::scope(|scope| {
        scope.spawn(|| write_pattern(&caller, &pattern, &written));
        let mut buffer = vec![0; PERIOD];
        for start in (0..TOTAL).step_by(PERIOD) {
            if start % (TOTAL / 4) < PERIOD {
                pause(&written);
            }
            let length = PERIOD.min(TOTAL - start);
            (&caller).read_exact(&mut buffer[..length]).unwrap();
            assert!(buffer[..length] == pattern[..length], "wrong bytes after {start}");
        }
    });
    assert_eq!(drain(&caller), (vec![], None));

    let Some((before, after)) = before.zip(peaks()).or_else(|| skip("memory figures need Linux")) else {
        return;
    };
    let grew = [after[0].saturating_sub(before[0]), after[1].saturating_sub(before[1])];
    assert!(grew.iter().all(|kib| *kib < 4096), "serve and tunnel grew by {grew:?} KiB");
}

fn write_pattern(mut stream: &TcpStream, pattern: &[u8], written: &AtomicUsize) {
    for start in (0..TOTAL).step_by(PERIOD) {
        stream.write_all(&pattern[..PERIOD.min(TOTAL - start)]).unwrap();
        written.store(start, Relaxed);
    }
    stream.shutdown(Shutdown::Write).unwrap();
}
