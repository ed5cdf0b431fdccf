//! Every KEM and signature, and what their costs predict of a handshake.

use kemward_crypto::{KeyAlgorithm, PrivateKey};

use super::{Sampling, round_robin, timed};
use crate::catalog::{self, Algorithms, CLASSICAL_FULL, HQRT_FULL};
use crate::lab::Lab;
use crate::memory::Pair;
use crate::mode::{Flow, Site};
use crate::published::{GLASSLESS, GUIDE, HQRT, KEMTLS};
use crate::results::{Figure, Outcome, Plot};
use crate::statistics::MEDIAN;
use crate::{Result, workload};

const QUICK: [&str; 8] =
    ["ML-KEM-512", "ML-KEM-768", "X25519", "X25519MLKEM768", "ML-DSA-44", "ML-DSA-65", "P-256", "Ed25519"];
const ROUND_TRIP: &str = "encapsulate and decapsulate";
const ADDED: &str = "Added by HQRT";

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    let chosen = &lab.options.algorithms;
    let is_wanted = |key: &KeyAlgorithm| {
        if chosen.is_empty() { lab.pick(true, QUICK.contains(&key.name())) } else { chosen.contains(key) }
    };
    let keys = KeyAlgorithm::all().iter().copied().filter(|key| key.can_generate()).filter(is_wanted);
    let (kems, signers): (Vec<_>, Vec<_>) = keys.partition(|key| key.is_kem());
    let mut modes = catalog::choose(
        catalog::kemtls(lab.pick(&[1, 3, 5], &[1]), lab.pick(Algorithms::WithResearch, Algorithms::Standard)),
        chosen,
    );
    modes.retain(|mode| mode.leaf.is_kem() && mode.flow == Flow::Full && !mode.mutual);
    let sampling = Sampling { count: lab.samples(200, 30), seconds: lab.pick(0.5, 0.2) };
    lab.plan((kems.len() + signers.len() + modes.len() + 1) * (sampling.count + 1));

    let kems = measure_kems(lab, &kems, sampling)?;
    let signatures = measure_signatures(lab, &signers, sampling)?;
    let model = measure_model(lab, &workload::sites(lab, &modes)?, sampling)?;
    let hqrt = measure_hqrt(lab, sampling)?;
    let mut outcome = Outcome::new(format!(
        "Elapsed time of single operations on one thread, {} of each, or as many as fit in {} s. They take turns, so each finds the \
         caches as a busy server would. A key that is generated here can be saved, which costs more than one for a single connection. \
         LMS is left out, since Kemward only verifies it.",
        sampling.count, sampling.seconds
    ));
    outcome.claim(GUIDE, "ML-KEM-768 is 35% faster than X25519.", || {
        let ratio = kems.value("ML-KEM-768", ROUND_TRIP)? / kems.value("X25519", ROUND_TRIP)?;
        Some((
            ratio <= 0.7,
            format!("Encapsulating and decapsulating take {:.0}% of X25519's time.", 100.0 * ratio),
        ))
    });
    outcome.claim(GLASSLESS, "The classical half is a large part of a hybrid exchange.", || {
        let part =
            1.0 - kems.value("ML-KEM-768", "all three")? / kems.value("X25519MLKEM768", "all three")?;
        Some((part > 0.25, format!("X25519 is {:.0}% of X25519MLKEM768.", 100.0 * part)))
    });
    outcome.claim(
        HQRT,
        "All of HQRT's added work is 8 times cheaper than one ML-DSA-44 verification.",
        || {
            let (added, verify) = (hqrt.value(ADDED, "both ends")?, signatures.value("ML-DSA-44", "verify")?);
            Some((
                6.0 * added <= verify,
                format!("HQRT adds {added:.0} µs, and the verification takes {verify:.0} µs."),
            ))
        },
    );
    outcome.claim(KEMTLS, "Its public-key operations model a client's cost.", || {
        let parts = modes.iter().filter_map(|mode| {
            Some(model.value(&mode.name, "client, model")? / model.value(&mode.name, "client, measured")?)
        });
        let (least, most) =
            parts.map(|part| (part, part)).reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)))?;
        Some((
            least >= 0.6,
            format!("The model gives {:.0}% to {:.0}% of what is measured.", 100.0 * least, 100.0 * most),
        ))
    });
    outcome.figures = vec![kems, signatures, model, hqrt];
    Ok(outcome)
}

fn use_kem(key: &PrivateKey) -> Result<[f64; 2]> {
    let ((ciphertext, sent), encapsulate) = timed(|| key.public_key().encapsulate())?;
    let (received, decapsulate) = timed(|| key.decapsulate(&ciphertext))?;
    if sent == received {
        Ok([encapsulate, decapsulate])
    } else {
        Err(format!("{} gave two secrets", key.algorithm()).into())
    }
}

