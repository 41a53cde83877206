"""The independent unknowns that quantities are made of: draws of errors, and the parameters of fits.

Each has a `key`, and two with the same key are one unknown, whichever file or process they come from. That alone gives
correlation, cancellation and traceability; see Hall (2006), Metrologia 43, L56.
"""

import hashlib
import math
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from tightfit._utils.arrays import EPS, SQUARED_WIDTH_OVER_VARIANCE, TINY, Floats, Ints, robust_sd, safe_lengths
from tightfit.errors import InputError
from tightfit.estimation.bands.limits import Bands
from tightfit.estimation.bands.quantities import Limits
from tightfit.estimation.cloud import agreed_draws
from tightfit.estimation.tradeoff import USUAL_RISK
from tightfit.likelihoods.base import Likelihood
from tightfit.noise import Bounded, Density, Gaussian, Noise, Uniform
from tightfit.noise.source import Source
from tightfit.posteriors.best_fit import Influence
from tightfit.posteriors.derived import merged_root
from tightfit.posteriors.feasible.base import ParameterSet
from tightfit.posteriors.feasible.projection import padded
from tightfit.posteriors.further import MOST_AVERAGED, FurtherErrors
from tightfit.posteriors.planner import set_of
from tightfit.posteriors.shared import Split, shared_moves, splits, with_room_for
from tightfit.results.budget.lines import plain_name
from tightfit.results.model import Model
from tightfit.results.solution import Solution
from tightfit.sampling.draws import CHAINS, Sampler

#: How the key of a shared error begins if the user gave it no id.
NO_ID = "no id:"
#: The hexadecimal digits of a digest that are kept. Two of 2⁶⁰ values do not meet by chance.
KEY_DIGITS = 15
#: Sizes within this share of each other are the same, so that 0.1 / 2 is 0.05.
SAME_SIZE = 1e-9
#: The ratio of a rectangular distribution's limit to its standard deviation.
RECTANGULAR = math.sqrt(SQUARED_WIDTH_OVER_VARIANCE) / 2


def digest(*parts: object) -> str:
    """A short text that differs if any of the parts does."""
    found = hashlib.sha256()
    for part in parts:
        found.update(np.ascontiguousarray(part).tobytes() if isinstance(part, np.ndarray) else str(part).encode())
        found.update(b"\0")
    return found.hexdigest()[:KEY_DIGITS]


def new_key() -> str:
    """For an error that is like no other."""
    return uuid.uuid4().hex


def draw_numbers(labels: Iterable[str]) -> Ints:
    """A number for each label of a group, which is the same in every fit. A whole number stands for itself."""
    whole = [label or "0" for label in labels]
    is_own = [text.isascii() and text.isdecimal() and text == str(int(text)) and int(text) < 2**63 for text in whole]
    return np.array([int(text) if own else int(digest(text), 16) for text, own in zip(whole, is_own, strict=True)])


