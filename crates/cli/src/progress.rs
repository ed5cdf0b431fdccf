//! A spinner for slow work, on a terminal only.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Work that ends within the first tick shows nothing.
const TICK: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Runs `work`, which must neither print nor prompt, and shows `doing` while it lasts.
pub fn spin<T>(doing: impl Display, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return work();
    }
    let doing = doing.to_string();
    std::thread::scope(|scope| {
        let (_working, ended) = channel();
        // The work goes on without a spinner if no thread can be had.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || draw(&doing, &ended));
        work()
    })
}

fn draw(doing: &str, ended: &Receiver<()>) {
    let show = |text: &str| drop(std::io::stderr().write_all(text.as_bytes()));
    let start = Instant::now();
    let frames = ['|', '/', '-', '\\'].into_iter().cycle();
    let mut has_drawn = false;
    for frame in frames.take_while(|_| ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)) {
        show(&format!("{CLEAR_LINE}{frame} {doing} ({:.1} s)", start.elapsed().as_secs_f32()));
        has_drawn = true;
    }
    if has_drawn {
        show(CLEAR_LINE);
    }
}