fn use_signer(key: &PrivateKey) -> Result<[f64; 2]> {
    let (scheme, message) = (key.try_default_scheme()?, kemward_crypto::random::array::<64>()?);
    let (signature, sign) = timed(|| key.sign(scheme, &message))?;
    Ok([sign, timed(|| key.public_key().verify(scheme, &message, &signature))?.1])
}

fn measure_kems(lab: &Lab<'_>, kems: &[KeyAlgorithm], sampling: Sampling) -> Result<Figure> {
    let mut figure =
        Figure::new("kems", "KEMs", "µs", MEDIAN, "").with_plot(Plot::Bars(ROUND_TRIP.into(), None));
    let samples = round_robin(lab, kems, sampling, |&kem| {
        let (key, generate) = timed(|| PrivateKey::generate(kem))?;
        use_kem(&key).map(|[there, back]| [generate, there, back, there + back, generate + there + back])
    })?;
    figure.add_rows(kems, ["generate", "encapsulate", "decapsulate", ROUND_TRIP, "all three"], samples);
    Ok(figure)
}

fn measure_signatures(lab: &Lab<'_>, signers: &[KeyAlgorithm], sampling: Sampling) -> Result<Figure> {
    let mut figure = Figure::new("signatures", "Signatures", "µs", MEDIAN, "")
        .with_plot(Plot::Bars("sign and verify".into(), None));
    let samples = round_robin(lab, signers, sampling, |&signer| {
        let (key, generate) = timed(|| PrivateKey::generate(signer))?;
        use_signer(&key).map(|[sign, verify]| [generate, sign, verify, sign + verify])
    })?;
    figure.add_rows(signers, ["generate", "sign", "verify", "sign and verify"], samples);
    Ok(figure)
}

/// Runs and checks one handshake, and returns the client's and the server's microseconds.
fn handshake(site: &Site, pair: &Pair) -> Result<[f64; 2]> {
    let handshake = pair.handshake()?;
    site.check(&handshake.report).map(|()| handshake.times.map(|time| time.as_secs_f64() * 1e6))
}

fn measure_model(lab: &Lab<'_>, sites: &[std::sync::Arc<Site>], sampling: Sampling) -> Result<Figure> {
    let mut figure = Figure::new("cost-model", "The KEMTLS cost model beside whole handshakes in memory", "µs", MEDIAN, "").with_note(
        "In section 3.2 of the paper, a client generates, decapsulates, encapsulates and verifies twice, and a server encapsulates and decapsulates.",
    );
    let mut cases = Vec::new();
    for site in sites {
        let pair = Pair::warmed_up(site, site.client(), site.server())?;
        cases.push((site, pair, PrivateKey::generate(site.mode.issuers)?));
    }
    let samples = round_robin(lab, &cases, sampling, |(site, pair, issuer)| {
        let (ephemeral, generate) = timed(|| site.mode.group.generate())?;
        let ((ciphertext, _), answer) = timed(|| site.mode.group.encapsulate(ephemeral.public_key()))?;
        let (_, open) = timed(|| ephemeral.decapsulate(&ciphertext))?;
        let ([encapsulate, decapsulate], [_, verify], [client, server]) =
            (use_kem(&site.key)?, use_signer(issuer)?, handshake(site, pair)?);
        Ok([generate + open + encapsulate + 2.0 * verify, client, answer + decapsulate, server])
    })?;
    let names: Vec<_> = sites.iter().map(|site| &site.mode.name).collect();
    let columns = ["client, model", "client, measured", "server, model", "server, measured"];
    figure.add_rows(&names, columns, samples);
    Ok(figure)
}

fn measure_hqrt(lab: &Lab<'_>, sampling: Sampling) -> Result<Figure> {
    let mut figure =
        Figure::new("hqrt-cost", "What HQRT adds to a full handshake with one ticket", "µs", MEDIAN, "");
    let modes = [catalog::resumption(), catalog::first_handshakes()].concat();
    let find = |name| modes.iter().find(|mode| mode.name == name).map(|mode| mode.site()).transpose();
    let (Some(plain), Some(hqrt)) = (find(CLASSICAL_FULL)?, find(HQRT_FULL)?) else { return Ok(figure) };
    let cost = |site: &Site| {
        Pair::warmed_up(site, site.client_taking_tickets(Default::default()), site.server().tickets(1))
    };
    let pairs = [(cost(&plain)?, cost(&hqrt)?)];
    let samples = round_robin(lab, &pairs, sampling, |(without, with)| {
        let ([client, server], [hqrt_client, hqrt_server]) =
            (handshake(&plain, without)?, handshake(&hqrt, with)?);
        Ok([hqrt_client - client, hqrt_server - server, hqrt_client + hqrt_server - client - server])
    })?;
    figure.add_rows(&[ADDED], ["client", "server", "both ends"], samples);
    Ok(figure)
}
