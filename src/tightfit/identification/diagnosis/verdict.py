"""Whether a record's noise enters in the equation, at the sensor or both, and what follows for the parameters."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from tightfit._utils.arrays import Bools, Floats
from tightfit.identification.diagnosis.averaging import Spread, long_run_widening, over_ratios, over_steady_gains
from tightfit.identification.diagnosis.colour import AnyAverage, Drifting, TwoSources
from tightfit.identification.diagnosis.prediction_error import UNLIMITED, Candidate, DifferenceEquations
from tightfit.identification.recursion import impulse_response, with_poles_within
from tightfit.solvers.frames import inverse_triangle

#: White equation errors are given up when chance would explain the evidence against them less often than this.
FALSE_ALARM = 0.003
#: The same for a general moving average. Its test is too eager on short records, so its nominal level is lower.
FALSE_AVERAGE = 0.0005
#: A noise this much smaller than the other, where it is at its strongest, has no effect on the parameters.
NEGLIGIBLE_SHARE = 0.1
#: The first search climbs the log ratio in steps of this size, until the likelihood has fallen by so many nats.
COARSE_SPACING = 1.0
HOPELESS = 12.0
COARSE_STEPS = 5
COARSE_GAIN = 0.2
FINAL_STEPS = 40
#: The general moving average is fitted only if a test of the innovations gives a p-value under this.
WORTH_TRYING = 0.2
#: A drift shows weakly at each lag, so its test takes in this many more. Its fit is slow, and its level stricter.
DRIFT_LAGS = 10
DRIFT_WORTH_TRYING = 0.02
#: The search for a drift starts with this pole. It ends short of 1, where a drift is a random walk.
FIRST_DRIFT_POLE = 0.8
LARGEST_DRIFT_POLE = 0.9999
#: A moving average has roots outside the unit circle if its innovations are this many times as large as its sources.
OUTSIDE_CIRCLE = 1.01
#: The search for a load that wanders starts with a disturbance at the output that stands out below this pole.
FIRST_WANDERING_ZERO = 0.8
#: A fit with under this share of the weight is left out, which adds at most that much to the risk.
NEGLIGIBLE_RIVAL = 0.01
#: It gives the values, and the summary names a drift, only if it is likelier by this many nats: about twenty times.
WANDERING_EVIDENCE = 3.0
#: The spread rests on the noise's spectrum near the plant's poles, which is known far less well than its variance.
#: With this many degrees of freedom for each root of a step, `benchmarks.studies.identification` covers at 200 steps.
FREEDOM_PER_ROOT = 1.5
FREEDOM_RANGE = (4, 1000)
#: Up to this many operations in one Jacobian, the search takes about a second at most, and is always made.
AFFORDABLE_SEARCH = 5e6
#: Beyond that it is made only if chance would correlate the residuals as much less often than this.
SEARCH_LEVEL = 0.01
#: A filter takes about this many steps to settle.
SETTLING_STEPS = 30


@dataclass(frozen=True)
class Verdict:
    """What the residuals show.

    Attributes:
        best: the most likely parameters and noise.
        is_white: whether white equation errors explain the record as well.
        spread: the parameters, averaged over the kinds of noise. If `is_white`, it is about those of least squares.
    """

    best: Candidate
    is_white: bool
    spread: Spread

    @property
    def freedom(self) -> int:
        """The degrees of freedom that the spread's own size rests on."""
        return int(np.clip(FREEDOM_PER_ROOT * len(self.best.innovations) ** 0.5, *FREEDOM_RANGE))


def _white(equations: DifferenceEquations, least_squares: Floats) -> Candidate:
    """The fit with white errors in the equations, which may be correlated from one output to another."""
    colour = TwoSources(len(equations.structure.outputs))
    sizes = np.std(equations.y - equations.X @ equations.structure.by_output(least_squares), axis=0) + equations.floor
    correlations = np.arange(len(colour.white())) >= colour.outputs
    return Candidate(equations, colour, least_squares, colour.white(), sizes).refined(correlations, COARSE_STEPS)


@np.errstate(all="ignore")
def likeliest(equations: DifferenceEquations, least_squares: Floats, output_error: Floats) -> Candidate:
    """The best fit with noise in the equation and at the sensor, from the parameters that suit each alone."""
    return _most_likely(_white(equations, least_squares), output_error, _ratio_limits(equations, output_error))


