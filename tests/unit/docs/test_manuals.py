"""What the README, the docs and the runbooks tell people to run exists."""

import re

import click
import pytest

from pipeline.cli.main import cli
from pipeline.config.settings import Settings
from tests.support import ROOT

RUNBOOKS = sorted(set((ROOT / "runbooks").glob("*.md")) - {ROOT / "runbooks/README.md"})
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *sorted((ROOT / "runbooks").glob("*.md"))]

_CODE = re.compile(r"^ *```(\w*)\n(.*?)^ *```|`([^`]+)`", re.DOTALL | re.MULTILINE)
_CALL = re.compile(r"(?:^|\$ |\$\(|&& |; |bin/|[A-Z_]+=\S+ )fanline +((?:[^\n#;&)>|]|(?<=\S)\|(?=\S))+)", re.MULTILINE)


def calls(text):
    """The words after each `fanline` in code."""
    for language, block, span in _CODE.findall(text):
        if language in ("", "sh", "bash", "shell", "console"):
            code = block.replace("\\\n", " ") or span.replace("\n", " ").replace("\\|", "|")
            yield from (call.split() for call in _CALL.findall(code))


def unknown_in(words, command=cli):
    """`a|b` offers a choice, and a word in capitals stands for any."""
    if isinstance(command, click.Group) and words and words[0][0].islower():
        found = {name: command.get_command(click.Context(command), name) for name in words[0].split("|")}
        return [each for name, sub in found.items() for each in (unknown_in(words[1:], sub) if sub else [name])]
    known = {"--help", "--config", *(name for option in command.params for name in option.opts + option.secondary_opts)}
    if isinstance(command, click.Group) and words and words[0][0].isupper():
        return []
    return [option for option in re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(words)) if option not in known]


def test_the_check_notices_what_does_not_exist():
    text = "`fanline wiat`, `fanline stack up\\|dwon`\n```sh\nA=1 fanline wait --timeout 3 --fast | jq --raw\n```"
    assert [unknown_in(words) for words in calls(text)] == [["wiat"], ["dwon"], ["--fast"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_options_and_links_exist(page):
    text = page.read_text()
    assert {" ".join(words): unknown for words in calls(text) if (unknown := unknown_in(words))} == {}
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_link_to_a_heading_finds_it(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#([^)]+)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path


@pytest.mark.parametrize("page", RUNBOOKS, ids=lambda page: page.name)
def test_a_runbook_is_in_the_index_and_has_every_part(page):
    text = page.read_text()
    assert f"({page.name})" in (ROOT / "runbooks/README.md").read_text()
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == ["Meaning", "Impact", "Diagnosis", "Mitigation", "Verify"]
    assert list(calls(text))
    assert {name.lower() for name in re.findall(r"FANLINE_(\w+)", text)} <= Settings.model_fields.keys()
