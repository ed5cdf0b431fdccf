//! What a probe found, as JSON and for people.

use std::fmt;

use kemward_tls::Require;
use serde::{Serialize, Serializer};

/// How quantum-safe a server can be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Some post-quantum group works, with a chain that is quantum-safe.
    QuantumSafe,
    /// Some post-quantum group works, with no such chain.
    KeyExchangeOnly,
    /// TLS answers, and turns down every post-quantum group.
    Classical,
    /// No TCP connection can be made.
    Unreachable,
    /// Anything else, such as a timeout or a reply that is not TLS.
    #[default]
    Inconclusive,
}

/// What a probe found. It serializes to the fields of docs/reference/probe.md, where null means "not found out".
#[derive(Clone, Debug, Default, Serialize)]
pub struct Assessment {
    pub(crate) target: String,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Option<String>,
    pub(crate) groups: Vec<&'static str>,
    pub(crate) unclear_groups: Vec<&'static str>,
    pub(crate) preferred_group: Option<&'static str>,
    pub(crate) tls12: Option<bool>,
    pub(crate) chain_with_ml_dsa: Option<Chain>,
    pub(crate) chain_without_ml_dsa: Option<Chain>,
    pub(crate) chain_with_only_post_quantum: Option<Chain>,
    pub(crate) chain_with_kemtls: Option<Chain>,
    pub(crate) first_flight_bytes: Option<usize>,
    pub(crate) retry: Option<Retry>,
    pub(crate) large_hello: Option<bool>,
    pub(crate) split_hello: Option<bool>,
    pub(crate) hqrt: Option<bool>,
    pub(crate) kemtls: Option<bool>,
    pub(crate) classical_early_data: Option<bool>,
    pub(crate) findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Chain {
    pub key: &'static str,
    pub certificates: usize,
    pub bytes: usize,
    pub quantum_safe: bool,
    #[serde(skip)]
    pub has_post_quantum_key: bool,
    /// Null with no roots to check against.
    pub trusted: Option<bool>,
    pub problem: Option<String>,
    #[serde(skip)]
    pub first_flight: usize,
}

/// What a client gets that lists a post-quantum group and sends only a classical share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Retry {
    Upgrades,
    StaysClassical,
    Fails,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub id: &'static str,
    pub problem: String,
    pub fix: &'static str,
}

impl Assessment {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether a client that requires `level` could connect. For [`Require::None`], whether TLS answers.
    pub fn meets(&self, level: Require) -> bool {
        match self.verdict {
            Verdict::QuantumSafe => true,
            Verdict::KeyExchangeOnly => level != Require::All,
            Verdict::Classical => level == Require::None,
            Verdict::Unreachable | Verdict::Inconclusive => false,
        }
    }

    pub(crate) fn chains(&self) -> impl Iterator<Item = (&'static str, &Chain)> {
        let labelled = [
            ("with ML-DSA", &self.chain_with_ml_dsa),
            ("without ML-DSA", &self.chain_without_ml_dsa),
            ("post-quantum only", &self.chain_with_only_post_quantum),
            ("with KEMTLS", &self.chain_with_kemtls),
        ];
        labelled.into_iter().filter_map(|(label, chain)| Some((label, chain.as_ref()?)))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::QuantumSafe => "quantum-safe",
            Self::KeyExchangeOnly => "key-exchange-only",
            Self::Classical => "classical",
            Self::Unreachable => "unreachable",
            Self::Inconclusive => "inconclusive",
        })
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.target, self.verdict)?;
        let mut row = |label: &str, value: Option<String>| match value.filter(|value| !value.is_empty()) {
            Some(value) => writeln!(f, "  {label:24} {value}"),
            None => Ok(()),
        };
        row("because", self.reason.clone())?;
        row("groups", Some(self.groups.join(", ")))?;
        row("no clear answer for", Some(self.unclear_groups.join(", ")))?;
        row("preferred group", self.preferred_group.map(String::from))?;
        for (label, Chain { key, bytes, quantum_safe, trusted, .. }) in self.chains() {
            let strength = if *quantum_safe { "quantum-safe" } else { "not quantum-safe" };
            let trust =
                trusted.map_or("not validated", |trusted| if trusted { "trusted" } else { "not trusted" });
            row(&format!("chain {label}"), Some(format!("{key}, {bytes} bytes, {strength}, {trust}")))?;
        }
        row("first flight", self.first_flight_bytes.map(|bytes| format!("{bytes} bytes")))?;
        let answers = [
            ("asks for a better share", self.retry.map(|retry| retry == Retry::Upgrades)),
            ("takes a split hello", self.split_hello),
            ("TLS 1.2", self.tls12),
            ("HQRT", self.hqrt),
            ("KEMTLS", self.kemtls),
            ("classical early data", self.classical_early_data),
        ];
        answers.into_iter().try_for_each(|(label, answer)| {
            row(label, answer.map(|is_so| if is_so { "yes" } else { "no" }.into()))
        })?;
        self.findings
            .iter()
            .try_for_each(|Finding { problem, fix, .. }| writeln!(f, "  - {problem}\n    Fix: {fix}"))
    }
}
