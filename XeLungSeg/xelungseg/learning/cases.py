"""A plain data folder: `images/` and `masks/` with files of the same names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from xelungseg.errors import XeLungSegError
from xelungseg.imaging import files
from xelungseg.imaging.masks import read_mask
from xelungseg.imaging.scan import Scan
from xelungseg.imaging.volume import Volume
from xelungseg.segmentation.checks import check_placed, check_scan


@dataclass(frozen=True)
class Case:
    name: str
    image: Path
    mask: Path

    @property
    def subject(self) -> str:
        """A leading `sub-<id>`, or else the whole name."""
        match = re.match(r"sub-[^_.]+", self.image.name)
        return match[0] if match else self.name

    def read(self) -> tuple[Scan, Volume]:
        scan = files.read(self.image)
        check_scan(scan)
        check_placed(scan)
        return scan, read_mask(self.mask, scan)


def has_cases(folder: Path) -> bool:
    return (folder / "images").is_dir() or (folder / "masks").is_dir()


def find_cases(folder: Path) -> list[Case]:
    images, masks = (_by_name(folder / part) for part in ("images", "masks"))
    for name in sorted(images.keys() ^ masks.keys()):
        path, lacking = (images[name], "masks") if name in images else (masks[name], "images")
        raise XeLungSegError(
            f"{path} has no file of its name in {folder / lacking}. Add or remove one."
        )
    if not images:
        raise XeLungSegError(
            f"No cases in {folder}. It needs images/ and masks/ that hold files of the same names."
        )
    return [Case(name, image, masks[name]) for name, image in images.items()]


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in files.images_in(folder):
        name = path.relative_to(folder).with_name(files.stem_of(path)).as_posix()
        if found.setdefault(name, path) != path:
            raise XeLungSegError(f"{path} and {found[name]} have the same name. Keep one of them.")
    return found
