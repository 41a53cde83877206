"""Splitting a formula into factors and terms, and refusing those that would silently mean something else.

formulaic parses the operators. It sees only stand-ins for the factors, so none of the user's text reaches it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from tightfit._utils.checks import MAX_PARAMETERS
from tightfit.errors import InputError
from tightfit.expressions.syntax import MAX_DEPTH, shortened
from tightfit.regression.factors import Factor, read_factor

MAX_FORMULA_LENGTH = 100_000
#: Enough for as many terms as there can be parameters, each a product of several factors.
MAX_FACTORS = 4 * MAX_PARAMETERS

ARITHMETIC = "In a formula, operators combine terms; arithmetic goes inside I(...)"
_SHOWN_DIGITS = 20  # of a number in a message
_WORD = re.compile(r"[\w.]+")
_BRACKETS = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|[(\[{]|[)\]}]""")
_NUMBER = re.compile(r"[0-9.]+([eE][0-9]*)?")

#: The factors that a term multiplies, in the order of writing. The intercept has none.
Term = tuple[Factor, ...]
#: Terms in order, under keys that take no notice of the order of their factors.
Terms = dict[frozenset[Factor], Term]


@dataclass(frozen=True)
class _Token:
    """An operator, a bracket or a number, or the text of a factor."""

    text: str
    is_factor: bool = False

    @property
    def symbol(self) -> str:
        """The operator, bracket or number; nothing for a factor."""
        return "" if self.is_factor else self.text


def read_sides(text: str) -> tuple[Factor, list[Term]]:
    """The left side of a formula, and the terms of its right side with the simplest first."""
    tokens = list(_tokens(text)) if isinstance(text, str) else []
    if tokens.count(_Token("~")) != 1:
        shown = shortened(text) if isinstance(text, str) else type(text).__name__
        raise InputError(f'The formula must have the form "y ~ x", with one ~, not {shown}.')
    if sum(token.is_factor for token in tokens) > MAX_FACTORS:
        raise _too_many_terms()
    tilde = tokens.index(_Token("~"))
    left = [token for token in tokens[:tilde] if token.is_factor or token.text not in "()"]
    if len(left) != 1 or not left[0].is_factor:
        raise InputError(f"The left side of {shortened(text)} must be one column or one expression. {ARITHMETIC}.")
    terms = _expanded(text, tokens[tilde + 1 :])
    return read_factor(left[0].text), sorted(terms.values(), key=len)


def _too_many_terms() -> InputError:
    return InputError(f"The formula has too many terms: tightfit takes from 1 to {MAX_PARAMETERS} parameters.")


def _tokens(text: str) -> Iterator[_Token]:
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"The formula is past the limit of {MAX_FORMULA_LENGTH:,} characters.")
    start = 0
    while start < len(text):
        word = _WORD.match(text, start)
        if word and _NUMBER.fullmatch(word[0]):
            token = _Token(word[0])
        elif word:
            token = _Token(text[start : _factor_end(text, word.end(), after_word=True)], is_factor=True)
        elif text[start] in "`{":
            token = _Token(text[start : _factor_end(text, start, after_word=False)], is_factor=True)
        else:
            token = _Token(text[start])
        if not token.text.isspace():
            yield token
        start += len(token.text)


def _factor_end(text: str, position: int, *, after_word: bool) -> int:
    """Where the brackets or backticks that open at `position` close. After a word there may be none."""
    if after_word and not text.startswith(("(", "["), position):
        return position
    depth = 0
    for mark in _BRACKETS.finditer(text, position):
        if depth == 0 and mark.start() != position:
            break
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth == 0:
            attribute = _WORD.match(text, mark.end()) if text.startswith(".", mark.end()) else None
            return attribute.end() if attribute else mark.end()
    raise InputError(f"The formula {shortened(text)} cannot be read: {text[position]} is never closed.")


