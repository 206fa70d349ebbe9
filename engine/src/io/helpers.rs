//! Threads that do a core's blocking work, on that same core.

use std::cell::RefCell;
use std::{io, thread};

use crossbeam::channel::{Sender, unbounded};

use super::op::Lane;

type Task = Box<dyn FnOnce() + Send>;

/// Verifying a segment is all CPU once it is cached, and the loop must come first.
const VERIFY_NICENESS: i32 = 10;

thread_local! {
    /// Set on a loop's thread.
    static DROPS: RefCell<Option<Sender<Task>>> = const { RefCell::new(None) };
}

pub struct Helpers {
    lanes: Vec<Sender<Task>>,
}

impl Helpers {
    /// The threads inherit the caller's pinning, and end when this is dropped.
    pub fn start() -> io::Result<Self> {
        let mut lanes = Vec::new();
        for lane in Lane::ALL {
            let (sender, tasks) = unbounded::<Task>();
            // Consumers of a cold log wait for the disk, not for the CPU.
            for _ in 0..if lane == Lane::Read { 4 } else { 1 } {
                let tasks = tasks.clone();
                thread::Builder::new().name(format!("{lane:?}").to_lowercase()).spawn(move || {
                    if lane == Lane::Verify && rustix::process::nice(VERIFY_NICENESS).is_err() {
                        tracing::debug!("verifying segments at normal priority");
                    }
                    tasks.into_iter().for_each(|task| task());
                })?;
            }
            lanes.push(sender);
        }
        DROPS.set(Some(lanes[Lane::Files as usize].clone()));
        Ok(Self { lanes })
    }

    pub fn run(&self, lane: Lane, task: impl FnOnce() + Send + 'static) {
        self.lanes[lane as usize].send(Box::new(task)).expect("a helper thread has panicked");
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        DROPS.set(None);
    }
}

/// Drops `value`: on a helper, if this thread is a loop's.
pub fn drop_off_the_loop(value: impl Send + 'static) {
    DROPS.with_borrow(|helper| helper.as_ref().map(|helper| helper.send(Box::new(move || drop(value)))));
}
