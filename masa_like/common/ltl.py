"""Automata and their guards."""

from masa_like.logic import DFA, And, Atom, DFACostFn, Implies, Neg, Or, Truth

__all__ = ["DFA", "And", "Atom", "DFACostFn", "Implies", "Neg", "Or", "Truth"]
