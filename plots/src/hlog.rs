//! HdrHistogram interval logs: a file for each mode, scenario and load, and in it a line for each trial and
//! latency.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::results::{Load, Run};
use crate::summary::{Group, Span, Summary};
use crate::text::printable;

const STEM_CHARS_MAX: usize = 100;
/// HdrHistogram's tools take values to be nanoseconds, and the `Interval_Max` column to be milliseconds.
const NS_PER_MS: f64 = 1e6;

/// Names that stay inside the directory and differ from each other, whatever the modes are called.
pub fn file_names<'a>(summary: &'a Summary) -> Vec<(String, &'a Group<'a>)> {
    let mut taken = HashSet::new();
    let named = |group: &'a Group| {
        let load = if group.load == Load::Max { "max" } else { "fixed" };
        let stem = match group.scenario {
            Run::NO_SCENARIO => format!("{}-{load}", group.mode),
            scenario => format!("{}-{scenario}-{load}", group.mode),
        };
        let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let stem: String = stem.chars().map(safe).skip_while(|c| *c == '-').take(STEM_CHARS_MAX).collect();
        let (mut name, mut copy) = (format!("{stem}.hlog"), 1);
        while !taken.insert(name.clone()) {
            copy += 1;
            name = format!("{stem}-{copy}.hlog");
        }
        (name, group)
    };
    summary.groups.iter().map(named).collect()
}

pub fn render(group: &Group) -> io::Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let about = format!(" {} at {}. Nanoseconds; an interval is a trial.", group.mode, group.conditions());
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment(&printable(&about))
        .with_max_value_divisor(NS_PER_MS)
        .begin_log_with(&mut log, &mut serializer)?;
    let mut start = Duration::ZERO;
    for run in &group.trials {
        let duration = Duration::try_from_secs_f64(run.duration_s).unwrap_or_default();
        for span in Span::ALL {
            if let Some(latency) = span.of(&run.latency_us) {
                let tag = Tag::new(span.key());
                writer
                    .write_histogram(latency.histogram(), start, duration, tag)
                    .map_err(io::Error::other)?;
            }
        }
        start = start.saturating_add(duration);
    }
    Ok(log)
}
