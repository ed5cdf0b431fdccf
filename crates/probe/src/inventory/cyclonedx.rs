//! The part of CycloneDX 1.6's JSON schema that a CBOM uses.

use std::collections::BTreeSet;

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bom<'a> {
    pub bom_format: &'static str,
    pub spec_version: &'static str,
    pub version: u32,
    pub metadata: Metadata<'a>,
    pub components: Vec<&'a Component>,
    pub services: Vec<&'a Service>,
    pub dependencies: Vec<Dependency<'a>>,
}

#[derive(Serialize)]
pub(super) struct Metadata<'a> {
    pub timestamp: String,
    pub tools: Tools,
    pub properties: &'a [Property],
}

#[derive(Serialize)]
pub(super) struct Tools {
    pub components: [Tool; 1],
}

#[derive(Serialize)]
pub(super) struct Tool {
    pub r#type: &'static str,
    pub name: &'static str,
    pub version: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Component {
    pub r#type: &'static str,
    #[serde(rename = "bom-ref")]
    pub bom_ref: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crypto_properties: Option<Asset>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<Property>,
    pub evidence: Evidence,
}

#[derive(Debug, Serialize)]
pub(super) struct Service {
    #[serde(rename = "bom-ref")]
    pub bom_ref: String,
    pub name: String,
    pub properties: Vec<Property>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dependency<'a> {
    pub r#ref: &'a str,
    pub depends_on: &'a BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Property {
    name: String,
    value: String,
}

impl Property {
    pub fn new(name: &str, value: impl ToString) -> Self {
        Self { name: format!("kemward:{name}"), value: value.to_string() }
    }
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Evidence {
    pub occurrences: BTreeSet<Occurrence>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Occurrence {
    pub location: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_context: Option<String>,
}

impl Occurrence {
    pub fn new(location: &str, context: Option<String>) -> Self {
        Self { location: location.into(), line: None, additional_context: context }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "assetType", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(super) enum Asset {
    Algorithm { algorithm_properties: Algorithm },
    Certificate { certificate_properties: Certificate },
    Protocol { protocol_properties: Protocol },
    RelatedCryptoMaterial { related_crypto_material_properties: Key },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Algorithm {
    pub primitive: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nist_quantum_security_level: Option<u8>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Certificate {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_valid_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_valid_after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature_algorithm_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_public_key_ref: Option<String>,
    pub certificate_format: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Key {
    pub r#type: &'static str,
    pub algorithm_ref: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<usize>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    pub r#type: &'static str,
    pub version: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cipher_suites: Vec<CipherSuite>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub crypto_ref_array: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct CipherSuite {
    pub name: String,
    pub algorithms: Vec<String>,
}
