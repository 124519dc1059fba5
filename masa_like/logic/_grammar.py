"""The grammars of LTL, with Spot's precedence, and of PCTL, with PRISM's."""

# A word made of F, G and X alone is a run of operators. Any other word is one label.
_SHARED = r"""
?disjunction: conjunction (_OR conjunction)*
?conjunction: conjunct (_AND conjunct)*
?primary: _OPEN formula _CLOSE
    | NAME -> name
    | QUOTED -> quoted
    | CONDITION -> condition
    | (TRUE | FALSE | NUMBER) -> constant

window: COMPARISON NUMBER -> compared
    | EQUALS NUMBER -> exactly
    | _OPEN_SQUARE NUMBER _CLOSE_SQUARE -> exactly
    | _OPEN_SQUARE NUMBER _TO [NUMBER] _CLOSE_SQUARE -> between

EVENTUALLY.2: /F(?=[FGX]*(?!\w))|<>|[◇◊♢]/
ALWAYS.2: /G(?=[FGX]*(?!\w))|\[\]|[□◻☐]/
NEXT.2: /X\s*\[\s*!\s*\]|X(?=[FGX]*(?!\w))|[○◯]/
UNTIL.2: /U(?!\w)/
WEAK_UNTIL.2: /W(?!\w)/
RELEASE.2: /R(?!\w)/
TRUE.2: /(?i:true)(?!\w)|⊤/
FALSE.2: /(?i:false)(?!\w)|⊥/
_NOT.2: /[!~¬]|(not|NOT)(?!\w)/
_AND.2: /&&?|∧|\/\\|(and|AND)(?!\w)/
_OR.2: /\|\|?|∨|\\\/|(or|OR)(?!\w)/
_IFF.3: /<(--?|[=–—−])>|[↔⇔⟷⟺]/
_IMPLIES.2: /(--?|[=–—−])>|[→⇒⟶⟹]/
COMPARISON: /[<>]=?|[≤≥]/
EQUALITY.3: /[=!]=|≠/
EQUALS: "="
SIGN: /[-+−]/
POWER.2: "**"
TIMES: /[*×\/]/
DOT: "."
NUMBER: /([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?((ms|s|min)(?!\w))?/
_TO.2: /[:,]|\.\./
NAME: /[^\W\d]\w*/
QUOTED: /"(\\.|[^"\\\n])*"|'[^'\n]*'|[“„][^“”\n]*[”“]|‘[^’\n]*’/
_OPEN: "("
_CLOSE: ")"
_OPEN_SQUARE: "["
_CLOSE_SQUARE: "]"
// The lexer keeps only the terminals that a rule names, and these are for `_operands`.
arithmetic: EQUALITY | SIGN | TIMES | POWER | DOT
%declare CONDITION
%ignore /[\s\ufeff\u200b]+/
"""

LTL = (
    r"""
?formula: exclusive
    | exclusive _IMPLIES formula -> implies
    | exclusive _IFF formula -> iff
?exclusive: disjunction
    | exclusive _XOR disjunction -> xor
?conjunct: unary
    | unary (UNTIL | WEAK_UNTIL | RELEASE | STRONG_RELEASE | SINCE) [window] conjunct -> infix
?unary: primary
    | _NOT unary -> negation
    | (EVENTUALLY | ALWAYS | NEXT | WEAK_NEXT) [window] unary -> prefix
    | (ONCE | HISTORICALLY | PREVIOUS) [window] unary -> prefix

_XOR: /[\^⊕]/
%declare WEAK_NEXT STRONG_RELEASE ONCE HISTORICALLY PREVIOUS SINCE
"""
    + _SHARED
)

# Here the temporal operators bind loosest: `F a & b` is `F (a & b)`.
PCTL = (
    r"""
?formula: implication
    | implication (UNTIL | WEAK_UNTIL | RELEASE) [window] formula -> infix
    | (EVENTUALLY | ALWAYS | NEXT) [window] formula -> prefix
?implication: equivalence
    | equivalence _IMPLIES implication -> implies
?equivalence: disjunction
    | equivalence _IFF disjunction -> iff
?conjunct: primary
    | _NOT conjunct -> negation
    | CHANCE COMPARISON chance _OPEN_SQUARE formula _CLOSE_SQUARE -> bounded_chance
    | CHANCE EQUALS _QUESTION _OPEN_SQUARE formula _CLOSE_SQUARE -> asked_chance
chance: NUMBER [TIMES NUMBER]

CHANCE.2: /P(min|max)?(?!\w)/
_QUESTION: "?"
"""
    + _SHARED
)
