"""Constraints on PettingZoo environments. They need the `multiagent` extra."""
