//! A crowd of clients at one server: large downloads from afar, and short resumed requests.

mod server;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;

use self::server::Server;
use crate::Result;
use crate::catalog::{self, CLASSICAL_0RTT, CLASSICAL_FULL, HQRT_0RTT, ML_DSA_FULL};
use crate::lab::Lab;
use crate::mode::{Flow, Mode, Site};
use crate::network::Emulation;
use crate::published::{HQRT, KEMTLS};
use crate::results::{Figure, Outcome, Plot};
use crate::statistics::Statistic::Mean;
use crate::workload::{self, Case, SHORT_REPLY};

const PAGES: [&str; 6] = [
    CLASSICAL_FULL,
    "L1 PQTLS hybrid",
    "L1 KEMTLS hybrid",
    "L1 PQTLS hybrid, cached",
    "L1 PDK hybrid",
    "L1 McEliece PDK hybrid",
];
const CLIENTS: &str = "clients";

/// One of the two tests.
struct Crowd {
    ids: [&'static str; 5],
    title: &'static str,
    sites: Vec<Arc<Site>>,
    sizes: &'static [usize],
    delay: f64,
    reply_len: usize,
    /// Each client starts requests for this long, and at least one.
    duration: Duration,
}

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let sites = |modes: Vec<Mode>, keep: &dyn Fn(&str) -> bool| {
        workload::sites(
            lab,
            &catalog::choose(
                modes.into_iter().filter(|mode| keep(&mode.name)).collect(),
                &lab.options.algorithms,
            ),
        )
    };
    let pages = Crowd {
        ids: ["pages-rate", "pages-failures", "pages-cpu", "pages-cost", "pages-memory"],
        title: "Fetching 2 MB",
        sites: sites(
            [
                catalog::resumption(),
                catalog::kemtls(&[1], catalog::Algorithms::Standard),
                catalog::remembered(),
            ]
            .concat(),
            &|name| lab.pick(&PAGES[..], &PAGES[1..3]).contains(&name),
        )?,
        sizes: lab.pick(&[128, 256, 512, 1024], &[8]),
        // The relay would need four threads for each client.
        delay: if lab.emulation == Emulation::Namespaces { lab.delays(&[54.0], &[5.0])[0] } else { 0.0 },
        reply_len: 2_000_000,
        duration: Duration::ZERO,
    };
    let resuming = Crowd {
        ids: ["resuming-rate", "resuming-failures", "resuming-cpu", "resuming-cost", "resuming-memory"],
        title: "Short requests",
        sites: sites(catalog::resumption(), &|name| {
            lab.pick(name != CLASSICAL_FULL, [CLASSICAL_0RTT, HQRT_0RTT, ML_DSA_FULL].contains(&name))
        })?,
        sizes: lab.pick(&[100, 250, 500, 1000], &[50]),
        delay: 0.0,
        reply_len: SHORT_REPLY,
        duration: Duration::from_millis(lab.pick(1500, 300)),
    };
    let turns = lab.samples(3, 2);
    lab.plan(turns * (pages.weight() + resuming.weight()));
    let (fetched, resumed) = (pages.measure(lab, turns)?, resuming.measure(lab, turns)?);

    let mut outcome = Outcome::new(format!(
        "The server is kemward serve, with one worker, started afresh for each of {turns} turns. First, each client fetches 2 MB once, on a \
         new connection, with {} ms each way{}. Then each makes short requests for {} s, with no delay. Clients, backend and link share the \
         machine with the server, so the server's CPU for each request says more than the rate. The KEMTLS paper gives its load test \
         only as a chart.",
        pages.delay,
        if lab.emulation == Emulation::Namespaces {
            format!(" and {} Mbit/s", lab.megabits())
        } else {
            String::new()
        },
        resuming.duration.as_secs_f64(),
    ));
    let (most, crowd) = (pages.sizes[pages.sizes.len() - 1], resuming.sizes[resuming.sizes.len() - 1]);
    outcome.claim(
        KEMTLS,
        "With many clients, hybrid KEMTLS serves fewer requests than hybrid PQTLS.",
        || {
            let (kem, signed) =
                (fetched[0].point(PAGES[2], most)?.estimate, fetched[0].point(PAGES[1], most)?.estimate);
            let holds = kem.high? < signed.low?;
            let found =
                format!("With {most} clients they serve {:.1} and {:.1} a second", kem.value, signed.value);
            Some((holds, found + if holds { "." } else { ", and the intervals do not show it." }))
        },
    );
    let cost = |case| Some(resumed[3].value(case, crowd)? / resumed[3].value(CLASSICAL_0RTT, crowd)?);
    outcome.claim(HQRT, "HQRT costs 6.5% of classical 0-RTT's throughput.", || {
        cost(HQRT_0RTT).map(|ratio| {
            (
                ratio <= 1.1,
                format!("With {crowd} clients, a request takes {ratio:.2} times the server's CPU."),
            )
        })
    });
    outcome.claim(HQRT, "Full ML-DSA-44 handshakes cost 81% of it, which is five times the work.", || {
        cost(ML_DSA_FULL)
            .map(|ratio| (ratio >= 4.0, format!("A request takes {ratio:.2} times the server's CPU.")))
    });
    outcome.figures = fetched.into_iter().chain(resumed).collect();
    Ok(outcome)
}

