//! PKCS#11 URIs (RFC 7512). No message quotes a URI's query, since the PIN may be there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kemward_crypto::Secret;
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use crate::text::{self, PKCS11_SCHEME};

/// The attributes that choose a token (section 2.3).
const OF_TOKEN: [&str; 10] = [
    "token",
    "manufacturer",
    "model",
    "serial",
    "slot-id",
    "slot-description",
    "slot-manufacturer",
    "library-description",
    "library-manufacturer",
    "library-version",
];
const OTHERS: [&str; 7] = ["object", "id", "type", "module-path", "module-name", "pin-source", "pin-value"];

/// What a token must be, by the names of [`OF_TOKEN`].
pub(super) type TokenFilter = BTreeMap<&'static str, String>;

/// What a private key must be.
#[derive(Clone)]
pub(super) struct KeyFilter {
    pub label: Option<Vec<u8>>,
    pub id: Option<Vec<u8>>,
}

pub(super) struct Uri {
    pub module: PathBuf,
    pub token: TokenFilter,
    pub key: KeyFilter,
    pub pin: Option<Secret>,
    pub pin_file: Option<PathBuf>,
    /// The whole URI but for `pin-value`.
    pub without_pin: String,
}

impl Uri {
    pub fn parse(uri: &str) -> Result<Self, String> {
        let rest = uri.trim().get(PKCS11_SCHEME.len()..).unwrap_or_default();
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut values, mut kept) = (BTreeMap::new(), [Vec::new(), Vec::new()]);
        // Older tools put the query's attributes in the path, so each is taken in either place.
        let attributes = path.split(';').map(|one| (0, one)).chain(query.split('&').map(|one| (1, one)));
        for (part, attribute) in attributes.filter(|(_, attribute)| !attribute.is_empty()) {
            let (name, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            let known = OF_TOKEN.iter().chain(&OTHERS).find(|known| known.eq_ignore_ascii_case(name));
            let Some(&name) = known.filter(|_| attribute.contains('=')) else {
                return Err(unknown(name, values.contains_key("pin-value")));
            };
            if name != "pin-value" {
                if value.to_ascii_lowercase().contains("pin-value") || part == 1 && value.contains(';') {
                    return Err("`;` joins the attributes before the `?`, and `&` those after it".into());
                }
                kept[part].push(attribute);
            }
            if values.insert(name, decode(name, value)?).is_some() {
                return Err(format!("{name} is given twice"));
            }
        }

        let pin = values.remove("pin-value").map(|pin| Secret::new(&pin));
        let mut bytes = |name| values.remove(name).map(|value| value.to_vec());
        let key = KeyFilter { label: bytes("object"), id: bytes("id") };
        let mut token = TokenFilter::new();
        for (name, value) in values {
            token
                .insert(name, String::from_utf8(value.to_vec()).map_err(|_| format!("{name} is not UTF-8"))?);
        }
        if token.remove("type").is_some_and(|kind| !kind.eq_ignore_ascii_case("private")) {
            return Err("it must name a private key, so write type=private or leave the type out".into());
        }
        token.remove("module-name");
        let module = token.remove("module-path").ok_or(
            "it lacks the token's library; add it, as in ?module-path=/usr/lib/softhsm/libsofthsm2.so",
        )?;
        let pin_file = token.remove("pin-source").map(|source| {
            let file = source.strip_prefix("file://").or(source.strip_prefix("file:"));
            absolute("pin-source", file.unwrap_or(&source))
        });
        if pin.is_some() && pin_file.is_some() {
            return Err("it has both pin-value and pin-source; keep one".into());
        }
        let [path, query] = [kept[0].join(";"), kept[1].join("&")];
        Ok(Self {
            module: absolute("module-path", &module)?,
            token,
            key,
            pin,
            pin_file: pin_file.transpose()?,
            without_pin: format!("{PKCS11_SCHEME}{path}?{query}").trim_end_matches('?').into(),
        })
    }
}

