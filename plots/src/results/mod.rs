//! What `result.json` holds. Every other output is drawn from it.
//!
//! A stored result must open in every later release, so a field is never renamed, removed or given a
//! new meaning, and one that is added has a default. Unknown fields are ignored. `None` means "not
//! measured" and is never shown as zero.

mod host;
mod latency;
mod run;

pub use host::{FsyncLatency, Host};
pub use latency::{Latencies, Latency, Nanos};
pub use run::{Arrival, EngineFigures, GeneratorFigures, Interval, Load, Messages, Run};

use serde::{Deserialize, Serialize};

/// The layout of `result.json` that this release writes.
pub const SCHEMA: u32 = 1;

/// Everything that one `ackbench run` measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// [`SCHEMA`] when written.
    pub schema: u32,
    /// The release of ackbench that measured.
    pub version: String,
    /// When the run began, in seconds since the Unix epoch.
    pub started_unix_s: u64,
    /// The run was cut short, and `runs` has only the trials that had finished.
    pub interrupted: bool,
    /// The error that ended the run early, if one did.
    pub error: Option<String>,
    pub host: Host,
    pub target: Target,
    /// The built-in name, or the stem of the profile's file.
    pub profile_name: String,
    /// The workload in one line for people, printed on every chart, such as
    /// `1 KiB messages, 4 partitions, 1 producer, linger 0 ms`. The charts add the rate themselves.
    pub settings: String,
    /// The profile with every default and flag applied, and its seed.
    pub profile: serde_json::Value,
    /// Remarks on the whole run, such as how the fixed rate was chosen.
    pub notes: Vec<String>,
    /// Every mode that was to run. Their order is that of tables and legends.
    pub modes: Vec<Mode>,
    /// The finished trials, in the order in which they ran.
    pub runs: Vec<Run>,
    /// First goes of trials that were run again. They are in no table or chart.
    #[serde(default)]
    pub set_aside: Vec<Run>,
}

impl Default for Results {
    fn default() -> Self {
        Self {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_unix_s: 0,
            interrupted: false,
            error: None,
            host: Host::default(),
            target: Target::default(),
            profile_name: String::new(),
            settings: String::new(),
            profile: serde_json::Value::Null,
            notes: Vec::new(),
            modes: Vec::new(),
            runs: Vec::new(),
            set_aside: Vec::new(),
        }
    }
}

/// The broker that was measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// `embedded engine`, or the URL given to `--target`, without any secret.
    pub name: String,
    /// ackbench started the broker itself.
    pub embedded: bool,
    /// Whatever else is known, for people, such as `3 brokers`.
    pub description: Option<String>,
}

/// A mode and what it promises on this target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mode {
    pub name: String,
    /// One sentence on how the mode works.
    pub description: String,
    /// What an acked message survives, in two or three words: `nothing`, `process crash`, `power loss`.
    pub survives: String,
    /// Caveats, as whole sentences that name their modes. One that several modes share is shown once.
    pub notes: Vec<String>,
    /// Why the mode was not run, when the target cannot honour it.
    pub skipped: Option<String>,
}

/// JSON has no NaN, so serde writes it as `null`. One such figure must not make a whole result unreadable.
fn number_or_nan<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}
