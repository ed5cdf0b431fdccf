//! Shows how the cost of a CA's work grows with the certificates in its folder.
//!
//! The arguments are the sizes to compare, by default 1000 and 100000. The folders are made under `$TMPDIR`.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use kemward_crypto::{KeyAlgorithm, PrivateKey, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Record, Registry};
use kemward_pki::files::{IfExists, PassphraseSource};
use nix::time::ClockId;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 100;
const STEPS: [&str; 5] = ["open the folder", "issue", "OCSP response", "revoke", "CRL"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

struct NoPassphrase;

impl PassphraseSource for NoPassphrase {
    fn passphrase(&self, _: &Path) -> std::result::Result<Secret, String> {
        Err("the keys have no passphrase".into())
    }
}

/// The CPU time and the elapsed time of each call, in microseconds.
#[derive(Default)]
struct Samples([Vec<f64>; 2]);

impl Samples {
    fn time<T>(&mut self, work: impl FnOnce() -> std::result::Result<T, kemward_pki::Error>) -> Result<T> {
        let (cpu, start) = (ClockId::CLOCK_THREAD_CPUTIME_ID.now()?, Instant::now());
        let outcome = work()?;
        self.0[0].push(Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - cpu).as_secs_f64() * 1e6);
        self.0[1].push(start.elapsed().as_secs_f64() * 1e6);
        Ok(outcome)
    }

    fn medians(&mut self) -> [f64; 2] {
        self.0.each_mut().map(|times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        })
    }
}

/// The records are links to a few real ones, under other serial numbers, since issuing each would wait for the disk.
fn fill(dir: &Path, size: usize) -> Result<()> {
    let authority = Authority::init(dir, &Options::new(KeyAlgorithm::ML_DSA_65))?;
    let record = |serial: &str| dir.join(format!("issued/{serial}.pem"));
    let mut model = String::new();
    for number in 0..size {
        if number % 1000 == 0 {
            model = Record::of_leaf(&authority.issue(&Leaf::server(["filler.example"]))?.chain()[0])?.serial;
        } else {
            fs::hard_link(record(&model), record(&format!("{}{:08x}", &model[..24], number)))?;
        }
    }
    Ok(())
}

fn round(dir: &Path, key: &PrivateKey, [open, issue, ocsp, revoke, crl]: &mut [Samples; 5]) -> Result<()> {
    let (leaf, [chain, response, lists]) =
        (Leaf::server(["db.example"]), ["leaf.pem", "leaf.ocsp", "crl.pem"].map(|name| dir.join(name)));
    let (authority, registry) = open.time(|| Ok((Authority::open(dir)?, Registry::open(dir)?)))?;
    let issued = issue.time(|| authority.certify_to(&leaf, key.public_key(), &chain, IfExists::Replace))?;
    let serial = Record::of_leaf(&issued[0])?.serial;
    ocsp.time(|| registry.write_ocsp(&chain, &response, DAY, &NoPassphrase, IfExists::Replace))?;
    revoke.time(|| registry.revoke_serial(&serial, Reason::SUPERSEDED))?;
    crl.time(|| registry.write_crls(&lists, DAY, &NoPassphrase, IfExists::Replace)).map(drop)
}

fn main() -> Result<()> {
    let sizes = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => [1_000, 100_000],
        [small, large] => [small.parse()?, large.parse()?],
        _ => return Err("give two sizes, or none".into()),
    };
    let (dirs, key) =
        ([tempfile::tempdir()?, tempfile::tempdir()?], PrivateKey::generate(KeyAlgorithm::ML_DSA_65)?);
    dirs.iter().zip(sizes).try_for_each(|(dir, size)| fill(dir.path(), size))?;
    // The folders take turns, so that a change in the machine's load falls on both.
    let mut samples: [[Samples; 5]; 2] = Default::default();
    for _ in 0..ROUNDS {
        dirs.iter().zip(&mut samples).try_for_each(|(dir, samples)| round(dir.path(), &key, samples))?;
    }
    let [small, large] = sizes;
    println!("{:<18}{:>27}{:>27}", "ML-DSA-65, median", "CPU µs", "elapsed µs");
    println!("{:<18}{}", "certificates", format!("{small:>10}{large:>10}{:>7}", "ratio").repeat(2));
    let [small, large] = samples.map(|steps| steps.map(|mut step| step.medians()));
    for ((name, small), large) in STEPS.into_iter().zip(small).zip(large) {
        let [cpu, elapsed] =
            [0, 1].map(|at| format!("{:>10.0}{:>10.0}{:>7.2}", small[at], large[at], large[at] / small[at]));
        println!("{name:<18}{cpu}{elapsed}");
    }
    Ok(())
}
