"""Topics are made, listed and deleted by stock admin clients, which can name each refusal."""

import json
from contextlib import closing

import kafka
import pytest
from confluent_kafka import KafkaException

from clients import Confluent, Kcat, numbered
from engine import PATIENCE_S


def listed(engine):
    topics = json.loads(Kcat(engine.address).run("-L", "-J"))["topics"]
    return {topic["topic"]: len(topic["partitions"]) for topic in topics}


def test_deleted_topic_comes_back_empty(engine, admin, create):
    client = Confluent(engine.address)
    create("t", partitions=3)
    client.produce("t", numbered(10))
    assert listed(engine) == {"t": 3}
    admin.delete_topics(["t"])["t"].result(PATIENCE_S)
    assert listed(engine) == {}
    create("t")
    client.produce("t", numbered(5, first=10))
    assert client.read("t", 5) == numbered(5, first=10)


def test_kafka_python_creates_and_deletes_topics(engine):
    topics = {"t": {"num_partitions": 4, "replication_factor": 1}}
    with closing(kafka.KafkaAdminClient(bootstrap_servers=engine.address)) as admin:
        admin.create_topics(topics)
        assert admin.list_topics() == ["t"]
        assert listed(engine) == {"t": 4}
        with pytest.raises(kafka.errors.TopicAlreadyExistsError):
            admin.create_topics(topics)
        admin.delete_topics(["t"])
        assert listed(engine) == {}
        with pytest.raises(kafka.errors.UnknownTopicOrPartitionError):
            admin.delete_topics(["t"])


@pytest.mark.parametrize(
    ("topic", "refusal"),
    [
        ({"name": "taken"}, "TOPIC_ALREADY_EXISTS"),
        ({"name": "a/b"}, "TOPIC_EXCEPTION"),
        ({"name": ".."}, "TOPIC_EXCEPTION"),
        ({"name": "t", "replicas": 3}, "INVALID_REPLICATION_FACTOR"),
        ({"name": "t", "config": {"cleanup.policy": "compact"}}, "INVALID_CONFIG.*cleanup.policy"),
        ({"name": "t", "config": {"retention.ms": "soon"}}, "INVALID_CONFIG.*retention.ms"),
        ({"name": "t", "config": {"no.such": "1"}}, "INVALID_CONFIG.*no.such"),
    ],
)
def test_impossible_topic_is_refused_by_name(engine, create, topic, refusal):
    create("taken")
    with pytest.raises(KafkaException, match=refusal):
        create(**topic)
    assert listed(engine) == {"taken": 1}


def test_validation_alone_creates_nothing(engine, create):
    create("t", validate_only=True)
    assert listed(engine) == {}
