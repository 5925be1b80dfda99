"""An image's labels as rows of text, and each tile's share of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import shapely

from morcnn.data.formats.dota import TextRow, may_have_flag, parse_dota
from morcnn.data.formats.label_files import LABEL_FORMATS
from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, numbers
from morcnn.data.tiles import Tile

_LEAST_SHARE = 0.7


class _AnyClass(ClassTable):
    """Takes each class as it is written, since splitting needs no list of them."""

    def __init__(self) -> None:
        self.written: list[str] = []

    def index(self, name: str, notes: Notes) -> int:
        if not name:
            raise LineError("an object with no class")
        self.written.append(" ".join(name.split()))
        return len(self.written) - 1

    def numbered(self, field: str) -> int:
        (number,) = numbers([field])
        return self.index(f"{number:g}", Counter())


def read_rows(path: str, label_format: str, size: tuple[int, int]) -> list[TextRow]:
    """DOTA text keeps its words, so that a tile's rows mean what the image's do."""
    if label_format == "dota":
        rows = parse_rows(path, parse_dota)
        if any(map(may_have_flag, rows)):
            return rows
        return [TextRow(corners, f"{words} 0") for corners, words in rows]  # MMRotate needs a flag
    classes = _AnyClass()
    found = LABEL_FORMATS[label_format].read(path, classes, size, Counter())
    names = classes.written or ["ship"]  # HRSC2016's reader asks for no name
    return [TextRow(list(row.corners), f"{names[row.label]} {row.difficult:d}") for row in found]


def moved(rows: Sequence[TextRow], matrix: np.ndarray) -> list[TextRow]:
    points = np.array([row.corners for row in rows]).reshape(-1, 4, 2)
    corners = (points @ matrix[:, :2].T + matrix[:, 2]).reshape(-1, 8).tolist()
    return [TextRow(own, row.words) for own, row in zip(corners, rows, strict=True)]


def rows_by_tile(rows: Sequence[TextRow], tiles: Sequence[Tile]) -> list[list[TextRow]]:
    """Each tile gets, unclipped, the objects that it shows 70% of. One too large for that goes
    to the tile that shows most of it."""
    found: list[list[TextRow]] = [[] for _ in tiles]
    if not rows:
        return found
    quads = np.array([row.corners for row in rows]).reshape(-1, 4, 2)
    shapes = shapely.convex_hull(shapely.linestrings(quads))
    x, y, side = np.array([(tile.x, tile.y, tile.side) for tile in tiles]).T
    windows = shapely.box(x, y, x + side, y + side)
    where, which = shapely.STRtree(shapes).query(windows)
    shares = np.ones(len(which))
    cut = ~shapely.covers(windows[where], shapes[which])
    inside = shapely.area(shapely.intersection(windows[where[cut]], shapes[which[cut]]))
    shares[cut] = inside / shapely.area(shapes[which[cut]]).clip(1e-9)
    best = np.zeros(len(rows))
    np.maximum.at(best, which, shares)
    kept = np.flatnonzero((shares >= np.minimum(best[which], _LEAST_SHARE)) & (shares > 0))
    for k in kept[np.argsort(which[kept], kind="stable")]:
        tile, row = tiles[where[k]], rows[which[k]]
        corners = (quads[which[k]] - (tile.x, tile.y)).ravel().tolist()
        found[where[k]].append(TextRow(corners, row.words))
    return found
