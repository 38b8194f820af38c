"""The runtime that Fanline's agents run on, and that a team's own agent can run on too.

app.py          `StageApp`, the Faust app in which an agent is declared
stream.py       `BatchStream`, which gives the agent its batches, and retries or dead-letters what fails
topics.py       topics whose `send` waits for Kafka
consumer.py     the commit protocol
supervisor.py   builds an app anew when Faust crashes or its consumer stalls
process.py      one worker process: its apps, its periodic checks and its probes
workarounds.py  every workaround for Faust, and every use of its internals
"""

from agents.runtime.app import StageApp
from agents.runtime.process import run_agent
from agents.runtime.stream import BatchStream
from pipeline.errors import Unavailable
from pipeline.stores.kafka.client import Record
from schemas.errors import BadRecord

__all__ = ["BadRecord", "BatchStream", "Record", "StageApp", "Unavailable", "run_agent"]
