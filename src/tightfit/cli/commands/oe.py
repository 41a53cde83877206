"""`tightfit oe`."""

from tightfit.cli import options
from tightfit.cli.output import Output
from tightfit.cli.systems import Files, System, identify


def command(files: Files, *, system: System, reading: options.Reading, output: Output) -> None:
    """Identify a plant whose noise is at the sensor (an output-error model). A blank cell is a gap."""
    identify(files, system, reading, output, at_sensor=True)
