"""A post that falls due between the two questions that are asked about it."""

from pipeline.stages.announcing import News, announce


async def test_a_stall_loses_no_announcement_and_a_hidden_author_is_not_waited_for(new_site, monkeypatch):
    site = await new_site(workers=0)
    await site.add_users([2, 3])
    await site.db.execute("UPDATE users SET suspended_at = now() WHERE id = 3")
    insert = "INSERT INTO posts (author_id, created_at) VALUES ($1, now() + interval '1 h') RETURNING id"
    visible, hidden = [await site.db.fetchval(insert, author) for author in (2, 3)]
    shown = site.backend.audiences.shown

    async def shown_and_then_a_minute_passes(ranges):
        answer = await shown(ranges)
        await site.db.execute("UPDATE posts SET created_at = now() - interval '1 min'")
        return answer

    monkeypatch.setattr(site.backend.audiences, "shown", shown_and_then_a_minute_passes)
    assert await announce(site.backend, [News(visible, "pushed"), News(hidden, "pushed")]) == ([], {visible})
