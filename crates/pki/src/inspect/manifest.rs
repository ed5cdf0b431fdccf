//! The values in a Kubernetes manifest that may be keys or certificates. JSON is read as the YAML that it is.

use base64ct::{Base64, Encoding};
use saphyr_parser::{Event, Parser, ScalarStyle};
use zeroize::Zeroizing;

use crate::files::KeyFile;
use crate::text::printable;

const MAX_DEPTH: usize = 64;
const MAX_VALUES: usize = 10_000;
/// `-----BEGIN` in base64.
const ENCODED_PEM: &str = "LS0tLS1CRUdJT";

/// One value of a Secret, or PEM text elsewhere in a manifest.
#[non_exhaustive]
pub struct ManifestValue {
    /// The object and the key, as in `Secret shop/web, tls.key`. It is safe to print.
    pub place: String,
    /// The decoded value, or why it cannot be had.
    pub contents: Result<Zeroizing<Vec<u8>>, &'static str>,
}

enum Node {
    Text(Zeroizing<String>),
    List(Vec<Node>),
    /// Keys and values, in turn.
    Map(Vec<Node>),
    /// It is never expanded, so a small file cannot become a large one.
    Alias,
}

impl Node {
    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let nodes = if let Self::Map(nodes) = self { &nodes[..] } else { &[] };
        nodes.chunks_exact(2).map(|pair| (pair[0].text().unwrap_or_default(), &pair[1]))
    }

    fn get(&self, name: &str) -> Option<&Self> {
        self.entries().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

/// The values of each Secret in a manifest, and any PEM text in its other objects. Empty for any other file.
///
/// A file that has a Secret and cannot be parsed, such as a Helm template, is an error.
pub fn manifest_values(file: &KeyFile<'_>) -> Result<Vec<ManifestValue>, String> {
    let text = file.text();
    let after_kind = text.split("kind").skip(1).map(|rest| rest.trim_start_matches(['"', '\'']).trim_start());
    let mut kinds = after_kind.filter_map(|rest| rest.strip_prefix(':'));
    let has_secret =
        kinds.any(|kind| kind.trim_start().trim_start_matches(['"', '\'']).starts_with("Secret"));
    if !has_secret && !text.contains("apiVersion") {
        return Ok(Vec::new());
    }
    let mut values = Vec::new();
    match parse(text) {
        Ok(documents) => documents.iter().for_each(|node| collect(node, "", "", false, &mut values)),
        Err(cause) if has_secret => return Err(format!("it seems to hold a Kubernetes Secret, but {cause}")),
        Err(_) => {}
    }
    if values.len() > MAX_VALUES {
        return Err(format!("it holds over {MAX_VALUES} values; split it up"));
    }
    Ok(values)
}

fn parse(text: &str) -> Result<Vec<Node>, String> {
    let (mut outer, mut nodes) = (Vec::new(), Vec::new());
    for event in Parser::new_from_str(text) {
        // The parser's own message could quote a secret.
        let not_yaml = |line| format!("line {line} is not valid YAML or JSON");
        match event.map_err(|error| not_yaml(error.marker().line()))?.0 {
            Event::Scalar(text, ScalarStyle::Plain, ..) if ["~", "null"].contains(&&*text) => {
                nodes.push(Node::Text(Zeroizing::default()));
            }
            Event::Scalar(text, ..) => nodes.push(Node::Text(text.into_owned().into())),
            Event::Alias(_) => nodes.push(Node::Alias),
            Event::SequenceStart(..) | Event::MappingStart(..) if outer.len() == MAX_DEPTH => {
                return Err(format!("it is nested over {MAX_DEPTH} deep"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => outer.push(std::mem::take(&mut nodes)),
            end @ (Event::SequenceEnd | Event::MappingEnd) => {
                let inner = std::mem::replace(&mut nodes, outer.pop().unwrap_or_default());
                nodes.push(if end == Event::MappingEnd { Node::Map(inner) } else { Node::List(inner) });
            }
            _ => {}
        }
    }
    Ok(nodes)
}

/// The API server leaves `kind` out of the items of a SecretList.
fn collect(node: &Node, object: &str, key: &str, in_secret_list: bool, values: &mut Vec<ManifestValue>) {
    match node {
        Node::Text(text) if text.starts_with(ENCODED_PEM) => add(values, object, key, node, true),
        Node::Text(text) if text.contains("-----BEGIN") => add(values, object, key, node, false),
        Node::Text(_) | Node::Alias => {}
        Node::List(nodes) => nodes.iter().for_each(|node| collect(node, object, key, in_secret_list, values)),
        Node::Map(_) => {
            let kind = node.get("kind").and_then(Node::text).or(in_secret_list.then_some("Secret"));
            let named = kind.map(|kind| name(kind, node));
            let object = named.as_deref().unwrap_or(object);
            for (key, value) in node.entries() {
                match (kind, key, value) {
                    (Some("Secret"), "data" | "stringData", Node::Map(_)) => {
                        value
                            .entries()
                            .for_each(|(name, value)| add(values, object, name, value, key == "data"));
                    }
                    (Some("Secret"), "data" | "stringData" | "<<", _) => {
                        add(values, object, key, value, true)
                    }
                    // This annotation repeats the object.
                    (_, "kubectl.kubernetes.io/last-applied-configuration", _) => {}
                    _ => collect(value, object, key, kind == Some("SecretList") && key == "items", values),
                }
            }
        }
    }
}

fn name(kind: &str, object: &Node) -> String {
    let parts = ["namespace", "name"].map(|field| object.get("metadata")?.get(field)?.text().map(printable));
    let name = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
    format!("{} {name}", printable(kind)).trim_end().into()
}

fn add(values: &mut Vec<ManifestValue>, object: &str, key: &str, value: &Node, is_base64: bool) {
    let contents = match value.text() {
        _ if values.len() > MAX_VALUES => return,
        Some("") => return,
        Some(text) if is_base64 => decode(text).ok_or("it is not base64"),
        Some(text) => Ok(text.as_bytes().to_vec().into()),
        None => Err("it is a YAML alias or a template, and not a value"),
    };
    let place = if object.is_empty() { printable(key) } else { format!("{object}, {}", printable(key)) };
    values.push(ManifestValue { place, contents });
}

fn decode(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(text.as_bytes().to_vec());
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    let len = Base64::decode_in_place(&mut bytes).ok()?.len();
    bytes.truncate(len);
    Some(bytes)
}
