//! Large, slow, cold and numerous: the paths on which the kernel does only part of what is asked.

use rustix::fs::{Advice, fadvise};
use rustix::process::Signal;

use crate::client::{Client, SMALL_SEGMENTS, WRITTEN, value};
use crate::server::{Home, eventually};

/// Appends `count` values of `size_bytes` to the empty partition t-0, and returns them.
fn fill(client: &mut Client, count: usize, size_bytes: usize) -> Vec<Vec<u8>> {
    let values: Vec<_> = (0..count).map(|seed| value(seed, size_bytes)).collect();
    values.iter().enumerate().for_each(|(offset, value)| assert_eq!(client.append(("t", 0), value), offset));
    values
}

#[test]
fn stalled_reader_holds_up_nobody_and_later_gets_every_byte() {
    let home = Home::new();
    let server = home.start(1);
    let (mut other, mut stalled) = (server.connect(), server.connect());
    other.create("t", 1, &[WRITTEN]);
    // Far more than the two sockets' buffers hold.
    let mut values = fill(&mut other, 40, 1_000_000);
    stalled.start_fetch(("t", 0), 0, 39_000_000);
    stalled.0.peek(&mut [0]).unwrap();

    values.push(b"meanwhile".into());
    assert_eq!(other.append(("t", 0), &values[40]), 40);
    assert!(other.read_all(("t", 0)) == values);
    assert!(stalled.finish_fetch(0).0 == values[..40]);
}

#[test]
fn reader_that_leaves_in_mid_response_spoils_no_later_one() {
    let home = Home::new();
    let server = home.start(1);
    let mut other = server.connect();
    other.create("t", 1, &[WRITTEN]);
    let values = fill(&mut other, 20, 1_000_000);
    for offset in 0..5 {
        let mut leaving = server.connect();
        leaving.start_fetch(("t", 0), offset, 1);
        leaving.0.peek(&mut [0]).unwrap();
        drop(leaving);
        assert!(other.read_all(("t", 0)) == values);
    }
}

#[test]
fn segments_that_left_the_page_cache_read_back_whole() {
    for configs in [&[WRITTEN][..], &[WRITTEN, SMALL_SEGMENTS]] {
        let home = Home::new();
        let server = home.start(2);
        server.connect().create("t", 1, configs);
        let values = fill(&mut server.connect(), 1000, 9000);
        server.stop(Signal::TERM);

        let server = home.start(2);
        // The first read of a segment also verifies it, which warms it; the later ones do not.
        for offset in [0, 0, 500, 999] {
            for segment in home.segments("t") {
                segment.sync_all().unwrap();
                fadvise(&segment, 0, None, Advice::DontNeed).unwrap();
            }
            let mut client = server.connect();
            client.start_fetch(("t", 0), offset, 1);
            let (read, _) = client.finish_fetch(offset);
            assert!(!read.is_empty() && values[offset..].starts_with(&read), "from {offset}");
            assert!(client.read_all(("t", 0)) == values);
        }
    }
}

#[test]
fn batch_of_20_mib_outgrows_the_journal_and_survives_a_kill() {
    let home = Home::new();
    let server = home.start(2);
    let mut client = server.connect();
    client.create("t", 1, &[("max.message.bytes", "22000000")]);
    let values = fill(&mut client, 2, 20 << 20);
    assert!(client.read_all(("t", 0)) == values);
    server.stop(Signal::KILL);
    assert!(home.start(2).connect().read_all(("t", 0)) == values);
}

#[test]
fn one_append_wakes_hundreds_of_waiting_connections() {
    let home = Home::new();
    let server = home.start(2);
    server.connect().create("t", 1, &[WRITTEN]);
    // Within the quarter of a hard limit of 1,024 descriptors that the engine gives to connections.
    let mut clients: Vec<_> = (0..250).map(|_| server.connect()).collect();
    for (offset, size_bytes) in [100, 100_000].into_iter().enumerate() {
        clients.iter_mut().for_each(|client| client.start_fetch(("t", 0), offset, 1));
        let sent = [value(offset, size_bytes)];
        server.connect().append(("t", 0), &sent[0]);
        clients.iter_mut().for_each(|client| assert!(client.finish_fetch(offset).0 == sent));
    }
    let offsets = clients.iter_mut().map(|client| client.append(("t", 0), b"mine"));
    assert!(offsets.eq(2..252));
}

#[test]
fn metrics_count_appends_and_syncs_over_all_cores() {
    let home = Home::new();
    let server = home.start(2);
    let mut client = server.connect();
    client.create("synced", 2, &[]);
    client.create("written", 1, &[WRITTEN]);
    for partition in [("synced", 0), ("synced", 1), ("written", 0)].repeat(5) {
        client.append(partition, b"counted");
    }
    // Each synced message waited alone, so each had a commit of its own.
    let expected =
        [("messages_appended_total", 15.0), ("messages_synced_total", 10.0), ("commit_syncs_total", 10.0)];
    eventually("the counts", || {
        let metrics = server.metrics();
        expected.iter().all(|&(name, count)| metrics[name] == count).then_some(())
    });
    assert!(server.metrics()["spin_seconds_total"] >= 0.0);
    assert!(server.get("/healthz").starts_with("HTTP/1.1 200"));
    assert!(server.get("/other").starts_with("HTTP/1.1 404"));
}
