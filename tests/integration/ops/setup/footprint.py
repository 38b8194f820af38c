"""All that a namespace has left in each service, asked of the services themselves."""

from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.groups import count_members
from pipeline.stores.redis.client import plain_client
from pipeline.topology import lanes
from tests.support.waiting import eventually


async def footprint(site, name=None):
    name = name or site.name
    rows = await site.db.fetch(
        """SELECT 'slot' FROM pg_replication_slots WHERE slot_name = $1
           UNION SELECT 'publication' FROM pg_publication WHERE pubname = $1
           UNION SELECT 'schema' FROM pg_namespace WHERE nspname = $1""",
        name,
    )
    async with open_broker(site.settings) as broker:
        topics, groups = await broker.admin.list_topics(), await broker.admin.list_consumer_groups()
    async with plain_client(site.settings).redis as redis:
        keys = [key async for key in redis.scan_iter(f"{name}:*", count=10_000)]
    found = {
        "topics": any(topic.startswith(f"{name}.") for topic in topics),
        "groups": any(group.startswith(f"{name}.") for group, *_ in groups),
        "keys": bool(keys),
        "connector": name in await connect(site, "GET", ""),
    }
    return {row[0] for row in rows} | {part for part, present in found.items() if present}


async def retire_workers(site):
    """A worker that is slow to leave its groups keeps its seats until they expire, and `uninstall` spares those."""
    await site.stop_workers()
    async with open_broker(site.settings) as broker:

        async def are_empty():
            return not any([await count_members(broker, lane.group) for lane in lanes(site.settings).values()])

        await eventually(are_empty)


async def until_unread(site, timeout=30):
    """A stopped connector holds its slot a moment longer."""

    async def is_idle():
        return not (await site.capture.slot()).active

    await eventually(is_idle, timeout)


async def connect(site, method, path, body=None):
    """One call to Kafka Connect, repeated while it is rebalancing."""
    url = f"{site.services['FANLINE_CONNECT_URL']}/connectors{path}"

    async def attempt():
        async with site.http.request(method, url, json=body, headers={"Content-Type": "application/json"}) as response:
            if response.status in (409, 500, 503):
                return None
            assert response.ok, await response.text()
            return [await response.json(content_type=None)]

    return (await eventually(attempt, every=0.2))[0]
