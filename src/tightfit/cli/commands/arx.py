"""`tightfit arx`."""

from tightfit.cli import options
from tightfit.cli.output import Output
from tightfit.cli.systems import Files, System, identify


def command(files: Files, *, system: System, reading: options.Reading, output: Output) -> None:
    """Identify an ARX model from records. By default the noise may enter anywhere. A blank cell is a gap."""
    identify(files, system, reading, output, at_sensor=False)
