//! Settings from the command line and from `--config`. Both are lists of flags, so one parser judges them.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::failure::{Failure, Result};

/// Each flag's arguments, by its name. A switch that is off has none.
#[derive(Clone, Default, PartialEq)]
pub struct Layer(pub BTreeMap<String, Vec<OsString>>);

/// The settings of one route, with all that it inherits.
#[derive(Clone, PartialEq)]
pub struct RouteLayer {
    pub settings: Layer,
    /// Whether its `alpn` is its own, and so decides which clients it gets.
    pub matches_alpn: bool,
    /// Where a message should send the reader. Empty for the command line.
    pub place: String,
}

/// Each listener's routes, of which there is at least one.
pub type Plan = Vec<Vec<RouteLayer>>;

pub fn command<Flags: Args>() -> Command {
    Flags::augment_args(Command::new("kemward").no_binary_name(true).disable_help_flag(true))
}

pub fn argument(flag: &str, value: impl Into<OsString>) -> OsString {
    OsString::from_iter([format!("--{flag}=").into(), value.into()])
}

/// What a parser's error says, without its usage text.
pub fn cause(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraph = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Layer {
    /// The flags that the user typed.
    pub fn typed(command: &Command, matches: &ArgMatches) -> Self {
        let given = |arg: &clap::Arg| {
            let (id, flag) = (arg.get_id().as_str(), arg.get_long()?);
            let values =
                matches.get_raw(id).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?;
            let takes_values = arg.get_action().takes_values();
            let spell = |value| if takes_values { argument(flag, value) } else { format!("--{flag}").into() };
            Some((flag.into(), values.map(spell).collect()))
        };
        Self(command.get_arguments().filter_map(given).collect())
    }

    /// These settings, except where `upper` has its own.
    pub fn under(&self, upper: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(upper.0.clone()).collect())
    }
}

impl RouteLayer {
    pub fn parse<Flags: Args + FromArgMatches>(&self) -> Result<Flags> {
        let matches = command::<Flags>().try_get_matches_from(self.settings.0.values().flatten());
        (matches.and_then(|matches| Flags::from_arg_matches(&matches)))
            .map_err(|error| Failure::new(cause(&error)).at(&self.place))
    }
}
