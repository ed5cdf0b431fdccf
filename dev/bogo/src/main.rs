//! The shim for BoGo, BoringSSL's protocol suite. The runner starts one for each case, with its flags.

mod exchange;
mod flags;
mod not_offered;
mod setup;

use std::io::Write;
use std::net::TcpStream;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use flags::Flags;
use setup::Shared;

/// Why a case ends early.
enum Stop {
    /// It needs a feature that Kemward does not offer.
    NotOffered(&'static str),
    /// The engine failed the connection, which the case may well expect.
    Tls(kemward_tls::Error),
    /// So did the transport, or a file was refused.
    Other(String),
    /// A flag was not understood or an expectation was not met. That fails even a case that expects an error.
    Broken(String),
}

type Result<T = ()> = std::result::Result<T, Stop>;

impl From<kemward_tls::Error> for Stop {
    fn from(error: kemward_tls::Error) -> Self {
        Self::Tls(error)
    }
}

fn other(error: impl std::fmt::Display) -> Stop {
    Stop::Other(error.to_string())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(std::ffi::OsString::into_encoded_bytes).collect();
    if arguments == [b"-is-handshaker-supported"] {
        println!("No");
        return ExitCode::SUCCESS;
    }
    let (status, message) = match run(&arguments) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Stop::NotOffered(feature)) => (89, format!("not offered: {feature}")),
        Err(Stop::Tls(error)) => (1, format!("{error:?}")),
        Err(Stop::Other(message)) => (1, message),
        Err(Stop::Broken(message)) => (90, message),
    };
    eprintln!("{message}");
    ExitCode::from(status)
}

fn run(arguments: &[Vec<u8>]) -> Result {
    let all = Flags::parse(arguments)?;
    not_offered::check(&all)?;
    let (shared, mut now) = (Shared::new(&all)?, SystemTime::now());
    for round in 0..=all.number("-resume-count").unwrap_or(0) {
        let flags = all.for_round(round > 0);
        let endpoint = shared.endpoint(&flags)?;
        let host = if flags.has("-ipv6") { "::1" } else { "127.0.0.1" };
        let mut socket =
            TcpStream::connect((host, flags.number("-port").unwrap_or(0) as u16)).map_err(other)?;
        socket.set_nodelay(true).map_err(other)?;
        socket.write_all(&flags.number("-shim-id").unwrap_or(0).to_le_bytes()).map_err(other)?;
        exchange::run(&flags, &endpoint, socket, (round > 0, now))?;
        now += Duration::from_secs(flags.number("-resumption-delay").unwrap_or(0));
    }
    Ok(())
}
