//! Bytes in each message and flight, and what HQRT asks of a small device.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::catalog::{self, Algorithms, CLASSICAL_0RTT, CLASSICAL_FULL, HQRT_0RTT, HQRT_FULL};
use crate::dissector::Dissector;
use crate::lab::Lab;
use crate::memory::Pair;
use crate::mode::{Flow, Site, TicketMeter};
use crate::published::{self, GUIDE, HQRT, KEMTLS};
use crate::results::{Figure, Outcome, Plot, proc_kib};
use crate::statistics::Statistic::{Exact, Mean};
use crate::{Result, workload};

/// Ten segments of 1,448 bytes, which is what 1,500 leaves beside TCP's timestamps.
const FIRST_WINDOW: f64 = 14_480.0;
const FLIGHTS: [&str; 6] = ["client 1", "server 1", "client 2", "server 2", "client 3", "server 3"];
const MESSAGES: [&str; 8] = [
    "ClientHello",
    "ServerHello",
    "EncryptedExtensions",
    "Certificate",
    "CertificateVerify",
    "KEMEncapsulation",
    "NewSessionTicket",
    "other",
];
const WHOLE: &str = "whole handshake";

pub fn run(lab: &Lab<'_>) -> Result<Outcome> {
    let levels =
        catalog::kemtls(lab.pick(&[1, 3, 5], &[3]), lab.pick(Algorithms::WithResearch, Algorithms::Standard));
    let mut modes =
        [catalog::resumption(), catalog::first_handshakes(), catalog::remembered(), levels].concat();
    modes.retain(|mode| !(lab.options.quick && mode.leaf.is_slow()));
    let sites = workload::sites(lab, &catalog::choose(modes, &lab.options.algorithms))?;
    lab.plan(2 * sites.len());
    let mut flights = Figure::new("flights", "Each flight, with its records' overhead", "bytes", Exact, "")
        .with_note("Each has one ticket. The whole handshake leaves that out, and includes 100 bytes of early data in the 0-RTT cases.")
        .with_plot(Plot::Bars(FLIGHTS[1].into(), Some((FIRST_WINDOW, "TCP's first window"))));
    let mut messages =
        Figure::new("messages", "Each kind of message, from both sides together", "bytes", Exact, "");
    for site in &sites {
        record(site, &mut flights, &mut messages)?;
        lab.step()?;
    }
    messages.points.sort_by_key(|point| MESSAGES.iter().position(|name| *name == point.column));

    let mut outcome = Outcome::new(
        "One handshake of each kind is run in memory, and its records are opened with the key log. ECDSA signatures vary by a few bytes.",
    );
    outcome.claim(GUIDE, "X25519MLKEM768 adds 2,272 bytes to a handshake.", || {
        let hellos = |case| Some(messages.value(case, "ClientHello")? + messages.value(case, "ServerHello")?);
        let added = hellos("Full, X25519MLKEM768")? - hellos(CLASSICAL_FULL)?;
        Some((added == 2272.0, format!("The two hellos grow by {added} bytes.")))
    });
    outcome.claim(HQRT, "A resuming hello grows by only a few bytes.", || {
        let added =
            messages.value(HQRT_0RTT, "ClientHello")? - messages.value(CLASSICAL_0RTT, "ClientHello")?;
        Some((added < 50.0, format!("It grows by {added} bytes; the paper has 4.")))
    });
    outcome.claim(
        KEMTLS,
        "At level 3, hybrid KEMTLS fits TCP's first window and hybrid PQTLS does not.",
        || {
            let (kem, signed) = (
                flights.value("L3 KEMTLS hybrid", FLIGHTS[1])?,
                flights.value("L3 PQTLS hybrid", FLIGHTS[1])?,
            );
            Some((
                kem <= FIRST_WINDOW && signed > FIRST_WINDOW,
                format!("The server's first flights have {kem} and {signed} bytes, against {FIRST_WINDOW}."),
            ))
        },
    );
    outcome.figures = vec![flights, messages, memory(lab, &sites)?];
    outcome.figures.extend(
        sites
            .iter()
            .find(|site| site.mode.name == HQRT_FULL)
            .map(|site| devices(site))
            .transpose()?
            .into_iter()
            .flatten(),
    );
    Ok(outcome)
}

