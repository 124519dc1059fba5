"""Wrappers that help a learner keep to a constraint. `masa_like.wrappers` gives their names."""
