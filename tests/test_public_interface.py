"""Every public name has a docstring that is enough to use it, and a type that is enough to check its use."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Any, Union, Unpack, get_args, get_origin, get_overloads

import pytest

import tightfit as tf
from tightfit.estimation.methods.base import Method
from tightfit.noise import Noise

PUBLIC = {name: getattr(tf, name) for name in [*tf.__all__, "Regressor"]}
CLASSES = {name: public for name, public in PUBLIC.items() if inspect.isclass(public)}

REFERENCE = (Path(__file__).parent.parent / "docs" / "reference.md").read_text("utf-8")

#: Noise models and methods are settings. Their members are the interfaces through which the other layers use them.
SETTINGS = (Noise, Method)
#: The other members that have no underscore because another module calls them, and that users are not offered.
INTERNAL = {
    tf.Budget: {"of", "summary", "is_whole"},
    tf.Check: {"of"},
    tf.Conformity: {"of", "judged", "evidence"},
    tf.ConsistencySet: {
        "as_ellipsoid", "as_polytope", "clipped", "deciding", "errors_named", "holds", "inner_limits", "inner_point",
        "least_error_factor", "limits", "notes", "polytope", "ranges", "require_determined", "require_not_empty",
        "retracted", "rounding_bound", "shape", "support_within", "suspects",
        "tightened", "upper_limits", "why_no_guarantee", "widths",
        "with_wider_errors",
    },
    tf.Datasheet: {"largest_reading", "needs_digits", "share_of_reading"},
    tf.Filter: {"from_plain"},
    tf.Fit: {"figures", "from_plain", "request_for_apply", "restored", "of_output", "data_digest", "to_plain"},
    tf.Fits: {"request_for_apply", "restored"},
    tf.Problem: {"from_measurement", "from_part", "solve"},
    tf.Quantity: {"of", "evaluated"},
    tf.Regressor: {"set_score_request"},  # scikit-learn adds it
    tf.SystemFit: {"filter_arguments"},
    tf.SystemCheck: {"with_free_run"},
}  # fmt: skip
MADE_BY_USERS = (*SETTINGS, tf.Datasheet, tf.Filter, tf.Problem, tf.Quantity, tf.Regressor)
#: Arguments that tightfit fills in from the data.
FILLED_IN = {"hidden_step"}
#: Attributes that can hold objects of many unrelated types.
UNTYPED = {"Density.distribution"}
#: Routines that may return `Any`, each with its reason.
UNTYPED_RESULTS = {}


def own_bases(cls):
    return [base for base in reversed(cls.__mro__) if base.__module__.startswith("tightfit")]


def offered(cls):
    """The methods and properties that a class offers to users, by name."""
    if issubclass(cls, SETTINGS):
        return {}
    internal = set().union(*(names for base, names in INTERNAL.items() if issubclass(cls, base)))
    members = {}
    for base in own_bases(cls):
        members |= {name: getattr(member, "__func__", member) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if not name.startswith("_") and name not in internal and (inspect.isfunction(member) or getter_of(member))
    }


def getter_of(member):
    if isinstance(member, cached_property):
        return member.func
    return member.fget if isinstance(member, property) else None


def routines():
    """Each public function and method, once."""
    found = {public for public in PUBLIC.values() if inspect.isfunction(public)}
    for cls in CLASSES.values():
        found |= {member for member in offered(cls).values() if inspect.isfunction(member)}
    return sorted(found, key=lambda routine: routine.__qualname__)


def unexplained_arguments(routine, docstring):
    prose = docstring.split(">>>")[0]
    arguments = []
    for name, parameter in inspect.signature(routine).parameters.items():
        if get_origin(parameter.annotation) is Unpack:  # keywords that a TypedDict lists
            arguments += get_args(parameter.annotation)[0].__annotations__
        elif name not in ("self", "cls"):
            arguments.append(name)
    return [name for name in arguments if not re.search(rf"\b{name}\b", prose)]


def lacks(routine):
    """What the docstring of a function or a method leaves out."""
    docstring = inspect.getdoc(routine) or ""
    missing = unexplained_arguments(routine, docstring)
    if routine.__annotations__.get("return") not in (None, "None") and "Returns:" not in docstring:
        missing.append("Returns:")
    if ">>>" not in docstring:
        missing.append(">>>")
    return missing


@pytest.mark.parametrize("routine", routines(), ids=lambda routine: routine.__qualname__)
def test_a_routine_explains_its_arguments_and_result_and_has_an_example(routine):
    assert lacks(routine) == []


def returns_any(routine):
    """Whether an editor cannot tell what some form of a routine returns."""
    results = [form.__annotations__.get("return", Any) for form in (routine, *get_overloads(routine))]
    options = [
        option
        for result in results
        for option in (result.split(" | ") if isinstance(result, str) else alternatives(result))
    ]
    return Any in options or "Any" in options


def alternatives(kind):
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]


def test_no_routine_returns_any_without_a_reason():
    assert {routine.__qualname__ for routine in routines() if returns_any(routine)} == set(UNTYPED_RESULTS)


@pytest.mark.parametrize(
    ("result", "is_any"), [(Any, True), (int | Any, True), ("Axes | Any", True), (dict[str, Any], False)]
)
def test_a_result_of_any_type_is_seen(result, is_any):
    def routine() -> result: ...

    assert returns_any(routine) == is_any


@pytest.mark.parametrize("routine", [tf.fit, tf.curve_fit])
def test_each_overload_has_the_arguments_of_its_function(routine):
    forms = get_overloads(routine)
    assert len(forms) == 4
    for form in forms:
        types = dict(form.__annotations__)
        types |= get_args(types.pop("options"))[0].__annotations__
        differing = dict.fromkeys(["formula", "model", "y", "by", "return"])
        assert types | differing == routine.__annotations__ | differing


def test_an_incomplete_docstring_is_seen():
    def halve(number, rounded) -> float:
        """Half the number."""

    assert lacks(halve) == ["rounded", "Returns:", ">>>"]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_an_example_and_explains_its_properties(name):
    cls = CLASSES[name]
    assert ">>>" in cls.__doc__
    properties = [key for key, member in offered(cls).items() if getter_of(member)]
    assert [key for key in properties if not inspect.getdoc(getattr(cls, key)) and key not in cls.__doc__] == []


@pytest.mark.parametrize("name", [name for name, cls in CLASSES.items() if issubclass(cls, MADE_BY_USERS)])
def test_a_class_that_users_make_explains_its_arguments(name):
    cls = CLASSES[name]
    assert set(unexplained_arguments(cls, cls.__doc__)) <= FILLED_IN


@pytest.mark.parametrize("name", CLASSES)
def test_no_attribute_is_of_any_type(name):
    cls = CLASSES[name]
    types = {}
    for base in own_bases(cls):
        types |= inspect.get_annotations(base)
    for key, member in offered(cls).items():
        if getter := getter_of(member):
            types[key] = getter.__annotations__["return"]
    untyped = {f"{name}.{key}" for key, kind in types.items() if kind in (Any, "Any") and not key.startswith("_")}
    assert untyped <= UNTYPED


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_names_it_and_its_members(name):
    members = offered(CLASSES[name]) if name in CLASSES else []
    assert [key for key in [name, *members] if not re.search(rf"[`.]{key}[`(]", REFERENCE)] == []
