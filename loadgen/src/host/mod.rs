//! What ackbench finds out about the machine that it runs on.

pub mod cores;
pub mod disk;

use std::fs;

use ackbench_engine::host::allowed_cpus;
pub use ackbench_engine::host::raise_open_file_limit;
use ackbench_plots::results::Host;

use crate::units::KIB;

/// The facts that do not depend on the run.
pub fn facts() -> Host {
    let system = rustix::system::uname();
    Host {
        kernel: system.release().to_string_lossy().into_owned(),
        // Most ARM kernels give no model name.
        cpu: proc_field("/proc/cpuinfo", "model name")
            .unwrap_or_else(|| system.machine().to_string_lossy().into_owned()),
        cpus: allowed_cpus().len(),
        memory_bytes: proc_bytes("/proc/meminfo", "MemTotal"),
        ..Host::default()
    }
}

/// The value of the first `name: value` line of a file under `/proc`.
pub fn proc_field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

/// The same for a size, which the kernel gives in KiB and labels `kB`.
pub fn proc_bytes(path: &str, name: &str) -> Option<u64> {
    Some(proc_field(path, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? * KIB)
}

pub fn build_caveat() -> Option<String> {
    cfg!(debug_assertions)
        .then(|| "This is a debug build, whose figures mean little; build with --release.".to_owned())
}
