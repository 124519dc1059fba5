"""The grammars of LTL, with Spot's precedence, and of PCTL, with PRISM's."""

# A word made of F, G and X alone is a run of operators. Any other word is one label.
_SHARED = r"""
?disjunction: conjunction (_OR conjunction)*
?conjunction: conjunct (_AND conjunct)*
?primary: _OPEN formula _CLOSE
    | NAME -> name
    | QUOTED -> quoted
    | (TRUE | FALSE | NUMBER) -> constant

window: COMPARISON NUMBER -> compared
    | EQUALS NUMBER -> exactly
    | _OPEN_SQUARE NUMBER _CLOSE_SQUARE -> exactly
    | _OPEN_SQUARE NUMBER _TO [NUMBER] _CLOSE_SQUARE -> between

EVENTUALLY.2: /F(?=[FGX]*(?!\w))|<>|[◇◊♢]/
ALWAYS.2: /G(?=[FGX]*(?!\w))|\[\]|[□◻☐]/
NEXT.2: /X(?=[FGX]*(?!\w))|[○◯]/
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
EQUALS: "="
NUMBER: /([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
_TO.2: /[:,]|\.\./
NAME: /[^\W\d]\w*/
QUOTED: /"(\\.|[^"\\\n])*"|'[^'\n]*'|[“„][^“”\n]*[”“]|‘[^’\n]*’/
_OPEN: "("
_CLOSE: ")"
_OPEN_SQUARE: "["
_CLOSE_SQUARE: "]"
%ignore /[\s\ufeff\u200b]+/
"""

LTL = (
    r"""
?formula: disjunction
    | disjunction _IMPLIES formula -> implies
    | disjunction _IFF formula -> iff
?conjunct: unary
    | unary (UNTIL | WEAK_UNTIL | RELEASE) [window] conjunct -> infix
?unary: primary
    | _NOT unary -> negation
    | (EVENTUALLY | ALWAYS | NEXT) [window] unary -> prefix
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
    | CHANCE COMPARISON NUMBER _OPEN_SQUARE formula _CLOSE_SQUARE -> bounded_chance
    | CHANCE EQUALS _QUESTION _OPEN_SQUARE formula _CLOSE_SQUARE -> asked_chance

CHANCE.2: /P(min|max)?(?!\w)/
_QUESTION: "?"
"""
    + _SHARED
)
