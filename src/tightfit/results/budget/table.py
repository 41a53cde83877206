"""The budget that users see, as EA-4/02 lays it out. It is built from plain numbers, whatever they came from."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tightfit.reporting import digits
from tightfit.reporting.columns import json_number
from tightfit.reporting.plots import plot_shares
from tightfit.reporting.summary import Rows, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COMBINED = "combined"
#: Standard uncertainties are used in further calculations, so they keep a digit more than an expanded one.
SOURCE_DIGITS = digits.UNCERTAINTY_DIGITS + 1
#: A source with under this share of the largest contribution has cancelled, and only rounding is left of it.
CANCELLED = 1e-9
#: With more degrees of freedom than this, Student's factor is the normal one to the digits that are printed.
MANY_DEGREES = 9999
#: The columns that every budget has.
COLUMNS = (
    *("standard_uncertainty", "share", "coverage_factor", "expanded_uncertainty", "guaranteed_limit"),
    *("estimate", "distribution", "source_uncertainty", "sensitivity", "contribution", "degrees_of_freedom"),
)
CAPTIONS = (
    *("source", "type", "estimate", "distribution", "standard uncertainty", "sensitivity coefficient"),
    *("contribution", "degrees of freedom", "share"),
)
#: A terminal has no room to wrap the captions, so there they are the GUM's symbols.
SYMBOLS = {"standard uncertainty": "u", "sensitivity coefficient": "c", "degrees of freedom": "dof"}


@dataclass(frozen=True)
class Contribution:
    """One line of a budget.

    Attributes:
        name: the source of error, in plain words.
        distribution: its shape, such as "rectangular".
        source_uncertainty: its standard uncertainty, in its own unit.
        sensitivity: what turns that into the unit of the quantity.
        degrees_of_freedom: finite if its size was learned from the readings, which is a type A evaluation.
        estimate: its expected value.
    """

    name: str
    distribution: str
    source_uncertainty: float
    sensitivity: float = 1.0
    degrees_of_freedom: float = math.inf
    estimate: float = 0.0

    @property
    def uncertainty(self) -> float:
        """Its part of the quantity's standard uncertainty."""
        return abs(self.sensitivity) * self.source_uncertainty


def effective_degrees(sources: Sequence[Contribution]) -> float:
    """By the Welch–Satterthwaite formula (JCGM 100:2008, G.4.1).

    Sizes with equal degrees of freedom count as one estimate, as those of a fit's scatter and a new reading's are.
    """
    combined = math.hypot(*(source.uncertainty for source in sources)) or 1.0
    shares: dict[float, float] = defaultdict(float)
    for source in sources:
        shares[source.degrees_of_freedom] += (source.uncertainty / combined) ** 2
    doubt = sum(share**2 / degrees for degrees, share in shares.items())
    return 1 / doubt if doubt else math.inf


class PrintedResult(NamedTuple):
    """A result as it is printed. The factor times the standard uncertainty gives the expanded one, digit for digit."""

    value: str
    expanded: str
    factor: str
    standard: str

    @classmethod
    def of(cls, value: float, expanded: float, standard: float) -> Self:
        """The expanded uncertainty is rounded up, so the factor may be a little above the one that it came from."""
        printed, half = digits.with_uncertainty(value, expanded)
        combined = digits.significant(standard, SOURCE_DIGITS)
        factor = float(half) / float(combined) if standard else math.nan
        return cls(printed, half, f"{factor:.2f}", combined)


