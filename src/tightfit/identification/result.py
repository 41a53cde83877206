"""An identified model, and what a control engineer asks of it. Every answer comes from the set, never from the box."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tightfit._utils import checks
from tightfit._utils.arrays import Floats, Seed
from tightfit._utils.fields import Fields
from tightfit._utils.threads import one_blas_thread
from tightfit.errors import InputError
from tightfit.identification import answers
from tightfit.identification.envelope import BodeEnvelope, Envelope
from tightfit.identification.loops import tuning, weight
from tightfit.identification.loops.controller import Controller
from tightfit.identification.loops.loop import Loop
from tightfit.identification.loops.plants import PlantSet, UncertainPlant
from tightfit.identification.loops.proof import proves_stable
from tightfit.identification.model import Statement, SystemModel
from tightfit.identification.model_error.plants import Plants
from tightfit.identification.model_error.refutation import advice_on_orders
from tightfit.identification.responses import Poles
from tightfit.identification.routes import model_for
from tightfit.identification.validation import DesignEffects, SystemCheck, free_run
from tightfit.noise import Noise
from tightfit.reporting.plots import Draw, plot_residuals
from tightfit.results.budget.table import Budget
from tightfit.results.figures import draw
from tightfit.results.fit import Fit
from tightfit.tables.options import FileKeywords

if TYPE_CHECKING:
    from control import LTI, TransferFunction
    from matplotlib.axes import Axes

#: A pole this close to the unit circle cannot be told from one on it.
LARGEST_STABLE_POLE = 1 - 1e-12


class SystemFit(Fit):
    """What `oe`, `arx`, `fir` and `state_space` return.

    `new` is a dict with "u", and "y" or "states", or a DataFrame with the signals' names as columns. `predict` is the
    one-step prediction from measured outputs, and allows for their errors. `simulate` feeds back the model's own.

    Example:
        >>> import tightfit as tf
        >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
        >>> fit.predict({"u": [1, 0], "y": [2, 0]})["value"].round(2).tolist()
        [2.0]
    """

    model: SystemModel

    @classmethod
    def from_plain(cls, content: Fields) -> Self:
        """The fit that `save` wrote, for `tightfit.load`."""
        return cls.restored(model_for(Statement.from_plain(content.part("model"))), content)

    @cached_property
    def _plants(self) -> Plants:
        return Plants.of(self.model, self.solution)

    @cached_property
    @one_blas_thread
    def _advice(self) -> list[str]:
        return advice_on_orders(self.model, self.solution)

    @property
    @one_blas_thread
    def residuals(self) -> pd.Series:
        """Each reading less the model: the simulation if the stated noise is the sensor's, and else the prediction."""
        simulated = self.model.simulation_residuals(self.solution.params)
        if simulated is None:
            return super().residuals
        return simulated.residuals.rename("residual")

    def notes(self) -> list[str]:
        """What was assumed, checked or learned about the errors and the orders.

        Returns:
            The notes that the summary ends with.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.fir(u=[1, 0, 2, 1], y=[2, 1, 4, 4], taps=2, noise=tf.Bounded(bound=0.1), model_error=0.01)
            >>> "sums to at most 0.01" in fit.notes()[-1]
            True
        """
        return [*super().notes(), *self.model.model_error_notes(), *self._advice]

    def dc_gain(self) -> pd.DataFrame:
        """The steady gain from each input to each output. It says nothing of stability.

        Returns:
            The five usual columns, with limits for each gain on its own. With one output the guaranteed limits are
            the exact range over the set. An integrator's gain is infinite.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.dc_gain()["value"].round(2).tolist()
            [2.0]
        """
        return answers.dc_gain(self._plants)

    @one_blas_thread
    def budget(self, quantity: str | ArrayLike) -> Budget:
        """The uncertainty budget of one quantity, as the GUM lays it out.

        Args:
            quantity: a parameter's name; a row of weights on the parameters; or "dc_gain". With several signals,
                "dc_gain[i,j]" is the gain to output i from input j.

        Returns:
            A DataFrame by source, with `standard_uncertainty` and `share`. Its last row is "combined".

        Example:
            >>> import tightfit as tf
            >>> gain = tf.Shared(tf.Gaussian(sd=0.01), times="u", name="gain")
            >>> fit = tf.fir(u=[1, -1, 1, -1], y=[2, -2, 2, -2], taps=1, noise=tf.Gaussian(sd=0.1), input_noise=gain)
            >>> fit.budget("dc_gain")["standard_uncertainty"].round(3).to_dict()
            {'repeatability': 0.05, 'input u: gain': 0.02, 'combined': 0.054}
        """
        return answers.budget(self.model, self.solution, lambda: self._plants, quantity)

    def step(self, steps: int = 50) -> Envelope:
        """The response from rest to a unit step on each input, without the offset.

        Args:
            steps: how many steps to follow it for.

        Returns:
            Its envelope, by time.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.step(3).table["value"].round(2).tolist()
            [0.0, 1.0, 1.5]
        """
        return answers.step(self._plants, checks.whole(steps, "steps", 1))

    def simulate(self, u: Any, *, initial: Any = None) -> Envelope:
        """The response to an input with the model's own outputs fed back, and no noise.

        Args:
            u: time runs down the rows, with a column for each input.
            initial: the first outputs, as many as the longest lag, from which the simulation goes on. They are taken
                to be measured, so any errors of the sensor are allowed for. By default everything before the first
                step is zero.

        Returns:
            Its envelope, by time.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.simulate([0, 0, 0], initial=[4]).table["value"].round(2).tolist()
            [2.0, 1.0]
        """
        return answers.simulate(self._plants, u, initial)

    def bode(self, frequencies: Any = None) -> BodeEnvelope:
        """The magnitude and the phase. The limits hold at these frequencies, and not between them.

        Args:
            frequencies: rising, in radians for each unit of time; by default the three decades up to Nyquist's.

        Returns:
            The two envelopes, by frequency.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.bode([0]).magnitude.table["value"].round(1).tolist()
            [6.0]
        """
        return answers.bode(self._plants, frequencies)

    @one_blas_thread
    def check(
        self,
        new: Any,
        *,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        **file: Unpack[FileKeywords],
    ) -> SystemCheck:
        """Compare a second record with the one-step predictions, and with a free run from its input alone.

        Args:
            new: a dict with "u", and "y" or "states"; or a DataFrame with the signals' names as columns.
            noise: the sizes of its errors, if the fit's were given step by step.
            mean_of, shared: these are for static models, and are refused here.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The free run's fit in per cent, the rows outside its envelope, and a plot.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> check = fit.check({"u": [1, 1, 0, 0], "y": [0, 1, 1.5, 0.75]})
            >>> check.passed, round(check.fit_percent), check.outside
            (True, 100, [])
        """
        one_step = super().check(new, noise=noise, mean_of=mean_of, shared=shared, **file)
        record = self.model.record_of(new, needs_outputs=True)
        run = free_run(self.model, self.solution, record, noise, one_step)
        return SystemCheck.with_free_run(one_step, run, DesignEffects.of(self.model, self.solution.params, one_step))

    @one_blas_thread
    def probability_stable(self) -> float:
        """How probable it is that every pole is inside the unit circle.

        Returns:
            A lower limit on that probability, at the fit's confidence. With guaranteed limits only, 1 if it is proved.

        Raises:
            InputError: there are guaranteed limits only, and they do not prove it.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Uniform(bound=0.01))
            >>> fit.probability_stable() > 0.999
            True
        """
        if not self.model.structure.has_feedback:
            return 1.0
        if not self.problem.posterior.has_distribution:
            if proves_stable(PlantSet.of(self.problem.posterior, self._plants.error, self.solution.params)):
                return 1.0
            raise InputError(
                "Stability is not proved for every plant that agrees with the record, and a fit with guaranteed "
                "limits only has no probability. Give the noise a distribution, or use arx with its default noise."
            )
        poles = Poles(self.problem.posterior, self.model.structure)
        return self.solution.bands.chance_within(poles, np.zeros(1), np.full(1, LARGEST_STABLE_POLE))[0]

    def halfspaces(self) -> tuple[Floats, Floats]:
        """The set of parameters, with no half-space that the others imply. With noise at the sensor it is an outer one.

        Returns:
            G and h of G @ x <= h.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.01))
            >>> G, h = fit.halfspaces()
            >>> bool((G @ [-0.5, 1] <= h).all())
            True
        """
        if not np.isfinite(self.table()[["worst_lower", "worst_upper"]].to_numpy()).any():
            raise InputError(
                "This fit has no guaranteed limits, so no polytope holds every possible plant. "
                "State a noise with limits, or draw probable plants with scenarios()."
            )
        return self.problem.set.halfspaces(irredundant=True)

    def matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The model at `params` in state space, without the offset.

        Returns:
            A, B, C and D.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> [matrix.round(2).item() for matrix in fit.matrices()]
            [0.5, 1.0, 1.0, 0.0]
        """
        return self.model.structure.matrices(self.solution.params)

    def scenarios(self, count: int, *, rng: Seed = 0) -> tuple[Floats, Floats, Floats, Floats]:
        """Models drawn from the posterior, in state space.

        Args:
            count: how many.
            rng: a seed or a NumPy Generator.

        Returns:
            A, B, C and D, with the models along a first axis. A learned model error adds states after the model's.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Uniform(bound=0.01))
            >>> fit.scenarios(20)[0].shape
            (20, 1, 1)
        """
        self._require_distribution()
        return self._plants.error.matrices(self._plants.sample(count, rng))

    @overload
    def to_control(self, samples: None = None, *, rng: Seed = 0) -> "LTI": ...
    @overload
    def to_control(self, samples: int, *, rng: Seed = 0) -> "list[LTI]": ...
    def to_control(self, samples: int | None = None, *, rng: Seed = 0) -> "LTI | list[LTI]":
        """The model for python-control, without the offset.

        Args:
            samples: how many models to draw from the posterior, in place of the one at `params`.
            rng: a seed or a NumPy Generator.

        Returns:
            A transfer function for one output, and otherwise a state-space system; with `samples`, a list of them.
            Samples with a learned model error are always in state space.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.to_control().poles().real.round(2).tolist()
            [0.5]
        """
        if samples is None:
            return answers.to_control(self.model, self.solution.params)
        self._require_distribution()
        return answers.plants_to_control(self._plants, self._plants.sample(samples, rng))

    def feedback(self, controller: Any) -> Loop:
        """Close the loop u = controller (set-point − y), to find its margins and whether it is stable.

        Args:
            controller: a linear system of python-control or SciPy; `(numerator, denominator)` in falling powers of z;
                or a gain. A continuous system is sampled at the fit's `dt`, by Tustin's rule.

        Returns:
            The loop.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> fit.feedback(([0.5, -0.25], [1, -1])).table()["worst_upper"].round(2).tolist()[0]
            1.33
        """
        plant = UncertainPlant.of(self._plants)
        signals = len(self.model.structure.outputs), len(self.model.structure.inputs)
        return Loop(plant, Controller.checked(controller, plant.dt, *signals))

    @one_blas_thread
    def tune(self, kind: str = "PI", *, sensitivity_peak: float = 1.6) -> Loop:
        """Find the controller with the largest integral gain that keeps the sensitivity peak within a target.

        Args:
            kind: "PI" or "PID".
            sensitivity_peak: the target for the peak's probable upper limit; or for its guaranteed one, if the errors
                have no distribution. 1.2 is cautious, and 2 is bold.

        Returns:
            The loop, with its `gains` and its `controller`.

        Raises:
            ConvergenceError: no such controller was found.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> bool(fit.tune("PI").table().loc["sensitivity_peak", "worst_upper"] <= 1.6)
            True
        """
        return tuning.tuned(UncertainPlant.of(self._plants), kind, sensitivity_peak)

    @one_blas_thread
    def uncertainty_weight(self, order: int = 2) -> "TransferFunction":
        """A stable, minimum-phase weight W such that the plant is (1 + W Δ) `to_control()`, for some |Δ| ≤ 1.

        That holds at the fit's risk; or for certain, if the errors have no distribution.

        Args:
            order: the number of its poles, from 0 to 6.

        Returns:
            A transfer function of python-control, in discrete time. One serves for all the signals.

        Raises:
            ConvergenceError: the relative error has no bound.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> bool(abs(fit.uncertainty_weight(order=1)(1)) < 0.01)
            True
        """
        return weight.uncertainty_weight(UncertainPlant.of(self._plants), order)

    def filter_arguments(self) -> dict[str, Any]:
        """The arguments of `Filter` that state this plant, for `Filter.from_control`."""
        return answers.filter_arguments(self.model, self.solution)

    def _require_distribution(self) -> None:
        """A stated noise that has a distribution can still leave none, as it does for an unstable plant."""
        noises = self.model.statement.options.noises
        if not self.problem.posterior.has_distribution and all(one.template().has_distribution for one in noises):
            raise InputError(
                "This fit has guaranteed limits only, so there is no probability and no plants to draw. "
                "Use halfspaces() for the set, or arx with its default noise for probable plants."
            )

    def plot(self, kind: str = "fit", *, ax: Any = None, parameters: Any = None, output: str | None = None) -> "Axes":
        """Draw the fit, as `Fit.plot` does.

        Args:
            kind: "fit" shows the one-step predictions, and "residuals" shows `residuals`.
            ax, parameters: as for `Fit.plot`.
            output: the name of the output to draw; the first by default.

        Returns:
            The matplotlib axes.

        Example:
            >>> import tightfit as tf
            >>> fit = tf.arx(u=[0, 1, 0, 0], y=[8, 4, 3, 1.5], na=1, nb=1, noise=tf.Bounded(bound=0.001))
            >>> ax = fit.plot("residuals")
        """
        simulated = self.model.simulation_residuals(self.solution.params) if kind == "residuals" else None
        if simulated is None:
            return draw(self.model, self.solution, kind, ax, parameters, output)
        channel = self.model.channel(simulated.residuals.index, output)
        residuals = simulated.residuals.to_numpy()[channel.rows]
        low, high = (limit[channel.rows] for limit in simulated.limits)
        marked = {"deciding rows": np.empty(0, int), "suspect rows": np.empty(0, int)}
        labels = ("reading", f"residual of {channel.name}")
        return plot_residuals(np.arange(len(residuals)), residuals, (low, high), marked, labels, ax)

    def figures(self) -> dict[str, Draw]:
        """Those of any fit, and the step and frequency responses from the first input to the first output."""
        figures = super().figures()
        if self.model.simulation_residuals(self.solution.params) is not None:
            figures["The residuals."] = lambda ax: self.plot("residuals", ax=ax)
        if self.model.structure.inputs:
            bode = self.bode()
            figures["The step response, from the first input to the first output."] = self.step().plot
            figures["Its magnitude by frequency."] = bode.magnitude.plot
            figures["Its phase."] = bode.phase.plot
        return figures
