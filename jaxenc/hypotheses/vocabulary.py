"""The names that a model's hypotheses can use, and what each stands for."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from jaxenc.errors import InputError, near_matches
from jaxenc.hypotheses import forms
from jaxenc.hypotheses.names import Name, Part, quote, read_name, spell, spell_word, value_of
from jaxenc.hypotheses.region import Affine, Parameter, Share

OFFERED = 6  # names listed in a message


class Vocabulary(ABC):
    """Names, made of columns and their levels, with the affine form that each stands for."""

    remark = ""  # a sentence for whoever writes a name that is not here

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = dict.fromkeys(parts)
        self._columns = {value_of(column): column for column, _ in self._parts}
        self._levels: dict[Hashable, list[Part]] = defaultdict(list)
        for column, level in self._parts:
            if level is not None:
                self._levels[value_of(level)].append((column, level))

    @staticmethod
    def of_parameters(
        names: Sequence[Name | None],
        margins: Mapping[Name, Mapping[int, float]] | None = None,
        bounds: tuple[float, float] = (-math.inf, math.inf),
        positive: Collection[int] = (),
    ) -> Vocabulary:
        """Names for the elements of a vector (None for none), and for weighted sums of them.

        `positive` lists elements whose log may be taken although `bounds` do not promise it.
        """
        return ParameterVocabulary(names, margins or {}, bounds, positive)

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The printed names of the parameters."""

    @property
    @abstractmethod
    def quantities(self) -> dict[str, Affine]:
        """The form of each printed name: the parameters, then the margins."""

    @abstractmethod
    def meaning(self, text: str) -> Affine:
        """The form of a name as a user wrote it."""

    def is_positive(self, form: Affine) -> bool:
        lower, upper = forms.range_of(form)
        return lower >= 0 and upper > 0

    def with_level(self, level: str, column: str | None = None) -> list[Part]:
        """The parts that have this level: by its text if any does, or else by its value."""
        parts = [
            part for part in self._levels.get(value_of(level), ()) if column in (None, part[0])
        ]
        return [part for part in parts if part[1] == level] or parts

    def _resolve(self, text: str) -> Name:
        """A name in the model's own spelling, with each bare level given its column."""
        name = []
        for word, level in read_name(text):
            column = self._columns.get(value_of(word))
            if level is not None:
                found = self.with_level(level, column) if column is not None else []
            elif column is not None and (column, None) in self._parts:
                found = [(column, None)]
            else:
                found = self.with_level(word)
            if len(found) > 1:
                raise _ambiguous(text, [spell((part,)) for part in found])
            if not found:
                raise self._unknown(text, column)
            name += found
        return tuple(name)

    def _known(self) -> list[str]:
        return list(self.quantities)

    def _unknown(self, text: str, column: str | None = None) -> InputError:
        levels = [spell((part,)) for part in self._parts if part[0] == column and part[1]]
        known = self._known()
        bare = [spell_word(level) for _, level in self._parts if level and not level[0].isdigit()]
        offer = near_matches(text, known + bare) or f" The names are {_listed(known)}."
        if levels:
            offer += f" The levels of {column} are {_listed(levels)}."
        return InputError(f"{text} is not a name in this model.{offer} {self.remark}".strip())


class ParameterVocabulary(Vocabulary):
    def __init__(
        self,
        names: Sequence[Name | None],
        margins: Mapping[Name, Mapping[int, float]],
        bounds: tuple[float, float],
        positive: Collection[int],
    ) -> None:
        elements = [forms.single(Parameter(index, *bounds)) for index in range(len(names))]
        self._names = [name for name in names if name is not None]
        self._positive = frozenset(positive)
        self._forms = {name: form for name, form in zip(names, elements, strict=True) if name}
        for name, weights in margins.items():
            weighted = ((float(weight), elements[index]) for index, weight in weights.items())
            self._forms.setdefault(name, forms.combine(weighted))
        self._by_parts = {frozenset(name): name for name in self._forms}
        self._holders: dict[Part, list[Name]] = defaultdict(list)
        for name in self._forms:
            for part in name:
                self._holders[part].append(name)
        super().__init__(self._holders)

    @property
    def parameters(self) -> list[str]:
        return list(map(self._printed, self._names))

    @cached_property
    def quantities(self) -> dict[str, Affine]:
        return {self._printed(name): form for name, form in self._forms.items()}

    def meaning(self, text: str) -> Affine:
        if text in self.quantities:
            return self.quantities[text]
        written = read_name(text)
        if len(written) > 1 or written[0][1] is not None:
            name = self._resolve(text)
            found = self._by_parts.get(frozenset(name))
            if found is None or len(found) != len(name):
                raise self._unknown(text)
            return self._forms[found]
        word = written[0][0]
        column = self._columns.get(value_of(word), word)
        meanings: list[Name] = [((column, None),)] if ((column, None),) in self._forms else []
        meanings += [name for part in self.with_level(word) for name in self._holders[part]]
        if len(meanings) > 1:
            raise _ambiguous(text, list(map(self._printed, sorted(meanings, key=len))))
        if meanings:
            return self._forms[meanings[0]]
        if word in self.quantities:  # a whole name in backticks
            return self.quantities[word]
        raise self._unknown(text, column)

    def is_positive(self, form: Affine) -> bool:
        def is_listed(variable: object) -> bool:
            return isinstance(variable, Parameter) and variable.index in self._positive

        rest = tuple(term for term in form.terms if not (is_listed(term[0]) and term[1] > 0))
        if rest == form.terms:
            return super().is_positive(form)
        return forms.range_of(Affine(rest, form.constant))[0] >= 0

    def _printed(self, name: Name) -> str:
        """Backticks tell a parameter from a level that is spelt like it."""
        column, level = name[0]
        clashes = len(name) == 1 and level is None and self.with_level(column)
        return quote(column) if clashes else spell(name)


