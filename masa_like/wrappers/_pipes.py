"""Lets a worker process send its constraint to its parent, as `LagrangianWrapper` asks it to.

A worker answers through a pipe, whose plain pickle would kill it if `cost_fn` is a lambda.
"""

import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

from masa_like.constraints import Constraint
from masa_like.constraints.named import JointConstraint


def _by_value(constraint: object) -> tuple[Any, tuple[bytes]]:
    import cloudpickle

    return pickle.loads, (cloudpickle.dumps(constraint),)


ForkingPickler.register(Constraint, _by_value)
ForkingPickler.register(JointConstraint, _by_value)
