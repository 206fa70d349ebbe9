//! Shows how far a run has got: a bar on a terminal, plain lines elsewhere.

use std::fmt::Display;
use std::time::{Duration, Instant};

use ackbench_plots::text;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal;
use crate::trial::{Phase, Progress};

/// How often a long trial shows a sign of life where there is no bar.
const PLAIN_PERIOD: Duration = Duration::from_secs(10);

pub struct Screen {
    /// Counts milliseconds of load. It hides itself unless standard error is a capable terminal.
    bar: ProgressBar,
    label: String,
    /// The load time of all earlier trials, and of the current one.
    done: Duration,
    current: Duration,
    last_line: Instant,
}

impl Screen {
    pub fn new(total: Duration) -> Self {
        let style = ProgressStyle::with_template("[{bar:12}] {percent:>3}% {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::new(total.as_millis() as u64)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            label: String::new(),
            done: Duration::ZERO,
            current: Duration::ZERO,
            last_line: Instant::now(),
        }
    }

    /// A line that stays.
    pub fn line(&mut self, line: impl Display) {
        self.bar.suspend(|| terminal::note(line));
        self.last_line = Instant::now();
    }

    /// Corrects the total, once it is known that `remaining` follows the current trial.
    pub fn expect(&self, remaining: Duration) {
        self.bar.set_length((self.done + self.current + remaining).as_millis() as u64);
    }

    pub fn begin_trial(&mut self, label: String, load_time: Duration) {
        self.done += std::mem::replace(&mut self.current, load_time);
        self.bar.set_position(self.done.as_millis() as u64);
        self.bar.set_message(format!("{label}: starting"));
        self.label = label;
    }

    pub fn update(&mut self, progress: &Progress) {
        let phase = match progress.phase {
            Phase::WarmingUp => " (warm-up)",
            Phase::Measuring => "",
            Phase::Draining => " (draining)",
        };
        let p99 = progress.p99_us.map_or_else(|| text::ABSENT.to_owned(), text::micros);
        let status =
            format!("{}: {} msg/s, p99 {p99}{phase}", self.label, text::quantity(progress.msgs_per_s));
        if !self.bar.is_hidden() {
            self.bar.set_position((self.done + progress.elapsed.min(self.current)).as_millis() as u64);
            self.bar.set_message(status);
        } else if self.last_line.elapsed() >= PLAIN_PERIOD {
            self.line(format_args!("  {status}, {} s in", progress.elapsed.as_secs()));
        }
    }
}