def _check_symbols(tokens: list[_Token]) -> None:
    """Refuse arithmetic among the terms."""
    depth = 0
    symbols = ["+", *(token.symbol for token in tokens), "+"]  # either end counts as a plus
    for k, (before, symbol, after) in enumerate(zip(symbols, symbols[1:], symbols[2:], strict=False)):
        if symbol == "(":
            depth += 1
        elif symbol == ")":
            depth -= 1
        if depth > MAX_DEPTH:
            raise InputError(f"The formula is past the limit of {MAX_DEPTH} levels of brackets.")
        if symbol == "^":
            raise _not_a_power(tokens[k - 1], "^")
        if symbol == after == "*":
            raise _not_a_power(tokens[k - 1], "**")
        if symbol != "." and _NUMBER.fullmatch(symbol):
            _require_intercept(before, symbol, after, depth)
        elif symbol not in ("", "+", "-", "*", ":", "(", ")"):
            raise InputError(f"The operator {symbol!r} is not supported. {ARITHMETIC}, as in I(a / b).")
        if symbol in ("+", "-") and before in ("*", ":"):
            raise InputError(f"A term cannot have a sign. {ARITHMETIC}, as in I(a * -b).")


def _not_a_power(previous: _Token, operator: str) -> InputError:
    base = previous.text if previous.is_factor else "x"
    return InputError(f"{base}{operator}2 and the like are not powers. {ARITHMETIC}: write I({base}**2).")


def _require_intercept(before: str, number: str, after: str, depth: int) -> None:
    """A number may only give or remove the intercept, and inside brackets only give it."""
    is_summand = before in ("+", "-", "(") and after in ("+", "-", ")")
    gives = number == "1" and before != "-"
    stands_outside = depth == 0 and number in ("0", "1")
    if not (is_summand and (gives or stands_outside)):
        raise InputError(
            f"A formula cannot use the number {number[:_SHOWN_DIGITS]} there: + 1 and - 1 only give and remove the "
            f"intercept. {ARITHMETIC}, as in I(2 * x). A column whose name is a number goes in backticks."
        )


def _expanded(text: str, tokens: list[_Token]) -> Terms:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    _check_symbols(tokens)
    by_text = {token.text: read_factor(token.text) for token in dict.fromkeys(tokens) if token.is_factor}
    factors = {f"f{k}": by_text[token.text] for k, token in enumerate(tokens) if token.is_factor}
    skeleton = " ".join(f"f{k}" if token.is_factor else token.text for k, token in enumerate(tokens))
    try:
        tree = DefaultFormulaParser().get_ast(skeleton) if tokens else None
    except FormulaicError:
        tree = None
    if tree is None:
        raise InputError(f"The formula {shortened(text)} cannot be read: a term, an operator or a bracket is missing.")

    # A sum of 500 terms is a tree 500 deep, so it is walked without recursion.
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    found: dict[int, Terms] = {}
    for node in reversed(nodes):
        found[id(node)] = _terms_of(node, [found[id(side)] for side in getattr(node, "args", ())], factors)
        if len(found[id(node)]) > MAX_PARAMETERS + 1:  # the intercept may yet be removed
            raise _too_many_terms()
    return found[id(tree)]


def _keyed(terms: Iterable[Term]) -> Terms:
    keyed: Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
    return keyed


def _terms_of(node: Any, sides: list[Terms], factors: dict[str, Factor]) -> Terms:
    """The terms of a node of formulaic's tree, from those of its operands."""
    if not sides:
        return _keyed([(factors[node.token],) if node.token in factors else ()])
    first = sides[0] if len(sides) == 2 else {}
    last = sides[-1]
    symbol = node.operator.symbol
    if symbol == "+":
        return _keyed([*first.values(), *last.values()])
    if symbol == "-":
        for key, term in last.items():
            if term and key not in first:
                name = ":".join(factor.label for factor in term)
                raise InputError(f"- {name} would remove a term that is not there. {ARITHMETIC}, as in I(a - b).")
        return {key: term for key, term in first.items() if key not in last}

    repeated = sorted(factor.label for factor in frozenset().union(*first) & frozenset().union(*last))
    if repeated:
        name = repeated[0]
        raise InputError(f"{name}{symbol}{name} would mean just {name}. {ARITHMETIC}: write I({name}**2).")
    if len(first) * len(last) > MAX_PARAMETERS + 1:
        raise _too_many_terms()
    products = [left + right for left, right in product(first.values(), last.values())]
    return _keyed(products if symbol == ":" else [*first.values(), *last.values(), *products])
