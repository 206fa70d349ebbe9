//! Commands and mistakes that start no engine.

use std::fs;

use serde_json::{Value, json};

use crate::{SHORT_RUN, Workspace, expect_status, names_in};

#[test]
fn bad_input_exits_2_with_its_fix_and_leaves_nothing() {
    let workspace = Workspace::new();
    fs::write(workspace.path("typo.toml"), "rate = \"5k\"\n\nprodcers = 2\n").unwrap();
    fs::write(workspace.path("utf16.toml"), b"\xff\xfer\0a\0t\0e\0").unwrap();
    for (args, message) in [
        ("run typo.toml", "typo.toml:3: unknown key `prodcers`; did you mean `producers`?"),
        ("run utf16.toml", "save it as UTF-8"),
        ("run quik", "did you mean `quick`?"),
        ("run quick --mode acks1", "did you mean `acks-1`?"),
        ("run quick --duraton 1s", "--duration"),
        ("run quick --duration 10", "--duration 10: duration: `10` has no unit"),
        ("run quick --rate 1,000", "ambiguous"),
        ("run quick --set replicas=3", "--target"),
        ("run quick --target amqp://localhost", "cannot drive amqp://"),
        ("run quick --engine-cores 99999", "not among those allowed"),
        ("run quick --data-dir missing", "--data-dir missing"),
        ("run quick --data-dir data --rate max --set disk_budget=1024TiB", "free"),
        ("report data", "result.json does not exist"),
    ] {
        let (stdout, stderr) = workspace.expect(2, args);
        assert!(stdout.is_empty() && stderr.contains(message), "{args}: {stderr}");
    }
    assert!(!workspace.path("results").exists() && !workspace.has_engine_data());
}

#[test]
fn directory_with_earlier_results_is_refused_and_untouched() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.path("out")).unwrap();
    fs::write(workspace.path("out/result.json"), "{\"mine\": 1}").unwrap();
    let (_, stderr) = workspace.expect(2, &format!("{SHORT_RUN} --out out"));
    assert!(stderr.contains("not empty"), "{stderr}");
    assert_eq!((workspace.result("out"), names_in(&workspace.path("out")).len()), (json!({"mine": 1}), 1));
}

#[test]
fn printed_profile_resolves_like_the_built_in_one_and_flags_win() {
    let workspace = Workspace::new();
    fs::write(workspace.path("latency.toml"), workspace.expect(0, "profiles latency").0).unwrap();
    let resolved = |profile: &str| -> Value {
        let args =
            format!("run {profile} --dry-run --rate 7k --set rate=1 --set size=2KiB --mode idempotent");
        serde_json::from_str(&workspace.expect(0, &args).0).unwrap()
    };
    let profile = resolved("latency");
    assert_eq!(profile, resolved("latency.toml"));
    let shown = ["rate", "size", "modes", "arrivals"].map(|key| profile[key].clone());
    assert_eq!(shown, [json!([7000.0]), json!("2 KiB"), json!(["idempotent"]), json!("poisson")]);
}

#[test]
fn modes_lists_a_profiles_own_without_its_escape_sequences() {
    let workspace = Workspace::new();
    fs::write(workspace.path("own.toml"), "[mode.own]\ndurability = 'synced'\ndescription = \"\\u001b[2J\"")
        .unwrap();
    let (stdout, _) = workspace.expect(0, "modes own.toml");
    assert!(stdout.lines().any(|line| line.starts_with("own ") && line.contains("power loss")), "{stdout}");
    assert!(!stdout.contains('\x1b'));
}

#[test]
fn closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Workspace::new().command("profiles").stdout(writer).output().unwrap();
    assert_eq!(expect_status(0, output).1, "");
}

#[test]
fn doctor_times_a_sync_and_fails_without_a_place_for_data() {
    let workspace = Workspace::new();
    let (stdout, _) = workspace.expect(0, "doctor --data-dir data");
    assert!(stdout.lines().any(|line| line.contains("fsync") && line.contains("p50")), "{stdout}");
    assert!(!workspace.has_engine_data());
    assert!(workspace.expect(1, "doctor --data-dir missing").0.contains("FAILED"));
}
