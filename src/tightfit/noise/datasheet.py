"""An error limit as a datasheet states it."""

import re
from dataclasses import KW_ONLY, dataclass

import numpy as np

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats
from tightfit.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(
    rf"\s*(?P<size>{_NUMBER})\s*(?:(?P<share>%|ppm)\s*(?:of\s+)?(?:(?P<reading>reading|rdg|rd|value)|"
    rf"(?P<span>{_NUMBER})?\s*(?P<range>range|rng|full scale|fs)?)|"
    rf"(?P<counts>counts?|digits?|dgts?|lsd|lsb)(?:\s+of\s+(?P<step>{_NUMBER}))?)?\s*(?:\+(?=.)|$)"
)


@dataclass(frozen=True)
class Datasheet:
    """A bound such as "0.05 % of reading + 2 counts", for use as `Uniform(bound=Datasheet(...))`.

    The terms are "% of reading" and "% of range" (or ppm), "counts" or "digits", and plain numbers in the
    unit of the readings. "% of 10" and "counts of 0.001" state the range and the count in place.

    Attributes:
        text: the terms, joined by +.
        range: the full scale.
        step: the value of one count. In a file it defaults to each reading's last printed digit.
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
        self._terms()

    def _terms(self) -> tuple[float, float, float]:
        """The share of the reading, the counts of unknown size, and the fixed part."""
        text = re.sub(r"^(±|\+/?-)?\s*\(?|\)$", "", str(self.text).strip().lower())
        share = counts = fixed = 0.0
        position = 0
        while position < len(text) or not position:
            term = _TERM.match(text, position)
            if term is None:
                raise InputError(
                    f"Cannot read {text[position:]!r} in the datasheet limit. Write terms such as "
                    '"0.05 % of reading + 0.01 % of 10 + 2 counts + 0.003", with plain numbers in the readings\' unit.'
                )
            size, position = float(term["size"]) * {"%": 1e-2, "ppm": 1e-6, None: 1.0}[term["share"]], term.end()
            if term["reading"]:
                share += size
            elif term["share"]:
                if not (term["span"] or (term["range"] and self.range)):
                    raise InputError(f'{term[0].strip(" +")!r} of what? Write "of reading", or the range, as "of 10".')
                fixed += size * float(term["span"] or self.range or 0)
            elif term["counts"] and not (term["step"] or self.step):
                counts += size
            else:
                fixed += size * (float(term["step"] or self.step or 0) if term["counts"] else 1.0)
        return share, counts, fixed

    @property
    def needs_digits(self) -> bool:
        """Whether a count is the last printed digit."""
        return self._terms()[1] > 0

    def largest_reading(self, values: Floats, steps: Floats | None = None) -> Floats:
        """The largest size that a reading can have, if its true value has this size."""
        return (values + self.bound(np.zeros(len(values)), steps)) / max(1 - self._terms()[0], 1e-9)

    def bound(self, readings: Floats, steps: Floats | None = None) -> Floats:
        """The bound on each reading. `steps` are their last printed digits."""
        share, counts, fixed = self._terms()
        if counts and steps is None:
            raise InputError(f"The value of a count in {self.text!r} is not known. Give step=.")
        return (share * np.abs(readings) + fixed + (0.0 if steps is None else counts * steps)) * (1 + 8 * EPS)
