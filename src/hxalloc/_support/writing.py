"""Writing files whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from hxalloc._support.errors import InputError
from hxalloc._support.files import is_input

_INPUT_SUFFIXES = (".toml", ".json", ".py")


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a full disk, the file is either as it was or complete."""
    write_together({path: content})


def write_together(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are on the disk."""
    with ExitStack() as stack:
        for path, content in files.items():
            with stack.enter_context(drafted(path)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` only if all goes well."""
    draft = path.resolve().with_name(f".{uuid4().hex}.tmp")
    try:
        yield draft
        with suppress(OSError):  # there is no earlier file, or this file system has no modes
            shutil.copymode(path, draft)
        draft.replace(path.resolve())
    except OSError as error:
        is_ours = error.filename in (None, str(draft))
        raise OSError(
            error.errno, error.strerror, str(path) if is_ours else error.filename
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def check_destination(path: Path, what: str, example: str) -> None:
    """Refuse to replace a folder or an input, and make the folder.

    Call it once the inputs have been read, and before the work is done.
    """
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"{path}: cannot write here ({error.strerror}); name another") from None
    if exists and is_input(path):
        raise InputError(f"{path}: the {what} would replace this input; name another place")
    if exists and (not path.is_file() or path.resolve().suffix.lower() in _INPUT_SUFFIXES):
        raise InputError(f"{path}: the {what} would replace this; name a file such as {example}")
    make_folder(path.parent)


def check_folder(folder: Path, *names: str) -> None:
    """The same, for the files of an `out` folder."""
    for name in names:
        check_destination(folder / name, "output", name)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{path}: a file is in the way; name a folder") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"{path}: cannot make this folder ({error.strerror}); name another"
        ) from None
    if not os.access(path, os.W_OK):
        raise InputError(f"{path}: no permission to write in this folder; name another")