@np.errstate(all="ignore")
def verdict(equations: DifferenceEquations, least_squares: Floats, output_error: Floats) -> Verdict:
    """From the parameters that suit each pure kind of noise."""
    outputs = len(equations.structure.outputs)
    white = _white(equations, least_squares)
    is_ratio = np.arange(len(white.shape)) < outputs
    limits = _ratio_limits(equations, output_error)
    best = _most_likely(white, output_error, limits)
    # A ratio cannot be negative, so half of the white records give no evidence at all.
    is_white = not _is_evidence(white.cost - best.cost, outputs, 2 * FALSE_ALARM)

    general = _other_colour(white, best, white if is_white else best, output_error)
    if general is not None:
        found = _of_general(general)
    elif is_white:
        found = Verdict(white, True, over_ratios(best, limits, is_white=True).about(least_squares[equations.free]))
    else:
        spread = _robust(over_ratios(best, limits, is_white=False), best, best.jacobian(~is_ratio))
        found = Verdict(best, False, _for_any_start(spread, best, output_error, ~is_ratio))
    return _beside(found, _wandering(white, best)) if equations.structure.inputs else found


def _for_any_start(spread: Spread, best: Candidate, output_error: Floats, free_shape: Bools) -> Spread:
    """With half of the weight about the fit whose initial state takes its best value.

    A flat prior expects the first outputs to jump about, which those of a quickly sampled plant cannot. On a short
    record that outweighs the evidence for its slow poles.
    """
    starts = [replace(best, params=params, fits_start=True) for params in (best.params, output_error)]
    fitted = _leader(starts, free_shape, UNLIMITED).refined(free_shape, FINAL_STEPS)
    return spread.allowing_for(replace(spread, mean=fitted.params[best.equations.free]), 0.5)


def _beside(found: Verdict, wandering: Candidate) -> Verdict:
    """With a spread that also holds the fit for a wandering load, or that fit itself if it is far likelier.

    The plant's pole can stand in for that of a drift and leave the innovations white, so no test of them will do.
    """
    is_average = _is_average(wandering)
    gain = found.best.cost - wandering.cost
    # Each further unknown costs a nat (Akaike, 1974). What a walk pays for each unknown first level is given back.
    further = is_average.sum() - len(found.best.shape)
    first_levels = (wandering.equations.ages == 0).sum() * np.log(np.cosh(wandering.shape[~is_average])).sum()
    log_odds = gain - further + first_levels
    weight = float(special.expit(log_odds))
    if min(gain, log_odds) > WANDERING_EVIDENCE:
        rival = _of_general(wandering)
        return replace(rival, spread=rival.spread.allowing_for(found.spread, 1 - weight))
    if weight > NEGLIGIBLE_RIVAL:
        return replace(found, spread=found.spread.allowing_for(Spread.of(wandering, is_average), weight))
    return found


def _of_general(fit: Candidate) -> Verdict:
    average = _average_of(fit)
    spread = over_steady_gains(fit, average, UNLIMITED if average is fit.colour else _drift_limits(average))
    return Verdict(fit, False, _robust(spread, fit, fit.jacobian(np.ones(len(fit.shape), bool))))


def _wandering(white: Candidate, best: Candidate) -> Candidate:
    """The ARARMAX fit whose drift lasts as long as the record. With a free pole, a search can lose the plant."""
    pole = 1 - 1 / len(white.equations.y)
    starts = [_drift_in_equation(white, pole), _drift_at_output(white, best.params, pole, FIRST_WANDERING_ZERO)]
    is_average = _is_average(starts[0])
    return _refined_average(_leader(starts, is_average, UNLIMITED), is_average, UNLIMITED)


def _is_average(drifting: Candidate) -> Bools:
    """Which parts of a drift's shape are not its poles."""
    return np.arange(len(drifting.shape)) < len(drifting.shape) - len(drifting.sizes)


def _other_colour(white: Candidate, best: Candidate, kept: Candidate, output_error: Floats) -> Candidate | None:
    """A more general fit, if the record refutes white noise in the two places. `kept` is the fit to test."""
    structure = white.equations.structure
    per_lag = len(structure.outputs) ** 2
    general = None
    if are_correlated(kept.innovations, structure.memory, WORTH_TRYING):
        average = _any_average(white, best)
        if _is_evidence(best.cost - average.cost, structure.memory * per_lag, FALSE_AVERAGE):
            general = average
    # With no input, the pole of a drift could not be told from those of the plant.
    lags = structure.memory + DRIFT_LAGS
    if structure.inputs and are_correlated((general or kept).innovations, lags, DRIFT_WORTH_TRYING):
        rival = general or best
        drifting = _drifting(white, rival, output_error)
        if _is_evidence(rival.cost - drifting.cost, len(drifting.shape) - len(rival.shape), FALSE_AVERAGE):
            general = drifting
    return general


