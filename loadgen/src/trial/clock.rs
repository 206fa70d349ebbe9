//! The one clock of a trial, and a timer that keeps to it within microseconds.

use std::cell::Cell;
use std::io;
use std::time::Duration;

pub use ackbench_engine::host::unix_ms;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};
use tokio::net::unix::pipe::Receiver;

pub const NS_PER_MS: u64 = 1_000_000;
pub const NS_PER_S: u64 = 1_000_000_000;

/// Waking an idle CPU takes tens of microseconds, so the timer wakes this early and spins.
const SPIN_NS: u64 = 60_000;
/// A turn of the runtime that took longer than this ran other tasks, and was not mere spinning.
const IDLE_TURN_NS: u64 = 5_000;

thread_local! {
    /// The time that this thread has spent spinning, and when it last did.
    static SPUN_NS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * NS_PER_S + time.tv_nsec as u64
}

#[inline]
pub fn now_ns() -> u64 {
    read(ClockId::Monotonic)
}

/// This thread's CPU time, without what its timers spent spinning.
pub fn working_ns() -> u64 {
    read(ClockId::ThreadCPUTime).saturating_sub(SPUN_NS.get().0)
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// tokio's timers tick once a millisecond. A timerfd has neither a tick nor the thread's timer slack.
pub struct Timer {
    /// Not a pipe, but this is tokio's one safe way to wait until a descriptor is readable.
    fd: Receiver,
    armed_ns: u64,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let fd = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        Ok(Self { fd: Receiver::from_owned_fd_unchecked(fd)?, armed_ns: 0 })
    }

    /// Always lets the ring submit, even for a time that has passed. Safe to drop at any point.
    pub async fn sleep_until(&mut self, deadline_ns: u64) -> io::Result<()> {
        let wake_ns = deadline_ns.saturating_sub(SPIN_NS);
        if now_ns() < wake_ns {
            self.arm(wake_ns)?;
            while now_ns() < wake_ns {
                self.fd.readable().await?;
                // Only forgets the readiness: arming resets the count of expiries, so no read is needed.
                let _ = self.fd.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            }
        } else {
            super::socket::turn().await?;
        }
        let mut before_ns = now_ns();
        while before_ns < deadline_ns {
            // Kernel threads that finish a broker's disk writes may run on this CPU. Unless the spin
            // gives way, they wait for its time slice to end, and that shows as the cost of a sync.
            std::thread::yield_now();
            // Spinning through the runtime lets replies be timed as they come.
            super::socket::turn().await?;
            let after_ns = now_ns();
            if after_ns - before_ns < IDLE_TURN_NS {
                let (total_ns, last_ns) = SPUN_NS.get();
                SPUN_NS.set((total_ns + after_ns - before_ns.max(last_ns), after_ns));
            }
            before_ns = after_ns;
        }
        Ok(())
    }

    fn arm(&mut self, wake_ns: u64) -> io::Result<()> {
        if self.armed_ns != wake_ns {
            let it_value = Timespec { tv_sec: (wake_ns / NS_PER_S) as _, tv_nsec: (wake_ns % NS_PER_S) as _ };
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.fd, TimerfdTimerFlags::ABSTIME, &once)?;
            self.armed_ns = wake_ns;
        }
        Ok(())
    }
}
