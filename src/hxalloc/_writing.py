"""Writing files whole or not at all."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

from hxalloc._errors import InputError

_INPUT_SUFFIXES = (".toml", ".json", ".py")


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a full disk, the file is either as it was or complete."""
    write_together({path: content})


def write_together(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are on the disk."""
    drafts = {path: path.resolve().with_name(f".{uuid4().hex}.tmp") for path in files}
    try:
        for path, draft in drafts.items():
            with draft.open("wb") as file:
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def check_destination(path: Path, what: str, example: str) -> None:
    """Refuse to replace a folder or an input, before the work is done; and make the folder."""
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"{path}: cannot write here ({error.strerror}); name another") from None
    if exists and (not path.is_file() or path.suffix.lower() in _INPUT_SUFFIXES):
        raise InputError(f"{path}: the {what} would replace this; name a file such as {example}")
    make_folder(path.parent)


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
