//! CPU time that a hypervisor gave to other guests.

/// The columns of a `cpuN` line up to steal, which is the last. The later ones repeat user time.
const COLUMNS: usize = 8;
/// The kernel counts in hundredths of a second, so in a short window fewer are a matter of rounding.
const STOLEN_TICKS_MIN: u64 = 3;

/// Stolen and total ticks of each CPU since boot. Empty where `/proc` does not say.
#[derive(Debug, Default)]
pub struct Ticks(Vec<(u64, u64)>);

impl Ticks {
    pub fn read() -> Self {
        Self::parse(&std::fs::read_to_string("/proc/stat").unwrap_or_default())
    }

    fn parse(stat: &str) -> Self {
        let cpus = stat.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu "));
        let ticks = cpus.filter_map(|line| {
            let columns: Vec<u64> =
                line.split_whitespace().skip(1).take(COLUMNS).map_while(|ticks| ticks.parse().ok()).collect();
            Some((*columns.get(COLUMNS - 1)?, columns.iter().sum()))
        });
        Self(ticks.collect())
    }

    /// The share stolen from the CPU that lost most. The broker may run on any of them.
    pub fn worst_share_since(&self, earlier: &Self) -> Option<f64> {
        let shares = self.0.iter().zip(&earlier.0).map(|(now, then)| {
            let (stolen, total) = (now.0.saturating_sub(then.0), now.1.saturating_sub(then.1));
            if stolen < STOLEN_TICKS_MIN { 0.0 } else { stolen as f64 / total.max(stolen) as f64 }
        });
        shares.reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_cpu_counts() {
        let before =
            Ticks::parse("cpu  0 0 0 0 0 0 0 0\ncpu0 10 0 0 0 0 0 0 5 9 9\ncpu1 0 0 0 0 0 0 0 0 0 0\n");
        let after =
            Ticks::parse("cpu  9 9 9 9 9 9 9 9\ncpu0 60 0 5 20 0 0 0 30 99 9\ncpu1 0 0 0 100 0 0 0 0 0 0\n");
        assert_eq!(after.worst_share_since(&before), Some(0.25));
        assert_eq!(Ticks::parse("").worst_share_since(&before), None);
    }
}
