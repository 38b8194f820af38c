"""Reading a request's query parameters."""

from aiohttp import web

from pipeline.errors import BadInput
from pipeline.reader import FeedReader

READER = web.AppKey("reader", FeedReader)


def whole_number(request: web.Request, name: str, default: int, maximum: int) -> int:
    text = request.query.get(name)
    if text is None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= maximum):
        raise BadInput(f"the {name} must be a whole number from 1 to {maximum}, not {text[:40]!r}")
    return int(text)


def choice(request: web.Request, name: str, *choices: str) -> str:
    """Return a parameter that must be one of `choices`. The first is the default."""
    text = request.query.get(name, choices[0])
    if text not in choices:
        raise BadInput(f"`{name}` must be {' or '.join(choices)}, not {text[:40]!r}")
    return text
