"""Today's cases on two versions of the source.

Each version has a worker process. They take turns case by case, so that a change in the machine's load falls on both.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path

from benchmarks.harness import duration, ratio, seconds

ROOT = Path(__file__).parent.parent
#: A case is marked if it takes this many times as long as at the other commit.
SLOWER = 1.1


@contextmanager
def source_of(commit):
    """The folder that holds the package, in a checkout that exists or in a temporary copy of a commit."""
    if (Path(commit) / "src" / "tightfit").is_dir():
        yield Path(commit).resolve() / "src"
        return
    archive = subprocess.run(["git", "archive", "--format=zip", "--", commit, "src"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"{commit} is neither a commit nor a folder with src/tightfit: {archive.stderr.decode().strip()}")
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
        source = Path(folder) / "src"
        # Otherwise a first call that compiles would pass for a long one. An early commit lacks the command.
        subprocess.run([sys.executable, "-m", "tightfit", "compile"], env=_environment(source), stdout=sys.stderr)
        yield source


def _environment(source):
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [source, ROOT, *sys.path]))}


def _cause(error):
    return f"{type(error).__name__}: {error}".splitlines()[0]


def outcomes(module):
    """Each piece of work with its seconds, or with why it failed. A failure between the cases ends them."""
    done = set()
    try:
        for case in import_module(module).cases():
            if case.work in done:  # it is listed again for another peer
                continue
            done.add(case.work)
            try:
                yield case.work, seconds(case.ours)
            except Exception as error:
                yield case.work, _cause(error)
    except Exception as error:
        yield None, _cause(error)


@contextmanager
def _worker(module, source):
    """A function that has the next case timed. Past the last one, it gives no work and the reason."""
    command = [sys.executable, "-m", "benchmarks.against", module]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=_environment(source), **pipes) as process:
        last = "", ""

        def next_outcome():
            nonlocal last
            if last[0] is not None:
                print(file=process.stdin, flush=True)
                last = json.loads(process.stdout.readline() or '[null, "the process crashed"]')
            return last

        yield next_outcome


def compared(module, source):
    """The cells of a row for each case of a module: the work, its time here and in `source`, their ratio and a note."""
    with _worker(module, ROOT / "src") as here, _worker(module, source) as there:
        while True:
            work, ours = here()
            if work is None:
                break
            other_work, theirs = there()
            assert other_work in (work, None), "the name of a case must not depend on its results"
            if other_work is None:
                theirs = f"the area stopped at {theirs}"
            yield work, *_cells(ours, theirs)
    if ours:
        sys.exit(f"{module} stopped in this tree: {ours}")


def _cells(ours, theirs):
    failures = [outcome for outcome in (ours, theirs) if isinstance(outcome, str)]
    times = ["cannot run" if isinstance(outcome, str) else duration(outcome) for outcome in (ours, theirs)]
    if failures:
        return *times, "", failures[0].replace("|", r"\|")
    return *times, ratio(theirs, ours), "**slower**" if ours > SLOWER * theirs else ""


if __name__ == "__main__":
    remaining = outcomes(sys.argv[1])
    for _ in sys.stdin:
        with redirect_stdout(sys.stderr):
            outcome = next(remaining, (None, ""))
        print(json.dumps(outcome), flush=True)
