"""`tightfit compile`."""

from tightfit.errors import InputError


def command() -> None:
    """Compile every kernel now, so that no later run has to. For images and read-only installations."""
    from tightfit._kernels.cache import writable_folder
    from tightfit._utils import progress
    from tightfit.cli.exercises import EXERCISES

    folder = writable_folder()
    if folder is None:
        raise InputError("No folder for the kernels can be written to. Run this as the owner of the installation.")
    with progress.task("Compiling", len(EXERCISES)) as advance:
        for exercise in EXERCISES:
            exercise()
            advance()
    print(f"The compiled kernels are in {folder}.")
