//! The injected faults, and the file that changes them while the simulator runs.

use std::path::PathBuf;
use std::time::Duration;

use kemward_pki::files;
use serde::Deserialize;
use toml::Spanned;

use super::SAES;
use crate::Error;
use crate::text::Document;

/// What goes wrong at both key managers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Faults {
    /// Every request gets 503.
    pub outage: bool,
    /// How long each request waits.
    pub delay: Duration,
    /// How many of the next `dec_keys` replies hold wrong keys. `u64::MAX` stands for all.
    pub mismatch: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u64>,
    #[serde(default)]
    outage: bool,
    delay: Option<Spanned<String>>,
    mismatch: Option<Spanned<toml::Value>>,
    only: Option<Spanned<String>>,
    rate: Option<u64>,
}

#[derive(Default)]
struct Settings {
    faults: Faults,
    only: Option<usize>,
    rate: Option<u64>,
}

pub(super) struct FaultsFile {
    path: PathBuf,
    text: String,
    settings: Settings,
}

impl FaultsFile {
    pub fn create(path: PathBuf, faults: &Faults) -> Result<Self, Error> {
        let (outage, delay) = (faults.outage, humantime::format_duration(faults.delay));
        let mismatch = i64::try_from(faults.mismatch).map_or("true".into(), |count| count.to_string());
        let text =
            format!(include_str!("faults.toml.in"), outage = outage, delay = delay, mismatch = mismatch);
        files::write_public(&path, text.as_bytes())?;
        Ok(Self { path, text, settings: Settings { faults: faults.clone(), ..Settings::default() } })
    }

    /// Reads the file again. Without one there are no faults, and a wrong one changes nothing.
    pub fn refresh(&mut self) {
        let document =
            Document::read(&self.path).unwrap_or(Document { path: &self.path, text: String::new() });
        if document.text == self.text {
            return;
        }
        match parse(&document) {
            Ok(settings) => {
                self.settings = settings;
                tracing::info!("faults.toml has changed, and is in force");
            }
            Err(error) => tracing::warn!("{error}; the faults stay as they were"),
        }
        self.text = document.text;
    }

    pub fn faults(&self, side: usize) -> Faults {
        let applies = self.settings.only.is_none_or(|only| only == side);
        if applies { self.settings.faults.clone() } else { Faults::default() }
    }

    pub fn rate(&self) -> Option<u64> {
        self.settings.rate
    }

    pub fn take_mismatch(&mut self, side: usize) -> bool {
        let is_due = self.faults(side).mismatch > 0;
        self.settings.faults.mismatch -= u64::from(is_due);
        is_due
    }
}

fn parse(document: &Document<'_>) -> Result<Settings, Error> {
    let file: File = document.parse()?;
    let delay = file.delay.map(|text| {
        humantime::parse_duration(text.get_ref())
            .map_err(|_| document.error(text.span(), "delay must be a time, such as \"500ms\""))
    });
    let mismatch = file.mismatch.map(|value| match *value.get_ref() {
        toml::Value::Boolean(all) => Ok(if all { u64::MAX } else { 0 }),
        toml::Value::Integer(count @ 0..) => Ok(count.unsigned_abs()),
        _ => Err(document.error(value.span(), "mismatch must be a count, true or false")),
    });
    let only = file.only.map(|name| {
        (SAES.iter().position(|sae| sae == name.get_ref()))
            .ok_or_else(|| document.error(name.span(), "only must be \"client\" or \"server\""))
    });
    let faults = Faults {
        outage: file.outage,
        delay: delay.transpose()?.unwrap_or_default(),
        mismatch: mismatch.transpose()?.unwrap_or_default(),
    };
    Ok(Settings { faults, only: only.transpose()?, rate: file.rate })
}
