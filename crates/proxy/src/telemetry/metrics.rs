//! Metrics in Prometheus's text format. A counter's labels are constants, so no peer can add a series.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kemward_tls::{EarlyData, HandshakeKind, Protection, Qkd};

use crate::telemetry::event::{Event, Kind};

/// A name after `kemward_`, and its help.
type Family = (&'static str, &'static str);
type Labels = Vec<(&'static str, &'static str)>;

const HANDSHAKES: Family = ("handshakes_total", "Handshakes that have ended.");
const EARLY_DATA: Family = ("early_data_total", "Handshakes in which 0-RTT data was offered.");
const QKD_HANDSHAKES: Family = ("qkd_handshakes_total", "Handshakes in which QKD was on.");
const QKD_REKEYS: Family = ("qkd_rekeys_total", "QKD keys mixed into open connections.");
const QKD_FALLBACKS: Family = ("qkd_fallbacks_total", "Times that a QKD key was due and could not be had.");
const ABORTS: Family = ("aborts_total", "Connections that did not end cleanly.");
const BACKEND_FAILURES: Family = ("backend_failures_total", "Times that a backend was not reached.");
const ACCEPT_FAILURES: Family = ("accept_failures_total", "Times that accepting had to pause.");
const RELOADS: Family = ("reloads_total", "Files that were read again.");

/// The counters that the log keeps, and gauges that others set.
#[derive(Default)]
pub struct Metrics(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    counters: BTreeMap<Family, BTreeMap<(Option<SocketAddr>, Labels), u64>>,
    gauges: BTreeMap<Family, BTreeMap<String, u64>>,
}

impl Metrics {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces all values of the gauge `kemward_NAME`, each of which has a value of the one `label`.
    pub fn set(
        &self,
        (name, help): (&'static str, &'static str),
        label: &str,
        values: impl IntoIterator<Item = (String, u64)>,
    ) {
        let escaped = |text: String| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let series =
            values.into_iter().map(|(text, value)| (format!("{label}=\"{}\"", escaped(text)), value));
        self.tables().gauges.insert((name, help), series.collect());
    }

    pub(crate) fn set_unlabelled(&self, family: Family, value: u64) {
        self.tables().gauges.insert(family, [(String::new(), value)].into());
    }

    pub(crate) fn count(&self, event: &Event<'_>) {
        let mut tables = self.tables();
        let mut add = |family, labels| {
            *tables.counters.entry(family).or_default().entry((event.listener, labels)).or_default() += 1
        };
        match event.kind {
            Kind::Handshake => {
                let known = |read: fn(&Protection) -> &'static str| event.protection.map_or("unknown", read);
                let kind =
                    known(|report| if report.handshake == HandshakeKind::Full { "full" } else { "resumed" });
                let (group, verdict) =
                    (known(|report| report.group.name()), known(|report| report.quantum_safe.summary()));
                add(
                    HANDSHAKES,
                    vec![
                        ("outcome", event.outcome()),
                        ("group", group),
                        ("verdict", verdict),
                        ("handshake", kind),
                    ],
                );
                match event.protection.map(|report| report.early_data) {
                    Some(EarlyData::Accepted) => add(EARLY_DATA, vec![("result", "accepted")]),
                    Some(EarlyData::Rejected) => add(EARLY_DATA, vec![("result", "rejected")]),
                    _ => {}
                }
                if let Some(state) = event.protection.map(|report| report.qkd).filter(|&qkd| qkd != Qkd::Off)
                {
                    add(QKD_HANDSHAKES, vec![("state", state.name())]);
                }
            }
            Kind::Qkd => match event.rekey.filter(|status| status.reason.is_none()) {
                Some(status) => add(QKD_REKEYS, vec![("state", status.state.name())]),
                None => add(QKD_FALLBACKS, Vec::new()),
            },
            Kind::Abort => add(ABORTS, Vec::new()),
            Kind::Backend => add(BACKEND_FAILURES, Vec::new()),
            Kind::Accept => add(ACCEPT_FAILURES, Vec::new()),
            Kind::Reload => add(RELOADS, vec![("outcome", event.outcome())]),
            Kind::Drain => {}
        }
    }

    pub(crate) fn render(&self, connections: usize, dropped_lines: u64) -> String {
        let (mut text, tables) = (String::new(), self.tables());
        let mut write = |(name, help): Family, series: Vec<(String, u64)>| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP kemward_{name} {help}\n# TYPE kemward_{name} {kind}");
            for (labels, value) in series {
                let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
                let _ = writeln!(text, "kemward_{name}{labels} {value}");
            }
        };
        write(("connections", "Connections that are open."), vec![(String::new(), connections as u64)]);
        write(("log_dropped_lines_total", "Log lines that were lost."), vec![(String::new(), dropped_lines)]);
        for family in [
            HANDSHAKES,
            EARLY_DATA,
            QKD_HANDSHAKES,
            QKD_REKEYS,
            QKD_FALLBACKS,
            ABORTS,
            BACKEND_FAILURES,
            ACCEPT_FAILURES,
            RELOADS,
        ] {
            let series =
                tables.counters.get(&family).into_iter().flatten().map(|((listener, labels), count)| {
                    let listener = listener.map(|address| format!("listener=\"{address}\""));
                    let labels = labels.iter().map(|(name, value)| format!("{name}=\"{value}\""));
                    (listener.into_iter().chain(labels).collect::<Vec<_>>().join(","), *count)
                });
            write(family, series.collect());
        }
        tables
            .gauges
            .iter()
            .for_each(|(family, series)| write(*family, series.clone().into_iter().collect()));
        text
    }
}
