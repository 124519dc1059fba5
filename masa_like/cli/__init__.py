"""The `masa-like` command."""

from masa_like.cli._app import main

__all__ = ["main"]
