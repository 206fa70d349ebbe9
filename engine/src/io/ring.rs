//! One io_uring, and why a host may not give us one.

use std::io;
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Probe, cqueue, squeue};

const SUBMISSIONS: u32 = 256;
/// More than this overflow into the kernel's own list, which is slower but loses none.
const COMPLETIONS: u32 = 2048;
/// The kernel's workers share the loop's core, so more would only take turns.
const MAX_WORKERS: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum RingError {
    #[error(
        "io_uring is switched off by the sysctl kernel.io_uring_disabled={0}. \
         Allow it with `sudo sysctl kernel.io_uring_disabled=0`"
    )]
    Disabled(String),
    #[error(
        "io_uring is blocked ({0}), most likely by a seccomp profile: the default ones of Docker, \
         containerd and Podman do that. Run on the host, or allow io_uring_setup, io_uring_enter and \
         io_uring_register (for a test, `docker run --security-opt seccomp=unconfined`). SELinux, \
         systemd's SystemCallFilter and a kernel built without CONFIG_IO_URING block it too"
    )]
    Blocked(io::Error),
    #[error("ackbench needs the io_uring of Linux 6.1 or later, and this kernel is {0}. Upgrade it")]
    TooOld(String),
    #[error("there is not enough locked memory for an io_uring ({0}). Raise `ulimit -l` to 8192 or more")]
    Memory(io::Error),
    #[error("cannot set up io_uring: {0}")]
    Other(io::Error),
}

impl RingError {
    fn diagnose(error: io::Error, disabled: Option<&str>, release: &str) -> Self {
        let mut numbers =
            release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse::<u32>().ok());
        let too_old = (numbers.next().flatten(), numbers.next().flatten()) < (Some(6), Some(1));
        match (error.raw_os_error(), disabled) {
            (Some(libc::EPERM), Some(value @ ("1" | "2"))) => Self::Disabled(value.into()),
            (Some(libc::EINVAL | libc::ENOSYS), _) if too_old => Self::TooOld(release.into()),
            (Some(libc::EPERM | libc::EACCES | libc::ENOSYS), _) => Self::Blocked(error),
            (Some(libc::ENOMEM), _) => Self::Memory(error),
            _ => Self::Other(error),
        }
    }
}

/// Only the thread that made it may use it.
pub struct Ring(IoUring);

impl Ring {
    pub fn new() -> Result<Self, RingError> {
        // Completions are then worked on only when the loop asks, and a flag says that some wait.
        let mut builder = IoUring::builder();
        builder.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag().setup_submit_all();
        builder.setup_cqsize(COMPLETIONS).build(SUBMISSIONS).and_then(Self::tried).map_err(|error| {
            let disabled = std::fs::read_to_string("/proc/sys/kernel/io_uring_disabled").ok();
            let release = rustix::system::uname().release().to_string_lossy().into_owned();
            RingError::diagnose(error, disabled.as_deref().map(str::trim), &release)
        })
    }

    /// A seccomp profile may allow io_uring_setup and still block the other two calls.
    fn tried(ring: IoUring) -> io::Result<Self> {
        ring.submitter().register_probe(&mut Probe::new())?;
        tolerate(ring.submit())?;
        Ok(Self(ring))
    }

    /// Keeps the kernel's workers on `cpu`, where their time is the engine's.
    pub(super) fn confine_workers(&self, cpu: usize) -> io::Result<()> {
        // SAFETY: a CPU set is plain bits, and `CPU_SET` checks its index.
        let cpus = unsafe {
            let mut cpus: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut cpus);
            cpus
        };
        self.0.submitter().register_iowq_aff(&cpus)?;
        self.0.submitter().register_iowq_max_workers(&mut [MAX_WORKERS, MAX_WORKERS])
    }

    /// # Safety
    ///
    /// Whatever `entry` points to must stay where it is until its last completion.
    pub(super) unsafe fn push(&mut self, entry: &squeue::Entry) -> io::Result<()> {
        // SAFETY: the caller's promise.
        while unsafe { self.0.submission().push(entry) }.is_err() {
            self.poll()?;
        }
        Ok(())
    }

    /// Whether `poll` or `completions` has anything to do. It makes no system call.
    pub(super) fn has_work(&mut self) -> bool {
        self.needs_kernel() || !self.0.completion().is_empty()
    }

    fn needs_kernel(&mut self) -> bool {
        let queue = self.0.submission();
        !queue.is_empty() || queue.taskrun() || queue.cq_overflow()
    }

    /// Submits, and lets completions in, without waiting.
    pub(super) fn poll(&mut self) -> io::Result<()> {
        if !self.needs_kernel() {
            return Ok(());
        }
        let count = self.0.submission().len() as u32;
        // SAFETY: no argument is passed, and `push` has vouched for the entries.
        tolerate(unsafe {
            self.0.submitter().enter::<libc::sigset_t>(count, 0, EnterFlags::GETEVENTS.bits(), None)
        })
    }

    /// Submits, and waits for a completion.
    pub(super) fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        tolerate(match timeout.map(Timespec::from) {
            Some(timeout) => self.0.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout)),
            None => self.0.submit_and_wait(1),
        })
    }

    pub(super) fn completions(&mut self) -> impl Iterator<Item = cqueue::Entry> {
        self.0.completion()
    }
}

fn tolerate(entered: io::Result<usize>) -> io::Result<()> {
    match entered {
        Err(error)
            if !matches!(
                error.raw_os_error(),
                Some(libc::EINTR | libc::ETIME | libc::EBUSY | libc::EAGAIN)
            ) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_ring_is_explained_by_its_cause() {
        let explain = |code, disabled, release| {
            RingError::diagnose(io::Error::from_raw_os_error(code), disabled, release).to_string()
        };
        assert!(explain(libc::EPERM, Some("2"), "6.8.0").contains("sysctl kernel.io_uring_disabled=0"));
        assert!(explain(libc::EPERM, Some("0"), "6.8.0").contains("seccomp"));
        assert!(explain(libc::ENOSYS, None, "6.1.0-18-amd64").contains("seccomp"));
        assert!(
            explain(libc::EINVAL, None, "5.15.0-91-generic").contains("this kernel is 5.15.0-91-generic")
        );
        assert!(explain(libc::ENOMEM, None, "6.8.0").contains("ulimit -l"));
    }
}
