//! Collects assets. Each appears once, with every place where it was seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kemward_crypto::{Group, KeyAlgorithm, SignatureScheme};
use serde::{Serialize, Serializer};

use super::cyclonedx::{
    Algorithm, Asset, Bom, Component, Dependency, Evidence, Metadata, Occurrence, Property, Service, Tool,
    Tools,
};

/// A cryptography bill of materials. It serializes to CycloneDX 1.6's JSON.
#[derive(Debug, Default)]
pub struct Cbom {
    pub(super) components: BTreeMap<String, Component>,
    pub(super) services: BTreeMap<String, Service>,
    dependencies: BTreeMap<String, BTreeSet<String>>,
    pub(super) properties: Vec<Property>,
}

impl Cbom {
    /// Records a fact about the whole inventory, such as how much it leaves out, as the property `kemward:NAME`.
    pub fn add_property(&mut self, name: &str, value: impl ToString) {
        self.properties.push(Property::new(name, value));
    }

    /// Adds a component unless it is known by this reference, and notes one more occurrence.
    pub(super) fn add(
        &mut self,
        bom_ref: &str,
        name: &str,
        asset: Option<Asset>,
        seen: &Occurrence,
    ) -> &mut Component {
        let component = self.components.entry(bom_ref.into()).or_insert_with(|| Component {
            r#type: if asset.is_some() { "cryptographic-asset" } else { "file" },
            bom_ref: bom_ref.into(),
            name: name.into(),
            crypto_properties: asset,
            properties: Vec::new(),
            evidence: Evidence::default(),
        });
        component.evidence.occurrences.insert(seen.clone());
        component
    }

    pub(super) fn add_dependencies(&mut self, bom_ref: &str, on: impl IntoIterator<Item = String>) {
        self.dependencies.entry(bom_ref.into()).or_default().extend(on);
    }

    /// Returns the algorithm's reference, as the next two do.
    pub(super) fn add_algorithm(
        &mut self,
        name: &str,
        primitive: &'static str,
        level: Option<u8>,
        seen: &Occurrence,
    ) -> String {
        let bom_ref = format!("algorithm:{primitive}:{name}");
        let algorithm_properties = Algorithm { primitive, nist_quantum_security_level: level };
        self.add(&bom_ref, name, Some(Asset::Algorithm { algorithm_properties }), seen);
        bom_ref
    }

    pub(super) fn add_group(&mut self, name: &str, seen: &Occurrence) -> String {
        match Group::from_name(name) {
            Ok(group) if group.is_quantum_safe() => {
                self.add_algorithm(group.name(), "kem", group.nist_level(), seen)
            }
            Ok(group) => self.add_algorithm(group.name(), "key-agree", Some(0), seen),
            Err(_) => self.add_algorithm(name, "unknown", None, seen),
        }
    }

    /// Takes the name of a key's algorithm or of a signature scheme. `is_classical` speaks for one that the table lacks.
    pub(super) fn add_key_algorithm(&mut self, name: &str, is_classical: bool, seen: &Occurrence) -> String {
        let of_scheme = |_| SignatureScheme::from_name(name).map(SignatureScheme::key_algorithm);
        match KeyAlgorithm::from_name(name).or_else(of_scheme) {
            Ok(key) if key.is_quantum_safe() => self.add_algorithm(
                key.name(),
                if key.is_kem() { "kem" } else { "signature" },
                key.nist_level(),
                seen,
            ),
            Ok(key) => {
                self.add_algorithm(name, if key.signs() { "signature" } else { "key-agree" }, Some(0), seen)
            }
            Err(_) => self.add_algorithm(name, "unknown", is_classical.then_some(0), seen),
        }
    }
}

impl Serialize for Cbom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tool = Tool { r#type: "application", name: "kemward", version: env!("CARGO_PKG_VERSION") };
        let dependencies = self.dependencies.iter().filter(|(_, on)| !on.is_empty());
        let bom = Bom {
            bom_format: "CycloneDX",
            spec_version: "1.6",
            version: 1,
            metadata: Metadata {
                timestamp: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
                tools: Tools { components: [tool] },
                properties: &self.properties,
            },
            components: self.components.values().collect(),
            services: self.services.values().collect(),
            dependencies: dependencies.map(|(r#ref, depends_on)| Dependency { r#ref, depends_on }).collect(),
        };
        bom.serialize(serializer)
    }
}
