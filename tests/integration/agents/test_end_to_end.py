from pipeline.stores.kafka.broker import open_broker
from pipeline.stores.kafka.provision import delete_topics
from tests.support.waiting import eventually


async def test_a_post_goes_from_an_insert_to_an_http_response(new_site):
    site = await new_site(init=False)
    assert (await site.fanline("init", "--starter-schema")).code == 0
    worker, server = await site.start_worker(), await site.start_server()
    await site.follow(1, 2)

    async def feed():
        async with site.http.get(f"{server.url}/v1/users/1/feed") as response:
            return await response.json()

    assert (await feed())["source"] == "rebuilt"
    await site.db.execute(
        "INSERT INTO posts (id, author_id, body, created_at) VALUES (7, 2, 'hé \"x\"', '2020-01-02 03:04:05.000006Z')"
    )
    assert (await site.fanline("wait")).code == 0
    page = await feed()
    assert page["items"] == [
        {
            "id": "7",
            "author_id": "2",
            "created_at": "2020-01-02T03:04:05.000006Z",
            "body": 'hé "x"',
            "author": {"handle": "user2"},
        }
    ]
    assert (page["source"], page["next_cursor"]) == ("cache", None)
    assert (await worker.stop(), await server.stop()) == (0, 0)


async def test_pushed_and_pulled_posts_are_merged(site):
    for author in (2, 9, 3, 9):
        await site.post(author, 2)
    await site.settle()
    page = await site.reader.read(1)
    assert [item["id"] for item in page.items] == await site.expected(1)
    assert (len(page.items), page.source, len(await site.stored(1))) == (9, "cache", 4)


async def test_a_topic_deleted_with_unread_records_leaves_no_hole(new_site):
    site = await new_site(workers=0)
    await site.follow(1, 2)
    await site.start_worker("posts")
    await site.assert_exact(1)
    posts = await site.post(2)
    await eventually(lambda: site.records("changes"))
    await site.stop_workers()
    async with open_broker(site.settings) as broker:
        await delete_topics(broker, [f"{site.name}.changes"])

        async def is_gone():
            return not await broker.partitions([f"{site.name}.changes"])

        await eventually(is_gone)
    assert await site.walk(1) == []
    await site.init()
    await site.start_worker()
    await site.wait()
    assert await site.walk(1) == posts
