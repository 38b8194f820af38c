"""The JSON Schemas of the HTTP answers."""

from typing import Any, get_args

from pipeline.reader.page import Source

Json = dict[str, Any]

TEXT: Json = {"type": "string"}


def shape(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _text_or_null(meaning: str) -> Json:
    return {"type": ["string", "null"], "description": meaning}


_NEXT = _text_or_null("Pass it as `cursor` for the next page. Null only at the end, however short the page.")

SHAPES: dict[str, Json] = {
    "Item": _object(
        {"id": TEXT, "author_id": TEXT, "created_at": _text_or_null("RFC 3339 in UTC, if it is finite.")},
        author={"type": "object", "description": "The author's columns that the mapping lists."},
        suggested={"const": True, "description": "The post is a suggestion, and not from the feed."},
    )
    | {"description": "A post, with the further columns that the mapping lists.", "additionalProperties": True},
    "Page": _object(
        {
            "items": {"type": "array", "items": shape("Item")},
            "next_cursor": _NEXT,
            "newest_cursor": _text_or_null("Pass it as `newer_than` to refresh. Only a first page has one."),
            "source": {"type": "string", "enum": list(get_args(Source))},
        }
    ),
    "Audience": _object({"user_ids": {"type": "array", "items": TEXT}, "next_cursor": _NEXT}),
    "Status": _object({"status": {"const": "ok"}}),
    "Problem": _object({"type": TEXT, "title": TEXT, "status": {"type": "integer"}, "detail": TEXT})
    | {"description": "An error, as in RFC 9457."},
}
