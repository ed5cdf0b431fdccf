//! Finds out how quantum-safe a TLS server is, and what would fix it. A [`Report`] finds out the same about a
//! proxy's clients, from its logs.
//!
//! ```no_run
//! use std::time::Duration;
//! use kemward_probe::{Options, probe};
//!
//! let assessment = probe("localhost", 8443, &Options::new(Duration::from_secs(5)));
//! println!("{assessment}");
//! ```

mod inventory;
mod report;
mod scan;

pub use inventory::{Cbom, Csv};
pub use report::{AskedName, GroupBy, Observed, Report, Service, Since};
pub use scan::{Assessment, Options, StartTls, Verdict, probe};
