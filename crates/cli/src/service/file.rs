//! The file of `--config`. docs/production.md gives its format.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use clap::{Arg, ArgAction, Command, ValueHint};
use kemward_pki::files;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::RunFlags;
use super::layers::{self, Layer, Plan, RouteLayer, argument};
use crate::failure::{Failure, Result};
use crate::message::word;

const VERSION: &str = "1";
const COMMAND_LINE_ONLY: [&str; 2] = ["config", "check"];
/// These are settled before a client has said which route it wants.
const LISTENER_WIDE: [&str; 4] = ["listen", "accept-proxy", "handshake-timeout", "idle-timeout"];

#[derive(Clone, Copy, PartialEq)]
enum Level {
    File,
    Listener,
    Route,
}

#[derive(Default)]
struct Section {
    settings: Layer,
    place: String,
    children: Vec<Section>,
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    command: &'a Command,
}

/// A listener inherits from the top of the file and a route from its listener, and `typed` wins over all.
pub fn read(path: &Path, command: &Command, typed: &Layer) -> Result<Plan> {
    let text = files::read_text(path)?;
    // Text pasted from a web page has no-break spaces, which TOML allows only in strings and comments.
    let text = if DeTable::parse(&text).is_ok() { text } else { text.replace('\u{a0}', " ") };
    let reader = Reader { path, text: &text, command };
    let table = DeTable::parse(&text)
        .map_err(|error| reader.fault(error.span().unwrap_or_default(), error.message()))?;
    let mut file = reader.section(table.get_ref(), Level::File, word(path))?;
    if file.children.is_empty() {
        if file.settings.0.is_empty() {
            return Err(Failure::new(format_args!("{} has no settings", word(path))));
        }
        file.children.push(Section { place: word(path), ..Section::default() });
    }
    let routes = |listener: &Section| {
        let shared = file.settings.under(&listener.settings);
        let route = |own: &Layer, place: &String| RouteLayer {
            settings: shared.under(own).under(typed),
            matches_alpn: own.0.contains_key("alpn"),
            place: place.clone(),
        };
        // An inherited `to` is for the routes. To serve the rest with it would be a way round their rules.
        let serves_the_rest = listener.children.is_empty() || listener.settings.0.contains_key("to");
        let rest = serves_the_rest.then(|| route(&Layer::default(), &listener.place));
        listener.children.iter().map(|child| route(&child.settings, &child.place)).chain(rest).collect()
    };
    Ok(file.children.iter().map(routes).collect())
}

