"""A conformance check for the authors of environments."""

from masa_like.testing._check_environment import check_environment
from masa_like.testing._results import Check, Conformance, ConformanceError

__all__ = ["Check", "Conformance", "ConformanceError", "check_environment"]
