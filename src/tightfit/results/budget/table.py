"""The budget that users see."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from tightfit.reporting import digits
from tightfit.reporting.columns import json_number
from tightfit.reporting.plots import plot_shares
from tightfit.reporting.summary import Rows, Summary
from tightfit.results.budget.sources import Contribution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COMBINED = "combined"
#: Standard uncertainties are used in further calculations, so they keep a digit more than an expanded one.
SOURCE_DIGITS = digits.UNCERTAINTY_DIGITS + 1
#: This share of a number is only rounding: it is not rounded up for it, and a source that small has cancelled.
ROUNDING_SLACK = 1e-9


class Budget(pd.DataFrame):
    """An uncertainty budget: a DataFrame with a row for each source of error, and last one that is "combined".

    Every row has a `standard_uncertainty`, in the quantity's own unit, and a `share` of the combined variance. The last
    also has the `coverage_factor`, the `expanded_uncertainty` and the `guaranteed_limit`, which is infinite if there is
    none. Both of those are ± about the value. `attrs` holds the `quantity`, its `value`, the `risk`, the names of the
    sources that were `learned` from the readings, and whether the inputs are `outside_range`.

    Example:
        >>> import tightfit as tf
        >>> noise = tf.Gaussian(sd=0.08) + tf.Shared(tf.Gaussian(sd=0.03), name="reference")
        >>> tf.fit("y ~ 1", {"y": [9.9, 10.1, 10.0, 10.0]}, noise=noise).budget("Intercept")
        Uncertainty budget for Intercept
        <BLANKLINE>
        source             type  standard uncertainty    share
        Gaussian(sd=0.08)     B                0.0400   64.0 %
        reference             B                0.0300   36.0 %
        combined                               0.0500  100.0 %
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
        sizes[sizes < ROUNDING_SLACK * sizes.max()] = 0.0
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
        }
        budget = cls(columns, index=pd.Index([*names, COMBINED], name="source"))
        learned = [name for name, source in zip(names, sources, strict=True) if source.is_learned]
        budget.attrs = {"quantity": quantity, "measures": measures, "value": value, "risk": risk, "learned": learned}
        budget.attrs["outside_range"] = outside
        return budget

    def _rows(self) -> Rows:
        rows = [["source", "type", "standard uncertainty", "share"]]
        for name, size, share in zip(self.index, self["standard_uncertainty"], self["share"], strict=True):
            kind = "A" if name in self.attrs["learned"] else "B"
            rows.append(
                [name, "" if name == COMBINED else kind, _rounded_up(size, SOURCE_DIGITS), f"{100 * share:.1f} %"]
            )
        return rows

    def _sentences(self, probability: str) -> list[str]:
        last = self.loc[COMBINED]
        value = self.attrs["value"]
        printed = digits.nearest(
            value, digits.last_place(last["expanded_uncertainty"], value, digits.UNCERTAINTY_DIGITS)
        )
        moved = abs(float(printed) - value)
        guaranteed = f"The guaranteed limit is ± {_rounded_up(last['guaranteed_limit'] + moved)}."
        if not self.attrs["risk"]:
            return [
                f"The value is {printed}. {guaranteed}",
                "The errors have limits and no distribution. Each source's part of the guaranteed limit is divided by "
                "√3, as for a rectangular distribution. No probability is claimed.",
            ]
        expanded = _rounded_up(last["expanded_uncertainty"] + moved)
        sentences = [
            f"The value is {printed}, with an expanded uncertainty of {expanded} "
            f"(k = {last['coverage_factor']:.2f}{probability})."
        ]
        if np.isfinite(last["guaranteed_limit"]):
            sentences.append(guaranteed)
        kinds = "A size of type A was learned from the readings, and one of type B was stated."
        return [" ".join(sentences), kinds] if self.attrs["learned"] else [" ".join(sentences)]

    def summary(self, *, with_probability: bool = True) -> Summary:
        """The heading, the table and the sentences, as text. A report states the coverage probability elsewhere."""
        probability = f", coverage probability {digits.percent(self.attrs['risk'])}" if with_probability else ""
        sentences = self._sentences(probability)
        if self.attrs.get("outside_range"):
            sentences.append("This lies outside the calibrated range, where nothing has checked the model.")
        return Summary([f"Uncertainty budget for {self.attrs['quantity']}"], self._rows(), sentences)

    @property
    def is_whole(self) -> bool:
        """Whether it still has what `of` gave it. A user may have changed it in place."""
        needed = {"standard_uncertainty", "share", "coverage_factor", "expanded_uncertainty", "guaranteed_limit"}
        return "quantity" in self.attrs and COMBINED in self.index and needed == set(self.columns)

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
        sources = [
            {"name": name, "type": "A" if name in self.attrs["learned"] else "B", **row.to_dict()}
            for name, row in self.iloc[:-1, :2].iterrows()
        ]
        combined = {name: json_number(size) for name, size in self.loc[COMBINED].drop("share").items()}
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
        sizes = [_rounded_up(size, SOURCE_DIGITS) for size in sources["standard_uncertainty"]]
        return plot_shares(list(sources.index), sources["share"].to_numpy(), sizes, ax)

    def __repr__(self) -> str:
        return self.summary().text() if self.is_whole else super().__repr__()

    def _repr_html_(self) -> str | None:
        return self.summary().html() if self.is_whole else super()._repr_html_()


def _rounded_up(size: float, shown: int = digits.UNCERTAINTY_DIGITS) -> str:
    return digits.at_least(size * (1 - ROUNDING_SLACK), shown)


def _distinct(names: Sequence[str]) -> list[str]:
    """A name that has been used gets a number."""
    seen = Counter([COMBINED])
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct
