"""A misspelt query parameter is refused, since its page would look right. Any other, such as a cache buster, passes."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from pipeline.api.openapi import document
from pipeline.config.loading import closest_name
from pipeline.errors import BadInput

_ALIKE = 0.7  # `next_cursor` is this much like `cursor`


def check_spelling() -> Middleware:
    names = {
        path: {each["name"] for each in item["get"]["parameters"] if each["in"] == "query"}
        for path, item in document()["paths"].items()
    }

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        if resource is not None and (known := names.get(resource.canonical)):
            for name in request.query:
                if name not in known and (match := closest_name(name.lower(), known, _ALIKE)):
                    raise BadInput(f"`{name}` is not a parameter. The nearest is `{match}`.")
        return await handler(request)

    return check
