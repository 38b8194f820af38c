"""Ids, entries, cursors and the merge."""

import base64
import zlib
from random import Random
from uuid import UUID

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipeline.domain import cursors
from pipeline.domain.cached_list import CachedList, merge
from pipeline.domain.cursors import MAX_LENGTH, Span
from pipeline.domain.entries import END, START, EntryCodec, is_time
from pipeline.domain.ids import INTEGERS, UUIDS
from pipeline.errors import BadInput

INT64 = st.integers(-(2**63), 2**63 - 1)
TIMES = INT64.filter(is_time) | st.sampled_from([-(2**63), -1, 0, 1, 2**63 - 1])
IDS = {INTEGERS: INT64, UUIDS: st.integers(0, 2**128 - 1).map(lambda number: UUID(int=number))}
CODECS = st.builds(EntryCodec, st.sampled_from([INTEGERS, UUIDS]), timed=st.booleans())
STARTER = EntryCodec(INTEGERS, timed=True)


def rows(codec):
    return st.tuples(TIMES if codec.timed else st.just(0), IDS[codec.ids])


@given(CODECS, st.data())
def test_entries_sort_as_the_query_does_and_lose_nothing(codec, data):
    posts = sorted(data.draw(st.lists(rows(codec), max_size=6)), reverse=True)
    entries = [codec.encode(*post) for post in posts]
    assert entries == sorted(entries)
    assert all(START < entry < END and codec.is_entry(entry) for entry in entries)
    assert [(codec.time(entry) or 0, codec.post_id(entry)) for entry in entries] == posts
    assert codec.post_ids(entries) == [post for _, post in posts]


@given(CODECS, st.data())
def test_postgres_binary_keys_give_the_same_entries(codec, data):
    time, post = data.draw(rows(codec))
    key = post.bytes if codec.ids is UUIDS else post.to_bytes(8, signed=True)
    assert codec.from_key((time.to_bytes(8, signed=True) if codec.timed else b"") + key) == codec.encode(time, post)


@given(st.sampled_from([INTEGERS, UUIDS]), st.data())
def test_an_id_survives_being_text(codec, data):
    value = data.draw(IDS[codec])
    assert codec.parse(str(value)) == codec.parse(value) == value


@pytest.mark.parametrize("text", ["", " 1", "1\n", "1.0", "1e3", "1_0", "+1", "\u0661", 2**63, 1.0, True, None, "0x1"])
def test_what_only_looks_like_an_id_is_refused(text):
    with pytest.raises(BadInput, match="64-bit integer"):
        INTEGERS.parse(text)


@given(CODECS, st.data())
def test_a_cursor_opens_as_it_was_made_and_not_if_altered(codec, data):
    entries = rows(codec).map(lambda row: codec.encode(*row))
    span = Span(data.draw(entries), data.draw(entries | st.just(END)))
    text = cursors.encode(span)
    assert cursors.decode(text, codec) == span
    place = data.draw(st.integers(0, len(text) - 1))
    altered = text[:place] + data.draw(st.text("AB-_=+ ", max_size=2)) + text[place + 1 :]
    if altered != text:
        with pytest.raises(BadInput, match="not one that Fanline issued"):
            cursors.decode(altered, codec)


def signed(body):
    return base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).rstrip(b"=").decode()


FORGED = st.sampled_from([0, 15, 16, 32, 33]).flatmap(lambda size: st.binary(min_size=size, max_size=size))


@given(st.text(st.characters()) | st.binary().map(signed) | FORGED.map(lambda body: signed(b"\x01" + body)))
@example("A" * 1_000_000)
@example(b"AQ")
@example(7)
def test_any_cursor_is_a_real_position_or_bad_input(text):
    try:
        span = cursors.span_of(text, text, STARTER)
    except BadInput as error:
        assert len(str(error)) < 200
    else:
        assert is_time(STARTER.time(span.after))


POSITIONS = st.integers(0, 40).map(lambda number: bytes([number]))


@given(
    st.lists(st.tuples(st.sets(POSITIONS), POSITIONS | st.just(END)), min_size=1, max_size=5),
    POSITIONS | st.just(START),
    POSITIONS | st.just(END),
    st.integers(1, 12),
)
def test_a_merge_is_a_prefix_of_the_truth_and_stops_only_at_a_floor(sources, after, until, count):
    lists = [
        CachedList(b"", True, 1, floor, sorted(each for each in posts if each < floor)) for posts, floor in sources
    ]
    truth = sorted({each for posts, _ in sources for each in posts if after < each < until})
    floor = min(floor for _, floor in sources)
    merged, no_more = merge(lists, after, until, count)
    assert merged == [each for each in truth if each < floor][:count]
    assert no_more == (floor >= until and merged == truth)


@pytest.mark.parametrize("codec", [EntryCodec(ids, timed=timed) for ids in (INTEGERS, UUIDS) for timed in (0, 1)])
@pytest.mark.parametrize("count", [3, 6000])
def test_a_shortened_cursor_still_holds_all_that_its_span_did(codec, count):
    def holds(span, entry):
        return (entry in span.listed) == (entry <= span.split)

    chance = Random(1)
    numbers = [chance.randrange(2**50) for _ in range(count)]
    top, *entries = sorted(codec.encode(number, codec.ids.from_number(number)) for number in numbers)
    for span in (Span(listed=tuple(entries)), Span(top, END, entries[-2], tuple(entries[::2]))):
        text = cursors.encode(span)
        opened = cursors.decode(text, codec)
        assert len(text) <= MAX_LENGTH and (opened == span) == (count == 3)
        assert all(holds(opened, entry) for entry in entries[::7] if holds(span, entry))
        with pytest.raises(BadInput):
            cursors.decode(text[:-2], codec)
