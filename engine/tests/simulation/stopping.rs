//! A clean stop.

use std::time::Duration;

use crate::sim::requests;
use crate::sim::{Draft, Ending, KIB, MIB, WRITTEN, logged, with_topic};

#[test]
fn clean_stop_answers_what_it_took_and_makes_it_durable() {
    for configs in [&[][..], &[WRITTEN]] {
        with_topic(24, 3, configs, |mut sim| {
            let mut calls = Vec::new();
            for partition in 0..3 {
                let client = sim.connect();
                for _ in 0..30 {
                    let batch = sim.batch(Draft::of(2, 2 * KIB));
                    calls.push((partition as usize, sim.send_batch(client, "t", partition, &batch), batch));
                }
            }
            sim.run_until(Duration::from_secs(1), |sim| sim.is_over(&calls[0].1));
            sim.end(Ending::Stop);
            sim.restart(Ending::WORST);
            let mut acked: [Vec<_>; 3] = Default::default();
            for (partition, call, batch) in calls {
                acked[partition].extend(sim.wait_for_ack(call).iter().flat_map(|&offset| batch.at(offset)));
            }
            assert_eq!([0, 1, 2].map(|partition| sim.read("t", partition).unwrap()), acked);
            assert!(!logged(&["cutting"]) && !logged(&["WARN"]) && !logged(&["ERROR"]));
        });
    }
}

#[test]
fn clean_stop_ends_long_polls_and_does_not_wait_for_a_stalled_reader() {
    with_topic(8, 1, &[], |mut sim| {
        let [polling, stalled] = [sim.connect(), sim.connect()];
        let request = requests::fetch("t", &[(0, 0)], MIB);
        sim.set_reading(stalled, false);
        sim.send(stalled, &request);
        let poll = sim.send(polling, &request.with_min_bytes(1).with_max_wait_ms(i32::MAX));
        sim.run_for(Duration::from_secs(1));
        sim.end(Ending::Stop);
        assert_eq!(requests::fetched(sim.wait(poll).unwrap()).remove(0).unwrap().messages, []);
    });
}

#[test]
fn clean_stop_finishes_a_large_segment_so_that_the_next_start_need_not_scan_it() {
    with_topic(2, 1, &[WRITTEN], |mut sim| {
        let acked = sim.fill("t", 0, 10, Draft::of(1, MIB / 2));
        sim.end(Ending::Stop);
        sim.restart(Ending::WORST);
        assert_eq!(sim.disk.read(&sim.disk.paths(".log")[1]), []);
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}
