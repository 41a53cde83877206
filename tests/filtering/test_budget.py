"""Every step has a budget of work, and what it leaves undone only widens the limits."""

import numpy as np
import pytest
from filters import filter_for, held
from references.systems import SYSTEMS, chain_of_tanks

from tightfit.filtering import belief, particles, window


def test_thirty_states_never_take_more_than_their_budget(monkeypatch):
    system = chain_of_tanks(30)
    x, u, y = system.record(30)
    tracker = filter_for(system)
    tracks = [tracker.run(y[:10], u[:10])]
    efforts = []
    children = []
    limits = window.WindowProgramme.limits
    weigh = particles.Sensors.weighed

    def counted_limits(*arguments):
        solved = limits(*arguments)
        efforts.append(solved.effort)
        return solved

    def counted_weighing(sensors, points):
        children.append(points.shape[1])
        return weigh(sensors, points)

    monkeypatch.setattr(window.WindowProgramme, "limits", counted_limits)
    monkeypatch.setattr(particles.Sensors, "weighed", counted_weighing)
    monkeypatch.setattr(window.WindowProgramme, "draws", lambda *_: pytest.fail("a walk has no budget"))
    tracks.append(tracker.run(y[10:], u[10:]))
    assert len(efforts) == 20
    assert max(efforts) < 1.1
    assert max(children) <= 16_000
    assert held(tracks[1], x[10:], "worst_").all()
    assert held(tracks[1], x[10:]).mean() >= 0.9


def test_a_budget_that_runs_out_gives_wider_limits_that_hold(monkeypatch):
    system = SYSTEMS["tracker, 4"]
    x, u, y = system.record(60, 1)
    full = filter_for(system, risk=None).run(y, u)
    monkeypatch.setattr(window, "_BUDGET", 500)
    monkeypatch.setattr(window, "_BUDGET_PER_PAIR", 0)
    starved = filter_for(system, risk=None).run(y, u)
    assert held(starved, x, "worst_").all()
    assert np.mean((starved.upper - starved.lower) / (full.upper - full.lower)) > 1.2


def test_particles_that_are_repaired_at_every_step_still_cover(monkeypatch):
    system = SYSTEMS["unstable, 3"]
    x, u, y = system.record(400, 2)
    monkeypatch.setattr(particles.Generation, "is_viable", False)
    monkeypatch.setattr(belief, "START_UP", 0)
    track = filter_for(system, risk=0.2).run(y, u)
    assert 0.78 < held(track, x).mean() < 0.93
