//! What is wrong with a server, and what would mend it.

use kemward_tls::Group;

use super::assessment::{Assessment, Finding, Retry, Verdict};

/// Ten segments of 1,460 bytes (RFC 6928).
const TCP_FIRST_WINDOW: usize = 14_600;

pub fn of(found: &Assessment) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |holds: bool, id, problem: &str, fix| {
        findings.extend(holds.then(|| Finding { id, problem: problem.into(), fix }))
    };
    let is_hybrid = matches!(found.verdict, Verdict::QuantumSafe | Verdict::KeyExchangeOnly);
    let only_tls_12 =
        found.verdict == Verdict::Classical && found.groups.is_empty() && found.tls12 == Some(true);
    let has_mixed_chain = found
        .chains()
        .any(|(_, chain)| chain.has_post_quantum_key && !chain.quantum_safe && chain.trusted != Some(false));
    let has_post_quantum_key = found.chains().any(|(_, chain)| chain.has_post_quantum_key);
    let is_classical = |name: &str| name.parse::<Group>().is_ok_and(|group| !group.is_quantum_safe());

    note(
        found.verdict == Verdict::Unreachable,
        "unreachable",
        "No TCP connection can be made.",
        "check the address, the port and any firewall between",
    );
    note(
        found.verdict == Verdict::Inconclusive,
        "inconclusive",
        "The server gave no clear answer.",
        "check that this port speaks TLS from its first byte, and try --name or a longer --timeout",
    );
    note(
        only_tls_12,
        "no-tls13",
        "It answers only under TLS 1.2 or older, which cannot be made quantum-safe.",
        "nginx: `ssl_protocols TLSv1.2 TLSv1.3;`. HAProxy: `ssl-max-ver TLSv1.3`. Or put `kemward serve` in front",
    );
    note(
        found.verdict == Verdict::Classical,
        "no-post-quantum-group",
        "It takes no post-quantum group, so recorded traffic can be decrypted later.",
        "on OpenSSL 3.5 or later, nginx: `ssl_ecdh_curve X25519MLKEM768/X25519:prime256v1:secp384r1;`. HAProxy: \
         `ssl-default-bind-curves X25519MLKEM768/X25519:prime256v1:secp384r1`",
    );
    note(
        is_hybrid
            && !found.groups.contains(&Group::X25519_MLKEM768.name())
            && !found.unclear_groups.contains(&Group::X25519_MLKEM768.name()),
        "no-browser-group",
        "It lacks X25519MLKEM768, the post-quantum group that browsers offer.",
        "add X25519MLKEM768 to nginx's `ssl_ecdh_curve`, or to Kemward's --groups",
    );
    let ranking = "put the hybrid in a rank of its own, before a slash. nginx: `ssl_ecdh_curve X25519MLKEM768/X25519:prime256v1:secp384r1;`";
    note(
        is_hybrid && found.preferred_group.is_some_and(is_classical),
        "prefers-classical",
        "Offered both, it takes a classical group.",
        ranking,
    );
    note(
        found.retry == Some(Retry::StaysClassical),
        "no-retry",
        "A client that lists a post-quantum group but sends a classical share stays classical.",
        ranking,
    );
    note(
        found.retry == Some(Retry::Fails),
        "retry-fails",
        "The handshake fails when a client's first share is classical.",
        "upgrade the server, or whatever inspects TLS in front of it, to one that handles HelloRetryRequest",
    );
    note(
        found.large_hello == Some(false) || found.split_hello == Some(false),
        "hello-in-pieces",
        "It fails on a large hello or one that arrives in pieces, as post-quantum hellos do.",
        "upgrade the load balancer or firewall that reads the hello; until then, Kemward's clients have --small-hello",
    );
    note(
        found.chains().next().is_some() && !has_post_quantum_key,
        "classical-chain",
        "It has no post-quantum certificate, so a quantum computer could pose as it.",
        "issue one with `kemward ca issue`, and add it beside the present one. nginx: a second `ssl_certificate` and `ssl_certificate_key`",
    );
    note(
        has_mixed_chain,
        "mixed-chain",
        "Its post-quantum key is certified by a classical signature.",
        "issue it under a root and an intermediate that are post-quantum too, as from `kemward ca init`",
    );
    note(
        found.chain_with_only_post_quantum.is_some() && found.chain_with_ml_dsa.is_some(),
        "prefers-classical-chain",
        "A client that can verify both kinds of chain gets the classical one.",
        "nginx: `ssl_conf_command SignatureAlgorithms mldsa65:mldsa87:mldsa44:ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512:\
         ed25519:rsa_pss_rsae_sha256:RSA+SHA256;` and `ssl_prefer_server_ciphers on;`. Kemward: give the ML-DSA --cert first",
    );
    if let Some(problem) = found.chains().find_map(|(_, chain)| chain.problem.as_ref()) {
        note(
            true,
            "bad-chain",
            &format!("A chain does not validate: {problem}."),
            "renew or complete the chain, or pass the right --ca and --name",
        );
    }
    note(
        found.first_flight_bytes.is_some_and(|bytes| bytes > TCP_FIRST_WINDOW),
        "large-flight",
        "Its first flight is over TCP's usual first window of 14,600 bytes, which adds a round trip.",
        "use ML-DSA-44 or a shorter chain, or raise the window with `ip route change ROUTE initcwnd 20`",
    );
    note(
        found.classical_early_data == Some(true),
        "classical-early-data",
        "It accepts early data on a ticket from a classical handshake, whatever group it then logs.",
        "nginx: `ssl_early_data off;`. HAProxy: remove `allow-0rtt`. Kemward: --require key-exchange",
    );
    findings
}
