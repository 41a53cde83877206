"""A record's equations as one problem for each output."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tightfit._utils import checks
from tightfit._utils.arrays import EPS, Floats
from tightfit._utils.labels import printable
from tightfit.errors import InconsistentDataError, InputError
from tightfit.estimation.bands.limits import Bands
from tightfit.estimation.bands.quantities import Linear
from tightfit.identification.records import Record
from tightfit.identification.structure import Structure
from tightfit.noise import Bounded, Gaussian, Learned, Noise, checked_noise
from tightfit.observations.patterns import residual_flags
from tightfit.observations.priors import checked_bounds, checked_constraints
from tightfit.posteriors.product import Product
from tightfit.problem import Inference, Problem
from tightfit.results.points import Points

_EQUATION = "The noise is the error of each equation, and not that of the sensor."
_SENSOR = "The errors' limits follow from the sensor's bound and the limits on the past outputs' coefficients."


class Outputs(Inference):
    """The problems of several outputs, as one. `outputs` holds each by its name."""

    def __init__(self, outputs: dict[str, Problem]) -> None:
        parts = list(outputs.values())
        self.outputs, self.noise = outputs, tuple(part.noise for part in parts)
        names = tuple(name for part in parts for name in part.names)
        super().__init__(Product([part.posterior for part in parts], len(parts[0].names)), names)

    def __repr__(self) -> str:
        return "; ".join(f"{name}: {part}" for name, part in self.outputs.items())


class Options(NamedTuple):
    """What is known of the errors and the parameters, as the user gave it."""

    noise: Any
    sensor_bound: Any
    bounds: Any
    constraints: Any
    outliers: int


class Equations:
    """The complete equations of a record, in a `Problem` for each output."""

    def __init__(self, structure: Structure, record: Record, options: Options) -> None:
        self.structure, self.record, self.sensor = structure, record, options.sensor_bound is not None
        p, size = len(structure.outputs), structure.size
        noises = options.noise if isinstance(options.noise, list | tuple) else [options.noise] * p
        if len(noises) != p:
            raise InputError(f"noise must be one model, or a list with one for each of the {p} outputs.")
        if len(set(structure.outputs)) < p:
            raise InputError("Two outputs have the same name.")
        self.stated = [checked_noise(noise) for noise in noises]
        lower, upper = (side.reshape(p, size) for side in checked_bounds(options.bounds, structure.names))
        prior, X, self.parts = checked_constraints(options.constraints, p * size), structure.regressors(record), []
        touched = np.asarray(prior.rows.reshape(-1, p, size).any(axis=2))
        if (touched.sum(axis=1) > 1).any():
            raise InputError("Each row of constraints may involve the parameters of only one output.")
        for i, (rows, noise) in enumerate(zip(self._usable(X, record, True), self.stated, strict=True)):
            if not len(rows):
                raise InputError(
                    f"No equation is complete: one needs {structure.order + 1} steps in a row with no gap."
                )
            own = {
                "bounds": (lower[i], upper[i]),
                "constraints": (prior.rows[touched[:, i], i * size : (i + 1) * size], -prior.low[touched[:, i]]),
                "names": structure.names[i * size : (i + 1) * size],
                "labels": record.index[rows],
                "outliers": options.outliers,
            }
            y, noise = record.signals[rows, i], noise.of_rows(rows, len(X))
            self.parts.append(
                self._for_sensor(X[rows], y, i, noise, options.sensor_bound, own)
                if self.sensor
                else self._checked(Problem(X[rows], y, noise=noise, **own))
            )
        self.problem = self.parts[0] if p == 1 else Outputs(dict(zip(structure.outputs, self.parts, strict=True)))

    def _checked(self, problem: Problem) -> Problem:
        try:
            problem.posterior.require_determined(np.eye(len(problem.names)))
        except InconsistentDataError as error:
            hint = f" {_EQUATION} For a bound on the sensor, use sensor_bound=." * bool(len(self.structure.feedback))
            raise InconsistentDataError(f"{error}{hint}", error.rows, error.factor) from None
        return problem

    def _for_sensor(self, X: Floats, y: Floats, i: int, noise: Noise, bound: Any, own: dict[str, Any]) -> Problem:
        """A sensor's error enters with each past output, so an equation's is at most bound · (1 + Σ |a|).

        Tighter limits on the a's give a smaller bound, which gives tighter limits, and so on.
        """
        structure, feedback = self.structure, self.structure.feedback
        bounds = checks.vector(bound, "sensor_bound", len(structure.outputs), "output", allow_one=True)
        low, high = (
            (np.zeros(len(y)),) * 2
            if isinstance(noise, Learned) and noise.bound is None
            else noise.resolved(y).limits(len(y))
        )
        sizes, last = np.abs(own["bounds"]).max(axis=0), np.inf
        if bounds.min() < 0 or not np.isfinite([low, high]).all() or not np.isfinite(sizes[feedback]).all():
            names = checks.listed([own["names"][j] for j in feedback]) or "nothing"
            raise InputError(
                f"sensor_bound must be at least 0, and needs finite bounds= on {names}, and noise with limits."
            )
        for _ in range(30):
            reach = (bounds[i] + sizes[feedback] @ bounds[[structure.terms[j][0] for j in feedback]]) * (1 + 1e3 * EPS)
            limits = (low - reach, high + reach) if noise.by_row else (low[0] - reach, high[0] + reach)
            problem = Problem(X, y, noise=Bounded(low=limits[0], high=limits[1]), **own)
            if reach > 0.999 * last:
                break
            sizes, last = np.minimum(sizes, np.abs(problem.posterior.limits(np.eye(len(sizes)))).max(axis=0)), reach
        return problem

    def _usable(self, X: Floats, record: Record, readings: bool) -> list[np.ndarray]:
        complete = ~np.isnan(X).any(axis=1)
        return [np.flatnonzero(complete & ~(readings & np.isnan(y))) for y in record.signals.T[: len(record.outputs)]]

    def points(self, new: Any, *, errors: bool, readings: bool) -> Points:
        """The one-step predictions, output after output."""
        record, p, size = self.record, len(self.parts), self.structure.size
        if new is not None:
            keys = [key for key in ("y", "states") if isinstance(new, dict) and key in new]
            if not isinstance(new, dict) or set(new) - {"u", *keys} or not (keys or "u" in new):
                raise InputError('New data must be a dict with "u", and "y" or "states".')
            if not keys and (readings or len(self.structure.feedback)):
                raise InputError("This needs the measured outputs too. To feed back the model's own, use simulate().")
            y = new[keys[0]] if keys else np.full((len(new["u"]), p), np.nan)
            record = Record.checked(new.get("u"), y, *keys[:1])
            if errors and any(part.noise.by_row for part in self.parts):
                raise InputError("The errors' sizes were given step by step, so those of further readings need noise=.")
        X = self.structure.regressors(record)
        usable = self._usable(X, record, readings or new is None)
        rows, outputs = np.concatenate(usable), np.repeat(np.arange(p), [*map(len, usable)])
        target, index = np.zeros((len(rows), p, size)), record.index[rows]
        target[np.arange(len(rows)), outputs] = X[rows]
        noise, frame = self.parts[0].noise, pd.DataFrame(X[rows]).assign(output=outputs)
        if p > 1:
            levels = [index.get_level_values(k) for k in range(index.nlevels)]
            index = pd.MultiIndex.from_arrays([pd.Index(np.array(record.outputs)[outputs], name="output"), *levels])
            known = errors and len(rows)
            limits = (
                np.hstack([part.noise.limits(len(some)) for part, some in zip(self.parts, usable, strict=True)])
                if known
                else None
            )
            noise = Gaussian() if limits is None else Bounded(low=limits[0], high=limits[1])
        model = Linear(self.problem.posterior, target.reshape(len(rows), p * size))
        return Points(model, index, noise, record.signals[rows, outputs], frame)

    def by_output(self, points: Points, bands: Bands) -> Iterator[tuple[Linear, Bands, Noise]]:
        """Each output's share of the points, with bands and noise for a reading of that output."""
        assert isinstance(points.quantities, Linear)
        for i, part in enumerate(self.parts):
            model = Linear(points.quantities.posterior, points.quantities.target[points.frame["output"] == i])
            yield (
                model,
                bands.with_errors_of(part.posterior, slice(i * len(part.names), (i + 1) * len(part.names))),
                part.noise,
            )

    def history(self, u: Any, initial: Any) -> tuple[Floats, int]:
        """The record that `Structure.simulated` needs, and how many of its steps were given."""
        structure, p = self.structure, len(self.parts)
        inputs = checks.finite(checks.numeric(u, "u"), "u")
        inputs = inputs[:, None] if inputs.ndim == 1 else inputs
        if (
            inputs.ndim != 2
            or inputs.shape[1] != len(structure.inputs)
            or len(inputs) <= (initial is not None) * structure.order
        ):
            raise InputError(
                f"u has shape {inputs.shape}, but needs steps to simulate and {len(structure.inputs)} columns."
            )
        history = np.c_[np.zeros((len(inputs), p)), inputs]
        if initial is None:
            return np.vstack([np.zeros((structure.order, history.shape[1])), history]), 0
        first = checks.vector(np.ravel(initial), "initial", structure.order * p, "output at each of the first steps")
        history[: structure.order, :p] = first.reshape(-1, p)
        return history, structure.order

    def notes(self, params: Floats) -> list[str]:
        """What was assumed and found, output by output."""
        record, notes = self.record, [_SENSOR if self.sensor else _EQUATION] * bool(len(self.structure.feedback))
        lost = int((record.ages >= self.structure.order).sum()) - min(len(part.readings.y) for part in self.parts)
        notes += [f"{lost:,} steps have no equation, because they reach into a gap."] * bool(lost)
        for name, part, own in zip(record.outputs, self.parts, np.split(params, len(self.parts)), strict=True):
            readings = part.readings
            flags = [] if self.sensor else residual_flags(readings.y, readings.X @ own, part.noise)
            notes += [
                f"{printable(name)}: " * (len(self.parts) > 1) + note for note in (*part.posterior.notes(), *flags)
            ]
        return notes
