//! Messages on standard error.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use kemward_proxy::StandardError;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

/// Prints a line in one write. A closed standard error is no failure.
pub fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {warning}"));
}

/// A path as one word of a shell command, with no control characters.
pub fn word(path: &Path) -> String {
    let text = path.to_string_lossy().replace(char::is_control, "?");
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-+:@".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Prints the warnings and notices of Kemward's libraries as the command prints its own.
pub fn print_diagnostics() {
    let lines = tracing_subscriber::fmt::layer().event_format(Plain).with_writer(|| StandardError);
    let ours = Targets::new().with_target("kemward", Level::INFO);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));
}

struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N>
    for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if *event.metadata().level() <= Level::WARN {
            line.write_str("warning: ")?;
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
