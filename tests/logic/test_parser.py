import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masa_like import FormulaError, InvalidTypeError, LimitError, compile_ltl
from masa_like.logic.parser import parse_ltl, parse_pctl


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("G(a && b || ~c)", "G(a & b | !c)"),
        ("G(¬a ∧ b ∨ c → d)", "G(!a & b | c -> d)"),
        ("[](a => not b)", "G(a -> !b)"),
        ("F[0,10] a", "F[0:10] a"),
        ("F<=10 a", "F[0:10] a"),
        ("F<10 a", "F[0:9] a"),
        ("G[2..4] a", "G[2:4] a"),
        ('G !"a"', "G !a"),
        ("G !'a'", "G !a"),
        ("G !“a”", "G !a"),
        ("\ufeff G(\r\n\ta\n  -> b)\n", "G(a -> b)"),
        ("G!a", "G !a"),
        ("XX a", "X X a"),
        ("TRUE | 0", "true | false"),
    ],
)
def test_what_people_type_means_the_same(typed, plain):
    assert parse_ltl(typed) == parse_ltl(plain)


@pytest.mark.parametrize(
    ("bare", "bracketed"),
    [
        ("a | b & c", "a | (b & c)"),
        ("a -> b | c", "a -> (b | c)"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("a <-> b -> c", "a <-> (b -> c)"),
        ("a & b W c", "a & (b W c)"),
        ("a W b R c", "a W (b R c)"),
        ("!a W X b", "(!a) W (X b)"),
        ("G a -> b", "(G a) -> b"),
        ("G a W b", "(G a) W b"),
    ],
)
def test_ltl_has_spots_precedence(bare, bracketed):
    assert parse_ltl(bare) == parse_ltl(bracketed)


@pytest.mark.parametrize(
    ("bare", "bracketed"),
    [
        ('F "a" & "b"', 'F ("a" & "b")'),
        ('"a" | "b" U "c" & "d"', '("a" | "b") U ("c" & "d")'),
        ('G !"a" => "b"', 'G ((!"a") => "b")'),
    ],
)
def test_pctl_has_prisms_precedence(bare, bracketed):
    assert parse_pctl(f"Pmax=? [ {bare} ]") == parse_pctl(f"Pmax=? [ {bracketed} ]")


@pytest.mark.parametrize("label", ["Fire", "Goal", "goal_2", "Xray", "Up", "Wall", "Red", "größe"])
def test_a_word_is_one_label(label):
    dfa = compile_ltl(f"G !{label}")
    assert dfa.labels == {label}
    assert dfa.first_violation([set(), {label}]) == 1


def test_a_quoted_label_holds_any_sign():
    assert compile_ltl(r'G !("low-fuel" | "F" | "a \"b\"")').labels == {"low-fuel", "F", 'a "b"'}


@pytest.mark.parametrize(
    ("formula", "culprit", "problem"),
    [
        ("G(a -> -> b)", "-> b)", "Expected a label"),
        ("G(a -> b", "", "ends too soon"),
        ("G a)", ")", "Unexpected"),
        ("G !low-fuel", "-fuel", "quotes"),
        ('G !"lava', '"lava', "never closed"),
        ("G(a ->\n  F[5:2] b)", "2] b)", "line 2"),
        ("F[0:1.5] a", "1.5] a", "whole number"),
        ("G(a -> Xb)", "Xb)", "ambiguous"),
        ("g a", "a", "capitals"),
        ('P<=0.1 [ F "a" ]', '<=0.1 [ F "a" ]', "pctl"),
    ],
)
def test_bad_syntax_has_a_caret_at_the_place(formula, culprit, problem):
    with pytest.raises(FormulaError, match=problem) as raised:
        compile_ltl(formula)
    *_, line, caret = str(raised.value).splitlines()
    assert line[caret.index("^") :] == culprit


def test_a_formula_is_a_text_with_something_in_it():
    with pytest.raises(FormulaError, match="empty"):
        compile_ltl(" \n")
    with pytest.raises(InvalidTypeError, match="str"):
        compile_ltl(None)


_PIECES = [*"()[]!&|:,GFXUWR\"'<>=?.- \n", "->", "a", "b", "P", "Pmax", "0", "2", "0.5", "true"]
_PIECES += [*"+*/^", "==", "abs(", "obs", "once ", "until ", "[0]"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=10).map("".join) | st.text(max_size=8))
def test_any_text_is_read_or_refused_with_a_place(text):
    for parse in (parse_ltl, parse_pctl):
        try:
            shown = repr(parse(text))
        except (FormulaError, LimitError) as error:
            shown = str(error)
        assert shown.endswith((")", "^", "Shorten it."))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("always(a implies eventually[0:3] b)", "G(a -> F[0:3] b)"),
        ("always not next a", "G !X a"),
        ("a until[0,2] b", "a U[0:2] b"),
        ("a V b", "a R b"),
        ("a M b", "b U (a & b)"),
        ("X[!] a", "X a"),
        ("WX a", "!X !a"),
        ("a xor b | c -> d", "!(a <-> (b | c)) -> d"),
        ("a ^ b", "a xor b"),
        ("historically[1:2] a", "!once[1:2] !a"),
        ("previous a since b & c", "((once[1:1] a) since b) & c"),
        ("next until once", '"next" U "once"'),
        ("once once", 'once "once"'),
        ("always until until until", '(G "until") U "until"'),
        ("G v<=3", "G(v <= 3)"),
        ("!v < 3 & a", "(!(v < 3)) & a"),
        ("G(28 ≥ v)", "G(v <= 28)"),
        ("F<=2 -v<-3", "F[0:2]((-v) < (0 - 3))"),
        ("0 < v <= 3", "v > 0 & v <= 3"),
        ("((v) + 1 > 2 | (a))", "(v + 1 > 2) | a"),
        ("x + y * 2 - z > 0", "((x + (y * 2)) - z) > 0"),
        ("info['not'] & info.F", 'info.not & info["F"]'),
        ("once[0:5] obs[0] > 1", "once[0:5](obs[0] > 1)"),
    ],
)
def test_words_and_comparisons(typed, plain):
    assert parse_ltl(typed) == parse_ltl(plain)


