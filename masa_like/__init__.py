"""A safety layer for reinforcement learning on Gymnasium."""

from typing import TYPE_CHECKING, Any

from masa_like._imports import load_reference as _load_reference
from masa_like.constraints import Constraint, CostBound, Monitor, RiskBound
from masa_like.core.array_env import ArrayEnv
from masa_like.core.judge import Judge
from masa_like.core.vectorized import vectorized
from masa_like.envs import TabularEnv
from masa_like.errors import (
    FileFormatError,
    FormulaError,
    InfeasibleError,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    MasaLikeError,
    MasaLikeWarning,
    MissingExtraError,
    NoModelError,
    PluginError,
    ResetNeededError,
    UnknownNameError,
    VideoError,
    WorkerError,
)
from masa_like.factory import Task, make_env, make_marl_env, make_vec_env
from masa_like.labels import LabelCost
from masa_like.models import TabularMDP
from masa_like.plugins import hookimpl, load_plugins, register_constraint, register_env
from masa_like.plugins.choice import make_constraint

__version__ = "0.1.0"

# These load on first use, so that a script which only makes environments starts quickly.
_LAZY = {
    "DFA": "logic",
    "compile_ltl": "logic",
    "RecordNextEpisodeEveryNSteps": "video",
    "finished_episodes": "vector.episodes",
    "Report": "evaluation",
    "Run": "learners.run",
    "evaluate": "evaluation",
    "evaluate_traces": "evaluation.traces",
    "replay": "evaluation",
    "compare": "reports.comparison",
    "Comparison": "reports.comparison",
    "export_model": "evaluation",
    "least_risk": "evaluation",
    "falsify": "evaluation",
    "model_check": "evaluation",
    "solve": "evaluation",
    "verify": "evaluation",
    "describe": "wrappers",
    "trace_step": "wrappers",
}
_SUBPACKAGES = (
    "adapters",
    "evaluation",
    "learners",
    "logic",
    "shields",
    "testing",
    "video",
    "wrappers",
)

if TYPE_CHECKING:
    from masa_like.evaluation import (
        Report,
        evaluate,
        export_model,
        falsify,
        least_risk,
        model_check,
        replay,
        solve,
        verify,
    )
    from masa_like.evaluation.traces import evaluate_traces
    from masa_like.learners.run import Run
    from masa_like.logic import DFA, compile_ltl
    from masa_like.reports.comparison import Comparison, compare
    from masa_like.vector.episodes import finished_episodes
    from masa_like.video import RecordNextEpisodeEveryNSteps
    from masa_like.wrappers import describe, trace_step
else:

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return _load_reference(f"{__name__}.{_LAZY[name]}:{name}")
        if name in _SUBPACKAGES:
            from importlib import import_module

            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__all__ = [
    "DFA",
    "ArrayEnv",
    "Comparison",
    "Constraint",
    "CostBound",
    "FileFormatError",
    "FormulaError",
    "InfeasibleError",
    "InvalidTypeError",
    "InvalidValueError",
    "Judge",
    "LabelCost",
    "LimitError",
    "MasaLikeError",
    "MasaLikeWarning",
    "MissingExtraError",
    "Monitor",
    "NoModelError",
    "PluginError",
    "RecordNextEpisodeEveryNSteps",
    "Report",
    "ResetNeededError",
    "RiskBound",
    "Run",
    "TabularEnv",
    "TabularMDP",
    "Task",
    "UnknownNameError",
    "VideoError",
    "WorkerError",
    "compare",
    "compile_ltl",
    "describe",
    "evaluate",
    "evaluate_traces",
    "export_model",
    "falsify",
    "finished_episodes",
    "hookimpl",
    "least_risk",
    "load_plugins",
    "make_constraint",
    "make_env",
    "make_marl_env",
    "make_vec_env",
    "model_check",
    "register_constraint",
    "register_env",
    "replay",
    "solve",
    "trace_step",
    "vectorized",
    "verify",
]
