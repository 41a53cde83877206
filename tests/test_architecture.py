"""The rules of docs/code.md that ruff and import-linter do not check."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "tightfit"
TESTS = ROOT / "tests"
#: Folders of tests that mirror no package: the independent references, and the files that earlier releases saved.
SUPPORT = {"references", "saved"}
#: The base classes may be asked for anywhere, to tell one model from a list of them. `Datasheet` is a size.
NOT_DISPATCH = {"Noise", "Likelihood", "Datasheet"}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def modules():
    return {module_name(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imported_names(tree):
    """Each (module, name) that is imported at any depth, in a function or under TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ((node.module, alias.name) for alias in node.names)


def import_cycle(modules):
    """The modules on some cycle of imports, or none."""
    graph = {}
    for importer, tree in modules.items():
        graph[importer] = set()
        for module, name in imported_names(tree):
            submodule = f"{module}.{name}"
            graph[importer].add(submodule if submodule in modules else module)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def private_imports(tree):
    """The private names that are taken from modules of the product. `_kernels` and `_utils` are packages."""
    ours = [name for module, name in imported_names(tree) if module.startswith("tightfit.")]
    return [name for name in ours if re.match("_[^_]", name)]


def classes_asked_for(tree):
    """The names of the classes in each `isinstance` and each `case`, and "type()" where an error's type is compared."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
            yield from re.findall(r"\w+", ast.unparse(node.args[1]))
        elif isinstance(node, ast.Compare) and re.search(r"type\((noise|source|likelihood|error)\b", ast.unparse(node)):
            yield "type()"
        elif isinstance(node, ast.MatchClass):
            yield from re.findall(r"\w+", ast.unparse(node.cls))


def test_no_imports_form_a_cycle(modules):
    assert import_cycle(modules) == []


@pytest.mark.parametrize("hidden", ["def f():\n    import p.a", "if TYPE_CHECKING:\n    from p import a"])
def test_a_hidden_cycle_is_seen(hidden):
    assert import_cycle({"p.a": ast.parse("from p.b import f"), "p.b": ast.parse(hidden)})


def test_no_module_or_test_imports_a_private_name(modules):
    tests = {str(path): ast.parse(path.read_text("utf-8")) for path in TESTS.rglob("*.py")}
    assert [(name, found) for name, tree in (modules | tests).items() if (found := private_imports(tree))] == []
    assert private_imports(ast.parse("from tightfit.problem import _hidden")) == ["_hidden"]


def test_only_noise_and_likelihoods_ask_for_the_class_of_a_noise_model(modules):
    inside = {name for name in modules if name.startswith(("tightfit.noise", "tightfit.likelihoods"))}
    classes = [node for name in inside for node in modules[name].body if isinstance(node, ast.ClassDef)]
    models = {node.name for node in classes} - NOT_DISPATCH | {"type()"}
    assert list(classes_asked_for(ast.parse("type(noise) is type(own)"))) == ["type()"]
    assert {"Uniform", "SharedLikelihood"} <= models
    asked = [(name, cls) for name in sorted(set(modules) - inside) for cls in classes_asked_for(modules[name])]
    assert [(name, cls) for name, cls in asked if cls in models] == []


def test_the_tests_mirror_the_package():
    tested = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    strays = [folder for folder in tested if not (PACKAGE / folder).is_dir() and str(folder) not in SUPPORT]
    assert strays == []
    layers = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert layers - {folder.parts[0] for folder in tested if folder.parts} == set()


def test_the_guide_names_every_layer_and_only_files_that_exist():
    guide = (ROOT / "docs" / "code.md").read_text("utf-8")
    assert [path.parent.name for path in PACKAGE.glob("*/__init__.py") if f"`{path.parent.name}`" not in guide] == []
    files = [path.as_posix() for folder in (PACKAGE, TESTS) for path in folder.rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", guide)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
