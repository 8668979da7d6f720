"""The `slabfit` command. Its modules import the numerical libraries only once a command runs."""

import atexit
import gc
import sys
from typing import Any

import click

from slabfit.base.exceptions import InputError
from slabfit.base.version import __version__
from slabfit.cli.colocalise import colocalise
from slabfit.cli.demo import demo
from slabfit.cli.fit import fit
from slabfit.cli.fit_summary import fit_summary
from slabfit.cli.predict import predict
from slabfit.cli.scan import scan, scan_summary
from slabfit.cli.study import study
from slabfit.cli.terminal import BAD_INPUT, INTERRUPTED, say


class _Commands(click.Group):
    """Ends a refused or interrupted command with one message and no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            say(f"Error: {error}", err=True)
            sys.exit(BAD_INPUT)
        except MemoryError:
            say("Error: the job ran out of memory. Make it smaller, or use a larger machine.", err=True)
            sys.exit(BAD_INPUT)
        except KeyboardInterrupt:
            say("\nInterrupted.", err=True)
            sys.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="slabfit")
def main() -> None:
    """Which predictors matter, by how much, and how sure to be.

    Exit status: 0; 2 for bad input; 3 for a fit that has not converged (its results are still written).
    """
    # At its exit Python would search all the libraries' objects for garbage, for as long as a small fit takes.
    atexit.register(gc.freeze)


main.add_command(colocalise)
main.add_command(demo)
main.add_command(fit)
main.add_command(fit_summary)
main.add_command(predict)
main.add_command(scan)
main.add_command(scan_summary)
main.add_command(study)
