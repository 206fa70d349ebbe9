//! Collects what the engine logs, so that tests can check it and failures can show it.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

const LINES_SHOWN_ON_FAILURE: usize = 40;

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Runs `test`, and prints the end of this thread's log if it panics.
pub fn capture(test: impl FnOnce()) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Collector).unwrap());
    if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test)) {
        let lines = LINES.take();
        eprintln!("{}", lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..].join("\n"));
        std::panic::resume_unwind(panic);
    }
}

/// Whether one line holds all of `parts`. A line begins with its level.
pub fn logged(parts: &[&str]) -> bool {
    LINES.with_borrow(|lines| lines.iter().any(|line| parts.iter().all(|part| line.contains(part))))
}

#[track_caller]
pub fn assert_logged(parts: &[&str]) {
    assert!(logged(parts), "no line of the log holds all of {parts:?}");
}

struct Collector;

impl Subscriber for Collector {
    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |_: &Field, value: &dyn Debug| write!(line, " {value:?}").unwrap());
        LINES.with_borrow_mut(|lines| lines.push(line));
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
