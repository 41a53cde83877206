"""An equation in the plain values of a saved file, with every fit and every error that it comes from."""

from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np

from tightfit._utils.fields import Fields
from tightfit.errors import InputError
from tightfit.expressions.graph import Node, Schedule, named, number
from tightfit.expressions.operations import OPERATIONS
from tightfit.noise import noise_from_plain, noise_to_plain
from tightfit.results.quantities.equation import AnyLeaf, Combination, Drawn, Equation, Known, Secant
from tightfit.results.quantities.tangent import Unknowns
from tightfit.results.quantities.variables import Calibration, Fitted, Variable

_LEAVES: dict[str, Any] = {"known": Known, "secant": Secant, "drawn": Drawn, "combination": Combination}
_KINDS = {leaf: kind for kind, leaf in _LEAVES.items()}


def equation_to_plain(equation: Equation) -> dict[str, Any]:
    """The fields of the kind `quantity`."""
    fits: dict[tuple[str, str], Calibration] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Calibration):
            key = value.key, value.fit.model.response  # the outputs of one fit have the same key
            fits.setdefault(key, value)
            return list(fits).index(key)
        if isinstance(value, Variable):
            return _fields_of(value, plain) | {"noise": noise_to_plain(value.noise)}
        return value

    if any(isinstance(leaf, Combination) and leaf.function is not None for leaf in equation.leaves.values()):
        raise InputError("The values of a model that is no expression cannot be saved as a quantity. Save its fit.")
    leaves = [{"kind": _KINDS[type(leaf)], **_fields_of(leaf, plain)} for leaf in equation.leaves.values()]
    positions = {name: position for position, name in enumerate(equation.leaves)}
    steps: list[list[Any]] = []
    for operation, operands, leaf in Schedule([equation.root]).steps:
        if operation == "number":
            steps.append([operation, str(leaf) if isinstance(leaf, Fraction) else leaf])
        else:
            steps.append([operation, *(operands or [positions[str(leaf)]])])
    saved = [{"kind": fit.fit.model.kind, "content": fit.fit.to_plain()} for fit in fits.values()]
    return {"count": equation.count, "outside": equation.outside, "steps": steps, "leaves": leaves, "fits": saved}


def _fields_of(record: Any, plain: Callable[[Any], Any]) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: plain(value) for name, value in values.items() if value is not None}


def equation_from_plain(content: Fields, restored: Callable[[str, Fields], Fitted]) -> Equation:
    """The inverse of `equation_to_plain`. `restored` makes a fit from its kind and its content."""
    fits = [Calibration(restored(fit.text("kind"), fit.part("content"))) for fit in content.parts("fits")]
    count = None if content["count"] is None else content.whole("count")

    def arguments(part: Fields) -> dict[str, Any]:
        found = {name: part[name] for name in part if name != "kind"}
        if "fit" in part:
            found["fit"] = fits[part.whole("fit")]
        if "noise" in part:
            found["noise"] = noise_from_plain(part["noise"])
        if "variable" in part:
            found["variable"] = Variable(**arguments(part.part("variable")))
        return found

    leaves: list[AnyLeaf] = [_LEAVES[part.text("kind")](**arguments(part)) for part in content.parts("leaves")]
    outside = np.array(content["outside"], bool, ndmin=1)
    lengths = {len(array) for leaf in leaves for array in leaf.arrays().values()} | {len(outside)}
    if count == 0 or outside.ndim > 1 or lengths - {1, count}:
        raise content.wrong("count", "the length of the arrays")
    shares = [leaf.steady for leaf in leaves if isinstance(leaf, Drawn) and leaf.repeats is not None]
    if not all(share is not None and np.all((share >= 0) & (share <= 1)) for share in shares):
        raise content.wrong("leaves", "repeats with steady shares from 0 to 1")

    nodes: list[Node] = []
    for operation, *operands in content.items_of("steps"):
        if operation == "name":
            nodes.append(named(leaves[operands[0]].name))
        elif operation == "number":
            nodes.append(
                number(
                    Fraction(*map(int, operands[0].split("/"))) if isinstance(operands[0], str) else float(operands[0])
                )
            )
        elif operation in (*OPERATIONS, "within", "secant"):
            nodes.append(Node(operation, tuple(nodes[operand] for operand in operands)))
        else:
            raise content.wrong("steps", "operations that this release knows")
    equation = Equation(nodes[-1], {leaf.name: leaf for leaf in leaves}, count, outside)
    _ = Unknowns(equation).at(slice(0, 1)).slopes  # so that what does not fit together shows now, as damage
    return equation
