//! Encrypted files and their keys.

use kemward_crypto::KeyAlgorithm;
use kemward_envelope::{Description, Format, Identity, Recipient};
use kemward_pki::files::KeyFile;
use kemward_pki::inspect::{Explanation, Fact, Item};

pub fn encrypted(description: Description) -> Item {
    let mut item =
        Item::new(if description.format == Format::Envelope { "envelope" } else { "encrypted_file" });
    let mut types = description.recipients.clone();
    types.sort();
    types.dedup();
    item.quantum_safe = description.quantum_safe;
    item.weak_links.extend(match description.quantum_safe {
        Some(true) => None,
        Some(false) => {
            Some(format!("a recipient is classical ({}); see `kemward rewrap --reencrypt`", types.join(", ")))
        }
        None => Some(format!("a recipient's type is unknown here ({})", types.join(", "))),
    });
    item.facts = vec![
        ("format", Fact::Text(description.format.name().into())),
        ("recipients", Fact::Number(description.recipients.len())),
        ("recipient_types", Fact::List(types)),
    ];
    item
}

/// `None` unless the file holds age keys and nothing else.
pub fn age_keys(file: &KeyFile<'_>) -> Option<Item> {
    let keys = (!file.has_blocks()).then(|| Recipient::from_file(file, None))?.ok()?;
    let is_secret = Identity::from_file(file, None).is_ok();
    let classical = keys.iter().filter(|key| !key.is_quantum_safe()).count();
    let mut item = Item::new(if is_secret { "age_identities" } else { "age_recipients" });
    item.facts = vec![("keys", Fact::Number(keys.len())), ("classical", Fact::Number(classical))];
    item.quantum_safe = Some(classical == 0);
    item.weak_links.extend((classical > 0).then(|| "an age key is X25519, which is classical".into()));
    Some(item)
}

/// The two halves of an HKEM key are always used together, so the classical one is no weak link.
pub fn join_hkem_halves(explanation: &mut Explanation) {
    let is = |item: &Item, algorithm: KeyAlgorithm| {
        item.kind.ends_with("_key")
            && item.fact("key_algorithm") == Some(&Fact::Text(algorithm.name().into()))
    };
    let is_pair = |a: &Item, b: &Item| {
        a.kind == b.kind && is(a, KeyAlgorithm::X25519) && is(b, KeyAlgorithm::ML_KEM_768)
    };
    if matches!(&explanation.items[..], [a, b] if is_pair(a, b) || is_pair(b, a)) {
        for item in &mut explanation.items {
            item.facts.push(("use", Fact::Text("one half of an HKEM key".into())));
            (item.quantum_safe, item.weak_links) = (Some(true), Vec::new());
        }
    }
}