class Budget(pd.DataFrame):
    """An uncertainty budget: a DataFrame with a row for each source of error, and last one that is "combined".

    A source has an `estimate`, a `distribution`, a `source_uncertainty` in its own unit, a `sensitivity` and its
    `degrees_of_freedom`. Its `contribution`, which is also its `standard_uncertainty`, is in the quantity's unit, and
    its `share` is of the combined variance. The last row also has the `coverage_factor`, the `expanded_uncertainty`
    and the `guaranteed_limit`, which is infinite if there is none. Both of those are ± about the value. `attrs` holds
    the `quantity`, its `value`, the `risk`, the names of the sources that were `learned` from the readings, and
    whether the inputs are `outside_range`.

    Example:
        >>> import tightfit as tf
        >>> noise = tf.Gaussian(sd=0.08) + tf.Shared(tf.Gaussian(sd=0.03), name="reference")
        >>> tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=noise).budget("Intercept")
        Uncertainty budget for Intercept
        <BLANKLINE>
        source         type  estimate  distribution       u      c  contribution  dof    share
        repeatability     B         0        normal  0.0800  0.500        0.0400    ∞   64.0 %
        reference         B         0        normal  0.0300   1.00        0.0300    ∞   36.0 %
        combined               10.000                                     0.0500    ∞  100.0 %
        ...
    """

    @classmethod
    def of(
        cls,
        quantity: str,
        measures: str | None,
        sources: Sequence[Contribution],
        limits: pd.Series,
        risk: float,
        outside: bool,
    ) -> Self:
        """From the sources, and the quantity's row in a table of limits. It has the unit of what it `measures`."""
        value = float(limits["value"])
        sizes = np.array([source.uncertainty for source in sources])
        sizes[sizes < CANCELLED * sizes.max(initial=0.0)] = 0.0
        combined = float(np.hypot.reduce(sizes, initial=0.0))
        expanded = float(max(limits["upper"] - value, value - limits["lower"]))
        guaranteed = float(max(limits["worst_upper"] - value, value - limits["worst_lower"]))
        blanks = [np.nan] * len(sources)
        names = _distinct([source.name for source in sources])
        columns = {
            "standard_uncertainty": [*sizes, combined],
            "share": [*(sizes / (combined or 1.0)) ** 2, 1.0],
            "coverage_factor": [*blanks, expanded / combined if combined else np.nan],
            "expanded_uncertainty": [*blanks, expanded],
            "guaranteed_limit": [*blanks, guaranteed],
            "estimate": [*(source.estimate for source in sources), value],
            "distribution": [*(source.distribution for source in sources), ""],
            "source_uncertainty": [*(source.source_uncertainty for source in sources), np.nan],
            "sensitivity": [*np.where(sizes > 0, [source.sensitivity for source in sources], 0.0), np.nan],
            "contribution": [*sizes, combined],
            "degrees_of_freedom": [*(source.degrees_of_freedom for source in sources), effective_degrees(sources)],
        }
        budget = cls(columns, index=pd.Index([*names, COMBINED], name="source"))
        learned = [name for name, source in zip(names, sources, strict=True) if source.degrees_of_freedom < math.inf]
        budget.attrs = {"quantity": quantity, "measures": measures, "value": value, "risk": risk, "learned": learned}
        budget.attrs["outside_range"] = outside
        return budget

    @property
    def printed(self) -> PrintedResult:
        """The value and its uncertainties, as text that is rounded as a certificate states them."""
        last = self.loc[COMBINED]
        return PrintedResult.of(self.attrs["value"], last["expanded_uncertainty"], last["contribution"])

    def _rows(self) -> Rows:
        rows = [list(CAPTIONS)]
        for name, row in zip(self.index, self.to_dict("records"), strict=True):
            own = ["", self.printed.value, "", "", ""]
            if name != COMBINED:
                estimate = digits.shortest(row["estimate"])
                if len(estimate) > digits.WRITTEN_DIGITS:  # it was computed, and not stated
                    place = digits.last_place(row["source_uncertainty"], row["estimate"], SOURCE_DIGITS)
                    estimate = digits.nearest(row["estimate"], place)
                kind = "A" if name in self.attrs["learned"] else "B"
                own = [kind, estimate, row["distribution"], _size(row["source_uncertainty"]), _size(row["sensitivity"])]
            degrees = _degrees(row["degrees_of_freedom"])
            rows.append([name, *own, _size(row["contribution"]), degrees, f"{100 * row['share']:.1f} %"])
        return rows

    def _sentences(self, probability: str, unit: str) -> list[str]:
        last = self.loc[COMBINED]
        printed = self.printed
        limit = last["guaranteed_limit"] + abs(float(printed.value) - self.attrs["value"])
        limit = digits.at_least(limit * (1 - digits.ONLY_ROUNDING), digits.UNCERTAINTY_DIGITS)
        guaranteed = f"The guaranteed limit is ± {limit}{unit}."
        if not self.attrs["risk"]:
            return [
                f"The value is {printed.value}{unit}. {guaranteed}",
                "The errors have limits and no distribution. Each source's part of the guaranteed limit is divided by "
                "√3, as for a rectangular distribution. No probability is claimed.",
            ]
        factor = f" (k = {printed.factor}{probability})" if last["standard_uncertainty"] else ""
        sentences = [
            f"The value is {printed.value}{unit}, with an expanded uncertainty of {printed.expanded}{unit}{factor}."
        ]
        if (exact := f"{last['coverage_factor']:.2f}") != printed.factor:
            sentences.append(f"Before that is rounded up, the coverage factor is {exact}.")
        if np.isfinite(last["guaranteed_limit"]):
            sentences.append(guaranteed)
        kinds = "A size of type A was learned from the readings, and one of type B was stated."
        return [" ".join(sentences), kinds] if self.attrs["learned"] else [" ".join(sentences)]

    def summary(self, *, with_probability: bool = True, unit: str | None = None) -> Summary:
        """The heading, the table and the sentences, as text. A report states the coverage probability elsewhere."""
        probability = f", coverage probability {digits.percent(self.attrs['risk'])}" if with_probability else ""
        sentences = self._sentences(probability, f" {unit}" if unit else "")
        if self.attrs.get("outside_range"):
            sentences.append("This lies outside the calibrated range, where nothing has checked the model.")
        return Summary([f"Uncertainty budget for {self.attrs['quantity']}"], self._rows(), sentences)

    @property
    def is_whole(self) -> bool:
        """Whether it still has what `of` gave it. A user may have changed it in place."""
        return "quantity" in self.attrs and COMBINED in self.index and set(COLUMNS) == set(self.columns)

    def record(self) -> dict[str, Any]:
        """The budget in plain types, ready for strict JSON: what is infinite is None.

        Returns:
            Dicts, lists, texts and numbers.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=tf.Gaussian(sd=0.1))
            >>> fit.budget("Intercept").record()["quantity"]
            'Intercept'
        """
        overall = ["coverage_factor", "expanded_uncertainty", "guaranteed_limit"]
        sources = [
            {"name": name, "type": "A" if name in self.attrs["learned"] else "B"}
            | {key: cell if isinstance(cell, str) else json_number(cell) for key, cell in row.items()}
            for name, row in self.iloc[:-1].drop(columns=overall).iterrows()
        ]
        last = self.loc[COMBINED]
        combined = {name: json_number(last[name]) for name in ("standard_uncertainty", *overall, "degrees_of_freedom")}
        return {name: self.attrs[name] for name in ("quantity", "value", "risk")} | {"sources": sources, **combined}

    def plot(self, ax: Any = None) -> "Axes":
        """Draw each source's share as a bar.

        Args:
            ax: matplotlib axes; new ones by default.

        Returns:
            The axes.

        Example:
            >>> import tightfit as tf
            >>> tf.fit("y ~ 1", {"y": [9.9, 10.1]}, noise=tf.Gaussian(sd=0.1)).budget("Intercept").plot().get_xlabel()
            'share of the variance (%)'
        """
        sources = self.iloc[:-1]
        sizes = [_size(size) for size in sources["standard_uncertainty"]]
        return plot_shares(list(sources.index), sources["share"].to_numpy(), sizes, ax)

    def __repr__(self) -> str:
        if not self.is_whole:
            return super().__repr__()
        shown = self.summary()
        header = [SYMBOLS.get(caption, caption) for caption in CAPTIONS]
        return Summary(shown.heading, [header, *shown.rows[1:]], shown.sentences).text()

    def _repr_html_(self) -> str | None:
        return self.summary().html() if self.is_whole else super()._repr_html_()


def _size(size: float) -> str:
    return digits.significant(size, SOURCE_DIGITS)


def _degrees(degrees: float) -> str:
    """Rounded down, as the GUM does."""
    return "∞" if degrees > MANY_DEGREES else str(math.floor(degrees * (1 + digits.ONLY_ROUNDING)))


def _distinct(names: Sequence[str]) -> list[str]:
    """A name that has been used gets a number."""
    seen = Counter([COMBINED])
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct
