"""Reading a request's parts, and answering with JSON."""

from aiohttp import web

from pipeline.errors import BadInput
from pipeline.reader import FeedReader

READER = web.AppKey("reader", FeedReader)

_HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store"}


def whole_number(request: web.Request, name: str, default: int, most: int) -> int:
    text = request.query.get(name)
    if text is None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= most):
        raise BadInput(f"the {name} must be a whole number from 1 to {most}, not {text[:40]!r}")
    return int(text)


def choice(request: web.Request, name: str, *choices: str) -> str:
    """The first choice is the default."""
    text = request.query.get(name, choices[0])
    if text not in choices:
        raise BadInput(f"`{name}` must be {' or '.join(choices)}, not {text[:40]!r}")
    return text


def json_body(body: bytes) -> web.Response:
    return web.Response(body=body, headers=_HEADERS)
