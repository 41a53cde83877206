"""`tf.curve_fit` from start values: the invariant prior, the search for modes, and what the readings leave open."""

import numpy as np
import pytest
from references.coverage import covers_at_rate
from references.sampling import covers
from scipy import optimize, special, stats

import tightfit as tf
from tightfit.estimation.bands.limits import Bands
from tightfit.posteriors.curves.sampling import BoxProposal
from tightfit.posteriors.posterior import UnseenLimits
from tightfit.sampling.importance import weighted

T = np.linspace(0, 4, 25)
NORMAL = np.random.default_rng(3).standard_normal(25)
DECAY = 2 * np.exp(-T) + 0.05 * NORMAL
GAUSSIAN = tf.Gaussian()


@pytest.fixture
def unrefused(monkeypatch):
    """Lets `sample` give the posterior's own draws, although the limits are widened beyond them."""
    monkeypatch.setattr(UnseenLimits, "require_none", lambda self: None)


@pytest.mark.usefixtures("unrefused")
def test_draws_follow_the_invariant_posterior():
    """Against its density on a grid, for readings so poor that a flat prior would put b far higher."""
    t = T[::4]
    y = np.exp(-t) + 0.25 * NORMAL[:7]
    a, b = np.meshgrid(np.linspace(0, 3, 400), np.linspace(0, 12, 1200), indexing="ij")
    shapes = np.exp(-b[..., None] * t)
    jacobians = np.stack([shapes, -a[..., None] * t * shapes], axis=-1)
    flat = np.exp(-((y - a[..., None] * shapes) ** 2).sum(axis=-1) / (2 * 0.25**2))
    invariant = flat * np.sqrt(np.linalg.det(jacobians.swapaxes(-1, -2) @ jacobians).clip(0))
    shares = {}
    for prior, density in (("invariant", invariant), ("uniform", flat)):
        fit = tf.curve_fit(
            "a*exp(-b*t)", {"t": t}, y, bounds=([0, 0], [3, 12]), noise=tf.Gaussian(sd=0.25), prior=prior
        )
        draws = fit.problem.sample(6000)
        shares[prior] = density[b > 2].sum() / density.sum()
        assert (draws[:, 1] > 2).mean() == pytest.approx(shares[prior], abs=0.02)
        assert draws[:, 0].mean() == pytest.approx((a * density).sum() / density.sum(), abs=0.015)
    assert shares["uniform"] > shares["invariant"] + 0.1


@pytest.mark.usefixtures("unrefused")
def test_draws_from_the_boxes_of_a_guarantee_are_weighted_by_the_prior():
    """The invariant prior of exp(b) is flat in exp(b), which the readings leave between 0.4 and 1.6."""
    fit = tf.curve_fit("exp(b) * x", {"x": [1, 1]}, [0.9, 1.1], bounds={"b": (-3, 3)}, noise=tf.Uniform(bound=0.7))
    assert isinstance(fit.problem.fitted.proposal, BoxProposal)
    b = fit.problem.sample(4000)[:, 0]
    assert stats.kstest(np.exp(b), stats.uniform(0.4, 1.2).cdf).statistic < 0.035
    assert stats.kstest(b, stats.uniform(np.log(0.4), np.log(4)).cdf).statistic > 0.1


@pytest.mark.parametrize("noise", [GAUSSIAN, tf.Learned()], ids=repr)
def test_the_answer_does_not_depend_on_how_the_model_is_written(noise):
    year = np.arange(2001, 2013)
    data = {"year": year, "y": 50 * np.exp(0.15 * (year - 2001)) + 4 * NORMAL[:12]}
    first = tf.curve_fit("a * exp(b * year)", data, "y", bounds={"a": (0, 1000), "b": (0, 1)}, noise=noise)
    second = tf.curve_fit("exp(c + b * year)", data, "y", bounds={"c": (-2000, 0), "b": (0, 1)}, noise=noise)
    assert first.params["b"] == pytest.approx(0.15, abs=0.01)
    assert np.abs(first.residuals).max() < 16
    slopes = [np.quantile(fit.problem.sample(4000)[:, 1], [0.1, 0.5, 0.9]) for fit in (first, second)]
    assert slopes[0] == pytest.approx(slopes[1], abs=0.05 * np.ptp(slopes[1]))
    one, other = (
        fit.predict({"year": [2000, 2015]})[["value", "lower", "upper"]].to_numpy() for fit in (first, second)
    )
    assert (np.abs(one - other) < 0.05 * np.ptp(other, axis=1, keepdims=True)).all()
    assert len(first.pieces()) == 2  # one piece, of two parameters


