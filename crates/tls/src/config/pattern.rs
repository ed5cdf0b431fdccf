//! Names with wildcards, for access rules and routes.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::ConfigError;

/// A DNS name, IP address or URI, to compare with those in a certificate or a hello.
///
/// `*` stands for one whole label of a DNS name or segment of a URI. A URI may end in `/**`, for one or more segments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NamePattern(String);

#[derive(PartialEq)]
enum Kind {
    Address,
    Uri,
    Dns,
}

fn kind(name: &str) -> Kind {
    match name.parse::<IpAddr>() {
        Ok(_) => Kind::Address,
        Err(_) if name.contains(':') => Kind::Uri,
        Err(_) => Kind::Dns,
    }
}

fn parts(name: &str) -> std::str::Split<'_, char> {
    name.split(if name.contains(':') { '/' } else { '.' })
}

impl NamePattern {
    /// Whether it has a wildcard.
    pub fn is_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    /// Whether it matches every name that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // A wildcard in `other` is matched as a plain part, but `**` stands for more parts than `*` takes.
        self.matches(&other.0) && (self.0.ends_with("/**") || !other.0.ends_with("/**"))
    }

    /// `name` is spelled as in a [`Protection`](crate::Protection).
    pub fn matches(&self, name: &str) -> bool {
        if !self.is_wildcard() {
            return self.0 == name;
        }
        // Whoever resolves these would end up outside the pattern.
        let is_plain = |part: &str| {
            let part = part.to_ascii_lowercase().replace("%2e", ".");
            !matches!(&*part, "" | "." | "..")
                && !["?", "#", "\\", "%2f", "%5c"].iter().any(|mark| part.contains(mark))
        };
        let mut found = parts(name);
        let agree = parts(&self.0).all(|wanted| match wanted {
            "*" => found.next().is_some_and(is_plain),
            "**" => found.next().is_some_and(is_plain) && found.all(is_plain),
            _ => found.next() == Some(wanted),
        });
        agree && found.next().is_none() && kind(name) == kind(&self.0)
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for NamePattern {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        let name = match (text.parse::<IpAddr>(), kind(text)) {
            (Ok(address), _) => address.to_string(),
            (_, Kind::Uri) => text.to_owned(),
            _ => text.trim_end_matches('.').to_ascii_lowercase(),
        };
        let head = name.strip_suffix("/**").filter(|head| head.contains(':')).unwrap_or(&name);
        if matches!(head, "" | "*") || parts(head).any(|part| part.contains('*') && part != "*") {
            return Err(ConfigError::BadPattern(text.into()));
        }
        Ok(Self(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_only_narrower_ones() {
        let covers =
            |wide: &str, narrow: &str| wide.parse::<NamePattern>().unwrap().covers(&narrow.parse().unwrap());
        for (wide, narrow) in [
            ("*.example", "a.example"),
            ("x://d/**", "x://d/*/b"),
            ("x://d/**", "x://d/a/**"),
            ("x://d/**", "x://d/*"),
        ] {
            assert!(covers(wide, wide) && covers(wide, narrow) && !covers(narrow, wide), "{wide} {narrow}");
        }
    }

    #[test]
    fn a_wildcard_stays_within_its_part_and_its_kind() {
        let cases: [(&str, &[&str], &[&str]); 5] = [
            (
                "*.Example.com.",
                &["a.example.com"],
                &["example.com", "a.b.example.com", "a.example.com.evil", "x://a.example.com"],
            ),
            ("10.0.0.*", &[], &["10.0.0.1"]),
            ("0:0::1", &["::1"], &["::2"]),
            (
                "spiffe://d/ns/*/web",
                &["spiffe://d/ns/a/web"],
                &["spiffe://d/ns/a/b/web", "spiffe://d/ns/../web", "spiffe://d/ns/a?/web"],
            ),
            (
                "spiffe://d/a/**",
                &["spiffe://d/a/b", "spiffe://d/a/b/c"],
                &[
                    "spiffe://d/a",
                    "spiffe://d/ab/c",
                    "spiffe://d/a/b/../../c",
                    "spiffe://d/a/%2E./c",
                    "spiffe://d/a/..%2Fc",
                    "spiffe://d/a/..\\c",
                ],
            ),
        ];
        for (pattern, good, bad) in cases {
            let pattern: NamePattern = pattern.parse().unwrap();
            assert!(good.iter().all(|name| pattern.matches(name)), "{pattern:?}");
            assert!(!bad.iter().any(|name| pattern.matches(name)), "{pattern:?}");
        }
        for text in ["", "*", "web-*.example.com", "**.example.com", "spiffe://d/**/a", "a/**"] {
            assert!(text.parse::<NamePattern>().is_err(), "{text}");
        }
    }
}
