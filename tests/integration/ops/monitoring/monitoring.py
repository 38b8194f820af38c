"""The alert rules and the dashboard's queries, as Compose ships them."""

import json

import yaml

from tests.support import ROOT

COMPOSE = ROOT / "compose"
ALERTS = COMPOSE / "alerts.yml"
RULES = {rule["alert"]: rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]}
PANELS = json.loads((COMPOSE / "grafana/dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel["targets"]]
