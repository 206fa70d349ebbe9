//! The load that arrives is the load that was asked for.

use ackbench::trial::{Arrivals, Compression, Keys, Observer, Phase, Progress, Size};

use super::mock::Script;
use super::*;

#[test]
fn many_clients_on_several_workers_are_audited_as_one() {
    let cluster = Cluster::start(2, Script::default());
    let workload = Workload {
        arrivals: Arrivals::Poisson,
        size: Size::Uniform { min: 24, max: 3000 },
        keys: Keys::Zipf { count: 50, exponent: 1.1 },
        linger: Duration::from_millis(2),
        topics: 2,
        partitions: 3,
        producers: 5,
        consumers: 7,
        fan_out: 2,
        ..workload()
    };
    let mut trial = trial_at(cluster.bootstrap(), IDEMPOTENT, workload);
    trial.cores = trial.cores.repeat(3);
    let run = attempt(&cluster, &trial).unwrap().run;
    let sent = cluster.state().messages;
    assert!(sent.abs_diff(MESSAGES) < 200);
    assert_eq!(run.messages, Messages { sent, acked: sent, delivered: 2 * sent, ..CLEAN });
    assert_eq!(run.latency_us.end_to_end.unwrap().samples(), 2 * sent);
    let sliced: f64 = run.timeline.iter().map(|slice| slice.msgs_per_s * slice.duration_s).sum();
    assert!(run.timeline.len() == 2 && (sliced - run.msgs_per_s * run.duration_s).abs() < 0.01);
}

#[test]
fn the_warm_up_is_audited_but_not_measured() {
    let cluster = Cluster::start(1, Script::default());
    let run =
        run(&cluster, ACKS_ALL, Workload { warmup: Duration::from_millis(150), ..workload() }).unwrap().run;
    assert_eq!(run.messages, Messages { sent: 3500, acked: 3500, delivered: 3500, ..CLEAN });
    let latencies = run.latency_us;
    for latency in [latencies.ack, latencies.end_to_end, latencies.send_lag, run.generator.timer_error_us] {
        assert_eq!(latency.unwrap().samples(), MESSAGES);
    }
}

#[test]
fn batches_carry_the_codec_and_the_acks_that_were_asked_for() {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    let cases = [
        (Gzip, Acks::None, 1, 0),
        (Snappy, Acks::Leader, 2, 1),
        (Lz4, Acks::All, 3, -1),
        (Zstd, Acks::All, 4, -1),
    ];
    for (compression, acks, codec_id, acks_id) in cases {
        let cluster = Cluster::start(1, Script::default());
        let workload = Workload { compression, compressibility: 0.5, ..workload() };
        let messages = run(&cluster, Guarantee { acks, ..ACKS_ALL }, workload).unwrap().run.messages;
        assert_eq!(messages, Messages { acked: messages.acked, ..CLEAN });
        assert!(cluster.state().batches.iter().all(|&batch| batch == (codec_id, acks_id)));
    }
}

#[test]
fn a_linger_longer_than_the_trial_fills_every_batch() {
    let cluster = Cluster::start(1, Script::default());
    let workload = Workload { linger: Duration::from_secs(60), ..workload() };
    assert_eq!(run(&cluster, ACKS_ALL, workload).unwrap().run.messages, CLEAN);
    assert_eq!(cluster.state().batches.len(), 200);
}

#[test]
fn a_message_larger_than_a_batch_or_a_socket_buffer_travels_alone() {
    let cluster = Cluster::start(1, Script::default());
    let workload = Workload { size: Size::Fixed(5 << 20), rate: Rate::PerSecond(15.0), ..workload() };
    let messages = run(&cluster, ACKS_ALL, workload).unwrap().run.messages;
    assert_eq!(messages, Messages { sent: 3, acked: 3, delivered: 3, ..CLEAN });
    assert!(cluster.state().created[0]["max.message.bytes"].parse::<u64>().unwrap() > 5 << 20);
}

#[test]
fn wire_bytes_leave_out_acks_and_fetch_requests() {
    // Each consumer exchanges about 100 bytes every 100 ms, and gets no message.
    let starved = |rate, fan_out| {
        let cluster = Cluster::start(1, Script { withhold: true, ..Script::default() });
        let (rate, second) = (Rate::PerSecond(rate), Duration::from_secs(1));
        let workload =
            Workload { rate, fan_out, batch_bytes: 1, duration: second, drain: second, ..workload() };
        run(&cluster, ACKS_ALL, workload).unwrap().run
    };
    let many_acks = starved(1000.0, 1);
    assert!(many_acks.wire_bytes_sent > many_acks.payload_bytes);
    assert!((1..3000).contains(&many_acks.wire_bytes_received), "{}", many_acks.wire_bytes_received);
    let many_fetches = starved(1.0, 20);
    assert!(many_fetches.wire_bytes_sent < 1000, "{}", many_fetches.wire_bytes_sent);
}

fn at_max_rate() -> Workload {
    Workload { rate: Rate::Max, duration: Duration::from_millis(900), batch_bytes: 16 << 10, ..workload() }
}

#[test]
fn at_the_maximum_rate_everything_sent_is_consumed() {
    for (guarantee, keys) in [(ACKS_0, Keys::None), (IDEMPOTENT, Keys::Uniform { count: 100 })] {
        let cluster = Cluster::start(2, Script::default());
        let run = run(&cluster, guarantee, Workload { partitions: 4, keys, ..at_max_rate() }).unwrap().run;
        let sent = cluster.state().messages;
        assert!(sent > 0 && run.generator.timer_error_us.is_none());
        assert_eq!(run.messages, Messages { sent, acked: run.messages.acked, delivered: sent, ..CLEAN });
    }
}

#[test]
fn at_the_maximum_rate_producers_wait_for_consumers_even_without_acks() {
    let cluster = Cluster::start(1, Script { withhold: true, ..Script::default() });
    let workload = Workload { disk_budget_bytes: 2 << 20, drain: Duration::from_secs(1), ..at_max_rate() };
    let run = run(&cluster, ACKS_0, workload).unwrap().run;
    // A quarter of the budget, and the batch that crossed that line.
    assert!(run.messages.sent * 100 <= (512 + 16) << 10, "{:?}", run.messages);
    assert_eq!(run.msgs_per_s, 0.0);
}

#[derive(Default)]
struct Diary(Vec<&'static str>);

impl Observer for Diary {
    fn progress(&mut self, progress: &Progress) {
        self.0.push(match progress.phase {
            Phase::WarmingUp => "warming up",
            Phase::Measuring => "measuring",
            Phase::Draining => "draining",
        });
    }

    fn window_opened(&mut self) {
        self.0.push("opened");
    }

    fn window_closed(&mut self) {
        self.0.push("closed");
    }
}

#[test]
fn the_observer_hears_of_each_phase_in_order() {
    let cluster = Cluster::start(1, Script { withhold: true, ..Script::default() });
    let second = Duration::from_secs(1);
    let workload = Workload {
        rate: Rate::PerSecond(10.0),
        warmup: second,
        duration: 2 * second,
        drain: 2 * second,
        ..workload()
    };
    let mut diary = Diary::default();
    trial::run(&trial_at(cluster.bootstrap(), ACKS_ALL, workload), &AtomicBool::new(false), &mut diary)
        .unwrap();
    diary.0.dedup();
    assert_eq!(diary.0, ["warming up", "opened", "measuring", "closed", "draining"]);
}
