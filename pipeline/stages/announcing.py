"""Which events a delivery makes, under the same rules as a read."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipeline.domain.batches import slices
from pipeline.domain.ids import Id
from pipeline.stores.backend import Backend
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.postgres.held_posts import HeldPosts
from schemas.events import MAX_USER_IDS, Event, FeedAdded, PostPublished
from schemas.topics import Outgoing


class News(NamedTuple):
    """`published` is set once for each post. `feeds` are the users whose cached feeds now hold it."""

    post: Id
    published: Literal["pushed", "pulled"] | None
    feeds: Sequence[Id] = ()


async def announce(backend: Backend, news: Sequence[News], *, replaying: bool) -> list[Outgoing]:
    """Return the events for these deliveries. A new post that is no longer published is held until it is again.

    `feeds` lists every feed that holds the post, not just those it entered, so a retry loses no event.
    """
    news = [each for each in news if each.published or each.feeds]
    if not news:
        return []
    nobody = [backend.layout.user_ids.lowest]
    ranges = [Range(post, min(feeds or nobody), max(feeds or nobody)) for post, _, feeds in news]
    events: list[Event] = []
    unshown: list[Id] = []
    for (post, published, feeds), shown in zip(news, await backend.audiences.shown(ranges), strict=True):
        if shown is None:
            unshown += [post] if published else []
            continue
        post_id, author_id, hidden = str(post), str(shown.author), set(shown.hidden_from)
        if published:
            events.append(PostPublished(post_id, author_id, shown.created_at, published))
        told = sorted([user for user in feeds if user not in hidden] if hidden else feeds)
        for users in slices(told, MAX_USER_IDS):
            events.append(FeedAdded(post_id, author_id, shown.created_at, [f"{user}" for user in users]))
    if unshown and not replaying:
        await HeldPosts(backend.db, backend.sql).hold_again(unshown)
    return [event.record(backend.settings.namespace) for event in events]
