"""Logs: `files` and `forms` give tables, `layout` finds their episodes, `reader` labels them."""
