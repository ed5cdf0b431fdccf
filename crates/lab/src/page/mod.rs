//! index.html: one page, with no scripts and nothing to fetch.

mod plot;
mod table;

use crate::published::Published;
use crate::results::{Figure, Finished, Machine, Results};

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Formats a value with about three significant digits, and with commas between thousands.
fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 1000.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        _ => 2,
    };
    let text = format!("{value:.decimals$}");
    let (whole, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
    let digits = |(index, digit): (usize, char)| {
        let starts_group = index > usize::from(value < 0.0) && (whole.len() - index).is_multiple_of(3);
        if starts_group { format!(",{digit}") } else { digit.into() }
    };
    whole.char_indices().map(digits).collect::<String>() + rest
}

/// The distinct names, in the order of their first appearance.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    names.fold(Vec::new(), |mut seen, name| {
        seen.extend((!seen.contains(&name.as_str())).then_some(name.as_str()));
        seen
    })
}

pub fn render(results: &Results) -> String {
    let Machine { kemward, optimized, research, fips, cpu, cores, memory, system } = &results.machine;
    let builds = [(*research, ", research build"), (*fips, ", FIPS build")]
        .map(|(is_so, what)| if is_so { what } else { "" })
        .concat();
    let machine = format!(
        "Kemward {kemward}{builds}, on {cores} cores of {cpu}, {memory}, {system}. Started {}, with seed {}.",
        results.started, results.seed
    );
    let mut body = format!("<p>{}\n", escape(&machine));
    let is_relayed = results.link.as_ref().is_some_and(|link| link.kind == crate::network::Emulation::Relay);
    body.extend(results.link.iter().map(|link| {
        format!("<p{}>{}\n", if is_relayed { " class=warning" } else { "" }, escape(&link.description))
    }));
    let warnings = [
        (results.quick, "This is a quick run: a subset of the cases, with few samples."),
        (!optimized, "This build is not optimized, so its times mean little. Build with --release."),
    ];
    body.extend(
        warnings
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, warning)| format!("<p class=warning>{warning}\n")),
    );
    body += "<nav>";
    body.extend(
        results
            .experiments
            .iter()
            .map(|Finished { name, title, .. }| format!("<a href=#{name}>{title}</a>\n")),
    );
    body += "</nav>\n";
    body.extend(results.experiments.iter().map(section));
    include_str!("page.html").replace("<!-- results -->", &body)
}

fn section(Finished { name, title, seconds, outcome }: &Finished) -> String {
    let mut html = format!("<section id={name}><h2>{title} <small>{name}, {seconds:.0} s</small></h2>\n");
    html += &match &outcome.skipped {
        Some(reason) => format!("<p class=warning>{}\n", escape(reason)),
        None => format!("<p>{}\n", escape(&outcome.method)),
    };
    for claim in &outcome.claims {
        let (class, verdict) =
            if claim.holds { ("holds", "Holds here") } else { ("fails", "Does not hold here") };
        let [source, said, found] = [claim.source, claim.claim, &claim.found].map(escape);
        html += &format!(
            "<p class='claim {class}'><b>{verdict}</b><span><cite>{source}:</cite> {said}<br>{found}</span>\n"
        );
    }
    html.extend(outcome.figures.iter().map(figure));
    html + "</section>\n"
}

fn figure(figure: &Figure) -> String {
    let mut html = format!(
        "<div class=figure id={}><h3>{} <small>{}</small></h3>\n",
        figure.id,
        escape(&figure.title),
        figure.unit
    );
    if !figure.note.is_empty() {
        html += &format!("<p class=note>{}\n", escape(figure.note));
    }
    html += &plot::draw(figure);
    html += &table::measured(figure);
    html.extend(figure.published.iter().map(|published: &Published| table::published(figure, published)));
    html + "</div>\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_grouped_and_rounded() {
        assert_eq!(
            [1234567.8, -123.44, -1234.0, 0.256, 72.0].map(super::number),
            ["1,234,568", "-123.4", "-1,234", "0.26", "72"]
        );
    }
}
