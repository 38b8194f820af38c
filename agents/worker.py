"""`fanline worker`: runs the named stages' agents, or all of them, in one process."""

from collections.abc import Sequence

from agents.backfill import declare_backfill, declare_follows
from agents.celebrity import declare_celebrity
from agents.classify import declare_classify, declare_route
from agents.cleanup import declare_cleanup
from agents.fanout import declare_bulk, declare_deliver, declare_imports
from agents.posts import declare_posts
from agents.runtime.app import Declare
from agents.runtime.process import run_process
from pipeline.errors import exit_on_error
from pipeline.ops.controls import check_stage
from pipeline.topology import STAGES

AGENTS: dict[str, Declare] = {
    "posts": declare_posts,
    "route": declare_route,
    "classify": declare_classify,
    "deliver": declare_deliver,
    "bulk": declare_bulk,
    "celebrity": declare_celebrity,
    "follows": declare_follows,
    "backfill": declare_backfill,
    "cleanup": declare_cleanup,
    "imports": declare_imports,
}


def work(names: Sequence[str]) -> None:
    with exit_on_error():
        for name in names:
            check_stage(name)
        run_process({stage: AGENTS[stage.name] for stage in STAGES.values() if stage.is_among(names) or not names})
