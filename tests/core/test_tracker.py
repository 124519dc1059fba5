"""Episodes are judged, and reported on, without any environment."""

import pytest

from masa_like import LabelCost, make_constraint
from masa_like.constraints.named import ConstraintSet
from masa_like.core.labeller import Labeller
from masa_like.core.spec import SafetySpec
from masa_like.core.tracker import Tracker
from masa_like.reports.sample import Sample, joined
from masa_like.reports.summary import summarise

RULES = {
    "heat": make_constraint("cmdp", budget=1, cost_fn=LabelCost("h")),
    "order": make_constraint("ltl_safety", formula="G(a -> X b)"),
}


def record_of(tracker, trace):
    first, *rest = map(frozenset, trace)
    tracker.start(None, first, {})
    for labels in rest:
        tracker.step(None, labels, {})
    return tracker.finish(total_reward=len(trace))


def test_a_record_has_each_constraints_outcome():
    record = record_of(Tracker(ConstraintSet(RULES)), ["h", "ah", "b", "a"])
    assert (record.length, record.labels, record.whole[:2]) == (3, set("abh"), (2.0, False))
    assert [part[:2] for part in record.parts] == [(2.0, False), (0.0, True)]
    assert record.parts[1].metrics == {"violated": 0.0, "pending": 1.0}


def test_a_report_needs_only_records_and_a_spec():
    spec = SafetySpec(Labeller(set), ConstraintSet(RULES), horizon=2)
    tracker = Tracker(spec.constraints)
    traces = [["a", "b", "h"], ["a", "", ""], ["h", "h", "h"], ["", "", ""]]
    sample = joined([Sample.of(record_of(tracker, trace), spec.constraints) for trace in traces])
    report = summarise(sample, spec, {"environment": "log", "policy": "none"}, confidence=0.95)
    assert report.per_episode["satisfied"].tolist() == [1, 0, 0, 1]
    assert report.constraints["heat"].expected_cost.value == pytest.approx(1.0)
    assert report.constraints["order"].verdict == "violated"
