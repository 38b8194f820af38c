"""A cluster that caps records by policy, and whose second broker comes and goes. It has a Connect of its own."""

import asyncio
import dataclasses
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from pipeline.dev.stack import Stack, jars
from pipeline.dev.stack.connect import Connect
from pipeline.dev.stack.kafka import Kafka
from pipeline.dev.stack.plan import HOST, Plan
from pipeline.errors import Refused
from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.names import TopicNames
from pipeline.stores.kafka.provision import check_brokers, create_topics, own_configs, replication
from tests.integration.ops.setup.footprint import footprint
from tests.integration.stores.test_connector import assert_delivers
from tests.support.proxy import proxy_to
from tests.support.waiting import eventually


class CappedKafka(Kafka):
    def launch(self):
        source, class_path = Path(__file__).with_name("SizePolicy.java"), jars.location() / jars.KAFKA / "*"
        subprocess.run(["javac", "-proc:none", "-cp", class_path, "-d", self.folder, source], check=True)
        super().launch()

    def java(self, main_class, *arguments):
        command = super().java(main_class, *arguments)
        parts = [f"{part}:{self.folder}" if str(part).endswith("*") else part for part in command.arguments]
        return dataclasses.replace(command, arguments=parts)

    def _settings(self, data_folder):
        policies = dict.fromkeys(("create.topic.policy.class.name", "alter.config.policy.class.name"), "SizePolicy")
        return super()._settings(data_folder) | policies


class SecondBroker(Kafka):
    def _format_options(self):
        return []

    def _settings(self, data_folder):
        own = {"process.roles": "broker", "node.id": 2, "listeners": f"PLAINTEXT://{HOST}:{self.ports[0]}"}
        return super()._settings(data_folder) | own


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("capped") / "stack", {"kafka": CappedKafka, "connect": Connect})
    try:
        stack.up(only=["kafka", "connect"])
        yield stack
    finally:
        stack.kill("connect")
        stack.kill("kafka")


@pytest.fixture
def services(stack, capped):
    return stack.env() | {name: value for name, value in capped.env().items() if "KAFKA" in name or "CONNECT" in name}


@contextmanager
def second_broker(capped, folder):
    plan = Plan.load(capped.directory)
    with socket.create_server((HOST, 0)) as free:
        plan.ports["kafka"] = (free.getsockname()[1], plan.ports["kafka"][1])
    broker = SecondBroker("kafka", folder, plan)
    broker.folder.mkdir()
    broker.launch()
    try:
        yield broker
    finally:
        broker.kill()


async def test_init_fits_the_cap_reaches_ipv6_and_leaves_no_password_to_read(new_site, services):
    postgres = urlsplit(services["FANLINE_POSTGRES_URL"])
    async with proxy_to((postgres.hostname, postgres.port), "::1") as proxy:
        url = f"postgresql://postgres:{postgres.password}@[::1]:{proxy.port}"
        site = await new_site(services=services, postgres_connector_url=url)
        await assert_delivers(site)
        async with site.http.get(f"{services['FANLINE_CONNECT_URL']}/connectors/{site.name}/tasks") as response:
            shown = await response.text()
        async with open_broker(site.settings) as broker:
            partitions = await broker.partitions_of(["connect-configs"])
            batches = broker.read(await broker.starts(partitions), await broker.ends(partitions))
            stored = str([record.value async for batch in batches for record in batch])
            topics = [TopicNames(site.settings).posts, f"{site.name}.dead-letters"]
            configs = await own_configs(broker.admin, topics)
            assert [configs[topic]["max.message.bytes"] for topic in topics] == [str(8 << 20)] * 2
        await site.close()
    for text in (shown, stored):
        assert "database.password" in text
        assert postgres.password not in text


async def test_a_broker_that_is_down_weakens_no_topic_unless_that_is_asked_for(new_site, services, capped, tmp_path):
    """It runs last, since the second broker stays registered."""
    site = await new_site(services=services, init=False)
    async with open_broker(site.settings) as broker:

        async def until_running(count):
            async def has_count():
                return await replication(broker) == count

            await eventually(has_count, 90)

        with second_broker(capped, tmp_path) as second:
            await until_running(2)
            await check_brokers(broker)
            second.ask_to_stop()
            await asyncio.to_thread(second.finish_stopping)
        await until_running(1)
    with pytest.raises(Refused, match="FANLINE_REPLICATION=1"):
        await site.init(starter_schema=True)
    assert await footprint(site) == set()
    site.values["replication"] = 1
    async with open_broker(site.settings) as broker:
        await check_brokers(broker)
        await create_topics(broker, TopicNames(site.settings).specs())
    site.values["replication"] = None
    async with open_broker(site.settings) as broker:
        await check_brokers(broker)  # with no topic to make, a repair need not wait for the broker
