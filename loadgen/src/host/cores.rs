//! Shares out CPUs, so that the engine and the generator do not slow each other.

use std::fs;

use ackbench_engine::host::allowed_cpus;
use anyhow::ensure;

use crate::exit::BadInput;
use crate::units::counted;

/// The most cores that each side gets unasked. More would make hosts hard to compare.
const ENGINE_CORES_MAX: usize = 4;
const GENERATOR_CORES_MAX: usize = 8;

/// `0,2,3`, as flags take it.
pub fn list(cpus: &[usize]) -> String {
    cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

/// How many cores each side could keep busy. `engine` is zero for an outside target.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub engine: usize,
    pub generator: usize,
}

#[derive(Debug, PartialEq)]
pub struct Placement {
    pub engine: Vec<usize>,
    pub generator: Vec<usize>,
    /// What the reader of the figures should know, as whole sentences.
    pub caveats: Vec<String>,
}

pub struct Topology {
    /// The allowed CPUs of each physical core. No list is empty.
    cores: Vec<Vec<usize>>,
    /// The CPUs' worth of time that the process's control group grants.
    quota: usize,
}

impl Topology {
    pub fn of_this_process() -> anyhow::Result<Self> {
        let mut cores: Vec<(Option<String>, Vec<usize>)> = Vec::new();
        for cpu in allowed_cpus() {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            let siblings = fs::read_to_string(path).ok();
            match cores.iter_mut().find(|(known, _)| known.is_some() && *known == siblings) {
                Some((_, cpus)) => cpus.push(cpu),
                None => cores.push((siblings, vec![cpu])),
            }
        }
        ensure!(!cores.is_empty(), "cannot find out which CPUs this process may use");
        let quota = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        Ok(Self { cores: cores.into_iter().map(|(_, cpus)| cpus).collect(), quota })
    }

    /// Keeps the CPUs that the user chose, and chooses for a side whose list is empty.
    pub fn place(
        &self,
        demand: Demand,
        engine: &[usize],
        generator: &[usize],
    ) -> Result<Placement, BadInput> {
        self.check("--engine-cores", engine)?;
        self.check("--generator-cores", generator)?;
        let (mut engine, mut generator) = (engine.to_vec(), generator.to_vec());
        let usable = self.cores.len().min(self.quota);
        if engine.is_empty() && demand.engine > 0 {
            let count = demand.engine.min(ENGINE_CORES_MAX).min(usable / 2);
            // The first core takes most interrupts and housekeeping, so it is used only when needed.
            let wanted = count + demand.generator.min(GENERATOR_CORES_MAX);
            let spared = if generator.is_empty() && usable > wanted { &self.cores[0] } else { &generator };
            engine = self.apart_from(spared).into_iter().take(count.max(1)).collect();
        }
        if generator.is_empty() {
            let count = demand.generator.min(GENERATOR_CORES_MAX).min(usable.saturating_sub(engine.len()));
            generator = self.apart_from(&engine);
            if generator.len() > count.max(1) && self.cores[0].contains(&generator[0]) {
                generator.remove(0);
            }
            generator.truncate(count.max(1));
        }
        let caveats = self.caveats(&engine, &generator);
        Ok(Placement { engine, generator, caveats })
    }

    fn check(&self, flag: &str, cpus: &[usize]) -> Result<(), BadInput> {
        let mut allowed = self.cores.concat();
        allowed.sort_unstable();
        for (index, cpu) in cpus.iter().enumerate() {
            if !allowed.contains(cpu) {
                return Err(BadInput(format!(
                    "{flag}: CPU {cpu} is not among those allowed: {}",
                    list(&allowed)
                )));
            }
            if cpus[..index].contains(cpu) {
                return Err(BadInput(format!("{flag}: CPU {cpu} is listed twice")));
            }
        }
        Ok(())
    }

