//! The settings that hold for a whole `serve` or `tunnel` process.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::Number;
use super::settings::settings;

settings! {
    /// The settings that hold for all listeners. A reload does not change them.
    #[command(next_help_heading = "Running")]
    pub struct Process {
        /// How many threads serve connections [default: one for each core]
        #[arg(value_name = "N")]
        pub workers: Option<Number<1, 1024>>,
        /// Append a line of JSON to FILE for each handshake and each fault; - is standard output
        #[arg(value_name = "FILE")]
        pub log: Option<PathBuf>,
        /// Print no line for each connection
        #[arg(num_args = 0, default_missing_value = "true")]
        pub quiet: Option<bool>,
        /// Renew each --cert that came from `kemward cert enroll`, and run its --exec
        #[arg(num_args = 0, default_missing_value = "true")]
        pub renew: Option<bool>,
        /// Serve /healthz, /readyz and /metrics here, over plain HTTP
        #[arg(value_name = "ADDR")]
        pub admin: Option<SocketAddr>,
        /// Make newcomers wait while this many connections are being served [default: as descriptors allow]
        #[arg(value_name = "N")]
        pub max_connections: Option<NonZeroUsize>,
        /// Make newcomers wait while this many handshakes are unfinished [default: 4096]
        #[arg(value_name = "N")]
        pub max_handshakes: Option<NonZeroUsize>,
        /// After SIGTERM or SIGINT, fail /readyz and go on accepting for this long [default: 0]
        #[arg(value_name = "SECONDS")]
        pub shutdown_delay: Option<Duration>,
        /// Then give open connections this long to end [default: 20, or 5 with socket activation]
        #[arg(value_name = "SECONDS")]
        pub drain_timeout: Option<Duration>,
    }
}
