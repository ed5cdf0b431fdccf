//! Reads the configuration file and checks each setting.

mod file;

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kemward_pki::{ServerName, files};
use toml::{Spanned, Value};

use self::file::{Mode, Number, Text};
use crate::error::{Error, printable};
use crate::etsi::{self, Endpoint, Url};
use crate::keys::{MAX_TARGET_BYTES, MAX_WANTED_BYTES, MIN_PAD_BYTES};
use crate::text::Document;

const HOUR: Duration = Duration::from_secs(60 * 60);
const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
const MILLISECOND: Duration = Duration::from_millis(1);
const KEY_BITS: RangeInclusive<usize> = 256..=8 * MAX_WANTED_BYTES;

/// The key manager, the peers and how keys are used. `docs/experimental/qkd.md` describes the file.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) sae: String,
    pub(crate) key_bytes: usize,
    pub(crate) pad_bytes: usize,
    pub(crate) timeout: Duration,
    pub(crate) key_manager: Endpoint,
    pub(crate) peers: Vec<PeerConfig>,
    pub(crate) reserve: Option<ReserveConfig>,
    one_time_pad: bool,
    rekey_bytes: Option<u64>,
    rekey_interval: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct PeerConfig {
    pub names: Vec<String>,
    pub sae: String,
    pub keys_per_second: usize,
    pub warn_below: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct ReserveConfig {
    pub dir: PathBuf,
    pub key_file: PathBuf,
    pub target: usize,
    pub expiry: Duration,
}

impl Config {
    /// Reads a TOML file and the certificates that it names. Its paths are relative to its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Reader(Document::read(path.as_ref())?).config()
    }

    /// Whether data goes under a one-time pad.
    pub fn one_time_pad(&self) -> bool {
        self.one_time_pad
    }

    /// After how many bytes a connection takes a new key.
    pub fn rekey_bytes(&self) -> Option<u64> {
        self.rekey_bytes
    }

    /// After how long a connection takes a new key.
    pub fn rekey_interval(&self) -> Option<Duration> {
        self.rekey_interval
    }
}

/// Normalizes a name to the form that certificate verification reports.
pub(crate) fn canonical_name(name: &str) -> String {
    let name = name.trim();
    match name.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) if name.contains(':') => name.to_owned(),
        Err(_) => name.trim_end_matches('.').to_ascii_lowercase(),
    }
}

fn is_off(value: &Value) -> bool {
    matches!(value, Value::Integer(0) | Value::Boolean(false)) || value.as_str() == Some("off")
}

struct Reader<'a>(Document<'a>);

