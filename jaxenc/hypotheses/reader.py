"""The meaning of a syntax tree: a region and its equalities."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

from lark import Token, Tree

from jaxenc import limits
from jaxenc.errors import InputError, mistake, near_matches
from jaxenc.hypotheses import forms, rewrite
from jaxenc.hypotheses.feasibility import all_of, any_of
from jaxenc.hypotheses.grammar import syntax_tree
from jaxenc.hypotheses.names import spell
from jaxenc.hypotheses.region import Affine, Event, Region, complement, constraints_of
from jaxenc.hypotheses.vocabulary import TableVocabulary, Vocabulary

FUNCTIONS = ("abs", "log", "exp", "min", "max", "P", "OR")
LESS = ("<", "<=", "\u2264")
EQUAL = ("=", "==")


class Member(NamedTuple):
    """A number, alone or in a tuple."""

    form: Affine
    text: str
    has_name: bool


class Node(NamedTuple):
    """A part of the text, with its meaning. Names have none until it is known where they stand."""

    kind: str
    start: int
    end: int
    meaning: Any


class Reader:
    """Reads one hypothesis, with a method for each rule of the grammar."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text, self.vocabulary = text, vocabulary
        self.notes: dict[str, None] = {}
        self._constraints = self._terms = 0
        self._multiples: set[int] = set()  # where each `2a` ends

    def read(self) -> Event:
        tree = syntax_tree(self.text)
        nodes: dict[int, Node] = {}
        for branch in tree.iter_subtrees():  # from the leaves up
            children = [nodes[id(c)] if isinstance(c, Tree) else c for c in branch.children]
            node = Node(branch.data, branch.meta.start_pos, branch.meta.end_pos, None)
            self._node = node
            meaning = self._at(node, getattr(self, f"_{branch.data}"), *children)
            nodes[id(branch)] = node._replace(meaning=meaning)
        return self._condition(nodes[id(tree)])

    # Conditions

    def _either(self, *options: Node) -> Event:
        return Event(any_of([self._inequalities(option, "or") for option in options]))

    def _both(self, *parts: Node) -> Event:
        regions, equalities = zip(*map(self._condition, parts), strict=True)
        return Event(all_of(regions), sum(equalities, ()))

    def _negation(self, *children: Any) -> Event:
        *nots, operand = children
        region = self._inequalities(operand, "not")
        return Event(complement(region) if len(nots) % 2 else region)

    def _comparison(self, *children: Any) -> Event:
        regions, equalities = [], []
        sides = [self._members(side) for side in children[::2]]
        for lefts, relation, rights in zip(sides, children[1::2], sides[1:], strict=False):
            for left, right in product(lefts, rights):
                text = f"{left.text} {relation} {right.text}"
                if not (left.has_name or right.has_name):
                    raise self._names_no_parameter(left, relation, right)
                high, low = (right, left) if relation in LESS else (left, right)
                form = forms.difference(high.form, low.form)
                if relation in EQUAL:
                    equalities.append(rewrite.zero(form, text))
                    self._spend([form], constraints=1)
                else:
                    regions.append(rewrite.positive(form, text))
                    made = [constraint.form for constraint in constraints_of(regions[-1])] or [form]
                    self._spend(made, constraints=len(made))
        return Event(all_of(regions), tuple(equalities))

    # Numbers and tuples

    def _number(self, token: Token) -> list[Member]:
        value = float(token)
        if value == 0 and token.lower().partition("e")[0].strip("0."):
            raise InputError("This number is too small to compute with.")
        return [Member(forms.number(value), str(token), False)]

    def _name(self, token: Token) -> None:
        return None

    def _listing(self, *items: Node) -> tuple[Node, ...]:
        return items

    def _group(self, listing: Node) -> Event | list[Member]:
        first, *others = listing.meaning
        if others:
            return [member for item in listing.meaning for member in self._members(item)]
        return first.meaning or self._members(first)

    def _sum(self, *children: Any) -> list[Member]:
        signs = [1.0, *(1.0 if sign == "+" else -1.0 for sign in children[1::2])]
        return self._each(children, lambda terms: forms.combine(zip(signs, terms, strict=True)))

    def _product(self, *children: Any) -> list[Member]:
        divides = [False, *(operator == "/" for operator in children[1::2])]
        for node, is_divisor in zip(children[::2], divides, strict=True):
            if is_divisor and node.end in self._multiples:
                reason = "A number before a name is ambiguous after /; write a/(2*b) or (a/2)*b."
                raise self._mistake(reason, node)

        def multiply(factors: Sequence[Affine]) -> Affine:
            pairs = list(zip(factors, divides, strict=True))
            return forms.quotient(
                [factor for factor, is_divisor in pairs if not is_divisor],
                [factor for factor, is_divisor in pairs if is_divisor],
            )

        return self._each(children, multiply)

    def _signed(self, *children: Any) -> list[Member]:
        sign = (-1.0) ** sum(token != "+" for token in children[:-1])
        return self._each(children, lambda operand: forms.scaled(sign, operand[0]))

    def _multiple(self, number: Node, operand: Node) -> list[Member]:
        self._multiples.add(operand.end)
        return self._each([number, operand], forms.quotient)

    def _call(self, function: Token, listing: Node, given: Node | None = None) -> list[Member]:
        arguments = listing.meaning
        if function not in FUNCTIONS:
            offer = near_matches(function, FUNCTIONS) or f" Choose from {', '.join(FUNCTIONS)}."
            raise InputError(f"{function} is not a function.{offer}")
        if given and function != "P":
            raise InputError("| belongs inside P() only.")
        if function in ("P", "OR"):
            return self._table_call(function, arguments, given.meaning if given else ())
        if (len(arguments) > 1) != (function in ("min", "max")):
            wanted = "one argument" if len(arguments) > 1 else "two arguments or more"
            raise InputError(f"{function} takes {wanted}.")

        def apply(operands: Sequence[Affine]) -> Affine:
            if function == "log" and not self.vocabulary.is_positive(operands[0]):
                raise InputError(
                    "log needs a positive argument, and this one can be 0 or negative."
                )
            return forms.apply(str(function), operands)

        if len(arguments) > 1 and any(len(self._members(node)) > 1 for node in arguments):
            raise InputError(f"{function} takes no tuple; list its members as arguments.")
        return self._each(arguments, apply)

    def _table_call(
        self, function: str, arguments: Sequence[Node], given: Sequence[Node]
    ) -> list[Member]:
        if not isinstance(self.vocabulary, TableVocabulary):
            raise InputError(f"{function}() is for tables only.")
        for node in (*arguments, *given):
            if node.kind != "name":
                raise self._mistake(f"{function}() takes names, such as sex[male].", node)
        names, conditions = list(map(self._source, arguments)), list(map(self._source, given))
        text = self._source(self._node)
        if function == "P":
            return [Member(self.vocabulary.probability(names, conditions), text, True)]
        if len(names) != 2:
            raise InputError("OR takes two arguments, as in OR(sex[male], use[yes]).")
        form, reading = self.vocabulary.odds_ratio(*names)
        self.notes[f"{text} is {reading}."] = None
        return [Member(form, text, True)]

    def _each(
        self, children: Sequence[Any], operation: Callable[[Sequence[Affine]], Affine]
    ) -> list[Member]:
        """An operation on the nodes among the children, once for each member of a tuple."""
        operands = [self._members(child) for child in children if isinstance(child, Node)]
        if sum(len(members) > 1 for members in operands) > 1:
            raise InputError("Arithmetic between two tuples is ambiguous; write out its terms.")
        results, text = [], self._source(self._node)
        for members in product(*operands):
            self._spend([member.form for member in members])
            has_name = any(member.has_name for member in members)
            results.append(Member(operation([member.form for member in members]), text, has_name))
        return results

    # What a node is, and where

    def _condition(self, node: Node) -> Event:
        if not isinstance(node.meaning, Event):
            self._members(node)
            raise self._mistake("This compares nothing; write a comparison such as a < b.", node)
        return node.meaning

    def _inequalities(self, node: Node, operator: str) -> Region:
        region, equalities = self._condition(node)
        if equalities:
            raise self._mistake(
                f"An equality under `{operator}` is ambiguous, as it has no mass. "
                "Make it a hypothesis of its own, or use a range such as abs(a - b) < 0.1.",
                node,
            )
        return region

    def _members(self, node: Node) -> list[Member]:
        if isinstance(node.meaning, Event):
            raise self._mistake("This is a comparison, where a number is needed.", node)
        if node.kind == "name":
            text = self._source(node)
            return [Member(self._at(node, self.vocabulary.meaning, text), text, True)]
        return node.meaning

    def _source(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def _at(self, node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function, and point its complaint at a node unless it points somewhere already."""
        try:
            return function(*arguments)
        except InputError as error:
            raise (error if str(error).endswith("^") else self._mistake(str(error), node)) from None

    def _mistake(self, reason: str, node: Node) -> InputError:
        return mistake(reason, self.text, node.start, node.end)

    def _spend(self, made: Sequence[Affine], constraints: int = 0) -> None:
        self._constraints += constraints
        self._terms += sum(len(form.terms) or 1 for form in made)
        limits.require_within(self._constraints, limits.CONSTRAINTS, "or more constraints")
        limits.require_within(self._terms, limits.TERMS, "or more terms in this hypothesis")

    def _names_no_parameter(self, left: Member, relation: str, right: Member) -> InputError:
        reason = f"{left.text} {relation} {right.text} names no parameter."
        levels = [self.vocabulary.with_level(side.text) for side in (left, right)]
        if all(levels):
            first, second = (spell((parts[0],)) for parts in levels)
            reason += f" A number is never a level; write {first} {relation} {second}."
        return InputError(reason)
