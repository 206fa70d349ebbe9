//! Saving and loading `result.json`.

use std::fs;

use ackbench_plots::{RESULT_FILE, load, save, table, write_report};
use serde_json::Value;
use tempfile::TempDir;

use crate::sample::*;

/// As the first release wrote it. Never regenerate it: it stands for the files that users have kept.
const SCHEMA_1: &str = include_str!("schema-1.json");

fn load_text(json: &str) -> Result<ackbench_plots::results::Results, String> {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(RESULT_FILE), json).unwrap();
    load(dir.path()).map_err(|error| error.to_string())
}

#[test]
fn report_redrawn_from_the_saved_file_is_the_same() {
    let results = results(vec![run("mode", FIXED, 40, 1e4 / 3.0)]);
    let first = Written::new(&results);
    let loaded = load(first.0.path()).unwrap();
    assert_eq!(loaded, results);
    let second = Written(TempDir::new().unwrap());
    write_report(&loaded, second.0.path()).unwrap();
    assert_eq!(second.text("report.html"), first.text("report.html"));
    assert!(second.names(".json").is_empty());
}

#[test]
fn file_has_the_documented_fields_in_microseconds() {
    let mut results = two_modes();
    results.runs[0].latency_us.ack = None;
    let dir = Written(TempDir::new().unwrap());
    save(&results, dir.0.path()).unwrap();
    let json: Value = serde_json::from_str(&dir.text(RESULT_FILE)).unwrap();
    let run = &json["runs"][0];
    assert_eq!(
        (&json["schema"], &run["scenario"], &run["messages"]["lost"]),
        (&1.into(), &"none".into(), &0.into())
    );
    assert_eq!(run["latency_us"].get("ack"), None);
    for figure in ["p50", "p99", "p999", "max"] {
        assert_eq!(run["latency_us"]["end_to_end"][figure].as_f64().unwrap().round(), 40.0);
    }
}

#[test]
fn file_of_the_first_release_opens() {
    let results = load_text(SCHEMA_1).unwrap();
    assert!(rows(&results, "acks-1")[0].contains("20.0µs 40.0µs"), "{}", table(&results));
}

#[test]
fn bom_crlf_and_unknown_fields_change_nothing() {
    let edited = format!("\u{feff}{}", SCHEMA_1.replace('\n', "\r\n").replacen('{', "{\"comment\": 1,", 1));
    assert_eq!(load_text(&edited).unwrap(), load_text(SCHEMA_1).unwrap());
}

#[test]
fn bad_file_is_refused_with_its_name_and_the_cause() {
    let cases = [
        (String::new(), "EOF"),
        (SCHEMA_1[..200].to_owned(), "at line"),
        ("{}".to_owned(), "missing field `schema`"),
        (r#"{"schema": 2, "runs": 7}"#.to_owned(), "use a newer release"),
        (SCHEMA_1.replace("\"lost\"", "\"lots\""), "missing field `lost`"),
        (SCHEMA_1.replace("HIST", "AAAA"), "damaged histogram"),
    ];
    for (json, cause) in cases {
        let error = load_text(&json).unwrap_err();
        assert!(error.contains(RESULT_FILE) && error.contains(cause), "{error}");
    }
}

#[test]
fn wrong_directory_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let errors = [load(file.path()).unwrap_err(), save(&two_modes(), file.path()).unwrap_err()];
    assert!(errors.iter().all(|error| error.to_string().contains(file.path().to_str().unwrap())));
}
