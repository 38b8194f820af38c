"""Making the feed-update events for a delivery, under the same rules as a read."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pipeline.domain.batches import slices
from pipeline.domain.ids import Id
from pipeline.stores.postgres.audiences import Range
from pipeline.stores.postgres.store import Queries
from schemas.events import MAX_USER_IDS, Event, FeedAdded, PostPublished
from schemas.topics import Outgoing


class Announcement(NamedTuple):
    """What there is to say about one chunk of a new post.

    `published` is set in only one of a post's announcements. `feeds` lists every user whose cached feed holds the post,
    not just the feeds that it has entered now, so a retry loses no event.
    """

    post: Id
    published: Literal["pushed", "pulled"] | None
    feeds: Sequence[Id] = ()


async def announce(
    queries: Queries, namespace: str, announcements: Sequence[Announcement], *, replaying: bool
) -> list[Outgoing]:
    """Return the events for these announcements. A post that has since been withdrawn is held until it returns."""
    announcements = [each for each in announcements if each.published or each.feeds]
    if not announcements:
        return []
    nobody = [queries.layout.user_ids.lowest]
    ranges = [Range(post, min(feeds or nobody), max(feeds or nobody)) for post, _, feeds in announcements]
    events: list[Event] = []
    withdrawn: list[Id] = []
    for (post, published, feeds), shown in zip(announcements, await queries.audiences.shown(ranges), strict=True):
        if shown is None:
            withdrawn += [post] if published else []
            continue
        post_id, author_id, hidden = str(post), str(shown.author), set(shown.hidden_from)
        if published:
            events.append(PostPublished(post_id, author_id, shown.created_at, published))
        recipients = sorted([user for user in feeds if user not in hidden] if hidden else feeds)
        for users in slices(recipients, MAX_USER_IDS):
            events.append(FeedAdded(post_id, author_id, shown.created_at, [f"{user}" for user in users]))
    if not replaying:
        await queries.held_posts.hold_again(withdrawn)
    return [event.record(namespace) for event in events]