def test_a_uniform_prior_that_outweighs_the_readings_is_refused():
    year = np.arange(2001, 2026)
    y = 50 * np.exp(0.1 * (year - 2001)) + 4 * NORMAL
    with pytest.raises(tf.ConvergenceError, match=r"far better fit, a = .*b = 0\.(09|10)"):
        tf.curve_fit("a * exp(b * year)", {"year": year}, y, bounds=([0, 0], [1000, 1]), prior="uniform")


def test_mirror_solutions_weigh_the_same_within_bounds_and_a_start_picks_one():
    model = "a * exp(-p * t) + b * exp(-q * t)"
    y = np.exp(-0.5 * T) + 3 * np.exp(-4 * T) + 1e-5 * NORMAL
    both = tf.curve_fit(model, {"t": T}, y, bounds={"a": (0, 5), "p": (0, 6), "b": (0, 50), "q": (0.1, 90)})
    assert both.pieces()["weight"].tolist() == pytest.approx([0.5] * 8, abs=0.03)
    one = tf.curve_fit(model, {"t": T}, y, start={"a": 2, "p": 3, "b": 2, "q": 1})
    assert covers(one.estimate, [3, 4, 1, 0.5])
    assert (one.estimate.upper - one.estimate.lower).max() < 0.01
    assert "nearest to the start" in " ".join(one.notes())


@pytest.mark.parametrize(
    ("model", "t", "truth", "options"),
    [
        ("a*exp(b/(t + c))", 10 + 25 * T, [0.03, 3900, 280], {"bounds": ([0.001, 1e3, 50], [5, 1e6, 6e4])}),
        ("a*exp(b/(t + c))", 10 + 25 * T, [0.03, 3900, 280], {"start": [2, 4e5, 2.5e4]}),
        ("c + a*exp(-p*t) - b*exp(-q*t)", 80 * T, [0.4, 2, 0.012, 1.5, 0.021], {"bounds": (0.003, 100)}),
        ("a*sin(w*t + p)", 3 * T**1.3, [1, 3.1, 0.5], {"start": [1, 2, 0]}),
        ("a*exp(-b*t)", 1e3 * T, [2e6, 1e-3], {"start": [1, 1]}),
        ("a*exp(-b*t)", 1e-9 * T, [2e-12, 1e9], {"start": [1e-12, 5e8], "bounds": (0, np.inf)}),
        ("k*(1 - exp(-max(t - d, 0)/s))", 5 * T, [3, 2.7, 4], {"start": [1, 6, 1]}),
    ],
)
def test_hard_problems_reach_the_fit_that_scipy_finds_from_the_truth(model, t, truth, options):
    names = [
        name
        for name in dict.fromkeys(filter(str.isalpha, model.replace("exp", "").replace("sin", "").replace("max", "")))
        if name != "t"
    ]

    def curve(t, *params):
        return eval(
            model, {"exp": np.exp, "sin": np.sin, "max": np.maximum, "t": t, **dict(zip(names, params, strict=True))}
        )

    y = curve(t, *truth) + 1e-4 * np.ptp(curve(t, *truth)) * NORMAL
    scaled = optimize.least_squares(
        lambda share: (curve(t, *share * truth) - y) / np.ptp(y), np.ones(len(truth)), gtol=1e-15
    )
    fit = tf.curve_fit(model, {"t": t}, y, noise=GAUSSIAN, **options)
    assert np.linalg.norm(fit.residuals) / np.ptp(y) == pytest.approx(np.linalg.norm(scaled.fun), rel=1e-6)
    assert covers(fit.estimate, scaled.x * truth)


