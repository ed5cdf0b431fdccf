//! The report for a terminal.

use std::fmt;

use super::{Counts, Report, percent};

/// The rest are in the JSON. Every client that would be refused is listed.
const CLIENTS_SHOWN: usize = 30;

pub(super) const COLUMNS: [&str; 5] = ["connections", "safe key exchange", "fully safe", "refused", "failed"];

/// A name from a peer, with nothing that a terminal or a browser would act on.
pub(super) fn printable(text: &str) -> String {
    let shown =
        |letter: char| if "'\"".contains(letter) { letter.into() } else { letter.escape_debug().to_string() };
    text.chars().map(shown).collect()
}

impl Counts {
    pub(super) fn cells(&self) -> [String; 5] {
        let [key_exchange, all] = self.shares().map(percent);
        [self.connections.to_string(), key_exchange, all, self.refused.to_string(), self.failed.to_string()]
    }
}

fn table(f: &mut fmt::Formatter<'_>, title: &str, rows: Vec<(String, &Counts)>) -> fmt::Result {
    let width = rows.iter().map(|(name, _)| name.chars().count()).fold(title.len(), usize::max).min(48);
    let rows = rows.into_iter().map(|(name, counts)| (name, counts.cells()));
    for (name, cells) in [(title.into(), COLUMNS.map(String::from))].into_iter().chain(rows) {
        write!(f, "{name:width$}")?;
        cells.iter().zip(COLUMNS).try_for_each(|(cell, column)| write!(f, "  {cell:>0$}", column.len()))?;
        writeln!(f)?;
    }
    writeln!(f)
}

impl Report {
    pub(super) fn conclusion(&self) -> Option<String> {
        let clients = self.clients.values().filter(|client| client.counts.would_refuse > 0).count();
        let count = |count: u64, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        self.level.map(|level| match self.total.would_refuse {
            _ if self.days.is_empty() => {
                format!("There are no handshakes by which to judge --require {level}.")
            }
            0 => format!("--require {level} would refuse nobody in these logs."),
            handshakes => format!(
                "--require {level} would refuse {} from {}.",
                count(handshakes, "handshake"),
                count(clients as u64, "client")
            ),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.days.iter().map(|(day, counts)| (day.clone(), counts));
        table(f, "day (UTC)", days.chain([("all".into(), &self.total)]).collect())?;
        let clients = self.ranked();
        let shown =
            clients.iter().take(CLIENTS_SHOWN).map(|(name, client)| (printable(name), &client.counts));
        table(f, "client", shown.collect())?;
        if let hidden @ 1.. = clients.len().saturating_sub(CLIENTS_SHOWN) {
            writeln!(f, "--json lists {hidden} more.\n")?;
        }
        self.conclusion().map_or(Ok(()), |conclusion| writeln!(f, "{conclusion}"))?;
        for (name, client) in clients.iter().filter(|(_, client)| client.counts.would_refuse > 0) {
            let reasons = printable(&Vec::from_iter(client.reasons.iter().cloned()).join("; "));
            let (name, count) = (printable(name), client.counts.would_refuse);
            let [last, seen] = client.last_days().map(printable);
            let until = if last == seen { String::new() } else { format!(" until {last}") };
            writeln!(f, "  {name}: {reasons} ({count}{until}, last seen {seen})")?;
        }
        self.caveats().iter().try_for_each(|caveat| writeln!(f, "{caveat}"))
    }
}
