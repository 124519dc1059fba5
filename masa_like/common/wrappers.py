"""Every wrapper, with `is_wrapped` and `get_wrapped`."""

from masa_like.shields import Shield as Shield
from masa_like.video import RecordVideo as RecordVideo
from masa_like.wrappers import *  # noqa: F403
from masa_like.wrappers import ConstraintPersistentWrapper

ConstraintPersistentGymnasiumWrapper = ConstraintPersistentWrapper
