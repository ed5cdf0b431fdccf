//! `kemward key`: making and managing keys.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

use crate::failure::Result;
use crate::ticket_keys;

#[derive(Subcommand)]
pub enum Command {
    /// Make a new key
    #[command(after_help = "Example:
  kemward key generate --algorithm ticket --out tickets.key")]
    Generate {
        /// The kind of key
        #[arg(long, value_name = "ALG", ignore_case = true)]
        algorithm: Algorithm,
        /// Where to write it, with mode 0600
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Replace FILE if it exists
        #[arg(long)]
        force: bool,
    },
    /// Move a file of ticket keys on by one key; tickets from before the previous rotation stop working
    Rotate {
        /// The file from `kemward key generate --algorithm ticket`
        file: PathBuf,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Algorithm {
    /// A ring of keys for `serve --ticket-keys`
    Ticket,
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Generate { algorithm: Algorithm::Ticket, out, force } => ticket_keys::generate(&out, force),
        Command::Rotate { file } => ticket_keys::rotate(&file),
    }
}
