"""An agent that copies the topic `cleanup` to `feed-updates`, and fails in the way that a record's value names."""

from agents.runtime import BadRecord, run_agent
from schemas.topics import Topic


def declare(app):
    output = app.topic(Topic.FEED_UPDATES)

    @app.agent(app.topic(Topic.CLEANUP))
    async def forward(stream):
        async for values in stream.batches(lambda record: record.value):
            if b"bug" in values:
                raise ZeroDivisionError("a bug")
            if b"bad" in values:
                raise BadRecord("one of these is bad")
            for value in values:
                await output.send(key=b"one partition", value=value)


if __name__ == "__main__":
    run_agent("forwarder", declare)
