"""An error limit as a datasheet states it."""

import re
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import FEW_ROUNDINGS, Floats
from tightfit.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(
    rf"""\s* (?P<size>{_NUMBER}) \s*
    (?:
        (?P<share>%|ppm) \s* (?:of\s+)?
        (?: (?P<reading>reading|rdg|rd|value) | (?P<span>{_NUMBER})? \s* (?P<range>range|rng|full\ scale|fs)? )
      | (?P<counts>counts?|digits?|dgts?|lsd|lsb) (?:\s+of\s+(?P<step>{_NUMBER}))?
    )?
    \s* (?:\+(?=.)|$)""",
    re.VERBOSE,
)
_SIGN_AND_BRACKETS = re.compile(r"^(±|\+/?-)?\s*\(?|\)$")
_SHARES = {"%": 1e-2, "ppm": 1e-6}
#: A share of the reading of 100 % or more would leave no limit on the reading itself. This much stands in for the rest.
LEAST_REMAINDER = 1e-9


@dataclass
class _Terms:
    """The limit is share · |reading| + counts · (the last printed digit) + fixed."""

    share: float = 0.0
    counts: float = 0.0
    fixed: float = 0.0


@dataclass(frozen=True)
class Datasheet:
    """A limit such as "0.05 % of reading + 2 counts", for use as `Learned(bound=Datasheet(...))`.

    Args:
        text: the terms, joined by +. They are "% of reading" and "% of range" (or ppm), "counts" or "digits", and
            plain numbers in the unit of the readings. "% of 10" and "counts of 0.001" state the range and the count
            in place.
        range: the full scale.
        step: the value of one count. In a file it defaults to each reading's last printed digit.

    Example:
        >>> import tightfit as tf
        >>> tf.Datasheet("1 % of reading + 2 counts", step=0.01).bound([10.0]).round(6).tolist()
        [0.12]
    """

    text: str
    _: KW_ONLY
    range: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        for name in ("range", "step"):
            value = getattr(self, name)
            if value is not None and not checks.vector(value, name, 1, "instrument")[0] > 0:
                raise InputError(f"{name} must be above 0, not {value!r}.")
        _ = self._terms  # refuses a text that cannot be read

    @cached_property
    def _terms(self) -> _Terms:
        text = _SIGN_AND_BRACKETS.sub("", str(self.text).strip().lower())
        terms = _Terms()
        position = 0
        while True:
            term = _TERM.match(text, position)
            if term is None:
                raise InputError(
                    f"Cannot read {text[position:]!r} in the datasheet limit. Write terms such as "
                    '"0.05 % of reading + 0.01 % of 10 + 2 counts + 0.003", with plain numbers in the readings\' unit.'
                )
            self._add(term, terms)
            position = term.end()
            if position == len(text):
                return terms

    def _add(self, term: re.Match[str], terms: _Terms) -> None:
        size = float(term["size"])
        if term["reading"]:
            terms.share += size * _SHARES[term["share"]]
        elif term["share"]:
            span = term["span"] or (term["range"] and self.range)
            if not span:
                raise InputError(f'{term[0].strip(" +")!r} of what? Write "of reading", or the range, as "of 10".')
            terms.fixed += size * _SHARES[term["share"]] * float(span)
        elif not term["counts"]:
            terms.fixed += size
        elif step := term["step"] or self.step:
            terms.fixed += size * float(step)
        else:
            terms.counts += size

    @property
    def share_of_reading(self) -> float:
        """The part of the limit that grows with the reading, as a share of it."""
        return self._terms.share

    @property
    def needs_digits(self) -> bool:
        """Whether a count is the last printed digit."""
        return self._terms.counts > 0

    def largest_reading(self, values: Floats, steps: Floats | None = None) -> Floats:
        """The largest size that a reading can have, if its true value has this size."""
        return (values + self.bound(np.zeros(len(values)), steps)) / max(1 - self._terms.share, LEAST_REMAINDER)

    def bound(self, readings: Floats, steps: Floats | None = None) -> Floats:
        """The limit on the error of each reading, rounded up.

        Args:
            readings: what the instrument showed.
            steps: their last printed digits, if the text has counts of no stated size.

        Returns:
            One limit for each reading.

        Example:
            >>> import tightfit as tf
            >>> tf.Datasheet("1 % of reading + 0.02").bound([1.0, 10.0]).round(6).tolist()
            [0.03, 0.12]
        """
        terms = self._terms
        if terms.counts and steps is None:
            raise InputError(f"The value of a count in {self.text!r} is not known. Give step=.")
        counted = 0.0 if steps is None else terms.counts * steps
        return (terms.share * np.abs(readings) + terms.fixed + counted) * (1 + FEW_ROUNDINGS)
