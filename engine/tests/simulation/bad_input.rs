//! Bad batches and frames get an error or a closed connection and a log line, and harm nothing else.

use std::time::Duration;

use ackbench_wire::kafka::batch::BatchHeader;
use ackbench_wire::kafka::frame;
use bytes::BytesMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, FindCoordinatorRequest};
use kafka_protocol::protocol::Request;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::sim::requests::{self, LATEST};
use crate::sim::{Draft, Ending, Failure, MIB, Sim, assert_logged, logged, with_topic};

/// Changes a batch's header, and gives it the right CRC again.
fn reseal(batch: &mut [u8], change: fn(&mut BatchHeader)) {
    let mut header = BatchHeader::parse(batch).unwrap();
    change(&mut header);
    header.seal(batch);
}

#[test]
fn bad_batch_is_refused_with_its_cause_and_the_connection_goes_on() {
    use ResponseError::{CorruptMessage, InvalidRecord, MessageTooLarge};
    type Harm = fn(&mut Vec<u8>);
    let cases: [(Harm, ResponseError, &str); 8] = [
        (|batch| batch[80] ^= 1, CorruptMessage, "CRC"),
        (|batch| batch.truncate(70), CorruptMessage, "middle of a field"),
        (|batch| batch[16] = 1, InvalidRecord, "format 1"),
        (|batch| batch.extend_from_within(..), InvalidRecord, "only one batch"),
        (|batch| batch.resize(2 * MIB, 0), MessageTooLarge, "max.message.bytes"),
        (|batch| reseal(batch, |header| header.last_offset_delta = 99), InvalidRecord, "record count"),
        (|batch| reseal(batch, |header| header.attributes = 7), InvalidRecord, "unknown codec"),
        (|batch| reseal(batch, |header| header.attributes = 0x20), InvalidRecord, "transaction"),
    ];
    with_topic(2, 1, &[], |mut sim| {
        let (client, mut acked) = (sim.connect(), Vec::new());
        for (harm, error, cause) in cases {
            let good = sim.batch(Draft::of(2, 50));
            let mut bad = good.bytes.to_vec();
            harm(&mut bad);
            let refused = sim.send(client, &requests::produce("t", 0, &bad.into()));
            let accepted = sim.send_batch(client, "t", 0, &good);
            assert_eq!(sim.wait_for_ack(refused), Err(Failure::Refused(error)), "{cause}");
            assert_logged(&["t-0", cause]);
            acked.extend(good.at(sim.wait_for_ack(accepted).unwrap()));
        }
        assert_eq!(sim.read("t", 0).unwrap(), acked);
    });
}

#[test]
fn refused_batch_with_acks_0_closes_its_connection() {
    with_topic(2, 1, &[], |mut sim| {
        let (client, batch) = (sim.connect(), sim.batch(Draft::of(1, 10)));
        sim.send(client, &requests::produce("none", 0, &batch.bytes).with_acks(0));
        sim.wait_for_close(client);
        assert_logged(&["acks=0"]);
    });
}

#[test]
fn bad_frame_closes_its_connection_after_the_earlier_replies() {
    let cases: [(&[u8], &str); 6] = [
        (&[0x02, 0, 0, 1], "33554433 bytes"),
        (&[0xff; 4], "-1 bytes"),
        (b"GET / HTTP/1.1\r\n\r\n", "is this a Kafka client"),
        (&[0, 0, 0, 2, 0, 0], "malformed request"),
        (&[0, 0, 0, 10, 0x7f, 0, 0, 0, 0, 0, 0, 0, 0, 0], "API 32512"),
        (&[0, 0, 1, 0, 9], "part of a frame"),
    ];
    with_topic(2, 1, &[], |mut sim| {
        for (offset, (bytes, cause)) in (0..).zip(cases) {
            let (client, batch) = (sim.connect(), sim.batch(Draft::of(1, 10)));
            let call = sim.send_batch(client, "t", 0, &batch);
            sim.send_bytes(client, bytes);
            sim.wait_for_close(client);
            assert_logged(&["closing the connection from 127.0.0.1", cause]);
            assert_eq!(sim.wait_for_ack(call), Ok(offset));
        }
    });
}

