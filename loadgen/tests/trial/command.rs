//! What the `ackbench` binary makes of a broker that misbehaves.

use std::process::Command;

use kafka_protocol::ResponseError;

use super::mock::{Fault, Script};
use super::*;

/// The exit status, standard output and standard error of a short run.
fn run_binary(script: Script, args: &str) -> (Option<i32>, String, String) {
    let (cluster, dir) = (Cluster::start(1, script), tempfile::tempdir().unwrap());
    let args =
        format!("run quick --warmup 0 --duration 200ms --target kafka://{} {args}", cluster.bootstrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_ackbench"));
    let output = command.args(args.split(' ')).current_dir(dir.path()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code(), stdout, stderr)
}

fn dropping() -> Script {
    Script { faults: [(7, Fault::Drop), (8, Fault::Drop)].into(), ..Script::default() }
}

#[test]
fn lost_messages_exit_1_only_in_a_mode_that_promised_to_keep_them() {
    let (status, table, _) = run_binary(dropping(), "--mode acks-all");
    assert!(status == Some(1) && table.contains("BROKEN PROMISES") && table.contains("Report:"), "{table}");
    assert_eq!(run_binary(dropping(), "--mode acks-0").0, Some(0));
}

#[test]
fn promise_broken_in_a_probe_fails_the_run() {
    let (status, _, stderr) = run_binary(dropping(), "--mode acks-all --rate auto");
    assert!(status == Some(1) && stderr.contains("broke a promise: 2 messages"), "{stderr}");
}

#[test]
fn topics_left_behind_end_the_run_and_their_trial_is_kept() {
    for modes in ["acks-1", "acks-1,acks-all"] {
        let script =
            Script { refuse_deletion: Some(ResponseError::TopicDeletionDisabled), ..Script::default() };
        let (status, table, stderr) = run_binary(script, &format!("--mode {modes}"));
        assert!(status == Some(1) && table.contains("acks-1") && table.contains("Report:"), "{table}");
        assert!(
            stderr.contains("topics named ackbench-") && stderr.contains("TopicDeletionDisabled"),
            "{stderr}"
        );
        assert!(!stderr.contains("2/2"), "{stderr}");
    }
}
