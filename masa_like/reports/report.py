"""The result of `evaluate` and of `verify`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from masa_like._files import StrPath
from masa_like.reports._display import as_html, as_text
from masa_like.reports._plot import plot
from masa_like.reports._storage import read_json, summary, write_csv, write_json
from masa_like.reports.results import ReportFields

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(ReportFields):
    """How a policy fares: the fields of `ConstraintReport` for the whole constraint, and these.

    It prints as a table and shows as one in a notebook.

    Attributes:
        method: "exact" from `verify`, or "sampled" from `evaluate`.
        environment: The name that `make_env` was given, or else the environment's class.
        policy: The policy's name, or an array's shape and hash. `==` leaves it out.
        horizon: The step limit.
        expected_return: The mean return, before any wrapper outside `RewardMonitor`.
        constraints: The figures of each named constraint, if there are several.
        episodes: The size of the sample.
        interventions: How many actions the shield replaced in the sample, if there is one.
        seed: The seed of the sample.
        confidence: The confidence of each interval.
        partial: Whether the run was interrupted. The verdict is then never "holds".
        warnings: What to know before trusting the figures.
        setup: The stack's layers, `env_kwargs`, the constraint's options and the shield's bound.
        versions: The versions of the software that the figures depend on.
        per_episode: The sample, as columns: `ep_reward`, `ep_length`, `cum_cost`, `satisfied`;
            `cum_cost[NAME]` and `satisfied[NAME]` per named constraint; `interventions` with a
            shield; and `seed`, that of each episode's reset, unless the batched engine ran.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return the report without `per_episode`, as versioned JSON data."""

        return summary(self)

    def save(self, path: StrPath) -> None:
        """Write the whole report as JSON, or a row per episode if `path` ends in ".csv"."""

        (write_csv if Path(path).suffix.lower() == ".csv" else write_json)(self, path)

    @staticmethod
    def load(path: StrPath) -> "Report":
        """Read a report from the JSON that `save` wrote.

        Raises:
            FileFormatError: If the file is damaged, of another kind, or from a newer release.
        """

        return Report(**read_json(path))

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of the intervals and the sample. Needs the `plot` extra."""

        return plot(self)

    def __repr__(self) -> str:

        return as_text(self)

    def _repr_html_(self) -> str:

        return as_html(self)
