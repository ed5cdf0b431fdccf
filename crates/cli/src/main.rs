//! The `kemward` command.

mod ca;
mod connect;
mod failure;
mod flags;
mod key;
mod key_log;
mod listen;
mod lock;
mod message;
mod passphrase;
mod progress;
mod serve;
mod session_file;
mod ticket_keys;
mod tunnel;
mod valkey;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Makes a service quantum-safe and shows that it is.
#[derive(Parser)]
#[command(name = "kemward", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Accept TLS, and pass each connection to a backend or show what protects it
    Serve(serve::Serve),
    /// Accept plain TCP, and carry each connection to a server over TLS
    Tunnel(tunnel::Tunnel),
    /// Copy standard input to a TLS server, and its reply to standard output
    Connect(connect::Connect),
    /// Run a certificate authority
    #[command(subcommand)]
    Ca(ca::Command),
    /// Make and manage keys
    #[command(subcommand)]
    Key(key::Command),
}

fn run(command: Command) -> failure::Result {
    match command {
        Command::Serve(command) => serve::run(command),
        Command::Tunnel(command) => tunnel::run(command),
        Command::Connect(command) => connect::run(command),
        Command::Ca(command) => ca::run(command),
        Command::Key(command) => key::run(command),
    }
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
