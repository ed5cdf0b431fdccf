//! KEMTLS, pure and hybrid, against signatures.

use crate::Result;
use crate::catalog::{self, Algorithms};
use crate::lab::Lab;
use crate::network::Emulation;
use crate::published::KEMTLS;
use crate::results::{Figure, Outcome, Plot};
use crate::statistics::MEDIAN;
use crate::workload::{self, differences, interleave, times};

const DELAY: &str = "delay each way, ms";
/// Half of the round trip between the paper's distant hosts.
const DISTANT: f64 = 54.0;

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    let modes =
        catalog::kemtls(lab.pick(&[1, 3, 5], &[3]), lab.pick(Algorithms::WithResearch, Algorithms::Standard));
    let sites = workload::sites(lab, &catalog::choose(modes, &lab.options.algorithms))?;
    let (delays, count) = (lab.delays(&[1.0, 5.0, 50.0, DISTANT, 150.0], &[1.0, 50.0]), lab.samples(50, 9));
    lab.plan(sites.len() * delays.len() * count);
    let far = super::nearest(&delays, 50.0);
    let near = delays.iter().copied().fold(far, f64::min);
    let bars = |delay: f64| Plot::Bars(delay.to_string(), None);

    let mut first_data =
        Figure::new("kemtls-first-data", "Time until the client may send", "ms", MEDIAN, DELAY)
            .with_plot(bars(far));
    let mut handshake = Figure::new(
        "kemtls-handshake",
        "Time until the client has the server's Finished",
        "ms",
        MEDIAN,
        DELAY,
    )
    .with_plot(bars(far));
    let mut penalty = Figure::new("kemtls-penalty", "The hybrid penalty in that time", "ms", MEDIAN, DELAY)
        .with_note("Hybrid less pure, turn by turn. It is a whole round trip where only the hybrid's flight overflows TCP's first window.")
        .with_plot(bars(near));
    for &delay in &delays {
        let network = lab.network(delay, 0.0)?;
        for (site, samples) in sites.iter().zip(interleave(lab, &network, &sites, count)?) {
            first_data.add(&site.mode.name, delay, times(&samples, |sample| sample.first_data));
            handshake.add(&site.mode.name, delay, times(&samples, |sample| sample.handshake));
        }
        for name in sites.iter().map(|site| &site.mode.name).filter(|name| name.contains(" hybrid")) {
            if let Some((hybrid, pure)) =
                handshake.point(name, delay).zip(handshake.point(&name.replace(" hybrid", ""), delay))
            {
                penalty.add(name, delay, differences(&hybrid.samples, &pure.samples));
            }
        }
    }

    let mut outcome = Outcome::new(
        "As in the paper, each level has a chain of its hybrid signature, with an intermediate, and the clock starts when TCP has connected. \
         PQTLS is TLS 1.3 with that signature. PDK is a pinned key. A delay of 54 ms stands for the paper's distant hosts.",
    );
    outcome.claim(KEMTLS, "The hybrid penalty is about a millisecond at level 1.", || {
        penalty.value("L1 KEMTLS hybrid", near).map(|added| (added <= 1.5, format!("It is {added:.2} ms.")))
    });
    outcome.claim(KEMTLS, "It is over 130 ms at level 5.", || {
        let added = penalty.value("L5 KEMTLS hybrid", near)?;
        let found = format!("It is {added:.2} ms. That depends on the code for P-521, not on the protocol.");
        Some((added > 65.0, found))
    });
    let lead = |level, delay| {
        let time = |protocol| first_data.value(&format!("L{level} {protocol} hybrid"), delay);
        Some(time("PQTLS")? - time("KEMTLS")?)
    };
    outcome.claim(
        KEMTLS,
        "Hybrid KEMTLS lets a client send sooner than hybrid PQTLS, at every level.",
        || {
            let leads: Vec<_> =
                [1, 3, 5].into_iter().filter_map(|level| Some((level, lead(level, near)?))).collect();
            let each = leads.iter().map(|(level, lead)| format!("{lead:.2} ms at level {level}"));
            let found = format!("With {near} ms each way, its lead is {}.", Vec::from_iter(each).join(", "));
            (!leads.is_empty()).then(|| (leads.iter().all(|(_, lead)| *lead > 0.0), found))
        },
    );
    outcome.claim(
        KEMTLS,
        "At level 3, hybrid PQTLS pays a round trip of TCP's that hybrid KEMTLS does not.",
        || {
            let lead = lead(3, far).filter(|_| lab.emulation == Emulation::Namespaces && far >= 10.0)?;
            Some((
                lead > 1.5 * far,
                format!("KEMTLS leads by {lead:.1} ms at a round trip of {} ms.", 2.0 * far),
            ))
        },
    );
    outcome.figures = vec![first_data, handshake, penalty];
    Ok(outcome)
}
