"""Shields, which bound the risk of any policy."""

from typing import TYPE_CHECKING

from masa_like._imports import lazy_names as _lazy_names

if TYPE_CHECKING:
    from masa_like.shields.action_filter import ActionFilter
    from masa_like.shields.rule import ShieldRule
    from masa_like.wrappers.shield import Shield
else:
    __getattr__ = _lazy_names(
        __name__,
        {
            "ActionFilter": "shields.action_filter",
            "Shield": "wrappers.shield",
            "ShieldRule": "shields.rule",
        },
    )

__all__ = ["ActionFilter", "Shield", "ShieldRule"]
