"""What `fit` and `curve_fit` return for a production run."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any, Self, Unpack, cast

import numpy as np
import pandas as pd

from tightfit._utils.checks import listed
from tightfit._utils.fields import Fields, Since
from tightfit._utils.labels import printable
from tightfit._utils.processes import in_processes
from tightfit.errors import InputError
from tightfit.noise import Noise
from tightfit.reporting import digits, export
from tightfit.reporting.columns import COLUMNS
from tightfit.results.applying import with_uncertainty
from tightfit.results.conformity import Subject
from tightfit.results.production import questions
from tightfit.results.production.units import (
    Outcome,
    ProductionRun,
    Unit,
    UnitFit,
    rows_by_unit,
    unit_labels,
    unit_name,
)
from tightfit.results.recipe import Recipe
from tightfit.results.report.cover import Cover, CoverKeywords
from tightfit.results.settings import Settings
from tightfit.results.storage.estimates import estimate_from_plain, estimate_to_plain
from tightfit.results.storage.file import write_saved
from tightfit.results.storage.tables import label_from_plain, table_from_plain, table_to_plain
from tightfit.results.table_fit import TableFit
from tightfit.tables.options import FileKeywords, with_options
from tightfit.tables.source import Request, Table, read

#: Digits of its limits' width that a value is printed to, which leave room for cancellation between the terms.
VALUE_DIGITS = 10


class MissingUnitError(InputError, KeyError):
    """A unit that has no fit. It is a KeyError too, as a mapping must raise."""

    __str__ = InputError.__str__  # a KeyError would put its message in quotes


class Fits(Mapping[Hashable, UnitFit]):
    """What `fit` and `curve_fit` return with `by`: a mapping from each unit that was fitted to its own `Fit`.

    Each unit's limits are joint for that unit alone. The units that could not be fitted are in `errors`.

    Example:
        >>> import tightfit as tf
        >>> run = {"unit": ["A", "A", "B", "B"], "y": [0.02, 0.04, 0.31, 0.29]}
        >>> fits = tf.fit("y ~ 1", run, by="unit", noise=tf.Uniform(bound=0.05))
        >>> fits["B"].params.round(2).tolist()
        [0.3]
        >>> fits.conformity("Intercept", lower=-0.1, upper=0.1)["decision"].to_dict()
        {'A': 'pass', 'B': 'fail'}
    """

    # Comparing two mappings would build every fit of both.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, run: ProductionRun[UnitFit], table: Table, outcomes: dict[Hashable, Outcome]) -> None:
        self._run = run
        self._table = table
        self._outcomes = outcomes
        self._rows = rows_by_unit(table.frame, run.by)
        self._found = {unit: outcome for unit, outcome in outcomes.items() if not isinstance(outcome, str)}
        if set(self._rows) != set(outcomes):
            raise InputError("The units that have results are not those that have rows.")

    def __getitem__(self, unit: Hashable) -> UnitFit:
        return self._unit(unit).fit(self._run)

    def __contains__(self, unit: object) -> bool:
        return unit in self._found

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def _unit(self, label: Hashable) -> Unit:
        if label not in self._outcomes:
            raise MissingUnitError(f"There is no unit {label!r} in {listed([repr(name) for name in self._run.by])}.")
        if label not in self._found:
            raise MissingUnitError(f"The unit {label!r} has no fit. {self._outcomes[label]}")
        rows = self._rows[label]
        recipe = self._run.recipe.of_rows(rows, len(self._table.frame))
        return Unit(label, recipe, self._table.of_rows(rows), self._found[label])

    def _ask(self, asked: Iterable[tuple[Hashable, Callable[[TableFit], Any]]]) -> dict[Hashable, Any]:
        """Each unit's answer to its question, or the TightfitError that it raised. The cores share the work."""
        jobs = [(self._unit(label), question) for label, question in asked]
        answer = partial(questions.answer, self._run)
        answers = in_processes(answer, jobs, "Asking units", seconds=self._run.recipe.seconds * len(jobs))
        return {unit.label: found for (unit, _), found in zip(jobs, answers, strict=True)}

    def _first(self) -> TableFit:
        """All the units read new rows alike, so any one can say how."""
        if not self._found:
            raise InputError("No unit was fitted. The reasons are in errors.")
        return cast(TableFit, self[next(iter(self))])  # a fit of several outputs reads them in the same way

    @property
    def by(self) -> str | tuple[str, ...]:
        """The column that names the units. If there are several, this and each unit's label are tuples."""
        columns = self._run.by
        return columns[0] if len(columns) == 1 else columns

    @property
    def risk(self) -> float:
        """The probability that a unit's joint limits miss; 0 if they are guaranteed."""
        stated = self._run.settings.risk if self._run.recipe.noise.template().has_distribution else 0.0
        return max((estimate.risk for estimate, _ in self._found.values()), default=stated)

    @property
    def errors(self) -> dict[Hashable, str]:
        """The message for each unit that could not be fitted."""
        return {unit: outcome for unit, outcome in self._outcomes.items() if isinstance(outcome, str)}

    def table(self) -> pd.DataFrame:
        """The parameters of every unit, with their limits.

        Returns:
            The five usual columns by unit and parameter, and `error`. A unit that failed has one row, of NaN.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.table().loc[("B", "Intercept"), "value"].round(2).item()
            1.0
        """
        by = self._run.by
        labels = []
        values = []
        errors = []
        for unit, outcome in self._outcomes.items():
            if isinstance(outcome, str):
                labels.append((*unit_labels(unit, by), ""))
                values.append(np.full((1, len(COLUMNS)), np.nan))
                errors.append(outcome)
                continue
            box, params = outcome
            labels += [(*unit_labels(unit, by), name) for name in box.names]
            values.append(np.column_stack([params, box.lower, box.upper, box.worst_case.lower, box.worst_case.upper]))
            errors += [""] * len(params)
        index = pd.MultiIndex.from_tuples(labels, names=[*by, "parameter" if "name" in by else "name"])
        return pd.DataFrame(np.concatenate(values), index, list(COLUMNS)).assign(error=errors)

    def conformity(
        self,
        quantity: Any,
        *,
        lower: Any = -np.inf,
        upper: Any = np.inf,
        of: Subject = "reading",
        noise: Noise | None = None,
    ) -> pd.DataFrame:
        """Decide for every unit whether it is within tolerance.

        Args:
            quantity, lower, upper, of, noise: as for `Fit.conformity`.

        Returns:
            A row for each unit, with its `decision`, `verdict`, `probability` and `probability_at_most`. Then come the
            `quantity` that is nearest to failing, with its five usual columns and its tolerance and acceptance limits.
            For readings, `seen_outside` counts those of the unit that were outside the tolerance.
            A unit that cannot be judged is "inconclusive", with the reason in `error`.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.conformity("Intercept", upper=0.5)["decision"].to_dict()
            {'A': 'pass', 'B': 'fail'}
        """
        question = partial(questions.conformity_row, quantity, lower=lower, upper=upper, of=of, noise=noise)
        answers = self._ask((unit, question) for unit in self)
        return questions.conformity_table(self._outcomes, answers, self._run.by)

    def predict(self, new: Any = None, **file: Unpack[FileKeywords]) -> pd.DataFrame:
        """Every fitted unit's `predict`.

        Args:
            new: rows of inputs; by default each unit's own. If they have the column that names the units, each row
                goes to its own unit, as in `apply`. If not, every unit answers every row.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The five usual columns by unit and row, with `status` if some row is outside its unit's range; or if the
            rows name their units, the table of `apply`.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.predict({"x": [0.5]})["value"].round(2).to_dict()
            {('A', 0): 1.0, ('B', 0): 2.0}
        """
        new = with_options(new, **file)
        if new is not None and questions.names_units(new, self._run.by):
            return self.apply(new)
        model = self._first().model
        frame = None if new is None else model.read_inputs(new, None).frame
        question = methodcaller("predict", frame)
        return questions.stacked(self._ask((unit, question) for unit in self), self._run.by)

    def apply(
        self,
        new: Any,
        *,
        inverse: str | None = None,
        solve_for: str | None = None,
        exact: bool = False,
        within: Any = None,
        noise: Noise | None = None,
        mean_of: int = 1,
        shared: bool | str | Sequence[str] = False,
        uncertainty: bool = False,
        **file: Unpack[FileKeywords],
    ) -> pd.DataFrame:
        """Answer each row with the fit of the unit that it names. A bad row loses no other's result.

        Args:
            new: rows with the column that names the units.
            inverse, solve_for, exact, within, noise, mean_of, shared, uncertainty: as for `TableFit.apply`.
            file: `columns`, `encoding`, `sheet`, `lines` and `skip_bad_rows`, as for `fit`.

        Returns:
            The table of `TableFit.apply`. A row whose unit is unknown, or was not fitted, has the status "no fit".

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.apply({"unit": ["B", "Z"], "y": [2.0, 2.0]}, inverse="y")["status"].tolist()
            ['ok', 'no fit']
        """
        table = read(with_options(new, **file), self.request_for_apply(inverse, noise, exact, shared, solve_for))
        rows = questions.rows_of_units(table.frame, self._run.by, self)
        apply = partial(
            methodcaller,
            "apply",
            inverse=inverse,
            solve_for=solve_for,
            exact=exact,
            within=within,
            noise=noise,
            mean_of=mean_of,
            shared=shared,
            uncertainty=uncertainty,
        )
        answers = self._ask((unit, apply(new=table.of_rows(own))) for unit, own in rows.items())
        found = questions.scattered(answers, rows, table, self._run.by)
        return with_uncertainty(found) if uncertainty else found

    def request_for_apply(
        self,
        inverse: str | None,
        noise: Noise | None,
        exact: bool,
        shared: bool | str | Sequence[str] = False,
        solve_for: str | None = None,
    ) -> Request:
        """What `apply` reads with these arguments, for a caller that gives it a long file block by block."""
        if not self._found:  # every row gets the status "no fit", whatever else it holds
            return Request(labels=self._run.by, blank_rows="gap", every_row=True)
        request = self._first().request_for_apply(inverse, noise, exact, shared, solve_for)
        return replace(request, labels=[*request.labels, *self._run.by])

    def summary(self) -> str:
        """The table as text, with limits rounded outward, and then the failures.

        Returns:
            The text, with a line for each parameter of each unit.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> "Intercept" in fits.summary()
            True
        """
        table = self.table()
        fitted = table[table["error"] == ""].drop(columns="error")
        risk = self.risk
        level = f"lower and upper are joint {digits.percent(risk)} limits" if risk else "All limits are guaranteed"
        lines = [f"{len(self):,} of {len(self._outcomes):,} units were fitted. {level}.", *self._table.notes]
        lines += [f"{unit_name(unit, self._run.by)}: {message}" for unit, message in self.errors.items()]
        title = printable(self._run.recipe.title)
        return "\n".join([title, "", export.as_text(fitted, VALUE_DIGITS), "", *map(printable, lines)])

    def to_dict(self) -> dict[str, Any]:
        """The table in plain types, ready for strict JSON.

        Returns:
            Dicts, lists, texts and numbers, with None for what is infinite.

        Example:
            >>> import tightfit as tf
            >>> import json
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> "Intercept" in json.dumps(fits.to_dict(), allow_nan=False)
            True
        """
        return {
            "risk": self.risk,
            "parameters": export.as_records(self.table()),
            "model": self._run.recipe.title,
            "notes": self._table.notes,
        }

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        conformity: Any = None,
        tables: Any = None,
        **cover: Unpack[CoverKeywords],
    ) -> None:
        """Write one self-contained HTML page for the run. If that fails, an existing file is left as it was.

        Args:
            path: where to write.
            conformity: the table of `conformity`, to list each unit's decision.
            tables, title, instrument, reference, date, operator, fields, units: as for `Fit.report`.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.report("run.html", conformity=fits.conformity("Intercept", upper=0.5))
        """
        from tightfit.reporting.page import write_page
        from tightfit.results.production.report import run_page

        self._run.settings.protect_data(path)
        table = self.table()
        names = dict.fromkeys([*self._table.frame.columns, *filter(None, table.index.get_level_values(-1))])
        checked = Cover.checked("Production report", names, **cover)
        write_page(
            path, run_page(self._run, table, self.risk, self._table.notes, checked, conformity, tables, self.to_dict())
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Keep the run in a JSON file, for `tightfit.load`. If that fails, an existing file is left as it was.

        Args:
            path: where to write.

        Example:
            >>> import tightfit as tf
            >>> run = {"unit": ["A", "A", "B", "B"], "x": [0, 1, 0, 1], "y": [0, 2, 1, 3]}
            >>> fits = tf.fit("y ~ x", run, by="unit", noise=tf.Bounded(bound=0.1))
            >>> fits.save("run.json")
            >>> list(tf.load("run.json"))
            ['A', 'B']
        """
        run = self._run
        run.settings.protect_data(path)
        units = [
            {"unit": unit, "error": outcome}
            if isinstance(outcome, str)
            else {"unit": unit} | estimate_to_plain(*outcome)
            for unit, outcome in self._outcomes.items()
        ]
        by = self.by if len(run.by) == 1 else Since(2, self.by)
        model = run.recipe.to_plain() | {"by": by, "data": table_to_plain(self._table)}
        write_saved(path, run.recipe.run_kind, {"units": units, "options": run.settings.to_plain(), "model": model})

    @classmethod
    def restored(cls, recipe: Recipe, fit_class: type[UnitFit], content: Fields) -> Self:
        """The run that `save` wrote, once its front end has built the recipe from `content.part("model")`."""
        model = content.part("model")
        by = tuple(model.texts("by")) if isinstance(model["by"], list) else (model.text("by"),)
        run = ProductionRun(recipe, fit_class, by, Settings.from_plain(content.part("options")))
        outcomes: dict[Hashable, Outcome] = {
            label_from_plain(unit["unit"]): unit.text("error") if "error" in unit else estimate_from_plain(unit)
            for unit in content.parts("units")
        }
        return cls(run, table_from_plain(model.part("data")), outcomes)

    def __repr__(self) -> str:
        return self.summary()
