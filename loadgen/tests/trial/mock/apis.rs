//! The mock's answers. Requests are decoded by the message library, not by the driver's own code.

use std::collections::BTreeMap;
use std::time::Duration;

use ackbench_wire::kafka::batch::Batch;
use ackbench_wire::kafka::frame::{self, RequestHead};
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::log::{Log, Record};
use super::{Broker, State};

const VERSIONS: [(ApiKey, i16, i16); 8] = [
    (ApiKey::ApiVersions, 0, 4),
    (ApiKey::Metadata, 4, 13),
    (ApiKey::Produce, 3, 12),
    (ApiKey::Fetch, 4, 17),
    (ApiKey::ListOffsets, 1, 10),
    (ApiKey::InitProducerId, 0, 5),
    (ApiKey::CreateTopics, 2, 7),
    (ApiKey::DeleteTopics, 1, 6),
];

/// The bytes to write, or `None` to close the connection.
type Answer = Option<BytesMut>;

fn reply<R: Request>(frame: Bytes, handle: impl FnOnce(R) -> R::Response) -> Answer {
    let (head, _) = RequestHead::parse(&frame).unwrap();
    let response = handle(frame::get_request(frame, head.version).unwrap());
    let mut out = BytesMut::new();
    frame::put_response(&mut out, head.correlation_id, head.version, &response).unwrap();
    Some(out)
}

impl Broker {
    pub(super) fn answer(&self, frame: Bytes) -> Answer {
        match ApiKey::try_from(RequestHead::parse(&frame).unwrap().0.api_key).unwrap() {
            ApiKey::ApiVersions => reply(frame, |_: ApiVersionsRequest| self.versions()),
            ApiKey::Metadata => reply(frame, |request: MetadataRequest| self.metadata(request)),
            ApiKey::CreateTopics => reply(frame, |request: CreateTopicsRequest| self.create(request)),
            ApiKey::DeleteTopics if self.shared.lock().script.ignore_deletions > 0 => {
                self.shared.lock().script.ignore_deletions -= 1;
                None
            }
            ApiKey::DeleteTopics => reply(frame, |request: DeleteTopicsRequest| self.delete(request)),
            ApiKey::Fetch => reply(frame, |request: FetchRequest| self.fetch(request))
                .filter(|_| !std::mem::take(&mut self.shared.lock().hang_up)),
            ApiKey::ListOffsets => reply(frame, |request: ListOffsetsRequest| self.list_offsets(request)),
            ApiKey::InitProducerId => reply(frame, |_: InitProducerIdRequest| {
                let mut state = self.shared.lock();
                state.producer_ids += 1;
                InitProducerIdResponse::default().with_producer_id(state.producer_ids.into())
            }),
            ApiKey::Produce => {
                let (mut silent, mut close) = (false, false);
                let answer = reply(frame, |request: ProduceRequest| {
                    silent = request.acks == 0;
                    self.produce(request, &mut close)
                });
                if silent { Some(BytesMut::new()) } else { answer }.filter(|_| !close)
            }
            other => panic!("the driver sent {other:?}"),
        }
    }

    fn leader(&self, state: &State, partition: i32) -> usize {
        (partition as usize + state.moves) % self.shared.addresses.len()
    }

