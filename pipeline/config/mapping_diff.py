"""The differences between two mappings, key by key, in the words of the settings file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from pipeline.config.mapping import Mapping

_SECTIONS_THAT_SWITCH_OFF = ("mapping.users", "mapping.blocks", "mapping.mutes")


class Difference(NamedTuple):
    key: str
    old: str
    new: str


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[Difference]:
    """Compare two mappings in their JSON form. A key that an earlier release lacked counts as its default."""
    return list(_compare("mapping", _with_defaults(old), _with_defaults(new)))


def switched_off(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return the keys that hide posts in the old mapping, and that the new one removes altogether."""
    protections = (*_SECTIONS_THAT_SWITCH_OFF, "mapping.posts.visible")
    return [
        each.key for each in differences(old, new) if each.key in protections and each.new == written(each.key, None)
    ]


def parse(document: dict[str, Any]) -> Mapping | None:
    """Return the mapping, or None if it has keys of another release."""
    with suppress(ValidationError):
        return Mapping.model_validate(document)
    return None


def written(key: str, value: Any) -> str:
    """Format a value as it would be written in the settings file."""
    if value is None:
        return "false" if key in _SECTIONS_THAT_SWITCH_OFF else "not set"
    if isinstance(value, dict):
        pairs = [f"{name} = {written(name, each)}" for name, each in value.items() if each is not None]
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def _with_defaults(document: dict[str, Any]) -> dict[str, Any]:
    mapping = parse(document)
    return mapping.as_document() if mapping else document


def _compare(key: str, old: Any, new: Any) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict) and not key.endswith(".fields"):
        for name in {**old, **new}:
            yield from _compare(f"{key}.{name}", old.get(name), new.get(name))
    elif old != new:
        yield Difference(key, written(key, old), written(key, new))
