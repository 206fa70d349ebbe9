use std::time::Duration;

use super::super::workload::{Durability, Guarantee, Target, Workload};
use super::*;

fn trial(rate: Rate, acks: Acks) -> Trial {
    Trial {
        mode: "mode".to_owned(),
        guarantee: Guarantee { acks, durability: Durability::Written, idempotent: false },
        workload: Workload { rate, duration: Duration::from_secs(10), ..Workload::default() },
        target: Target::Kafka(String::new()),
        cores: vec![0],
        target_cores: None,
    }
}

fn timeline(p50_ms: impl Fn(u32) -> f64) -> Vec<Interval> {
    (0..100)
        .map(|slice| Interval { end_to_end_p50_us: Some(p50_ms(slice) * 1e3), ..Interval::default() })
        .collect()
}

/// Ten seconds at 1,000 msg/s, each message 5 µs late and delivered in 100 µs, then changed by `change`.
fn evidence(change: impl FnOnce(&mut Evidence)) -> Evidence {
    let mut evidence =
        Evidence { timeline: timeline(|_| 0.1), busy: Some(0.5), steal: Some(0.01), ..Evidence::default() };
    evidence.totals.timer_error.record_n(5_000, 10_000).unwrap();
    evidence.totals.end_to_end.record_n(100_000, 10_000).unwrap();
    (evidence.totals.sent, evidence.totals.delivered) = (10_000, 10_000);
    change(&mut evidence);
    evidence
}

/// The words before the colon of each reason.
fn flaws_at(rate: Rate, change: impl FnOnce(&mut Evidence)) -> Vec<String> {
    let run = evidence(change).judge(&trial(rate, Acks::All), 1).run;
    assert_eq!(run.valid, run.reasons.is_empty());
    run.reasons.iter().map(|reason| reason.split(':').next().unwrap().to_owned()).collect()
}

fn flaws(change: impl FnOnce(&mut Evidence)) -> Vec<String> {
    flaws_at(Rate::PerSecond(1000.0), change)
}

const NONE: [&str; 0] = [];

#[test]
fn each_flaw_is_named_alone() {
    assert_eq!(flaws(|_| {}), NONE);
    assert_eq!(flaws(|it| it.totals.delivered = 9_000), ["Rate not reached"]);
    assert_eq!(flaws(|it| it.abandoned = 1), ["Rate not reached"]);
    assert_eq!(flaws(|it| it.timeline = timeline(|slice| f64::from(slice) * 3.0)), ["Backlog growing"]);
    assert_eq!(flaws(|it| it.account.expired = 1), ["Retention overtook a consumer"]);
    assert_eq!(flaws(|it| it.account.undrained = true), ["Audit incomplete"]);
    assert_eq!(flaws(|it| it.account.rewound = true), ["Audit incomplete"]);
    assert_eq!(flaws(|it| it.steal = Some(0.2)), ["CPU steal"]);
    assert_eq!(flaws(|it| it.totals.end_to_end.clear()), ["Too few samples"]);
}

#[test]
fn a_stall_of_the_target_is_a_result_and_one_of_the_generator_is_a_flaw() {
    let stall = |it: &mut Evidence| {
        it.totals.end_to_end.record_n(900_000_000, 300).unwrap();
        it.timeline = timeline(|slice| if (80..90).contains(&slice) { 900.0 } else { 0.1 });
    };
    assert_eq!(flaws(stall), NONE);
    let late = |it: &mut Evidence| {
        stall(it);
        it.totals.timer_error.record_n(899_000_000, 300).unwrap();
    };
    assert_eq!(flaws(late), ["Generator saturated"]);
}

#[test]
fn a_busy_worker_is_a_flaw_at_any_rate_and_leaves_a_lower_bound_at_the_maximum() {
    for rate in [Rate::PerSecond(1000.0), Rate::Max] {
        assert_eq!(flaws_at(rate, |it| it.busy = Some(1.0)), ["Generator saturated"]);
        assert_eq!(flaws_at(rate, |_| {}), NONE);
        let run = evidence(|it| it.busy = Some(1.0)).judge(&trial(rate, Acks::All), 1).run;
        assert_eq!(run.is_lower_bound(), rate == Rate::Max);
    }
}

#[test]
fn messages_that_were_not_looked_for_leave_the_audit_incomplete() {
    let incomplete = |change: fn(&mut Evidence)| {
        evidence(change).judge(&trial(Rate::Max, Acks::All), 1).run.audit_incomplete
    };
    assert!(incomplete(|it| it.account.undrained = true));
    assert!(incomplete(|it| it.account.rewound = true));
    assert!(incomplete(|it| it.account.expired = 1));
    assert!(!incomplete(|it| it.account.messages.lost = 1));
}

#[test]
fn fan_out_adds_no_samples() {
    let reasons = |fan_out| {
        let mut trial = trial(Rate::Max, Acks::All);
        trial.workload.fan_out = fan_out;
        evidence(|it| it.totals.sent /= u64::from(fan_out)).judge(&trial, 1).run.reasons.concat()
    };
    assert_eq!(reasons(10), "");
    assert!(reasons(20).starts_with("Too few samples: 500 messages"));
}

#[test]
fn loss_breaks_a_promise_only_where_one_was_made() {
    let broken = |acks, moves| {
        let lossy = evidence(|it| (it.account.messages.lost, it.moves) = (3, moves));
        !lossy.judge(&trial(Rate::Max, acks), 1).run.broken_promises.is_empty()
    };
    assert!(broken(Acks::All, 1) && broken(Acks::Leader, 0));
    assert!(!broken(Acks::Leader, 1) && !broken(Acks::None, 0));
}

#[test]
fn a_trial_is_disturbed_only_when_the_host_is_its_one_flaw() {
    let disturbed = |change: fn(&mut Evidence)| {
        evidence(change).judge(&trial(Rate::PerSecond(1000.0), Acks::All), 1).disturbed
    };
    assert!(disturbed(|it| it.steal = Some(0.2)));
    assert!(!disturbed(|it| (it.steal, it.abandoned) = (Some(0.2), 1)));
    assert!(!disturbed(|_| {}));
}

#[test]
fn top_rate_is_not_valid_while_queues_fill_or_empty() {
    assert_eq!(flaws_at(Rate::Max, |it| it.totals.delivered = 9_000), NONE);
    assert_eq!(flaws_at(Rate::Max, |it| it.totals.delivered = 0), ["No steady state"]);
    assert_eq!(flaws_at(Rate::Max, |it| it.totals.sent = 5_000), ["No steady state"]);
}
