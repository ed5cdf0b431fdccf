//! The report as one page, with no scripts and nothing to fetch.

use super::table::{COLUMNS, printable};
use super::{Counts, Report, percent};

const CLIENTS_SHOWN: usize = 200;
const CHART: (f64, f64) = (840.0, 200.0);
const DAY_LABELS: usize = 7;

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn parts(counts: &Counts) -> [(&'static str, u64); 3] {
    [("safe", counts.quantum_safe), ("partly", counts.key_exchange_only), ("classical", counts.classical)]
}

fn table<'a>(title: &str, rows: impl Iterator<Item = (&'a String, &'a Counts)>) -> String {
    let row = |(name, counts): (&String, &Counts)| {
        let bar =
            parts(counts).map(|(class, count)| format!("<i class={class} style=flex:{count}></i>")).concat();
        format!(
            "<tr><th>{}<td><span class=bar>{bar}</span><td>{}\n",
            escape(name),
            counts.cells().join("<td>")
        )
    };
    format!(
        "<table><tr><th>{title}<th><th>{}\n{}</table>\n",
        COLUMNS.join("<th>"),
        rows.map(row).collect::<String>()
    )
}

impl Report {
    /// A page with charts.
    pub fn html(&self) -> String {
        let ([key_exchange, all], clients) = (self.total.shares().map(percent), self.ranked());
        let mut body = format!(
            "<div class=figures><p><b>{}</b>connections<p><b>{key_exchange}</b>with a quantum-safe key exchange\
             <p><b>{all}</b>with quantum-safe authentication too</div>\n",
            self.total.connections
        );
        body.extend(self.caveats().iter().map(|caveat| format!("<p class=note>{caveat}\n")));
        if let Some(conclusion) = self.conclusion() {
            body += &format!("<h2>{conclusion}</h2>\n");
        }
        if self.total.would_refuse > 0 {
            body += "<table><tr><th>Client<th class=text>why<th>handshakes<th>until<th>last seen\n";
            for (name, client) in clients.iter().filter(|(_, client)| client.counts.would_refuse > 0) {
                let reasons =
                    client.reasons.iter().map(|reason| escape(reason)).collect::<Vec<_>>().join("<br>");
                let (name, count) = (escape(name), client.counts.would_refuse);
                let [last, seen] = client.last_days().map(escape);
                body += &format!("<tr><th>{name}<td class=text>{reasons}<td>{count}<td>{last}<td>{seen}\n");
            }
            body += "</table>\n";
        }
        body += &format!(
            "<h2>By day</h2>\n<p class=legend><i class=safe></i>fully quantum-safe<i class=partly></i>key exchange only\
             <i class=classical></i>classical\n{}{}<h2>By client</h2>\n{}",
            self.chart(),
            table("Day (UTC)", self.days.iter()),
            table("Client", clients.iter().take(CLIENTS_SHOWN).map(|(name, client)| (*name, &client.counts))),
        );
        if let hidden @ 1.. = clients.len().saturating_sub(CLIENTS_SHOWN) {
            body += &format!("<p class=note>--json lists {hidden} more.\n");
        }
        include_str!("report.html").replace("<!-- report -->", &body)
    }

    fn chart(&self) -> String {
        let ((width, height), mut shapes) = (CHART, String::new());
        for share in [0, 50, 100] {
            let y = height * f64::from(100 - share) / 100.0;
            shapes += &format!(
                "<path d='M0 {y}H{width}'/><text x=-8 y={} text-anchor=end>{share}%</text>",
                y + 4.0
            );
        }
        let step = (width / self.days.len().max(1) as f64).min(width / DAY_LABELS as f64);
        for (index, (day, counts)) in self.days.iter().enumerate() {
            let (left, mut top, day) = (step * index as f64, height, escape(day));
            for (class, count) in parts(counts) {
                let tall = height * counts.share(count).unwrap_or(0.0);
                top -= tall;
                shapes += &format!(
                    "<rect class={class} x={:.1} y={top:.1} width={:.1} height={tall:.1}><title>{day}: {count}</title></rect>",
                    left + 0.1 * step,
                    0.8 * step
                );
            }
            if index % self.days.len().div_ceil(DAY_LABELS) == 0 {
                shapes += &format!(
                    "<text x={:.1} y={} text-anchor=middle>{day}</text>",
                    left + step / 2.0,
                    height + 20.0
                );
            }
        }
        format!(
            "<svg viewBox='-50 -10 {} {}' role=img aria-label='The share of connections by day'>{shapes}</svg>\n",
            width + 70.0,
            height + 40.0
        )
    }
}
