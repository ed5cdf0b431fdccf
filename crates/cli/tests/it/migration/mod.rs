//! `probe` and `report`.

mod probe;
mod report;
mod report_answer;
mod report_live;
