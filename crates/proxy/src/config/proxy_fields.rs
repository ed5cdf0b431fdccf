//! The value of `--proxy-fields`.

use super::value::Value;

/// What a PROXY protocol header holds besides the addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProxyFields {
    /// Nothing.
    None,
    /// All but the report's `quantum_safe` object.
    Tls,
    /// Every field.
    #[default]
    All,
}

impl Value for ProxyFields {
    fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "tls" => Ok(Self::Tls),
            "all" => Ok(Self::All),
            _ => Err("expected none, tls or all".into()),
        }
    }
}
