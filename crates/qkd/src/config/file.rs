//! The configuration as it is written.

use serde::Deserialize;
use toml::{Spanned, Value};

pub type Text = Spanned<String>;
pub type Number = Spanned<i64>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(rename = "version")]
    _version: Number,
    pub sae_id: Text,
    #[serde(default)]
    pub mode: Mode,
    pub key_bits: Option<Number>,
    pub pad_bytes: Option<Number>,
    pub rekey_bytes: Option<Spanned<Value>>,
    pub rekey_interval: Option<Spanned<Value>>,
    pub timeout: Option<Text>,
    pub key_manager: KeyManager,
    pub peer: Spanned<Vec<Peer>>,
    pub reserve: Option<Reserve>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Keyed,
    Otp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyManager {
    pub url: Text,
    pub ca: Option<Text>,
    pub pinned_cert: Option<Text>,
    pub server_name: Option<Text>,
    pub cert: Text,
    pub key: Text,
    pub key_size: Option<Number>,
    pub keys_per_request: Option<Number>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub names: Spanned<Vec<Text>>,
    pub sae_id: Text,
    pub keys_per_second: Option<Number>,
    pub warn_below: Option<Number>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub dir: Text,
    pub key_file: Text,
    pub keys: Option<Number>,
    pub expiry: Option<Text>,
}