    fn log<'a>(
        &self,
        state: &'a mut State,
        topic: &str,
        partition: i32,
    ) -> Result<&'a mut Log, ResponseError> {
        if self.leader(state, partition) != self.node {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        let logs = state.topics.get_mut(topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
        Ok(&mut logs[partition as usize])
    }

    fn versions(&self) -> ApiVersionsResponse {
        let script = &self.shared.lock().script;
        let offers = VERSIONS.into_iter().filter(|&(api, ..)| Some(api) != script.without_api);
        let offers = offers.map(|(api, oldest, newest)| {
            let offer = ApiVersion::default().with_api_key(api as i16).with_min_version(oldest);
            offer.with_max_version(if script.old_versions { oldest } else { newest })
        });
        ApiVersionsResponse::default().with_api_keys(offers.collect())
    }

    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        assert!(!request.allow_auto_topic_creation);
        let state = self.shared.lock();
        let brokers =
            self.shared.addresses.iter().zip(0..).filter(|&(_, node)| state.hung != Some(node as usize));
        let brokers = brokers.map(|(address, node)| {
            let broker = MetadataResponseBroker::default().with_node_id(BrokerId(node));
            broker.with_host(address.ip().to_string().into()).with_port(address.port().into())
        });
        let topics = request.topics.unwrap().into_iter().map(|topic| {
            let count = state.topics.get(topic.name.as_ref().unwrap().as_str()).map_or(0, Vec::len);
            let partitions = (0..count as i32).map(|index| {
                let leader = BrokerId(self.leader(&state, index) as i32);
                MetadataResponsePartition::default().with_partition_index(index).with_leader_id(leader)
            });
            MetadataResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
        });
        MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_controller_id(BrokerId(self.controller()))
            .with_topics(topics.collect())
    }

    /// The last broker, so that in a cluster it is not the one that a client starts from.
    fn controller(&self) -> i32 {
        self.shared.addresses.len() as i32 - 1
    }

    fn create(&self, request: CreateTopicsRequest) -> CreateTopicsResponse {
        assert_eq!(self.node as i32, self.controller());
        let mut state = self.shared.lock();
        let results = request.topics.into_iter().map(|topic| {
            let result = CreatableTopicResult::default().with_name(topic.name.clone());
            if let Some(error) = state.script.refuse_topics {
                return result
                    .with_error_code(error.code())
                    .with_error_message(Some("no\x1b[2J\nway".into()));
            }
            let configs =
                topic.configs.iter().map(|it| (it.name.to_string(), it.value.as_ref().unwrap().to_string()));
            let mut configs: BTreeMap<_, _> = configs.collect();
            configs.extend(state.script.forced_flush.map(|value| ("flush.messages".into(), value.into())));
            state.created.push(configs.clone());
            let logs = (0..topic.num_partitions).map(|_| Log::default()).collect();
            assert!(state.topics.insert(topic.name.to_string(), logs).is_none());
            let configs = configs.into_iter().map(|(name, value)| {
                CreatableTopicConfigs::default().with_name(name.into()).with_value(Some(value.into()))
            });
            result.with_configs(Some(configs.collect()))
        });
        CreateTopicsResponse::default().with_topics(results.collect())
    }

    fn delete(&self, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
        let results = request.topic_names.into_iter().map(|name| {
            let mut state = self.shared.lock();
            let refusal = state.script.refuse_deletion;
            if refusal.is_none() {
                state.topics.remove(name.as_str()).expect("the driver deletes only what it created");
            }
            let result = DeletableTopicResult::default().with_name(Some(name));
            result.with_error_code(refusal.map_or(0, |error| error.code()))
        });
        DeleteTopicsResponse::default().with_responses(results.collect())
    }

    /// Plays the part of the script that belongs to the next request, and returns the error that it gets.
    fn play(&self, state: &mut State, close: &mut bool) -> Option<ResponseError> {
        let (number, script) = (state.requests, &state.script);
        state.requests += 1;
        *close = script.lose_ack_at.contains(&number);
        if script.hang_leader_at == Some(number) {
            state.hung = Some(self.node);
        }
        state.moves +=
            usize::from(script.move_leaders_at.contains(&number) || script.hang_leader_at == Some(number));
        if let Some((_, stall)) = script.stall_at.filter(|&(at, _)| at == number) {
            std::thread::sleep(stall);
        }
        script.refuse_from.filter(|&(from, _)| number >= from).map(|(_, error)| error)
    }

    fn produce(&self, request: ProduceRequest, close: &mut bool) -> ProduceResponse {
        let state = &mut *self.shared.lock();
        let first = request.topic_data[0].partition_data[0].records.as_ref().unwrap();
        let has_messages = Record::all_of(&Batch::parse(first).unwrap())[0].is_message();
        let refusal = has_messages.then(|| self.play(state, close)).flatten();
        let topics = request.topic_data.into_iter().map(|topic| {
            let results = topic.partition_data.into_iter().map(|data| {
                let batch = Batch::parse(data.records.as_ref().unwrap()).unwrap();
                state.batches.extend(has_messages.then_some((batch.header.attributes, request.acks)));
                let result = PartitionProduceResponse::default().with_index(data.index);
                match refusal.map_or_else(|| self.append(state, &topic.name, data.index, &batch), Err) {
                    Ok(offset) => result.with_base_offset(offset as i64),
                    Err(error) => {
                        // Having no answer to put it in, Kafka reports such an error by hanging up.
                        *close |= request.acks == 0;
                        result.with_error_code(error.code()).with_base_offset(-1)
                    }
                }
            });
            TopicProduceResponse::default().with_partition_responses(results.collect()).with_name(topic.name)
        });
        let response = ProduceResponse::default().with_responses(topics.collect());
        self.shared.changed.notify_all();
        response
    }

    fn append(
        &self,
        state: &mut State,
        topic: &str,
        partition: i32,
        batch: &Batch<'_>,
    ) -> Result<usize, ResponseError> {
        let log = self.log(state, topic, partition)?;
        let offset = log.end();
        if log.admit(batch)? {
            for record in Record::all_of(batch) {
                let fault = state.script.faults.get(&state.messages).copied().filter(|_| record.is_message());
                state.messages += u64::from(record.is_message());
                self.log(state, topic, partition)?.append(record, fault);
            }
        }
        Ok(offset)
    }

    /// The first offset of a log that is left and the one after the last that may be read. A lone
    /// producer's fence is at offset 0.
    fn bounds(
        &self,
        state: &mut State,
        topic: &str,
        partition: i32,
    ) -> Result<(usize, usize), ResponseError> {
        let end = self.log(state, topic, partition)?.end();
        let end = state.script.cut.as_ref().map_or(end, |cut| end.min(cut.offsets.end));
        Ok(match state.script.expire {
            _ if state.script.withhold => (0, 0),
            0 => (0, end),
            expire if end <= expire => (0, 0),
            expire => (expire + 1, end),
        })
    }

    fn read(
        &self,
        state: &mut State,
        topic: &str,
        partition: i32,
        offset: usize,
    ) -> Result<PartitionData, ResponseError> {
        let is_closed = self.log(state, topic, partition)?.is_closed_by_a_fence();
        if let Some(cut) = state.script.cut.take_if(|cut| is_closed && offset == cut.offsets.end) {
            self.log(state, topic, partition)?.cut(cut.offsets);
            (state.hang_up, state.script.expire) = (cut.hang_up, cut.expire);
            state.moves += usize::from(cut.move_leaders);
        }
        let (start, end) = self.bounds(state, topic, partition)?;
        if !(start..=end).contains(&offset) {
            return Err(ResponseError::OffsetOutOfRange);
        }
        let log = self.log(state, topic, partition)?;
        let records = if offset < end { log.read(start..end, offset) } else { Bytes::new() };
        Ok(PartitionData::default().with_high_watermark(log.end() as i64).with_records(Some(records)))
    }

    fn fetch(&self, request: FetchRequest) -> FetchResponse {
        let mut response = FetchResponse::default();
        let is_empty = |state: &mut State| {
            let topics = request.topics.iter().map(|topic| {
                let partitions = topic.partitions.iter().map(|asked| {
                    self.read(state, &topic.topic, asked.partition, asked.fetch_offset as usize)
                        .unwrap_or_else(|error| PartitionData::default().with_error_code(error.code()))
                        .with_partition_index(asked.partition)
                });
                FetchableTopicResponse::default()
                    .with_topic(topic.topic.clone())
                    .with_partitions(partitions.collect())
            });
            response.responses = topics.collect();
            let mut all = response.responses.iter().flat_map(|topic| &topic.partitions);
            all.all(|data| data.error_code == 0 && data.records.as_ref().is_none_or(Bytes::is_empty))
        };
        let wait = Duration::from_millis(request.max_wait_ms as u64);
        drop(self.shared.changed.wait_timeout_while(self.shared.lock(), wait, is_empty).unwrap());
        response
    }

    fn list_offsets(&self, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let found =
                    ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
                match self.bounds(&mut self.shared.lock(), &topic.name, asked.partition_index) {
                    Ok((start, end)) => {
                        found.with_offset(if asked.timestamp == -2 { start } else { end } as i64)
                    }
                    Err(error) => found.with_error_code(error.code()),
                }
            });
            ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }
}
