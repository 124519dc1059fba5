"""A task and a running episode, apart from any wrapper."""
