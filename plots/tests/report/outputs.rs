//! The files of a results directory.

use std::fs;

use ackbench_plots::results::*;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

use crate::sample::*;

#[test]
fn every_chart_is_an_svg_a_png_and_part_of_the_page() {
    let written = Written::new(&two_modes());
    let page = written.text("report.html");
    assert_eq!(written.names(".svg").len(), 6);
    for name in written.names(".svg") {
        let png = fs::read(written.0.path().join(name.replace(".svg", ".png"))).unwrap();
        assert!(png.starts_with(b"\x89PNG"));
        assert!(page.contains(&written.text(&name)));
        let labels = written.labels(&name);
        for expected in ["fast", "safe", "sample on embedded engine: 100 B messages"] {
            assert!(labels.iter().any(|label| label == expected), "{name} lacks {expected}");
        }
    }
    assert!(["<script", "src=", "href=", "url("].iter().all(|outside| !page.contains(outside)));
    let (answer, _) = page.split_once("<svg").unwrap();
    assert!(answer.contains("10.0×") && !answer.contains("77.0 ms"));
}

#[test]
fn latency_chart_at_max_rate_says_what_it_is() {
    let written = Written::new(&results(vec![run("only", Load::Max, 77_000, 2e6)]));
    assert!(written.labels("latency-ack.svg").concat().contains("not what a mode costs in latency"));
}

#[test]
fn run_that_is_not_valid_is_marked_in_every_output() {
    let written = Written::new(&results(vec![not_valid(run("odd", FIXED, 40, 1e4), "backlog growing")]));
    for name in written.names(".svg") {
        assert!(written.labels(&name).contains(&"odd (not valid)".to_owned()), "{name}");
    }
    assert!(written.text("report.html").contains("odd at 10k msg/s: backlog growing"));
    assert_eq!([written.column("valid"), written.column("reasons")], [["false"], ["backlog growing"]]);
}

#[test]
fn names_stay_text_everywhere() {
    let names =
        ["</text><script>a&\"", "=SUM(1,2)", "../up", "..\\UP", "\x1b[2J\0\n\u{ffff}\u{202e}", "模式", ""];
    let mut results = results(names.iter().map(|name| run(name, FIXED, 40, 1e4)).collect());
    let markup = "<script>\x1b".to_owned();
    results.runs[0] = not_valid(results.runs[0].clone(), &markup);
    results.modes[0].description = markup.clone();
    results.profile = markup.clone().into();
    (results.settings, results.profile_name, results.host.cpu) = (markup.clone(), markup.clone(), markup);

    let written = Written::new(&results);
    let (page, table) = (written.text("report.html"), ackbench_plots::table(&results));
    assert!(!page.contains("<script"));
    assert!([page, table].iter().all(|text| !text.contains(['\x1b', '\0', '\u{202e}'])));
    for name in written.names(".svg") {
        assert!(written.labels(&name).iter().any(|label| label.starts_with(names[0])));
    }
    assert_eq!(written.column("mode")[..3], [names[0], "'=SUM(1,2)", "../up"]);
    assert_eq!(written.names(".hlog").len(), names.len());
}

#[test]
fn result_without_trials_still_gets_a_page() {
    let written =
        Written::new(&Results { interrupted: true, started_unix_s: u64::MAX, ..Results::default() });
    assert_eq!(written.names(""), ["report.html", "result.json", "summary.csv"]);
    assert!(written.text("report.html").contains("No trial finished."));
}

#[test]
fn trial_that_measured_nothing_shows_no_made_up_number() {
    let nothing =
        Run { msgs_per_s: f64::NAN, timeline: vec![Interval::default()], ..Run::new("idle", FIXED) };
    let written = Written::new(&results(vec![nothing]));
    assert_eq!([written.column("msgs_per_s"), written.column("ack_p50_us")], [[""], [""]]);
    assert!(!written.text("report.html").contains("NaN"));
    assert!(ackbench_plots::load(written.0.path()).unwrap().runs[0].msgs_per_s.is_nan());
}

#[test]
fn zero_and_huge_figures_are_drawn() {
    let written =
        Written::new(&results(vec![run("zero", FIXED, 0, 0.0), run("slow", FIXED, 67_000_000, 1e12)]));
    assert!(written.labels("latency-end-to-end.svg").contains(&"100 s".to_owned()));
}

#[test]
fn chart_grows_to_name_every_one_of_many_modes() {
    let written =
        Written::new(&results((1..=40).map(|n| run(&format!("m{n}"), FIXED, n * 10, 1e4)).collect()));
    for name in written.names(".svg") {
        let svg = written.text(&name);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let last = document.descendants().find(|node| node.text().is_some_and(|text| text.trim() == "m40"));
        let number = |node: roxmltree::Node, name| node.attribute(name).unwrap().parse::<u32>().unwrap();
        assert!(number(last.unwrap(), "y") < number(document.root_element(), "height"), "{name}");
    }
}

#[test]
fn engine_figures_are_weighted_by_messages() {
    let trial = |msgs_per_s, cpu, per_sync| Run {
        engine: Some(EngineFigures {
            cpu_us_per_msg: Some(cpu),
            memory_bytes: None,
            msgs_per_sync: Some(per_sync),
        }),
        ..run("mode", Load::Max, 40, msgs_per_s)
    };
    let written = Written::new(&results(vec![trial(1000.0, 5.0, 10.0), trial(3000.0, 1.0, 10.0 / 3.0)]));
    assert_eq!(
        [written.column("engine_cpu_us_per_msg"), written.column("engine_msgs_per_sync")],
        [["2"], ["4"]]
    );
}

#[test]
fn hlog_reads_back_as_the_same_histograms() {
    let results = two_modes();
    let log = Written::new(&results).text("safe-fixed.hlog");
    let mut read = Vec::new();
    for entry in IntervalLogIterator::new(log.as_bytes()) {
        let LogEntry::Interval(interval) = entry.unwrap() else { continue };
        let encoded = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
        let histogram = Deserializer::new().deserialize(&mut encoded.as_slice()).unwrap();
        read.push((interval.tag().unwrap().as_str().to_owned(), Latency::from_nanos(histogram)));
    }
    let Latencies { ack, end_to_end, send_lag } = results.runs[1].latency_us.clone();
    assert_eq!(read, [("ack".into(), ack), ("end_to_end".into(), end_to_end), ("send_lag".into(), send_lag)]);
}