class TableVocabulary(Vocabulary):
    """Names for a table whose possible cells have these (cells, factors) level codes."""

    def __init__(self, factors: Mapping[str, Sequence[str]], cells: ArrayLike) -> None:
        self._factors = {column: tuple(levels) for column, levels in factors.items()}
        codes = np.asarray(cells)
        self._codes = dict(zip(self._factors, codes.T, strict=True))
        self._all = frozenset(range(len(codes)))
        super().__init__((column, level) for column in factors for level in factors[column])

    @cached_property
    def parameters(self) -> list[str]:
        columns = (
            np.array([spell(((column, level),)) for level in levels], object)[self._codes[column]]
            for column, levels in self._factors.items()
        )
        return list(map(":".join, zip(*columns, strict=True)))

    @cached_property
    def quantities(self) -> dict[str, Affine]:
        sets = {name: frozenset({cell}) for cell, name in enumerate(self.parameters)}
        sets |= {spell((part,)): self._cells((part,)) for part in self._parts}
        return {name: _share(cells, self._all) for name, cells in sets.items() if cells}

    def meaning(self, text: str) -> Affine:
        (word, level), *others = read_name(text)
        if level is None and not others:
            parts = self.with_level(word)
            if not parts and read_name(word) != ((word, None),):  # a whole name in backticks
                return self.probability([word], [])
            if len(parts) == 1 and len(self._cells(parts)) > 1:
                raise InputError(f"Several cells have the level {text}; write {spell((*parts,))}.")
        return self.probability([text], [])

    def probability(self, events: Sequence[str], conditions: Sequence[str]) -> Affine:
        """P(events | conditions)."""
        given = [part for text in conditions for part in self._resolve(text)]
        parts = [part for text in events for part in self._resolve(text)] + given
        if len(dict(parts)) < len(parts):
            raise InputError(f"{spell(tuple(parts))} names a factor twice; give each one level.")
        cells = self._cells(parts)
        if not cells:
            raise InputError(f"{spell(tuple(parts))} cannot occur in this table.")
        return _share(cells, self._cells(given))

    def odds_ratio(self, first: str, second: str) -> tuple[Affine, str]:
        """The odds ratio of two levels, each against the rest of its factor, and its reading."""
        row, column = self._oriented(first, second)
        rows, columns = self._cells([row]), self._cells([column])
        corners = [rows & columns, self._all - rows - columns, rows - columns, columns - rows]
        if row[0] == column[0] or not all(corners):
            raise InputError("An odds ratio needs two factors whose four combinations can occur.")
        shares = [_share(cells, self._all) for cells in corners]
        others = [(row[0], level) for level in self._factors[row[0]] if level != row[1]]
        rest = spell((*others,)) if len(others) == 1 else f"the other levels of {row[0]}"
        reading = f"the odds of {spell((column,))} given {spell((row,))}, over those given {rest}"
        return forms.quotient(shares[:2], shares[2:]), reading

    def _oriented(self, first: str, second: str) -> list[Part]:
        columns = [self._factor_named(text) for text in (first, second)]
        if columns[0] is not None and columns[1] is not None:
            levels = set(self._factors[columns[0]])
            if len(levels) == 2 and levels == set(self._factors[columns[1]]):
                return [(columns[0], max(levels)), (columns[1], max(levels))]
        if columns != [None, None]:
            example = ", ".join(
                text if column is None else spell(((column, self._factors[column][0]),))
                for text, column in zip((first, second), columns, strict=True)
            )
            raise InputError(
                "This odds ratio has no direction, as its factors do not have the same two levels. "
                f"Name a level of each, as in OR({example})."
            )
        parts = [*self._resolve(first), *self._resolve(second)]
        if len(parts) > 2:
            raise InputError("An odds ratio takes one level of each of two factors.")
        return parts

    def _factor_named(self, text: str) -> str | None:
        (word, level), *others = read_name(text)
        return self._columns.get(value_of(word)) if level is None and not others else None

    def _cells(self, parts: Sequence[Part]) -> frozenset[int]:
        if not parts:
            return self._all
        matches = [
            self._codes[column] == self._factors[column].index(level) for column, level in parts
        ]
        return frozenset(np.flatnonzero(np.all(matches, axis=0)).tolist())

    def _known(self) -> list[str]:
        return [spell((part,)) for part in self._parts]


def _share(cells: frozenset[int], given: frozenset[int]) -> Affine:
    return forms.ONE if len(cells) == len(given) else forms.single(Share(cells, given))


def _ambiguous(text: str, meanings: Sequence[str]) -> InputError:
    return InputError(f"{text} has more than one meaning; write one of {_listed(meanings)}.")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - OFFERED:,} more" if len(names) > OFFERED else ""
    return ", ".join(names[:OFFERED]) + more
