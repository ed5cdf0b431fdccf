//! `probe` and `report`.

mod probe;
mod report;
