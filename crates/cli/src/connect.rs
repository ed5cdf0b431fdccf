//! `kemward connect`: one TLS connection on standard input and output.

use std::path::PathBuf;
use std::{fs, io};

use clap::Args;
use kemward_proxy::Target;

use crate::failure::{Failure, Result};
use crate::flags::ClientFlags;
use crate::message::word;

#[derive(Args)]
#[command(after_help = "Example:
  printf 'GET / HTTP/1.0\\r\\n\\r\\n' | kemward connect localhost:8443 --ca root.pem --report report.json")]
pub struct Connect {
    /// The TLS server
    #[arg(value_name = "HOST:PORT")]
    target: Target,
    /// Write the protection report to FILE as JSON, whatever the outcome
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    client: ClientFlags,
}

pub fn run(Connect { target, report, client }: Connect) -> Result {
    let mut written = false;
    let write_report = |json: &[u8]| match &report {
        // A correction can replace a file's object, but a pipe would get two.
        Some(path) if !std::mem::replace(&mut written, true) || path.is_file() => fs::write(path, json)
            .map_err(|error| io::Error::other(format!("cannot write the report {}: {error}", word(path)))),
        _ => Ok(()),
    };
    kemward_proxy::connect(&client.client(target)?, client.tls.limits(), write_report).map_err(|fault| {
        match fault.hint() {
            Some(hint) => Failure::new(&fault).hint(hint),
            None => Failure::new(fault),
        }
    })
}
