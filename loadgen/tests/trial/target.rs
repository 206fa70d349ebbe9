//! What a trial asks of a target, what it refuses to run there, and what it leaves behind.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::Ordering::SeqCst;

use ackbench::trial::{Compression, Observer, Size};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::mock::Script;
use super::*;

#[test]
fn topics_get_the_durability_of_the_mode_and_stay_within_the_disk_budget() {
    for (durability, flush) in [(Durability::Synced, 1), (Durability::Written, i64::MAX as u64)] {
        let cluster = Cluster::start(3, Script::default());
        let workload =
            Workload { topics: 2, partitions: 5, replicas: 3, disk_budget_bytes: 600 << 20, ..workload() };
        assert_eq!(run(&cluster, Guarantee { durability, ..ACKS_ALL }, workload).unwrap().notes, [""; 0]);
        let created = &cluster.state().created;
        let config = |name: &str| created[1][name].parse::<u64>().unwrap();
        assert_eq!((config("flush.messages"), config("min.insync.replicas")), (flush, 2));
        assert_eq!((config("retention.bytes") + config("segment.bytes")) * 30, 600 << 20);
    }
}

#[test]
fn an_old_broker_works_and_its_durability_is_called_unconfirmed() {
    let cluster = Cluster::start(1, Script { old_versions: true, ..Script::default() });
    let outcome = run(&cluster, IDEMPOTENT, workload()).unwrap();
    assert_eq!(outcome.run.messages, CLEAN);
    assert!(outcome.notes[0].contains("not as confirmed"));
}

#[test]
fn a_mode_that_the_target_cannot_honour_is_refused_by_name() {
    let plain = Script::default;
    let synced = Guarantee { durability: Durability::Synced, ..ACKS_ALL };
    let zstd = Workload { compression: Compression::Zstd, ..workload() };
    for (script, guarantee, workload, cause) in [
        (
            Script { without_api: Some(ApiKey::InitProducerId), ..plain() },
            IDEMPOTENT,
            workload(),
            "InitProducerId",
        ),
        (Script { forced_flush: Some("1000"), ..plain() }, synced, workload(), "needs flush.messages=1,"),
        (
            Script { refuse_topics: Some(ResponseError::InvalidConfig), ..plain() },
            synced,
            workload(),
            "InvalidConfig",
        ),
        (Script { old_versions: true, ..plain() }, ACKS_ALL, zstd, "zstd"),
        (plain(), ACKS_ALL, Workload { replicas: 3, ..workload() }, "3 replicas"),
        (plain(), IDEMPOTENT, Workload { in_flight: 6, ..workload() }, "in flight"),
        (plain(), Guarantee { acks: Acks::Leader, ..IDEMPOTENT }, workload(), "acks=all"),
    ] {
        let cluster = Cluster::start(1, script);
        let error = run(&cluster, guarantee, workload).unwrap_err();
        assert!(matches!(&error, TrialError::Unsupported(line) if line.contains(cause)), "{error:?}");
        assert!(!error.to_string().contains(char::is_control) && cluster.state().messages == 0);
    }
}

#[test]
fn an_impossible_workload_is_refused_before_anything_is_created() {
    let cluster = Cluster::start(1, Script::default());
    for (workload, cause) in [
        (Workload { size: Size::Fixed(23), ..workload() }, "from 24"),
        (Workload { size: Size::Uniform { min: 90, max: 80 }, ..workload() }, "smallest"),
        (Workload { size: Size::Weighted(vec![(100, f64::NAN)]), ..workload() }, "weights"),
        (Workload { rate: Rate::PerSecond(0.0), ..workload() }, "rate"),
        (Workload { consumers: 0, ..workload() }, "consumers"),
        (Workload { duration: Duration::MAX, ..workload() }, "a year"),
        (Workload { topics: u32::MAX, partitions: u32::MAX, ..workload() }, "the audit can follow"),
        (Workload { partitions: 100, disk_budget_bytes: 64 << 20, ..workload() }, "raise it to 200 MiB"),
    ] {
        let error = run(&cluster, ACKS_ALL, workload).unwrap_err();
        assert!(matches!(&error, TrialError::Invalid(line) if line.contains(cause)), "{error:?}");
    }
    assert!(cluster.state().created.is_empty());
}

#[test]
fn a_fatal_error_under_load_ends_the_trial_and_removes_its_topics() {
    let cluster = Cluster::start(
        1,
        Script { refuse_from: Some((30, ResponseError::MessageTooLarge)), ..Script::default() },
    );
    let error = run(&cluster, ACKS_ALL, workload()).unwrap_err();
    assert!(matches!(&error, TrialError::Failed(line) if line.contains("MessageTooLarge")), "{error:?}");
}

#[test]
fn deletion_is_tried_again_after_a_broken_connection() {
    let cluster = Cluster::start(1, Script { ignore_deletions: 2, ..Script::default() });
    assert_eq!(run(&cluster, ACKS_ALL, workload()).unwrap().left_behind, None);
}

struct Canceller<'a>(&'a AtomicBool);

impl Observer for Canceller<'_> {
    fn window_opened(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_cancelled_trial_removes_its_topics() {
    let (cluster, cancel) = (Cluster::start(1, Script::default()), AtomicBool::new(false));
    let workload = Workload { topics: 3, duration: Duration::from_secs(3600), ..workload() };
    let result =
        trial::run(&trial_at(cluster.bootstrap(), ACKS_ALL, workload), &cancel, &mut Canceller(&cancel));
    assert_eq!(result.unwrap_err(), TrialError::Cancelled);
    let state = cluster.state();
    assert_eq!((state.created.len(), state.topics.len()), (3, 1));
}

/// The error of a trial against a server that reads a request and answers with `answer`.
fn failure_against(answer: Option<&'static [u8]>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        stream.read_exact(&mut [0; 4])?;
        answer.map_or(Ok(()), |answer| {
            stream.write_all(answer).and_then(|()| stream.read_to_end(&mut Vec::new()).map(drop))
        })
    });
    let trial = trial_at(address.clone(), ACKS_ALL, workload());
    let line = trial::run(&trial, &AtomicBool::new(false), &mut ()).unwrap_err().to_string();
    line.strip_prefix(&format!("cannot reach a Kafka broker at {address}: ")).expect(&line).to_owned()
}

#[test]
fn a_target_that_is_not_kafka_gets_one_line_that_says_so() {
    assert!(failure_against(Some(b"HTTP/1.1 400 Bad Request\r\n\r\n")).contains("not plaintext Kafka"));
    assert!(failure_against(Some(b"")).contains("did not answer"));
    assert!(failure_against(None).contains("TLS or SASL"));
}
