//! A figure that says less than it seems to is marked, and the rest of its row stands.

use ackbench_plots::results::*;
use ackbench_plots::table;

use crate::sample::*;

/// `fast`, with 20 of its 10,000 messages taking `tail_us`, and 20 sent `late_us` late.
fn with_tail(tail_us: u64, late_us: u64) -> Results {
    let mut results = two_modes();
    results.runs[0].latency_us.ack = None;
    results.runs[0].latency_us.end_to_end = latency(&[(40, 9_980), (tail_us, 20)]);
    results.runs[0].generator.timer_error_us = latency(&[(1, 9_980), (late_us, 20)]);
    results
}

fn saturated(run: Run) -> Run {
    let generator = GeneratorFigures { saturated: true, ..GeneratorFigures::default() };
    Run { generator, ..not_valid(run, "Generator saturated") }
}

#[test]
fn percentile_that_is_mostly_lateness_is_marked_alone() {
    let results = with_tail(500, 300);
    assert!(rows(&results, "fast")[0].contains("40.0µs 40.0µs 500µs* 1.00×"), "{}", table(&results));
    assert!(table(&results).contains("* The generator was itself late"));
    let written = Written::new(&results);
    assert!(["500 µs *", "timer p99.9"].iter().all(|text| written.text("report.html").contains(text)));
    assert!(written.labels("latency-end-to-end.svg").join(" ").contains("lateness: fast at p99.9"));
    assert!(written.column("timer_error_p999_us")[0].starts_with("300"));
}

#[test]
fn lateness_that_is_small_or_the_lesser_part_is_not_marked() {
    assert!(!table(&with_tail(120, 90)).contains('*'));
    assert!(!table(&with_tail(700, 300)).contains('*'));
}

#[test]
fn late_median_has_no_cost_and_makes_the_others_lower_bounds() {
    let mut results = results(vec![run("late", FIXED, 200, 1e4), run("safe", FIXED, 400, 1e4)]);
    results.runs[0].generator.timer_error_us = latency(&[(150, 10_000)]);
    assert!(rows(&results, "late")[0].contains("200µs* - "));
    assert!(rows(&results, "safe")[0].contains("≥2.00×"));
}

#[test]
fn loss_is_unknown_after_an_incomplete_audit() {
    let mut results = two_modes();
    results.runs[2].audit_incomplete = true;
    assert!(rows(&results, "fast")[0].ends_with(" ? 0") && rows(&results, "safe")[0].ends_with(" 0 0"));
    assert!(table(&results).contains("audit was incomplete"));
    assert_eq!(Written::new(&results).column("lost"), ["0", "0", "", "0"]);
    results.runs[0].messages.lost = 3;
    assert!(rows(&results, "fast")[0].ends_with(" ≥3 0"));
}

#[test]
fn saturated_top_rate_stays_the_baseline_as_a_lower_bound() {
    let top = |mode, rate| run(mode, Load::Max, 9, rate);
    let mut results = results(vec![saturated(top("fast", 2e6)), top("next", 1e6), top("safe", 5e5)]);
    assert_eq!(rows(&results, "fast"), ["something ≥2.00M! - 0 0"]);
    assert_eq!(rows(&results, "next"), ["something 1.00M ≥2.00× 0 0"]);
    assert_eq!(rows(&results, "safe"), ["something 500k ≥4.00× 0 0"]);

    results.runs[0].reasons.push("The data is in memory".into());
    assert_eq!(rows(&results, "fast"), ["something 2.00M! - 0 0"]);
    assert_eq!(rows(&results, "safe"), ["something 500k 2.00× 0 0"]);
}

#[test]
fn cost_within_the_spread_of_trials_is_about_one() {
    let trials = [("best", [40, 50]), ("near", [48, 60]), ("slow", [80, 80])];
    let runs = trials.into_iter().flat_map(|(mode, times_us)| {
        times_us.map(|us| [run(mode, FIXED, us, 1e4), run(mode, Load::Max, 9, 1e7 / us as f64)])
    });
    let results = results(runs.flatten().collect());
    let costs = |mode| {
        let row = rows(&results, mode).join(" ");
        row.split(' ').filter(|word| word.ends_with('×')).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        ["best", "near", "slow"].map(costs),
        ["1.00× 1.00×", "≈1× ≈1×", "2.00× 1.80×"].map(String::from)
    );
    assert!(table(&results).contains("≈1×: the range of its trials overlaps"));
}
