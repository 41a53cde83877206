"""The targets for speed.

Set PARTICLES_PYTHON to an interpreter that has `particles` for the filter's peer.
"""

from dataclasses import replace

import tightfit as tf
from benchmarks.cases import commands, core, curves, default, filtering, nonlinear, scale


def aiming(target, case):
    return replace(case, note="; ".join(filter(None, [f"target {target}", case.note])))


def cases():
    for (n, m), lead in zip(core.SIZES, (14, 70, 200), strict=True):
        yield aiming(f"{lead}×", core.Job("Gaussian", n, m).whole())
    yield aiming("0.667×, which is 1.5 passes", scale.long_record("sorted"))
    for question, model in (("inverse", "line"), ("inverse", "exponential"), ("predict", "line")):
        yield aiming("1×, which is no cliff", curves.fewer_rows(question, f"{model}, bounded errors"))
    yield aiming("1 ms", curves.one_reading("line, bounded errors"))
    yield aiming("3×", nonlinear.from_start_values(45))
    yield aiming("0.7×", default.beside_statsmodels("Gaussian errors", 700))
    yield aiming("2×", filtering.beside_bootstrap())
    yield aiming("1 s", scale.many_units("uniform", scale.NOISE))
    yield aiming("1 s", scale.many_units("default", tf.Learned()))
    yield aiming("0.6 s", commands.report_in_process())
    yield aiming("0.6 s", commands.report_by_command())
