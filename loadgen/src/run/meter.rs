//! What the measured window of a trial cost the embedded engine.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use ackbench_plots::results::EngineFigures;
use nix::time::ClockId;
use nix::unistd::Pid;

use super::engine::Engine;
use crate::host;

const METRICS_TIME_MAX: Duration = Duration::from_millis(500);

/// Counters since the engine started.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    cpu_s: f64,
    spin_s: f64,
    appended: f64,
    synced: f64,
    syncs: f64,
}

/// A figure that could not be read is left out, never guessed.
pub struct Meter<'a> {
    engine: &'a Engine,
    is_open: bool,
    opened: Option<Reading>,
    closed: Option<Reading>,
    memory_bytes: Option<u64>,
}

impl<'a> Meter<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, is_open: false, opened: None, closed: None, memory_bytes: None }
    }

    pub fn open(&mut self) {
        self.opened = self.read();
        self.is_open = true;
        self.sample_memory();
    }

    pub fn close(&mut self) {
        self.closed = self.read();
        self.sample_memory();
        self.is_open = false;
    }

    pub fn sample_memory(&mut self) {
        if self.is_open {
            let now = host::proc_bytes(&format!("/proc/{}/status", self.engine.pid()), "RssAnon");
            self.memory_bytes = self.memory_bytes.max(now);
        }
    }

    pub fn figures(&self) -> EngineFigures {
        let costs = self.opened.zip(self.closed).map(|(opened, closed)| costs(opened, closed));
        EngineFigures { memory_bytes: self.memory_bytes, ..costs.unwrap_or_default() }
    }

    fn read(&self) -> Option<Reading> {
        let page = metrics_page(&self.engine.http_address).ok()?;
        // The process's clock counts in nanoseconds, and includes the ring's kernel workers, living or not.
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.engine.pid().try_into().ok()?)).ok()?;
        Some(Reading {
            cpu_s: Duration::from(clock.now().ok()?).as_secs_f64(),
            spin_s: metric(&page, "ackbench_spin_seconds_total")?,
            appended: metric(&page, "ackbench_messages_appended_total")?,
            synced: metric(&page, "ackbench_messages_synced_total")?,
            syncs: metric(&page, "ackbench_commit_syncs_total")?,
        })
    }
}

/// Divides by the engine's own count of messages, which was read at the same moments as its CPU time.
fn costs(opened: Reading, closed: Reading) -> EngineFigures {
    let growth = |counter: fn(Reading) -> f64| counter(closed) - counter(opened);
    let ratio = |amount: f64, over: f64| (amount > 0.0 && over > 0.0).then(|| amount / over);
    EngineFigures {
        cpu_us_per_msg: ratio(growth(|r| r.cpu_s - r.spin_s) * 1e6, growth(|r| r.appended)),
        msgs_per_sync: ratio(growth(|r| r.synced), growth(|r| r.syncs)),
        memory_bytes: None,
    }
}

fn metrics_page(address: &str) -> io::Result<String> {
    let mut stream =
        TcpStream::connect_timeout(&address.parse().map_err(io::Error::other)?, METRICS_TIME_MAX)?;
    stream.set_read_timeout(Some(METRICS_TIME_MAX))?;
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    io::read_to_string(stream)
}

fn metric(page: &str, name: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_cover_only_the_window_and_leave_out_spinning() {
        let opened = Reading { cpu_s: 5.0, spin_s: 1.0, appended: 900.0, synced: 900.0, syncs: 30.0 };
        let closed = Reading { cpu_s: 6.0, spin_s: 1.5, appended: 1900.0, synced: 1900.0, syncs: 130.0 };
        let figures = costs(opened, closed);
        assert_eq!((figures.cpu_us_per_msg, figures.msgs_per_sync), (Some(500.0), Some(10.0)));
        assert_eq!(costs(opened, opened), EngineFigures::default());
    }
}
