import ast

from tests.support import ROOT

OUTAGES = {"Unavailable", "Overloaded", "Refused"}


def test_every_outage_names_its_service():
    calls = {
        f"{path.relative_to(ROOT)}:{node.lineno}": len(node.args) + len(node.keywords)
        for package in ("agents", "pipeline")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in OUTAGES
    }
    assert calls
    assert [place for place, arguments in calls.items() if arguments < 2] == []
