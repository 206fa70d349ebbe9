//! A broker that mishandles known messages is charged with exactly those.

use ackbench::trial::{Keys, Size};
use kafka_protocol::ResponseError;

use super::mock::{Fault, Script};
use super::*;

fn tampering(faults: &[(Fault, &[u64])]) -> Cluster {
    let faults =
        faults.iter().flat_map(|&(fault, numbers)| numbers.iter().map(move |&number| (number, fault)));
    Cluster::start(1, Script { faults: faults.collect(), ..Script::default() })
}

fn account(faults: &[(Fault, &[u64])]) -> Messages {
    run(&tampering(faults), ACKS_ALL, workload()).unwrap().run.messages
}

#[test]
fn an_honest_broker_has_a_clean_account() {
    let run = run(&tampering(&[]), ACKS_ALL, workload()).unwrap().run;
    assert_eq!((run.messages, run.broken_promises.len()), (CLEAN, 0));
}

#[test]
fn dropped_messages_are_lost_even_the_first_and_the_last() {
    let run =
        run(&tampering(&[(Fault::Drop, &[0, 700, 701, 1500, 1999])]), ACKS_ALL, workload()).unwrap().run;
    assert_eq!(run.messages, Messages { lost: 5, delivered: MESSAGES - 5, ..CLEAN });
    assert_eq!(run.broken_promises, ["5 messages were acked and then lost."]);
}

#[test]
fn repeated_messages_are_duplicated_even_the_last() {
    assert_eq!(account(&[(Fault::Repeat, &[0, 31, 32, 1999])]), Messages { duplicated: 4, ..CLEAN });
}

#[test]
fn swapped_messages_are_reordered() {
    assert_eq!(account(&[(Fault::Swap, &[0, 500, 1998])]), Messages { reordered: 3, ..CLEAN });
}

#[test]
fn corrupted_messages_are_counted_and_also_lost() {
    // Each has its bit flipped one byte further on, so that together they cover header and body.
    let numbers: Vec<u64> = (100..200).collect();
    let expected = Messages { corrupted: 100, lost: 100, delivered: MESSAGES - 100, ..CLEAN };
    assert_eq!(account(&[(Fault::Corrupt, &numbers)]), expected);
}

#[test]
fn a_batch_with_a_bad_crc_is_corrupted_whole() {
    // Ten messages are appended at once, so offsets 21 to 27 are served together.
    let cluster = tampering(&[(Fault::BreakCrc, &[22])]);
    let workload = Workload { linger: Duration::from_secs(60), ..workload() };
    let expected = Messages { corrupted: 7, lost: 7, delivered: MESSAGES - 7, ..CLEAN };
    assert_eq!(run(&cluster, ACKS_ALL, workload).unwrap().run.messages, expected);
}

#[test]
fn a_target_that_joins_and_compresses_batches_corrupts_nothing() {
    // Sent one to a batch, they are served seven to a batch.
    let cluster = Cluster::start(1, Script::default());
    let workload = Workload { size: Size::Fixed(3000), batch_bytes: 1, ..workload() };
    assert_eq!(run(&cluster, ACKS_ALL, workload).unwrap().run.messages, CLEAN);
}

#[test]
fn mixed_faults_are_told_apart_for_each_subscription() {
    let cluster = tampering(&[
        (Fault::Drop, &[10]),
        (Fault::Repeat, &[20, 21]),
        (Fault::Swap, &[30, 40, 50]),
        (Fault::Corrupt, &[60, 70, 80, 90]),
    ]);
    let workload = Workload { fan_out: 3, keys: Keys::Uniform { count: 1 }, ..workload() };
    let expected = Messages {
        delivered: 3 * (MESSAGES - 5),
        lost: 15,
        duplicated: 6,
        reordered: 9,
        corrupted: 12,
        ..CLEAN
    };
    assert_eq!(run(&cluster, ACKS_ALL, workload).unwrap().run.messages, expected);
}

#[test]
fn without_acks_a_dropped_tail_is_lost_and_breaks_no_promise() {
    let run = run(&tampering(&[(Fault::Drop, &[5, 1998, 1999])]), ACKS_0, workload()).unwrap().run;
    assert_eq!(run.messages, Messages { acked: 0, lost: 3, delivered: MESSAGES - 3, ..CLEAN });
    assert!(run.broken_promises.is_empty() && run.latency_us.ack.is_none());
}

#[test]
fn without_acks_messages_that_the_broker_has_yet_to_read_are_not_lost() {
    // The producer writes its last message, and the log stands still, for seconds before the rest appear.
    let cluster =
        Cluster::start(1, Script { stall_at: Some((100, Duration::from_secs(3))), ..Script::default() });
    assert_eq!(run(&cluster, ACKS_0, workload()).unwrap().run.messages, Messages { acked: 0, ..CLEAN });
}

#[test]
fn messages_removed_by_retention_make_the_trial_invalid_and_are_not_lost() {
    let cluster = Cluster::start(1, Script { expire: 300, ..Script::default() });
    let outcome = run(&cluster, ACKS_ALL, workload()).unwrap();
    assert_eq!(outcome.run.messages, Messages { delivered: MESSAGES - 300, ..CLEAN });
    assert!(has_reason(&outcome, "Retention overtook a consumer: 300 messages"), "{:?}", outcome.run.reasons);
}

#[test]
fn messages_unread_when_the_drain_ends_make_the_trial_invalid_and_are_not_lost() {
    let cluster = Cluster::start(1, Script { withhold: true, ..Script::default() });
    let outcome = run(&cluster, ACKS_ALL, Workload { drain: Duration::from_secs(3), ..workload() }).unwrap();
    assert_eq!((outcome.run.messages.delivered, outcome.run.messages.lost), (0, 0));
    assert!(has_reason(&outcome, "Audit incomplete"), "{:?}", outcome.run.reasons);
}

#[test]
fn messages_that_the_broker_keeps_refusing_have_failed_and_are_not_lost() {
    let refuse_from = Some((0, ResponseError::KafkaStorageError));
    let cluster = Cluster::start(1, Script { refuse_from, ..Script::default() });
    let outcome = run(&cluster, ACKS_ALL, Workload { drain: Duration::from_secs(3), ..workload() }).unwrap();
    let Messages { sent, acked, lost, failed, .. } = outcome.run.messages;
    assert!(sent > 0 && (acked, lost, failed) == (0, 0, sent));
    assert!(outcome.run.reasons.iter().any(|reason| reason.contains("KafkaStorageError")));
}
