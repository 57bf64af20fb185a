"""Write files whole or not at all."""

import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError


class WriteError(InputError):
    """A file that cannot be written."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` when the block ends without an error.

    Until then, and after a failure or a power cut, ``path`` holds what it held before.
    """
    with writing(path):
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device such as /dev/null must stay what it is.
            with Path(path).open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f"{_draft_prefix(target)}{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
            # Opened anew, because text wrappers close the file that they are given.
            _sync(draft, os.O_WRONLY)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        _sync(target.parent, os.O_RDONLY)


def check_writable(folder: str | os.PathLike[str]) -> None:
    """Refuse now, not after a long run, a folder that is missing or takes no new files."""
    with writing(folder), tempfile.TemporaryFile(dir=folder):
        pass


def remove_drafts(path: Path) -> None:
    """Remove what killed processes left of their attempts to replace ``path``, which none may be writing now."""
    with writing(path):
        for draft in path.parent.glob(f"{_draft_prefix(path)}*.tmp"):
            draft.unlink()


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's errors into a `WriteError` about ``path``."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "create the folder first" if isinstance(error, FileNotFoundError) else "choose another place"
        raise WriteError(f"cannot write to {os.fspath(path)}: {error.strerror or error}; {remedy}") from error


def _draft_prefix(path: Path) -> str:
    return f".faultsim-{zlib.crc32(os.fsencode(path.name)):08x}-"


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
