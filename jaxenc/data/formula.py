"""Model formulas, such as `y ~ group * x + (1 + t | subject)`. Nothing in them is evaluated."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from jaxenc import limits
from jaxenc.errors import InputError, mistake

Term = tuple[str, ...]
Tree = Any  # of Lark; the grammar, not a type, says which children are tokens

GRAMMAR = r"""
start: [NAME | QUOTED] "~" sum
sum: [SIGN] product (SIGN product)*
?product: interaction ("*" interaction)*
?interaction: atom (":" atom)*
?atom: _column -> column
     | NUMBER -> constant
     | NAME "(" _column ")" -> call
     | "(" sum ")"
     | "(" sum BAR _column ")" -> random
_column: NAME | QUOTED

NAME: /[^\W\d][\w.]*/
QUOTED: /`[^`]+`/
NUMBER: /\d+/
SIGN: "+" | "-"
BAR: "|"
%ignore /\s+/
"""

NO_FUNCTIONS = "Formulas compute nothing: add the transformed column to the data."
ODD_NAMES = "Put a column name with spaces or symbols in backticks, as in `reaction time`."


@dataclass(frozen=True)
class Random:
    """The effects that vary between the levels of `group`."""

    terms: tuple[Term, ...]
    intercept: bool
    group: str


@dataclass(frozen=True)
class Formula:
    """A formula with its products expanded. `factors` are the columns that were inside `C()`."""

    text: str
    outcome: str | None
    terms: tuple[Term, ...]
    intercept: bool
    random: Random | None = None
    factors: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the fixed terms, in order."""
        return _columns_of(self.terms)

    @property
    def predictors(self) -> tuple[str, ...]:
        """Every column to the right of the tilde."""
        random = (*self.random.terms, (self.random.group,)) if self.random else ()
        return _columns_of((*self.terms, *random))


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise InputError(f"The formula is {text!r}; it must be text, such as 'y ~ group'.")
    text = unicodedata.normalize("NFC", text)
    if "~" not in text:
        raise InputError(f"The formula {text!r} has no '~'. Write it as 'outcome ~ predictors'.")
    try:
        tree: Tree = _parser().parse(text)
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    outcome, right = tree.children
    reader = _Reader(text)
    terms, intercept = reader.sum(right, depth=0)
    name = None if outcome is None else _name(outcome)
    formula = Formula(text, name, terms, intercept, reader.random)
    if name in formula.predictors:
        raise reader.error(outcome, f"{name!r} is both the outcome and a predictor.")
    return replace(formula, factors=tuple(c for c in formula.predictors if c in reader.factors))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr")


class _Reader:
    """Expands a parse tree into terms, and notes the factors and random effects that it meets."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.factors: set[str] = set()
        self.random: Random | None = None

    def sum(self, tree: Tree, depth: int) -> tuple[tuple[Term, ...], bool]:
        """The terms of the fixed or the random part, and whether it has an intercept."""
        terms: tuple[Term, ...] = ()
        intercept = True
        for removed, part in _signed(tree):
            if part.data == "constant" and part.children[0] in ("0", "1"):
                intercept = (part.children[0] == "1") != removed
            elif part.data == "random" and depth == 0 and not removed:
                self._add_random(part)
            else:
                terms = _joined(terms, self._expand(part, depth), removed)
        return terms, intercept

    def error(self, token: Token, reason: str) -> InputError:
        return mistake(reason, self.text, token.start_pos or 0, token.end_pos or 0)

    def _expand(self, tree: Tree, depth: int) -> tuple[Term, ...]:
        limits.require_within(depth, limits.NESTING, "levels of nesting in the formula")
        first = tree.children[0]
        terms: tuple[Term, ...] = ()
        match tree.data:
            case "column":
                return ((_name(first),),)
            case "call":
                if first != "C":
                    raise self.error(first, f"The only function is C(). {NO_FUNCTIONS}")
                self.factors.add(_name(tree.children[1]))
                return ((_name(tree.children[1]),),)
            case "constant":
                reason = "The only numbers are 1 and 0, added on their own, for the intercept."
                raise self.error(first, f"{reason} {ODD_NAMES}")
            case "random":
                reason = "Random effects are added on their own, as in 'y ~ t + (1 + t | g)'."
                raise self.error(tree.children[1], reason)
            case "sum":
                for removed, part in _signed(tree):
                    terms = _joined(terms, self._expand(part, depth + 1), removed)
            case _:
                terms = self._expand(first, depth + 1)
                for part in tree.children[1:]:
                    right = self._expand(part, depth + 1)
                    crossed = _crossed(terms, right)
                    terms = _joined(terms + right if tree.data == "product" else (), crossed)
        return terms

    def _add_random(self, tree: Tree) -> None:
        effects, bar, group = tree.children
        if self.random is not None:
            reason = "There can be one grouping factor, with all its effects in one (1 + t | g)."
            raise self.error(bar, reason)
        terms, intercept = self.sum(effects, depth=1)
        if not terms and not intercept:
            raise self.error(bar, "No random effect is left. For random intercepts, write (1 | g).")
        if _name(group) in _columns_of(terms):
            raise self.error(group, f"{_name(group)!r} cannot vary within its own groups.")
        self.random = Random(terms, intercept, _name(group))


def _name(token: Token) -> str:
    return token.strip("`").strip()


def _columns_of(terms: Iterable[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for term in terms for column in term))


def _signed(tree: Tree) -> list[tuple[bool, Tree]]:
    signs, parts = tree.children[::2], tree.children[1::2]
    return [(sign == "-", part) for sign, part in zip(signs, parts, strict=True)]


def _crossed(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    limits.require_within(len(left) * len(right), limits.PARAMETERS, "terms in the formula")
    return tuple(_columns_of((one, other)) for one in left for other in right)


def _joined(
    terms: tuple[Term, ...], others: tuple[Term, ...], removed: bool = False
) -> tuple[Term, ...]:
    """`terms` with the others added or removed; a:b and b:a are one term."""
    distinct = {frozenset(term): term for term in terms}
    for term in others:
        if removed:
            distinct.pop(frozenset(term), None)
        else:
            distinct.setdefault(frozenset(term), term)
    limits.require_within(len(distinct), limits.PARAMETERS, "terms in the formula")
    return tuple(distinct.values())


def _syntax_error(text: str, error: UnexpectedInput) -> InputError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return mistake("The formula ends too early.", text, len(text), len(text) + 1)
    position = error.pos_in_stream or 0
    if text[position] == "|":
        advice = "Random effects go in parentheses, with one bar: (1 + t | g)."
    elif text[position] in "/:" and "|" in text[:position]:
        advice = "There can be one grouping factor: make a column that identifies each group."
    elif text[position] in "(^/":
        advice = f"{NO_FUNCTIONS} {ODD_NAMES}"
    else:
        advice = ODD_NAMES
    reason = f"The formula cannot have {text[position]!r} here. {advice}"
    return mistake(reason, text, position, position + 1)
