//! Shows how the cost of a CA's work grows with the certificates in its folder.
//!
//! The arguments are the sizes to compare and the number of rounds, by default 1000, 100000 and 100.
//! The folders are made under `$TMPDIR`.

use std::fs;
use std::time::{Duration, Instant};

use kemward_acme::client::{Enrolment, Request};
use kemward_acme::server::{Accounts, Config, Grant, Role, Server};
use kemward_crypto::{KeyAlgorithm, PrivateKey, Secret};
use kemward_pki::ca::{Authority, Leaf, Options, Reason, Record, Registry};
use kemward_pki::files::IfExists;
use nix::time::ClockId;
use tempfile::TempDir;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Steps = [Samples; STEPS.len()];

const NAME: &str = "db.example";
const STEPS: [&str; 6] = ["open the folder", "issue", "renew by ACME", "OCSP response", "revoke", "CRL"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The process's CPU time and the elapsed time of each call, in microseconds.
#[derive(Default)]
struct Samples([Vec<f64>; 2]);

impl Samples {
    fn time<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (cpu, start) = (ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?, Instant::now());
        let outcome = work()?;
        self.0[0].push(Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()? - cpu).as_secs_f64() * 1e6);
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

/// A CA with its ACME server, and the one account that holds all its certificates.
struct Site {
    dir: TempDir,
    files: Enrolment,
    request: Request,
    _server: Server,
}

impl Site {
    fn new(size: usize) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let (ca, invitation) = (dir.path().join("ca"), dir.path().join("invitation"));
        Authority::init(&ca, &Options::new(KeyAlgorithm::ML_DSA_65))?;
        let grant = Grant::new(vec![NAME.into()], Role::Server);
        let account = Accounts::open(&ca)?.invite(grant, DAY, &invitation)?.id;
        let mut config = Config::new(&ca, "127.0.0.1:0".parse()?, vec!["127.0.0.1".into()]);
        // The rate limits would set the pace.
        (config.requests_per_second, config.orders_per_hour) = (100_000, 100_000);
        let server = Server::start(config)?;
        let mut request = Request::new(server.directory(), [NAME]);
        (request.ca, request.invite, request.force) = (Some(ca.join("root.pem")), Some(invitation), true);
        let files = Enrolment::new(dir.path().join("enrolled"));

        // Most records are links to real ones under other serial numbers, since issuing each would wait for the disk.
        let (issued, held) = (ca.join("issued"), ca.join("acme/certificates").join(account));
        let mut model = String::new();
        for number in 0..size {
            if number % 1000 == 0 {
                model = Record::of_leaf(&files.enroll(&request)?.credential.chain()[0])?.serial;
                continue;
            }
            for (folder, ending) in [(&issued, "pem"), (&held, "json")] {
                let link = folder.join(format!("{}{number:08x}.{ending}", &model[..24]));
                fs::hard_link(folder.join(format!("{model}.{ending}")), link)?;
            }
        }
        Ok(Self { dir, files, request, _server: server })
    }

    fn round(&self, key: &PrivateKey, [open, issue, renew, ocsp, revoke, crl]: &mut Steps) -> Result<()> {
        let [ca, chain, response, lists] =
            ["ca", "leaf.pem", "leaf.ocsp", "crl.pem"].map(|name| self.dir.path().join(name));
        let (leaf, unused) = (Leaf::server([NAME]), Secret::from(Vec::new()));
        let (authority, registry) = open.time(|| Ok((Authority::open(&ca)?, Registry::open(&ca)?)))?;
        let issued =
            issue.time(|| Ok(authority.certify_to(&leaf, key.public_key(), &chain, IfExists::Replace)?))?;
        renew.time(|| Ok(self.files.enroll(&self.request)?))?;
        let serial = Record::of_leaf(&issued[0])?.serial;
        ocsp.time(|| Ok(registry.write_ocsp(&chain, &response, DAY, &unused, IfExists::Replace)?))?;
        revoke.time(|| Ok(registry.revoke_serial(&serial, Reason::SUPERSEDED)?))?;
        crl.time(|| Ok(registry.write_crls(&lists, DAY, &unused, IfExists::Replace)?)).map(drop)
    }
}

fn main() -> Result<()> {
    let [small, large, rounds] = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => [1_000, 100_000, 100],
        [small, large, rounds] if rounds != "0" => [small.parse()?, large.parse()?, rounds.parse()?],
        _ => return Err("give two sizes and a number of rounds, or nothing".into()),
    };
    let sites = [Site::new(small)?, Site::new(large)?];
    let key = PrivateKey::generate(KeyAlgorithm::ML_DSA_65)?;
    // The folders take turns, so that a change in the machine's load falls on both.
    let mut samples: [Steps; 2] = Default::default();
    for _ in 0..rounds {
        sites.iter().zip(&mut samples).try_for_each(|(site, samples)| site.round(&key, samples))?;
    }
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
