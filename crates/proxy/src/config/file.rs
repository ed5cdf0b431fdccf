//! The TOML file of `--config`. docs/reference/configuration.md gives its format.

use std::collections::HashSet;
use std::fmt::Display;
use std::iter;
use std::ops::Range;
use std::path::Path;

use serde::de::value::MapDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::plan::check_in_route;
use super::{Config, Error, Key, Listener, Process, Result, Route, Rules, Settings, spelled};

const VERSION: i64 = 1;

/// One line of a table. `key` has `_` for each `-`.
struct Entry<'a, 'i> {
    key: String,
    span: Range<usize>,
    value: &'a Spanned<DeValue<'i>>,
}

struct Reader<'a> {
    path: &'a Path,
    line_starts: Vec<usize>,
    /// The settings of the role.
    keys: Vec<Key>,
}

/// Parses `text`, which is what `path` holds.
pub(crate) fn parse<S: Rules>(path: &Path, text: &str) -> Result<Config<S>> {
    let line_starts = iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let reader = Reader { path, line_starts, keys: S::keys() };
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        // A no-break space is invisible in an editor, so the parser's own message would not help.
        let has_no_break_space =
            text.lines().nth(reader.line(&span) - 1).is_some_and(|line| line.contains('\u{a0}'));
        let advice = "; the line has a no-break space (U+00A0), which must be replaced with a plain space";
        reader.error(&span, [error.message(), if has_no_break_space { advice } else { "" }].concat())
    })?;
    let mut config = Config::<S>::default();
    for entry in reader.entries(table.get_ref())? {
        match entry.key.as_str() {
            "version" => reader.check_version(&entry)?,
            "listener" => {
                config.listeners = reader.tables(entry.value)?.map(|table| reader.listener(table)).collect()
            }
            key if Process::keys().contains(&key) => {
                config.error = config.error.or(reader.set(&mut config.process, &entry).err())
            }
            _ => reader.set_in_role(&mut config.settings, &entry)?,
        }
    }
    if config.error.is_none()
        && config.listeners.is_empty()
        && config.settings == S::default()
        && config.process == Process::default()
    {
        return Err(Error::file(format_args!("{} has no settings", path.display())));
    }
    Ok(config)
}

impl Reader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        self.line_starts.partition_point(|&start| start <= span.start)
    }

    fn location(&self, span: &Range<usize>) -> String {
        format!("{}, line {}", self.path.display(), self.line(span))
    }

    fn error(&self, span: &Range<usize>, cause: impl Display) -> Error {
        Error::file(cause).at(&self.location(span))
    }

    fn refuse<T>(&self, entry: &Entry<'_, '_>, cause: &str) -> Result<T> {
        Err(self.error(&entry.span, format_args!("`{}` {cause}", spelled(&entry.key))))
    }

    fn entries<'a, 'i>(&self, table: &'a DeTable<'i>) -> Result<Vec<Entry<'a, 'i>>> {
        let mut seen = HashSet::new();
        let entry = |(key, value): (&Spanned<_>, _)| {
            let entry = Entry {
                key: str::replace(AsRef::<str>::as_ref(key.get_ref()), '-', "_"),
                span: key.span(),
                value,
            };
            if seen.insert(entry.key.clone()) { Ok(entry) } else { self.refuse(&entry, "is set twice") }
        };
        table.iter().map(entry).collect()
    }

    /// Each table with its location. One table stands for a list of one.
    fn tables<'a, 'i>(
        &self,
        value: &'a Spanned<DeValue<'i>>,
    ) -> Result<impl Iterator<Item = (&'a DeTable<'i>, String)>> {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| &items[..]);
        let table = |item: &'a Spanned<DeValue<'i>>| match item.get_ref().as_table() {
            Some(table) => Ok((table, self.location(&item.span()))),
            None => {
                Err(self.error(&item.span(), "expected a table, such as [[listener]] or [[listener.route]]"))
            }
        };
        items.iter().map(table).collect::<Result<Vec<_>>>().map(Vec::into_iter)
    }

    fn check_version(&self, entry: &Entry<'_, '_>) -> Result {
        match entry.value.get_ref().as_integer().map(|number| number.as_str().parse()) {
            Some(Ok(VERSION)) => Ok(()),
            _ => self.refuse(entry, "must be 1 for this release of Kemward"),
        }
    }

    /// Reads on after an error, since only the address tells which running listener the error belongs to.
    fn listener<S: Rules>(&self, (table, location): (&DeTable<'_>, String)) -> Listener<S> {
        let mut listener = Listener::<S> { location, ..Listener::default() };
        let mut read = |entry: &Entry<'_, '_>| match entry.key.as_str() {
            "route" if S::HAS_ROUTES => {
                listener.routes =
                    self.tables(entry.value)?.map(|table| self.route(table)).collect::<Result<_>>()?;
                Ok(())
            }
            _ => self.set_in_role(&mut listener.settings, entry),
        };
        let outcome =
            self.entries(table).and_then(|entries| entries.iter().map(&mut read).fold(Ok(()), Result::and));
        Listener { error: outcome.err(), ..listener }
    }

    fn route<S: Rules>(&self, (table, location): (&DeTable<'_>, String)) -> Result<Route<S>> {
        let mut settings = S::default();
        for entry in self.entries(table)? {
            check_in_route(&entry.key).map_err(|error| error.at(&self.location(&entry.span)))?;
            self.set_in_role(&mut settings, &entry)?;
        }
        Ok(Route { settings, location })
    }

    fn set_in_role<S: Rules>(&self, settings: &mut S, entry: &Entry<'_, '_>) -> Result {
        match entry.key.as_str() {
            key if self.keys.contains(&key) => self.set(settings, entry),
            "route" => self.refuse(entry, "belongs in a listener of serve, as [[listener.route]]"),
            key if key == "version" || Process::keys().contains(&key) => {
                self.refuse(entry, "is for the whole process, so it belongs at the top of the file")
            }
            _ => Err(self.unknown(entry)),
        }
    }

    /// One key goes to serde at a time, so that a mistake gets its own line.
    fn set<S: Settings>(&self, settings: &mut S, entry: &Entry<'_, '_>) -> Result {
        let key = spelled(&entry.key);
        let mut one = S::deserialize(MapDeserializer::new(iter::once((key.as_str(), entry.value.clone()))))
            .map_err(|error: toml::de::Error| {
            self.error(&entry.span, format_args!("`{key}`: {}", error.message()))
        })?;
        // This one is standard output, and no path.
        if (key.as_str(), entry.value.get_ref().as_str()) != ("log", Some("-")) {
            one.relative_to(self.path.parent().unwrap_or(Path::new("")));
        }
        settings.overlay(&one);
        Ok(())
    }

    fn unknown(&self, entry: &Entry<'_, '_>) -> Error {
        let known = self.keys.iter().copied().chain(Process::keys()).chain(["listener", "route", "version"]);
        let likeness = |key: &&str| strsim::jaro_winkler(key, &entry.key.to_lowercase());
        let closest = known
            .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
            .filter(|key| likeness(key) > 0.8);
        let advice = closest.map_or("the keys are the flags that --help lists".into(), |key| {
            format!("did you mean `{}`?", spelled(key))
        });
        self.error(&entry.span, format_args!("unknown key `{}`; {advice}", spelled(&entry.key)))
    }
}
