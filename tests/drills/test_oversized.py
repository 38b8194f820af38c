"""A row change that no Kafka record can hold, and the runbook's way past it."""

from pipeline.stores.kafka.client import LARGEST_RECORD
from pipeline.stores.kafka.connect import Connect
from tests.support.waiting import eventually


async def test_a_change_past_the_limit_is_named_and_a_new_slot_passes_it_without_losing_a_post(new_site):
    site = await new_site(config="[mapping.posts]\ncandidate = \"p.body <> ''\"")
    await site.follow(1, 2)
    await site.assert_exact(1)
    await site.db.execute("INSERT INTO posts (author_id, body) VALUES (2, repeat('x', $1))", LARGEST_RECORD)
    await site.post(2)

    async def has_failed():
        slot = await site.backend.capture.slot()
        return (await Connect(site.settings).status()).state == "FAILED" and not slot.active

    await eventually(has_failed, 60)
    assert "RecordTooLargeException" in (await site.fanline("status")).out
    await site.db.execute("SELECT pg_drop_replication_slot($1)", site.name)
    await site.init()
    await site.post(2)
    await site.settle()
    await site.assert_exact(1)
    assert len(await site.stored(1)) == 3