impl Reader<'_> {
    fn config(&self) -> Result<Config, Error> {
        let file: file::File = self.0.parse()?;
        let sae = self.sae(&file.sae_id)?;
        let key_bytes = self.bytes_of_bits("key_bits", &file.key_bits, KEY_BITS)?.unwrap_or(32);
        let timeout = file.timeout.as_ref().map(|text| self.duration("timeout", text, HOUR)).transpose()?;
        Ok(Config {
            key_bytes,
            pad_bytes: (self.number("pad_bytes", &file.pad_bytes, MIN_PAD_BYTES..=MAX_WANTED_BYTES)?)
                .unwrap_or(1024),
            timeout: timeout.unwrap_or(Duration::from_secs(2)),
            one_time_pad: file.mode == Mode::Otp,
            rekey_bytes: file.rekey_bytes.map_or(Ok(Some(100_000_000)), |value| self.rekey_bytes(&value))?,
            rekey_interval: file
                .rekey_interval
                .map_or(Ok(Some(HOUR)), |value| self.rekey_interval(&value))?,
            peers: self.peers(&file.peer, &sae)?,
            reserve: file.reserve.map(|reserve| self.reserve(&reserve, key_bytes)).transpose()?,
            key_manager: self.key_manager(&file.key_manager)?,
            sae,
        })
    }

    fn rekey_bytes(&self, value: &Spanned<Value>) -> Result<Option<u64>, Error> {
        match value.get_ref() {
            off if is_off(off) => Ok(None),
            Value::Integer(bytes @ 1..) => Ok(Some(bytes.unsigned_abs())),
            _ => Err(self.error(value, "rekey_bytes must be a number, such as 100_000_000, or \"off\"")),
        }
    }

    fn rekey_interval(&self, value: &Spanned<Value>) -> Result<Option<Duration>, Error> {
        match value.get_ref() {
            off if is_off(off) => Ok(None),
            Value::String(text) => {
                self.duration("rekey_interval", &Spanned::new(value.span(), text.clone()), YEAR).map(Some)
            }
            _ => Err(self.error(value, "rekey_interval must be a time, such as \"1h\", or \"off\"")),
        }
    }

    fn key_manager(&self, table: &file::KeyManager) -> Result<Endpoint, Error> {
        let url = Url::parse(table.url.get_ref()).map_err(|cause| self.error(&table.url, cause))?;
        let name = table.server_name.as_ref().map_or(url.host.as_str(), |name| name.get_ref());
        let server_name = ServerName::try_from(name.to_owned()).map_err(|_| {
            let cause = format!("\"{}\" is not a host name or an address", printable(name));
            self.error(table.server_name.as_ref().unwrap_or(&table.url), cause)
        })?;
        let certificates =
            |text| files::read_certificates(self.path(text)?).map_err(|cause| self.error(text, cause));
        let verifier = match (&table.ca, &table.pinned_cert) {
            (Some(ca), None) => {
                etsi::tls::trusting(certificates(ca)?).map_err(|cause| self.error(ca, cause))?
            }
            (None, Some(pinned)) => etsi::tls::pinned(certificates(pinned)?),
            (Some(_), Some(pinned)) => return Err(self.error(pinned, "give ca or pinned_cert, not both")),
            (None, None) => return Err(self.error(&table.url, "[key_manager] needs ca or pinned_cert")),
        };
        let chain = certificates(&table.cert)?;
        let key =
            files::read_private_key(self.path(&table.key)?).map_err(|cause| self.error(&table.key, cause))?;
        let tls = etsi::tls::client(verifier, chain, &key).map_err(|cause| {
            self.error(&table.key, format!("this key cannot be used with that cert: {cause}"))
        })?;
        Ok(Endpoint {
            url,
            server_name,
            tls,
            key_bytes: self.bytes_of_bits("key_size", &table.key_size, 64..=*KEY_BITS.end())?,
            per_request: self.number(
                "keys_per_request",
                &table.keys_per_request,
                1..=etsi::MAX_PER_REQUEST,
            )?,
        })
    }

    fn peers(&self, tables: &Spanned<Vec<file::Peer>>, own_sae: &str) -> Result<Vec<PeerConfig>, Error> {
        let (mut all_names, mut saes) = (HashSet::new(), HashSet::from([own_sae.to_owned()]));
        let mut peers = Vec::new();
        for table in tables.get_ref() {
            let sae = self.sae(&table.sae_id)?;
            if !saes.insert(sae.clone()) {
                return Err(self.error(&table.sae_id, "this side or another peer has that sae_id"));
            }
            let mut names = Vec::new();
            for typed in table.names.get_ref() {
                let name = canonical_name(typed.get_ref());
                if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err(self.error(typed, "a name is a DNS name, an IP address or a URI, in ASCII"));
                }
                if !all_names.insert(name.clone()) {
                    return Err(self.error(typed, format!("the name {} is listed twice", printable(&name))));
                }
                names.push(name);
            }
            if names.is_empty() {
                return Err(self.error(&table.names, "give a name that the peer's certificate holds"));
            }
            peers.push(PeerConfig {
                names,
                sae,
                keys_per_second: (self.number(
                    "keys_per_second",
                    &table.keys_per_second,
                    1..=1_000_000_000,
                )?)
                .unwrap_or(1000),
                warn_below: self.number("warn_below", &table.warn_below, 0..=1_000_000_000)?.unwrap_or(100),
            });
        }
        if peers.is_empty() { Err(self.error(tables, "add a [[peer]]")) } else { Ok(peers) }
    }

    fn reserve(&self, table: &file::Reserve, key_bytes: usize) -> Result<ReserveConfig, Error> {
        let most = MAX_TARGET_BYTES / key_bytes;
        let expiry = table.expiry.as_ref().map(|text| self.duration("expiry", text, YEAR)).transpose()?;
        Ok(ReserveConfig {
            dir: self.path(&table.dir)?,
            key_file: self.path(&table.key_file)?,
            target: self.number("keys", &table.keys, 1..=most)?.unwrap_or(most.min(32)),
            expiry: expiry.unwrap_or(24 * HOUR),
        })
    }

    fn sae(&self, text: &Text) -> Result<String, Error> {
        let id = text.get_ref();
        let is_plain = id.bytes().all(|byte| matches!(byte, b' '..=b'~')) && id.trim() == id;
        // An ID is a segment of a URL's path, where dots alone have a meaning.
        if !is_plain || id.len() > 255 || id.trim_matches('.').is_empty() {
            return Err(self.error(text, "an sae_id is 1 to 255 ASCII characters, with no space at its ends"));
        }
        Ok(id.clone())
    }

    fn path(&self, text: &Text) -> Result<PathBuf, Error> {
        if text.get_ref().is_empty() || text.get_ref().contains('\u{fffd}') {
            return Err(self.error(text, "the path is empty, or the file is not saved as UTF-8"));
        }
        let path = self.0.path.parent().unwrap_or(Path::new("")).join(text.get_ref());
        std::path::absolute(path).map_err(|cause| self.error(text, cause))
    }

    fn number(
        &self,
        name: &str,
        value: &Option<Number>,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, Error> {
        let Some(value) = value else { return Ok(None) };
        match usize::try_from(*value.get_ref()) {
            Ok(number) if range.contains(&number) => Ok(Some(number)),
            _ => Err(self.error(value, format!("{name} must be from {} to {}", range.start(), range.end()))),
        }
    }

    fn bytes_of_bits(
        &self,
        name: &str,
        value: &Option<Number>,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>, Error> {
        match (self.number(name, value, range)?, value) {
            (Some(bits), Some(value)) if !bits.is_multiple_of(8) => {
                Err(self.error(value, format!("{name} must be a multiple of 8")))
            }
            (bits, _) => Ok(bits.map(|bits| bits / 8)),
        }
    }

    fn duration(&self, name: &str, text: &Text, most: Duration) -> Result<Duration, Error> {
        let parsed = humantime::parse_duration(text.get_ref()).ok();
        parsed.filter(|time| (MILLISECOND..=most).contains(time)).ok_or_else(|| {
            let hours = most.as_secs() / HOUR.as_secs();
            self.error(
                text,
                format!("{name} must be a time such as \"500ms\" or \"2s\", from 1ms to {hours}h"),
            )
        })
    }

    fn error<T>(&self, value: &Spanned<T>, cause: impl std::fmt::Display) -> Error {
        self.0.error(value.span(), cause)
    }
}
