//! Runs that reach their end.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{SHORT_RUN, Workspace, names_in, runs};

#[test]
fn every_mode_is_measured_audited_and_reported() {
    let workspace = Workspace::new();
    let modes = ["acks-0", "acks-1", "acks-all", "acks-all-fsync", "idempotent"];
    let (table, _) = workspace.expect(0, &format!("{SHORT_RUN} --mode {} --out out", modes.join(",")));
    assert!(table.contains("acks-1 and acks-all promise the same"), "{table}");
    assert!(!workspace.has_engine_data());

    let result = workspace.result("out");
    assert_eq!((&result["schema"], &result["interrupted"]), (&json!(1), &json!(false)));
    assert!(result["host"]["fsync"]["samples"].as_u64() > Some(0) && result["profile"]["seed"] == 1);
    assert_eq!(runs(&result).len(), modes.len());
    for (run, mode) in runs(&result).iter().zip(modes) {
        assert_eq!(run["mode"], mode);
        let counts = ["sent", "acked", "delivered", "lost", "duplicated"].map(|name| &run["messages"][name]);
        assert_eq!(counts, [400, if mode == "acks-0" { 0 } else { 400 }, 400, 0, 0], "{mode}");
        assert_eq!(run["latency_us"]["ack"].is_null(), mode == "acks-0");
        assert!(run["engine"]["memory_bytes"].as_u64() > Some(0));
        assert!(mode == "acks-all-fsync" || run["engine"]["msgs_per_sync"].is_null());
    }
    let files = names_in(&workspace.path("out"));
    for ending in ["report.html", "summary.csv", ".svg", ".png", ".hlog"] {
        assert!(files.iter().any(|name| name.ends_with(ending)), "{ending}");
    }

    let page = fs::read(workspace.path("out/report.html")).unwrap();
    fs::remove_file(workspace.path("out/report.html")).unwrap();
    assert_eq!(workspace.expect(0, "report out").0, table);
    assert!(fs::read(workspace.path("out/report.html")).unwrap() == page);
}

#[test]
fn trials_take_turns_and_each_run_gets_its_own_directory() {
    let workspace = Workspace::new();
    workspace.expect(0, &format!("{SHORT_RUN} --mode acks-0,acks-1 --trials 2"));
    let first = format!("results/{}", names_in(&workspace.path("results"))[0]);
    workspace.expect(0, &format!("{SHORT_RUN} --mode acks-1"));
    assert_eq!(names_in(&workspace.path("results")).len(), 2);
    let order: Value =
        runs(&workspace.result(&first)).iter().map(|run| json!([run["mode"], run["trial"]])).collect();
    assert_eq!(order, json!([["acks-0", 1], ["acks-1", 1], ["acks-1", 2], ["acks-0", 2]]));
}

#[test]
fn auto_rate_is_one_rate_for_all_modes() {
    let workspace = Workspace::new();
    let settings = "--warmup 0 --duration 200ms --trials 1 --data-dir data --out out";
    workspace.expect(0, &format!("run ack-policies --mode acks-1,acks-all-fsync {settings}"));
    let result = workspace.result("out");
    let fixed =
        json!({"kind": "fixed", "offered_msgs_per_s": result["profile"]["auto_rate"], "arrival": "even"});
    let max = json!({"kind": "max"});
    assert_eq!(
        runs(&result).iter().map(|run| &run["load"]).collect::<Vec<_>>(),
        [&fixed, &fixed, &max, &max]
    );
}

#[test]
fn strict_fails_a_run_with_too_few_samples_and_still_reports_it() {
    let workspace = Workspace::new();
    let (table, stderr) = workspace.expect(1, &format!("{SHORT_RUN} --mode acks-1 --strict --out out"));
    assert!(table.contains("Too few samples") && stderr.contains("--strict"), "{table}{stderr}");
    assert!(workspace.path("out/report.html").exists());
}

#[test]
fn mode_that_the_target_cannot_honour_is_skipped() {
    let workspace = Workspace::new();
    workspace.expect(0, &format!("{SHORT_RUN} --set mode.three.replicas=3 --mode three,acks-1 --out out"));
    let result = workspace.result("out");
    assert!(result["modes"][0]["skipped"].is_string());
    assert_eq!(runs(&result).iter().map(|run| &run["mode"]).collect::<Vec<_>>(), ["acks-1"]);
}

#[test]
fn sync_in_memory_is_not_valid_and_promises_no_more_than_a_write() {
    let (workspace, memory) = (Workspace::new(), tempfile::tempdir_in("/dev/shm").unwrap());
    // A container's 64 MiB is too little for an engine, and must be refused as that.
    let space = rustix::fs::statvfs(memory.path()).unwrap();
    fs::remove_dir(workspace.path("data")).unwrap();
    std::os::unix::fs::symlink(memory.path(), workspace.path("data")).unwrap();
    let output = workspace.command(&format!("{SHORT_RUN} --mode acks-all-fsync --out out")).output().unwrap();
    if output.status.code() == Some(2) && space.f_bavail * space.f_frsize < 1 << 30 {
        return assert!(String::from_utf8_lossy(&output.stderr).contains("free"));
    }
    crate::expect_status(0, output);
    let result = workspace.result("out");
    assert_eq!(result["modes"][0]["survives"], "process crash");
    assert!(runs(&result)[0]["valid"] == false && runs(&result)[0]["reasons"].to_string().contains("tmpfs"));
}

#[test]
fn one_cpu_serves_both_sides_and_the_report_says_so() {
    let workspace = Workspace::new();
    // The child inherits this thread's CPUs.
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let (table, _) = workspace.expect(0, &format!("{SHORT_RUN} --mode acks-1 --out out"));
    assert!(table.contains("share CPU"), "{table}");
    assert_eq!(runs(&workspace.result("out"))[0]["messages"]["delivered"], 400);
}

#[test]
fn outside_target_is_measured_without_engine_figures() {
    let workspace = Workspace::new();
    let cpu = core_affinity::get_core_ids().unwrap()[0].id;
    let mut serve =
        workspace.command(&format!("serve --ephemeral --data-dir own --cores {cpu} --kafka 127.0.0.1:0"));
    let mut broker =
        serve.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(broker.stdout.take().unwrap()).lines().map(Result::unwrap);
    let target = lines.next().unwrap().replace("kafka ", "kafka://");
    assert!(lines.any(|line| line == "ready"));

    workspace.expect(0, &format!("run quick --mode acks-1 --duration 200ms --target {target} --out out"));
    // This closes its standard input, which stops it.
    assert!(broker.wait().unwrap().success());

    let result = workspace.result("out");
    assert_eq!(result["target"], json!({"name": target, "embedded": false, "description": "1 broker"}));
    assert!(runs(&result)[0]["engine"].is_null() && runs(&result)[0]["messages"]["delivered"] == 2500);
}
