"""The two errors that users see, and the helpers that word them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave us is wrong. The message says where, and how to mend it."""


class SimulationError(RuntimeError):
    """A run cannot go on. The message says why."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest known one."""
    choices = list(known)
    near = get_close_matches(str(name), choices, n=1)
    advice = f"did you mean {near[0]!r}? Choose" if near else "choose"
    return InputError(f"unknown {what} {name!r}; {advice} from: {', '.join(choices)}")


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Put a file name or a key in front of any InputError raised inside. None adds nothing."""
    try:
        yield
    except InputError as error:
        if where is not None:
            error.args = (f"{where}: {error}",)
        raise
