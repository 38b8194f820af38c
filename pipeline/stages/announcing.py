"""Which events a delivery makes, under the same rules as a read."""

import asyncio
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipeline.rules.batches import slices
from pipeline.rules.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.audiences import Range
from schemas.events import MOST_USER_IDS, Event, FeedAdded, PostPublished
from schemas.topics import Outgoing

_CLOCK_SKEW = 0.5  # seconds: a post dated this little ahead comes from a fast clock, and is not scheduled


class News(NamedTuple):
    """`published` is set once for each post. `feeds` are the users whose cached feeds now hold it."""

    post: Id
    published: Literal["pushed", "pulled"] | None
    feeds: Sequence[Id] = ()


async def announce_when_due(backend: Backend, news: Sequence[News]) -> list[Outgoing]:
    records, early = await announce(backend, news)
    if early:
        await asyncio.sleep(_CLOCK_SKEW)
        records += (await announce(backend, [each for each in news if each.post in early]))[0]
    return records


async def announce(backend: Backend, news: Sequence[News]) -> tuple[list[Outgoing], set[Id]]:
    """Returns the events, and the posts that are a moment too early to be announced.

    `feeds` lists every feed that holds the post, not just those it entered, so a retry loses no event.
    """
    news = [each for each in news if each.published or each.feeds]
    if not news:
        return [], set()
    nobody = [backend.layout.user_ids.lowest]
    ranges = [Range(post, min(feeds or nobody), max(feeds or nobody)) for post, _, feeds in news]
    events: list[Event] = []
    unshown = []
    for (post, published, feeds), shown in zip(news, await backend.audiences.shown(ranges), strict=True):
        if shown is None:
            unshown.append(post)
            continue
        post_id, author_id, hidden = str(post), str(shown.author), set(shown.hidden_from)
        if published:
            events.append(PostPublished(post_id, author_id, shown.created_at, published))
        told = sorted([user for user in feeds if user not in hidden] if hidden else feeds)
        for users in slices(told, MOST_USER_IDS):
            events.append(FeedAdded(post_id, author_id, shown.created_at, [f"{user}" for user in users]))
    early = await backend.rereads.due_within(unshown, _CLOCK_SKEW)
    return [event.record(backend.settings.namespace) for event in events], early