@dataclass(frozen=True, eq=False)
class Variable:
    """Any number of independent, standardised draws of one error.

    Attributes:
        key: its identity.
        name: what the noise model calls it.
        label: what a budget calls it.
        noise: the error of one row, with numbers for its sizes.
        is_sized: whether all its rows have that size. If not, only its kind is compared with that of its key's others.
        is_shared: whether it was stated as a `Shared` error.
        mean_of: each draw is the mean of so many.
        fit: the one that learned its size, if that was not stated.
        lacks_groups: it is drawn for groups of later readings, and nothing says which of them are in one group.
    """

    key: str
    name: str
    label: str
    noise: Noise
    is_sized: bool = True
    is_shared: bool = False
    mean_of: int = 1
    fit: "Calibration | None" = None
    lacks_groups: bool = False

    @classmethod
    def of(cls, source: Source, key: str, **others: Any) -> "Variable":
        """For a source, as it was stated: before any slopes carried it over to the readings."""
        noise = source.noise.drawn if source.is_stated else source.noise
        one_row = noise
        if noise.by_row:
            one_row = noise.of_row(int(noise.likelihood(source.count).size.argmax()), source.count)
        name = source.noise.source_name
        return cls(key, name, plain_name(source), one_row, not noise.by_row, bool(source.shared), **others)

    @cached_property
    def error(self) -> Likelihood:
        """That of one row."""
        return self.noise.likelihood(1)

    @property
    def is_random(self) -> bool:
        """Whether it has a distribution, and not only limits."""
        return self.error.has_distribution

    @property
    def limits(self) -> tuple[float, float]:
        """Those of a draw, rounded outward."""
        low, high = self.error.standardise(np.array([self.error.low, self.error.high]))[:, 0]
        return low * (1 + 4 * EPS), high * (1 + 4 * EPS)

    @cached_property
    def sd(self) -> float:
        """That of a draw. Limits alone stand for a rectangular distribution, as in the GUM."""
        if self.fit is not None:
            return self.fit.learned_sd(self)
        if not self.is_random:
            return 1 / RECTANGULAR if self.error.is_bounded else np.inf
        size = float(self.error.size[0])
        return float(self.error.sd[0]) / size / self.mean_of**0.5 if size else 0.0

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws of a stated error. Those of limits alone serve only for a standard uncertainty."""
        if not self.is_random:
            return rng.uniform(-1, 1, count)
        averaged = min(self.mean_of, MOST_AVERAGED)
        total = self.error.new_errors(count * averaged, rng, _needs_no_fit)
        if averaged == 1:
            return total
        mean = total.reshape(averaged, count).mean(axis=0)
        return mean * (averaged / self.mean_of) ** 0.5 if np.isfinite(self.sd) else mean

    def require_like(self, other: "Variable") -> None:
        """Refuse another statement of the same error, unless the two agree."""
        own, theirs = self.error, other.error
        sizes = [own.size[0], own.center[0]], [theirs.size[0], theirs.center[0]]
        agree = np.allclose(*sizes, rtol=SAME_SIZE, atol=0) or not (self.is_sized and other.is_sized)
        if not (agree and self.noise.is_like(other.noise)):
            raise InputError(
                f"The shared error with id={self.key!r} is {self.noise} in one place and {other.noise} in another. "
                "One error has one size. State it alike, or give the two different ids."
            )


def _needs_no_fit(function: object) -> Floats:
    raise AssertionError("a stated error needs no residuals")


def require_agreement(variables: Iterable[Variable]) -> None:
    """Refuse errors of which it is not clear whether they are one."""
    by_key: dict[str, Variable] = {}
    by_name: dict[str, set[str]] = {}
    for variable in variables:
        first = by_key.setdefault(variable.key, variable)
        if first is not variable:
            first.require_like(variable)
        if variable.is_shared:
            by_name.setdefault(variable.name, set()).add(variable.key)
    for name, keys in by_name.items():
        if len(keys) > 1 and any(key.startswith(NO_ID) for key in keys):
            raise InputError(
                f"Two of these results have a shared error named {name!r}. Is it the same error? If it is, give both "
                "the same id, as in Shared(..., id='PRT-3'). If not, give them different ids or names. Either guess "
                "could make the limits too tight."
            )


class Fitted(Protocol):
    """What a quantity needs of a `Fit`."""

    model: Model
    solution: Solution

    def data_digest(self) -> str: ...
    def to_plain(self) -> dict[str, Any]: ...


class SharedMove(NamedTuple):
    """The draws of a variable with these `numbers`, each within `limits`, add matrix @ draws to a fit's parameters."""

    variable: Variable
    numbers: Ints
    matrix: Floats
    limits: tuple[float, float] = (-np.inf, np.inf)


class OwnDraws(NamedTuple):
    """Draws of a fit before shared errors move it: equally many from each chain, one chain after another."""

    sampler: Sampler
    points: Floats
    params: Floats


