"""What ``morcnn split`` keeps beside its tiles, in the folder ``whole``."""

from pathlib import Path
from typing import NamedTuple

from morcnn.system.files import write_text

_WHOLE = "whole"


class SplitFolder(NamedTuple):
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "SplitFolder | None":
        """The one that a folder of tiles or of their labels lies in."""
        candidates = map(cls, folder.absolute().parents[:3])
        return next((own for own in candidates if own.settings.is_file()), None)

    @property
    def whole(self) -> Path:
        """Holds the whole images' labels, and a record of each image's tiles."""
        return self.root / _WHOLE

    @property
    def settings(self) -> Path:
        return self.whole / "settings"

    @property
    def unfinished(self) -> Path:
        """Exists while splitting is under way."""
        return self.whole / "unfinished"

    @property
    def source_format(self) -> str:
        """Of the labels that were cut. The tiles' own are DOTA text, whatever it is."""
        path = self.whole / "label-format"
        return path.read_text("utf-8") if path.is_file() else "dota"

    def note_source_format(self, name: str) -> None:
        write_text(self.whole / "label-format", name)

    def whole_labels(self, tile_labels: Path) -> Path:
        return self.whole / tile_labels.absolute().relative_to(self.root.absolute())
