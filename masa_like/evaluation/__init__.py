"""Judging policies: from episodes, or exactly where the environment has a finite model."""

from masa_like.evaluation._figures import ConstraintReport, Estimate
from masa_like.evaluation._model_check import export_model, model_check
from masa_like.evaluation._planned import PlannedPolicy
from masa_like.evaluation._report import Report
from masa_like.evaluation._solve import Solution, least_risk, solve
from masa_like.evaluation._verify import verify
from masa_like.evaluation.sampled import evaluate

__all__ = [
    "ConstraintReport",
    "Estimate",
    "PlannedPolicy",
    "Report",
    "Solution",
    "evaluate",
    "export_model",
    "least_risk",
    "model_check",
    "solve",
    "verify",
]
