"""Numbers keep their meaning: the guarantee allows for their type's last place, and integers and times are exact."""

import numpy as np
import pandas as pd
import pytest
from references.sampling import covers

import tightfit as tf

JITTER = np.array([-10, 10, 3, -7, 0, 8])
REF = 1_800_000_000_000_000_000 + 1_000_000_007 * np.arange(6)
TEN = tf.Bounded(bound=10)


def limits(fit):
    return [*fit.estimate.worst_case.lower, *fit.estimate.worst_case.upper]


@pytest.mark.parametrize("narrow", ["y", "x"])
def test_float32_readings_and_inputs_stay_within_the_guarantee(narrow):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.uniform(300, 301, 200)
        truth = [rng.random(), 1.0]
        data = {"x": x, "y": (truth[0] + x).round(3)}
        data[narrow] = data[narrow].astype(np.float32)
        fit = tf.fit("y ~ x", data, noise=tf.Bounded(bound=0.0005))
        assert covers(fit.estimate, truth)
        at = fit.predict({"x": np.float32([300.3])}).iloc[0]
        assert at["worst_lower"] <= truth[0] + 300.3 <= at["worst_upper"] < at["worst_lower"] + 3e-4


@pytest.mark.parametrize(("kind", "start"), [(np.float32, 3e4), (np.float64, 1.7e13)])
@pytest.mark.parametrize("by", [None, "unit"])
def test_the_last_place_is_carried_through_a_cancellation(kind, start, by):
    """The difference loses up to 0.002, which is far more than the stated bound."""
    rng = np.random.default_rng(0)
    gap = rng.uniform(1, 9, 50)
    early = start + rng.random(50)
    data = {"early": early.astype(kind), "late": (early + gap).astype(kind), "gap": gap, "unit": ["A"] * 50}
    for formula in ("gap ~ I(late - early) - 1", "I(late - early) ~ gap - 1", "I(gap**2) ~ I((late - early)**2) - 1"):
        row = tf.fit(formula, data, noise=tf.Bounded(bound=1e-5), by=by).table().iloc[0]
        assert 0.995 < row["worst_lower"] <= 1 <= row["worst_upper"] < 1.005


@pytest.mark.parametrize("kind", [np.int64, np.uint64, "file"])
def test_nanosecond_counts_are_subtracted_exactly(kind, tmp_path):
    data = pd.DataFrame({"ref": REF, "dut": REF + 37 + JITTER})
    if kind == "file":
        data.to_csv(tmp_path / "clock.csv", index=False)
    data = tmp_path / "clock.csv" if kind == "file" else data.astype(kind)
    assert limits(tf.fit("I(dut - ref) ~ 1", data, noise=TEN)) == pytest.approx([37, 37])
    assert limits(tf.fit("I(ref - dut) ~ 1", data, noise=TEN)) == pytest.approx([-37, -37])
    assert limits(tf.fit("I(dut/10 - ref/10) ~ 1", data, noise=tf.Bounded(bound=1))) == pytest.approx([3.7, 3.7])


def test_timestamps_are_subtracted_exactly_whatever_their_zone():
    ref = pd.to_datetime(REF, utc=True)
    data = {"ref": ref, "dut": (ref + pd.to_timedelta(37 + JITTER)).tz_convert("Asia/Tokyo")}
    fit = tf.fit("I(dut - ref) ~ 1", data, noise=tf.Bounded(bound=1e-8))
    assert limits(fit) == pytest.approx([37e-9, 37e-9], rel=1e-9, abs=0)
    line = tf.fit("dut ~ ref", data, noise=tf.Bounded(bound=1e-8))
    assert covers(line.estimate, [37e-9, 1])


def test_a_distant_origin_is_named_and_subtracting_it_works():
    t = 1_700_000_000 + np.arange(30)
    data = {"t": t, "y": 0.5 * np.arange(30.0) ** 2}
    with pytest.raises(tf.UnboundedError, match="Subtract an origin, such as 1700000000"):
        tf.fit("y ~ poly(t, 2, raw=True)", data, noise=tf.Bounded(bound=0.1))
    fit = tf.fit("y ~ poly(t - 1700000000, 2, raw=True)", data, noise=tf.Bounded(bound=0.1))
    assert covers(fit.estimate, [0, 0, 0.5])


@pytest.mark.parametrize("stored_as", ["category", ">f4"])
def test_float32_keeps_its_last_place_however_it_is_held(stored_as):
    # Both readings are rounded down by their type, and the truth is a whole bound above them.
    y = pd.Series(np.float32([300.011, 300.011, 9.0]))
    truth = 300.0115
    assert float(y[0]) + 0.0005 < truth
    data = {"k": np.array([0, 1, 2], ">i4"), "y": y.astype(stored_as)}
    for given in (data, pd.DataFrame(data)):
        assert covers(tf.fit("y ~ 1", given, noise=tf.Bounded(bound=0.0005), where="k < 2").estimate, [truth])
    if stored_as == ">f4":
        problem = tf.Problem(np.ones((2, 1), ">f4"), data["y"].to_numpy()[:2], noise=tf.Bounded(bound=0.0005))
        assert covers(problem.worst_case(), [truth])
