//! The `kemward` command.

mod ca;
mod failure;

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
    /// Run a certificate authority
    #[command(subcommand)]
    Ca(ca::Command),
}

fn run(command: Command) -> failure::Result {
    match command {
        Command::Ca(command) => ca::run(command),
    }
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
