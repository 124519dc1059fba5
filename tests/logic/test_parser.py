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


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=10).map("".join) | st.text(max_size=8))
def test_any_text_is_read_or_refused_with_a_place(text):
    for parse in (parse_ltl, parse_pctl):
        try:
            shown = repr(parse(text))
        except (FormulaError, LimitError) as error:
            shown = str(error)
        assert shown.endswith((")", "^", "Shorten it."))
