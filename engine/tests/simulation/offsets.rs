//! Finding offsets by time and by leader epoch.

use std::time::Duration;

use ackbench_wire::kafka::compression::Codec;
use kafka_protocol::ResponseError;
use rand::Rng;

use crate::sim::requests::{self, MAX_TIMESTAMP};
use crate::sim::{Draft, Ending, Failure, KIB, MIB, SHORT_SEGMENTS, Sim, Stall, WRITTEN, with_topic};

#[test]
fn search_by_time_finds_the_first_record_that_is_late_enough() {
    with_topic(2, 1, &[SHORT_SEGMENTS], |mut sim| {
        assert_eq!(sim.list_offset("t", 0, 0), Ok(-1));
        assert_eq!(sim.list_offset("t", 0, MAX_TIMESTAMP), Ok(-1));
        // By offset. Producers' clocks disagree, so these rise only on the whole.
        let mut times_ms = Vec::new();
        for (at, codec) in (0..120).zip(Codec::ALL.into_iter().cycle()) {
            let first_ms = at * 50 + sim.rng.random_range(0..400);
            let draft = Draft { codec, timestamp_ms: Some(first_ms), ..Draft::of(4, 8 * KIB) };
            sim.fill("t", 0, 1, draft);
            times_ms.extend([0, 10, 20, 30].map(|later_ms| first_ms + later_ms));
            sim.run_for(Duration::from_millis(300));
        }
        assert!(sim.disk.paths(".log").len() > 2);
        let first_from =
            |ms| times_ms.iter().position(|&it| it >= ms).map_or((-1, -1), |at| (at as i64, times_ms[at]));
        let newest_ms = *times_ms.iter().max().unwrap();

        // The second time, older segments are closed and have not been checked.
        for _ in 0..2 {
            for ms in (0..newest_ms).step_by(97).chain([newest_ms, newest_ms + 1, MAX_TIMESTAMP]) {
                let response = sim.ask(&requests::list_offsets("t", 0, ms)).unwrap();
                let found = &response.topics[0].partitions[0];
                let expected = first_from(if ms == MAX_TIMESTAMP { newest_ms } else { ms });
                assert_eq!((found.error_code, (found.offset, found.timestamp)), (0, expected), "at {ms}");
            }
            sim.restart(Ending::Stop);
        }
    });
}

fn leader_epoch(sim: &mut Sim) -> i32 {
    sim.ask(&requests::all_topics()).unwrap().topics[0].partitions[0].leader_epoch
}

fn epoch_end(sim: &mut Sim, epoch: i32) -> (i32, i64) {
    let response = sim.ask(&requests::epoch_end("t", epoch)).unwrap();
    let found = &response.topics[0].partitions[0];
    assert_eq!(found.error_code, 0);
    (found.leader_epoch, found.end_offset)
}

#[test]
fn consumer_learns_where_a_lost_tail_began() {
    with_topic(4, 1, &[WRITTEN, SHORT_SEGMENTS], |mut sim| {
        let old = leader_epoch(&mut sim);
        sim.fill("t", 0, 3, Draft::of(2, 10));
        sim.run_for(Duration::from_secs(60));
        sim.fill("t", 0, 2, Draft::of(2, 10));
        assert_eq!(epoch_end(&mut sim, old), (old, 10));

        sim.restart(Ending::WORST);
        let new = leader_epoch(&mut sim);
        assert!(new > old);
        assert_eq!(epoch_end(&mut sim, old), (old, 6));
        sim.fill_segments("t", 3, 2, Draft::of(2, 10));
        for _ in 0..2 {
            assert_eq!(epoch_end(&mut sim, old), (old, 6));
            assert_eq!(epoch_end(&mut sim, new), (new, 18));
            assert_eq!(epoch_end(&mut sim, new + 9), (-1, -1));
            sim.restart(Ending::Stop);
        }
    });
}

#[test]
fn fetch_under_another_leader_epoch_is_fenced() {
    with_topic(1, 1, &[], |mut sim| {
        sim.restart(Ending::Kill);
        let epoch = leader_epoch(&mut sim);
        let outcomes = [epoch - 1, epoch, epoch + 1].map(|epoch| {
            let mut request = requests::fetch("t", &[(0, 0)], MIB);
            request.topics[0].partitions[0].current_leader_epoch = epoch;
            requests::fetched(sim.ask(&request).unwrap()).remove(0).err()
        });
        let errors = [Some(ResponseError::FencedLeaderEpoch), None, Some(ResponseError::UnknownLeaderEpoch)];
        assert_eq!(outcomes, errors.map(|error| error.map(Failure::Refused)));
    });
}

#[test]
fn newest_record_is_found_among_the_committed_ones() {
    with_topic(2, 1, &[], |mut sim| {
        let at = |ms| Draft { timestamp_ms: Some(ms), ..Draft::of(1, 100) };
        sim.fill("t", 0, 1, at(1000));
        sim.stall(Stall::Commits);
        let (client, batch) = (sim.connect(), sim.batch(at(2000)));
        sim.send_batch(client, "t", 0, &batch);
        sim.run_for(Duration::from_secs(1));
        assert_eq!(sim.list_offset("t", 0, MAX_TIMESTAMP), Ok(0));
        sim.end_stalls();
        sim.run_for(Duration::from_secs(1));
        assert_eq!(sim.list_offset("t", 0, MAX_TIMESTAMP), Ok(1));
    });
}
