//! The life of a process that serves: its passed sockets, its signals, and its notices to systemd.

mod activation;
mod systemd;

use std::io;

use kemward_proxy::Proxy;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub use self::activation::passed_sockets;

/// Reloads at SIGHUP, and drains at SIGINT or SIGTERM until a second one. `on_ready` runs once the signals are handled.
pub fn serve_until_signal(proxy: Proxy, on_ready: impl FnOnce(&Proxy)) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    on_ready(&proxy);
    systemd::notify("READY=1");
    signals.forever().take_while(|signal| *signal == SIGHUP).for_each(|_| proxy.reload());
    systemd::notify("STOPPING=1");
    proxy.shut_down(|| signals.pending().any(|signal| signal != SIGHUP));
    Ok(())
}

/// Returns at SIGINT or SIGTERM, for a server that has nothing to reload. `on_ready` runs once the signals are handled.
pub fn wait_for_stop(on_ready: impl FnOnce()) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    on_ready();
    systemd::notify("READY=1");
    signals.forever().find(|signal| *signal != SIGHUP);
    systemd::notify("STOPPING=1");
    Ok(())
}
