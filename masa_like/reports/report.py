"""The result of `evaluate` and of `verify`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from masa_like._checks import whole_number
from masa_like._files import StrPath, atomic_path
from masa_like.errors import InvalidValueError
from masa_like.reports._display import as_html, as_text, episode_ids, worst_first
from masa_like.reports._plot import plot
from masa_like.reports._storage import read_json, summary, write_csv, write_json
from masa_like.reports.results import ReportFields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".json", ".csv", ".html", ".md", "")


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(ReportFields):
    """How a policy fares: the fields of `ConstraintReport` for the whole constraint, and these.

    It prints as a table and shows as one in a notebook.

    Attributes:
        method: "exact" from `verify`, or "sampled" from `evaluate`, or "run" for a log of one run.
        environment: The name that `make_env` was given, or else the environment's class.
        policy: The policy's name, with a hash of an array or of a model's weights. `==` leaves
            out this, `deterministic` and `versions`.
        horizon: The step limit.
        expected_return: The mean return, before any wrapper outside `RewardMonitor`.
        constraints: The figures of each named constraint, if there are several.
        episodes: The size of the sample.
        interventions: How many actions the shield replaced in the sample, if there is one.
        seed: The seed of the sample.
        confidence: The confidence of each interval.
        partial: Whether the run was interrupted. The verdict is then never "holds".
        warnings: What to know before trusting the figures.
        setup: The `task` as data, which of its keywords are `not_data`, and hashes of their `code`;
            the stack's `layers`, the shield, and a hash of the finite `model`.
        versions: The versions of the software that the figures depend on.
        deterministic: What the policy was given by that name, or None if it does not take it.
        strict: Whether a doubt rules out "holds".
        doubts: The names of the doubts that were raised. `warnings` has their texts.
        accepted: Those of them on which the user's word was taken.
        until: "decided" if the run was to stop at its first verdict.
        episodes_asked: The `episodes` of the call.
        agent_returns: The mean return of each agent, if there are several.
        rules: What each constraint asks, in words, by name. A lone one's name is "".
        explanations: Why the worst few unsatisfied episodes failed.
        per_episode: The sample, as columns: `ep_reward`, `ep_length`, `cum_cost`, `satisfied`;
            `cum_cost[NAME]` and `satisfied[NAME]` per named constraint; `interventions` with a
            shield; `margin` for a formula of comparisons; and `seed`, that of each episode's
            reset, unless the batched engine ran. A log's has `first_failure`, and its own ids as
            `episode`.
    """

    def worst(self, n: int = 1) -> list[Any]:
        """Return the numbers of the `n` worst episodes, for `replay`, or their ids in a log.

        First come those that break a violated constraint, then other unsatisfied ones, then the
        most costly, then those with the least margin.
        """
        count, table = whole_number("n", n, least=0), self.per_episode
        if not table:
            raise InvalidValueError(
                "This report has no episodes. Those of evaluate() do, also after save and load."
            )
        return episode_ids(self, worst_first(self)[:count])

    def to_dict(self) -> dict[str, Any]:
        """Return the report without `per_episode`, as versioned JSON data."""
        return summary(self)

    def save(self, path: StrPath) -> None:
        """Write the report in the format of the path's suffix.

        ".json" has all of it, for `load`, and ".csv" a row per episode. ".html" is a page to hand
        over, which needs no network, and ".md" the same for a pull request.
        """
        if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
            raise InvalidValueError(
                f"A report cannot be saved as {suffix!r}. Use .json, .csv, .html or .md."
            )
        if suffix not in (".html", ".md"):
            (write_csv if suffix == ".csv" else write_json)(self, path)
            return
        from masa_like.reports._pages import as_markdown, as_page

        text = (as_page if suffix == ".html" else as_markdown)(self)
        with atomic_path(path) as scratch:
            scratch.write_text(text, encoding="utf-8")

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
