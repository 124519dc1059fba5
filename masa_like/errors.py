"""The errors and the warning that masa_like raises.

Every error derives from `MasaLikeError` and from the built-in that fits it.
"""

from gymnasium.error import ResetNeeded

__all__ = [
    "FileFormatError",
    "FormulaError",
    "InfeasibleError",
    "InvalidTypeError",
    "InvalidValueError",
    "LimitError",
    "MasaLikeError",
    "MasaLikeWarning",
    "MissingExtraError",
    "NoModelError",
    "PluginError",
    "ResetNeededError",
    "UnknownNameError",
    "VideoError",
    "WorkerError",
]


class MasaLikeError(Exception):
    """The base of every error of this package."""


class MasaLikeWarning(UserWarning):
    """The category of every warning of this package."""


class InvalidValueError(MasaLikeError, ValueError):
    """A value is outside what is allowed, or parts do not fit together."""


class InvalidTypeError(MasaLikeError, TypeError):
    """A value has the wrong type, or a keyword is unknown, missing or given twice."""


class UnknownNameError(InvalidValueError):
    """No environment, constraint, label or choice has this name."""


class FormulaError(InvalidValueError):
    """A formula cannot be read, or cannot be monitored."""


class LimitError(InvalidValueError):
    """The input is past a documented size limit."""


class NoModelError(InvalidValueError):
    """The call needs a finite model that describes the environment, and there is none."""


class InfeasibleError(InvalidValueError):
    """No policy meets the bound.

    Attributes:
        least: The least cost or risk that any policy achieves, where one number says it.
    """

    def __init__(self, message: str, least: float | None = None) -> None:
        super().__init__(message)
        self.least = least


class FileFormatError(InvalidValueError):
    """A stored file is damaged, of another kind, or from a newer release."""


class PluginError(InvalidValueError):
    """Two providers claim one name, or a registration points at nothing."""


class MissingExtraError(MasaLikeError, ImportError):
    """An optional dependency is not installed."""


class VideoError(MasaLikeError, RuntimeError):
    """A video could not be written."""


class ResetNeededError(MasaLikeError, ResetNeeded):
    """A step came while no episode was running."""

    def __init__(
        self,
        message: str = "Call reset() first: no episode has begun, or the last step ended the "
        "episode or raised an error.",
    ) -> None:
        super().__init__(message)


class WorkerError(MasaLikeError, RuntimeError):
    """A worker process has died, or has stopped after an error."""


USE_EVALUATE = "Use evaluate() to estimate the figures from episodes."


class FixedSettingError(InvalidValueError, AttributeError):
    """Part of a task was assigned after the stack was made."""
