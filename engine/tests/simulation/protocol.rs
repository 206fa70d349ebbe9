//! Each API in each version, topics' rules, and the order of replies.

use std::time::Duration;

use ackbench_wire::kafka::batch::Batch;
use ackbench_wire::kafka::compression::Codec;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::records::RecordBatchDecoder;

use crate::sim::requests::{self, LATEST, name};
use crate::sim::{Draft, Ending, Failure, MIB, Sim, Stall, WRITTEN, assert_logged, with_topic};

fn metadata_of(topic: &str) -> MetadataRequest {
    MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(name(topic)))]))
}

/// Makes one request that must succeed, and checks the gist of its response.
fn round_trip(sim: &mut Sim, api: ApiKey, version: i16) {
    let end = sim.list_offset("t", 0, LATEST).unwrap();
    let topic = format!("{api:?}-{version}");
    match api {
        // Advertised for librdkafka's sake, and refused: see `old_produce_versions_are_refused`.
        ApiKey::Produce if version < 3 => {}
        ApiKey::Produce => {
            let request = requests::produce("t", 0, &sim.batch(Draft::of(2, 10)).bytes);
            assert_eq!(sim.ask_as(version, &request).and_then(requests::produced), Ok(end));
        }
        ApiKey::Fetch => {
            let acked = sim.fill("t", 0, 1, Draft::of(2, 10));
            let response = sim.ask_as(version, &requests::fetch("t", &[(0, end), (1, 0)], MIB)).unwrap();
            let mut records = response.responses[0].partitions[0].records.clone().unwrap();
            assert_eq!(RecordBatchDecoder::decode(&mut records).unwrap().records[1].offset, end + 1);
            let parts = requests::fetched(response).into_iter().map(Result::unwrap);
            let parts: Vec<_> = parts.map(|part| (part.messages, part.high_watermark)).collect();
            assert_eq!(parts, [(acked, end + 2), (Vec::new(), 0)]);
        }
        ApiKey::ListOffsets => {
            let response = sim.ask_as(version, &requests::list_offsets("t", 0, LATEST)).unwrap();
            assert_eq!(response.topics[0].partitions[0].offset, end);
        }
        ApiKey::Metadata => {
            let response = sim.ask_as(version, &metadata_of("t")).unwrap();
            assert_eq!((&*response.brokers[0].host, response.brokers[0].port), ("127.0.0.1", 9092));
            assert_eq!(response.topics[0].partitions[1].leader_id, response.brokers[0].node_id);
            let response = sim.ask_as(version, &metadata_of("no spaces")).unwrap();
            assert_eq!(response.topics[0].error_code, ResponseError::InvalidTopicException.code());
        }
        ApiKey::FindCoordinator if version < 4 => {
            let request = FindCoordinatorRequest::default().with_key("group".into());
            assert_eq!(sim.ask_as(version, &request).unwrap().port, 9092);
        }
        ApiKey::FindCoordinator => {
            let request = FindCoordinatorRequest::default().with_coordinator_keys(vec!["group".into()]);
            assert_eq!(sim.ask_as(version, &request).unwrap().coordinators[0].port, 9092);
        }
        ApiKey::ApiVersions => {
            let response = sim.ask_as(version, &ApiVersionsRequest::default()).unwrap();
            assert!(response.error_code == 0 && !response.api_keys.is_empty());
        }
        ApiKey::CreateTopics => {
            let codes = [(); 2].map(|()| {
                sim.ask_as(version, &requests::create(&topic, 2, &[WRITTEN])).unwrap().topics[0].error_code
            });
            assert_eq!(codes, [0, ResponseError::TopicAlreadyExists.code()]);
            assert!(sim.topics().contains(&(topic, 2)));
        }
        ApiKey::DeleteTopics => {
            sim.create(&topic, 1, &[]).unwrap();
            let request = match version {
                ..6 => DeleteTopicsRequest::default().with_topic_names(vec![name(&topic)]),
                _ => requests::delete(&topic),
            };
            let codes = [(); 2].map(|()| sim.ask_as(version, &request).unwrap().responses[0].error_code);
            assert_eq!(codes, [0, ResponseError::UnknownTopicOrPartition.code()]);
        }
        ApiKey::InitProducerId => {
            let response = sim.ask_as(version, &requests::new_producer()).unwrap();
            assert!(response.error_code == 0 && *response.producer_id >= 0);
        }
        ApiKey::OffsetForLeaderEpoch => {
            let response = sim.ask_as(version, &requests::epoch_end("t", 1)).unwrap();
            assert_eq!(response.topics[0].partitions[0].end_offset, end);
        }
        _ => panic!("{api:?} is advertised, and needs a case here"),
    }
}

#[test]
fn every_advertised_version_of_every_api_round_trips() {
    with_topic(2, 2, &[], |mut sim| {
        let apis = sim.ask(&ApiVersionsRequest::default()).unwrap().api_keys;
        assert!(apis.len() >= 10);
        for api in apis {
            for version in api.min_version..=api.max_version {
                round_trip(&mut sim, api.api_key.try_into().unwrap(), version);
            }
        }
    });
}

#[test]
fn old_produce_versions_are_refused() {
    with_topic(1, 1, &[], |mut sim| {
        let client = sim.connect();
        sim.send_bytes(client, &[0, 0, 0, 10, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0]);
        sim.wait_for_close(client);
        assert_logged(&["Produce version 2"]);
    });
}

