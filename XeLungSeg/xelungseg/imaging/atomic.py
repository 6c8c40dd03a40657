"""Writes that either finish or leave everything as it was."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xelungseg.errors import XeLungSegError, first_line


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a temporary path of the same name. On success, it replaces the target."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
            temporary = Path(folder, target.name)
            yield temporary
            with temporary.open("r+b") as stream:
                os.fsync(stream.fileno())
            temporary.replace(target)
    except OSError as error:
        raise XeLungSegError(
            f"Cannot write {target}: {first_line(error)}. Choose another place, or make room there."
        ) from error


@contextmanager
def new_folder(folder: Path) -> Iterator[None]:
    """Guard the filling of a new or empty folder. A failure leaves it as it was."""
    existed = folder.exists()
    if existed and (folder.is_file() or any(folder.iterdir())):
        raise XeLungSegError(f"{folder} is not an empty folder. Name a new one.")
    try:
        yield
    except BaseException:
        for part in folder.iterdir() if existed else [folder]:
            shutil.rmtree(part, ignore_errors=True)
        raise


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to go on if an output is an input, under whatever name or link."""
    taken = {_identity(path) for path in inputs if path.exists()}
    for output in outputs:
        if output.exists() and _identity(output) in taken:
            raise XeLungSegError(
                f"{output} is an input, which is never overwritten. Choose another name."
            )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
