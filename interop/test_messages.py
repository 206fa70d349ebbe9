"""What each client writes is stored as it was sent, and every client reads it."""

import random
from collections import Counter

import pytest
from confluent_kafka import KafkaException

from clients import CLIENTS, Confluent, Message, numbered
from engine import CODECS, PATIENCE_S


def test_default_settings_create_the_topic_and_read_back_in_order(client):
    messages = numbered(2000)
    client.produce("new", messages)
    assert client.read("new", len(messages)) == messages


def test_every_client_reads_keys_tombstones_and_repeated_headers(engine, create, client):
    messages = [
        Message(b"plain"),
        Message("grüße".encode(), "ключ".encode()),
        Message(None, b"tombstone"),
        Message(b"headed", b"k", (("hop", b"1"), ("other", b"x"), ("hop", b"2"))),
    ]
    create("t")
    client.produce("t", messages)
    for reader in CLIENTS:
        assert reader(engine.address).read("t", len(messages)) == messages, reader


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_each_ack_level_delivers(create, client, acks):
    messages = numbered(300)
    create("t")
    client.produce("t", messages, {"acks": acks, "enable.idempotence": False})
    assert client.read("t", len(messages)) == messages


def test_idempotent_producers_get_ids_of_their_own(engine, create, client):
    messages = numbered(600)
    create("t")
    for half in (messages[:300], messages[300:]):
        client.produce("t", half, {"enable.idempotence": True, "batch.size": 4096})
    assert client.read("t", len(messages)) == messages
    ids = {batch.producer_id for batch in engine.stored_batches("t")}
    assert len(ids) == 2
    assert min(ids) >= 0


@pytest.mark.parametrize("codec", CODECS[1:])
def test_compressed_batches_are_stored_as_sent_and_every_client_reads_them(engine, create, client, codec):
    messages = numbered(500)
    create("t")
    client.produce("t", messages, {"compression.type": codec})
    assert {batch.codec for batch in engine.stored_batches("t")} == {codec}
    for reader in CLIENTS:
        assert reader(engine.address).read("t", len(messages)) == messages, reader


def test_keys_keep_their_order_over_partitions_on_every_core(engine, create, client):
    messages = [message._replace(key=b"%d" % (n % 101)) for n, message in enumerate(numbered(3000))]
    create("t", partitions=6)
    client.produce("t", messages)
    read = client.read("t", len(messages), partitions=6)
    assert sorted(read, key=lambda message: message.key) == sorted(messages, key=lambda message: message.key)
    filled = Counter(log.stat().st_size > 0 for log in engine.data_dir.glob("topics/t/*/*.log"))
    assert filled == {True: 6}


def test_message_larger_than_a_fetch_arrives_whole(create, client):
    messages = [Message(b"before"), Message(random.Random(1).randbytes(4 << 20).hex().encode()), *numbered(1)]
    create("t", config={"max.message.bytes": str(10 << 20)})
    client.produce("t", messages, {"message.max.bytes": 10 << 20})
    assert client.read("t", len(messages)) == messages


def test_message_over_the_topics_limit_is_refused_by_name(engine, create):
    create("t", config={"max.message.bytes": "1000"})
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        Confluent(engine.address).produce("t", [Message(b"x" * 2000)])
    assert engine.stored_batches("t") == []


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_offsets_by_time_find_the_record_inside_its_batch(engine, create, client, codec):
    start_ms = 1_700_000_000_000
    create("t")
    producer = Confluent(engine.address).producer({"compression.type": codec, "batch.num.messages": 50})
    for offset, message in enumerate(numbered(500)):
        producer.produce("t", message.value, timestamp=start_ms + 10 * offset)
    assert producer.flush(PATIENCE_S) == 0
    found = [client.offset_at("t", start_ms + delta_ms) for delta_ms in (-5, 1230, 1231, 4990, 4991)]
    assert found == [0, 123, 124, 499, None]