impl Crowd {
    fn steps(&self, clients: usize) -> usize {
        1 + clients * self.reply_len / 250_000_000
    }

    fn weight(&self) -> usize {
        self.sites.len() * self.sizes.iter().map(|&clients| self.steps(clients)).sum::<usize>()
    }

    fn measure(&self, lab: &Lab<'_>, turns: usize) -> Result<Vec<Figure>> {
        let columns = [
            ("requests served", "a second", Plot::Lines),
            ("requests that failed or were of another mode", "requests", Plot::None),
            ("the server's CPU", "% of a core", Plot::None),
            ("the server's CPU for each request", "µs", Plot::Lines),
            ("the server's peak memory", "MiB", Plot::None),
        ];
        let figure = |(id, (what, unit, plot))| {
            Figure::new(id, format!("{}: {what}", self.title), unit, Mean, CLIENTS).with_plot(plot)
        };
        let mut figures: Vec<_> = self.ids.into_iter().zip(columns).map(figure).collect();
        for &clients in self.sizes {
            let mut taken = vec![Vec::new(); self.sites.len()];
            for index in (0..turns)
                .flat_map(|turn| (0..self.sites.len()).map(move |index| (index + turn) % self.sites.len()))
            {
                taken[index].push(self.turn(lab, &self.sites[index], clients)?);
                (0..self.steps(clients)).try_for_each(|_| lab.step())?;
            }
            for (site, turns) in self.sites.iter().zip(taken) {
                for (column, figure) in figures.iter_mut().enumerate() {
                    figure.add(
                        &site.mode.name,
                        clients,
                        turns.iter().filter_map(|turn| turn[column]).collect(),
                    );
                }
            }
        }
        Ok(figures)
    }

    fn turn(&self, lab: &Lab<'_>, site: &Arc<Site>, clients: usize) -> Result<[Option<f64>; 5]> {
        let network = lab.network(self.delay, 0.0)?;
        let server = Server::start(lab, &network, site)?;
        let case =
            || Ok(Case { site: site.clone(), client: site.client().build()?, address: server.address });
        // A client that resumes needs its own ticket. Other clients can share a configuration and one warm-up.
        let owners = if site.mode.flow == Flow::ZeroRtt { clients } else { 1 };
        let cases = (0..owners).map(|_| case()).collect::<Result<Vec<_>>>()?;
        let warm_ups = cases.clone().into_iter().map(|case| async move { case.request(SHORT_REPLY).await });
        lab.on(&network.client, async move {
            JoinSet::from_iter(warm_ups).join_all().await.into_iter().try_for_each(|visit| visit.map(drop))
        })?;

        let (before, start, (duration, reply_len)) =
            (server.cpu_seconds(), Instant::now(), (self.duration, self.reply_len));
        let runs = cases.into_iter().cycle().take(clients).map(move |case| async move {
            let mut outcomes = Vec::new();
            while outcomes.is_empty() || start.elapsed() < duration {
                outcomes.push(case.clone().checked_request(reply_len).await.is_ok());
            }
            outcomes
        });
        let outcomes =
            lab.on(&network.client, async move { Ok(JoinSet::from_iter(runs).join_all().await.concat()) })?;
        let (elapsed, served) =
            (start.elapsed().as_secs_f64(), outcomes.iter().filter(|&&is_served| is_served).count() as f64);
        if served == 0.0 {
            return Err(format!("no request of \"{}\" was served", site.mode.name).into());
        }
        let cpu = server.cpu_seconds().zip(before).map(|(after, before)| after - before);
        let failed = outcomes.len() as f64 - served;
        Ok([
            Some(served / elapsed),
            Some(failed),
            cpu.map(|cpu| 100.0 * cpu / elapsed),
            cpu.map(|cpu| 1e6 * cpu / served),
            server.peak_mib(),
        ])
    }
}
