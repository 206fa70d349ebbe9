//! A stalled disk or reader holds senders back, and holds up nobody else.

use std::time::Duration;

use crate::sim::requests;
use crate::sim::{Draft, KIB, MIB, SMALL_SEGMENTS, Stall, WRITTEN, each_seed, with_topic};

#[test]
fn stalled_disk_bounds_what_a_core_takes_in() {
    for (stall, configs) in [(Stall::Appends, &[WRITTEN][..]), (Stall::Commits, &[])] {
        each_seed(1, |mut sim| {
            sim.journal_bytes = 8 * MIB;
            sim.start().unwrap();
            let configs = [configs, &[SMALL_SEGMENTS, ("retention.bytes", "1")]].concat();
            sim.create("t", 2, &configs).unwrap();
            sim.stall(stall);
            let batch = sim.batch(Draft::of(1, 256 * KIB));
            let clients = [(); 6].map(|()| sim.connect_to(0));
            let sends = (0..48).flat_map(|at| clients.map(|client| (client, at % 2)));
            let calls: Vec<_> =
                sends.map(|(client, partition)| sim.send_batch(client, "t", partition, &batch)).collect();
            let sent_bytes: usize = clients.iter().map(|&client| sim.backlog_bytes(client)).sum();

            sim.run_for(Duration::from_secs(100));
            let left_bytes: usize = clients.iter().map(|&client| sim.backlog_bytes(client)).sum();
            // The core's budget, and one receive on each connection.
            assert!(
                sent_bytes - left_bytes <= (32 + clients.len()) * MIB,
                "it took {}",
                sent_bytes - left_bytes
            );
            let bystander = sim.connect_to(0);
            let call = sim.send(bystander, &requests::all_topics());
            assert_eq!(sim.wait(call).unwrap().topics.len(), 1);

            sim.end_stalls();
            calls.into_iter().for_each(|call| assert!(sim.wait_for_ack(call).is_ok()));
        });
    }
}

#[test]
fn frames_that_together_exceed_the_budget_all_get_through() {
    with_topic(
        1,
        1,
        &[WRITTEN, ("max.message.bytes", "20000000"), ("retention.bytes", "1"), SMALL_SEGMENTS],
        |mut sim| {
            let batch = sim.batch(Draft::of(1, 15 * MIB));
            let calls =
                [(); 4].map(|()| sim.connect_to(0)).map(|client| sim.send_batch(client, "t", 0, &batch));
            let mut offsets = calls.map(|call| sim.wait_for_ack(call).unwrap());
            offsets.sort();
            assert_eq!(offsets, [0, 1, 2, 3]);
        },
    );
}

#[test]
fn stalled_reader_is_held_back_and_delays_nobody_else() {
    with_topic(2, 1, &[], |mut sim| {
        let mut acked = sim.fill("t", 0, 2, Draft::of(1, 10 * KIB));
        let stalled = sim.connect_to(0);
        sim.set_reading(stalled, false);
        let request = requests::fetch("t", &[(0, 0)], 25 * KIB);
        let calls: Vec<_> = (0..1000).map(|_| sim.send(stalled, &request)).collect();
        sim.run_for(Duration::from_secs(5));
        assert!(sim.backlog_bytes(stalled) > 0);

        let began_ms = sim.now().unix_ms;
        acked.extend(sim.fill("t", 0, 2, Draft::of(1, 10 * KIB)));
        assert_eq!(sim.read("t", 0).unwrap(), acked);
        assert!(sim.now().unix_ms - began_ms < 500, "in simulated time");

        sim.set_reading(stalled, true);
        for call in calls {
            assert_eq!(requests::fetched(sim.wait(call).unwrap()).remove(0).unwrap().messages, acked[..2]);
        }
    });
}

#[test]
fn fetch_of_a_thousand_partitions_keeps_to_its_limit() {
    with_topic(1, 1000, &[WRITTEN], |mut sim| {
        let batch = sim.batch(Draft::of(1, 2 * KIB));
        (0..1000).for_each(|partition| assert_eq!(sim.produce("t", partition, &batch), Ok(0)));
        let places: Vec<_> = (0..1000).map(|partition| (partition, 0)).collect();
        let request = requests::fetch("t", &places, MIB).with_max_bytes(MIB as i32);
        let parts = requests::fetched(sim.ask(&request).unwrap());
        assert_eq!(parts.len(), 1000);
        let served = parts.into_iter().filter(|part| !part.as_ref().unwrap().messages.is_empty()).count();
        assert_eq!(served, MIB / batch.bytes.len());
    });
}

#[test]
fn many_senders_of_large_frames_are_admitted_a_few_at_a_time() {
    with_topic(1, 1, &[WRITTEN, SMALL_SEGMENTS, ("retention.bytes", "1")], |mut sim| {
        sim.stall(Stall::Appends);
        let batch = sim.batch(Draft::of(1, 900 * KIB));
        let clients = [(); 80].map(|()| sim.connect_to(0));
        let calls = clients.map(|client| sim.send_batch(client, "t", 0, &batch));
        sim.run_for(Duration::from_secs(100));
        let left_kib = clients.map(|client| sim.backlog_bytes(client) / KIB);
        assert!(left_kib.iter().all(|&kib| kib == 0 || kib > 850), "half-received frames: {left_kib:?}");
        assert!(left_kib.iter().filter(|&&kib| kib == 0).count() <= 40, "{left_kib:?}");
        sim.end_stalls();
        calls.into_iter().for_each(|call| assert!(sim.wait_for_ack(call).is_ok()));
    });
}
