//! The `kemward` command. It keeps only arguments, messages and the process; the libraries do the work.

mod args;
mod commands;
mod process;
mod ui;

use std::process::ExitCode;

use kemward_proxy::StandardError;

fn main() -> ExitCode {
    ui::diagnostics::print();
    let outcome = args::secrets::refuse_keys_in_arguments().and_then(|()| commands::run(args::parse()));
    StandardError::wait_until_written();
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}
