//! A protection report in words, as HTML or as plain text.

use kemward_net::Protection;

const TEMPLATE: &str = include_str!("page.html");

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub(super) struct View {
    /// The style sheet's class for the headline.
    level: &'static str,
    headline: &'static str,
    meaning: &'static str,
    /// A name, what it means, and whether it is quantum-safe, if it happened.
    verdicts: [(&'static str, &'static str, Option<bool>); 4],
    /// Some come from the peer, so none has control characters and HTML escapes all.
    details: Vec<(&'static str, String)>,
}

impl View {
    pub(super) fn of(protection: &Protection) -> Self {
        let safe = &protection.quantum_safe;
        let authentication =
            safe.server_authentication == Some(true) && safe.client_authentication != Some(false);
        let (level, headline, meaning) = match (safe.confidentiality, authentication) {
            (true, true) => (
                "safe",
                "This connection is quantum-safe",
                "Both its keys and its certificates rest on post-quantum algorithms.",
            ),
            (true, false) => (
                "partly",
                "This connection's key exchange is quantum-safe",
                "A recording of it is safe from a quantum computer. Its authentication is still classical.",
            ),
            (false, _) => (
                "classical",
                "This connection is not quantum-safe",
                "A quantum computer could decrypt a recording of it. Both sides need a group such as X25519MLKEM768.",
            ),
        };
        let verdicts = [
            ("Confidentiality", "Keeps recorded traffic secret", Some(safe.confidentiality)),
            ("Forward secrecy", "Even if long-term keys leak later", Some(safe.forward_secrecy)),
            ("Server authentication", "The key and the whole chain", safe.server_authentication),
            ("Client authentication", "Your certificate, if one was asked for", safe.client_authentication),
        ];
        let details = [
            ("Group", Some(protection.group.to_string())),
            ("Cipher suite", Some(protection.cipher_suite.to_string())),
            ("Signature", protection.signature_scheme.map(|scheme| scheme.to_string())),
            ("KEMTLS key", protection.authentication_kem.map(|kem| kem.to_string())),
            ("Hello retry", Some(if protection.retry { "yes" } else { "no" }.into())),
            ("Server name", protection.server_name.clone()),
            ("ALPN", protection.alpn.as_ref().map(|alpn| String::from_utf8_lossy(alpn).into())),
            ("Your names", Some(protection.peer_names.join(", ")).filter(|names| !names.is_empty())),
        ];
        let details = (details.into_iter())
            .filter_map(|(name, value)| Some((name, value?.escape_debug().to_string())))
            .collect();
        Self { level, headline, meaning, verdicts, details }
    }

    pub(super) fn text(&self) -> String {
        let row = |name: &str, value: &str| format!("  {name:<23}{value}\n");
        let verdicts: String =
            self.verdicts.iter().map(|(name, _, safe)| row(name, verdict(*safe).1)).collect();
        let details: String = self.details.iter().map(|(name, value)| row(name, value)).collect();
        format!("{}.\n{}\n\n{verdicts}\n{details}", self.headline, self.meaning)
    }

    pub(super) fn html(&self) -> String {
        let Self { level, headline, meaning, .. } = self;
        let verdicts: String = (self.verdicts.iter())
            .map(|(name, about, safe)| {
                let (class, word) = verdict(*safe);
                format!("<li><span><b>{name}</b><small>{about}</small></span><em class=\"{class}\">{word}</em></li>\n")
            })
            .collect();
        let details: String = self
            .details
            .iter()
            .map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>\n", escape(value)))
            .collect();
        let report = format!(
            "<header class=\"{level}\"><h1>{headline}</h1><p>{meaning}</p></header>\n\
             <ul>\n{verdicts}</ul>\n<dl>\n{details}</dl>"
        );
        TEMPLATE.replacen("<!-- report -->", &report, 1)
    }
}

/// Its class and its words.
fn verdict(safe: Option<bool>) -> (&'static str, &'static str) {
    match safe {
        Some(true) => ("safe", "quantum-safe"),
        Some(false) => ("partly", "classical"),
        None => ("unused", "not used"),
    }
}

#[cfg(test)]
mod tests {
    use super::View;

    #[test]
    fn a_peers_text_stays_text() {
        let details = vec![("Your names", "<script>&lt;".to_owned())];
        let page =
            View { level: "", headline: "", meaning: "", verdicts: [("", "", None); 4], details }.html();
        assert!(page.contains("<dd>&lt;script&gt;&amp;lt;</dd>"), "{page}");
    }
}
