//! Made-up results with figures that are easy to check by eye.

use std::fs;

use ackbench_plots::results::*;
use tempfile::TempDir;

pub const FIXED: Load = Load::Fixed { offered_msgs_per_s: 10_000.0, arrival: Arrival::Even };

/// `count` samples of each number of microseconds.
pub fn latency(samples: &[(u64, u64)]) -> Option<Latency> {
    let mut histogram = Nanos::new(3).unwrap();
    for (us, count) in samples {
        histogram.record_n(us * 1000, *count).unwrap();
    }
    Latency::from_nanos(histogram)
}

/// A valid second in which every message took `us` end to end, and half of that to be acked.
pub fn run(mode: &str, load: Load, us: u64, msgs_per_s: f64) -> Run {
    let slice = |n: u32| Interval {
        start_s: f64::from(n) / 10.0,
        duration_s: 0.1,
        msgs_per_s,
        end_to_end_p99_us: Some(us as f64),
        ..Interval::default()
    };
    Run {
        valid: true,
        duration_s: 1.0,
        msgs_per_s,
        payload_bytes: msgs_per_s as u64 * 100,
        latency_us: Latencies {
            ack: latency(&[(us / 2, 10_000)]),
            end_to_end: latency(&[(us, 10_000)]),
            send_lag: latency(&[(5, 10_000)]),
        },
        timeline: (0..10).map(slice).collect(),
        ..Run::new(mode, load)
    }
}

pub fn not_valid(run: Run, reason: &str) -> Run {
    Run { valid: false, reasons: vec![reason.to_owned()], ..run }
}

pub fn results(runs: Vec<Run>) -> Results {
    let mut modes: Vec<Mode> = Vec::new();
    for run in &runs {
        if modes.iter().all(|mode| mode.name != run.mode) {
            modes.push(Mode { name: run.mode.clone(), survives: "something".into(), ..Mode::default() });
        }
    }
    Results {
        target: Target { name: "embedded engine".into(), embedded: true, description: None },
        profile_name: "sample".into(),
        settings: "100 B messages".into(),
        modes,
        runs,
        ..Results::default()
    }
}

/// Two modes, each at a fixed rate and at max rate.
pub fn two_modes() -> Results {
    results(vec![
        run("fast", FIXED, 40, 1e4),
        run("safe", FIXED, 400, 1e4),
        run("fast", Load::Max, 77_000, 2e6),
        run("safe", Load::Max, 77_000, 5e5),
    ])
}

/// The words of each of a mode's rows in the terminal.
pub fn rows(results: &Results, mode: &str) -> Vec<String> {
    let table = ackbench_plots::table(results);
    let rows = table.lines().filter(|line| line.starts_with(&format!("{mode}  ")));
    rows.map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")).collect()
}

/// A results directory.
pub struct Written(pub TempDir);

impl Written {
    pub fn new(results: &Results) -> Self {
        let dir = TempDir::new().unwrap();
        ackbench_plots::write_all(results, dir.path()).unwrap();
        Self(dir)
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn names(&self, suffix: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.retain(|name| name.ends_with(suffix));
        names.sort();
        names
    }

    /// Every label of a chart, which must be well-formed XML.
    pub fn labels(&self, name: &str) -> Vec<String> {
        let svg = self.text(name);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let texts = document.descendants().filter(|node| node.has_tag_name("text"));
        texts.filter_map(|node| Some(node.text()?.trim().to_owned())).collect()
    }

    /// One column of `summary.csv`.
    pub fn column(&self, name: &str) -> Vec<String> {
        let mut reader = csv::Reader::from_path(self.0.path().join("summary.csv")).unwrap();
        let index = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
        reader.records().map(|record| record.unwrap()[index].to_owned()).collect()
    }
}
