"""A model with automata as part of its state, for policies that see them and have no horizon."""

from collections.abc import Collection

import numpy as np

from masa_like.constraints.monitor import NO_INFO
from masa_like.constraints.named import JointMonitor, Memories, parts_of
from masa_like.errors import LimitError
from masa_like.models import TabularMDP
from masa_like.models.labelling import Labelling
from masa_like.solvers.product import MOST_CHOICES_PER_STEP
from masa_like.solvers.task import Task


def with_automata(task: Task, shown: Collection[int]) -> tuple[TabularMDP, list[Memories]]:
    """Return the product and its memories. Its state is memory index * n_states + state.

    Each memory has an entry for every part of the constraint: None unless the part is `shown`.
    """
    model, parts = task.model, parts_of(task.constraint)
    if not shown:
        return model, [(None,) * len(parts)]
    joint = JointMonitor(tuple(parts[at].monitor for at in shown))
    memories = [joint.initial()]
    index, rows = {memories[0]: 0}, []
    for memory in memories:
        reached = [joint.step(memory, letter, NO_INFO)[0] for letter in model._labelling.letters]
        for each in reached:
            if index.setdefault(each, len(memories)) == len(memories):
                memories.append(each)
        rows.append([index[each] for each in reached])
        if len(memories) * model.n_states * model.n_actions > MOST_CHOICES_PER_STEP:
            raise LimitError(
                f"The model with its automata has over {MOST_CHOICES_PER_STEP:,} choices."
            )

    size, count = model.n_states, len(memories)
    entered = np.array(rows)[:, model._labelling.letter_of] * size + np.arange(size)
    successors = entered[:, model._successors]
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