def _is_evidence(gain: float, freedom: int, level: float) -> bool:
    """A likelihood-ratio test."""
    return bool(special.chdtrc(freedom, 2 * max(gain, 0.0)) < level)


def _ratio_limits(equations: DifferenceEquations, params: Floats) -> tuple[float, float]:
    """The log ratios of sensor error to disturbance beyond which one of the two has no effect."""
    P = with_poles_within(equations.structure.recursion(params), 1.0)
    steps = int(equations.ages.max()) + 1
    # The diagonals do not depend on the outputs' units.
    resonance = np.abs(impulse_response(P, steps)).sum(axis=0).diagonal().max()
    roughness = 1 + np.abs(P).sum(axis=0).diagonal().max()
    # A sensor's error biases the fit by its variance, and the standard errors fall with the root of the length.
    smallest = (NEGLIGIBLE_SHARE / len(equations.y) ** 0.5) ** 0.5 / roughness
    return float(np.log(smallest)), float(np.log(resonance / NEGLIGIBLE_SHARE))


def _most_likely(white: Candidate, output_error: Floats, limits: tuple[float, float]) -> Candidate:
    """Climb from equation error towards sensor error, start from the other end too, and refine the best of each."""
    is_ratio = np.arange(len(white.shape)) < len(white.sizes)
    ratios = np.r_[np.arange(*limits, COARSE_SPACING), limits[1]]
    climbed = []
    node = white
    for ratio in ratios:
        node = replace(node, shape=np.where(is_ratio, ratio, node.shape))
        node = node.refined(~is_ratio, COARSE_STEPS, smallest_gain=COARSE_GAIN)
        climbed.append(node)
        if node.cost > min(one.cost for one in climbed) + HOPELESS:
            break
    starts = [min(climbed, key=lambda one: one.cost)]

    ends = [replace(white, params=output_error, shape=np.where(is_ratio, ratio, 0.0)) for ratio in ratios]
    other = min(ends, key=lambda one: one.cost).refined(~is_ratio, COARSE_STEPS, smallest_gain=COARSE_GAIN)
    if other.cost < starts[0].cost + HOPELESS:
        starts.append(other)
    shape_limits = np.where(is_ratio, limits[0], -np.inf), np.where(is_ratio, limits[1], np.inf)
    refined = [start.refined(np.ones(len(is_ratio), bool), FINAL_STEPS, shape_limits) for start in starts]
    return min(refined, key=lambda one: one.cost)


def are_correlated(innovations: Floats, lags: int, level: float) -> bool:
    """A portmanteau test (Box and Pierce, 1970)."""
    steps, outputs = innovations.shape
    squares = sum(np.square(innovations[lag:].T @ innovations[:-lag]).sum() for lag in range(1, lags + 2))
    return bool(special.chdtrc(lags * outputs**2, squares / steps) < level)


def _any_average(white: Candidate, best: Candidate) -> Candidate:
    """The ARMAX fit, from the parameters of either candidate."""
    colour = AnyAverage(len(white.sizes), white.equations.structure.memory)
    unknown = np.ones(len(colour.white()), bool)
    starts = [replace(white, colour=colour, params=one.params, shape=colour.white()) for one in (white, best)]
    return min((_refined_average(start, unknown, UNLIMITED) for start in starts), key=lambda one: one.cost)


def _drifting(white: Candidate, rival: Candidate, output_error: Floats) -> Candidate:
    """The ARARMAX fit, from a drift in the equation and from one at the output."""
    starts = [_drift_in_equation(white, FIRST_DRIFT_POLE)]
    starts += [_drift_at_output(white, params, FIRST_DRIFT_POLE) for params in (rival.params, output_error)]
    unknown = np.ones(len(starts[0].shape), bool)
    limits = _drift_limits(_average_of(starts[0]))
    return _refined_average(_leader(starts, unknown, limits), unknown, limits)


def _drift_in_equation(white: Candidate, pole: float) -> Candidate:
    """A start at which the errors of the equations are ε / (1 − pole z⁻¹)."""
    outputs = len(white.sizes)
    average = AnyAverage(outputs, white.equations.structure.memory + 1)
    return replace(white, colour=Drifting(average), shape=np.r_[average.white(), np.full(outputs, np.arctanh(pole))])


