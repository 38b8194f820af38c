"""`released/` holds the schemas that consumers were written against. Never edit them: add a type instead."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from schemas.documents import FOLDER, documents

RELEASED = Path(__file__).with_name("released")
PROSE = ("description", "title")


def breaks(old, new, path=""):
    """Where a consumer of `old` could be surprised. Only prose may change, and fields may be added."""
    if path.endswith("/required"):
        return [f"{path}/{name}" for name in old if name not in new]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if without_prose(old) == without_prose(new) else [path]
    kept = [key for key in old if key not in PROSE]
    return [found for key in kept for found in breaks(old[key], new.get(key, ()), f"{path}/{key}")]


def without_prose(schema):
    if isinstance(schema, dict):
        return {key: without_prose(value) for key, value in schema.items() if key not in PROSE}
    return list(map(without_prose, schema)) if isinstance(schema, list) else schema


def test_the_committed_documents_are_current():
    committed = {file.name: file.read_text() for file in FOLDER.iterdir()}
    assert committed == documents(), "run `python -m schemas.documents`"


def test_every_type_is_released():
    assert {file.name for file in RELEASED.iterdir()} == documents().keys() - {"asyncapi.json"}


@pytest.mark.parametrize("file", sorted(RELEASED.iterdir()), ids=lambda file: file.stem)
def test_no_change_breaks_a_released_schema(file):
    present = json.loads(documents()[file.name])
    Draft7Validator.check_schema(present)
    assert breaks(json.loads(file.read_text()), present) == []


@pytest.mark.parametrize(
    ("name", "change", "breaking"),
    [
        ("post.published", lambda s: s["properties"].pop("post_id"), True),
        ("post.published", lambda s: s["required"].remove("post_id"), True),
        ("post.published", lambda s: s["properties"]["post_id"].update(type="integer"), True),
        ("post.published", lambda s: s["properties"]["delivery"]["enum"].append("mailed"), True),
        ("feed.added", lambda s: s["properties"]["user_ids"].update(maxItems=10**6), True),
        ("feed.added", lambda s: s["properties"]["user_ids"].pop("maxItems"), True),
        (
            "feed.added",
            lambda s: (s["properties"].update(lane={"type": "string"}), s["required"].append("lane")),
            False,
        ),
        ("feed.added", lambda s: s["properties"]["post_id"].update(description="Reworded."), False),
    ],
)
def test_the_guard_tells_breaking_changes_from_additions(name, change, breaking):
    old, new = (json.loads((RELEASED / f"fanline.{name}.json").read_text()) for _ in range(2))
    change(new)
    assert bool(breaks(old, new)) == breaking