def test_limits_cover_at_their_rate():
    rng = np.random.default_rng(0)
    missed = {0.2: [], 0.6: []}
    for k in range(80):
        truth = rng.uniform([1, 0.5], [3, 2])
        y = truth[0] * np.exp(-truth[1] * T[::3]) + 0.15 * rng.standard_normal(9)
        fit = tf.curve_fit("a * exp(-b * t)", {"t": T[::3]}, y, start=[1, 1], noise=GAUSSIAN, risk=0.2, rng=k)
        missed[0.2].append(not covers(fit.estimate, truth))
        missed[0.6].append(not covers(fit.problem.estimate(0.6, scale="auto"), truth))
    assert covers_at_rate(missed[0.2], 0.2)
    assert not covers_at_rate(missed[0.6], 0.2)


def test_a_parameter_that_the_readings_do_not_limit(tmp_path):
    y = 2 * np.exp(-50 * T) + 0.05 * NORMAL
    free = tf.curve_fit("a * exp(-b * t)", {"t": T}, y, start={"a": 1, "b": 1}, noise=GAUSSIAN)
    assert covers(free.estimate, [2, 50])
    assert np.isinf(free.estimate.upper).tolist() == [False, True]
    assert "leave b without a limit" in free.summary()
    free.report(tmp_path / "report.html")
    bounded = tf.curve_fit("a * exp(-b * t)", {"t": T}, y, bounds={"a": (0, 5), "b": (0, 400)}, noise=GAUSSIAN)
    assert bounded.estimate.upper[1] == 400
    unsaturated = tf.curve_fit("v * t / (k + t)", {"t": T}, T + 0.05 * NORMAL, start=[5, 2], noise=GAUSSIAN)
    assert np.isinf(unsaturated.estimate.upper).all()


@pytest.mark.usefixtures("unrefused")
def test_growth_that_has_not_yet_slowed_has_no_ceiling(monkeypatch):
    """Its profile overflows long before the last step, and the draws alone keep K and the forecast far too low."""
    t = np.arange(9.0)
    y = 1e4 / (1 + np.exp(-0.5 * (t - 29))) + 0.015 * NORMAL[:9]
    fit = tf.curve_fit("K / (1 + exp(-r * (t - m)))", {"t": t}, y, start=[1, 1, 5], noise=GAUSSIAN)
    assert np.isinf(fit.estimate.upper).tolist() == [True, False, True]
    (a, r), _ = optimize.curve_fit(lambda t, a, r: a * np.exp(r * t), t, y, [0.01, 0.5])
    for question in (fit.predict, fit.band, fit.new_reading):
        assert question({"t": [24]})["upper"].item() > 2 * a * np.exp(r * 24)  # r is uncertain too

    # Among the readings the far fits widen nothing, and the limits are those of the draws.
    among_readings, forecast = fit.predict({"t": [6, 24]})[["lower", "upper"]].to_numpy()
    K, r, m = fit.problem.sample(12_000).T
    values = K * special.expit(r * (6 - m))
    assert 0.94 < np.mean((among_readings[0] < values) & (values < among_readings[1])) < 0.975
    monkeypatch.setattr(Bands, "_far_values", lambda self, quantities: [])
    of_draws = fit.predict({"t": [6, 24]})[["lower", "upper"]].to_numpy()
    assert among_readings.tolist() == of_draws[0].tolist()
    assert forecast[1] > of_draws[1, 1]


def test_predictions_hold_the_part_of_the_posterior_that_the_draws_understate():
    """Against importance weights that are not truncated. The draws alone leave out 7 % here."""

    def curve(x, a, b, c, d):
        return a * (x**2 + b * x) / (x**2 + c * x + d)

    x = np.geomspace(0.06, 4, 11)
    y = curve(x, 0.2, 0.2, 0.12, 0.14) + np.random.default_rng(4).normal(0, 0.007, 11)
    fit = tf.curve_fit("a * (x**2 + b * x) / (x**2 + c * x + d)", {"x": x}, y, start=[0.25, 0.4, 0.4, 0.4])
    limits = fit.predict({"x": [40]}).iloc[0]
    modes = fit.problem.fitted.proposal

    def missed(seed):
        found = weighted(modes.density.evaluate, modes.proposal, 100_000, np.random.default_rng(seed))
        values = curve(40, *found.results.T)
        return found.shares[(values < limits["lower"]) | (values > limits["upper"])].sum()

    # One draw can have a tenth of a reference's weight, so no single reference decides.
    assert np.median([missed(seed) for seed in range(3)]) < 0.05


