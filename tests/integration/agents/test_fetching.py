from collections import Counter

from aiokafka import TopicPartition

from pipeline.stores.kafka.aiokafka_patches import Consumer
from pipeline.stores.kafka.client import client_options
from schemas.topics import Topic


async def test_a_backlog_is_taken_from_every_partition_alike_and_in_order(new_site):
    site = await new_site(workers=0)
    await site.produce(Topic.BULK, *[(None, b"%d" % number) for number in range(100)])
    wanted = [TopicPartition(f"{site.name}.{Topic.BULK}", number) for number in range(2)]
    offsets, shapes = {each: [] for each in wanted}, Counter()
    async with Consumer(**client_options(site.settings)) as kafka:
        kafka.assign(wanted)
        for partition in wanted:  # so that one request fetches both
            kafka.seek(partition, 0)
        while sum(map(len, offsets.values())) < 100:
            taken = {}
            await kafka.take_evenly(wanted, 10, 500, taken)
            shapes[tuple(map(len, taken.values()))] += 1
            for partition, records in taken.items():
                offsets[partition] += [record.offset for record in records]
    assert list(offsets.values()) == [list(range(50))] * 2
    assert shapes[5, 5] == 10
