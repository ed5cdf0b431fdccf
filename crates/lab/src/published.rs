//! The papers' own figures, from published.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub const HQRT: &str = "HQRT";
pub const KEMTLS: &str = "Hybrid KEMTLS";
pub const QKD: &str = "TLS with QKD";
pub const GUIDE: &str = "The practitioner's guide";
pub const GLASSLESS: &str = "GlaSSLess";

/// One paper's table, under the names of our cases and columns and in our unit.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    #[serde(skip_serializing)]
    figure: String,
    pub source: String,
    pub columns: Vec<String>,
    /// A cell that the paper lacks is NaN.
    pub rows: Vec<(String, Vec<f64>)>,
}

static TABLES: LazyLock<Vec<Published>> = LazyLock::new(|| {
    let file: BTreeMap<String, Vec<Published>> =
        toml::from_str(include_str!("published.toml")).expect("a test reads the file");
    file.into_values().flatten().collect()
});

/// The published tables for a figure, with only the rows of the cases that were measured.
pub fn tables(figure: &str, is_measured: impl Fn(&str) -> bool) -> Vec<Published> {
    let mut tables: Vec<_> = TABLES.iter().filter(|table| table.figure == figure).cloned().collect();
    for table in &mut tables {
        table.rows.retain(|(case, _)| is_measured(case));
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn value(figure: &str, case: &str, column: &str) -> Option<f64> {
    TABLES.iter().filter(|table| table.figure == figure).find_map(|table| {
        let (_, values) = table.rows.iter().find(|(name, _)| name == case)?;
        values
            .get(table.columns.iter().position(|name| name == column)?)
            .copied()
            .filter(|value| value.is_finite())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_row_fills_its_columns() {
        for table in super::TABLES.iter() {
            assert!(
                table.rows.iter().all(|(_, values)| values.len() == table.columns.len()),
                "{}",
                table.source
            );
        }
        assert_eq!(super::value("resumption-latency", "HQRT 0-RTT", "50"), Some(52.6));
    }
}
