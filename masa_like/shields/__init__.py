"""Shields, which bound the risk of any policy."""

from masa_like.shields._shield import Shield

__all__ = ["Shield"]