fn unknown(name: &str, may_be_pin: bool) -> String {
    match may_be_pin || name.to_ascii_lowercase().contains("pin") {
        true => "an attribute is unknown; in pin-value, write & as %26, ; as %3B and ? as %3F".into(),
        false => format!("\"{}\" is not a NAME=VALUE attribute of RFC 7512", text::printable(name)),
    }
}

fn decode(name: &str, value: &str) -> Result<Zeroizing<Vec<u8>>, String> {
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|two| two.bytes().all(|b| b.is_ascii_hexdigit()));
    if !value.split('%').skip(1).all(is_escape) {
        return Err(format!("in {name}, a % lacks its two hexadecimal digits; write % itself as %25"));
    }
    // With room for all of it, the buffer never moves and leaves no copy of a PIN.
    let mut bytes = Zeroizing::new(Vec::with_capacity(value.len()));
    bytes.extend(percent_decode_str(value));
    Ok(bytes)
}

/// A URI is kept and used again from other folders, and the loader would search for a bare name.
fn absolute(name: &str, path: &str) -> Result<PathBuf, String> {
    Some(PathBuf::from(path))
        .filter(|path| path.is_absolute())
        .ok_or_else(|| format!("{name} must be the absolute path of a file"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn values_are_percent_decoded_and_the_pin_is_left_out() {
        let path = "token=My%20token;object=a%3Bb;id=%00%fF;type=private";
        let uri = Uri::parse(&format!("PKCS11:{path}?pin-value=1%262&module-path=/a%20b.so")).unwrap();
        assert_eq!(uri.token, [("token", "My token".into())].into());
        assert_eq!((uri.key.label.unwrap(), uri.key.id.unwrap()), (b"a;b".into(), vec![0, 255]));
        assert_eq!((uri.module, uri.pin.unwrap().expose()), ("/a b.so".into(), &b"1&2"[..]));
        assert_eq!(uri.without_pin, format!("pkcs11:{path}?module-path=/a%20b.so"));
        let old = Uri::parse("pkcs11:pin-value=12;object=a?module-path=/m").unwrap();
        assert_eq!(old.without_pin, "pkcs11:object=a?module-path=/m");
        for source in ["/pin", "file:/pin", "file:///pin"] {
            let uri = Uri::parse(&format!("pkcs11:?module-path=/m&pin-source={source}")).unwrap();
            assert_eq!(uri.pin_file.unwrap(), Path::new("/pin"));
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_part_of_the_pin_is() {
        for (uri, cause) in [
            ("token=a?pin-value=s3cret", "lacks the token's library"),
            ("?module-path=m.so&pin-value=s3cret", "module-path must be the absolute"),
            ("?module-path=/m&pin-source=|/bin/ask", "pin-source must be the absolute"),
            ("?module-path=/m&pin-source=/p&pin-value=s3cret", "keep one"),
            ("label=a?module-path=/m", "\"label\" is not"),
            ("token?module-path=/m", "\"token\" is not"),
            ("id=1;id=2?module-path=/m", "id is given twice"),
            ("type=cert?module-path=/m", "private key"),
            ("token=%ff?module-path=/m", "not UTF-8"),
            ("?module-path=/m&pin-value=s3cret%", "%25"),
            ("?module-path=/m&pin-value=a&s3cret", "%26"),
            ("?module-path=/m&pin-value:s3cret", "unknown"),
            ("?module-path=/m;pin-value=s3cret", "joins"),
            ("?module-path=/m?pin-value=s3cret", "joins"),
            ("token=a&pin-value=s3cret?module-path=/m", "joins"),
            ("token=a;pin=s3cret?module-path=/m", "unknown"),
        ] {
            let uri = format!("pkcs11:{uri}");
            let message = format!("{}: {}", text::path(Path::new(&uri)), Uri::parse(&uri).err().unwrap());
            assert!(message.contains(cause) && !message.contains("s3cret"), "{message}");
        }
    }
}
