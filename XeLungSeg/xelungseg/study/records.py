"""A study's unit of writing: a folder that appears whole or not at all, and never changes.

Nothing is ever rewritten, so readers who share a study need no lock, and a kill loses nothing.
"""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xelungseg.errors import XeLungSegError, first_line
from xelungseg.imaging import files
from xelungseg.imaging.volume import Volume

FORMAT_VERSION = 1
NAME, SUFFIX = "record.json", ".nii.gz"


def create(folder: Path, fields: dict[str, Any], volumes: Mapping[str, Volume] = {}) -> bool:
    """Return False, and change nothing, if the folder exists."""
    partial = folder.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        partial.mkdir(parents=True)
        for name, volume in volumes.items():  # Under new headers, which hold no text.
            files.write(
                Volume(volume.voxels, volume.affine), partial / (name + SUFFIX), reviewed=True
            )
        with (partial / NAME).open("w", encoding="utf-8") as stream:
            json.dump({"format_version": FORMAT_VERSION, **fields}, stream, indent=2)
            stream.flush()
            os.fsync(stream.fileno())
        partial.rename(folder)
    except OSError as error:
        if (folder / NAME).exists():
            return False
        raise XeLungSegError(
            f"Cannot write in {folder.parent}: {first_line(error)}. Make room there, or get access."
        ) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return True


def read(folder: Path) -> dict[str, Any]:
    try:
        fields = json.loads((folder / NAME).read_bytes())
        is_newer = fields["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise XeLungSegError(
            f"{folder / NAME} is damaged ({first_line(error)}). Restore it from a copy."
        ) from error
    if is_newer:
        raise XeLungSegError(f"A newer release wrote {folder / NAME}. Upgrade XeLungSeg.")
    return fields


def within(parent: Path) -> list[Path]:
    return sorted(path for path in parent.glob("[!.]*") if path.is_dir())
