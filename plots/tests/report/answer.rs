//! The figures of the table, which the terminal and the page share.

use ackbench_plots::results::*;
use ackbench_plots::table;

use crate::sample::*;

#[test]
fn latency_comes_from_the_fixed_rate_and_throughput_from_max() {
    let results = two_modes();
    assert_eq!(
        rows(&results, "fast"),
        ["something 20.0µs 20.0µs 20.0µs 40.0µs 40.0µs 40.0µs 1.00× 2.00M 1.00× 0 0"]
    );
    assert_eq!(
        rows(&results, "safe"),
        ["something 200µs 200µs 200µs 400µs 400µs 400µs 10.0× 500k 4.00× 0 0"]
    );
}

#[test]
fn run_at_max_rate_alone_gives_no_latency() {
    let results = results(vec![run("only", Load::Max, 77_000, 2e6)]);
    assert_eq!(rows(&results, "only"), ["something 2.00M 0 0"]);
}

#[test]
fn mode_that_lacks_one_load_borrows_nothing_from_the_other() {
    let mut results = two_modes();
    results.runs.extend([run("no-max", FIXED, 20, 1e4), run("no-fixed", Load::Max, 1, 1e6)]);
    assert!(rows(&results, "no-max")[0].ends_with("20.0µs 1.00× - - 0 0"));
    assert_eq!(rows(&results, "no-fixed"), ["- - - - - - - - 1.00M 2.00× 0 0"]);
}

#[test]
fn mode_without_an_ack_is_ranked_end_to_end() {
    let mut results = two_modes();
    results.runs[0].latency_us.ack = None;
    assert!(rows(&results, "fast")[0].starts_with("something - - - 40.0µs"));
    assert!(rows(&results, "safe")[0].contains("10.0×"));
}

#[test]
fn without_consumers_modes_are_ranked_by_ack() {
    let mut results = two_modes();
    results.runs.iter_mut().for_each(|run| run.latency_us.end_to_end = None);
    assert_eq!(rows(&results, "safe"), ["something 200µs 200µs 200µs 10.0× 500k 4.00× 0 0"]);
}

#[test]
fn run_that_is_not_valid_is_marked_and_sets_no_baseline() {
    let mut results = two_modes();
    results.runs.push(not_valid(run("odd", FIXED, 4, 1e4), "the generator was saturated"));
    assert!(rows(&results, "odd")[0].ends_with("4.00µs! - - - 0 0"));
    assert!(rows(&results, "safe")[0].contains("10.0×"));
    assert!(table(&results).contains("- odd at 10k msg/s: the generator was saturated"));
}

#[test]
fn other_rates_and_scenarios_get_tables_of_their_own() {
    let faster = Load::Fixed { offered_msgs_per_s: 5e4, arrival: Arrival::Even };
    let crashed = Run { scenario: "crash".into(), ..run("cccc", FIXED, 900, 1e4) };
    let text = table(&results(vec![run("aaaa", FIXED, 40, 1e4), run("bbbb", faster, 400, 5e4), crashed]));
    assert_eq!(text.matches("Latency at").count(), 3);
    assert!(!text.contains('×'), "{text}");
}

#[test]
fn trials_are_merged_and_not_averaged() {
    let mut stalled = Run { trial: 2, duration_s: 3.0, ..run("one", FIXED, 0, 2e3) };
    stalled.latency_us.end_to_end = latency(&[(67_000_000, 200)]);
    stalled.latency_us.ack = None;
    stalled.messages.lost = 1;
    let results = results(vec![run("one", FIXED, 40, 1e4), stalled]);
    assert!(rows(&results, "one")[0].ends_with("40.0µs 67.0s 67.0s 4.00k 1 0"), "{}", table(&results));
}

#[test]
fn one_bad_trial_marks_the_merged_figures() {
    let bad = Run { trial: 2, ..not_valid(run("one", FIXED, 40, 1e4), "CPU steal") };
    let results = results(vec![run("one", FIXED, 40, 1e4), bad]);
    assert!(rows(&results, "one")[0].contains("40.0µs!"));
    assert!(table(&results).contains("one (trial 2) at 10k msg/s: CPU steal"));
}

#[test]
fn percentile_without_enough_samples_is_left_out() {
    let mut results = two_modes();
    results.runs[0].latency_us.end_to_end = latency(&[(40, 9_999)]);
    assert!(rows(&results, "fast")[0].contains("40.0µs 40.0µs - 1.00×"));
    assert!(table(&results).contains("too few samples"));
}

#[test]
fn mishaps_under_either_load_are_counted_and_broken_promises_named() {
    let mut results = two_modes();
    results.runs[1].messages = Messages { lost: 1, corrupted: 5, ..Messages::default() };
    results.runs[3].messages.lost = 1_000;
    results.runs[3].broken_promises.push("1,000 acked messages were lost".into());
    assert!(rows(&results, "safe").concat().ends_with("1,001 0 5"));
    assert!(table(&results).contains("BROKEN PROMISES\n- safe at max rate: 1,000 acked messages were lost"));
}

#[test]
fn shared_note_is_shown_once() {
    let mut results = two_modes();
    results.modes.iter_mut().for_each(|mode| mode.notes.push("They promise the same.".into()));
    assert_eq!(table(&results).matches("They promise the same.").count(), 1);
}

#[test]
fn modes_that_did_not_run_are_named() {
    let mut results = Results { interrupted: true, ..two_modes() };
    results.modes.push(Mode { name: "late".into(), ..Mode::default() });
    results.modes.push(Mode {
        name: "odd".into(),
        skipped: Some("needs 3 brokers".into()),
        ..Mode::default()
    });
    let text = table(&results);
    for expected in ["interrupted", "No trial finished for late.", "odd was skipped: needs 3 brokers"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn lines_fit_a_terminal_even_with_long_names_and_every_column() {
    let mut run = run(&"x".repeat(300), FIXED, 1234, 1e4);
    run.messages = Messages { lost: u64::MAX, reordered: 1, corrupted: 1, failed: 1, ..Messages::default() };
    let text = table(&Results { notes: vec!["so much to say ".repeat(30)], ..results(vec![run]) });
    assert!(text.lines().all(|line| line.chars().count() <= 110), "{text}");
    assert!(text.contains("18,446,744,073,709,551,615"));
}
