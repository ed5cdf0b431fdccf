//! Handshakes on a link that loses packets.

use crate::Result;
use crate::catalog::{self, Algorithms};
use crate::lab::Lab;
use crate::mode::Flow;
use crate::network::Emulation;
use crate::published::KEMTLS;
use crate::results::{Figure, Outcome, Plot};
use crate::statistics::{MEDIAN, Statistic};
use crate::workload::{self, interleave, times};

const LOSS: &str = "loss each way, %";
const LEVEL_1: &str = "L1 KEMTLS hybrid";

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    if lab.emulation != Emulation::Namespaces {
        return Ok(Outcome::skipped(
            "It is skipped, since a relay on loopback has no packets to lose. Run the lab as root on Linux.",
        ));
    }
    let mut modes =
        catalog::kemtls(lab.pick(&[1, 3, 5], &[1]), lab.pick(Algorithms::WithResearch, Algorithms::Standard));
    modes
        .retain(|mode| mode.flow == Flow::Full && !(mode.mutual && (lab.options.quick || mode.leaf.signs())));
    let sites = workload::sites(lab, &catalog::choose(modes, &lab.options.algorithms))?;
    let usual: &[f64] = lab.pick(&[1.0, 2.0, 3.0, 5.0], &[3.0]);
    let losses = if lab.options.losses.is_empty() { usual } else { &lab.options.losses };
    let (delay, count) = (lab.delays(&[0.0], &[0.0])[0], lab.samples(200, 30));
    lab.plan(sites.len() * losses.len() * count);

    let (least, most) =
        (losses.iter().copied().fold(f64::MAX, f64::min), losses.iter().copied().fold(0.0, f64::max));
    let mut median =
        Figure::new("loss-median", "Time until the client may send: the median", "ms", MEDIAN, LOSS);
    let mut tail = Figure::new("loss-p95", "The 95th percentile", "ms", Statistic::Quantile(0.95), LOSS)
        .with_plot(Plot::Bars(most.to_string(), None));
    for &loss in losses {
        let network = lab.network(delay, loss)?;
        for (site, samples) in sites.iter().zip(interleave(lab, &network, &sites, count)?) {
            [&mut median, &mut tail].into_iter().for_each(|figure| {
                figure.add(&site.mode.name, loss, times(&samples, |sample| sample.first_data))
            });
        }
    }

    let mut outcome = Outcome::new(format!(
        "The cases of the kemtls experiment, with a delay of {delay} ms. Each packet is lost or not by a seeded draw, and the kernel's TCP \
         recovers. Which connection a loss hits still depends on timing."
    ));
    outcome.claim(KEMTLS, "Loss barely moves the median.", || {
        let (before, after) =
            (median.value(LEVEL_1, least).filter(|_| least < most)?, median.value(LEVEL_1, most)?);
        Some((
            after - before <= 1.3,
            format!("For {LEVEL_1} it is {before:.2} ms at {least}% and {after:.2} ms at {most}%."),
        ))
    });
    outcome.claim(
        KEMTLS,
        "At 5% loss, the 95th percentile is a retransmission timeout of some 200 ms.",
        || {
            let tails: Vec<_> = sites.iter().filter_map(|site| tail.value(&site.mode.name, 5)).collect();
            let slow = tails.iter().filter(|&&time| time > 200.0).count();
            tails.first().map(|_| {
                (2 * slow > tails.len(), format!("It is over 200 ms in {slow} of {} cases.", tails.len()))
            })
        },
    );
    outcome.figures = vec![median, tail];
    Ok(outcome)
}
