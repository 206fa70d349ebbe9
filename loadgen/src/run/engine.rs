//! The embedded engine: this same program, as a child on cores of its own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use rustix::fs::{MemfdFlags, memfd_create};

use super::data;
use crate::host::cores;
use crate::trial::TrialError;
use crate::units::show_duration;

const START_TIME_MAX: Duration = Duration::from_secs(60);
const STOP_TIME_MAX: Duration = Duration::from_secs(20);
const POLL_PERIOD: Duration = Duration::from_millis(5);
const LOG_TAIL_BYTES: u64 = 1024;

/// Stops when dropped. It also stops, and removes its data, when this process dies in any way, because that
/// closes its standard input.
pub struct Engine {
    child: Child,
    dir: PathBuf,
    /// Its standard error. Not a pipe, which would break or fill just when the engine must clean up.
    log: File,
    pub kafka_address: String,
    pub http_address: String,
}

impl Engine {
    /// Returns once the engine listens. Its data goes into a new directory inside `parent`.
    pub fn start(program: &Path, parent: &Path, cpus: &[usize], cancel: &AtomicBool) -> anyhow::Result<Self> {
        let dir = data::new_dir(parent);
        let log = File::from(memfd_create("engine-log", MemfdFlags::CLOEXEC)?);
        let child = Command::new(program)
            .args(["serve", "--ephemeral", "--kafka", "127.0.0.1:0", "--http", "127.0.0.1:0"])
            .args(["--cores", &cores::list(cpus), "--data-dir"])
            .arg(&dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.try_clone()?)
            // A signal to this process's group must leave the engine alive to remove its data.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start the engine, {}", program.display()))?;
        let mut engine = Self { child, dir, log, kafka_address: String::new(), http_address: String::new() };
        engine.await_ready(cancel)?;
        Ok(engine)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn await_ready(&mut self, cancel: &AtomicBool) -> anyhow::Result<()> {
        let stdout = BufReader::new(self.child.stdout.take().context("the engine has no output")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().map_while(Result::ok).for_each(|line| drop(sender.send(line))));
        let begun = Instant::now();
        while begun.elapsed() < START_TIME_MAX {
            ensure!(!cancel.load(Ordering::Relaxed), TrialError::Cancelled);
            match lines.recv_timeout(POLL_PERIOD) {
                Ok(line) => match line.split_once(' ') {
                    Some(("kafka", address)) => self.kafka_address = address.to_owned(),
                    Some(("http", address)) => self.http_address = address.to_owned(),
                    None if line == "ready" => return Ok(()),
                    _ => {}
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let status = self.end()?;
                    return Err(self.failure(&format!("did not start ({status})")));
                }
            }
        }
        Err(self.failure(&format!("was not ready after {}", show_duration(START_TIME_MAX))))
    }

    /// Fails if the engine had already ended, or does not end cleanly.
    pub fn stop(mut self) -> anyhow::Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!(self.failure(&format!("ended in mid-trial ({status})")));
        }
        let status = self.end()?;
        ensure!(status.success(), self.failure(&format!("did not stop cleanly ({status})")));
        Ok(())
    }

    fn end(&mut self) -> std::io::Result<ExitStatus> {
        drop(self.child.stdin.take());
        let begun = Instant::now();
        while self.child.try_wait()?.is_none() {
            if begun.elapsed() > STOP_TIME_MAX {
                self.child.kill()?;
            }
            thread::sleep(POLL_PERIOD);
        }
        self.child.wait()
    }

    /// An error with the end of the engine's log, which usually names the cause.
    fn failure(&self, what: &str) -> anyhow::Error {
        let length = self.log.metadata().map_or(0, |log| log.len());
        let start = length.saturating_sub(LOG_TAIL_BYTES);
        let mut tail = vec![0; (length - start) as usize];
        if self.log.read_exact_at(&mut tail, start).is_err() || tail.is_empty() {
            return anyhow!("the engine {what}");
        }
        let tail = String::from_utf8_lossy(&tail);
        let whole_lines: Vec<&str> = tail.lines().skip(usize::from(start > 0)).collect();
        anyhow!("the engine {what}. Its log ends:\n  {}", whole_lines.join("\n  "))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.end();
        // Still there only if the engine was killed. A later run sweeps up what this cannot remove.
        let _ = fs::remove_dir_all(&self.dir);
    }
}
