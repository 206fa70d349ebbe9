//! Fetch: limits, seeks and long polls.

use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::sim::requests::{self, Fetched};
use crate::sim::{Call, Draft, Ending, Failure, KIB, MIB, Message, SMALL_SEGMENTS, Sim, with_topic};

const HUGE_BATCHES: (&str, &str) = ("max.message.bytes", "4000000");

/// Batches from tiny to larger than a segment.
fn fill_unevenly(sim: &mut Sim, partition: i32, batches: usize) -> Vec<Message> {
    let append = |at| {
        let most_bytes = *[20, 20, 2 * KIB, 2 * KIB, 30 * KIB].choose(&mut sim.rng).unwrap();
        let draft = match at == batches / 2 {
            true => Draft::of(3, MIB / 2),
            false => Draft::of(sim.rng.random_range(1..6), sim.rng.random_range(0..most_bytes)),
        };
        sim.append("t", partition, draft).unwrap()
    };
    (0..batches).flat_map(append).collect()
}

#[test]
fn fetch_from_any_offset_with_any_limit_returns_that_offset() {
    with_topic(4, 1, &[SMALL_SEGMENTS, HUGE_BATCHES], |mut sim| {
        let log = fill_unevenly(&mut sim, 0, 150);
        for _ in 0..2 {
            for _ in 0..300 {
                let wanted = *log.choose(&mut sim.rng).unwrap();
                let max_bytes = *[0, 1, 61, 200, 5 * KIB, 70 * KIB, 300 * KIB].choose(&mut sim.rng).unwrap();
                let Fetched { messages, bytes, .. } = sim.fetch("t", 0, wanted.offset, max_bytes).unwrap();
                assert!(messages.contains(&wanted));
                assert_eq!(messages, log[messages[0].offset as usize..][..messages.len()]);
                assert!(
                    bytes.len() <= max_bytes || ackbench_wire::kafka::batch::batches(&bytes).count() == 1
                );
            }
            sim.restart(Ending::Kill);
        }
    });
}

#[test]
fn fetch_of_many_partitions_with_tiny_limits_always_advances() {
    with_topic(4, 4, &[SMALL_SEGMENTS, HUGE_BATCHES], |mut sim| {
        let logs = [0, 1, 2, 3].map(|partition| fill_unevenly(&mut sim, partition, 30));
        sim.restart(Ending::WORST);
        let mut read: [Vec<Message>; 4] = Default::default();
        while read != logs {
            let places: Vec<_> = (0..).zip(read.iter().map(|read| read.len() as i64)).collect();
            let [part_bytes, all_bytes] = [(); 2].map(|()| *[1, 500, 40 * KIB].choose(&mut sim.rng).unwrap());
            let request = requests::fetch("t", &places, part_bytes).with_max_bytes(all_bytes as i32);
            let parts: Vec<_> =
                requests::fetched(sim.ask(&request).unwrap()).into_iter().map(Result::unwrap).collect();
            let sizes: Vec<_> = parts.iter().map(|part| part.bytes.len()).filter(|&size| size > 0).collect();
            assert!(sizes.len() == 1 || (1..=all_bytes).contains(&sizes.iter().sum()), "{sizes:?}");
            for ((read, part), log) in read.iter_mut().zip(parts).zip(&logs) {
                read.extend(part.messages);
                assert!(log.starts_with(read));
            }
        }
    });
}

#[test]
fn fetch_that_names_a_partition_twice_is_answered() {
    with_topic(4, 1, &[], |mut sim| {
        let log = sim.fill("t", 0, 30, Draft::of(2, 5 * KIB));
        let request = requests::fetch("t", &[(0, 3), (0, 41)], MIB);
        let parts = requests::fetched(sim.ask(&request).unwrap());
        assert_eq!(parts[0].as_ref().unwrap().messages, log[2..]);
        assert_eq!(parts[1].as_ref().unwrap().messages, log[40..]);
    });
}

#[test]
fn fetch_outside_the_log_or_of_an_unknown_partition_fails_alone() {
    with_topic(2, 3, &[], |mut sim| {
        let log = sim.fill("t", 2, 1, Draft::of(2, 10));
        let request = requests::fetch("t", &[(0, 1), (1, -1), (7, 0), (2, 0)], MIB);
        let parts = requests::fetched(sim.ask(&request).unwrap());
        let parts: Vec<_> = parts.into_iter().map(|part| part.map(|part| part.messages)).collect();
        assert_eq!(
            parts,
            [Err(Failure::OUT_OF_RANGE), Err(Failure::OUT_OF_RANGE), Err(Failure::UNKNOWN), Ok(log)]
        );
    });
}

/// Of four empty partitions, for up to ten seconds. It is still waiting on return.
fn long_poll(sim: &mut Sim, min_bytes: i32) -> Call<FetchRequest> {
    let request = requests::fetch("t", &[(0, 0), (1, 0), (2, 0), (3, 0)], MIB);
    let client = sim.connect();
    let call = sim.send(client, &request.with_min_bytes(min_bytes).with_max_wait_ms(10_000));
    assert!(!ends_soon(sim, &call));
    call
}

fn ends_soon(sim: &mut Sim, call: &Call<FetchRequest>) -> bool {
    sim.run_until(Duration::from_secs(1), |sim| sim.is_over(call))
}

fn messages(sim: &mut Sim, call: Call<FetchRequest>) -> Vec<Message> {
    requests::fetched(sim.wait(call).unwrap()).into_iter().flat_map(|part| part.unwrap().messages).collect()
}

#[test]
fn long_poll_ends_when_any_partition_has_a_message() {
    with_topic(8, 4, &[], |mut sim| {
        let calls = [(); 3].map(|()| long_poll(&mut sim, 1));
        let partition = sim.rng.random_range(0..4);
        let acked = sim.fill("t", partition, 1, Draft::of(1, 10));
        for call in calls {
            assert!(ends_soon(&mut sim, &call));
            assert_eq!(messages(&mut sim, call), acked);
        }
    });
}

#[test]
fn min_bytes_counts_the_partitions_of_every_core() {
    with_topic(8, 4, &[], |mut sim| {
        let (call, mut acked) = (long_poll(&mut sim, 4000), Vec::new());
        for partition in 0..4 {
            acked.extend(sim.fill("t", partition, 1, Draft::of(1, 1000)));
            assert_eq!(ends_soon(&mut sim, &call), partition == 3);
        }
        assert_eq!(messages(&mut sim, call), acked);
    });
}

#[test]
fn long_poll_returns_what_there_is_at_its_deadline() {
    with_topic(4, 4, &[], |mut sim| {
        let began_ms = sim.now().unix_ms;
        let call = long_poll(&mut sim, 4000);
        let acked = sim.fill("t", 1, 2, Draft::of(1, 100));
        assert_eq!(messages(&mut sim, call), acked);
        assert!((10_000..10_100).contains(&(sim.now().unix_ms - began_ms)));
    });
}

#[test]
fn long_poll_ends_when_its_topic_is_deleted() {
    with_topic(4, 4, &[], |mut sim| {
        let call = long_poll(&mut sim, 1);
        sim.delete("t").unwrap();
        assert!(ends_soon(&mut sim, &call));
        assert!(requests::fetched(sim.wait(call).unwrap()).contains(&Err(Failure::UNKNOWN)));
    });
}