#[test]
fn compressed_batch_is_stored_as_it_was_sent() {
    with_topic(1, 1, &[], |mut sim| {
        for codec in Codec::ALL {
            let batch = sim.batch(Draft { codec, ..Draft::of(5, 500) });
            let offset = sim.produce("t", 0, &batch).unwrap();
            sim.restart(Ending::WORST);
            let fetched = sim.fetch("t", 0, offset, MIB).unwrap();
            assert_eq!(Batch::parse(&fetched.bytes).unwrap().header.codec(), Ok(codec));
            assert_eq!(fetched.bytes[16..], batch.bytes[16..]);
        }
    });
}

#[test]
fn pipelined_replies_keep_the_order_of_their_requests() {
    with_topic(8, 4, &[], |mut sim| {
        sim.create("loose", 4, &[WRITTEN]).unwrap();
        sim.stall(Stall::Commits);
        let client = sim.connect();
        let send_round = |round| {
            let (batch, partition) = (sim.batch(Draft::of(1, 100)), round % 4);
            let slow = sim.send_batch(client, "t", partition, &batch);
            // With acks=0 there is no reply to wait for.
            sim.send(client, &requests::produce("loose", partition, &batch.bytes).with_acks(0));
            let fast = sim.send_batch(client, "loose", partition, &batch);
            let poll = requests::fetch("loose", &[(partition, 0)], 1).with_min_bytes(1).with_max_wait_ms(50);
            (slow, fast, sim.send(client, &poll), sim.send(client, &requests::all_topics()))
        };
        let rounds: Vec<_> = (0..40).map(send_round).collect();
        sim.run_for(Duration::from_secs(1));
        assert!(!sim.is_over(&rounds[0].0));
        sim.end_stalls();
        for (round, (slow, fast, poll, metadata)) in (0..).zip(rounds) {
            assert_eq!(sim.wait_for_ack(slow), Ok(round / 4));
            assert_eq!(sim.wait_for_ack(fast), Ok(round / 4 * 2 + 1));
            assert_eq!(requests::fetched(sim.wait(poll).unwrap()).remove(0).unwrap().messages.len(), 1);
            assert_eq!(sim.wait(metadata).unwrap().topics.len(), 2);
        }
    });
}

#[test]
fn one_produce_request_spans_topics_and_cores_and_each_part_has_its_own_outcome() {
    with_topic(4, 3, &[], |mut sim| {
        sim.create("u", 2, &[]).unwrap();
        sim.fill("t", 1, 1, Draft::of(5, 10));
        let mut request = ProduceRequest::default().with_acks(1);
        for (topic, partitions) in [("t", &[0, 1, 9, 2][..]), ("none", &[0]), ("u", &[1])] {
            let part =
                |&at| requests::produce(topic, at, &sim.batch(Draft::of(1, 10)).bytes).topic_data.remove(0);
            let parts = partitions.iter().map(part).reduce(|mut all, one| {
                all.partition_data.extend(one.partition_data);
                all
            });
            request.topic_data.extend(parts);
        }
        let parts =
            sim.ask(&request).unwrap().responses.into_iter().flat_map(|topic| topic.partition_responses);
        let outcomes: Vec<_> =
            parts.map(|part| requests::check(part.error_code).map(|()| part.base_offset)).collect();
        assert_eq!(outcomes, [Ok(0), Ok(5), Err(Failure::UNKNOWN), Ok(0), Err(Failure::UNKNOWN), Ok(0)]);
    });
}

#[test]
fn topic_that_two_clients_ask_for_at_once_is_created_for_both() {
    with_topic(8, 1, &[], |mut sim| {
        let calls = [sim.connect(), sim.connect()].map(|client| sim.send(client, &metadata_of("new")));
        for call in calls {
            assert_eq!(sim.wait(call).unwrap().topics[0].partitions.len(), 1);
        }
        let response = sim.ask(&metadata_of("unwanted").with_allow_auto_topic_creation(false)).unwrap();
        assert_eq!(requests::check(response.topics[0].error_code), Err(Failure::UNKNOWN));
    });
}

#[test]
fn impossible_or_merely_validated_topic_is_not_created() {
    with_topic(1, 1, &[], |mut sim| {
        for (request, error) in [
            (requests::create("..", 1, &[]), Some(ResponseError::InvalidTopicException)),
            (requests::create("a/b", 1, &[]), Some(ResponseError::InvalidTopicException)),
            (requests::create("u", 0, &[]), Some(ResponseError::InvalidPartitions)),
            (requests::create("u", i32::MAX, &[]), Some(ResponseError::InvalidPartitions)),
            (requests::create("u", 1, &[("segment.bytes", "5")]), Some(ResponseError::InvalidConfig)),
            (requests::create("u", 1, &[("colour", "red")]), Some(ResponseError::InvalidConfig)),
            (requests::create("u", 1, &[]).with_validate_only(true), None),
        ] {
            let result = sim.ask(&request).unwrap().topics.remove(0);
            assert_eq!(ResponseError::try_from_code(result.error_code), error);
            assert_eq!(result.error_message.is_some(), error.is_some());
        }
        sim.restart(Ending::Kill);
        assert_eq!(sim.topics(), [("t".into(), 1)]);
    });
}
