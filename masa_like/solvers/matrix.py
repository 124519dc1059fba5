"""A model's transitions as a SciPy matrix."""

from typing import TYPE_CHECKING

import numpy as np

from masa_like.models import TabularMDP

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def transition_matrix(model: TabularMDP) -> "csr_array[np.float64]":
    """Return the matrix whose row `state * n_actions + action` is the next state's distribution.

    Each successor is stored once, and no zero is stored. The matrix shares the model's read-only
    arrays where it can, so copy it before changing it in place.
    """
    from scipy.sparse import csr_array

    # SciPy widens both index arrays if one is wide, and the successors are the long one.
    index = np.int32 if len(model._successors) < 2**31 else np.int64
    matrix: csr_array[np.float64] = csr_array(
        (
            model._probabilities,
            model._successors.astype(index, copy=False),
            model._offsets.astype(index, copy=False),
        ),
        shape=(model.n_states * model.n_actions, model.n_states),
    )
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix
