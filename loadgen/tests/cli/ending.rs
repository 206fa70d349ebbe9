//! Runs that are cut short. Each keeps its finished trials, and leaves no engine and no data.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{SHORT_RUN, Workspace, names_in, runs};

/// Only bounds a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);

/// A run of many trials that has finished one.
struct LongRun {
    workspace: Workspace,
    child: Child,
}

impl LongRun {
    fn start() -> Self {
        let workspace = Workspace::new();
        let args = format!("{SHORT_RUN} --mode acks-1 --trials 1000 --set drain=1s --out out");
        let mut command = workspace.command(&args);
        let mut child =
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        // Standard error is closed from here on, as it is when a terminal goes away.
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(progress.any(|line| line.unwrap().starts_with("1/1000")));
        wait_until(|| workspace.path("out/result.json").exists());
        Self { workspace, child }
    }

    /// The live processes with this run's data directory among their arguments.
    fn engines(&self) -> Vec<Pid> {
        let data = self.workspace.path("data").canonicalize().unwrap();
        let uses_data = |pid: &String| {
            let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline"));
            arguments.is_ok_and(|arguments| arguments.contains(data.to_str().unwrap()))
        };
        let pids = names_in("/proc".as_ref()).into_iter().filter(uses_data);
        pids.filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
    }

    /// As a terminal or `timeout` does it, while an engine has data.
    fn signal_group(&self, signal: Signal) {
        wait_until(|| self.workspace.has_engine_data());
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    fn is_clean(&self) -> bool {
        self.engines().is_empty() && !self.workspace.has_engine_data()
    }

    /// Waits for exit status 1 and a report of the finished trials.
    fn reported_failure(mut self) -> serde_json::Value {
        assert_eq!(self.child.wait().unwrap().code(), Some(1));
        assert!(self.is_clean() && self.workspace.path("out/report.html").exists());
        let result = self.workspace.result("out");
        assert_eq!(runs(&result)[0]["messages"]["sent"], 400);
        result
    }
}

impl Drop for LongRun {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let begun = Instant::now();
    while !condition() {
        assert!(begun.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn signal_ends_the_run_with_a_report() {
    // Under `nohup`, SIGHUP is ignored, here and in the run.
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let hears_hangup = u128::from_str_radix(ignored.trim(), 16).unwrap() & 1 == 0;
    for signal in [Signal::INT, Signal::TERM].into_iter().chain(hears_hangup.then_some(Signal::HUP)) {
        let run = LongRun::start();
        run.signal_group(signal);
        assert_eq!(run.reported_failure()["interrupted"], true, "{signal:?}");
    }
}

#[test]
fn killed_run_leaves_only_its_finished_trials() {
    let run = LongRun::start();
    run.signal_group(Signal::KILL);
    wait_until(|| run.is_clean());
    let (table, _) = run.workspace.expect(0, "report out");
    assert!(table.contains("acks-1") && table.contains("interrupted"), "{table}");
}

#[test]
fn death_of_the_engine_fails_the_run_and_keeps_earlier_trials() {
    let run = LongRun::start();
    // An engine may be about to exit by itself, so go on until one death has been noticed.
    wait_until(|| {
        for engine in run.engines() {
            let _ = kill_process(engine, Signal::KILL);
        }
        run.workspace.result("out")["error"].is_string()
    });
    let error = run.reported_failure()["error"].to_string();
    assert!(error.contains("the engine") && error.contains("SIGKILL"), "{error}");
}

#[test]
fn target_that_hangs_up_fails_the_run_and_leaves_no_results() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let workspace = Workspace::new();
    let (_, stderr) = workspace.expect(1, &format!("run quick --target kafka://{address}"));
    assert!(stderr.lines().last().unwrap().contains(&address), "{stderr}");
    assert!(!workspace.path("results").exists());
}