def test_a_best_fit_so_far_out_that_two_derivatives_agree():
    t = np.arange(9.0)
    y = 100 / (1 + np.exp(-0.5 * (t - 20))) + np.random.default_rng(18).normal(0, 0.01, 9)
    fit = tf.curve_fit("K / (1 + exp(-r * (t - m)))", {"t": t}, y, start=[1, 1, 5], noise=GAUSSIAN)
    assert covers(fit.estimate, [100, 0.5, 20])


@pytest.mark.parametrize("model", ["c + a * exp(-b * t)", "c + a * exp(-t / b)"])
def test_a_straight_line_sets_no_limit_on_the_level_that_a_decay_tends_to(model):
    fit = tf.curve_fit(model, {"t": T}, 1 + 0.1 * T + 0.03 * NORMAL, start=[2, -1, 1], noise=GAUSSIAN)
    assert np.isinf([fit.estimate.lower[:2], fit.estimate.upper[:2]]).all()


@pytest.mark.parametrize("seed", range(4))
def test_no_limit_does_not_hang_on_rounding(seed):
    """The best time constant is negative, so a descent from the start ends wherever rounding stops it."""
    y = 1 + 0.1 * T + 0.03 * NORMAL + 1e-13 * np.random.default_rng(seed).standard_normal(25)
    fit = tf.curve_fit("c + a * exp(-t / b)", {"t": T}, y, start=[2, -1, 1], noise=GAUSSIAN)
    assert np.isinf([fit.estimate.lower, fit.estimate.upper]).all()


def test_a_level_that_is_large_beside_the_errors_keeps_its_limits():
    fit = tf.curve_fit("c + a * exp(-b * t)", {"t": T}, 1e11 + DECAY, start=[1e11, 2, 1], noise=GAUSSIAN)
    assert covers(fit.estimate, [1e11, 2, 1])
    assert (fit.estimate.upper - fit.estimate.lower < 1).all()


def test_a_factor_that_ranges_over_many_decades_still_has_limits():
    year = np.arange(2001, 2007)
    y = 50 * np.exp(0.2 * (year - 2001)) + 4 * NORMAL[:6]
    fit = tf.curve_fit("a * exp(b * year)", {"year": year}, y, start=[1, 0.01], noise=GAUSSIAN)
    assert np.isfinite([fit.estimate.lower, fit.estimate.upper]).all()


@pytest.mark.parametrize(("model", "start"), [("a * t + (t > b)", [1, 30]), ("0.3 * t + (t > b)", [1])])
@pytest.mark.parametrize("noise", [GAUSSIAN, tf.Learned()], ids=repr)
def test_a_start_is_enough_for_the_position_of_a_jump(model, start, noise):
    fit = tf.curve_fit(model, {"t": T}, 0.3 * T + (T > 2.4) + 0.05 * NORMAL, start=start, noise=noise)
    gap = T[14:16]
    assert [fit.estimate.lower[-1], fit.estimate.upper[-1]] == pytest.approx(gap, abs=0.05)


def test_a_jump_that_is_not_there_may_be_anywhere():
    fit = tf.curve_fit("a * t + h * (t > b)", {"t": T}, T + 0.05 * NORMAL, start=[1, 1, 2], noise=GAUSSIAN)
    assert covers(fit.estimate, [1, 0, 1e9])


def test_the_summary_names_a_bound_that_keeps_out_a_better_fit():
    for lowest, is_named in ((1.5, True), (1.0, False), (0.0, False)):
        bounds = {"b": (lowest, 3)}
        fit = tf.curve_fit("a * exp(-b * t)", {"t": T}, DECAY, start={"a": 1}, bounds=bounds, noise=GAUSSIAN)
        assert ("beyond the bounds of b." in " ".join(fit.notes())) == is_named


