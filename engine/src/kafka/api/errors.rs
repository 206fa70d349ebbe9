//! The one table from the engine's errors to Kafka's codes.

use ackbench_wire::kafka::WireError;
use kafka_protocol::ResponseError;

use crate::cluster::TopicError;
use crate::log::LogError;

pub fn of_log(error: LogError) -> ResponseError {
    match error {
        LogError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
        LogError::OffsetOutOfRange => ResponseError::OffsetOutOfRange,
        LogError::OutOfOrderSequence => ResponseError::OutOfOrderSequenceNumber,
        LogError::StaleProducerEpoch => ResponseError::InvalidProducerEpoch,
        LogError::Storage => ResponseError::KafkaStorageError,
        LogError::Damaged => ResponseError::CorruptMessage,
    }
}

pub fn of_topic(error: &TopicError) -> ResponseError {
    match error {
        TopicError::Exists => ResponseError::TopicAlreadyExists,
        TopicError::Unknown => ResponseError::UnknownTopicOrPartition,
        TopicError::Name => ResponseError::InvalidTopicException,
        TopicError::NoPartitions | TopicError::TooManyPartitions(_) => ResponseError::InvalidPartitions,
        TopicError::Replicas(_) => ResponseError::InvalidReplicationFactor,
        TopicError::Assignment => ResponseError::InvalidReplicaAssignment,
        TopicError::Setting(_) => ResponseError::InvalidConfig,
        TopicError::Storage(_) => ResponseError::KafkaStorageError,
    }
}

/// Clients retry a corrupt message, which helps only if it was damaged on its way.
pub fn of_batch(error: &WireError) -> ResponseError {
    match error {
        WireError::Crc { .. } | WireError::Truncated => ResponseError::CorruptMessage,
        _ => ResponseError::InvalidRecord,
    }
}
