"""docs/agents.md quotes the example that the integration tests run."""

import re

from tests.support import ROOT


def test_the_code_on_the_page_is_part_of_the_example():
    (quoted,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "agents.md").read_text(), re.DOTALL)
    assert quoted in (ROOT / "docs" / "examples" / "own_agent.py").read_text()
