//! After a fault the log is read again, and what is no longer in it is lost, even if it was delivered.

use std::ops::Range;

use super::mock::{Cut, Script};
use super::*;

/// A fence is at offset 0, so the messages are at 1 to 2000.
fn cut(offsets: Range<usize>) -> Cut {
    Cut { offsets, hang_up: false, move_leaders: false, expire: 0 }
}

fn after(cut: Cut) -> Outcome {
    run(&Cluster::start(2, Script { cut: Some(cut), ..Script::default() }), ACKS_ALL, workload()).unwrap()
}

#[test]
fn a_log_cut_back_behind_the_consumer_has_lost_what_the_consumer_saw() {
    let outcome = after(cut(1901..2001));
    assert_eq!(outcome.run.messages, Messages { lost: 100, ..CLEAN });
    assert!(outcome.run.broken_promises[0].starts_with("100 messages were acked"));
    assert!(!has_reason(&outcome, "Audit incomplete"), "{:?}", outcome.run.reasons);
}

#[test]
fn a_log_refilled_past_the_consumer_has_lost_what_was_cut_and_not_what_was_passed_over() {
    for cut in [Cut { hang_up: true, ..cut(971..1001) }, Cut { move_leaders: true, ..cut(971..1001) }] {
        let outcome = after(cut);
        assert_eq!(outcome.run.messages, Messages { lost: 30, delivered: MESSAGES - 30, ..CLEAN });
        assert!(has_reason(&outcome, "Audit incomplete: a log became shorter"), "{:?}", outcome.run.reasons);
    }
}

#[test]
fn what_retention_removed_before_the_second_reading_is_not_lost() {
    let intact = after(Cut { hang_up: true, expire: 300, ..cut(1001..1001) });
    assert_eq!(intact.run.messages, CLEAN);
    assert!(!has_reason(&intact, "Retention") && !has_reason(&intact, "Audit incomplete"));
    let shorter = after(Cut { expire: 300, ..cut(1901..2001) });
    assert_eq!(shorter.run.messages, Messages { lost: 100, ..CLEAN });
}
