import re

from pipeline.topology import STAGES
from tests.support import ROOT


def test_the_page_describes_every_stage():
    script = (ROOT / "pipeline/dev/demo/static/page.js").read_text()
    descriptions = script.partition("const JOBS = {")[2].partition("}")[0]
    assert set(re.findall(r"^ +(\w+):", descriptions, re.MULTILINE)) == STAGES.keys()
