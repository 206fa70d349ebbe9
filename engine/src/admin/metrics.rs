//! Counters that each core publishes, and their sum in Prometheus's text format.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::log::Counters;

/// Written by one core only, and on a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Metrics {
    messages_appended: AtomicU64,
    messages_synced: AtomicU64,
    commit_syncs: AtomicU64,
    pub spin_ns: Arc<AtomicU64>,
}

impl Metrics {
    pub fn publish(&self, counters: &Counters) {
        self.messages_appended.store(counters.messages_appended, Relaxed);
        self.messages_synced.store(counters.messages_synced, Relaxed);
        self.commit_syncs.store(counters.commit_syncs, Relaxed);
    }

    pub fn render(cores: &[Arc<Self>]) -> String {
        let sum = |field: fn(&Self) -> &AtomicU64| {
            cores.iter().map(|core| field(core).load(Relaxed)).sum::<u64>() as f64
        };
        let counters = [
            ("messages_appended", "Messages written to segments.", sum(|core| &core.messages_appended)),
            ("messages_synced", "Messages made durable before their ack.", sum(|core| &core.messages_synced)),
            ("commit_syncs", "Group commits, each of which acks waited for.", sum(|core| &core.commit_syncs)),
            ("spin_seconds", "Time spent looking for work before sleeping.", sum(|core| &core.spin_ns) / 1e9),
        ];
        let render_one = |(name, help, value)| {
            let name = format!("ackbench_{name}_total");
            format!("# HELP {name} {help}\n# TYPE {name} counter\n{name} {value}\n")
        };
        counters.map(render_one).concat()
    }
}