fn frames<R: Request>(request: R, versions: [i16; 2]) -> [BytesMut; 2] {
    versions.map(|version| {
        let mut bytes = BytesMut::new();
        frame::put_request(&mut bytes, 0, version, &request).unwrap();
        bytes
    })
}

fn mutate(sim: &mut Sim, frame: &mut Vec<u8>) {
    const EDGES: [&[u8]; 7] = [
        &[0],
        &[0xff],
        &[0xff; 8],
        &[0x7f, 0xff, 0xff, 0xff],
        &[0x80, 0, 0, 0],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0; 4],
    ];
    let at = sim.rng.random_range(frame::SIZE_BYTES..frame.len());
    let edge = EDGES.choose(&mut sim.rng).unwrap().iter().copied();
    match sim.rng.random_range(0..8) {
        0 => frame.truncate(at + 1),
        1 => drop(frame.splice(at..at, edge)),
        2..5 => frame[at] ^= 1 << sim.rng.random_range(0..8),
        _ => frame[at..].iter_mut().zip(edge).for_each(|(byte, edge)| *byte = edge),
    }
    let size = (frame.len() - frame::SIZE_BYTES) as u32;
    frame[..frame::SIZE_BYTES].copy_from_slice(&size.to_be_bytes());
}

#[test]
fn mutated_requests_harm_nothing_else() {
    with_topic(8, 2, &[], |mut sim| {
        sim.create("bystander", 1, &[]).unwrap();
        let mut acked = sim.fill("bystander", 0, 1, Draft::of(1, 10));
        for _ in 0..10 {
            let batch = sim.batch(Draft::of(2, 4));
            let samples = [
                frames(requests::produce("t", 0, &batch.bytes), [3, 11]),
                frames(
                    requests::fetch("t", &[(0, 0), (1, 0)], MIB).with_max_wait_ms(5).with_min_bytes(1),
                    [4, 12],
                ),
                frames(requests::list_offsets("t", 0, 5), [1, 7]),
                frames(requests::all_topics(), [1, 12]),
                frames(requests::create("u", 1, &[("retention.ms", "5")]), [2, 7]),
                frames(requests::delete("u"), [6, 6]),
                frames(requests::epoch_end("t", 1), [2, 4]),
                frames(requests::new_producer(), [0, 4]),
                frames(FindCoordinatorRequest::default(), [0, 4]),
                frames(ApiVersionsRequest::default(), [0, 4]),
            ];
            for sample in samples.as_flattened().iter().cycle().take(200) {
                let (client, mut frame) = (sim.connect(), sample.to_vec());
                (0..sim.rng.random_range(1..4)).for_each(|_| mutate(&mut sim, &mut frame));
                sim.send_bytes(client, &frame);
                sim.run_for(Duration::from_millis(10));
                sim.hang_up(client);
                sim.wait_for_close(client);
            }
            acked.extend(sim.fill("bystander", 0, 1, Draft::of(1, 10)));
        }
        sim.restart(Ending::Stop);
        assert_eq!(sim.read("bystander", 0).unwrap(), acked);
        assert!(!logged(&["ERROR"]));
    });
}

#[test]
fn mutated_batch_with_a_right_crc_leaves_a_log_that_recovers() {
    with_topic(8, 1, &[("segment.ms", "20"), ("retention.ms", "1000000")], |mut sim| {
        for codec in ackbench_wire::kafka::compression::Codec::ALL.repeat(60) {
            let mut bytes = sim.batch(Draft { codec, ..Draft::of(2, 4) }).bytes.to_vec();
            mutate(&mut sim, &mut bytes);
            if let Ok(header) = BatchHeader::parse(&bytes) {
                BatchHeader { size_bytes: bytes.len(), ..header }.seal(&mut bytes);
            }
            sim.ask(&requests::produce("t", 0, &bytes.into())).unwrap();
            assert_ne!(sim.list_offset("t", 0, sim.now().unix_ms - 5), Err(Failure::Disconnected));
        }
        let end = sim.list_offset("t", 0, LATEST).unwrap();
        sim.restart(Ending::WORST);
        assert_eq!(sim.append("t", 0, Draft::of(1, 10)).unwrap()[0].offset, end);
        assert!(!logged(&["ERROR"]));
    });
}
