"""The manual, the alerts, the dashboard and the runbooks agree with the catalogue of metrics and with the topology."""

import re

import pytest
from prometheus_client.metrics import MetricWrapperBase

from pipeline import metrics
from pipeline.topology import STAGES
from tests.support import ROOT
from tests.support.monitoring import ALERTS, DOCUMENTED_METRICS, RULES, TARGETS


def test_the_manual_lists_the_catalogue():
    catalogue = {
        (family.name + "_total" * (family.type == "counter"), family.type, family.documentation)
        for family in metrics.REGISTRY.collect()
    }
    assert {(name, kind, meaning) for name, _, kind, _, meaning in DOCUMENTED_METRICS} == catalogue


def test_every_lane_has_one_alert_at_its_age_limit():
    rules = re.findall(r'oldest_age_seconds{stage=~"(.*?)"}\) > (\d+)', ALERTS.read_text())
    watched = [(name, int(limit)) for names, limit in rules for name in names.split("|")]
    assert sorted(watched) == sorted((name, stage.age_limit) for name, stage in STAGES.items())


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_has_its_runbook(alert):
    assert f"`{alert}`" in (ROOT / RULES[alert]["annotations"]["runbook"]).read_text()
    assert f"`{alert}`" in (ROOT / "runbooks/README.md").read_text()


def catalogue():
    """The labels of each series."""
    series = {"up": {"job"}}
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase | metrics.OptionalGauge):
            (family,) = metric.describe()
            suffix, extra = {"counter": ("_total", []), "histogram": ("_bucket", ["le"])}.get(family.type, ("", []))
            series[family.name + suffix] = {
                *(metric._labels if isinstance(metric, metrics.OptionalGauge) else metric._labelnames),
                *extra,
            }
    return series


def test_queries_and_runbooks_use_only_the_catalogues_metrics_and_labels():
    known = catalogue()
    queries = [f"{each['expr']} {each['legendFormat']}" for each in TARGETS]
    queries += [f"{rule['expr']} {rule['annotations']['summary']}" for rule in RULES.values()]
    for query in queries:
        names = re.findall(r"\b(?:fanline_\w+|up(?={))", query)
        assert names and set(names) <= known.keys(), query
        used = re.findall(r"by \((.*?)\)|{(\w+)=|{{(\w+)}}|\$labels\.(\w+)", query)
        labels = {label for groups in used for label in "".join(groups).split(", ")}
        assert labels <= set().union(*(known[name] for name in names)), query
    for page in (ROOT / "runbooks").glob("*.md"):
        for name in re.findall(r"\bfanline_\w+", page.read_text()):
            assert name in known or f"{name}_bucket" in known, f"{page.name}: {name}"
