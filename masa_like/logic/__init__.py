"""Safety formulas and their automata."""

from masa_like.logic._dfa import DFA, DFACostFn, compile_ltl
from masa_like.logic._dfa import dfa_of as dfa_of
from masa_like.logic.syntax import And, Atom, Implies, Neg, Or, Truth

__all__ = ["DFA", "And", "Atom", "DFACostFn", "Implies", "Neg", "Or", "Truth", "compile_ltl"]