def _drift_at_output(white: Candidate, params: Floats, pole: float, zero: float = 0.0) -> Candidate:
    """A start at which the errors of the outputs are ε (1 − zero z⁻¹) / (1 − pole z⁻¹)."""
    start = _drift_in_equation(white, pole)
    A = -with_poles_within(white.equations.structure.recursion(params), 1.0) * white.sizes / white.sizes[:, None]
    A[0] = np.eye(len(white.sizes))
    lagged = np.pad(A[1:], ((0, 1), (0, 0), (0, 0))) - zero * A
    sums = lagged.cumsum(axis=0)
    return replace(start, params=params, shape=np.r_[sums.ravel(), start.shape[sums.size :]])


def _leader(starts: list[Candidate], free_shape: Bools, limits: tuple[Floats, Floats]) -> Candidate:
    """The best after a few steps from each start."""
    return min((start.refined(free_shape, COARSE_STEPS, limits) for start in starts), key=lambda one: one.cost)


def _refined_average(start: Candidate, free_shape: Bools, limits: tuple[Floats, Floats]) -> Candidate:
    """The nearest maximum of the likelihood for a moving average, with its roots within the unit circle.

    A root outside gives the same colour as its mirror image. But it cannot join one inside to make a complex pair, so
    the search stalls there, and goes on from the image.
    """
    found = start.refined(free_shape, FINAL_STEPS, limits)
    if found.cost == np.inf:
        return found
    shape, sizes = _average_of(found).from_weights(found.settled_weights)
    if np.prod(sizes / found.sizes) < OUTSIDE_CIRCLE:
        return found
    mirrored = replace(found, shape=np.r_[shape, found.shape[len(shape) :]], sizes=sizes)
    mirrored = mirrored.refined(free_shape, FINAL_STEPS, limits)
    return mirrored if mirrored.cost < found.cost + COARSE_GAIN else found


def _average_of(fit: Candidate) -> AnyAverage:
    average = fit.colour.average if isinstance(fit.colour, Drifting) else fit.colour
    assert isinstance(average, AnyAverage)
    return average


def _drift_limits(average: AnyAverage) -> tuple[Floats, Floats]:
    """Those on the shape of a drift with this average."""
    farthest = np.r_[np.full(len(average.white()), np.inf), np.full(average.outputs, np.arctanh(LARGEST_DRIFT_POLE))]
    return -farthest, farthest


def _robust(spread: Spread, fit: Candidate, jacobian: Floats) -> Spread:
    """Widened wherever the innovations' uneven sizes or remaining correlation ask for it (Newey and West, 1987)."""
    steps, outputs = fit.innovations.shape
    root = inverse_triangle(jacobian)
    own = Spread(spread.mean, root[: len(spread.mean)])
    frame = own.square_root()
    influences = jacobian @ root @ solve_triangular(frame, own.root, lower=True).T
    scores = (influences * fit.innovations.reshape(-1, 1)).reshape(steps, outputs, -1).sum(axis=1)
    # Fitting takes as many degrees of freedom out of the innovations as there are unknowns.
    shrinkage = max(1 - jacobian.shape[1] / len(jacobian), 1 / len(jacobian))
    widening = long_run_widening(scores, max(round(steps ** (1 / 3)), 1)) / shrinkage**0.5
    return Spread(spread.mean, frame @ widening @ solve_triangular(frame, spread.root, lower=True))


def is_worth_a_search(equations: DifferenceEquations, params: Floats) -> bool:
    """Whether the search is quick, or the residuals of least squares are correlated (Breusch and Godfrey, 1978)."""
    structure = equations.structure
    steps, outputs = equations.y.shape
    states = (structure.memory + 1) * outputs
    if steps * outputs * len(params) ** 2 + SETTLING_STEPS * states**3 * len(params) <= AFFORDABLE_SEARCH:
        return True
    residuals = equations.y - equations.X @ structure.by_output(params)
    basis = np.linalg.qr(equations.X)[0]
    statistic = 0.0
    for own in residuals.T:
        lagged = np.column_stack(
            [np.roll(own, lag) * (equations.ages >= lag) for lag in range(1, structure.memory + 1)]
        )
        unexplained = np.linalg.qr(lagged - basis @ (basis.T @ lagged))[0]
        statistic += float(np.square(own @ unexplained).sum() / max(np.mean(own**2), np.finfo(float).tiny))
    return bool(special.chdtrc(structure.memory * outputs, statistic) < SEARCH_LEVEL)
