//! Power cuts and kills: what was acked stays, and recovery finds the true end.

use std::time::Duration;

use ackbench_engine::io::Lane;

use crate::sim::{
    Draft, Ending, Failure, KIB, Loss, MIB, Message, SHORT_SEGMENTS, SMALL_SEGMENTS, Sim, Stall, WRITTEN,
    each_seed, logged, requests, with_topic,
};

/// Runs `errand` on copies of `sim`, dying at its first change to the disk, then at its second,
/// and so on until it gets through. `check` sees each copy after each kind of crash, restarted.
fn crash_at_each_step<T>(sim: &mut Sim, errand: impl Fn(&mut Sim, u64) -> T, check: impl Fn(&mut Sim, &T)) {
    for changes in 0.. {
        let mut survivals = 0;
        for ending in Ending::CRASHES {
            let mut copy = sim.fork();
            let outcome = errand(&mut copy, changes);
            survivals += usize::from(!copy.disk.is_dead());
            copy.restart(ending);
            check(&mut copy, &outcome);
        }
        if survivals == Ending::CRASHES.len() {
            return assert!(changes > 2, "the errand hardly touches the disk");
        }
    }
}

#[test]
fn synced_ack_survives_a_power_cut_under_load() {
    with_topic(24, 3, &[SMALL_SEGMENTS], |mut sim| {
        let mut calls = Vec::new();
        for partition in 0..3 {
            let client = sim.connect();
            for _ in 0..150 {
                let batch = sim.batch(Draft::of(4, 2500));
                let call = sim.send_batch(client, "t", partition, &batch);
                calls.push((partition, batch, call));
            }
        }
        // The first partition's acks alone are several laps of the journal, and a roll.
        let mut acked = Vec::new();
        for (at, (partition, batch, call)) in calls.into_iter().enumerate() {
            if at == 110 {
                sim.restart(Ending::PowerCut(Loss::Random));
            }
            if let Ok(base_offset) = sim.wait_for_ack(call) {
                acked.extend(batch.at(base_offset).into_iter().map(|message| (partition, message)));
            }
        }
        assert!(acked.len() >= 440);
        let logs = [0, 1, 2].map(|partition| sim.read("t", partition).unwrap());
        for (partition, message) in acked {
            assert_eq!(logs[partition as usize].get(message.offset as usize), Some(&message));
        }
    });
}

#[test]
fn written_ack_survives_a_kill_but_not_a_power_cut() {
    with_topic(4, 1, &[WRITTEN], |mut sim| {
        let kept = sim.fill("t", 0, 5, Draft::of(2, 300));
        sim.restart(Ending::Kill);
        assert_eq!(sim.read("t", 0).unwrap(), kept);
        sim.fill("t", 0, 5, Draft::of(2, 300));
        sim.restart(Ending::WORST);
        assert_eq!(sim.read("t", 0).unwrap(), kept);
    });
}

