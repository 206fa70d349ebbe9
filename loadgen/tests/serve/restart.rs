//! What was acked is there after the process ends, however it ends and whatever cores it then has.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use rustix::process::Signal;

use crate::client::{Partition, SMALL_SEGMENTS, WRITTEN, batch_of, value};
use crate::server::{Home, Server, eventually};

const PARTITIONS: [Partition; 5] =
    [("synced", 0), ("synced", 1), ("synced", 2), ("written", 0), ("written", 1)];
/// For each partition: enough to roll its segment, and together to wrap the journal.
const MESSAGES_PER_LIFE: usize = 100;

fn message(partition: usize, offset: usize) -> Vec<u8> {
    value(offset * PARTITIONS.len() + partition, offset * 7919 % 40_000)
}

/// Appends to every partition, stops the engine in mid-stream, and returns the ends that were acked.
fn write_and_stop(server: Server, ends: [usize; 5], signal: Signal) -> [usize; 5] {
    let acked = ends.map(AtomicUsize::new);
    thread::scope(|scope| {
        for (index, end) in acked.iter().enumerate() {
            let mut client = server.connect();
            scope.spawn(move || {
                let next = || batch_of(&message(index, end.load(Relaxed)));
                while let Ok(Ok(offset)) = client.produce(PARTITIONS[index], next()) {
                    assert_eq!(offset, end.fetch_add(1, Relaxed));
                    // The faster partitions need not fill the disk meanwhile.
                    if offset == ends[index] + 5 * MESSAGES_PER_LIFE {
                        break;
                    }
                }
            });
        }
        let is_done = |(now, before): (&AtomicUsize, usize)| now.load(Relaxed) >= before + MESSAGES_PER_LIFE;
        eventually("acks", || acked.iter().zip(ends).all(is_done).then_some(()));
        server.stop(signal);
    });
    acked.map(AtomicUsize::into_inner)
}

fn survives(signal: Signal, core_counts: [usize; 3]) {
    let home = Home::new();
    let mut server = home.start(core_counts[0]);
    server.connect().create("synced", 3, &[SMALL_SEGMENTS]);
    server.connect().create("written", 2, &[SMALL_SEGMENTS, WRITTEN]);
    let mut ends = [0; PARTITIONS.len()];
    for &core_count in &core_counts[1..] {
        let acked = write_and_stop(server, ends, signal);
        server = home.start(core_count);
        for (index, partition) in PARTITIONS.into_iter().enumerate() {
            let values = server.connect().read_all(partition);
            ends[index] = values.len();
            // One batch may have been stored and not yet acked.
            assert!((acked[index]..=acked[index] + 1).contains(&ends[index]), "{acked:?} {ends:?}");
            let wrong =
                values.iter().enumerate().position(|(offset, value)| *value != message(index, offset));
            assert_eq!(wrong, None, "{partition:?}");
        }
    }
}

/// A host with one CPU still runs every assertion, and is told what it could not show.
fn two_cores() -> usize {
    let allowed = core_affinity::get_core_ids().unwrap().len();
    if allowed < 2 {
        // Straight to standard error, which the test harness does not hide.
        io::stderr().write_all(b"NOT TESTED: a change of core count, which needs two CPUs\n").unwrap();
    }
    allowed.min(2)
}

#[test]
fn two_cores_to_one_and_back_after_sigterm() {
    survives(Signal::TERM, [two_cores(), 1, two_cores()]);
}

#[test]
fn two_cores_to_one_and_back_after_sigkill() {
    survives(Signal::KILL, [two_cores(), 1, two_cores()]);
}

#[test]
fn sigterm_and_sigint_exit_cleanly_with_idle_waiting_and_stalled_clients() {
    for signal in [Signal::TERM, Signal::INT] {
        let home = Home::new();
        let server = home.start(2);
        let (mut idle, mut waiting, mut stalled) = (server.connect(), server.connect(), server.connect());
        idle.create("t", 2, &[WRITTEN]);
        waiting.start_fetch(("t", 0), 0, 1);
        (0..20).for_each(|seed| assert_eq!(idle.append(("t", 1), &value(seed, 1_000_000)), seed));
        stalled.start_fetch(("t", 1), 0, 1);
        stalled.0.peek(&mut [0]).unwrap();
        server.stop(signal);
    }
}
