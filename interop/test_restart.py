"""Clients carry on by themselves when the engine is restarted under them."""

import signal
from contextlib import closing

import pytest

from clients import Confluent, KafkaPython, numbered
from engine import PATIENCE_S


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
@pytest.mark.parametrize("kind", [Confluent, KafkaPython])
def test_live_clients_lose_and_repeat_nothing(engine, create, kind, how):
    create("t")
    client, messages = kind(engine.address), numbered(3000)
    producer = client.producer({"enable.idempotence": True, "batch.size": 2048})
    send = producer.produce if kind is Confluent else producer.send
    with closing(client.consumer("t")) as consumer, closing(producer):
        for message in messages[:1000]:
            send("t", message.value)
        read = client.take(consumer, 1000)

        # These are on their way when the engine goes, and the rest are sent while it is gone.
        for message in messages[1000:2000]:
            send("t", message.value)
        engine.stop(how)
        for message in messages[2000:]:
            send("t", message.value)
        engine.start()

        producer.flush(PATIENCE_S)
        read += client.take(consumer, len(messages) - len(read))
    assert read == messages
