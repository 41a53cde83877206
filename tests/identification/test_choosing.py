"""Ranking orders, and checking a model on a second record."""

import numpy as np
import pandas as pd
import pytest
from references.plants import PLANTS, Plant
from scipy import signal

import tightfit as tf
from tightfit.cli import systems

SLOW = PLANTS["second, slow"]


@pytest.mark.parametrize(
    ("name", "noise", "delay"),
    [
        ("second, slow", {"equation": 0.1}, 0),
        ("third, slow", {"sensor": 0.01}, 3),
        ("second, slow", {"equation": 0.2, "sensor": 0.2, "closed_loop": True}, 1),
    ],
)
def test_the_true_orders_rank_first(name, noise, delay):
    plant = PLANTS[name]
    record = plant.record(400, np.random.default_rng(0), **noise)
    table = tf.orders(
        u=np.roll(record["u"], 1 - delay)[3:-3], y=record["y"][3:-3] + 5, offset=True, max_order=4, max_delay=3
    )
    assert table.iloc[0].to_dict() == plant.orders | {"nk": delay, "score": 0}
    assert table["score"].is_monotonic_increasing


def heater(delay):
    """A first-order plant with a dead time, read to a quarter of a degree in a room at 21."""
    u = np.repeat(np.random.default_rng(0).choice([0.0, 1.0], 60), 7)
    return {"u": u, "y": np.round(4 * signal.lfilter([0] * delay + [3], [1, -0.9], u)) / 4 + 21}


def test_a_long_dead_time_is_found_unless_the_delay_is_limited():
    record = heater(delay=14)
    assert tf.orders(**record, offset=True, max_order=1).iloc[0].tolist() == [1, 1, 14, 0]
    assert tf.orders(**record, offset=True, max_order=1, max_delay=10)["nk"].max() == 10


@pytest.mark.parametrize("ambient", [0, 21])
def test_the_commands_add_an_offset_only_if_it_is_needed(ambient, capsys):
    record = heater(delay=2)
    chosen = systems.chosen_orders(systems.System(), {"u": record["u"], "y": record["y"] - 21 + ambient})
    assert chosen == {"na": 1, "nb": 1, "nk": 2, "offset": bool(ambient)}
    assert ("--offset" in capsys.readouterr().err) == bool(ambient)


def test_a_second_record_may_be_a_table_but_must_have_something_to_check():
    record = heater(delay=1)
    fit = tf.oe(**record, na=1, nb=1, offset=True, noise=tf.Rounded(step=0.25))
    table = pd.DataFrame(record).assign(unused="text")
    assert fit.check(table).fit_percent == fit.check(record).fit_percent
    with pytest.raises(tf.InputError, match="no column 'u'"):
        fit.check(table.drop(columns="u"))
    for empty in (table[:1], table.assign(y=np.nan), table.assign(u=np.nan)):
        with pytest.raises(tf.InputError, match="nothing to check"):
            fit.check(empty)


def test_a_fit_with_no_guarantee_has_a_gain_and_no_polytope():
    fit = tf.fir(**heater(delay=1), taps=2, offset=True, model_error=0)
    gain = fit.dc_gain().iloc[0]
    assert -np.inf == gain["worst_lower"] < gain["lower"] < gain["value"] < gain["upper"] < gain["worst_upper"]
    with pytest.raises(tf.InputError, match="no guaranteed limits"):
        fit.halfspaces()


def test_a_fit_with_only_a_guarantee_does_not_blame_its_noise():
    fit = tf.oe(**heater(delay=1), na=1, nb=1, offset=True, noise=tf.Rounded(step=0.25), sensor_bound=0.01)
    with pytest.raises(tf.InputError, match="guaranteed limits only"):
        fit.scenarios(3)


def test_time_along_the_columns_is_named():
    with pytest.raises(tf.InputError, match="transpose"):
        tf.arx(u=np.ones((1, 50)), y=np.ones((1, 50)), na=1, nb=1)


def test_strong_feedback_rules_out_a_delay_of_zero():
    record = SLOW.record(600, np.random.default_rng(0), equation=0.6, sensor=0.3, closed_loop=True)
    assert tf.orders(**record, max_order=2, max_delay=2)["nk"].min() == 1


def test_a_short_record_lowers_the_defaults_and_refuses_more():
    record = SLOW.record(40, np.random.default_rng(1), equation=0.05)
    best = tf.orders(**record).iloc[0]
    assert len(tf.arx(**record, na=best["na"], nb=best["nb"], nk=best["nk"]).params) == 4
    assert tf.orders(y=record["y"], max_order=2)[["nb", "nk"]].to_numpy().max() == 0
    with pytest.raises(tf.InputError, match="Lower max_order"):
        tf.orders(**record, max_order=9, max_delay=9)


