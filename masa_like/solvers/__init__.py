"""Exact analysis of finite models. `masa_like.verify`, `solve` and the like are its public face."""