def test_without_bounds_a_guarantee_comes_up_only_when_it_is_asked_for():
    fit = tf.curve_fit("a * exp(-b * t)", {"t": T}, DECAY, start=[1, 1], noise=GAUSSIAN)
    assert "guarantee" not in fit.summary()
    with pytest.raises(tf.InputError, match="needs finite bounds for a and b"):
        fit.problem.sweep_bound()
    bounded = tf.curve_fit("a * exp(-b * t)", {"t": T}, DECAY, start=[1, 1], noise=tf.Bounded(bound=0.3))
    assert "There are no guaranteed limits: a guarantee needs finite bounds for a and b." in bounded.notes()


def test_parameters_that_nothing_tells_apart():
    with pytest.raises(tf.UnboundedError, match="do not determine a and b:"):
        tf.curve_fit("a * b * exp(-c * t)", {"t": T}, DECAY, start={"a": 1, "b": 1, "c": 1})
    with pytest.raises(tf.UnboundedError, match="do not determine b:"):
        tf.curve_fit("a * exp(-b * t)", {"t": T}, 0 * T, start=[1, 1], noise=tf.Gaussian(sd=0.1))
    with pytest.raises(tf.InputError, match="neither their noise nor their step"):
        tf.curve_fit("a * exp(-b * t)", {"t": T}, 0 * T, start=[1, 1], noise=tf.Learned())
    within = tf.curve_fit("a * b * exp(-t)", {"t": T}, DECAY, bounds={"a": (1, 4), "b": (0, 5)}, noise=GAUSSIAN)
    assert covers(within.estimate, [1.25, 1.6])
    assert covers(within.estimate, [3.2, 0.625])


def test_bounds_may_be_partial_and_the_summary_says_what_a_guarantee_needs():
    y = (2 * np.exp(-T)).round(2)
    fit = tf.curve_fit(
        "a * exp(-b * t)", {"t": T}, y, start={"a": 1}, bounds={"b": (0, 9)}, noise=tf.Rounded(step=0.01)
    )
    assert covers(fit.estimate, [2, 1])
    assert fit.estimate.worst_case.upper.tolist() == [np.inf, 9]
    assert "a guarantee needs finite bounds for a." in " ".join(fit.summary().split())
    assert fit.problem.set.contains(fit.params)


@pytest.mark.parametrize("noise", [tf.Bounded(bound=0.05), tf.Rounded(step=0.1)], ids=repr)
def test_a_set_of_one_point_beside_a_pole_gets_its_box(noise):
    t = T + 0.5
    y = np.arctan(1 + t) / (2 * t) + 0.05 * np.sign(NORMAL)
    fit = tf.curve_fit("arctan(a + t) / (b * t)", {"t": t}, y, bounds={"a": (-3, 3), "b": (-3, 4)}, noise=noise)
    assert covers(fit.estimate, [1, 2])
    assert (fit.estimate.upper - fit.estimate.lower).max() < 1e-6


def test_a_box_is_returned_though_no_point_fits():
    fit = tf.curve_fit(lambda t, a: a * np.exp(-t), T, DECAY, bounds={"a": (0, 5)}, noise=tf.Bounded(bound=0.01))
    assert fit.estimate.upper.tolist() == [5]
    assert "No parameters that fit every reading were found" in fit.summary()


def test_a_minimum_zone_circle():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 25)
    radii = 5 + 0.01 * NORMAL
    points = {"x": 1 + radii * np.cos(angles), "y": 2 + radii * np.sin(angles)}
    fit = tf.curve_fit("hypot(x - a, y - b) - r", points, 0, bounds={"a": (-3, 3), "b": (-3, 3), "r": (1, 9)})
    assert (fit.estimate.upper - fit.estimate.lower).max() < 0.1

    def zone(centre):
        return np.ptp(np.hypot(points["x"] - centre[0], points["y"] - centre[1]))

    best = optimize.minimize(zone, [1, 2], method="Nelder-Mead", options={"xatol": 1e-11, "fatol": 1e-13})
    assert 2 * np.abs(fit.problem.minimax().residuals).max() == pytest.approx(best.fun, rel=1e-7)
    sweep = fit.problem.sweep_bound([0.51 * best.fun, best.fun])
    assert sweep.smallest == pytest.approx(best.fun / 2, rel=1e-7)
    assert ((sweep.lower[:, :2] <= best.x) & (best.x <= sweep.upper[:, :2])).all()
    assert (sweep.widths[1] > 10 * sweep.widths[0]).all()


