"""`bridge_crossing_v2`, under the import path that MASA-Safe-RL's tutorials use."""

from masa_like.envs.tabular.bridge_crossing import BridgeCrossingV2, cost_fn, label_fn_v2

__all__ = ["BridgeCrossingV2", "cost_fn", "label_fn"]

label_fn = label_fn_v2
