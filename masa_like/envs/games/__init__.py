"""Five repeated games, as PettingZoo environments. They need the `multiagent` extra."""

from masa_like._imports import require
from masa_like.labels import LabelCost

require("pettingzoo", "multiagent")

cost_fn = LabelCost("unsafe")