/// A handshake's flights, and the messages in each.
type Recording = (Vec<Vec<u8>>, Vec<Vec<(&'static str, usize)>>);

fn dissect(site: &Site, tickets: u8) -> Result<Recording> {
    let (dissector, is_cached) = (Arc::new(Dissector::default()), site.mode.flow == Flow::Cached);
    let client = if is_cached || site.mode.flow == Flow::ZeroRtt {
        site.client()
    } else {
        site.client_taking_tickets(Default::default())
    };
    // With a ticket, a client would resume and not use its cache.
    let server = site.server().tickets(if is_cached { 0 } else { tickets });
    let handshake = Pair::warmed_up(site, client.key_log(dissector.clone()), server)?.handshake()?;
    site.check(&handshake.report)?;
    let messages = dissector.messages(handshake.report.cipher_suite, &handshake.flights)?;
    Ok((handshake.flights, messages))
}

fn record(site: &Site, flights: &mut Figure, messages: &mut Figure) -> Result {
    let (name, (recorded, found)) = (&site.mode.name, dissect(site, 1)?);
    let total = |keep: &dyn Fn(&str) -> bool| {
        found.iter().flatten().filter(|(kind, _)| keep(kind)).map(|(_, len)| *len as f64).sum::<f64>()
    };
    let tickets = total(&|kind| kind == "NewSessionTicket");
    flights.add(name, WHOLE, vec![recorded.iter().map(|flight| flight.len() as f64).sum::<f64>() - tickets]);
    FLIGHTS
        .iter()
        .zip(&recorded)
        .for_each(|(column, flight)| flights.add(name, column, vec![flight.len() as f64]));
    for column in MESSAGES {
        let bytes = total(&|kind| kind == column || column == "other" && !MESSAGES.contains(&kind));
        messages.add(name, column, Vec::from_iter((bytes > 0.0).then_some(bytes)));
    }
    Ok(())
}

fn memory(lab: &Lab<'_>, sites: &[Arc<Site>]) -> Result<Figure> {
    let mut figure = Figure::new("memory", "A client's memory for one connection", "bytes", Mean, "")
        .with_note("The growth of resident memory over batches of connections that wait for their tickets, which is when HQRT holds its key.");
    let (batch, mut held) = (lab.pick(1000, 150), Vec::new());
    for site in sites.iter().filter(|site| [CLASSICAL_FULL, HQRT_FULL].contains(&&*site.mode.name)) {
        let meter = Arc::new(TicketMeter::default());
        let (pair, mut growth) = (
            Pair::warmed_up(site, site.client_taking_tickets(meter.clone()), site.server().tickets(1))?,
            Vec::new(),
        );
        // The first two batches use up what the allocator had free.
        for turn in 0..5 {
            let before = proc_kib("self/status", "RssAnon");
            held.push(
                (0..batch)
                    .map(|_| Ok(Box::new(pair.partial_handshake(2)?.client)))
                    .collect::<Result<Vec<_>>>()?,
            );
            let grown = proc_kib("self/status", "RssAnon").zip(before).filter(|_| turn >= 2);
            growth.extend(grown.map(|(after, before)| (after - before) * 1024.0 / f64::from(batch)));
            lab.step()?;
        }
        figure.add(&site.mode.name, "while it waits", growth);
        figure.add_as(
            Exact,
            &site.mode.name,
            "stored for each ticket",
            vec![meter.0.load(Ordering::Relaxed) as f64],
        );
    }
    Ok(figure)
}

/// The handshake has one ML-KEM key and ciphertext, and each ticket that is seen on the wire has another ciphertext.
fn devices(site: &Site) -> Result<[Figure; 2]> {
    let ciphertexts =
        1 + dissect(site, 1)?.1.iter().flatten().filter(|(kind, _)| *kind == "NewSessionTicket").count();
    let mut counts = Figure::new(
        "operations",
        "ML-KEM operations in an HQRT handshake with one ticket",
        "operations",
        Exact,
        "",
    );
    let work = [
        ("Client", "generate", 1),
        ("Client", "decapsulate", ciphertexts),
        ("Server", "encapsulate", ciphertexts),
    ];
    work.iter().for_each(|&(side, operation, count)| counts.add(side, operation, vec![count as f64]));
    let mut estimates = Figure::new("devices", "An estimate for a client on a microcontroller", "estimated", Exact, "")
        .with_note("This is not measured: it is the client's operations above, at the times and energies of HQRT's Table 14.");
    for device in ["Cortex-M33", "Cortex-M4"] {
        for unit in ["ms", "µJ"] {
            let cost = |&(_, operation, count): &(_, &str, usize)| {
                Some(
                    count as f64
                        * published::value("device-operations", device, &format!("{operation} {unit}"))?,
                )
            };
            estimates.add(device, unit, Vec::from_iter(work[..2].iter().map(cost).sum::<Option<f64>>()));
        }
    }
    Ok([counts, estimates])
}
