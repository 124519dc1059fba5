"""Running a report's episodes again, to say why they failed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from masa_like.constraints.named import UNNAMED
from masa_like.evaluation._runner import Chunk, Place, Runner
from masa_like.reports.report import Report
from masa_like.reports.results import Explanation
from masa_like.reports.why import worst_failures

# Copies that ran side by side must all run again. Past this many steps, one episode is explained.
_CHEAP_CHUNK = 50_000


def explained(report: Report, runner: Runner) -> Report:
    """Return the report with its worst failures explained, as far as they repeat."""
    if report.partial or not report.violations:
        return report
    episodes = [int(each) for each in worst_failures(report)]
    steps = place_of(report, runner, episodes[0]).chunk.size * (report.horizon or 1)
    if "seed" not in report.per_episode and steps > _CHEAP_CHUNK:
        del episodes[1:]
    found = (why for episode in episodes for why in explanations(report, runner, episode))
    return replace(report, explanations=tuple(found))


def explanations(report: Report, runner: Runner, episode: int) -> Iterator[Explanation]:
    """Yield why an episode is unsatisfied, unless it now goes otherwise."""
    row, witnesses = runner.witnessed(place_of(report, runner, episode))
    if difference(row, report, episode) is not None:
        return
    for agent, witness in witnesses:
        for why in witness.explain(episode):
            own = None if why.constraint == UNNAMED else why.constraint
            name = " of ".join(filter(None, [own, agent]))
            yield replace(why, constraint=name or None)


def place_of(report: Report, runner: Runner, episode: int) -> Place:
    seed, table = report.seed or 0, report.per_episode
    if "seed" in table:
        return Place(Chunk(seed, 0, 1), 0, int(table["seed"][episode]))
    asked = report.episodes_asked or len(table["satisfied"])
    chunks = runner.chunks(seed, asked, may_stop=report.until is not None)
    while episode >= (chunk := next(chunks)).size:
        episode -= chunk.size
    return Place(chunk, episode)


def difference(row: Mapping[str, float], report: Report, episode: int) -> str | None:
    """Say how a replay differs from the report's row, if it does."""
    for name, column in report.per_episode.items():
        reported, value = column[episode].item(), row.get(name)
        if value is None or not math.isclose(value, reported, rel_tol=1e-6, abs_tol=1e-9):
            return f"its {name} is {value}, but the report has {reported}"
    return None
