//! CPU time that went to others: to other guests of a hypervisor, or to other threads of this host.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The columns of a `cpuN` line up to steal, which is the last. The later ones repeat user time.
const COLUMNS: usize = 8;
/// The kernel counts in hundredths of a second, so in a short window fewer are a matter of rounding.
const STOLEN_TICKS_MIN: u64 = 3;

/// Stolen and total ticks of each CPU since boot. Empty where `/proc` does not say.
#[derive(Debug, Default)]
pub struct Ticks(BTreeMap<usize, (u64, u64)>);

impl Ticks {
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/stat").unwrap_or_default())
    }

    fn parse(stat: &str) -> Self {
        let ticks = stat.lines().filter_map(|line| {
            let cpu = line.strip_prefix("cpu")?.split(' ').next()?.parse().ok()?;
            let columns: Vec<u64> =
                line.split_whitespace().skip(1).take(COLUMNS).map_while(|ticks| ticks.parse().ok()).collect();
            Some((cpu, (*columns.get(COLUMNS - 1)?, columns.iter().sum())))
        });
        Self(ticks.collect())
    }

    /// The share stolen from the CPU that lost most, among those `in_use`, or among all if that is unknown.
    pub fn worst_share_since(&self, earlier: &Self, in_use: Option<&[usize]>) -> Option<f64> {
        let cpus = self.0.iter().filter(|(cpu, _)| in_use.is_none_or(|in_use| in_use.contains(cpu)));
        let shares = cpus.filter_map(|(cpu, now)| Some((now, earlier.0.get(cpu)?))).map(|(now, then)| {
            let (stolen, total) = (now.0.saturating_sub(then.0), now.1.saturating_sub(then.1));
            if stolen < STOLEN_TICKS_MIN { 0.0 } else { stolen as f64 / total.max(stolen) as f64 }
        });
        shares.reduce(f64::max)
    }
}

/// The time for which one thread was ready to run and had to wait for its CPU.
pub struct RunQueue(Option<File>);

impl RunQueue {
    /// Of the calling thread. The file stays open, so that a reading hardly delays a message.
    pub fn open() -> Self {
        Self(File::open("/proc/thread-self/schedstat").ok())
    }

    /// Zero on a kernel that does not count it.
    pub fn waited_ns(&self) -> u64 {
        let read = |file: &File| {
            // Three 64-bit numbers: time run, time waited, and turns.
            let mut line = [0; 64];
            let length = file.read_at(&mut line, 0).ok()?;
            str::from_utf8(&line[..length]).ok()?.split(' ').nth(1)?.parse().ok()
        };
        self.0.as_ref().and_then(read).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_cpu_in_use_counts() {
        let before =
            Ticks::parse("cpu  0 0 0 0 0 0 0 0\ncpu0 10 0 0 0 0 0 0 5 9 9\ncpu1 0 0 0 0 0 0 0 0 0 0\n");
        let after =
            Ticks::parse("cpu  9 9 9 9 9 9 9 9\ncpu0 60 0 5 20 0 0 0 30 99 9\ncpu1 0 0 0 100 0 0 0 0 0 0\n");
        assert_eq!(after.worst_share_since(&before, None), Some(0.25));
        assert_eq!(after.worst_share_since(&before, Some(&[0, 1])), Some(0.25));
        assert_eq!(after.worst_share_since(&before, Some(&[1])), Some(0.0));
        assert_eq!(Ticks::parse("").worst_share_since(&before, None), None);
    }

    #[test]
    fn wait_for_a_cpu_is_read_afresh_each_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let queue = RunQueue(file.reopen().ok());
        for (line, waited_ns) in [("900 58928 1\n", 58_928), ("1900 70000 2\n", 70_000), ("", 0)] {
            std::fs::write(&file, line).unwrap();
            assert_eq!(queue.waited_ns(), waited_ns);
        }
    }
}
