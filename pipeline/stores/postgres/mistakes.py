"""What is wrong with a mapping or with the access to its tables, collected so that one run reports all of it."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.errors import FanlineError, Refused, UsageError


class Mistake(NamedTuple):
    """One thing that is wrong. `check` is its name in `fanline doctor`, and `fixes` are statements that correct it."""

    text: str
    check: str = "mapping"
    fixes: tuple[str, ...] = ()


def refuse(mistakes: Sequence[Mistake]) -> None:
    """Raise one error that lists every mistake and then every fix, unless there is no mistake."""
    if not mistakes:
        return
    texts = list(dict.fromkeys(each.text for each in mistakes))
    message = texts[0] if len(texts) == 1 else "\n  ".join([f"there are {len(texts)} mistakes:", *texts])
    if fixes := dict.fromkeys(f"{fix};" for each in mistakes for fix in each.fixes):
        message += "\n  ".join(["\nRun this in Postgres, and try again:", *fixes])
    checks = {each.check for each in mistakes}
    if "mapping" in checks:
        raise UsageError(message)
    raise (Refused if checks <= {"privileges", "row security"} else FanlineError)(message, "postgres")
