//! The engine as a child process, in a directory of its own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::PATIENCE;
use crate::client::Client;

pub const LOOPBACK: &str = "--kafka 127.0.0.1:0 --http 127.0.0.1:0";

/// The flag for that many of this process's CPUs, or for all of them if it has fewer.
pub fn cores(count: usize) -> String {
    let cpus = core_affinity::get_core_ids().unwrap().into_iter().take(count);
    format!("--cores {}", cpus.map(|cpu| cpu.id.to_string()).collect::<Vec<_>>().join(","))
}

#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// On the disk that holds the build, since /tmp may have no page cache to drop.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn spawn(&self, flags: &str) -> Process {
        let (log, path) = tempfile::NamedTempFile::new_in(&self.0).unwrap().keep().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_ackbench"));
        command.args(["serve", "--data-dir", "data"]).args(flags.split_whitespace()).current_dir(&self.0);
        Process { child: command.stdout(Stdio::piped()).stderr(log).spawn().unwrap(), log: path }
    }

    /// With a small journal, which is quick to make and soon wraps.
    pub fn start(&self, core_count: usize) -> Server {
        fs::write(self.path("small.toml"), "journal_mib = 4").unwrap();
        self.start_with(&format!("{} --config small.toml", cores(core_count)))
    }

    pub fn start_with(&self, flags: &str) -> Server {
        let mut process = self.spawn(&format!("{LOOPBACK} {flags}"));
        let mut lines = BufReader::new(process.child.stdout.take().unwrap()).lines();
        let mut after = |prefix| {
            let line = lines.next().expect("the engine did not start").unwrap();
            line.strip_prefix(prefix).unwrap().to_owned()
        };
        let (kafka, http) = (after("kafka ").parse().unwrap(), after("http ").parse().unwrap());
        assert_eq!(after("ready"), "");
        Server { process, kafka, http }
    }

    /// Checks that the engine ends by itself with `status`, and says each of `phrases`.
    #[track_caller]
    pub fn expect_refusal(&self, flags: &str, status: i32, phrases: &[&str]) {
        let mut process = self.spawn(flags);
        assert_eq!(process.wait().code(), Some(status));
        let log = process.log();
        phrases.iter().for_each(|phrase| assert!(log.contains(phrase), "{phrase:?} is not in the log"));
    }

    pub fn segments(&self, topic: &str) -> Vec<File> {
        let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        let files = list(self.path("data/topics").join(topic)).filter(|path| path.is_dir()).flat_map(list);
        let logs = files.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.map(|path| File::open(path).unwrap()).collect()
    }
}

struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    fn wait(&mut self) -> ExitStatus {
        eventually("the engine to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        // The test harness shows this only after a failure.
        eprintln!("the engine's log:\n{}", self.log());
    }
}

pub struct Server {
    process: Process,
    pub kafka: SocketAddr,
    http: SocketAddr,
}

impl Server {
    pub fn connect(&self) -> Client {
        Client::connect(self.kafka)
    }

    /// Any signal but SIGKILL must end it with status 0.
    pub fn stop(mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.child), signal).unwrap();
        assert_eq!(self.process.wait().code(), (signal != Signal::KILL).then_some(0));
    }

    /// Waits for a log line that has both texts.
    #[track_caller]
    pub fn expect_log(&self, subject: &str, cause: &str) {
        let matches = |line: &str| line.contains(subject) && line.contains(cause);
        eventually(cause, || self.process.log().lines().any(matches).then_some(()));
    }

    pub fn get(&self, path: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.http).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn metrics(&self) -> HashMap<String, f64> {
        let response = self.get("/metrics");
        let samples = response.lines().filter_map(|line| line.strip_prefix("ackbench_")?.split_once(' '));
        samples.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
    }
}
