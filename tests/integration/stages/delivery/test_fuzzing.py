"""Whatever is on a topic, a stage handles it or refuses it with one of our own errors."""

import json
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import FanlineError
from pipeline.stages.processing import process
from pipeline.topology import lanes
from schemas import debezium
from schemas.errors import BadRecord
from tests.integration.stages.delivery.samples import MESSAGES
from tests.support.starter_sites import handler_of, open_site

SOURCE = {"txId": 3, "ts_ms": 1}
POST = {"id": 1, "author_id": 2, "created_at": "2027-01-01T00:00:00Z", "is_private": False, "deleted_at": None}
FOLLOW = {"follower_id": 1, "followee_id": 2}
NESTED = "a thousand nested lists"
ODDITIES = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63 - 1, -(2**63), 2**63, 10**30, [], [1], {}, {"a": {}}, NESTED),
    *("", "1", "-1", "9" * 19, "9" * 5000, "\x00", "\ud800", "infinity", "0001-01-01T00:00:00+23:59", "2027-01-01"),
    *("c", "u", "d", "r", "m", "__debezium_unavailable_value"),
]
NAMES = st.sampled_from(["op", "source", "before", "after", "schema", "payload", "ts_ms", "txId", "__op", "__deleted"])
JSON = st.recursive(st.sampled_from(ODDITIES), lambda inner: st.dictionaries(NAMES, inner), max_leaves=8)


def encoded(value):
    return json.dumps(value).replace(f'"{NESTED}"', "[" * 1010 + "]" * 1010).encode()


@given(*[st.none() | st.binary() | JSON.map(encoded)] * 2)
def test_the_change_decoder_gives_a_change_or_a_clear_refusal(key, value):
    try:
        assert debezium.decode(key, value).op in debezium.Op
    except BadRecord as error:
        assert 10 < len(str(error)) < 400


def changes(key, row):
    envelopes = [{"op": op, "before": row, "after": row, "source": SOURCE} for op in "cuudr"]
    flattened = [row | {"__op": "u", "__deleted": deleted, "__source_txId": 3} for deleted in ("true", "false")]
    values = [*envelopes, *flattened, {"schema": {}, "payload": envelopes[1]}, None]
    return [(key, value) for value in values]


def mangled(value, random):
    """One part of it, at any depth, is dropped or replaced."""
    if not isinstance(value, dict) or not value or random.random() < 0.05:
        return random.choice(ODDITIES)
    name = random.choice(list(value))
    rest = {key: each for key, each in value.items() if key != name}
    return rest if random.random() < 0.15 else rest | {name: mangled(value[name], random)}


@pytest.fixture(scope="module")
async def site(stack, tmp_path_factory):
    async with open_site(stack.env(), tmp_path_factory.mktemp("fuzzing"), workers=0) as site:
        await site.follow(1, 2)
        await site.post(2)
        await site.assert_exact(1)
        yield site


@pytest.mark.parametrize("name", ["posts", "follows", *MESSAGES])
async def test_no_record_crashes_a_stage(site, name):
    lane, random, outcomes = lanes(site.settings)[name], Random(name), set()
    stage = handler_of(site, name)
    captured = {"posts": changes({"id": 1}, POST), "follows": changes(FOLLOW, FOLLOW)}
    samples = captured.get(name) or [("2", json.loads(message)) for message in MESSAGES[name]]
    for _ in range(1500 if name in captured else 300):
        key, value = random.choice(samples)
        key, value = (mangled(key, random), value) if random.random() < 0.2 else (key, mangled(value, random))
        record = SimpleNamespace(topic=lane.topics[0], partition=0, offset=0, timestamp=1, headers=())
        record.key, record.value = encoded(key), encoded(value)
        try:
            rejected = await process(stage, [record])
        except FanlineError as error:
            assert "Upgrade this worker" in str(error)
        else:
            assert all(10 < len(reason) < 400 for _, reason in rejected), rejected
            outcomes.add(bool(rejected))
    assert outcomes == {True, False}
    await site.assert_exact(1)
