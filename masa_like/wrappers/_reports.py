"""Reading each constraint's bound off a stack, and its figures out of `info`."""

from collections.abc import Mapping
from typing import Any

from masa_like.constraints import Bound
from masa_like.constraints.named import AnyConstraint, JointConstraint, parts_by_name
from masa_like.errors import InvalidValueError
from masa_like.wrappers._monitors import ConstraintMonitor
from masa_like.wrappers._task import constraint_layer
from masa_like.wrappers.base import is_wrapped


class Reports:
    """Finds the report of each constraint in one environment's `info`, or in a vector's.

    Attributes:
        bounds: The bound of each constraint, by name.
    """

    def __init__(self, constraint: AnyConstraint) -> None:
        self._named = isinstance(constraint, JointConstraint)
        parts = parts_by_name(constraint)
        self.bounds: dict[str, Bound] = {name: part.bound for name, part in parts.items()}

    @classmethod
    def of(cls, env: Any) -> "Reports":
        layer = constraint_layer(env)
        if not is_wrapped(env, ConstraintMonitor):
            raise InvalidValueError(
                "This wrapper reads info['constraint']. Put ConstraintMonitor inside it."
            )
        return cls(layer._constraint)

    def cum_cost(self, info: Mapping[str, Any], name: str) -> Any:
        return self._report(info, name)["step"]["cum_cost"]

    def satisfied(self, info: Mapping[str, Any], name: str, ended: Any = None) -> Any:
        """Return the verdict of an episode that ended. In a vector, `ended` marks those copies."""
        report = self._report(info, name)
        if "episode" not in report or not (ended is None or report["_episode"][ended].all()):
            raise InvalidValueError(
                "An episode ended without a verdict: a wrapper outside ConstraintMonitor cut it "
                "short. Set make_env's horizon instead."
            )
        return report["episode"]["satisfied"]

    def _report(self, info: Mapping[str, Any], name: str) -> Any:
        try:
            return info["constraints"][name] if self._named else info["constraint"]
        except (KeyError, TypeError) as error:
            raise InvalidValueError(
                "info lacks the constraint's report, so the cost would go unseen. Put this "
                "wrapper inside the one that drops or rearranges info."
            ) from error
