"""An agent that copies the topic `cleanup` to `feed-updates`, and fails in the way that a record's value names."""

from agents.runtime import BadRecord, Unavailable, run_agent
from schemas.topics import Topic

outages = [Unavailable("the schema registry is down")] * 2


def decode(record):
    if record.value == b"3" and outages:
        raise outages.pop()
    return record.value


def declare(app):
    output = app.topic(Topic.FEED_UPDATES)

    @app.agent(app.topic(Topic.CLEANUP))
    async def forward(stream):
        async for values in stream.batches(decode):
            if b"bug" in values:
                raise ZeroDivisionError("a bug")
            if b"bad" in values:
                raise BadRecord("one of these is bad")
            for value in values:
                await output.send(key="one partition", value=value, headers=[("by", "forwarder")])


if __name__ == "__main__":
    run_agent("forwarder", declare)
