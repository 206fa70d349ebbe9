//! A disk that fails a sync, or is full.

use std::time::Duration;

use crate::sim::{
    Draft, Ending, Failure, KIB, Message, SHORT_SEGMENTS, Sim, Stall, WRITTEN, assert_logged, each_seed,
    logged, with_topic,
};

const PAST_A_CHECKPOINT: Duration = Duration::from_secs(40);
const SMALL: Draft = Draft::of(2, 700);

/// The engine is restarted with the page cache as it is, takes more, and then loses power.
fn assert_heals_by_restart(mut sim: Sim, acked: &[Message]) {
    sim.restart(Ending::Stop);
    let log = sim.read("t", 0).unwrap();
    assert!(log.starts_with(acked));
    let more = sim.fill("t", 0, 2, SMALL);
    sim.end(Ending::Stop);
    sim.restart(Ending::WORST);
    assert_eq!(sim.read("t", 0).unwrap(), [log, more].concat());
}

#[test]
fn nothing_is_acked_after_the_journal_fails_a_sync() {
    with_topic(4, 1, &[], |mut sim| {
        sim.create("loose", 4, &[WRITTEN]).unwrap();
        let acked = sim.fill("t", 0, 3, SMALL);
        sim.disk.fail_next_sync(".journal");
        for _ in 0..3 {
            assert_eq!(sim.append("t", 0, SMALL), Err(Failure::STORAGE));
            sim.run_for(PAST_A_CHECKPOINT);
        }
        assert_logged(&["ERROR", ".journal", "Input/output error"]);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
        (0..4).for_each(|partition| drop(sim.fill("loose", partition, 1, SMALL)));
        assert_heals_by_restart(sim, &acked);
    });
}

#[test]
fn journal_is_kept_when_a_segment_fails_its_sync() {
    with_topic(4, 1, &[], |mut sim| {
        let acked = sim.fill("t", 0, 3, SMALL);
        sim.disk.fail_next_sync(".log");
        for _ in 0..3 {
            sim.run_for(PAST_A_CHECKPOINT);
            assert_eq!(sim.append("t", 0, SMALL), Err(Failure::STORAGE));
        }
        assert_logged(&["ERROR", ".log", "Input/output error"]);
        assert_eq!(sim.read("t", 0), Err(Failure::STORAGE), "the pages may be dropped at any time");
        sim.end(Ending::Stop);
        let mut copy = sim.fork();
        copy.restart(Ending::WORST);
        assert_eq!(copy.read("t", 0).unwrap(), acked);
        assert_heals_by_restart(sim, &acked);
    });
}

#[test]
fn restart_does_not_build_on_unjournaled_data_that_a_failed_sync_dropped() {
    with_topic(4, 1, &[], |mut sim| {
        let acked = sim.fill("t", 0, 3, SMALL);
        sim.stall(Stall::Commits);
        let (client, batch) = (sim.connect(), sim.batch(Draft::of(4, 2000)));
        sim.send_batch(client, "t", 0, &batch);
        sim.disk.fail_next_sync(".log");
        sim.run_for(PAST_A_CHECKPOINT);
        sim.end(Ending::Kill);
        assert_heals_by_restart(sim, &acked);
    });
}

#[test]
fn written_topic_takes_no_more_after_a_failed_sync() {
    with_topic(4, 1, &[WRITTEN], |mut sim| {
        sim.fill("t", 0, 3, SMALL);
        sim.disk.fail_next_sync(".log");
        sim.run_for(PAST_A_CHECKPOINT);
        assert_eq!(sim.append("t", 0, SMALL), Err(Failure::STORAGE));
        assert_heals_by_restart(sim, &[]);
    });
}

#[test]
fn checkpoint_that_fails_its_sync_is_written_again() {
    for twin in [".checkpoint-a", ".checkpoint-b"] {
        with_topic(4, 1, &[], |mut sim| {
            sim.disk.fail_next_sync(twin);
            let acked = sim.fill("t", 0, 40, Draft::of(1, 10 * KIB));
            assert!(!sim.disk.cancel_failing_sync());
            sim.restart(Ending::WORST);
            assert_eq!(sim.read("t", 0).unwrap(), acked);
        });
    }
}

/// Appends until the disk is full, and returns what was acked.
fn fill_disk(sim: &mut Sim, topic: &str) -> Vec<Message> {
    sim.disk.leave_free(20 * KIB);
    let acked = std::iter::repeat_with(|| sim.append(topic, 0, Draft::of(1, 6000))).map_while(Result::ok);
    let acked: Vec<_> = acked.flatten().collect();
    assert!(!acked.is_empty());
    assert_eq!(sim.append(topic, 0, Draft::of(1, 6000)), Err(Failure::STORAGE));
    acked
}

#[test]
fn full_disk_refuses_writes_serves_reads_and_resumes_after_a_delete() {
    for configs in [&[][..], &[WRITTEN]] {
        with_topic(4, 1, configs, |mut sim| {
            sim.create("ballast", 1, &[]).unwrap();
            sim.fill("ballast", 0, 10, Draft::of(1, 10 * KIB));
            let mut acked = fill_disk(&mut sim, "t");
            assert_logged(&[".log", "No space left"]);
            sim.run_for(PAST_A_CHECKPOINT);
            assert_eq!(sim.read("t", 0).unwrap(), acked);

            sim.disk.leave_free(0);
            assert_eq!(sim.create("new", 1, &[]), Err(Failure::STORAGE));
            sim.delete("ballast").unwrap();
            sim.run_for(Duration::from_secs(1));
            acked.extend(sim.fill("t", 0, 5, Draft::of(1, 6000)));
            sim.create("new", 1, &[]).unwrap();
            sim.restart(if configs.is_empty() { Ending::WORST } else { Ending::Kill });
            assert_eq!(sim.read("t", 0).unwrap(), acked);
            assert!(!logged(&["ERROR"]));
        });
    }
}

