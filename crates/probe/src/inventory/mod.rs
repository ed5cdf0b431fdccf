//! Inventories for auditors: a CycloneDX cryptography bill of materials (CBOM), and tables as CSV.

mod cbom;
mod csv;
mod cyclonedx;
mod files;
mod servers;
mod services;
mod traffic;

pub use self::cbom::Cbom;
pub use self::csv::Csv;