@pytest.mark.parametrize("function", [tf.oe, tf.arx])
def test_a_second_record_of_the_same_plant_passes_and_one_of_another_fails(function):
    noise = {"sensor": 0.05} if function is tf.oe else {"equation": 0.05}
    fit = function(**SLOW.record(500, np.random.default_rng(2), **noise), na=2, nb=2)
    second = SLOW.record(300, np.random.default_rng(3), **noise)
    second["u"][100] = second["y"][200] = np.nan
    check = fit.check(second)
    assert check.passed
    assert check.fit_percent == pytest.approx(95, abs=1)
    assert 2 < len(check.outside) < 35
    assert f"{check.fit_percent:.1f} %" in str(check)
    assert len(check.plot().lines[-1].get_xdata()) == len(check.outside)
    check = fit.check(Plant(np.array([-1.46, 0.7]), SLOW.b).record(300, np.random.default_rng(3), **noise))
    assert not check.passed
    assert check.fit_percent < 85


def test_the_free_run_finds_a_slow_error_that_one_step_hides():
    plant = PLANTS["second, fast"]
    first = plant.record(600, np.random.default_rng(4), sensor=0.02)
    fit = tf.oe(**first, na=2, nb=2, noise=tf.Gaussian())
    check = fit.check({"u": 1.15 * first["u"], "y": first["y"]})
    assert check.p_value > 0.001 > check.free_run_p_value
    assert not check.passed


@pytest.mark.parametrize("a", [[-1.0], [-1.8, 0.8]])
def test_an_integrator_has_an_infinite_gain(a):
    plant = Plant(np.array(a), np.array([1.0]))
    u, x = plant.run(60, np.random.default_rng(5))
    bounds = {f"a{lag}": (value, value) for lag, value in enumerate(a, 1)}
    fit = tf.arx(u=u, y=x + np.sin(np.arange(60)) / 100, na=len(a), nb=1, bounds=bounds, noise=tf.Gaussian())
    assert fit.dc_gain().iloc[0].tolist() == [np.inf, -np.inf, np.inf, -np.inf, np.inf]
    magnitudes = fit.bode([0, 0.1]).magnitude.table
    assert np.isinf(magnitudes.iloc[0]).all()
    assert np.isfinite(magnitudes.iloc[1, :3]).all()


def coarsely_read_unstable_loop(rng):
    u, y = np.zeros((2, 300))
    state = 0.0
    for k, reference in enumerate(np.repeat(rng.choice([-1.0, 1.0], 101), 3)[:300]):
        y[k] = np.round(state / 0.02) * 0.02
        u[k] = reference - 1.2 * y[k]
        state = 1.1 * state + 0.5 * u[k]
    return {"u": u, "y": y}


def test_one_step_limits_hold_errors_that_take_few_values():
    rng = np.random.default_rng(0)
    records = [coarsely_read_unstable_loop(rng) for _ in range(6)]
    fit = tf.arx(**records[3], na=1, nb=1)
    checks = [fit.check(record) for record in records]
    assert all(check.passed for check in checks)
    assert np.mean([check.table["inside"].mean() for check in checks]) > 0.93
    assert not fit.check({"u": 1.05 * records[0]["u"], "y": records[0]["y"]}).passed


def test_misses_that_come_together_count_for_less():
    rng = np.random.default_rng(0)
    u = rng.normal(size=2000)
    y = 2 * u + signal.lfilter([0.19**0.5], [1, -0.9], rng.normal(size=2000))
    fit = tf.fir(u=u, y=y, taps=1, noise=tf.Gaussian())
    assert fit.check({"u": u, "y": y}).readings_as_one == pytest.approx((1 + 0.81) / (1 - 0.81), rel=0.3)
    assert not fit.check({"u": u, "y": y + 3}).passed


@pytest.mark.parametrize("function", [tf.oe, tf.arx])
def test_a_plot_shows_one_output_under_its_own_name(function):
    u = np.random.default_rng(0).normal(size=60)
    y = np.c_[signal.lfilter([0, 1], [1, -0.5], u), signal.lfilter([0, -3], [1, -0.2], u)].round(1)
    fit = function(u=u, y=y, na=1, nb=1, noise=tf.Rounded(step=0.1))
    for column, output in enumerate([None, "y1"]):
        ax = fit.plot(output=output)
        assert ax.get_ylabel() == f"y{column}"
        assert ax.lines[-1].get_ydata().tolist() == y[1:, column].tolist()
        ax = fit.plot("residuals", output=output)
        assert ax.get_ylabel() == f"residual of y{column}"
        assert 55 < len(ax.lines[-1].get_ydata()) <= 60
    with pytest.raises(tf.InputError, match="no output 'z'"):
        fit.plot(output="z")