    /// One CPU of each core that `taken` leaves whole; failing that its siblings; failing that its own CPUs.
    fn apart_from(&self, taken: &[usize]) -> Vec<usize> {
        let is_free = |cpu: &usize| !taken.contains(cpu);
        let whole = self.cores.iter().filter(|cpus| cpus.iter().all(is_free)).map(|cpus| cpus[0]).collect();
        let siblings = self.cores.concat().into_iter().filter(is_free).collect();
        [whole, siblings].into_iter().find(|cpus: &Vec<_>| !cpus.is_empty()).unwrap_or_else(|| taken.to_vec())
    }

    fn caveats(&self, engine: &[usize], generator: &[usize]) -> Vec<String> {
        let mut caveats = Vec::new();
        let holds = |core: &[usize], side: &[usize]| core.iter().any(|cpu| side.contains(cpu));
        let shared: Vec<usize> = engine.iter().copied().filter(|cpu| generator.contains(cpu)).collect();
        if !shared.is_empty() {
            caveats.push(format!(
                "The engine and the generator share CPU {} and wait for each other, so the figures understate \
                 the engine; give each a CPU of its own.",
                list(&shared)
            ));
        } else if self.cores.iter().any(|core| holds(core, engine) && holds(core, generator)) {
            caveats.push(
                "The engine and the generator run on hyperthreads of one core, and slow each other."
                    .to_owned(),
            );
        }
        let used = engine.len() + generator.len() - shared.len();
        if used > self.quota {
            caveats.push(format!(
                "A CPU quota grants the time of {} to work on {used}; throttling may show as latency.",
                counted(self.quota as u64, "CPU")
            ));
        }
        caveats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLENTY: Demand = Demand { engine: 100, generator: 100 };

    fn topology(cores: &[&[usize]]) -> Topology {
        Topology { cores: cores.iter().map(|cpus| cpus.to_vec()).collect(), quota: usize::MAX }
    }

    fn sides(placement: Result<Placement, BadInput>) -> (Vec<usize>, Vec<usize>, String) {
        let placement = placement.unwrap();
        (placement.engine, placement.generator, placement.caveats.concat())
    }

    #[test]
    fn sides_get_different_physical_cores() {
        let host = topology(&[&[0, 1], &[2, 3], &[4, 5], &[6, 7]]);
        assert_eq!(sides(host.place(PLENTY, &[], &[])), (vec![0, 2], vec![4, 6], String::new()));
        assert_eq!(sides(host.place(PLENTY, &[], &[1, 3])), (vec![4, 6], vec![1, 3], String::new()));
        assert_eq!(sides(host.place(PLENTY, &[5], &[])), (vec![5], vec![0, 2, 6], String::new()));
    }

    #[test]
    fn first_core_is_spared_when_others_suffice() {
        let host = topology(&[&[0], &[1], &[2], &[3], &[4]]);
        let placed = |engine| sides(host.place(Demand { engine, generator: 2 }, &[], &[]));
        assert_eq!(placed(1), (vec![1], vec![2, 3], String::new()));
        assert_eq!(placed(0), (vec![], vec![1, 2], String::new()));
    }

    #[test]
    fn small_hosts_work_and_say_what_is_shared() {
        let (engine, generator, caveat) = sides(topology(&[&[3, 7]]).place(PLENTY, &[], &[]));
        assert_eq!((engine, generator, caveat.contains("hyperthreads")), (vec![3], vec![7], true));
        let (engine, generator, caveat) = sides(topology(&[&[5]]).place(PLENTY, &[], &[]));
        assert_eq!((engine, generator, caveat.contains("share CPU 5")), (vec![5], vec![5], true));
    }

    #[test]
    fn quota_limits_the_cores_used() {
        let host = Topology { quota: 1, ..topology(&[&[0], &[1], &[2], &[3]]) };
        let (engine, generator, caveat) = sides(host.place(PLENTY, &[], &[]));
        assert_eq!((engine, generator, caveat.contains("quota")), (vec![0], vec![1], true));
    }

    #[test]
    fn cpu_outside_the_allowed_set_is_refused() {
        let error = topology(&[&[2], &[3]]).place(PLENTY, &[0], &[]).unwrap_err();
        assert_eq!(error.0, "--engine-cores: CPU 0 is not among those allowed: 2,3");
    }
}
