"""The committed snapshots show every statement that is built from the mapping, as it is now."""

import inspect
import re

import pytest

from pipeline.stores.postgres.fragments import Fragments
from pipeline.stores.postgres.statements import number_parameters
from tests.unit.stores.postgres.snapshot import COMMAND, EXAMPLES, FOLDER, MODULES, indented, rendered, snapshot


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_snapshot_is_up_to_date(name):
    is_current = (FOLDER / f"{name}.sql").read_text() == snapshot(name)
    assert is_current, f"The SQL has changed. Run `{COMMAND}`, and review the difference."


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_statement_says_who_runs_it_and_explains_its_parameters(name):
    for build, text in rendered(name).items():
        assert re.search(r"\bRun\s+(by|whenever)\b", build.__doc__), build
        assert number_parameters(text)[1].keys() <= set(re.findall(r"\$(\w+)", build.__doc__)), build


@pytest.mark.parametrize("name", EXAMPLES)
def test_indenting_loses_nothing_but_comments(name):
    for text in rendered(name).values():
        assert re.sub(r"\s", "", indented(text)) == re.sub(r"--.*|/\*.*?\*/|\s", "", text)


def test_no_module_runs_the_mappings_sql_on_the_pool_itself():
    """They must go through `FailClosed`, to which mypy lets them pass only what a `@statement` built."""
    users = [module for module in MODULES if Fragments in vars(module).values()]
    assert len(users) > 10
    for module in users:
        source = inspect.getsource(module)
        assert not re.search(r"(?<!\w)(db|_pool)\.(rows|value|transaction)\(|\bStatement\(", source), module
        assert all("FailClosed(" in line for line in re.findall(r"self\._db\b(?!\.).*=.*", source)), module
