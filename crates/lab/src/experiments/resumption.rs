//! The time to a first reply, with 0-RTT and with full handshakes.

use crate::Result;
use crate::catalog::{self, CLASSICAL_0RTT, CLASSICAL_FULL, HQRT_0RTT, HYBRID_0RTT, ML_DSA_FULL};
use crate::lab::Lab;
use crate::mode::Flow;
use crate::published::HQRT;
use crate::results::{Figure, Outcome, Plot};
use crate::statistics::{MEDIAN, Statistic};
use crate::workload::{self, differences, interleave, times};

/// The round trip of the paper's distribution and amortisation.
const REFERENCE_RTT: f64 = 50.0;
const ROUND_TRIP: &str = "round trip, ms";

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    let sites = workload::sites(lab, &catalog::choose(catalog::resumption(), &lab.options.algorithms))?;
    let trips: Vec<_> =
        lab.delays(&[0.0, 10.0, 25.0, 50.0, 75.0], &[0.0, 25.0]).iter().map(|delay| 2.0 * delay).collect();
    let closest = super::nearest(&trips, REFERENCE_RTT);
    let count = |trip| if trip == closest { lab.samples(500, 15) } else { lab.samples(60, 15) };
    lab.plan(sites.len() * trips.iter().map(|&trip| count(trip)).sum::<usize>());

    let mut latency =
        Figure::new("resumption-latency", "Time to the first byte of the reply", "ms", MEDIAN, ROUND_TRIP)
            .with_plot(Plot::Lines);
    let mut has_safe_baseline = false;
    for &trip in &trips {
        let network = lab.network(trip / 2.0, 0.0)?;
        for (site, samples) in sites.iter().zip(interleave(lab, &network, &sites, count(trip))?) {
            latency.add(&site.mode.name, trip, times(&samples, |sample| sample.first_reply));
            has_safe_baseline |= site.mode.name == HYBRID_0RTT
                && samples.iter().all(|sample| sample.report.quantum_safe.early_data == Some(true));
        }
    }

    let mut percentiles = Figure::new(
        "resumption-percentiles",
        format!("Its distribution at a round trip of {closest} ms"),
        "ms",
        MEDIAN,
        "percentile",
    )
    .with_plot(Plot::Distribution("p50".into()));
    let mut amortisation = Figure::new(
        "amortisation",
        format!("Time lost against classical 0-RTT over N resumptions, at {closest} ms"),
        "ms",
        MEDIAN,
        "N",
    )
    .with_note("N times the difference in each turn. The first handshake's added work is under primitives.")
    .with_plot(Plot::Lines);
    for site in &sites {
        let (name, at) = (&site.mode.name, |case| {
            latency.point(case, closest).map_or(Vec::new(), |point| point.samples.clone())
        });
        for percent in [25, 50, 75, 90, 95, 99] {
            let quantile = Statistic::Quantile(f64::from(percent) / 100.0);
            percentiles.add_as(quantile, name, format_args!("p{percent}"), at(name));
        }
        if name != CLASSICAL_0RTT && (site.mode.flow == Flow::ZeroRtt || name == ML_DSA_FULL) {
            let lost = differences(&at(name), &at(CLASSICAL_0RTT));
            for sessions in [1.0, 5.0, 10.0, 25.0, 50.0] {
                amortisation.add(name, sessions, lost.iter().map(|lost| lost * sessions).collect());
            }
        }
    }

    let mut outcome = Outcome::new(
        "A request of 100 bytes gets a reply of 1,000. The clock starts when TCP has connected. Two baselines are added to the paper's: \
         standard tickets from X25519MLKEM768, and a classical full handshake. The two post-quantum full handshakes use X25519MLKEM768.",
    );
    let over = |case, baseline| Some(latency.value(case, closest)? - latency.value(baseline, closest)?);
    outcome.claim(HQRT, "HQRT adds no more than 1.7 ms to classical 0-RTT.", || {
        over(HQRT_0RTT, CLASSICAL_0RTT).map(|added| {
            (added <= 1.7, format!("The difference is {added:+.2} ms at a round trip of {closest} ms."))
        })
    });
    outcome.claim(HQRT, "Only HQRT gives quantum-safe 0-RTT with no added round trip and no change to the PKI.", || {
        let added = over(HYBRID_0RTT, CLASSICAL_0RTT)?;
        let found = format!("Standard tickets from X25519MLKEM768 also have quantum-safe early data, at {added:+.2} ms. HQRT saves their ML-KEM work and bytes.");
        Some((!(has_safe_baseline && added < 5.0), found))
    });
    outcome.claim(HQRT, "A full ML-DSA-44 handshake costs some 28 ms on top of its round trips.", || {
        let added = over(ML_DSA_FULL, CLASSICAL_FULL)?;
        Some((added > 14.0, format!("It takes {added:+.2} ms against a classical full handshake. What 0-RTT saves is the round trip of any full handshake.")))
    });
    outcome.figures = vec![latency, percentiles, amortisation];
    Ok(outcome)
}
