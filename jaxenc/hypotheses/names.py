"""How names are written and read. Whatever `spell` writes, `read_name` reads back."""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

Part = tuple[str, str | None]  # a column, and one of its levels or None
Name = tuple[Part, ...]

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
LETTER = r"[\w.\u0300-\u036f]"
WORD = rf"(?!(?:and|or|not)(?!{LETTER}))[^\W\d]{LETTER}*+"
QUOTED = r"`(?:[^`]|``)*+`"
BRACKETS = rf"\[(?:[ \t]*+{QUOTED}[ \t]*+|[^\[\]`\r\n]++)\]"
PART = rf"(?:{WORD}|{QUOTED})(?:[ \t]*+{BRACKETS})?"

_PART = re.compile(rf"({WORD}|{QUOTED})(?:[ \t]*+({BRACKETS}))?")
_NAME = re.compile(rf"{PART}(?:[ \t]*:[ \t]*{PART})*")
_WORD = re.compile(WORD)
_NUMBERS = re.compile(rf"[+-]?(?>{NUMBER})(?:\s*,\s*[+-]?(?>{NUMBER}))*")


def quote(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"


def spell(name: Name) -> str:
    return ":".join(
        spell_word(column) + ("" if level is None else f"[{_spell_level(level)}]")
        for column, level in name
    )


def spell_word(word: str) -> str:
    return word if _WORD.fullmatch(word) else quote(word)


def read_name(text: str) -> Name:
    """The parts of a name such as `t:treat[low]`. Any other text is a name of one part."""
    if not _NAME.fullmatch(text):
        return ((text, None),)
    return tuple(
        (_unquote(column), _unquote(brackets[1:-1].strip()) if brackets else None)
        for column, brackets in _PART.findall(text)
    )


def value_of(label: str) -> Hashable:
    """What labels have in common when they mean the same: `1` and `1.0`, or two codings of é."""
    if _NUMBERS.fullmatch(label):
        try:
            return tuple(map(Decimal, label.split(",")))
        except ArithmeticError:
            return label
    return unicodedata.normalize("NFC", label)


def _spell_level(level: str) -> str:
    plain = level.isprintable() and level == level.strip() and not set(level) & set("[]`")
    return level if level and plain else quote(level)


def _unquote(text: str) -> str:
    return text[1:-1].replace("``", "`") if text.startswith("`") else text
