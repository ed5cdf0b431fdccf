//! A spinner for slow work and a bar for long files, on a terminal only.

use std::fmt::Display;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Work that ends within the first tick shows nothing.
const TICK: Duration = Duration::from_millis(100);

/// It is hidden unless standard error is a terminal, and is cleared when it is dropped.
fn indicator(doing: impl Display, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well-formed");
    let style = style.tick_chars("|/-\\ ").progress_chars("=> ");
    ProgressBar::no_length()
        .with_style(style)
        .with_prefix(doing.to_string())
        .with_finish(ProgressFinish::AndClear)
}

/// Runs `work`, which must neither print nor prompt, and shows `doing` while it lasts.
pub fn spin<T>(doing: impl Display, work: impl FnOnce() -> T) -> T {
    let spinner = indicator(doing, "{spinner} {prefix} ({elapsed})");
    if spinner.is_hidden() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, ended) = channel::<()>();
        // The work goes on without a spinner if no thread can be had.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                spinner.tick();
            }
        });
        work()
    })
}

/// A bar that counts bytes, of `total` if that is known.
pub fn bytes(doing: impl Display, total: Option<u64>) -> ProgressBar {
    let Some(total) = total else { return indicator(doing, "{spinner} {prefix} {bytes} ({bytes_per_sec})") };
    sized(indicator(doing, "{prefix} [{bar:30}] {bytes} of {total_bytes}, {eta} left"), total)
}

/// A bar that counts to `total`.
pub fn steps(doing: impl Display, total: u64) -> ProgressBar {
    sized(indicator(doing, "{prefix} [{bar:30}] {pos} of {len}, {eta} left"), total)
}

/// A bar that shows what part of `total` is done.
pub fn share(doing: impl Display, total: u64) -> ProgressBar {
    sized(indicator(doing, "{prefix} [{bar:30}] {percent}%, {eta} left"), total)
}

fn sized(bar: ProgressBar, total: u64) -> ProgressBar {
    bar.update(|state| state.set_len(total));
    bar
}
