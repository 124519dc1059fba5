"""A model with automata as part of its state, for policies that see them and have no horizon."""

from collections.abc import Collection

import numpy as np

from masa_like.constraints.named import FiniteTask, Memories
from masa_like.constraints.table import MonitorTable
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling
from masa_like.solvers.product import MOST_CHOICES_PER_STEP


def with_automata(task: FiniteTask, shown: Collection[int]) -> tuple[TabularMDP, list[Memories]]:
    """Return the product and its memories. Its state is memory index * n_states + state.

    Each memory has an entry for every part of the constraint: None unless the part is `shown`.
    """
    model, parts = task.model, task.constraints.parts
    if not shown:
        return model, [(None,) * len(parts)]
    letters = model._labelling.letters
    most_memories = MOST_CHOICES_PER_STEP // (model.n_states * model.n_actions)
    monitors = [parts[at].monitor for at in shown]
    table = MonitorTable(monitors, letters, (most_memories + 1) * len(letters))
    # The table's memory 0 comes before the reset, and so is no state of the product.
    moves, memories = table.rows(table.explore())[0] - 1, table.memories[1:]
    size, count = model.n_states, len(memories)
    entered = moves[:, model._labelling.letter_of] * size + np.arange(size)
    successors = entered[1:, model._successors]
    loops = np.repeat(model.terminal, np.diff(model._offsets[:: model.n_actions]))
    successors[:, loops] = size * np.arange(count)[:, None] + model._successors[loops]
    product = TabularMDP(
        n_actions=model.n_actions,
        initial=np.bincount(entered[0], model.initial, size * count).astype(np.float64),
        terminal=np.tile(model.terminal, count),
        _offsets=np.cumsum(np.append(0, np.tile(np.diff(model._offsets), count))),
        _successors=successors.ravel(),
        _probabilities=np.tile(model._probabilities, count),
        _rewards=np.tile(model._rewards, count),
        _labelling=Labelling(model._labelling.table * count, model.label_names),
    )
    by_part = [dict(zip(shown, memory, strict=True)) for memory in memories]
    return product, [tuple(map(own.get, range(len(parts)))) for own in by_part]
