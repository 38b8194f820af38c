"""docs/examples/notify.py, run as its reader would run it."""

import sqlite3
import subprocess
import sys
from contextlib import closing

from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.groups import delete_groups
from tests.integration.api.live import serving
from tests.support import ROOT
from tests.support.processes import environment
from tests.support.waiting import eventually

EXAMPLE = ROOT / "docs" / "examples" / "notify.py"


async def test_each_user_is_notified_once_through_a_worker_crash_and_a_replay(new_site, tmp_path):
    site = await new_site(api_token="secret", partitions=1, config="[mapping]\nown_posts = true")
    audiences = {1: [10, 11], 2: list(range(20, 29)), 3: list(range(100, 1300))}
    for author, users in audiences.items():
        await site.follow(users, author)
    await site.db.execute("INSERT INTO blocks VALUES (20, 2); INSERT INTO mutes VALUES (1299, 3)")
    expected, log, database = [], tmp_path / "notify.log", tmp_path / "notify.db"

    async def post(*authors):
        for author in authors:
            (new,) = await site.post(author)
            expected.extend((new, str(user)) for user in audiences[author] if user not in (20, 1299))
        return new

    async def until_notified(post):
        await eventually(lambda: f"new post {post}\n" in log.read_text() or consumer.poll() is not None, 90)

    async with serving(site.reader) as url:
        with log.open("w") as out:
            consumer = subprocess.Popen(
                [sys.executable, EXAMPLE, url, database], env=environment(site.variables), stdout=out
            )
        try:
            await until_notified(await post(3, 2, 1))
            await post(1, 2, 3)
            site.workers[0].kill()
            await site.start_worker()
            await site.wait(90)
            await until_notified(await post(1))
            await site.follow(12, 1)
            audiences[1].append(12)
            before = len(await site.events("post.published"))
            replay = await site.fanline("replay", "changes", "--from-start", "--announce", "--execute")
            assert replay.code == 0, replay.err
            assert len(await site.events("post.published")) >= before + 7
            last = await post(1)
            await eventually(lambda: f"user 12: new post {last}\n" in log.read_text())
        finally:
            consumer.kill()
            consumer.wait()
            async with open_broker(site.settings) as broker:
                await delete_groups(broker, [f"{site.name}-notify"])
    assert sorted(log.read_text().splitlines()) == sorted(f"user {user}: new post {post}" for post, user in expected)
    with closing(sqlite3.connect(database)) as db:
        assert sorted(db.execute("SELECT * FROM notifications")) == sorted(expected)
