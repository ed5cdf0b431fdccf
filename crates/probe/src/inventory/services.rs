//! What the inventories of `probe` and `report` share.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Cbom;
use super::cyclonedx::{Asset, CipherSuite, Occurrence, Property, Protocol, Service};

impl Cbom {
    /// Each service has protocols of its own, since their algorithms differ from one to the next.
    pub(super) fn add_protocol(
        &mut self,
        version: &str,
        algorithms: &BTreeSet<String>,
        suites: &BTreeMap<String, String>,
        seen: &Occurrence,
    ) -> String {
        let suite = |(name, algorithm): (&String, &String)| CipherSuite {
            name: name.clone(),
            algorithms: vec![algorithm.clone()],
        };
        let protocol_properties = Protocol {
            r#type: "tls",
            version: version.trim_start_matches("TLSv").into(),
            cipher_suites: suites.iter().map(suite).collect(),
            crypto_ref_array: algorithms.clone(),
        };
        let bom_ref = format!("protocol:{version}:{}", seen.location);
        self.add(&bom_ref, version, Some(Asset::Protocol { protocol_properties }), seen);
        bom_ref
    }

    pub(super) fn add_service(&mut self, name: &str, properties: Vec<Property>, uses: Vec<String>) {
        let bom_ref = format!("service:{name}");
        self.add_dependencies(&bom_ref, uses);
        self.services.entry(bom_ref.clone()).or_insert(Service { bom_ref, name: name.into(), properties });
    }
}

pub(super) fn properties(object: &Value, names: &[&str]) -> Vec<Property> {
    let known = names.iter().filter(|name| !object[**name].is_null());
    known.map(|name| Property::new(name, text(&object[*name]))).collect()
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => Vec::from_iter(values.iter().map(text)).join(", "),
        other => other.to_string(),
    }
}
