"""Shields, which bound the risk of any policy."""

from masa_like.core.shield_rule import ShieldRule
from masa_like.shields._shield import Shield
from masa_like.shields.action_filter import ActionFilter

__all__ = ["ActionFilter", "Shield", "ShieldRule"]
