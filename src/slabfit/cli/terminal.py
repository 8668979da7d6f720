"""What the command prints, and how it ends."""

import json
import re
import sys
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import click

from slabfit.base.exceptions import ConvergenceWarning

BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130

# Control characters other than the newline, and those that reorder the text around them.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, *, err: bool = False) -> None:
    """Print text so that nothing in it acts on the terminal."""
    text = _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


def say_json(value: Any) -> None:
    """Print one JSON value, with null for a number that is not finite."""
    finite = json.loads(json.dumps(value, default=lambda item: item.tolist()), parse_constant=lambda _: None)
    click.echo(json.dumps(finite))


@contextmanager
def plain_warnings() -> Generator[None]:
    """Print warnings on standard error as sentences, without a line of source."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", ConvergenceWarning)
        setattr(warnings, "showwarning", lambda message, *_: say(f"Warning: {message}", err=True))  # noqa: B010
        yield
