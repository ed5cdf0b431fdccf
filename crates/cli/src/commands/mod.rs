//! The commands, a file or folder for each. `service` is both `serve` and `tunnel`.

mod algorithms;
mod ca;
mod cert;
mod connect;
mod enroll;
mod inspect;
mod kem;
mod key;
mod lab;
mod manual;
mod probe;
mod qkd;
mod report;
mod service;
mod signature;
mod stored;

use clap::{CommandFactory, Parser, Subcommand};
use kemward_proxy::config::{Serve, Tunnel};

use crate::ui::failure::Result;

/// Makes a service quantum-safe and shows that it is.
#[derive(Parser)]
#[command(name = "kemward", version)]
#[command(after_help = "Examples:
  kemward serve
  kemward probe example.com:443")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Accept TLS, and pass each connection to a backend or show what protects it
    #[command(after_help = "Examples:
  kemward serve
  kemward serve --listen 0.0.0.0:443 --to 127.0.0.1:8080 --cert web.pem --key web.key
  kemward serve --config /etc/kemward/serve.toml --check")]
    Serve(service::Service<Serve>),
    /// Accept plain TCP, and carry each connection to a server over TLS
    #[command(after_help = "Example:
  kemward tunnel --listen 127.0.0.1:5432 --to db.example:5433 --ca root.pem")]
    Tunnel(service::Service<Tunnel>),
    /// Copy standard input to a TLS server, and its reply to standard output
    Connect(connect::Connect),
    /// Find out how quantum-safe TLS servers are, and what would fix them
    Probe(probe::Probe),
    /// Read logs, and say who is quantum-safe and whom a stricter policy would refuse
    Report(report::Report),
    /// Run a certificate authority
    #[command(subcommand)]
    #[command(after_help = "Examples:
  kemward ca init ca
  kemward ca issue ca db.example --out server")]
    Ca(ca::Command),
    /// Check a certificate, or ask for one
    #[command(subcommand)]
    #[command(after_help = "Example:
  kemward cert verify server.pem --ca ca/root.pem")]
    Cert(cert::Command),
    /// Make and manage keys
    #[command(subcommand)]
    #[command(after_help = "Example:
  kemward key generate --algorithm ML-DSA-65 --out release.key")]
    Key(key::Command),
    /// Sign a file
    Sign(signature::Sign),
    /// Check the signature of a file
    Verify(signature::Verify),
    /// Share a secret with the holder of a KEM key
    #[command(subcommand)]
    #[command(after_help = "Example:
  kemward kem encapsulate --key bob.pub --out ciphertext --secret sent")]
    Kem(kem::Command),
    /// Encrypt a file or a pipe
    Encrypt(stored::Encrypt),
    /// Decrypt a Kemward file or an age file
    Decrypt(stored::Decrypt),
    /// Move encrypted files to new recipients
    Rewrap(stored::Rewrap),
    /// Put a 32-byte key into an HKEM envelope
    Wrap(stored::Wrap),
    /// Take the key out of an HKEM envelope
    Unwrap(stored::Unwrap),
    /// Explain a key, certificate or encrypted file, or take an inventory of a folder
    Inspect(inspect::Inspect),
    /// Simulate a quantum key distribution link, or show the state of one
    #[command(subcommand)]
    #[command(after_help = "Example:
  kemward qkd status --qkd-config sim/client.toml")]
    Qkd(qkd::Command),
    /// Repeat the papers' experiments on this machine, and write a page of plots
    Lab(lab::Lab),
    /// List the algorithms of this build, with their sizes and standing
    Algorithms(algorithms::Algorithms),
    /// Print a script that completes commands and flags in a shell
    Completions(manual::Completions),
    /// Write a manual page for each command
    Manual(manual::Manual),
}

pub fn run(cli: Cli) -> Result {
    match cli.command {
        Command::Serve(command) => command.run(service::serve_purpose),
        Command::Tunnel(command) => command.run(service::tunnel_purpose),
        Command::Probe(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Connect(command) => connect::run(command),
        Command::Ca(command) => ca::run(command),
        Command::Cert(command) => cert::run(command),
        Command::Key(command) => key::run(command),
        Command::Sign(command) => signature::sign(command),
        Command::Verify(command) => signature::verify(command),
        Command::Kem(command) => kem::run(command),
        Command::Encrypt(command) => command.run(),
        Command::Decrypt(command) => command.run(),
        Command::Rewrap(command) => command.run(),
        Command::Wrap(command) => command.run(),
        Command::Unwrap(command) => command.run(),
        Command::Inspect(command) => inspect::run(command),
        Command::Qkd(command) => qkd::run(command),
        Command::Lab(command) => command.run(),
        Command::Algorithms(command) => algorithms::run(command),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Manual(command) => command.run(Cli::command()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command, path: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let parts = help.lines().filter(|line| line.starts_with("  ")).flat_map(|line| line.split(" | "));
        let examples: Vec<_> = parts.map(str::trim).filter(|part| part.starts_with("kemward ")).collect();
        assert!(examples.iter().any(|example| example.starts_with(path)), "{path} has no example");
        for example in examples {
            let words = example.split_whitespace().take_while(|word| !word.starts_with(['<', '>', '#']));
            let words = words.map(|word| word.trim_matches('\''));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        for child in command.get_subcommands() {
            check_examples(child, &format!("{path} {}", child.get_name()));
        }
    }

    #[test]
    fn each_command_has_an_example_that_parses() {
        check_examples(&Cli::command(), "kemward");
    }
}
