//! Everything at once, at random: producers, consumers, topics that come and go, rolls, retention,
//! disk faults, and every way for a run to end. `stream` holds what is checked.

mod stream;

use std::time::Duration;

use ackbench_engine::io::{BLOCK_BYTES, Lane};
use rand::Rng;
use rand::seq::IndexedRandom;
use stream::{Promises, Stream};

use crate::sim::{Ending, Failure, KIB, SMALL_SEGMENTS, Sim, Stall, WRITTEN, each_seed, logged};

const RUNS: usize = 8;
const TOPICS: [&str; 3] = ["a", "b", "c"];

#[derive(Default)]
struct Topic {
    /// Empty while the topic does not exist.
    streams: Vec<Stream>,
    /// A create or delete got no answer, so the next start may or may not have the topic.
    in_doubt: bool,
}

struct Run {
    sim: Sim,
    topics: [Topic; TOPICS.len()],
    /// Whether the disk has been given a reason to refuse writes since the last start.
    faulty: bool,
    messages_acked: usize,
}

impl Run {
    fn play(sim: Sim) -> Self {
        let mut run = Self { sim, topics: Default::default(), faulty: false, messages_acked: 0 };
        run.start();
        for _ in 0..RUNS {
            let ticks = run.sim.rng.random_range(20..300);
            if run.sim.rng.random_bool(0.5) {
                run.sim.disk.die_after(run.sim.rng.random_range(0..2 * ticks));
            }
            for _ in 0..ticks {
                if !run.sim.disk.is_dead() {
                    run.tick();
                }
            }
            let power_was_cut = run.end() | run.start();
            run.audit(power_was_cut);
        }
        run
    }

    fn tick(&mut self) {
        let sim = &mut self.sim;
        let at = sim.rng.random_range(0..TOPICS.len());
        match sim.rng.random_range(0..1000) {
            ..100 if self.topics[at].streams.is_empty() => self.create(at),
            ..8 => self.delete(at),
            100..105 => {
                let span = Duration::from_secs(sim.rng.random_range(1..40));
                sim.run_for(span);
            }
            105..115 => {
                let lanes = [Lane::Write, Lane::Checkpoint, Lane::Read, Lane::Flush].map(Stall::Jobs);
                let stall =
                    *[&lanes[..], &[Stall::Appends, Stall::Commits]].concat().choose(&mut sim.rng).unwrap();
                sim.stall(stall);
            }
            115..145 => sim.end_stalls(),
            145..148 => {
                sim.disk.leave_free(sim.rng.random_range(0..64 * KIB));
                self.faulty = true;
            }
            148..170 => sim.disk.make_room(),
            170..172 => {
                sim.disk.fail_next_sync([".log", ".journal", "-a", "-b"].choose(&mut sim.rng).unwrap());
                self.faulty = true;
            }
            _ => {}
        }
        for stream in self.topics.iter_mut().flat_map(|topic| &mut topic.streams) {
            self.messages_acked += stream.act(&mut self.sim, self.faulty);
        }
        let span = Duration::from_micros(self.sim.rng.random_range(0..2000));
        self.sim.run_for(span);
    }

    fn create(&mut self, at: usize) {
        let rng = &mut self.sim.rng;
        let choices = [
            (WRITTEN, 0.3),
            (("retention.bytes", "100000"), 0.4),
            (("retention.ms", "20000"), 0.2),
            (("segment.ms", "30"), 0.6),
            (SMALL_SEGMENTS, 1.0),
        ];
        let configs: Vec<_> = choices.into_iter().filter(|it| rng.random_bool(it.1)).map(|it| it.0).collect();
        let promises = Promises {
            synced: !configs.contains(&WRITTEN),
            keeps_all: !configs.iter().any(|(name, _)| name.starts_with("retention")),
        };
        let partitions = rng.random_range(1..=3);
        match self.sim.create(TOPICS[at], partitions, &configs) {
            Err(Failure::STORAGE) if self.faulty => return,
            Err(Failure::Disconnected) if self.sim.disk.is_dead() => self.topics[at].in_doubt = true,
            outcome => outcome.unwrap(),
        }
        let stream = |partition| Stream::new(&mut self.sim, TOPICS[at], partition, promises);
        self.topics[at].streams = (0..partitions).map(stream).collect();
    }

    /// Its producers and consumers are still at work.
    fn delete(&mut self, at: usize) {
        match self.sim.delete(TOPICS[at]) {
            Err(Failure::Disconnected) if self.sim.disk.is_dead() => self.topics[at].in_doubt = true,
            outcome => {
                outcome.unwrap();
                // Or their last batches could land in the next topic of this name.
                self.sim.end_stalls();
                self.topics[at].streams.drain(..).for_each(|stream| stream.finish(&mut self.sim));
            }
        }
    }

    /// Returns whether the power was cut.
    fn end(&mut self) -> bool {
        let ending = *Ending::ALL.choose(&mut self.sim.rng).unwrap();
        self.sim.end_stalls();
        self.sim.end(ending);
        matches!(ending, Ending::PowerCut(_))
    }

    /// Recovery may itself be cut short, again and again. Returns whether the power was cut.
    fn start(&mut self) -> bool {
        let sim = &mut self.sim;
        sim.disk.make_room();
        sim.disk.cancel_failing_sync();
        self.faulty = false;
        let mut power_was_cut = false;
        loop {
            sim.change_core_count();
            sim.journal_bytes = BLOCK_BYTES * [2, 16, 64].choose(&mut sim.rng).unwrap();
            if sim.rng.random_bool(0.4) {
                sim.disk.die_after(sim.rng.random_range(0..60));
            }
            let started = sim.start();
            if !sim.disk.is_dead() {
                started.unwrap();
                sim.disk.revive();
                return power_was_cut;
            }
            let ending = *Ending::CRASHES.choose(&mut sim.rng).unwrap();
            power_was_cut |= ending != Ending::Kill;
            sim.end(ending);
        }
    }

    fn audit(&mut self, power_was_cut: bool) {
        let found = self.sim.topics();
        for (name, topic) in TOPICS.into_iter().zip(&mut self.topics) {
            let partitions = found.iter().find(|found| found.0 == name).map_or(0, |found| found.1);
            if std::mem::take(&mut topic.in_doubt) && partitions == 0 {
                topic.streams.clear();
            }
            assert_eq!(partitions, topic.streams.len(), "topic {name} has vanished or come back");
            topic.streams.iter_mut().for_each(|stream| stream.audit(&mut self.sim, power_was_cut));
        }
        assert!(!logged(&["ERROR", "damaged"]), "a crash was taken for damage");
    }
}

#[test]
fn promises_hold_through_random_faults() {
    each_seed(100, |sim| assert!(Run::play(sim).messages_acked > 0));
}

#[test]
fn one_seed_gives_one_history() {
    each_seed(2, |sim| {
        let outcomes = [0, 1].map(|_| {
            let run = Run::play(Sim::new(sim.rng.clone().random()));
            (run.messages_acked, run.sim.now().time, run.sim.disk.paths(""))
        });
        assert_eq!(outcomes[0], outcomes[1]);
    });
}
