//! The arguments that several commands share, and the files that they name.

pub mod passphrase;
pub mod raw;
pub mod secrets;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Parses the command line, or exits with the usage.
pub fn parse<Cli: Parser>() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| with_valid_flags(error, &Cli::command()).exit())
}

/// Adds a command's flags to the error about one that it lacks.
fn with_valid_flags(mut error: clap::Error, cli: &clap::Command) -> clap::Error {
    let command = std::env::args_os()
        .skip(1)
        .fold(cli, |command, word| command.find_subcommand(word).unwrap_or(command));
    let flags: Vec<_> =
        command.get_arguments().filter_map(|arg| Some(format!("--{}", arg.get_long()?))).collect();
    if error.kind() == ErrorKind::UnknownArgument && !flags.is_empty() {
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![format!("the flags are {}", flags.join(", ")).into()]),
        );
    }
    error
}
