//! The machine on which a run was made.

use serde::{Deserialize, Serialize};

use super::number_or_nan;

/// Facts about the generator's host, which is also the embedded engine's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// As `uname -r` prints it.
    pub kernel: String,
    /// The processor's model name.
    pub cpu: String,
    /// Logical CPUs that ackbench was allowed to use.
    pub cpus: usize,
    pub memory_bytes: Option<u64>,
    /// The type of the file system under the engine's data, such as `ext4`. Embedded engine only.
    pub file_system: Option<String>,
    /// CPUs to which the engine was pinned. Empty for an outside target.
    pub engine_cores: Vec<usize>,
    /// CPUs to which the generator's workers were pinned.
    pub generator_cores: Vec<usize>,
    /// Measured on `file_system` before the run. Embedded engine only.
    pub fsync: Option<FsyncLatency>,
}

/// The time of one small write and its `fdatasync`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct FsyncLatency {
    pub samples: u64,
    #[serde(deserialize_with = "number_or_nan")]
    pub p50_us: f64,
    #[serde(deserialize_with = "number_or_nan")]
    pub max_us: f64,
}