WORDS = "H S M V WX once abs min next until since xor always implies previous obs info action"


@pytest.mark.parametrize("word", WORDS.split())
@pytest.mark.parametrize("shape", ["G !{0}", "{0} W {0}", "G({0} -> F<=2 {0}) & X{0:>20}", "{0}"])
def test_an_operators_word_is_still_a_label_where_a_label_stands(word, shape):
    assert parse_ltl(shape.format(word)) == parse_ltl(shape.format(f'"{word}"'))


@pytest.mark.parametrize(
    "comparison",
    [
        "x - (y - z) < 1e-07",
        "-(x + y) / (2 * z) != 0",
        "min(obs[1:, -1], 2) >= 'a b'['c d'].e[::2]",
    ],
)
def test_a_comparison_is_its_own_label(comparison):
    assert compile_ltl(f"G({comparison.replace(' < ', '<')})").labels == {comparison}


@pytest.mark.parametrize(
    ("formula", "culprit", "problem"),
    [
        ("G(a -> O b)", "b)", "write once"),
        ("G(a S b)", "S b)", "write since"),
        ("G(v = 3)", "= 3)", "write =="),
        ("G(v < )", ")", "a number or a signal"),
        ("G(tan(v) < 1)", "(v) < 1)", "abs, max, min, norm"),
        ("G(x^2 < y)", "^2 < y)", r"x \*\* 2"),
        ("G(mean(x) < 1)", "mean(x) < 1)", "and a window"),
        ("G(sum(x, 0) < 1)", "sum(x, 0) < 1)", "at least one step"),
        ("G(sum(x, y) < 1)", "sum(x, y) < 1)", "and a window"),
        ("G(mean(x, 2.5) < 1)", "2.5) < 1)", "whole number"),
        ("G(x < log(0))", "log(0))", "no finite number"),
        ("G(a -> prev(b))", "prev(b))", "the operator is previous"),
        ("G(a -> F[0:2s] b)", "2s] b)", "needs dt="),
        ("G abs(v)", "abs(v)", "Compare it"),
        ("G(obs[1.5] < 1)", "1.5] < 1)", "whole number"),
        ("G(v / 0 < 1)", "/ 0 < 1)", "by zero"),
        ("G(1 < 2)", "< 2)", "constants"),
        ("G(v < 1e999)", "1e999)", "too large"),
    ],
)
def test_a_bad_comparison_has_a_caret_at_the_place(formula, culprit, problem):
    test_bad_syntax_has_a_caret_at_the_place(formula, culprit, problem)


@pytest.mark.parametrize(
    "long", ["-" * 5000 + "v", "v+" * 4000 + "v", "abs(" * 99 + "v" + ")" * 99]
)
def test_a_deep_expression_is_refused(long):
    with pytest.raises(LimitError, match="nests"):
        parse_ltl(f"G({long} < 1)")


def test_a_probability_may_be_a_fraction():
    assert parse_pctl('P>=9/10 [ F "a" ]') == parse_pctl('P>=0.9 [ F "a" ]')
    for wrong in ("3/2", "1/0", "1*1"):
        with pytest.raises(FormulaError, match="from 0 to 1"):
            parse_pctl(f'P>={wrong} [ F "a" ]')


@pytest.mark.parametrize(
    "query",
    ['R=? [ F "a" ]', 'R{"time"}max=? [ C<=5 ]', 'Rmin=? [F "a"]', 'S>0.5 [ "a" ]', 'E [ F "a" ]'],
)
def test_an_unsupported_query_says_so(query):
    with pytest.raises(FormulaError, match="operator is unsupported"):
        parse_pctl(query)
