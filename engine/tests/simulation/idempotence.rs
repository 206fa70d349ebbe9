//! Idempotent producers: a batch is stored once, however often it is sent.

use std::collections::BTreeSet;
use std::time::Duration;

use ackbench_wire::kafka::builder::Sequencing;
use kafka_protocol::ResponseError;

use crate::sim::requests::{EARLIEST, LATEST};
use crate::sim::{Batch, Draft, Ending, Failure, SHORT_SEGMENTS, Sim, Stall, each_seed, with_topic};

const OUT_OF_ORDER: Failure = Failure::Refused(ResponseError::OutOfOrderSequenceNumber);

/// Two records.
fn batch(sim: &mut Sim, producer: Sequencing, base_sequence: i32) -> Batch {
    sim.batch(Draft { sequencing: Sequencing { base_sequence, ..producer }, ..Draft::of(2, 3000) })
}

fn five_batches(sim: &mut Sim) -> [Batch; 5] {
    let producer = sim.new_producer().unwrap();
    [0, 2, 4, 6, 8].map(|sequence| batch(sim, producer, sequence))
}

fn produce_all(sim: &mut Sim, batches: &[Batch; 5]) -> [i64; 5] {
    batches.each_ref().map(|batch| sim.produce("t", 0, batch).unwrap())
}

#[test]
fn retried_batch_keeps_its_first_offset_across_restarts_and_retention() {
    for ending in Ending::ALL {
        with_topic(4, 1, &[SHORT_SEGMENTS, ("retention.bytes", "1")], |mut sim| {
            sim.fill("t", 0, 1, Draft::of(1, 10));
            let batches = five_batches(&mut sim);
            for segments in [0, 0, 0, 3, 0] {
                assert_eq!(produce_all(&mut sim, &batches), [1, 3, 5, 7, 9]);
                sim.fill_segments("t", segments, 1, Draft::of(1, 10));
                sim.change_core_count();
                sim.restart(ending);
            }
            assert!(sim.list_offset("t", 0, EARLIEST).unwrap() > 10);
            assert_eq!(sim.list_offset("t", 0, LATEST), Ok(14));
        });
    }
}

#[test]
fn retry_of_an_uncommitted_batch_waits_for_the_commit() {
    for stall in [Stall::Appends, Stall::Commits] {
        with_topic(4, 1, &[], |mut sim| {
            let [batch, ..] = five_batches(&mut sim);
            sim.stall(stall);
            let calls = [sim.connect(), sim.connect()].map(|client| sim.send_batch(client, "t", 0, &batch));
            sim.run_for(Duration::from_secs(1));
            assert!(!calls.iter().any(|call| sim.is_over(call)));
            sim.end_stalls();
            assert_eq!(calls.map(|call| sim.wait_for_ack(call)), [Ok(0), Ok(0)]);
            assert_eq!(sim.read("t", 0).unwrap(), batch.at(0));
        });
    }
}

#[test]
fn batch_that_a_full_disk_refused_is_not_overtaken_and_is_stored_on_retry() {
    with_topic(4, 1, &[], |mut sim| {
        let batches = five_batches(&mut sim);
        sim.disk.leave_free(0);
        assert_eq!(sim.produce("t", 0, &batches[0]), Err(Failure::STORAGE));
        sim.disk.make_room();
        assert_eq!(sim.produce("t", 0, &batches[1]), Err(OUT_OF_ORDER));
        assert_eq!(produce_all(&mut sim, &batches), [0, 2, 4, 6, 8]);
    });
}

#[test]
fn gap_in_the_sequence_and_stale_epoch_are_refused() {
    with_topic(1, 1, &[], |mut sim| {
        let old = sim.new_producer().unwrap();
        let new = Sequencing { producer_epoch: 1, ..old };
        let stale = Failure::Refused(ResponseError::InvalidProducerEpoch);
        for (producer, sequence, outcome) in [
            (old, 0, Ok(0)),
            (old, 3, Err(OUT_OF_ORDER)),
            (new, 2, Err(OUT_OF_ORDER)),
            (new, 0, Ok(2)),
            (old, 2, Err(stale)),
        ] {
            let batch = batch(&mut sim, producer, sequence);
            assert_eq!(sim.produce("t", 0, &batch), outcome);
        }
    });
}

#[test]
fn sequence_wraps_to_zero() {
    with_topic(1, 1, &[], |mut sim| {
        let producer = sim.new_producer().unwrap();
        for (sequence, offset) in [(i32::MAX, 0), (1, 2), (i32::MAX, 0)] {
            let batch = batch(&mut sim, producer, sequence);
            assert_eq!(sim.produce("t", 0, &batch), Ok(offset));
        }
    });
}

#[test]
fn producer_id_is_never_given_twice() {
    each_seed(2, |mut sim| {
        let mut ids = BTreeSet::new();
        for _ in 0..6 {
            sim.change_core_count();
            sim.restart(Ending::WORST);
            for core in (0..sim.core_count).cycle().take(8) {
                let client = sim.connect_to(core);
                let call = sim.send(client, &crate::sim::requests::new_producer());
                assert!(ids.insert(sim.wait(call).unwrap().producer_id));
            }
        }
    });
}
