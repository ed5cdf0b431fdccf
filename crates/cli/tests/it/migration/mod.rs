//! `probe` and `report`.

mod probe;
mod probe_fixes;
mod probe_starttls;
mod probe_verdicts;
mod report;
mod report_answer;
mod report_collected;
mod report_live;