#[test]
fn written_topic_is_synced_within_a_minute() {
    with_topic(4, 1, &[WRITTEN], |mut sim| {
        let acked = sim.fill("t", 0, 5, Draft::of(2, 300));
        sim.run_for(Duration::from_secs(60));
        sim.restart(Ending::WORST);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

#[test]
fn nothing_is_acked_or_served_before_its_commit() {
    with_topic(4, 1, &[], |mut sim| {
        let committed = sim.fill("t", 0, 1, Draft::of(2, 100));
        sim.stall(Stall::Commits);
        let later_ms = sim.now().unix_ms + 1000;
        let (client, batch) =
            (sim.connect(), sim.batch(Draft { timestamp_ms: Some(later_ms), ..Draft::of(2, 100) }));
        let call = sim.send_batch(client, "t", 0, &batch);
        sim.run_for(Duration::from_secs(5));
        assert!(!sim.is_over(&call));
        assert_eq!(sim.read("t", 0).unwrap(), committed);
        assert_eq!(sim.list_offset("t", 0, requests::LATEST), Ok(2));
        assert_eq!(sim.list_offset("t", 0, later_ms), Ok(-1));
        sim.end_stalls();
        assert_eq!(sim.wait_for_ack(call), Ok(2));
    });
}

#[test]
fn journal_is_not_reused_before_its_checkpoint() {
    with_topic(4, 1, &[], |mut sim| {
        sim.stall(Stall::Jobs(Lane::Checkpoint));
        let (client, mut acked) = (sim.connect(), Vec::new());
        loop {
            let batch = sim.batch(Draft::of(1, 10 * KIB));
            let call = sim.send_batch(client, "t", 0, &batch);
            if !sim.run_until(Duration::from_secs(5), |sim| sim.is_over(&call)) {
                break;
            }
            acked.extend(batch.at(sim.wait_for_ack(call).unwrap()));
            assert!(acked.len() * 10 * KIB <= sim.journal_bytes);
        }
        sim.restart(Ending::WORST);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

/// Recovers `sim`, expects `prefix`, and expects it again, with more, after another power cut.
fn assert_recovers_to(mut sim: Sim, prefix: &[Message]) {
    sim.start().unwrap();
    assert_eq!(sim.read("t", 0).unwrap(), prefix);
    sim.restart(Ending::WORST);
    let more = sim.append("t", 0, Draft::of(1, 10)).unwrap();
    sim.restart(Ending::Kill);
    assert_eq!(sim.read("t", 0).unwrap(), [prefix, &more].concat());
    assert!(!logged(&["ERROR"]));
}

#[test]
fn tail_cut_at_any_byte_recovers_to_whole_batches() {
    with_topic(1, 1, &[WRITTEN], |mut sim| {
        let acked = sim.fill("t", 0, 3, Draft::of(2, 5));
        sim.end(Ending::Kill);
        let path = sim.disk.paths(".log").remove(0);
        let size_bytes = sim.disk.read(&path).len();
        for cut in 0..=size_bytes {
            let copy = sim.fork();
            copy.disk.tamper(&path, |bytes| bytes.truncate(cut));
            assert_recovers_to(copy, &acked[..cut / (size_bytes / 3) * 2]);
        }
    });
}

#[test]
fn synced_tail_cut_at_any_byte_is_restored_from_the_journal() {
    with_topic(1, 1, &[], |mut sim| {
        let acked = sim.fill("t", 0, 2, Draft::of(2, 5));
        sim.end(Ending::Kill);
        let path = sim.disk.paths(".log").remove(0);
        for cut in 0..sim.disk.read(&path).len() {
            let copy = sim.fork();
            copy.disk.tamper(&path, |bytes| bytes.truncate(cut));
            assert_recovers_to(copy, &acked);
        }
    });
}

#[test]
fn zeroed_page_ends_an_unsynced_log_although_later_segments_are_whole() {
    with_topic(1, 1, &[WRITTEN, SHORT_SEGMENTS], |mut sim| {
        sim.stall(Stall::Jobs(Lane::Flush));
        let acked = sim.fill_segments("t", 3, 8, Draft::of(1, 3000));
        sim.end(Ending::Kill);
        for (segment, path) in sim.disk.paths(".log").into_iter().enumerate() {
            let size_bytes = sim.disk.read(&path).len();
            for page in (0..size_bytes - 4 * KIB).step_by(4 * KIB) {
                let copy = sim.fork();
                copy.disk.tamper(&path, |bytes| bytes[page..page + 4 * KIB].fill(0));
                assert_recovers_to(copy, &acked[..segment * 8 + page / (size_bytes / 8)]);
            }
        }
    });
}

#[test]
fn crash_at_any_step_of_recovery_loses_nothing() {
    with_topic(3, 1, &[SHORT_SEGMENTS], |mut sim| {
        sim.create("loose", 1, &[WRITTEN, SHORT_SEGMENTS]).unwrap();
        sim.stall(Stall::Jobs(Lane::Flush));
        let loose = sim.fill_segments("loose", 3, 2, Draft::of(2, 700));
        let acked = sim.fill_segments("t", 3, 2, Draft::of(2, 700));
        sim.end(Ending::PowerCut(Loss::Random));
        let mut undisturbed = sim.fork();
        undisturbed.start().unwrap();
        let prefix = undisturbed.read("loose", 0).unwrap();
        assert!(loose.starts_with(&prefix));

        sim.change_core_count();
        let recover = |sim: &mut Sim, changes| {
            sim.disk.die_after(changes);
            assert!(sim.start().is_ok() || sim.disk.is_dead());
        };
        crash_at_each_step(&mut sim, recover, |sim, ()| {
            assert_eq!(sim.read("t", 0).unwrap(), acked);
            assert_eq!(sim.read("loose", 0).unwrap(), prefix);
        });
    });
}

#[test]
fn crash_at_any_step_of_the_first_start_leaves_a_usable_directory() {
    each_seed(4, |mut sim| {
        let start = |sim: &mut Sim, changes| {
            sim.disk.die_after(changes);
            assert!(sim.start().is_ok() || sim.disk.is_dead());
        };
        crash_at_each_step(&mut sim, start, |sim, ()| {
            sim.create("t", 1, &[]).unwrap();
            let acked = sim.append("t", 0, Draft::of(1, 10));
            sim.restart(Ending::WORST);
            assert_eq!(sim.read("t", 0), acked);
        });
    });
}

#[test]
fn appends_resume_at_the_true_end() {
    for configs in [&[SHORT_SEGMENTS][..], &[SHORT_SEGMENTS, WRITTEN]] {
        with_topic(8, 1, configs, |mut sim| {
            let mut log = Vec::new();
            for ending in Ending::CRASHES.repeat(3) {
                let acked = sim.fill_segments("t", 2, 3, Draft::of(2, 900));
                assert_eq!(acked[0].offset, log.len() as i64);
                let durable = log.len();
                log.extend(acked);
                sim.restart(ending);
                let found = sim.read("t", 0).unwrap();
                let may_lose = configs.contains(&WRITTEN) && ending != Ending::Kill;
                assert!(log.starts_with(&found) && found.len() >= if may_lose { durable } else { log.len() });
                log = found;
            }
        });
    }
}

#[test]
fn crash_at_any_step_of_rolls_checkpoints_and_retention_loses_nothing() {
    with_topic(2, 1, &[SHORT_SEGMENTS, ("retention.bytes", "40000")], |mut sim| {
        sim.end(Ending::Stop);
        let produce = |sim: &mut Sim, changes| {
            sim.start().unwrap();
            sim.disk.die_after(changes);
            let append = |_| {
                sim.run_for(Duration::from_secs(6));
                sim.append("t", 0, Draft::of(1, 20 * KIB)).ok()
            };
            (0..8).map_while(append).flatten().collect::<Vec<_>>()
        };
        crash_at_each_step(&mut sim, produce, |sim, acked| {
            let log = sim.read("t", 0).unwrap();
            let start = log.first().map_or(0, |first| first.offset as usize);
            assert!(start <= acked.len().saturating_sub(1), "retention took too much");
            assert!(log.starts_with(&acked[start..]));
        });
    });
}

#[test]
fn create_is_all_or_nothing_and_durable_once_acked() {
    with_topic(4, 1, &[], |mut sim| {
        sim.end(Ending::Stop);
        let create = |sim: &mut Sim, changes| {
            sim.start().unwrap();
            sim.disk.die_after(changes);
            sim.create("new", 3, &[("max.message.bytes", "500")])
        };
        crash_at_each_step(&mut sim, create, |sim, outcome| {
            if !sim.topics().contains(&("new".into(), 3)) {
                assert_eq!(*outcome, Err(Failure::Disconnected));
                sim.create("new", 3, &[("max.message.bytes", "500")]).unwrap();
            }
            assert!(sim.append("new", 0, Draft::of(1, 600)).is_err(), "the topic has lost its settings");
            let acked = [0, 1, 2].map(|partition| sim.append("new", partition, Draft::of(1, 10)).unwrap());
            sim.restart(Ending::WORST);
            assert_eq!([0, 1, 2].map(|partition| sim.read("new", partition).unwrap()), acked);
        });
    });
}

#[test]
fn delete_is_all_or_nothing_and_durable_once_acked() {
    with_topic(4, 2, &[], |mut sim| {
        sim.end(Ending::Stop);
        let delete = |sim: &mut Sim, changes| {
            sim.start().unwrap();
            let acked = [0, 1].map(|partition| sim.fill("t", partition, 2, Draft::of(2, 100)));
            sim.disk.die_after(changes);
            let outcome = sim.delete("t");
            sim.run_for(Duration::from_secs(1));
            (acked, outcome)
        };
        crash_at_each_step(&mut sim, delete, |sim, (acked, outcome)| {
            let topics = sim.topics();
            if topics.is_empty() {
                assert_eq!(sim.disk.paths(".log"), [""; 0]);
            } else {
                assert_eq!(*outcome, Err(Failure::Disconnected));
                assert_eq!([0, 1].map(|partition| sim.read("t", partition).unwrap()), *acked);
            }
            sim.restart(Ending::WORST);
            assert_eq!(sim.topics(), topics);
        });
    });
}

#[test]
fn journal_does_not_revive_a_deleted_topic_in_its_namesake() {
    with_topic(4, 1, &[], |mut sim| {
        sim.fill("t", 0, 5, Draft::of(2, 100));
        sim.delete("t").unwrap();
        sim.create("t", 1, &[]).unwrap();
        let acked = sim.fill("t", 0, 1, Draft::of(2, 100));
        sim.restart(Ending::WORST);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

#[test]
fn data_reads_back_whole_with_any_number_of_cores_and_size_of_journal() {
    with_topic(1, 5, &[], |mut sim| {
        let mut logs = vec![Vec::new(); 5];
        for (cores, journal_bytes) in [(1, MIB), (2, 16 * KIB), (4, 64 * KIB), (1, 64 * KIB), (3, MIB)] {
            for (partition, log) in (0..).zip(&mut logs) {
                log.extend(sim.fill("t", partition, 3, Draft::of(2, 3000)));
            }
            (sim.core_count, sim.journal_bytes) = (cores, journal_bytes);
            sim.restart(Ending::WORST);
            assert_eq!((0..5).map(|partition| sim.read("t", partition).unwrap()).collect::<Vec<_>>(), logs);
            assert_eq!(sim.disk.paths(".journal").len(), cores);
        }
    });
}
