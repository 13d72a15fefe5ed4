"""The syntax of hypotheses: from text to a tree, or to an error that points at the place."""

import re
from functools import cache, lru_cache

from lark import Lark, Tree, UnexpectedCharacters, UnexpectedToken

from jaxenc import limits
from jaxenc.errors import CONTEXT, mistake
from jaxenc.hypotheses.names import BRACKETS, LETTER, NUMBER, PART, QUOTED, WORD

# Conditions and numbers share one grammar, since a parenthesis may open either. Repetition in
# place of recursion keeps a tree no deeper than its parentheses.
GRAMMAR = rf"""
?start: either
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: NOT* comparison
?comparison: sum (RELATION sum)*
?sum: product (SIGN product)*
?product: signed (TIMES signed)*
?signed: SIGN* atom
?atom: number | name | call | group | multiple
multiple: number (name | call)
group: "(" listing ")"
call: FUNCTION "(" listing ("|" listing)? ")"
listing: either ("," either)*
number: NUMBER
name: NAME

_OR: /or(?!{LETTER})/
_AND: /&|and(?!{LETTER})/
NOT: /not(?!{LETTER})/
RELATION: /[<>=]=?|[\u2264\u2265]/
SIGN: /[-+\u2212]/
TIMES: "*" | "/"
NUMBER: /(?>{NUMBER})(?!\.)/
FUNCTION.1: /{WORD}(?=\s*\()/
NAME: /{PART}(?:[ \t]*:[ \t]*{PART})*/
%ignore /\s+/
"""

HINTS = {
    "|": "Write `or` between alternatives; | belongs inside P().",
    "&&": "Write & or `and`.",
    "!=": "Two parameters differ with probability 1; test `a = b` against the baseline.",
    "^": "There are no powers; write a product.",
    "**": "There are no powers; write a product.",
    "=<": "Write <.",
    "=>": "Write >.",
    "`": "This backtick is never closed.",
    "[": "A level goes in brackets after its column, as in dose[1].",
    "AND ": "Write & or `and`, in lower case.",
    "OR ": "Write `or`, in lower case.",
}

_STATEMENT = re.compile(rf"(?:{QUOTED}|{BRACKETS}|[^;\r\n])++")
_PARENTHESIS = re.compile(rf"{QUOTED}|{BRACKETS}|([()])")


def statements(text: str) -> list[str]:
    """The hypotheses in a text, which semicolons and line ends separate."""
    return [statement.strip() for statement in _STATEMENT.findall(text) if statement.strip()]


@lru_cache(maxsize=256)
def syntax_tree(text: str) -> Tree:
    _check_parentheses(text)
    try:
        return _parser().parse(text)
    except UnexpectedCharacters as error:
        start = error.pos_in_stream or 0
        end = start + 1
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise mistake("The hypothesis ends too soon.", text, len(text), len(text) + 1) from None
        start, end = error.token.start_pos, error.token.end_pos
    hints = (hint for sign, hint in HINTS.items() if text.startswith(sign, start))
    pairs = (hint for sign, hint in HINTS.items() if sign == text[start - 1 : start + 1])
    general = "An operator may be missing; a name with spaces or symbols goes in `backticks`."
    hint = next(hints, next(pairs, general))
    raise mistake(f"{text[start:end][:CONTEXT]!r} cannot stand here. {hint}", text, start, end)


def _check_parentheses(text: str) -> None:
    opened = []
    for match in _PARENTHESIS.finditer(text):
        if match[1] == "(":
            opened.append(match.span())
            limits.require_within(len(opened), limits.NESTING, "levels of parentheses")
        elif match[1] == ")":
            if not opened:
                raise mistake("This parenthesis closes nothing.", text, *match.span())
            opened.pop()
    if opened:
        raise mistake("This parenthesis is never closed.", text, *opened[-1])


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", propagate_positions=True)
