"""Judging policies: from episodes, or exactly where the environment has a finite model."""

from masa_like.evaluation._falsify import Falsification, falsify
from masa_like.evaluation._model_check import export_model, model_check
from masa_like.evaluation._replay import replay
from masa_like.evaluation._solve import Solution, least_risk, solve
from masa_like.evaluation._verify import verify
from masa_like.evaluation.sampled import evaluate
from masa_like.policies.planned import PlannedPolicy
from masa_like.reports.report import Report
from masa_like.reports.results import ConstraintReport, Estimate, Explanation

__all__ = [
    "ConstraintReport",
    "Estimate",
    "Explanation",
    "Falsification",
    "PlannedPolicy",
    "Report",
    "Solution",
    "evaluate",
    "export_model",
    "falsify",
    "least_risk",
    "model_check",
    "replay",
    "solve",
    "verify",
]
