"""Values that Debezium or a time format could confuse with others."""

import pytest

from tests.support.starter_sites import STARTER


@pytest.mark.parametrize("identity", ["FULL", "DEFAULT"])
async def test_values_that_look_equal_in_kafka_are_not_taken_for_equal(new_site, identity):
    schema = f"""{STARTER.replace("IDENTITY FULL", f"IDENTITY {identity}")}
        ALTER TABLE posts ADD spam numeric, ADD seen timestamp DEFAULT now(), ADD met timestamptz DEFAULT now()"""
    nan = '[mapping.posts]\ncandidate = "coalesce(p.spam, 0) < 0.9"'
    times = """[mapping.posts]\ncandidate = "p.seen > '0001-01-01' AND p.met > '0001-01-01Z'" """
    changes = {
        nan: [("spam", "'NaN'", "NULL"), ("spam", "'Infinity'", "NULL")],
        times: [(column, "'0214-02-05 BC'", "'0214-02-05'") for column in ("seen", "met")],
    }
    for config, cases in changes.items():
        site = await new_site(schema=schema, config=config)
        await site.follow(1, 2)
        for column, hiding, _ in cases:
            await site.db.execute(
                f"INSERT INTO posts (author_id, body, {column}) VALUES (2, $1, {hiding})", hiding + column
            )
        await site.wait()
        assert await site.walk(1) == []
        for column, hiding, showing in cases:
            await site.db.execute(f"UPDATE posts SET {column} = {showing} WHERE body = $1", hiding + column)
        await site.wait()
        assert await site.walk(1) == ["2", "1"]


async def test_a_time_keeps_its_era(new_site):
    site = await new_site(workers=0)
    await site.follow(1, 2)
    await site.db.execute("INSERT INTO posts (author_id, created_at) VALUES (2, '0214-02-05 15:40Z BC')")
    await site.db.execute("INSERT INTO posts (author_id, created_at) VALUES (2, '0001-01-01 00:00Z')")
    times = [item["created_at"] for item in (await site.reader.read(1)).items[-2:]]
    assert times == ["0001-01-01T00:00:00.000000Z", "0214-02-05T15:40:00.000000Z BC"]
