//! The `ackbench` binary, as a user runs it.

mod ending;
mod input;
mod runs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A short and light run, with the engine's data inside the workspace.
const SHORT_RUN: &str = "run quick --rate 2k --warmup 0 --duration 200ms --data-dir data";

/// A directory of a test's own, on the disk that holds the build. It starts with an empty `data`.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(dir.path().join("data")).unwrap();
        Self(dir)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ackbench"));
        command.args(args.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Runs to the end, checks the exit status, and returns standard output and standard error.
    #[track_caller]
    fn expect(&self, status: i32, args: &str) -> (String, String) {
        expect_status(status, self.command(args).output().unwrap())
    }

    fn result(&self, dir: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(dir).join("result.json")).unwrap()).unwrap()
    }

    fn has_engine_data(&self) -> bool {
        !names_in(&self.path("data")).is_empty()
    }
}

#[track_caller]
fn expect_status(status: i32, output: Output) -> (String, String) {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{stdout}\n{stderr}");
    (stdout, stderr)
}

fn names_in(dir: &Path) -> Vec<String> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn runs(result: &Value) -> &[Value] {
    result["runs"].as_array().unwrap()
}
