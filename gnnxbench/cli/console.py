"""Printing. Results go to standard output; progress and errors go to standard error."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import typer
from rich.console import Console

from gnnxbench.core.errors import InputError

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is: specs, paths and reasons are never markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    # Unwrapped, so that a path or a command in it can be copied.
    console(stderr=True).print(message, soft_wrap=True)


@cache
def note(message: str) -> None:
    """Say it once."""
    say(f"Note: {message}")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the errors that are no fault of the program into a line and an exit status."""
    note.cache_clear()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is UserWarning:
            note(str(message))
        else:
            usual(message, category, *where, **more)

    warnings.showwarning = show
    try:
        yield
    except BrokenPipeError:
        raise  # typer ends quietly when the reader, such as `head`, has had enough
    except (InputError, OSError) as error:
        say(f"Error: {error}")
        raise typer.Exit(BAD_USAGE if isinstance(error, InputError) else FAILED) from None
    finally:
        warnings.showwarning = usual
