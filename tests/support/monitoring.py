"""The alert rules and the dashboard's queries, as Compose ships them, and the manual's table of metrics."""

import json
import re

import yaml

from tests.support import ROOT

COMPOSE = ROOT / "compose"
ALERTS = COMPOSE / "alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
PANELS = json.loads((COMPOSE / "grafana/dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel["targets"]]

# Each metric's name, labels, type, source and meaning
DOCUMENTED_METRICS = re.findall(
    r"^\| `(fanline_\w+)(?:\{(.*)\})?` \| (\w+) \| (\w+) \| (.*) \|$",
    (ROOT / "docs" / "operations.md").read_text(),
    re.MULTILINE,
)
