"""An agent with one of a Faust user's habits that the runtime cannot honour: `python -m ... HABIT`."""

import sys

from agents.runtime import run_agent
from schemas.topics import Topic


def declare(app):
    habit = sys.argv[1]
    output = app.topic("no-such-topic" if habit == "missing topic" else Topic.FEED_UPDATES)
    changelog = app.topic(Topic.DEAD_LETTERS if habit == "narrow changelog" else Topic.STANDINGS)
    table = app.Table("counts", changelog_topic=changelog)

    @app.agent(app.topic(Topic.CLEANUP))
    async def agent(stream):
        if habit == "events":
            async for _ in stream.events():
                pass
        async for _ in stream.take(10, within=1) if habit == "take" else stream.batches(lambda record: record):
            if habit == "send_soon":
                output.send_soon(value=b"lost")
            if habit == "table of numbers":
                table[b"key"] = 1
            await output.send(value={"not": "bytes"})


if __name__ == "__main__":
    run_agent("misuses", declare)
