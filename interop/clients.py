"""Three stock clients behind one interface. Each keeps its defaults, but for the settings given."""

import json
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import confluent_kafka
import kafka

from engine import PATIENCE_S

# By librdkafka's names.
Settings = dict[str, Any]
POLL_S = 0.1


class Message(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


class Client(Protocol):
    def produce(self, topic: str, messages: Sequence[Message], settings: Settings | None = None) -> None:
        """Sends to the partitions that the client picks, and raises unless all were delivered."""

    def read(self, topic: str, count: int, partitions: int = 1) -> list[Message]:
        """At least `count` messages from the start of the assigned partitions."""

    def offset_at(self, topic: str, time_ms: int) -> int | None:
        """The first offset of partition 0 at or after that time."""


def collect(count: int, poll: Callable[[], Iterable[Message]]) -> list[Message]:
    messages: list[Message] = []
    deadline = time.monotonic() + PATIENCE_S
    while len(messages) < count:
        assert time.monotonic() < deadline, f"only {len(messages)} of {count} messages arrived"
        messages.extend(poll())
    return messages


class Kcat:
    def __init__(self, address: str) -> None:
        self.address = address

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        command = ["kcat", "-b", self.address, *args]
        return subprocess.check_output(command, input=stdin, timeout=PATIENCE_S)

    def produce(self, topic: str, messages: Sequence[Message], settings: Settings | None = None) -> None:
        common = ["-P", "-t", topic, "-Z", *(f"-X{key}={value}" for key, value in (settings or {}).items())]
        # Headers are flags, so they apply to a whole run.
        for headers, group in groupby(messages, lambda message: message.headers):
            flags = [f"-H{name}={value.decode()}" for name, value in headers]
            lines = (b"%s\t%s\n" % (message.key or b"", message.value or b"") for message in group)
            self.run(*common, *flags, "-K\t", stdin=b"".join(lines))

    def read(self, topic: str, count: int, partitions: int = 1) -> list[Message]:
        def encode(text: str | None) -> bytes | None:
            return None if text is None else text.encode()

        def parse(line: bytes) -> Message:
            record = json.loads(line)
            flat = record.get("headers", [])
            headers = tuple(zip(flat[::2], map(str.encode, flat[1::2]), strict=True))
            return Message(encode(record["payload"]), encode(record["key"]), headers)

        output = self.run("-C", "-t", topic, "-o", "beginning", "-c", str(count), "-J")
        return [parse(line) for line in output.splitlines()]

    def offset_at(self, topic: str, time_ms: int) -> int | None:
        offset = int(self.run("-Q", "-t", f"{topic}:0:{time_ms}").split()[-1])
        return None if offset < 0 else offset


class Confluent:
    def __init__(self, address: str) -> None:
        self.bootstrap: Settings = {"bootstrap.servers": address}

    def producer(self, settings: Settings | None = None) -> confluent_kafka.Producer:
        return confluent_kafka.Producer(self.bootstrap | (settings or {}))

    def consumer(self, topic: str, partitions: int = 1) -> confluent_kafka.Consumer:
        # The library insists on a group's name, even for assigned partitions.
        consumer = confluent_kafka.Consumer(self.bootstrap | {"group.id": "x", "enable.auto.commit": False})
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition(topic, index, start) for index in range(partitions)])
        return consumer

    def produce(self, topic: str, messages: Sequence[Message], settings: Settings | None = None) -> None:
        producer, errors = self.producer(settings), []
        for value, key, headers in messages:
            producer.produce(
                topic, value, key, headers=list(headers), on_delivery=lambda error, _: errors.append(error)
            )
        assert producer.flush(PATIENCE_S) == 0
        for error in filter(None, errors):
            raise confluent_kafka.KafkaException(error)

    @staticmethod
    def take(consumer: confluent_kafka.Consumer, count: int) -> list[Message]:
        def convert(record: Any) -> Message:
            assert record.error() is None, record.error()
            return Message(record.value(), record.key(), tuple(record.headers() or ()))

        return collect(count, lambda: map(convert, consumer.consume(count, POLL_S)))

    def read(self, topic: str, count: int, partitions: int = 1) -> list[Message]:
        with closing(self.consumer(topic, partitions)) as consumer:
            return self.take(consumer, count)

    def offset_at(self, topic: str, time_ms: int) -> int | None:
        with closing(self.consumer(topic, partitions=0)) as consumer:
            asked = confluent_kafka.TopicPartition(topic, 0, time_ms)
            [found] = consumer.offsets_for_times([asked], PATIENCE_S)
        assert found.error is None, found.error
        return None if found.offset < 0 else found.offset


class KafkaPython:
    def __init__(self, address: str) -> None:
        self.address = address

    def producer(self, settings: Settings | None = None) -> Any:
        names = {"message.max.bytes": "max_request_size"}
        options = {names.get(key, key.replace(".", "_")): value for key, value in (settings or {}).items()}
        return kafka.KafkaProducer(bootstrap_servers=self.address, **options)

    def consumer(self, topic: str, partitions: int = 1) -> Any:
        consumer = kafka.KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest")
        consumer.assign([kafka.TopicPartition(topic, index) for index in range(partitions)])
        return consumer

    def produce(self, topic: str, messages: Sequence[Message], settings: Settings | None = None) -> None:
        with closing(self.producer(settings)) as producer:
            sent = [producer.send(topic, value, key, list(headers)) for value, key, headers in messages]
            producer.flush(PATIENCE_S)
            for future in sent:
                future.get(PATIENCE_S)

    @staticmethod
    def take(consumer: Any, count: int) -> list[Message]:
        def poll() -> Iterable[Message]:
            for records in consumer.poll(POLL_S * 1000).values():
                yield from (Message(record.value, record.key, tuple(record.headers)) for record in records)

        return collect(count, poll)

    def read(self, topic: str, count: int, partitions: int = 1) -> list[Message]:
        with closing(self.consumer(topic, partitions)) as consumer:
            return self.take(consumer, count)

    def offset_at(self, topic: str, time_ms: int) -> int | None:
        with closing(self.consumer(topic)) as consumer:
            [found] = consumer.offsets_for_times({kafka.TopicPartition(topic, 0): time_ms}).values()
        return None if found is None else int(found.offset)


CLIENTS: tuple[Callable[[str], Client], ...] = (Kcat, Confluent, KafkaPython)


def numbered(count: int, first: int = 0) -> list[Message]:
    """Distinct messages that every codec can shrink."""
    return [Message(b"%08d" % number + b" and so on" * 20) for number in range(first, first + count)]
