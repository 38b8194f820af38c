"""The packed set of seen posts behaves like a dictionary."""

from hypothesis import given
from hypothesis import strategies as st

from pipeline.domain.ids import INTEGERS
from pipeline.reader.live.seen import SeenPosts


@given(added=st.lists(st.tuples(st.sampled_from([0, 1, 255, 256, 2**32, 2**56, -1]), st.booleans())))
def test_seen_posts_are_an_ordered_set(added):
    ids, model = INTEGERS, {}
    seen = SeenPosts(ids)
    for post, sent in added:
        assert (post in seen) == (post in model)
        seen.add(post, sent=sent)
        model[post] = model.pop(post, False) or sent
    assert [(post, seen.was_sent(post)) for post in seen] == list(model.items())
    for count in (2, 30):
        assert seen.has_any({ids.descending(post) for post in range(count)}) == bool(model.keys() & {0, 1})
    assert list(SeenPosts(ids, seen.pack(2))) == list(model)[-2:]
    seen.trim(2, {256})
    assert list(seen) == [post for post in model if post == 256 or post in list(model)[-2:]]