def test_as_many_readings_as_parameters():
    ohms = np.array([27_000, 9_500, 2_100])
    data = {"R": ohms, "T": 1 / (1.25e-3 + 2.5e-4 * np.log(ohms) + 7.5e-8 * np.log(ohms) ** 3)}
    model, start = "1 / (A + B * log(R) + C * log(R)**3)", {"A": 1e-3, "B": 2e-4, "C": 1e-7}
    with pytest.raises(
        tf.InputError, match=r"exact solution is A = 0.00125, B = 0.00025, C = 7.5e-08. .*state the size"
    ):
        tf.curve_fit(model, data, "T", start=start)
    assert covers(
        tf.curve_fit(model, data, "T", start=start, noise=tf.Gaussian(sd=0.01)).estimate, [1.25e-3, 2.5e-4, 7.5e-8]
    )


@pytest.mark.parametrize("narrow", ["t", "y"])
def test_the_guarantee_allows_for_float32(narrow):
    t = 300 + np.random.default_rng(0).random(40)
    data = {"t": t, "y": 300 + np.exp(0.7 * (t - 300))}
    data[narrow] = data[narrow].astype(np.float32)
    fit = tf.curve_fit("a + exp(b * (t - 300))", data, "y", bounds=([0, 0], [400, 2]), noise=tf.Bounded(bound=1e-6))
    assert covers(fit.estimate, [300, 0.7])
    assert (fit.estimate.upper - fit.estimate.lower).max() < 1e-4


def test_integers_are_subtracted_exactly_and_labels_can_be_compared():
    start = 1_800_000_000_000_000_000 + 10**9 * np.arange(25)
    data = {"start": start, "stop": start + np.arange(25), "probe": np.where(np.arange(25) % 2, "A", "B")}
    y = np.exp(-np.arange(25) / 7) + 0.5 * (np.arange(25) % 2)
    model = "exp(-(stop - start) / tau) + c * (probe == 'A')"
    fit = tf.curve_fit(model, data, y, bounds={"tau": (1, 50), "c": (0, 1)}, noise=tf.Bounded(bound=1e-6))
    assert fit.params.tolist() == pytest.approx([7, 0.5], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": {"a": 1, "b": 9}, "bounds": {"b": (0, 3)}}, "start of b, 9, is outside"),
        ({"start": [1, 2, 3]}, "one value for each of a and b"),
        ({"start": {"a": 1, "b": np.nan}}, "start of b is NaN"),
        ({"start": {"a": 1, "b": 1, "z": 1}}, "does not use"),
        ({"start": {"a": 1}}, "no column 'b'.*give it a start"),
        ({"start": [1, 1], "prior": "uniform"}, "finite lower and upper limits for a and b"),
        ({"start": [1, 1], "prior": "flat"}, "'invariant' or 'uniform'"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(tf.InputError, match=words):
        tf.curve_fit("a * exp(-b * t)", {"t": T}, DECAY, **options)


def test_the_command_takes_starts_and_speaks_of_its_own_options(run):
    np.savetxt("d.txt", np.c_[T, DECAY], header="t v")
    command = ("curve", "d.txt", "v ~ a * exp(-b * t)")
    run(*command, "--start", "a=1", "--start", "b=3", "--bounds", "b=0,", "--save", "fit.json")
    expected = tf.curve_fit(command[2][4:], "d.txt", "v", start={"a": 1, "b": 3}, bounds={"b": (0, None)})
    assert tf.load("fit.json").table().equals(expected.table())
    assert tf.load("fit.json").predict({"t": [1]}).equals(expected.predict({"t": [1]}))
    for arguments in (
        (),
        ("--start", "a=1"),
        ("--start", "a"),
        ("--start", "a=1,b=1"),
        ("--bounds", "a=,", "--bounds", "b=0,1"),
    ):
        code, _, error = run(*command, *arguments)
        assert code != 0
        assert "--start" in error
