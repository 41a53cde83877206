"""One line of an error budget, once it has met the rows. Fits, later readings and budgets all read a list of these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from tightfit._utils.arrays import Floats, Ints
from tightfit._utils.labels import printable
from tightfit.likelihoods.addition import added
from tightfit.likelihoods.base import ZERO_WIDTH_SHARE, Likelihood
from tightfit.likelihoods.covariance import Covariance, standard_deviations
from tightfit.likelihoods.scaled import scaled
from tightfit.likelihoods.shared import SharedLikelihood
from tightfit.noise.base import Noise
from tightfit.noise.outputs import ByOutput
from tightfit.noise.shared import Shared


@dataclass(frozen=True, eq=False)
class Source:
    """One source of error in each of `count` rows.

    Attributes:
        name: what a budget calls it.
        noise: its distribution, its size and any groups, with numbers for all of them.
        input: the input that it enters at; None if it enters at the reading.
        slopes: what carries an input's error over to each reading, once that is known.
        learned_size: what a size that was not stated has been found to be. Only `sd` and its users allow for it.
        is_repeated: whether later readings are said to have the very same draws.
    """

    name: str
    noise: Noise
    count: int
    input: str | None = None
    slopes: Floats | None = None
    learned_size: Floats | float = 1.0
    is_repeated: bool = False

    @cached_property
    def error(self) -> Likelihood:
        """Its distribution, in the unit of what it enters at."""
        error = self.noise.likelihood(self.count)
        return error.with_known_shape() if self.is_repeated and isinstance(error, SharedLikelihood) else error

    @cached_property
    def likelihood(self) -> Likelihood:
        """Its distribution as it shows in the readings."""
        return self.error if self.slopes is None else scaled(self.name, self.error, self.slopes)

    @property
    def shared(self) -> SharedLikelihood | None:
        """Its likelihood, if rows have draws in common."""
        return self.likelihood if isinstance(self.likelihood, SharedLikelihood) else None

    @property
    def is_stated(self) -> bool:
        """Whether nothing of it has to be learned from the readings."""
        return self.error.is_stated

    @property
    def stays_whole(self) -> bool:
        """Whether it is a shared error that the residuals are not allowed to measure."""
        return self.shared is not None and not self.shared.has_known_shape

    @property
    def is_further_parameter(self) -> bool:
        """Whether a guarantee may take it as one bounded draw for several rows."""
        return self.shared is not None and self.shared.is_bounded and not self.shared.each_row

    def of_rows(self, rows: Ints) -> Self:
        """The same in some of the rows."""
        slopes = None if self.slopes is None else self.slopes[rows]
        return replace(self, noise=self.noise.of_rows(rows, self.count), count=len(rows), slopes=slopes)

    @cached_property
    def sd(self) -> Floats:
        """Each row's factor on a variable with a variance of 1. That of a shared error has a sign."""
        if self.shared is None:
            return self.learned_size * standard_deviations(self.likelihood)
        each = self.shared.each
        standard = np.divide(standard_deviations(each), each.size, out=np.zeros(each.count), where=each.size > 0)
        return self.learned_size * self.shared.factors * standard

    def loadings(self, weights: Floats) -> Floats:
        """The factor on each independent variable in weights @ errors. Their squares add up to its variance."""
        if self.shared is not None:
            return np.bincount(self.shared.groups, self.sd * weights).astype(float)
        root = self.likelihood.root
        return self.sd * weights if root is None else weights @ root

    def expected(self, weights: Floats) -> Floats:
        """Its covariance times `weights`: its best linear prediction, if they are the weighted residuals."""
        loadings = self.loadings(weights)
        if self.shared is not None:
            return self.sd * loadings[self.shared.groups]
        root = self.likelihood.root
        return self.sd * loadings if root is None else root @ loadings


def sources_of(noise: Noise, count: int, stated: Noise | None = None, input: str | None = None) -> list[Source]:
    """A source for each part of a noise model whose sizes are numbers. They are named as the user `stated` them."""
    # A shared error keeps its name when its columns are looked up. The others keep their order.
    names = iter([part.source_name for part in (stated or noise).parts if not isinstance(part, Shared)])
    prefix = "" if input is None else f"input {printable(input)}: "
    sources = []
    for part in noise.parts:
        name = part.budget_name if isinstance(part, Shared) else next(names, part.source_name)
        sources.append(Source(prefix + name, part, count, input))
    return sources


def total_likelihood(sources: Sequence[Source]) -> Likelihood:
    """That of their sum in the readings."""
    if len(sources) == 1:
        return sources[0].likelihood
    if isinstance(outputs := sources[0].noise, ByOutput):
        return outputs.joint([total_likelihood(own) for own in sources_by_output(sources)])
    name = " + ".join(repr(source.noise) if source.input is None else source.name for source in sources)
    return added(name, [source.likelihood for source in sources])


def sources_by_output(sources: Sequence[Source]) -> list[list[Source]]:
    """If the first is `ByOutput`: each output's own noise, and any other sources that reach its rows."""
    outputs = cast(ByOutput, sources[0].noise)
    found = []
    for noise, block in zip(outputs.noises, outputs.blocks, strict=True):
        rows = np.arange(block.start, block.stop)
        reaching = [one.of_rows(rows) for one in sources[1:] if one.slopes is None or one.slopes[rows].any()]
        found.append([*sources_of(noise, len(rows)), *reaching])
    return found


def total_covariance(sources: Sequence[Source]) -> Covariance:
    """That of their sum in the readings. A row with no error counts as far more exact than any other."""
    effects = [(source.shared, source.sd) for source in sources if source.shared is not None]
    roots = [source.likelihood.root for source in sources if source.likelihood.root is not None]
    own = [source.sd for source in sources if source.shared is None and source.likelihood.root is None]
    sd = np.hypot.reduce([np.zeros(sources[0].count), *own], axis=0)
    largest = max(sd.max(), *(np.abs(root).max() for root in roots), 0.0)
    return Covariance(np.maximum(sd, ZERO_WIDTH_SHARE * (largest or 1.0)), effects, roots)