#[test]
fn batches_of_a_short_write_do_not_come_back() {
    with_topic(16, 1, &[], |mut sim| {
        sim.disk.leave_free(8 * KIB);
        let client = sim.connect();
        let batches: Vec<_> = (0..30).map(|_| sim.batch(Draft::of(1, 500))).collect();
        let calls: Vec<_> = batches.iter().map(|it| sim.send_batch(client, "t", 0, it)).collect();
        let mut acked = Vec::new();
        for (batch, call) in batches.iter().zip(calls) {
            match sim.wait_for_ack(call) {
                Ok(base_offset) => acked.extend(batch.at(base_offset)),
                Err(failure) => assert_eq!(failure, Failure::STORAGE),
            }
        }
        assert!(acked.len() < 30);
        sim.disk.make_room();
        acked.extend(sim.fill("t", 0, 1, Draft::of(1, 500)));
        sim.restart(Ending::Kill);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

#[test]
fn full_disk_during_a_roll_is_survived() {
    for (free_bytes, ending) in [0, 4 * KIB].into_iter().flat_map(|free| Ending::ALL.map(|it| (free, it))) {
        with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
            let mut acked = sim.fill("t", 0, 3, SMALL);
            sim.run_for(Duration::from_secs(11));
            sim.disk.leave_free(free_bytes);
            for _ in 0..2 {
                assert_eq!(sim.append("t", 0, SMALL), Err(Failure::STORAGE));
            }
            assert_eq!(sim.read("t", 0).unwrap(), acked);
            sim.disk.make_room();
            acked.extend(sim.fill("t", 0, 3, SMALL));
            assert_eq!(sim.disk.paths(".log").len(), 2);
            sim.restart(ending);
            assert_eq!(sim.read("t", 0).unwrap(), acked);
        });
    }
}

#[test]
fn retention_frees_a_full_disk_unaided() {
    with_topic(4, 1, &[("retention.ms", "60000"), SHORT_SEGMENTS], |mut sim| {
        let mut expired = sim.fill_segments("t", 2, 2, Draft::of(1, 6000));
        expired.extend(fill_disk(&mut sim, "t"));
        sim.disk.leave_free(0);
        sim.run_for(Duration::from_secs(120));
        let acked = sim.fill("t", 0, 1, Draft::of(1, 6000));
        assert_eq!(acked[0].offset, expired.len() as i64);
        sim.restart(Ending::WORST);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

#[test]
fn engine_starts_on_a_full_disk_and_serves_reads_and_deletes() {
    for ending in Ending::ALL {
        with_topic(4, 1, &[SHORT_SEGMENTS], |mut sim| {
            sim.create("ballast", 1, &[]).unwrap();
            sim.fill("ballast", 0, 3, Draft::of(1, 10 * KIB));
            let mut acked = sim.fill_segments("t", 3, 2, SMALL);
            acked.extend(fill_disk(&mut sim, "t"));
            sim.disk.leave_free(0);
            sim.restart(ending);
            assert_eq!(sim.read("t", 0).unwrap(), acked);
            sim.delete("ballast").unwrap();
            sim.run_for(Duration::from_secs(1));
            sim.fill("t", 0, 1, Draft::of(1, 6000));
        });
    }
}

#[test]
fn first_start_on_too_small_a_disk_says_so_and_can_be_repeated() {
    each_seed(1, |mut sim| {
        for free_bytes in (0..sim.core_count * sim.journal_bytes).step_by(4 * KIB) {
            let mut copy = sim.fork();
            copy.disk.leave_free(free_bytes);
            let error = copy.start().unwrap_err().to_string();
            assert!(error.contains("/data/") && error.contains("No space left"), "{error}");
            copy.disk.make_room();
            copy.start().unwrap();
            copy.create("t", 1, &[]).unwrap();
        }
    });
}

#[test]
fn engine_starts_on_a_full_disk_with_many_more_partitions_than_at_its_last_start() {
    with_topic(1, 1500, &[], |mut sim| {
        let acked = fill_disk(&mut sim, "t");
        sim.end(Ending::Kill);
        sim.disk.leave_free(0);
        sim.start().unwrap();
        assert_eq!(sim.read("t", 0).unwrap(), acked);
        sim.delete("t").unwrap();
    });
}

#[test]
fn deletion_that_cannot_be_synced_leaves_no_topic_to_write_to() {
    with_topic(2, 1, &[], |mut sim| {
        sim.disk.fail_next_sync("topics");
        assert_eq!(sim.delete("t"), Err(Failure::STORAGE));
        assert!(sim.disk.paths(".log").iter().all(|path| path.contains("scratch")));
        assert_eq!(sim.topics(), []);
    });
}

#[test]
fn missing_first_segment_is_not_taken_for_retention() {
    with_topic(2, 1, &[("segment.bytes", "1048576")], |mut sim| {
        sim.fill("t", 0, 12, Draft::of(2, 100 * KIB));
        let first = sim.disk.paths("00000000000000000000.log").remove(0);
        for (ending, starts) in [(Ending::Kill, false), (Ending::Stop, true)] {
            sim.fill("t", 0, 1, SMALL);
            sim.end(ending);
            let mut copy = sim.fork();
            copy.disk.remove(&first);
            assert_eq!(copy.start().is_ok(), starts, "it starts only if no journal holds messages for it");
            if starts {
                assert!(copy.read("t", 0).is_err());
                assert_logged(&["ERROR", &first, "is missing"]);
            }
            sim.start().unwrap();
        }
    });
}
