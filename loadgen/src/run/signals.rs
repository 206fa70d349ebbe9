//! Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use crate::{exit, host};

/// Shells and `timeout` send one signal twice, which is no sign of impatience.
const ECHO_TIME_MAX: Duration = Duration::from_secs(1);

/// The flag that the first signal sets. A later one ends the process at once: finished trials are already
/// saved, and the engine cleans up after itself.
pub fn watch() -> anyhow::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (sender, mut received) = tokio::sync::mpsc::channel(1);
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        if kind == SignalKind::hangup() && is_ignored(kind) {
            continue;
        }
        let _inside = runtime.enter();
        let mut stream = signal(kind).context("cannot handle signals")?;
        let sender = sender.clone();
        runtime.spawn(async move { while stream.recv().await.is_some() && sender.send(()).await.is_ok() {} });
    }
    let cancel = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&cancel);
    let react = async move {
        let mut first = None;
        while received.recv().await.is_some() {
            flag.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO_TIME_MAX {
                std::process::exit(exit::FAILED.into());
            }
        }
    };
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || runtime.block_on(react))?;
    Ok(cancel)
}

/// As under `nohup`.
fn is_ignored(kind: SignalKind) -> bool {
    let mask =
        host::proc_field("/proc/self/status", "SigIgn").and_then(|hex| u128::from_str_radix(&hex, 16).ok());
    mask.is_some_and(|mask| mask & (1 << (kind.as_raw_value() - 1)) != 0)
}
