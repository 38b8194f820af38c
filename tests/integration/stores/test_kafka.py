"""Kafka's errors by reaction."""

import socket

import pytest

from pipeline.config.settings import Settings
from pipeline.errors import InternalError, Unavailable
from pipeline.stores.kafka.producer import Producer
from schemas.topics import Outgoing, Topic


async def failure(brokers, topic):
    producer = Producer(Settings(kafka_brokers=brokers))
    with pytest.raises((Unavailable, InternalError)) as caught:
        await producer.send_to([(topic, Outgoing(Topic.CHANGES, b"key", b"value"))])
    await producer.close()
    assert caught.value.service == "kafka"
    return type(caught.value)


async def test_our_own_mistake_is_no_outage(stack):
    assert await failure(stack.env()["FANLINE_KAFKA_BROKERS"], "not a topic's name") is InternalError


async def test_a_broker_that_does_not_listen_is_an_outage():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        assert await failure(f"127.0.0.1:{held.getsockname()[1]}", "topic") is Unavailable
