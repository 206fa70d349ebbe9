//! Retention by size and by age.

use std::time::Duration;

use crate::sim::requests::{self, EARLIEST, LATEST};
use crate::sim::{Draft, Ending, Failure, KIB, MIB, SHORT_SEGMENTS, SMALL_SEGMENTS, WRITTEN, with_topic};

const A_MINUTE: (&str, &str) = ("retention.ms", "60000");

#[test]
fn retention_by_size_keeps_the_limit_and_under_a_segment_more() {
    for durability in [("flush.messages", "1"), WRITTEN] {
        with_topic(2, 1, &[SMALL_SEGMENTS, ("retention.bytes", "2097152"), durability], |mut sim| {
            let empty_bytes = sim.disk.used_bytes();
            let acked = sim.fill("t", 0, 80, Draft::of(1, 100 * KIB));
            sim.run_for(Duration::from_secs(5));
            let kept_bytes = sim.disk.used_bytes() - empty_bytes;
            assert!((2 * MIB..3 * MIB + 64 * KIB).contains(&kept_bytes), "{kept_bytes}");

            let start = sim.list_offset("t", 0, EARLIEST).unwrap();
            assert_eq!(sim.read("t", 0).unwrap(), acked[start as usize..]);
            sim.restart(Ending::WORST);
            assert_eq!(sim.list_offset("t", 0, EARLIEST), Ok(start));
            assert_eq!(sim.fetch("t", 0, start - 1, MIB), Err(Failure::OUT_OF_RANGE));
        });
    }
}

#[test]
fn retention_by_age_empties_an_idle_log_and_keeps_its_offsets() {
    for restart in [false, true] {
        with_topic(4, 1, &[SHORT_SEGMENTS, A_MINUTE], |mut sim| {
            let acked = sim.fill_segments("t", 3, 2, Draft::of(1, 100));
            if restart {
                sim.restart(Ending::WORST);
            }
            // The segments are 22, 11 and 0 seconds old.
            for (wait_s, start) in [(35, 0), (6, 2), (11, 4), (11, 6)] {
                sim.run_for(Duration::from_secs(wait_s));
                assert_eq!(sim.list_offset("t", 0, EARLIEST), Ok(start));
                assert_eq!(sim.read("t", 0).unwrap(), acked[start as usize..]);
            }
            sim.restart(Ending::WORST);
            assert_eq!(sim.list_offset("t", 0, LATEST), Ok(6));
            assert_eq!(sim.disk.paths(".log").len(), 1);
        });
    }
}

#[test]
fn records_without_timestamps_age_from_when_they_were_written() {
    with_topic(1, 1, &[A_MINUTE], |mut sim| {
        let mut acked = Vec::new();
        for _ in 0..3 {
            acked.extend(sim.fill("t", 0, 1, Draft { timestamp_ms: Some(-1), ..Draft::of(1, 10) }));
            sim.run_for(Duration::from_secs(50));
            assert_eq!(sim.read("t", 0).unwrap(), acked);
        }
        sim.run_for(Duration::from_secs(20));
        assert_eq!(sim.read("t", 0).unwrap(), []);
    });
}

#[test]
fn reply_under_way_outlives_its_segment() {
    with_topic(2, 1, &[A_MINUTE], |mut sim| {
        let acked = sim.fill("t", 0, 3, Draft::of(1, 30 * KIB));
        let client = sim.connect();
        sim.set_reading(client, false);
        let call = sim.send(client, &requests::fetch("t", &[(0, 0)], MIB));
        sim.run_for(Duration::from_secs(120));
        assert_eq!(sim.list_offset("t", 0, EARLIEST), Ok(3));
        sim.set_reading(client, true);
        assert_eq!(requests::fetched(sim.wait(call).unwrap()).remove(0).unwrap().messages, acked);
    });
}
