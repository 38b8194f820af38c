"""The tools on a schema unlike the starter's: UUIDs, order by id, no table of users, and a rule about the reader."""

from uuid import UUID

from pipeline.ops import audit, controls, rebuild
from pipeline.ops.explain import explain
from tests.integration.ops.oncall.helpers import lose

SCHEMA = """
CREATE TABLE notes (id uuid PRIMARY KEY, by uuid NOT NULL, at timestamptz DEFAULT now(), not_for uuid);
CREATE TABLE fans (fan uuid, idol uuid, PRIMARY KEY (fan, idol))"""

CONFIG = """
[mapping]
own_posts = true
users = false
blocks = false
mutes = false
follows = { table = "fans", follower = "fan", followee = "idol" }

[mapping.posts]
table = "notes"
author = "by"
created_at = "at"
order_by = "id"
fields = []
candidate = "true"
visible = "p.not_for IS DISTINCT FROM :me"
"""


def unwatched(done, total):
    pass


async def test_warming_explaining_auditing_and_pinning(new_site):
    site = await new_site(schema=SCHEMA, config=CONFIG, workers=0)
    fan, idol, theirs, withheld, own = (UUID(int=2**127 + n) for n in range(5))
    await site.db.execute("INSERT INTO fans VALUES ($1, $2)", fan, idol)
    notes = [(theirs, idol, None), (withheld, idol, fan), (own, fan, None)]
    await site.db.executemany("INSERT INTO notes (id, by, not_for) VALUES ($1, $2, $3)", notes)
    await rebuild.rebuild(
        site.settings,
        site.postgres,
        site.cache,
        await rebuild.choose(site.postgres, [], 5),
        unwatched,
        rate=100,
        execute=True,
    )
    assert await site.stored(fan) == [str(own), str(withheld), str(theirs)]

    await lose(site, fan, str(theirs))
    found = [
        await explain(site.settings, site.postgres, site.cache, str(fan), str(post)) for post in (own, withheld, theirs)
    ]
    assert [each.verdict == "shown" for each in found] == [True, False, False]
    assert found[1].hidden_by == ["for this reader, the post fails `p.not_for IS DISTINCT FROM :me`"]
    checked = await audit.audit(
        site.settings, site.postgres, site.cache, audit.Options(sample=5, repair=False, timeout=0.1), unwatched
    )
    assert (checked.audited, checked.unconfirmed) == (1, 1)
    await controls.pin(site.settings, site.postgres, str(idol), pulled=True)
    assert await site.is_pulled(idol)
