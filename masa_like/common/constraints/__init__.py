"""The constraint wrappers."""