class Calibration:
    """The parameters of a fit, as a part that is its own plus the `moves` of the shared errors that stay whole."""

    def __init__(self, fit: Fitted) -> None:
        self.fit = fit
        self.params = fit.solution.params
        self.posterior = fit.model.problem.posterior
        self.is_random = self.posterior.has_distribution
        #: The same result from the same rows of the same file is the same calibration. A saved fit keeps all of these.
        box = fit.solution.estimate
        file = fit.solution.settings.given.get("File")
        self.key = digest(fit.model.title, fit.data_digest(), file, self.params, box.lower, box.upper)
        self._drawn: tuple[object, OwnDraws] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("fit", "params", "posterior", "is_random", "key")} | {
            "_drawn": None
        }

    def variable_of(self, source: Source) -> Variable:
        """That of one of its shared errors."""
        return Variable.of(source, self.key_of(source))

    def key_of(self, source: Source) -> str:
        """The id of one of its shared errors, or else a key that is this fit's alone."""
        return source.noise.id or f"{NO_ID}{digest(self.key, source.noise.source_name)}"

    @cached_property
    def shared(self) -> list[Variable]:
        """Every shared error that the user could have given an id."""
        sources = () if self.posterior.measurement is None else self.posterior.measurement.sources
        stated = [one for one in sources if one.shared and one.is_stated and not one.shared.within_limits]
        return [self.variable_of(source) for source in stated]

    @cached_property
    def _splits(self) -> Sequence[Split]:
        if self.is_random:
            return shared_moves(self.posterior.density)
        sources = () if self.posterior.measurement is None else self.posterior.sources
        whole = [source for source in sources if source.stays_whole]
        return splits(self.posterior.best_fit, whole) if whole else []

    @cached_property
    def moves(self) -> list[SharedMove]:
        """One for each shared error that stays whole."""
        found = []
        for split in self._splits:
            numbers = draw_numbers(split.error.labels)
            found.append(SharedMove(self.variable_of(split.source), numbers, -split.moves, split.error.standard_limits))
        stated = self.fit.model.stated_noise
        for part in (part for noise in (stated if isinstance(stated, tuple) else [stated]) for part in noise.parts):
            if part.id and not any(move.variable.key.startswith(part.id) for move in found):
                raise InputError(f"A fit of this kind cannot tell a quantity what the error with id={part.id!r} adds.")
        return found

    @cached_property
    def _own_bands(self) -> Bands:
        bands = self.fit.solution.bands
        density, names = self.posterior.density.without_shared()
        if not names and bands.posterior is self.posterior:
            return bands
        return Bands(self.posterior.with_density(density), USUAL_RISK, bands.confidence, bands.seed)

    def drawn(self, count: int, risk: float, seed: tuple[int, ...]) -> OwnDraws:
        """`count` draws, which is a multiple of the number of chains. The last are kept."""
        if self._drawn is None or self._drawn[0] != (count, risk, seed):
            density = self.posterior.for_risk(risk).density.without_shared()[0]
            sampler = density.sampler(np.random.default_rng([self.fit.solution.settings.seed, *seed]))
            points = _evenly_by_chain(sampler, count)
            self._drawn = (count, risk, seed), OwnDraws(sampler, points, sampler.parameters(points))
        return self._drawn[1]

    def learned_errors(self, variable: Variable, drawn: OwnDraws, seed: int) -> Floats:
        """For each draw, a later reading's standardised error of a kind whose size the fit has learned."""
        further = FurtherErrors(self._own_bands.posterior.density, drawn.sampler, drawn.points, seed)
        return further.standard_mean(variable.error, variable.mean_of)

    def learned_sd(self, variable: Variable) -> float:
        """The standard uncertainty of such an error. With Student's distribution it is the usual estimate."""
        if np.isfinite(self.freedom) and variable.error.is_normal and not variable.is_shared:
            return self._usual_scatter / variable.mean_of**0.5
        sd = robust_sd(self._own_bands.further.standard_mean(variable.error, variable.mean_of))
        return sd / student_widening(self.freedom)

    @cached_property
    def _usual_scatter(self) -> float:
        """The factor by which Student's scale exceeds that of least squares with errors of unit size."""
        return float(np.linalg.norm(self.root) / np.linalg.norm(self._least_squares_root(learned_size=1.0)))

    def _least_squares_root(self, **changes: Any) -> Floats:
        best = self.posterior.best_fit
        own = [replace(one, **changes) for one in best.sources if not one.stays_whole]
        return Influence(best.jacobian, own, best.wild).root

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom of its own part, if that has Student's distribution; and otherwise infinity."""
        elliptical = self._own_bands.posterior.density.elliptical if self.is_random else None
        return np.inf if elliptical is None else getattr(elliptical.spherical, "freedom", np.inf)

    @cached_property
    def root(self) -> Floats:
        """A triangular root of the covariance of its own part; with no distribution, of that of least squares."""
        root = merged_root([self._own_bands.moments()[1] if self.is_random else self._least_squares_root()])
        return root * np.where(np.diagonal(root) < 0, -1.0, 1.0)

    def own_sd(self, weights: Floats) -> Floats:
        """The standard uncertainty that its own part gives each row of weights @ parameters."""
        if self.is_random:
            return np.linalg.norm(weights @ self.root, axis=1)
        if self.own_set is not None or not self.moves:
            lower, upper = self.own_limits(weights)
            return (upper - lower) / (2 * RECTANGULAR)
        # The set holds the shared errors too. If it confines them, too little is left, and least squares stands in.
        lower, upper = self.posterior.set.limits(weights)
        rest = (upper - lower) / 2 - self._moved(weights)
        return np.fmax(rest / RECTANGULAR, np.linalg.norm(weights @ self.root, axis=1))

    @cached_property
    def components(self) -> list[SharedMove]:
        """Its own part as independent errors with ids, which is how a later fit takes it.

        Heavy tails make them wider. Their limits hold the set, and are whole numbers so as to agree between machines.
        """
        widening = student_widening(self.freedom)
        root = self.root[:, self.root.any(axis=0)]
        sizes = safe_lengths(root) + TINY
        whitening = np.linalg.pinv(root / sizes[:, None]) / sizes
        if self.is_random and self._own_bands.posterior.density.elliptical is None:
            sampler, draws = self._own_bands.drawn
            widening = max(1.0, *map(robust_sd, whitening @ (sampler.parameters(draws.points) - self.params).T))
        reach = np.abs(np.subtract(self.own_limits(whitening), whitening @ self.params)).max(axis=0) / widening
        found = []
        for k, column in enumerate(root.T * widening):
            ratio = float(np.ceil(max(reach[k] * (1 + SAME_SIZE), RECTANGULAR))) if self.is_random else 1.0
            noise = matching_noise(1.0, ratio, self.is_random)
            name = f"{self.fit.model.title}, component {k + 1}"
            variable = Variable(f"fit:{self.key}:{k}", name, name, noise, is_sized=False)
            size = variable.error.size[0] if self.is_random else reach[k] * (1 + SAME_SIZE)
            found.append(SharedMove(variable, np.zeros(1, int), size * column[:, None], variable.limits))
        return found

    @cached_property
    def magnitudes(self) -> Floats:
        """A guaranteed limit on that of each parameter."""
        worst = self.fit.solution.estimate.worst_case
        return np.maximum(np.abs(worst.lower), np.abs(worst.upper))

    @cached_property
    def own_set(self) -> ParameterSet | None:
        """The set of its own part, if the shared errors come out of the guarantee as they do out of the density.

        The readings are X (x + moves z) + rest z + e. So x + moves z is in the set of a fit whose only shared error is
        the rest, which gets further parameters.
        """
        measurement = self.posterior.measurement
        errors = self._splits
        if measurement is None or measurement.inputs is not None or not measurement.readings.is_linear or not errors:
            return None
        if not measurement.likelihood.is_bounded or not all(one.source.is_further_parameter for one in errors):
            return None
        readings = measurement.readings
        rests = np.hstack([one.error.columns() - readings.X @ one.moves for one in errors])
        limits = np.transpose([one.error.standard_limits for one in errors for _ in one.error.labels])
        sizes = np.hstack([np.abs(one.error.columns()) + np.abs(readings.X) @ np.abs(one.moves) for one in errors])
        reach = np.abs(limits).max(axis=0)
        own = with_room_for(measurement.without([one.source for one in errors]), errors)
        slack = (readings.size + 4) * EPS * sizes @ reach
        if readings.X_rounding is not None:
            slack += readings.X_rounding @ np.abs(np.hstack([one.moves for one in errors])) @ reach
        is_kept = ~np.array([one.is_followed for one in errors for _ in one.error.labels])
        rows = own.readings.blurred(slack + np.abs(rests[:, ~is_kept]) @ reach[~is_kept])
        if is_kept.any():
            rows = rows.plus_linear(rests[:, is_kept], ["rest"] * int(is_kept.sum()), limits[:, is_kept])
        return set_of(replace(own, readings=rows))

    def own_limits(self, weights: Floats) -> Limits:
        """Guaranteed limits on each row of weights @ its own part."""
        if self.own_set is not None:
            return self.own_set.limits(padded(weights, self.own_set.size))
        lower, upper = self.posterior.set.limits(weights)
        moved = self._moved(weights)
        return lower - moved, upper + moved

    def _moved(self, weights: Floats) -> Floats | float:
        """How far the shared errors can move each row of weights @ parameters."""
        return sum(gated(np.abs(weights @ move.matrix).sum(axis=1), np.abs(move.limits).max()) for move in self.moves)


