"""Hypotheses as users give them, read into their canonical form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from jaxenc import limits
from jaxenc.errors import CONTEXT, InputError
from jaxenc.hypotheses.grammar import statements
from jaxenc.hypotheses.reader import Reader
from jaxenc.hypotheses.region import Hypothesis
from jaxenc.hypotheses.simplify import simplify
from jaxenc.hypotheses.vocabulary import Vocabulary

Hypotheses = str | Sequence[str] | Mapping[str, str]

_read_before: WeakKeyDictionary[Vocabulary, dict[str, Hypothesis]] = WeakKeyDictionary()


def parse(hypotheses: Hypotheses, vocabulary: Vocabulary) -> tuple[Hypothesis, ...]:
    """Read a string of hypotheses, a list of such strings, or a mapping of names to hypotheses."""
    texts = _named(hypotheses)
    if not texts:
        raise InputError("There is no hypothesis; write one such as 'a < b'.")
    limits.require_within(len(texts), limits.HYPOTHESES, "hypotheses")
    known = _read_before.setdefault(vocabulary, {})
    if len(known) > limits.HYPOTHESES:
        known.clear()
    for name, text in texts.items():
        if text not in known:
            known[text] = _read(name, text, vocabulary)
    return tuple(replace(known[text], name=name) for name, text in texts.items())


def _read(name: str, text: str, vocabulary: Vocabulary) -> Hypothesis:
    reader = Reader(text, vocabulary)
    try:
        condition = reader.read()
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    try:
        region, equalities = simplify(*condition)
    except InputError as error:
        shown = text if len(text) < 2 * CONTEXT else f"{text[: 2 * CONTEXT]}..."
        raise InputError(f"{name} is impossible: {error}\n    {shown}") from None
    return Hypothesis(name, text, region, equalities, tuple(reader.notes))


def _named(hypotheses: Hypotheses) -> dict[str, str]:
    if not isinstance(hypotheses, Mapping):
        texts = hypotheses if isinstance(hypotheses, list | tuple) else [hypotheses]
        found = [statement for text in texts for statement in _statements(text)]
        return {f"H{number}": text for number, text in enumerate(found, 1)}
    named = {}
    for name, text in hypotheses.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{name!r} cannot name a hypothesis; use some text.")
        found = _statements(text)
        if len(found) != 1:
            raise InputError(
                f"{name} holds {len(found)} hypotheses; give each name one, on one line, "
                "joining its constraints with &."
            )
        named[name] = found[0]
    return named


def _statements(text: object) -> list[str]:
    if not isinstance(text, str):
        raise InputError(
            f"{text!r} is not a hypothesis; give a string such as 'a < b', "
            "a list of strings, or a mapping from names to strings."
        )
    limits.require_within(len(text), limits.CHARACTERS, "characters of hypotheses")
    return statements(text)
