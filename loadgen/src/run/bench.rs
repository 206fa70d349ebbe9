//! The broker and the cores on which trials run.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use ackbench_plots::results::{self, Results};
use anyhow::{Context, ensure};

use super::engine::Engine;
use super::meter::Meter;
use super::progress::Screen;
use super::{Args, data};
use crate::exit::BadInput;
use crate::host::cores::{Demand, Placement, Topology};
use crate::host::disk::{self, Place};
use crate::mode::{Mode, Storage};
use crate::profile::Profile;
use crate::trial::{self, Durability, Observer, Outcome, Progress, Target, Trial, TrialError, Workload};

enum Broker {
    /// Started anew for each trial, so that none inherits the memory or the unwritten pages of another.
    Embedded {
        program: PathBuf,
        place: Place,
    },
    Outside(Target),
}

pub struct Bench {
    broker: Broker,
    placement: Placement,
}

impl Bench {
    /// Finds cores and disk space, and refuses what this host cannot do.
    pub fn prepare(args: &Args, target: Option<Target>, profile: &Profile) -> anyhow::Result<Self> {
        let workload = &profile.workload;
        let demand = Demand {
            engine: if target.is_some() { 0 } else { (workload.topics * workload.partitions) as usize },
            generator: (workload.producers + workload.consumers * workload.fan_out) as usize,
        };
        let placement =
            Topology::of_this_process()?.place(demand, &args.engine_cores, &args.generator_cores)?;
        let broker = match target {
            Some(target) => Broker::Outside(target),
            None => {
                let fits = |mode: &Mode| mode.replicas.unwrap_or(workload.replicas) == 1;
                let advice =
                    "the embedded engine is one broker; set replicas = 1, or name a cluster with --target";
                ensure!(profile.modes.iter().any(fits), BadInput(advice.to_owned()));
                Broker::Embedded {
                    program: std::env::current_exe()
                        .context("cannot find this program, to start the engine")?,
                    place: data::choose(
                        args.data_dir.as_deref(),
                        profile.disk_bytes(),
                        placement.engine.len(),
                    )?,
                }
            }
        };
        // The generator needs it too.
        ackbench_engine::check_io_uring()?;
        Ok(Self { broker, placement })
    }

    pub fn storage(&self) -> Storage {
        match &self.broker {
            Broker::Embedded { place, .. } if place.in_memory => Storage::Memory,
            Broker::Embedded { .. } => Storage::Disk,
            Broker::Outside(_) => Storage::Unknown,
        }
    }

    /// Records the target, the cores and the disk, whose sync it times.
    pub fn describe(&self, results: &mut Results) -> anyhow::Result<()> {
        results.host.engine_cores.clone_from(&self.placement.engine);
        results.host.generator_cores.clone_from(&self.placement.generator);
        results.notes.extend_from_slice(&self.placement.caveats);
        results.target = match &self.broker {
            Broker::Embedded { place, .. } => {
                results.host.file_system = Some(place.file_system.clone());
                results.host.fsync = Some(disk::measure_fsync(&place.dir)?);
                let description = Some(format!("data in {}", place.dir.display()));
                results::Target { name: "embedded engine".to_owned(), embedded: true, description }
            }
            Broker::Outside(Target::Kafka(brokers)) => {
                results::Target { name: format!("kafka://{brokers}"), embedded: false, description: None }
            }
        };
        Ok(())
    }

    /// Runs one trial. The error is a [`TrialError`] unless the embedded engine was at fault.
    pub fn trial(
        &self,
        mode: &Mode,
        workload: Workload,
        cancel: &AtomicBool,
        screen: &mut Screen,
    ) -> anyhow::Result<Outcome> {
        ensure!(!cancel.load(Ordering::Relaxed), TrialError::Cancelled);
        let cores = self.placement.generator.clone();
        let target_cores =
            matches!(self.broker, Broker::Embedded { .. }).then(|| self.placement.engine.clone());
        let against = |target| Trial {
            mode: mode.name.clone(),
            guarantee: mode.guarantee,
            workload,
            target,
            cores,
            target_cores,
        };
        let (program, place) = match &self.broker {
            Broker::Embedded { program, place } => (program, place),
            Broker::Outside(target) => {
                return Ok(trial::run(
                    &against(target.clone()),
                    cancel,
                    &mut Watcher { screen, meter: None },
                )?);
            }
        };
        let engine = Engine::start(program, &place.dir, &self.placement.engine, cancel)?;
        let mut watcher = Watcher { screen, meter: Some(Meter::new(&engine)) };
        let outcome = trial::run(&against(Target::Kafka(engine.kafka_address.clone())), cancel, &mut watcher);
        let figures = watcher.meter.map(|meter| meter.figures());
        let stopped = engine.stop();
        // A service manager that stops this process stops the engine with it.
        if outcome.as_ref().err() != Some(&TrialError::Cancelled) {
            stopped?;
        }
        let mut outcome = outcome?;
        outcome.run.engine = figures;
        if place.in_memory && mode.guarantee.durability == Durability::Synced {
            outcome.run.valid = false;
            outcome.run.reasons.push(format!(
                "The data is in memory ({}), where a sync costs nothing and saves nothing; use --data-dir on a disk.",
                place.file_system
            ));
        }
        Ok(outcome)
    }
}

struct Watcher<'a> {
    screen: &'a mut Screen,
    meter: Option<Meter<'a>>,
}

impl Observer for Watcher<'_> {
    fn progress(&mut self, progress: &Progress) {
        self.screen.update(progress);
        self.meter.iter_mut().for_each(Meter::sample_memory);
    }

    fn window_opened(&mut self) {
        self.meter.iter_mut().for_each(Meter::open);
    }

    fn window_closed(&mut self) {
        self.meter.iter_mut().for_each(Meter::close);
    }
}