impl Reader<'_> {
    fn place(&self, span: Range<usize>) -> String {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", word(self.path))
    }

    fn fault(&self, span: Range<usize>, cause: impl Display) -> Failure {
        Failure::new(cause.to_string().replace(char::is_control, "?")).at(&self.place(span))
    }

    fn flags(&self) -> impl Iterator<Item = (&str, &Arg)> {
        let named = self.command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
        named.filter(|(flag, _)| !COMMAND_LINE_ONLY.contains(flag))
    }

    fn section(&self, table: &DeTable<'_>, level: Level, place: String) -> Result<Section> {
        let (mut section, process) = (Section { place, ..Section::default() }, layers::command::<RunFlags>());
        let has_routes = self.flags().any(|(flag, _)| flag == "server-name");
        for (spelled, value) in table {
            let key = spelled.get_ref().replace('_', "-");
            let refuse = |cause: &str| Err(self.fault(spelled.span(), format_args!("`{key}` {cause}")));
            match (key.as_str(), level) {
                ("version", Level::File)
                    if value.get_ref().as_integer().is_some_and(|number| number.as_str() == VERSION) => {}
                ("version", Level::File) => return refuse("must be 1 for this release of Kemward"),
                ("listener", Level::File) => section.children = self.sections(value, Level::Listener)?,
                ("route", Level::Listener) if has_routes => {
                    section.children = self.sections(value, Level::Route)?
                }
                ("route", _) => return refuse("belongs in a listener of serve, as [[listener.route]]"),
                (key, Level::Route) if LISTENER_WIDE.contains(&key) => {
                    return refuse("belongs in the listener, above its routes");
                }
                (key, Level::Listener | Level::Route)
                    if process.get_arguments().any(|arg| arg.get_long() == Some(key)) =>
                {
                    return refuse("is for the whole process, so it belongs at the top of the file");
                }
                (key, _) => {
                    let found = self.flags().find(|(flag, _)| *flag == key);
                    let (flag, arg) = found.ok_or_else(|| self.unknown(key, spelled.span()))?;
                    if section.settings.0.insert(flag.into(), self.arguments((flag, arg), value)?).is_some() {
                        return refuse("is set twice");
                    }
                }
            }
        }
        Ok(section)
    }

    fn sections(&self, value: &Spanned<DeValue<'_>>, level: Level) -> Result<Vec<Section>> {
        let read = |item: &Spanned<DeValue<'_>>| match item.get_ref() {
            DeValue::Table(table) => self.section(table, level, self.place(item.span())),
            _ => Err(self.fault(item.span(), "expected a table, such as [[listener]] or [[listener.route]]")),
        };
        items(value).iter().map(read).collect()
    }

    fn unknown(&self, key: &str, span: Range<usize>) -> Failure {
        let known = self.flags().map(|(flag, _)| flag).chain(["listener", "route", "version"]);
        let likeness = |flag: &&str| strsim::jaro_winkler(flag, &key.to_lowercase());
        let closest = known
            .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
            .filter(|flag| likeness(flag) > 0.8);
        let advice = closest.map_or("the keys are the flags that --help lists".into(), |flag| {
            format!("did you mean `{flag}`?")
        });
        self.fault(span, format_args!("unknown key `{key}`; {advice}"))
    }

    fn arguments(&self, (flag, arg): (&str, &Arg), value: &Spanned<DeValue<'_>>) -> Result<Vec<OsString>> {
        let refuse = |cause: &str| Err(self.fault(value.span(), format_args!("`{flag}` {cause}")));
        match (arg.get_action(), value.get_ref()) {
            (ArgAction::SetTrue, DeValue::Boolean(is_on)) => {
                Ok(Vec::from_iter(is_on.then(|| format!("--{flag}").into())))
            }
            (ArgAction::SetTrue, _) => refuse("is true or false, with no quotes"),
            // An empty `allow` reads as "nobody", and would let everybody in.
            _ if items(value).is_empty() => refuse("is an empty list; give it a value, or leave it out"),
            (ArgAction::Set, _) if items(value).len() > 1 => refuse("takes one value"),
            _ => items(value).iter().map(|item| self.argument((flag, arg), item)).collect(),
        }
    }

    fn argument(&self, (flag, arg): (&str, &Arg), item: &Spanned<DeValue<'_>>) -> Result<OsString> {
        let text = match item.get_ref() {
            DeValue::String(text) => text.as_ref(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
            DeValue::Float(number) => number.as_str(),
            _ => {
                return Err(self
                    .fault(item.span(), format_args!("`{flag}` takes text in quotes, or a decimal number")));
            }
        };
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let value = match text.strip_prefix("unix:") {
            Some(path) if flag == "to" && path.parse::<u16>().is_err() => {
                OsString::from_iter(["unix:".into(), folder.join(path).into_os_string()])
            }
            _ if arg.get_value_hint() == ValueHint::AnyPath && !text.is_empty() => folder.join(text).into(),
            _ => text.into(),
        };
        let alone = Arg::new("value")
            .long("value")
            .value_parser(arg.get_value_parser().clone())
            .value_delimiter(arg.get_value_delimiter());
        match Command::new("")
            .no_binary_name(true)
            .arg(alone)
            .try_get_matches_from([argument("value", &value)])
        {
            Ok(_) => Ok(argument(flag, value)),
            Err(error) => Err(self.fault(
                item.span(),
                layers::cause(&error).replace("'--value <value>'", &format!("`{flag}`")),
            )),
        }
    }
}

/// One value stands for a list of one.
fn items<'a, 'i>(value: &'a Spanned<DeValue<'i>>) -> &'a [Spanned<DeValue<'i>>] {
    match value.get_ref() {
        DeValue::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}
