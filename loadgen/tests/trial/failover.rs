//! The driver follows leaders, and its retries cost exactly what Kafka's rules say.

use super::mock::Script;
use super::*;

#[test]
fn leader_changes_lose_repeat_and_reorder_nothing() {
    for guarantee in [ACKS_ALL, IDEMPOTENT] {
        let cluster = Cluster::start(3, Script { move_leaders_at: vec![0, 60], ..Script::default() });
        let outcome =
            run(&cluster, guarantee, Workload { partitions: 4, producers: 2, ..workload() }).unwrap();
        assert_eq!((outcome.run.messages, outcome.brokers), (CLEAN, 3));
        assert!(outcome.notes.iter().any(|note| note.contains("changed leader")), "{:?}", outcome.notes);
    }
}

#[test]
fn a_leader_that_hangs_is_left_for_its_successor() {
    let cluster = Cluster::start(2, Script { hang_leader_at: Some(50), ..Script::default() });
    assert_eq!(run(&cluster, IDEMPOTENT, workload()).unwrap().run.messages, CLEAN);
}

#[test]
fn without_acks_a_leader_change_loses_what_the_old_leader_was_sent() {
    let cluster = Cluster::start(2, Script { move_leaders_at: vec![50], ..Script::default() });
    let messages = run(&cluster, ACKS_0, workload()).unwrap().run.messages;
    let stored = cluster.state().messages;
    assert!(stored < MESSAGES);
    assert_eq!(messages, Messages { acked: 0, delivered: stored, lost: MESSAGES - stored, ..CLEAN });
}

#[test]
fn a_lost_ack_makes_duplicates_unless_the_producer_is_idempotent() {
    let script = Script { lose_ack_at: vec![20], ..Script::default() };
    let cluster = Cluster::start(1, script.clone());
    let messages = run(&cluster, ACKS_ALL, Workload { in_flight: 1, ..workload() }).unwrap().run.messages;
    let duplicated = cluster.state().messages - MESSAGES;
    assert!(duplicated > 0);
    assert_eq!(messages, Messages { duplicated, ..CLEAN });

    assert_eq!(run(&Cluster::start(1, script), IDEMPOTENT, workload()).unwrap().run.messages, CLEAN);
}

#[test]
fn a_stall_counts_from_the_schedule_in_every_message_and_causes_no_retry() {
    let cluster =
        Cluster::start(1, Script { stall_at: Some((0, Duration::from_secs(2))), ..Script::default() });
    let run = run(&cluster, ACKS_ALL, Workload { in_flight: 1, ..workload() }).unwrap().run;
    assert_eq!(run.messages, CLEAN);
    // Only the first request was on its way, but even the last message had to wait 1.8 s for it.
    for latency in [run.latency_us.ack.unwrap(), run.latency_us.end_to_end.unwrap()] {
        assert!(latency.samples() == MESSAGES && latency.quantile_us(0.0) > 1.79e6);
    }
}