def matching_noise(sd: Floats | float, ratio: float, is_random: bool) -> Noise:
    """An error with these standard deviations, and with limits of `ratio` times as much."""
    if not is_random:
        return Bounded(bound=ratio * sd)
    if ratio <= RECTANGULAR * (1 + SAME_SIZE):
        return Uniform(bound=max(ratio, RECTANGULAR) * sd)
    sd = np.maximum(sd, EPS * np.max(sd))
    if not math.isfinite(ratio):
        return Gaussian(sd=sd)
    from scipy import stats

    shape = (ratio**2 - 1) / 2  # from rectangular to nearly normal, as the limits move out
    return Density(stats.beta(shape, shape, loc=-ratio * sd, scale=2 * ratio * sd))


def gated(factors: Floats, sizes: Floats | float) -> Floats:
    """Products that are 0 wherever either side is, even if the other is infinite."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where((factors == 0) | (sizes == 0), 0.0, factors * sizes)


def student_widening(freedom: float) -> float:
    """How much wider Student's central 95 % is than that of a normal distribution."""
    tail = USUAL_RISK / 2
    return float(special.stdtrit(freedom, tail) / special.ndtri(tail)) if np.isfinite(freedom) else 1.0


def _evenly_by_chain(sampler: Sampler, count: int) -> Floats:
    """Draws that keep their order within each chain, so that the chains' disagreement still shows their worth."""
    each = count // CHAINS
    chains: list[Floats] = [np.empty((0, sampler.basis.shape[1]), np.float32)] * CHAINS
    draws = agreed_draws(sampler, count)
    while True:
        folded = draws.chain * CHAINS // sampler.chains
        chains = [np.concatenate([old, draws.points[folded == k]])[:each] for k, old in enumerate(chains)]
        missing = each - min(map(len, chains))
        if not missing:
            return np.concatenate(chains)
        draws = sampler.draw(2 * missing * CHAINS)
