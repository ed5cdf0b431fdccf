//! Which lines a report reads, and how it groups them.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::SystemTime;

use ipnet::IpNet;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};

/// What a report is broken down by, besides days and clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupBy {
    /// The address that took the connection.
    Listener,
    /// The name that the client asked for (SNI).
    ServerName,
}

impl GroupBy {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Listener => "listener",
            Self::ServerName => "server-name",
        }
    }
}

impl FromStr for GroupBy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Listener, Self::ServerName].into_iter();
        all.find(|by| by.name() == text).ok_or("expected listener or server-name")
    }
}

/// The start of a report's period. It parses from a date, a time, `today`, `yesterday`, or a duration before now.
/// A time with no offset is UTC, as the log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Since(pub SystemTime);

impl Since {
    fn parse(text: &str, now: DateTime) -> Option<Timestamp> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_suffix("utc").unwrap_or(&text).trim_end();
        let in_utc = |time: DateTime| Offset::UTC.to_timestamp(time).ok();
        match text {
            "today" => in_utc(now.date().into()),
            "yesterday" => in_utc(now.date().yesterday().ok()?.into()),
            _ => (text.replace('/', "-").replace(" +", "+").replace(" -", "-").parse().ok())
                .or_else(|| in_utc(text.replace('/', "-").parse().ok()?))
                .or_else(|| {
                    in_utc(DateTime::from_parts(now.date(), text.contains(':').then(|| text.parse().ok())??))
                })
                .or_else(|| in_utc(now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?)),
        }
    }
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = Self::parse(text, Offset::UTC.to_datetime(Timestamp::now()));
        // No log is older than 1970.
        time.and_then(|time| time.max(Timestamp::UNIX_EPOCH).try_into().ok()).map(Self).ok_or(
            "expected a date (2030-01-31), a time in UTC (2030-01-31T14:00, or add +01:00), a duration (36h, 7d, \
             \"2 weeks ago\"), today or yesterday",
        )
    }
}

/// An IPv4 client of an IPv6 listener has a mapped address, and a network may be written either way.
pub(super) fn holds(network: &IpNet, address: IpAddr) -> bool {
    match (network, address) {
        (IpNet::V6(network), IpAddr::V4(address)) => {
            network.prefix_len() >= 96 && network.contains(&address.to_ipv6_mapped())
        }
        _ => network.contains(&address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let now = "2030-03-15T12:00:00".parse().unwrap();
        for (expected, texts) in [
            (
                "2030-03-14T00:00:00Z",
                &["2030-03-14", "2030/03/14", " Yesterday", "36h", "1d 12h", "P1DT12H"][..],
            ),
            ("2030-03-15T00:00:00Z", &["today", "12 hours ago", "-12h", "720m"]),
            ("2030-03-01T12:00:00Z", &["2w", "14d", "2 weeks ago", "14 days"]),
            ("2030-02-15T12:00:00Z", &["1 month"]),
            ("2030-03-15T09:30:00Z", &["09:30", "2030-03-15 09:30", "2030-03-15 09:30:00 UTC", "2.5h"]),
            (
                "2030-03-15T09:30:00Z",
                &["2030-03-15T09:30:00.000Z", "2030-03-15T11:30+02:00", "2030-03-15 04:30:00 -0500"],
            ),
        ] {
            texts
                .iter()
                .for_each(|text| assert_eq!(Since::parse(text, now), expected.parse().ok(), "{text}"));
        }
        for text in ["", "7", "12", "2030", "2030-02-30", "03/04/2030", "soon", "99999 years"] {
            assert_eq!(Since::parse(text, now), None, "{text}");
        }
    }
}
